"""Tries each row of docs/limits.md at the page's figure, and one past it, under caps on memory and
time. It prints a line for each, and fails if one is wrong or if it does not know a row."""

import argparse
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import limits_apps  # noqa: F401
import limits_crowds  # noqa: F401
import limits_dashboard  # noqa: F401
import limits_history  # noqa: F401
import limits_machine  # noqa: F401
import limits_project  # noqa: F401
import limits_submitting  # noqa: F401
import limits_times  # noqa: F401
from harness.programs import ROOT
from limits_rig import CEILINGS, CHECKS, PROBES, NotRun, Refused, Rig

MEMORY_BYTES = 2 << 30  # of data, for each process
ROW_SECONDS = 900
REFUSAL_SECONDS = 10
UNITS = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40}
FIGURE = r"(\d+(?:,\d{3})*)(?: ([KMGT]iB))?"
# These have a test that goes to the edge and past it.
TESTED = {
    "changes waiting for the writer": "e2e/test_serving.py::"
    "test_a_full_queue_gives_503_and_what_it_held_is_committed",
    "downloads relayed from a bucket, for one caller": "e2e/test_storage.py::"
    "test_a_submitters_relays_are_few_and_end_with_its_token",
    "accounts that witnesses are drawn from": "unit/test_cmocka.py::test_case[test_checking-"
    "witnesses_are_drawn_from_4096_accounts_for_each_kind_of_device]",
}


def read_page():
    cells = re.findall(r"^\| (.+?) \| (.+) \|$", (ROOT / "docs/limits.md").read_text(), re.M)
    return [(what, limit) for what, limit in cells if what not in ("what", "---")]


def figure_of(limit):
    """Its number, and the ways in which a refusal may name it."""
    digits, unit = re.match(FIGURE, limit).groups()
    number = int(digits.replace(",", "")) * UNITS.get(unit, 1)
    return number, [str(number), f"{number:,}"] + [f"{digits} {unit}"] * bool(unit)


def try_limit(rig, probe, limit):
    number, names = figure_of(limit)
    try:
        probe.run(rig, number)
        at = probe.at
    except NotRun as reason:
        at = f"edge not run ({reason})"
    try:
        probe.run(rig, number + 1)
    except Refused as refusal:
        said = " ".join(str(refusal).replace(str(rig.home), "").split())
        names += probe.named
        assert any(re.search(rf"(?<!\d){name}(?!\d)", said) for name in names), f"unnamed: {said}"
        assert rig.seconds < REFUSAL_SECONDS or probe.is_slow, f"refused after {rig.seconds:.0f} s"
        return f"{at}; refused in {rig.seconds:.2f} s: {said[-140:]}"
    raise AssertionError("one more was accepted")


def try_check(rig, function, phrases, limit):
    assert all(phrase in limit for phrase in phrases), f"its probe is for {phrases}"
    return function(rig, *(figure_of(found[0])[0] for found in re.finditer(FIGURE, limit)))


def try_test(test):
    command = [sys.executable, "-m", "pytest", f"tests/{test}"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=ROW_SECONDS)
    assert done.returncode == 0, done.stdout
    if "1 passed" not in done.stdout:
        raise NotRun(f"{test} was skipped")
    return f"passes {test}"


def try_row(rig, what, limit):
    if what in TESTED:
        return try_test(TESTED[what])
    if what in CHECKS:
        return try_check(rig, *CHECKS[what], limit)
    if what in CEILINGS:
        number, _ = figure_of(limit)
        reached = CEILINGS[what](rig, number + 1)
        assert reached == number, f"it reached {reached}"
        return "reached, and not passed"
    assert what in PROBES, "tests/bench/limits.py does not know this row"
    return try_limit(rig, PROBES[what], limit)


def run_out_of_time(*_):
    raise TimeoutError(f"over {ROW_SECONDS} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the rows that have one of these")
    parser.add_argument("--large", action="store_true", help="also edges that take 9 GiB of disk")
    options, rows, counts = parser.parse_args(), read_page(), {"ok": 0, "not run": 0, "FAILED": 0}
    gone = {*PROBES, *CEILINGS, *TESTED, *CHECKS} - {what for what, _ in rows}
    assert not gone, f"the page has no row for {gone}"
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    signal.signal(signal.SIGALRM, run_out_of_time)
    with tempfile.TemporaryDirectory() as home, closing(Rig(Path(home), options.large)) as rig:
        os.environ.update(XDG_CONFIG_HOME=f"{home}/config", XDG_DATA_HOME=f"{home}/data")
        for what, limit in rows:
            if options.words and not any(word in what for word in options.words):
                continue
            signal.alarm(ROW_SECONDS)
            try:
                verdict, detail = "ok", try_row(rig, what, limit)
            except NotRun as reason:
                verdict, detail = "not run", reason
            except Exception as fault:
                verdict, detail = "FAILED", f"{type(fault).__name__}: {str(fault)[-400:].strip()}"
            signal.alarm(0)
            rig.tidy()
            counts[verdict] += 1
            print(f"{verdict:7} {what} ({limit.partition(';')[0][:30]}): {detail}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return counts["FAILED"] > 0


if __name__ == "__main__":
    sys.exit(main())
