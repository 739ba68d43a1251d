"""What a later version wrote is refused by every command that opens it, and not a byte changes."""

import re
import sqlite3
from contextlib import closing

import pytest

from harness.compat import cpu_agent, sets_with
from harness.programs import lull
from harness.trust import Key, trust_file
from harness.upkeep import contents, server

LATER = 1000
SERVER_COMMANDS = [
    "run server",
    "check server",
    "link server",
    "link server --admin ada",
    "link server --next-pin",
    "backup server backup",
    "move-files server --to s3",
]
AGENT_COMMANDS = [
    "run --always --cpu 1",
    "run --link server/join.link --set idle_seconds=7",
    "join server/join.link",
    "status",
    "pause 1h",
    "resume",
    "set idle_seconds 5",
    "set share 5 --project example",
    "set",
    "link",
    "leave example --force",
    "doctor",
]


@pytest.fixture
def name():
    return sets_with("stored.tar.xz")[-1]


def make_later(path):
    text, count = re.subn(r'("format": ?|\bformat = )\d+', rf"\g<1>{LATER}", path.read_text(), 1)
    assert count == 1
    path.write_text(text)


def lasting(folder):
    """Whoever reads a database makes its index in shared memory, and an empty log."""
    return {
        name: content
        for name, content in contents(folder).items()
        if not name.endswith("-shm") and (content or not name.endswith("-wal"))
    }


def check_refusals(home, program, commands, watched="."):
    before, wrong = lasting(home / watched), []
    for command in commands:
        done = program(*command.split(), status=None, cwd=home, timeout=30)
        said = done.stderr + done.stdout
        if done.returncode != 1 or not re.search(rf"{LATER}.*(upgrade|newer) lull", said):
            wrong.append((command, done.returncode, said))
        after = lasting(home / watched)
        wrong += [
            (command, "changed", name) for name in sorted(dict(before.items() ^ after.items()))
        ]
        before = after
    assert not wrong, "\n".join(map(str, wrong))


@pytest.mark.parametrize("was_killed", [False, True])
def test_a_newer_database(stored, was_killed):
    """A server that was killed leaves its last changes in the write-ahead log."""
    with closing(sqlite3.connect(stored.folder / "lull.db")) as db:
        db.execute(f"PRAGMA user_version = {LATER}")
        left = {path: path.read_bytes() for path in stored.folder.glob("lull.db*")}
    for path, content in left.items() if was_killed else ():
        path.write_bytes(content)
    check_refusals(stored.home, server, SERVER_COMMANDS)

    # Going back from a later version is one use of a restore, which sets the database aside.
    before = lasting(stored.folder)
    server("restore", stored.folder, stored.home / "backup")
    [aside] = map(lasting, stored.folder.glob("before-restore-*"))
    assert "lull.db" in aside and aside.items() <= before.items()


def test_newer_settings_of_a_server(stored):
    make_later(stored.folder / "server.conf")
    check_refusals(stored.home, server, SERVER_COMMANDS)


def test_a_newer_backup(stored):
    make_later(stored.home / "backup/backup.json")
    commands = ["backup server backup", "restore server backup", "restore elsewhere backup"]
    check_refusals(stored.home, server, commands)


@pytest.mark.parametrize(
    "pattern",
    [
        "agent.conf",
        "pauses.json",
        "projects/*/project.json",
        "projects/*/tally.json",
        "projects/*/outbox/*.json",
    ],
)
def test_a_newer_agent_folder(stored, pattern):
    agent = cpu_agent(stored.home / "agent")
    make_later(next(agent.folder.glob(pattern)))
    check_refusals(stored.home, agent.command_line, AGENT_COMMANDS)


def test_newer_logins(stored):
    make_later(stored.home / "config/lull/logins.json")
    stored.server.start()
    commands = ["login server/admin.link", "status", "results done", "publish bundles/heat"]
    check_refusals(
        stored.home,
        lambda *args, **more: lull(*args, env=stored.logins, **more),
        commands,
        "config",
    )


@pytest.mark.parametrize("app", ["legacy", "greeter"])
def test_a_newer_bundle(stored, app):
    bundle = stored.home / "bundles" / app
    make_later(bundle / "manifest.json")
    manifest = (bundle / "manifest.json").read_text()
    signature = Key(stored.home / "keys", "root").sign(manifest)
    (bundle / "manifest.json.minisig").write_text(signature)
    stored.server.start()
    commands = [
        f"test bundles/{app} --cpu",
        f"publish bundles/{app}",
        f"publish bundles/{app} --key keys/root.key",
    ]
    check_refusals(stored.home, stored.lull, commands, "bundles")
    reply = stored.call("POST", "/bundles", {"manifest": manifest, "signature": signature})
    assert reply.status == 400 and "upgrade lull" in reply.json()["detail"]
    assert stored.call("GET", f"/apps/{app}").status == 404


def test_a_newer_app(stored):
    (stored.home / "app").mkdir()
    (stored.home / "app/app.json").write_text(f'{{"format": {LATER}, "name": "a", "novelty": 1}}')
    stored.server.start()
    commands = ["build app --out app/out", "test app --cpu", "publish app --key keys/root.key"]
    check_refusals(stored.home, stored.lull, commands, "app")


def test_a_newer_trust_file(stored):
    signed = trust_file(Key(stored.home / "keys", "root"), 2, format=LATER)
    (stored.home / "draft").mkdir()
    (stored.home / "draft/trust.json").write_text(signed["trust"])
    (stored.home / "draft/trust.json.minisig").write_text(signed["signature"])
    stored.server.start()
    commands = ["trust sign draft --key keys/root.key", "trust publish draft"]
    check_refusals(stored.home, stored.lull, commands, "draft")
    reply = stored.call("POST", "/trust", signed)
    assert reply.status == 400 and "upgrade lull" in reply.json()["detail"]
    assert stored.call("GET", "/trust").json()["serial"] == 1


def test_a_newer_trust_file_that_an_agent_keeps(stored):
    agent = cpu_agent(stored.home / "agent")
    [kept] = agent.files("trust")
    make_later(kept)
    stored.server.start()
    check_refusals(stored.home, agent.command_line, ["doctor"], "agent")
