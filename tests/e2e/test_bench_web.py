"""The web benchmark runs, and its checks can fail. Nothing here is timed."""

import importlib
import subprocess
import sys

import pytest

from harness.programs import ROOT

BENCH = ROOT / "tests/bench"


def test_the_benchmark_visits_every_page_and_prints_figures(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    tiny = ["pages", "downloads", "check", "--scale=0.001", "--visits=1", "--dir", tmp_path]
    command = [sys.executable, BENCH / "web.py", *tiny]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    figures = {name: float(value) for name, value, _ in map(str.split, done.stdout.splitlines())}
    assert figures["results_checked"] == 1000
    assert figures["pages_worst"] >= figures["page_plot_worst"] > 0
    assert not list(tmp_path.iterdir())


def test_a_wrong_row_fails_the_benchmark(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    pages, check = map(importlib.import_module, ["web_pages", "server_check"])
    pages.check_flat([[3, 3, 1, *check.right_words(3)]])
    with pytest.raises(check.WrongResults, match="unit 3"):
        pages.check_flat([[3, 3, 1, *check.right_words(4)]])
