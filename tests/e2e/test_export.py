"""`lull export`."""

import csv
import json
import re
import subprocess
from contextlib import closing

import pytest

from harness import npy
from harness.host import Host, sha256
from harness.plates import Plates, plate
from harness.programs import lull, wait_for
from harness.relay import Relay
from harness.terminal import AtTerminal


@pytest.fixture(scope="module")
def lab(tmp_path_factory, bundles):
    project = Plates(tmp_path_factory.mktemp("export"))
    try:
        project.start(bundles("heat"))
        project.begin("paper", 3, "--public")
        project.compute(2, host=Host(project, model='=HYPERLINK("x"), Inc.'))
        project.fail("too hot")
        yield project
    finally:
        assert project.close() == []


def files(folder):
    found = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def check(folder):
    """Runs the checks that its README gives, with stock tools, and gives its description."""
    listed = [line[66:] for line in (folder / "SHA256SUMS").read_text().splitlines()]
    assert sorted([*listed, "SHA256SUMS"]) == sorted(files(folder))
    commands = re.findall(r"^    (\S.*)", (folder / "README.txt").read_text(), re.M)
    assert commands[0] == "sha256sum -c SHA256SUMS"
    for command in commands:
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return {**json.loads((folder / "export.json").read_text()), "checks": len(commands)}


def test_a_stranger_exports_a_public_batch_whole(lab, bundles, tmp_path):
    said = lab.lull("export", "paper", tmp_path, env={"LULL_LINK": lab.join_link}).stderr
    assert "2 of 3 units valid, 1 failed, 2 output files" in said
    about, held = check(tmp_path), files(tmp_path)

    assert (about["type"], about["format"], about["checks"]) == ("lull-export", 1, 2)
    assert about["units"] == {"total": 3, "valid": 2, "failed": 1} and not about["complete"]
    assert about["batch"]["bundle"] == sha256(held["bundle/manifest.json"])
    assert about["trust"]["root"] == lab.public_key.read_text().split("\n")[1]
    for form in ("csv", "ndjson"):
        served = lab.call("GET", f"/batches/paper/results?format={form}").body
        assert held[f"results.{form}"] == served
    assert [held["files/1/now"], held["files/2/now"]] == [plate(1), plate(2)]
    assert held["bundle/cpu.so"] == (bundles("heat") / "cpu.so").read_bytes()
    assert [(row["unit"], row["reason"]) for row in rows(tmp_path / "failures.csv")] == [
        ("3", "too hot")
    ]
    assert json.loads(held["failures.ndjson"])["params"]["steps"] == 3
    assert [(x["unit"], x["method"], x["model"]) for x in rows(tmp_path / "provenance.csv")] == [
        (unit, "none", '\'=HYPERLINK("x"), Inc.') for unit in "12"
    ]


def test_inputs_go_in_only_when_their_owner_asks_and_the_bundle_runs_them(lab, tmp_path):
    stranger = {"LULL_LINK": lab.join_link}
    said = lab.lull("export", "paper", tmp_path, "--inputs", env=stranger, status=1).stderr
    assert "input files are private" in said and files(tmp_path) == {}

    printed = lab.lull("export", "paper", tmp_path, "--inputs", "--json").stdout
    assert json.loads(printed)["inputs"] and check(tmp_path)["inputs"]
    [start] = (tmp_path / "inputs").iterdir()
    assert start.read_bytes() == lab.start_file().read_bytes()
    assert not any(lab.token.encode() in content for content in files(tmp_path).values())
    again = lull("test", tmp_path / "bundle", "--cpu", "--set=size=48", f"--set=start={start}")
    assert "mean = 0" in again.stdout

    lab.lull("export", "paper", tmp_path)
    assert check(tmp_path)["inputs"]


def test_an_unfinished_batch_is_exported_only_if_asked_and_can_be_brought_up_to_date(lab, tmp_path):
    folder = tmp_path / "new"
    lab.begin("slow", 3)
    lab.compute(2, host=Host(lab, model="doubtful"), salt="wrong")
    said = lab.lull("export", "slow", folder, status=1).stderr
    assert "it is running, with 2 of 3 units valid" in said and not folder.exists()
    assert "is no export" in lab.lull("export", "slow", lab.home, "--wait", status=1).stderr
    lab.lull("export", "slow", folder, "--partial")
    assert check(folder)["units"] == {"total": 3, "valid": 2, "failed": 0}
    assert "INCOMPLETE: it lacks 1 unit" in (folder / "README.txt").read_text()

    lab.lull("hosts", "bar", "--model", "doubtful")
    wait_for(lambda: lab.batch("slow")["withdrawn"] == 2, "the results to be withdrawn")
    lab.compute(3)
    lab.lull("export", "slow", folder, "--wait", "--npy")
    assert check(folder)["complete"] and "INCOMPLETE" not in (folder / "README.txt").read_text()
    assert {name: npy.unpack(content)[2] for name, content in files(folder / "files").items()} == {
        f"{unit}/now.npy": plate(unit) for unit in (1, 2, 3)
    }


def test_an_export_that_is_killed_looks_unfinished_and_is_continued(lab, tmp_path):
    lab.begin("large", 1, size=512)
    lab.compute()
    partial = tmp_path / "files/1/now.part"
    with closing(Relay(lab, 900_000, stalls=True)) as relay:
        with AtTerminal(lab.link_through(relay), "export", "large", tmp_path):
            wait_for(lambda: partial.exists() and partial.stat().st_size > 600_000, "most of it")
            said = lab.lull("export", "large", tmp_path, status=1).stderr
            assert "another export" in said and "is under way" in said
    assert not {"SHA256SUMS", "README.txt", "files/1/now"} & set(files(tmp_path))
    with closing(Relay(lab, 1 << 30)) as relay:
        lab.lull("export", "large", tmp_path, env={"LULL_LINK": lab.link_through(relay)})
    assert relay.carried_bytes < 600_000
    assert check(tmp_path)["complete"] and files(tmp_path)["files/1/now"] == plate(1, 512)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('"lull-export"', '"mine"', "is not empty, and is no export"),
        ('"paper"', '"other"', "is the export of another batch (other, submitted 20"),
        ('"format": 1', '"format": 2', "export.json: "),
    ],
)
def test_a_folder_with_something_else_in_it_is_left_untouched(lab, tmp_path, old, new, message):
    lab.lull("export", "paper", tmp_path)
    description = tmp_path / "export.json"
    description.write_text(description.read_text().replace(old, new))
    before = files(tmp_path)
    assert message in lab.lull("export", "paper", tmp_path, status=1).stderr
    assert files(tmp_path) == before


def test_the_keys_in_an_export_follow_the_projects_trust(bundles, tmp_path):
    lab, folder = Plates(tmp_path / "project"), tmp_path / "export"
    lull("keygen", tmp_path, "--publisher", "ada", "--no-password")
    lull("keygen", tmp_path, "--no-password")
    ada, new_root = [(tmp_path / f"{x}.pub").read_text().split("\n")[1] for x in ("ada", "root")]
    try:
        lab.server.start()
        lab.lull("trust", "add-publisher", tmp_path / "ada.pub", "--app=heat", "--key", lab.key)
        lab.lull("publish", bundles("heat"), "--key", tmp_path / "ada.key")
        lab.host = Host(lab)
        lab.begin("batch", 1)
        lab.compute()
        lab.lull("export", "batch", folder)
        assert (check(folder)["checks"], check(folder)["trust"]["signer"]) == (3, ada)

        keys = ["--key", lab.key, "--key", tmp_path / "root.key"]
        lab.lull("trust", "rotate-root", tmp_path / "root.pub", *keys)
        lab.lull("export", "batch", folder)
        assert check(folder)["trust"] == {"root": new_root, "signer": ada, "objection": None}

        lab.lull("trust", "remove-publisher", "ada", *keys[2:])
        assert "no longer trusts the bundle" in lab.lull("export", "batch", folder).stderr
        about = check(folder)
        assert about["checks"] == 2 and about["trust"]["objection"] and not about["trust"]["signer"]
    finally:
        assert lab.close() == []
