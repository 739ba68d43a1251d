"""Makes a set of fixtures with the programs in the build: see docs/compatibility.md."""

import argparse
import base64
import hashlib
import json
import os
import shutil
import signal
import socket
import struct
import tarfile
import tempfile
import time
from contextlib import closing
from pathlib import Path

from harness import interface, reference, work
from harness.compat import PASSWORD, SETS, StoredProject, cpu_agent, move_to_port, unpack
from harness.exchanges import Recorder
from harness.host import Host
from harness.programs import ROOT, lull, wait_for
from harness.project import Project
from harness.trust import Key, trust_file
from harness.upkeep import faults, server, sql

STORED = ["server", "backup", "agent", "keys", "config", "bundles"]
PLATE_SIZE = 48  # its file is too large to travel inside a report
ROUNDS = 1200  # of bookmark: about a tenth of a second
GREETER = {
    "format": 1,
    "name": "greeter",
    "program": "greet",
    "params": {"count": {"type": "u32", "default": 3}},
    "args": ["{count}", "{said}"],
    "outputs": {"said": {"file": "said.txt"}},
}
READINGS = """/project /healthz /metrics /stats /stats/history /leaderboard /accounts/2 /apps
    /apps/heat /batches /batches/done /batches/done/units /batches/done/units/1
    /batches/failed/units/1 /batches/done/feed /batches/failed/feed /batches/done/results
    /batches/done/results?format=json /batches/done/results?format=csv
    /batches/done/bundle/manifest.json /hosts /hosts/1 /bars /tokens /audit /trust
    /batches/absent""".split()


def encrypt_cheaply(plain, encrypted):
    """In minisign's format, with libsodium's least limits: for scrypt, N = 1024, r = 8, p = 1."""
    secret, salt = base64.b64decode(plain.read_text().splitlines()[1]), os.urandom(32)
    stream = hashlib.scrypt(PASSWORD.encode(), salt=salt, n=1024, r=8, p=1, dklen=104)
    sealed = bytes(a ^ b for a, b in zip(secret[-104:], stream))
    line = base64.b64encode(b"EdScB2" + salt + struct.pack("<QQ", 32768, 16 << 20) + sealed)
    encrypted.write_text(f"untrusted comment: minisign encrypted secret key\n{line.decode()}\n")


def build_bundles(project):
    """Gives what each computes. bookmark has a fatbin too, where there is a toolkit."""
    home, keys = project.home, project.home / "keys"
    lull("keygen", keys, "--publisher", "grace", "--no-password")
    encrypt_cheaply(project.key, keys / "encrypted.key")
    (home / "greeter").mkdir()
    (home / "greeter/app.json").write_text(json.dumps(GREETER))
    (home / "greeter/greet").write_text('#!/bin/sh\necho "$1 greetings" >"$2"\necho done\n')
    (home / "greeter/greet").chmod(0o755)
    for app, key, *flags in [
        (ROOT / "tests/apps/heat", keys / "grace.key", "--no-gpu"),
        (ROOT / "tests/apps/legacy", project.key, "--no-gpu"),
        (ROOT / "tests/apps/bookmark", project.key),
        (home / "greeter", project.key),
    ]:
        lull("build", app, "--out", home / "bundles" / app.name, "--key", key, *flags)
    return {name: work.undisturbed(home / "bundles" / name) for name in ("legacy", "bookmark")}


def delegate(project):
    """`lull trust` writes no file that outlasts the tests, so this one is signed by minisign."""
    root, grace = (Key(project.home / "keys", name) for name in ("root", "grace"))
    signed = trust_file(
        root, 1, expires="9000-01-01T00:00:00Z", publishers=[grace.publisher("heat")]
    )
    assert project.call("POST", "/trust", signed).status < 300
    for path in (project.home / "keys").glob("*.message*"):
        path.unlink()


def submit_plates(project, name, seeds, *flags, **options):
    for seed in seeds:
        (project.home / f"plate{seed}.bin").write_bytes(reference.plate(PLATE_SIZE, seed))
    rows = "".join(f"plate{seed}.bin,{PLATE_SIZE},échantillon {seed}\n" for seed in seeds)
    (project.home / "plates.csv").write_text("start,size,sample\n" + rows)
    flags = ["plates.csv", "--label=sample", "--quorum=1", *flags]
    project.submit("heat", *flags, name=name, cwd=project.home, **options)


def finish_batches(project, agent):
    submit_plates(project, "done", [1, 2], "--public", "--credit=5")
    project.results("done")
    work.pause(agent)
    project.submit("bookmark", "--quorum=1", "--no-trial", name="failed")
    while not project.batch("failed")["units"]["failed"]:
        host = Host(project)
        if task := host.lease():
            host.sync(reports=[{"task": task["task"], "outcome": "errored", "message": "no good"}])
    agent.ask(command="resume")


def store(home):
    """Gives what the tests are to find there."""
    project = Project(home, "--description=Heat, spreading", lease_seconds=3600)
    project.server.start()
    with closing(project), closing(Recorder(project)) as front:
        known = {"computed": build_bundles(project)}
        delegate(project)
        for name in ("heat", "bookmark"):
            project.lull("publish", home / "bundles" / name)
        agent = cpu_agent(home / "agent")
        agent.command_line("join", front.link(project.join_link), "--name=ada", "--allow=cpu")
        project.agents.append(agent.start())
        finish_batches(project, agent)
        interrupt_work(project, agent, front)
        known |= describe(project, agent)
        server("backup", project.folder, home / "backup")
    assert faults(project.folder) == []
    sql(project.folder / "lull.db", "PRAGMA wal_checkpoint(TRUNCATE)")
    move_to_port(home, project.port)
    return known


def interrupt_work(project, agent, front):
    """The agent is left with a checkpoint of "running" and a report of "unsent". "queued" has not
    been leased."""
    flags, passing = ["--only=ada", "--no-trial"], front.answer

    def hold_uploads(call, content):
        if call.command == "PUT":
            raise ConnectionAbortedError
        return passing(call, content)

    work.pause(agent)
    submit_plates(project, "unsent", [3], *flags)
    work.submit(project, "bookmark", *flags, name="running", rounds=ROUNDS)
    project.lull("batch", "priority", "unsent", "5")
    front.answer = hold_uploads
    agent.ask(command="resume")
    wait_for(lambda: (work.device(agent)["task"] or {}).get("batch") == "running", "the long unit")
    runner = work.await_cpu_work(agent, 0.03)
    # Under a second of work is not written to disk, and this time counts as work.
    os.kill(runner, signal.SIGSTOP)
    time.sleep(1.2)
    os.kill(runner, signal.SIGCONT)
    assert not agent.stop() and agent.files("checkpoints") and agent.files("outbox")
    work.submit(project, "bookmark", *flags, name="queued", rounds=7)


def describe(project, agent):
    home = project.home
    agent.set(idle_seconds=600, schedule="mon-sun", pause_for_programs="blender, obs")
    agent.set("--project", home.name, share=250)
    agent.command_line("pause")
    tokens = {role: project.issue(role, label=role)["token"] for role in ("reader", "submitter")}
    revoked = project.issue("admin")
    project.lull("token", "revoke", revoked["id"])
    project.lull("hosts", "bar", "--model=faulty", "--reason=it overheats")
    lull("login", project.admin_link, env={"XDG_CONFIG_HOME": str(home / "config")})
    bookmark, [joined] = home / "bundles/bookmark", agent.status()["projects"]
    return {
        "tokens": tokens,
        "revoked": revoked["token"],
        "feeds": {name: project.feed(name) for name in ("done", "failed")},
        "csv": project.lull("results", "done").stdout,
        "settings": json.loads(agent.command_line("set", "--json").stdout),
        "agent": {key: value for key, value in joined.items() if key not in ("url", "page")},
        "results": {
            "running": work.undisturbed(bookmark, rounds=ROUNDS),
            "queued": work.undisturbed(bookmark, rounds=7),
        },
    }


def converse(project):
    """A volunteer and a researcher get one result, and the researcher looks at everything."""
    with closing(project), closing(Recorder(project)) as front:
        project.server.start()
        agent, env = cpu_agent(project.home / "other"), {
            "LULL_LINK": front.link(project.admin_link)
        }
        agent.command_line("join", front.link(project.join_link), "--name=bob", "--allow=cpu")
        project.agents.append(agent.start())
        wait_for(
            lambda: project.sql(
                "SELECT 1 FROM host WHERE is_online AND id = " "(SELECT max(id) FROM host)"
            ),
            "the first sync",
        )
        submit_plates(project, "recorded", [4], env=env)
        project.results("recorded")
        wait_for(lambda: not agent.files("outbox"), "the report's answer")
        assert not agent.stop()
        for command in [
            ["results", "recorded", "--out", project.home / "out"],
            ["publish", project.home / "bundles/greeter"],
            ["status"],
            ["token", "create", "reader", "--all", "--days=1"],
            ["invite"],
            ["batch", "priority", "queued", "3"],
            *(["batch", action, "queued"] for action in ("pause", "resume", "public", "private")),
            ["batch", "cancel", "queued"],
            ["batch", "retry", "failed"],
            *(["hosts", action, "1"] for action in ("referee", "unreferee")),
            ["hosts", "bar", "--model=other"],
            ["hosts", "lift", "1"],
        ]:
            project.lull(*command, env=env)
        document = project.call("GET", "/openapi.json").json()
        project.port = front.server_port
        for path in READINGS:
            project.call("GET", path)
        return front.exchanges[:], document


def pack(home, path):
    def plain(member):
        member.uid = member.gid = member.mtime = 0
        member.uname = member.gname = ""
        return None if member.name.endswith(("-wal", "-shm")) else member

    with tarfile.open(path, "w:xz") as archive:
        for name in STORED:
            archive.add(home / name, name, filter=plain)


def check_anonymous(scratch, *folders):
    """A very short name would turn up by chance."""
    marks = [mark for mark in (str(ROOT), str(scratch), socket.gethostname()) if len(mark) > 4]
    for path in filter(Path.is_file, (path for one in folders for path in one.rglob("*"))):
        content = path.read_bytes() if path.suffix != ".xz" else b""
        assert not [mark for mark in marks if mark.encode() in content], path


def make(name, scratch):
    out, home, again = SETS / name, scratch / "example", scratch / "again"
    os.environ.update(XDG_CONFIG_HOME=str(scratch / "config"), XDG_DATA_HOME=str(scratch / "data"))
    (out / "known.json").write_text(json.dumps(store(home), indent=1) + "\n")
    pack(home, out / "stored.tar.xz")
    unpack(name, again)
    exchanges, document = converse(StoredProject(again))
    (out / "exchanges.json").write_text("[\n" + ",\n".join(map(json.dumps, exchanges)) + "\n]\n")
    lists = interface.commands() | interface.settings() | interface.operations(document)
    interface.write(out / "interface.txt", lists)
    check_anonymous(scratch, out, *(home / part for part in STORED))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the new folder in tests/compat/sets")
    name = parser.parse_args().name
    if (SETS / name).exists():
        parser.error(f"the set {name} exists, and a set is never changed")
    (SETS / name).mkdir()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            make(name, Path(scratch))
    except BaseException:
        shutil.rmtree(SETS / name)
        raise


if __name__ == "__main__":
    main()
