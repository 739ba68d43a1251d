"""Runs each cmocka case as a test of its own, so that one command counts them all."""

import re
from pathlib import Path

import pytest

from harness.programs import run

CASES = [
    (source.stem, name)
    for source in sorted(Path(__file__).parent.glob("test_*.c"))
    for name in re.findall(r"^static void (\w+)\(void \*\*", source.read_text(), re.M)
]


@pytest.mark.parametrize("program, case", CASES)
def test_case(program, case, tmp_path):
    done = run(program, case, cwd=tmp_path, status=None)
    said = done.stdout + done.stderr
    if "[  SKIPPED ]" in said:
        pytest.skip(done.stdout.splitlines()[2])
    assert done.returncode == 0 and f"[       OK ] {case}\n" in said, said


def test_no_case_runs_among_the_sources(tmp_path):
    (tmp_path / "Makefile").touch()
    assert "an empty one" in run("test_settings", cwd=tmp_path, status=2).stderr
