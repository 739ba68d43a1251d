"""The server's benchmark runs, and its check of the results can fail. Nothing here is timed."""

import importlib
import subprocess
import sys

import pytest

from harness.programs import ROOT

BENCH = ROOT / "tests/bench"
UNITS = 12


@pytest.fixture
def check(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    return importlib.import_module("server_check")


@pytest.fixture
def site(check, tmp_path):
    rig = importlib.import_module("server_rig")
    with rig.Site(tmp_path, rig.build_app(tmp_path / "bundle"), registered=4) as site:
        yield site


def test_the_benchmark_prints_figures_and_checks_results(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    tiny = "--scale 0.001 --hosts 4 --seconds 0.2 --wake-units 2".split()
    cases = ["single", "single-resumed", "single-fresh", "wake"]
    command = [sys.executable, BENCH / "server.py", *cases, *tiny, "--dir", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    figures = {name: float(value) for name, value, _ in map(str.split, done.stdout.splitlines())}
    for prefix in ("single_", "single_resumed_", "single_fresh_"):
        assert figures[f"{prefix}reports_per_cpu_second"] > 0
        assert figures[f"{prefix}results_checked"] > 0
    assert figures["single_handshakes_per_sync"] < 1
    assert figures["single_fresh_handshakes_per_sync"] >= 1
    assert figures["single_fresh_resumed_share"] == 0
    assert figures["single_resumed_resumed_share"] > 50
    assert figures["wake_woken"] >= figures["wake_needed"] == 4
    assert figures["wake_results_checked"] == 2
    assert not list(tmp_path.iterdir())


def test_the_check_finds_results_that_are_wrong_lost_or_unearned(check, site):
    site.complete("right", UNITS, hosts=4, tasks=4)
    assert site.check() == UNITS
    ledger = site.ledger.read_text()

    site.ledger.write_text(ledger + f"right {UNITS + 1}\n" * 2)
    with pytest.raises(check.WrongResults, match=f"1 units are missing, such as {UNITS + 1}"):
        site.check()

    site.ledger.write_text(ledger.replace("right 5\n", ""))
    with pytest.raises(check.WrongResults, match="unit 5 is valid without 2 reports"):
        site.check()

    rows = list(check.rows(site.project, "/batches/right/feed"))
    with pytest.raises(check.WrongResults, match="is there twice"):
        check.check_rows("feed", rows + rows[:1], set(range(1, UNITS + 1)), UNITS)

    site.ledger.write_text(ledger)
    site.complete("wrong", UNITS, hosts=4, tasks=4, wrong_unit=7)
    with pytest.raises(check.WrongResults, match="wrong/results: unit 7 has the wrong output"):
        site.check()
