"""`lull-server check` names each kind of damage, and `lull-server link` makes links that work."""

import fcntl
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.host import Host, sha256
from harness.programs import BIN, wait_for
from harness.project import Project, link_fields
from harness.upkeep import (
    contents,
    faults,
    flip_byte,
    give_history,
    put_in_first_format,
    server,
    sql,
    stored_path,
)


@pytest.fixture(scope="module")
def history(tmp_path_factory, bundles):
    project = Project(tmp_path_factory.mktemp("history"))
    project.server.start()
    try:
        start, output = give_history(project, bundles)
    finally:
        assert not project.close()
    [code] = {path.read_bytes() for path in project.folder.glob("files/*/*")} - {start, output}
    return SimpleNamespace(folder=project.folder, input=start, output=output, code=code)


@pytest.fixture
def folder(history, tmp_path):
    return shutil.copytree(history.folder, tmp_path / "project")


def assert_named(folder, kind, words):
    found = faults(folder)
    assert any(fault[0] == kind and words in fault[1] for fault in found), found


def test_a_running_project_is_sound(project, bundles):
    give_history(project, bundles)
    found = json.loads(server("check", project.folder, "--json").stdout)
    sizes = [path.stat().st_size for path in project.folder.glob("files/*/*")]
    assert found == {
        **{"ok": True, "fault_count": 0, "faults": [], "bundles": 1},
        **{"files": 3, "file_bytes": sum(sizes)},
    }
    assert "is sound" in server("check", project.folder).stderr


@pytest.mark.parametrize(
    "file, damage, words",
    [
        ("input", Path.unlink, "is missing"),
        ("output", lambda path: flip_byte(path, 5000), "is damaged: its SHA-256 begins"),
        ("output", lambda path: path.write_bytes(b"cut"), "is damaged: it has 3 of its 9216 bytes"),
        ("code", lambda path: path.write_bytes(path.read_bytes() * 2), "is damaged: it has more"),
    ],
)
def test_a_damaged_file_is_named(history, folder, file, damage, words):
    content = getattr(history, file)
    damage(stored_path(folder, content))
    [(kind, detail)] = faults(folder)
    assert kind == "file" and f"{sha256(content)} {words}" in detail


@pytest.mark.parametrize(
    "damage, kind, words",
    [
        ("DROP INDEX task_by_unit", "database", "the index task_by_unit is missing"),
        ("DROP TABLE comparison", "database", "the table comparison is missing"),
        ("PRAGMA application_id = 1", "database", "not a lull database"),
        (
            "PRAGMA writable_schema = ON; UPDATE sqlite_schema "
            "SET sql = replace(sql, '(sha256)', '(manifest)') WHERE name = 'bundle_by_hash'",
            "database",
            "missing from index bundle_by_hash",
        ),
        ("DELETE FROM device", "reference", "of the table task refers to a missing device"),
        (
            "DELETE FROM file WHERE sha256 IN (SELECT sha256 FROM task_file)",
            "reference",
            "a row of the table task_file refers to a missing file",
        ),
        ("DELETE FROM unit_input", "reference", "its input start is not among its files"),
        ("DELETE FROM task_file", "result", "batch first: its output now is not among its files"),
        ("UPDATE task SET outputs = x'00'", "result", "unit 1 of batch first"),
        ("UPDATE file SET sha256 = x'ff' WHERE size_bytes != 9216", "file", "a damaged hash"),
        (
            "UPDATE bundle SET manifest = CAST(replace(manifest, 'plate', 'slate') AS BLOB)",
            "bundle",
            "heat version 1: manifest.json",
        ),
        ("UPDATE bundle SET signature = x''", "bundle", "heat version 1"),
        ("UPDATE bundle SET sha256 = zeroblob(32)", "bundle", "its manifest is another bundle's"),
        ("DELETE FROM bundle_file", "bundle", "is not among the project's files"),
    ],
)
def test_a_damaged_row_is_named(folder, damage, kind, words):
    sql(folder / "lull.db", damage)
    assert_named(folder, kind, words)


@pytest.mark.parametrize(
    "damage, words",
    [
        ("UPDATE batch SET unit_count = 2", "batch first counts 2 units"),
        ("UPDATE batch SET valid_count = 2", "batch first counts 2 valid units"),
        ("UPDATE batch SET failed_count = 2", "batch first counts 2 failed units"),
        ("UPDATE batch SET leased_count = 2", "batch first counts 2 leased tasks"),
        ("UPDATE batch SET state = 'running'", "is running, with 0 of its units undecided"),
        ("UPDATE batch SET last_seq = 2", "does not have its 2 events"),
        ("UPDATE feed SET event = 'failed'", "does not have one event for each valid unit"),
        ("UPDATE lane SET fresh_count = 2", "is not as long as it is counted"),
        ("UPDATE unit SET position = 5", "its place in the queue does not fit"),
        ("UPDATE unit SET state = 'open', position = 0", "neither wants a task nor waits for one"),
        ("UPDATE task SET state = 'leased'", "is valid, but has a leased task"),
        ("UPDATE batch SET quorum = 2", "unit 1 of batch first is valid without a quorum"),
        ("UPDATE task SET outputs = NULL", "the feed has no result for it"),
        (
            "UPDATE task SET state = 'leased'; UPDATE host SET lease_end_clock = NULL",
            "is leased to a host that is offline",
        ),
        ("UPDATE project SET last_stamp = 1", "has an id that may be given out again"),
    ],
)
def test_a_broken_invariant_is_named(folder, damage, words):
    sql(folder / "lull.db", damage)
    assert_named(folder, "invariant", words)


def test_a_damaged_page_is_named(folder):
    with closing(sqlite3.connect(folder / "lull.db")) as db:
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'task'")
        [(size,)] = db.execute("PRAGMA page_size")
    with open(folder / "lull.db", "r+b") as database:
        database.seek((page - 1) * size)
        database.write(bytes(size))
    assert faults(folder)[0][0] == "database"


@pytest.mark.parametrize(
    "name, kind, words",
    [("lull.db", "database", "not a database"), ("tls.key", "certificate", "tls.key")],
)
def test_a_file_of_the_project_that_is_rubbish_is_named(folder, name, kind, words):
    (folder / name).write_text("rubbish " * 1000)
    assert_named(folder, kind, words)


def test_many_faults_are_all_counted_and_few_are_shown(folder):
    sql(
        folder / "lull.db",
        "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 150) "
        "INSERT INTO file (sha256, size_bytes, stored_ms) SELECT randomblob(32), 1, 0 FROM n",
    )
    done = server("check", folder, status=1)
    assert done.stdout.splitlines()[100:] == ["file: and 50 more"] and "150 faults" in done.stderr


def test_an_older_format_is_checked_and_left_as_it_is(history, folder):
    put_in_first_format(folder / "lull.db")
    before = (folder / "lull.db").read_bytes()
    assert faults(folder) == []
    stored_path(folder, history.input).unlink()
    assert_named(folder, "file", "is missing")
    assert (folder / "lull.db").read_bytes() == before


@pytest.mark.parametrize("command", ["check", "link", "backup"])
def test_a_newer_format_and_a_folder_that_is_no_project_are_refused(folder, tmp_path, command):
    rest = [tmp_path / "backup"] * (command == "backup")
    sql(folder / "lull.db", "PRAGMA user_version = 99")
    assert "upgrade lull" in server(command, folder, *rest, status=1).stderr
    assert "not a project's folder" in server(command, tmp_path, *rest, status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["project"]


@pytest.mark.parametrize("command", ["check", "backup"])
def test_files_are_not_read_while_the_sweeper_has_them(folder, tmp_path, command):
    rest = [tmp_path / "backup"] * (command == "backup")
    with open(folder / "files.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = subprocess.Popen([BIN / "lull-server", command, folder, *rest])

        def is_waiting():
            assert process.poll() is None
            lines = map(str.split, Path("/proc/locks").read_text().splitlines())
            return ["->", "FLOCK", "ADVISORY", "READ", str(process.pid)] in [x[1:6] for x in lines]

        wait_for(is_waiting, "it to ask for a shared lock")
    assert process.wait(60) == 0


def test_the_join_link_follows_the_settings(folder):
    before = contents(folder)
    assert server("link", folder).stdout == (folder / "join.link").read_text()
    assert contents(folder).items() >= before.items()

    conf = folder / "server.conf"
    old = next(line for line in conf.read_text().splitlines() if line.startswith("url ="))
    conf.write_text(conf.read_text().replace(old, "url = https://127.0.0.1:1234/lull"))
    moved = server("link", folder).stdout
    assert moved.startswith("https://127.0.0.1:1234/lull/#")
    assert link_fields(moved) == link_fields((folder / "join.link").read_text())

    conf.write_text(conf.read_text() + "\ntls = no\n")
    assert set(link_fields(server("link", folder).stdout)) == {"v", "serial", "root"}


def test_a_new_admin_link_works_at_once_and_so_does_the_old(project):
    links = [server("link", project.folder, "--admin", name).stdout for name in ("ada", "ADA")]
    assert links[0] != links[1]
    for link in [*links, project.admin_link]:
        token = link_fields(link)["token"]
        assert project.call("GET", "/project", token=token).json()["role"] == "admin"
    project.lull("status", env={"LULL_LINK": links[0]})
    assert project.sql("SELECT name FROM account ORDER BY id") == [("admin",), ("ada",)]

    volunteer = Host(project).welcome["account"]
    refusal = server("link", project.folder, "--admin", volunteer, status=1)
    assert "a volunteer's account" in refusal.stderr and refusal.stdout == ""
    assert "letters, digits" in server("link", project.folder, "--admin", "a'; b", status=2).stderr
