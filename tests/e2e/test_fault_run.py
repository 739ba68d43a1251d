"""A short, seeded fault run. It is a process of its own, for the sake of its small disks."""

import subprocess
import sys

import pytest

from harness.programs import ROOT
from harness.researcher import APPS

KILLS = 8


def test_through_every_fault_each_unit_is_valid_once_and_nothing_acknowledged_is_lost(bundles):
    [folder] = {bundles(app).parent for app in APPS}
    script = [sys.executable, ROOT / "tests/bench/fault_run.py"]
    done = subprocess.run(
        [*script, "--seed=1", f"--kills={KILLS}", f"--bundles={folder}"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    counts = {name: float(value) for name, value, _ in map(str.split, done.stdout.splitlines())}
    assert counts.pop("problems") == 0 and all(counts.values()), counts
    assert counts["server_kill"] + counts["agent_kill"] >= KILLS
    assert {"dropped_reply", "server_disk_full", "agent_disk_full", "output_files"} <= set(counts)
    if "store_down" not in counts:
        pytest.skip(f"All the other faults passed. {done.stderr}")
