"""Runs the code in docs/results.md as it stands there, against a real server and real agents."""

import csv
import os
import re
import subprocess
import sys

import pytest

from harness.programs import BIN, ROOT
from harness.project import Project

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/results.md").read_text(), re.DOTALL)
# For the infinite lattice: (energy, within), (magnetisation, within). The tolerances are twice
# those of test_ising.py, whose lattice has four times the spins.
EXACT = {
    1.5: [(-1.9511166, 0.0026), (0.9864996, 0.0008)],
    2.0: [(-1.7455646, 0.0106), (0.9113194, 0.0068)],
    2.5: [(-1.1060792, 0.022), (0, 0.186)],
    3.0: [(-0.8173096, 0.0098), (0, 0.060)],
}


def blocks(language):
    return [text for kind, text in BLOCKS if kind == language]


def obey(folder, *command):
    env = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)


def shell(folder, script):
    return obey(folder, "bash", "-eu", "-o", "pipefail", "-c", script)


@pytest.fixture(scope="module")
def desk(tmp_path_factory, bundles):
    """A researcher's folder, after all the page's shell commands."""
    project = Project(tmp_path_factory.mktemp("results page"))
    folder = project.home / "desk"
    folder.mkdir()
    try:
        project.server.start()
        project.publish(bundles("ising"))
        project.publish(bundles("nbody"))
        project.add_agent()
        project.add_agent()
        token = project.issue("submitter", account="ada")["token"]
        (folder / "my.link").write_text(project.link_with(token) + "\n")
        done = shell(folder, "\n".join(blocks("sh")))
        assert done.returncode == 0, done.stderr
        (folder / "printed").write_text(done.stdout)
        yield folder
    finally:
        assert project.close() == []


def table(path):
    with open(path, newline="") as file:
        return [{name: float(cell) for name, cell in row.items()} for row in csv.DictReader(file)]


@pytest.mark.parametrize("name", ["sweep.csv", "curl.csv", "again.csv"])
def test_a_sweep_from_lull_or_curl_matches_onsagers_values(desk, name):
    rows = {row["temperature"]: row for row in table(desk / name)}
    for temperature, exact in EXACT.items():
        found = [rows[temperature]["energy"], rows[temperature]["magnetisation"]]
        assert found == [pytest.approx(value, abs=within) for value, within in exact]


def test_lull_and_curl_give_what_the_page_says(desk):
    assert (desk / "printed").read_text().startswith(blocks("text")[0])
    assert (desk / "curl.csv").read_bytes() == (desk / "sweep.csv").read_bytes()
    assert (desk / "half-orbit.npy").read_bytes() == (desk / "orbit/2/final.npy").read_bytes()
    rows = table(desk / "sweep.csv")
    for name, column, part in [
        ("ordered.csv", "magnetisation", rows[:3]),
        ("disordered.csv", "energy", rows[3:]),
    ]:
        wanted = [{"temperature": row["temperature"], column: row[column]} for row in part]
        assert table(desk / name) == wanted


def test_pandas_and_numpy_fetch_the_sweep_and_match_it_to_onsagers_values(desk):
    done = obey(desk, sys.executable, "-c", "\n".join(blocks("python")))
    assert done.returncode == 0, done.stderr
    assert done.stdout == blocks("text")[1]
    lines = [[float(cell) for cell in line.split()] for line in done.stdout.splitlines()[1:]]
    rows = {line[0]: line for line in lines}
    for temperature, [(energy, _), (magnetisation, _)] in EXACT.items():
        assert rows[temperature][2::2] == [round(energy, 4), round(magnetisation, 4)]


def test_curl_fetches_what_an_export_holds(desk):
    names = [path.relative_to(desk / "by-curl") for path in (desk / "by-curl").rglob("*")]
    shared = [name for name in names if (desk / "archive" / name).is_file()]
    wanted = {"results.csv", "failures.ndjson", "files/2/final", "bundle/cpu.so"}
    assert wanted < {str(name) for name in shared}
    for name in shared:
        if name.name not in ("SHA256SUMS", "root.pub"):
            assert (desk / "by-curl" / name).read_bytes() == (desk / "archive" / name).read_bytes()
    assert shell(desk / "by-curl", "sha256sum -c SHA256SUMS").returncode == 0


def test_both_ways_keep_the_certificate_only_if_it_has_the_links_pin(desk, tmp_path):
    real = (desk.parent / "server/tls.crt").read_text()
    link = (desk / "my.link").read_text()
    for way in ("lull certificate", "openssl s_client"):
        [script] = [text for text in blocks("sh") if way in text]
        for is_right in (True, False):
            folder = tmp_path / f"{way} {is_right}"
            folder.mkdir()
            given = link if is_right else re.sub("pin=[^,]*", "pin=" + "A" * 43, link)
            (folder / "my.link").write_text(given)
            assert (shell(folder, script).returncode == 0) == is_right
            kept = "".join(path.read_text() for path in folder.glob("project.crt"))
            assert kept == (real if is_right else "")
