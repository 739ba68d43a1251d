"""What each set's version stored opens whole, and its work goes on."""

import json
import shutil

import pytest

from harness import reference
from harness.compat import PASSWORD, cpu_agent, lacking, move_to_port, read_set
from harness.programs import lull, wait_for
from harness.trust import minisign
from harness.upkeep import faults, server


def check_history(project, known):
    assert lacking(known["feeds"], {name: project.feed(name) for name in known["feeds"]}) == []
    assert lull("results", "done", env=project.logins).stdout == known["csv"]
    assert project.call("GET", "/batches/done/results", token=None).status == 200
    for role, token in known["tokens"].items():
        assert project.call("GET", "/project", token=token).json()["role"] == role
    assert project.call("GET", "/project", token=known["revoked"]).status == 401
    assert [bar["reason"] for bar in project.call("GET", "/bars").json()["bars"]] == [
        "it overheats"
    ]
    assert project.call("GET", "/trust").json()["serial"] == 1
    project.lull("results", "done", "--out", project.home / "out")
    for unit in (1, 2):
        assert (project.home / f"out/{unit}/now").read_bytes() == plate_after(project, unit)
    assert faults(project.folder) == []


def plate_after(project, seed):
    (project.home / "plate.bin").write_bytes(reference.plate(48, seed))
    flags = ["--set=size=48", "--set=start=plate.bin", "--cpu", f"--out=heat{seed}"]
    lull("test", "bundles/heat", *flags, cwd=project.home)
    return (project.home / f"heat{seed}/now").read_bytes()


def test_a_project_and_its_agent_go_on_with_their_work(name, stored, x86_64):
    known, agent = read_set(name, "known.json"), cpu_agent(stored.home / "agent")
    stored.server.start()
    check_history(stored, known)
    assert lacking(known["settings"], json.loads(agent.command_line("set", "--json").stdout)) == []
    assert lacking(known["agent"], agent.status()["projects"][0]) == []
    leased = stored.sql("SELECT id FROM task WHERE state = 'leased'")

    stored.agents.append(agent.start())
    [saved] = wait_for(lambda: agent.device().get("tasks_saved"), "the checkpoint to be taken up")
    assert agent.device()["state"] == "paused" and saved["fraction"] > 0
    # It is paused, so this result can only be the report that it had kept.
    [sent] = stored.results("unsent")
    assert sent["labels"] == {"sample": "échantillon 3"}
    assert stored.call("GET", "/batches/unsent/units/1/files/now").body == plate_after(stored, 3)
    agent.command_line("resume")
    for batch, result in known["results"].items():
        assert [row["result"] for row in stored.results(batch)] == [result]
    assert len(leased) == 2 and set(leased) < set(
        stored.sql("SELECT id FROM task WHERE state = 'agreed'")
    )
    assert "goes on from its checkpoint" in agent.log() and "begins again" not in agent.log()
    assert faults(stored.folder) == []


def test_a_backup_is_restored_and_brought_up_to_date(name, stored, x86_64):
    shutil.rmtree(stored.folder)
    server("restore", stored.folder, stored.home / "backup")
    move_to_port(stored.home, stored.port)
    stored.server.start()
    check_history(stored, read_set(name, "known.json"))
    server("backup", stored.folder, stored.home / "backup", "--verify")


def test_bundles_keep_their_ids_signatures_and_results(name, stored, x86_64):
    stored.server.start()
    for app, result in read_set(name, "known.json")["computed"].items():
        done = lull("test", stored.home / "bundles" / app, "--cpu", "--json")
        assert json.loads(done.stdout)["result"] == result
    for bundle in (stored.home / "bundles").iterdir():
        published = json.loads(stored.lull("publish", bundle, "--json").stdout)
        manifest = stored.call("GET", f"/bundles/{published['bundle']}/manifest.json").body
        assert published["version"] == 1 and manifest == (bundle / "manifest.json").read_bytes()


def test_a_program_bundle_runs(stored):
    bundle, out = stored.home / "bundles/greeter", stored.home / "out"
    done = lull("test", bundle, "--cpu", "--out", out, status=None)
    if done.returncode and "confine" in done.stderr:
        pytest.skip(f"this system cannot confine programs: {done.stderr}")
    assert done.returncode == 0 and (out / "said").read_text() == "3 greetings\n", done.stderr


@pytest.mark.parametrize(
    "secret, public", [("root", "root"), ("encrypted", "root"), ("grace", "grace")]
)
def test_keys_still_sign(stored, secret, public):
    app, keys = stored.home / "app", stored.home / "keys"
    app.mkdir()
    (app / "app.json").write_text('{"format": 1, "name": "p", "program": "p"}')
    (app / "p").write_text("#!/bin/sh\n")
    (app / "p").chmod(0o755)
    flags = ["--out", stored.home / "out", "--key", keys / f"{secret}.key"]
    lull("build", app, *flags, stdin=f"{PASSWORD}\n")
    verdict = minisign("-V", "-p", keys / f"{public}.pub", "-m", stored.home / "out/manifest.json")
    assert verdict.returncode == 0, verdict.stderr
