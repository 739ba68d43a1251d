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
import limits_project  # noqa: F401
import limits_submitting  # noqa: F401
from harness.programs import ROOT
from limits_rig import CEILINGS, PROBES, NotRun, Refused, Rig

MEMORY_BYTES = 2 << 30  # of data, for each process
ROW_SECONDS = 900
REFUSAL_SECONDS = 10
UNITS = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40}
NOT_RUN = {
    "it takes a crowd of callers": [
        "those relayed for all callers",
        "jobs on one node that share a pool",
        "accounts that witnesses are drawn from",
        "runs whose output a server passes on as it comes",
        "the server's connections",
    ],
    "it is a time to sit out": [
        "an agent's wait at the server",
        "the life of a presigned URL",
        "an agent's wait between tries",
        "a job's wait for its turn to join",
        "a job's delivery after SIGTERM",
        "silence before a client gives up on a connection",
        "an outage that `lull` outlasts",
    ],
    "it takes GPUs, or most of the machine's memory": [
        "an agent's devices; other processes followed on a GPU; logins",
        "checkpoints in memory, at twice each task's state",
        "memory for the values of one project's tasks, in an agent",
        "checkpoints that `lull test --check` tries; its run on the CPU, beside a GPU",
    ],
    "it takes a long history": [
        "public batches on a volunteer's page",
        "tasks on a unit's page",
        "units that a page of JSON results looks at",
        "units that a page of `state=open` or `cancelled` looks at",
    ],
    "it has no probe": ["an audit entry's detail"],
    "it takes a browser": ["the dashboard"],
}
# These have a test that goes to the edge and past it.
TESTED = {
    "changes waiting for the writer": "test_serving.py::"
    "test_a_full_queue_gives_503_and_what_it_held_is_committed",
    "downloads relayed from a bucket, for one caller": "test_storage.py::"
    "test_a_submitters_relays_are_few_and_end_with_its_token",
}
EXCUSES = {row: reason for reason, rows in NOT_RUN.items() for row in rows}


def read_page():
    cells = re.findall(r"^\| (.+?) \| (.+) \|$", (ROOT / "docs/limits.md").read_text(), re.M)
    return [(what, limit) for what, limit in cells if what not in ("what", "---")]


def figure_of(limit):
    """Its number, and the ways in which a refusal may name it."""
    digits, unit = re.match(r"(\d+(?:,\d{3})*)(?: ([KMGT]iB))?", limit).groups()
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


def try_test(test):
    command = [sys.executable, "-m", "pytest", f"tests/e2e/{test}"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=ROW_SECONDS)
    assert done.returncode == 0, done.stdout
    if "1 passed" not in done.stdout:
        raise NotRun(f"{test} was skipped")
    return f"passes {test}"


def try_row(rig, what, limit):
    if what in TESTED:
        return try_test(TESTED[what])
    if what in EXCUSES:
        raise NotRun(EXCUSES[what])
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
    gone = {*PROBES, *CEILINGS, *TESTED, *EXCUSES} - {what for what, _ in rows}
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
