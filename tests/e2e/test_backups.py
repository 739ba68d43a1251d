"""Backups of a running project, and what a restore means for its files, ids and agents."""

import fcntl
import glob
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import reference
from harness.host import Host, collatz_record, sha256
from harness.programs import BIN, wait_for
from harness.project import Project
from harness.upkeep import (
    contents,
    faults,
    finish_plate,
    flip_byte,
    give_history,
    put_in_first_format,
    server,
    sql,
    stored_path,
    submit_plate,
)
from harness.witness import Witness

MIB = 1 << 20


@pytest.fixture(scope="module")
def history(tmp_path_factory, bundles):
    """A stopped project, and a backup from before its batch "second"."""
    project = Project(tmp_path_factory.mktemp("history"))
    project.server.start()
    try:
        old = give_history(project, bundles)
        server("backup", project.folder, project.home / "backup")
        new = submit_plate(project, "second", 2), finish_plate(Host(project), 2)
    finally:
        assert not project.close()
    return SimpleNamespace(home=project.home, old=old, new=new)


@pytest.fixture
def folder(history, tmp_path):
    return shutil.copytree(history.home / "server", tmp_path / "a project")


@pytest.fixture
def backup(history, tmp_path):
    return shutil.copytree(history.home / "backup", tmp_path / "its backup")


def add_stored_file(folder, content):
    stored_path(folder, content).parent.mkdir(exist_ok=True)
    stored_path(folder, content).write_bytes(content)
    sql(
        folder / "lull.db",
        "INSERT INTO file (sha256, size_bytes, stored_ms) "
        f"VALUES (x'{sha256(content)}', {len(content)}, 0)",
    )


def run_with_limit(size, *args):
    """No file that it writes may grow past that size."""
    return subprocess.run(
        [BIN / "lull-server", *args],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        capture_output=True,
        text=True,
    )


def lasting(folder):
    """Leaves out what even a reader makes."""
    made = ("lock", "-wal", "-shm")
    return {name: value for name, value in contents(folder).items() if not name.endswith(made)}


def assert_restores(backup, folder):
    server("restore", folder, backup)
    assert faults(folder) == []


def edit_manifest(backup, change):
    manifest = json.loads((backup / "backup.json").read_text())
    change(manifest)
    (backup / "backup.json").write_text(json.dumps(manifest))


def test_a_lost_project_comes_back_whole(project, bundles, tmp_path):
    _, output = give_history(project, bundles)
    results = project.results("first")
    (project.folder / "notes.txt").write_text("the operator's own")
    (project.folder / "notes.txt").chmod(0o640)
    (project.folder / "server.log").write_bytes(bytes(2 * MIB))
    names = ["server.conf", "tls.key", "tls.crt", "join.link", "admin.link", "notes.txt"]

    def parts(folder):
        return [((folder / name).read_bytes(), (folder / name).stat().st_mode) for name in names]

    before = parts(project.folder)
    assert "server.log" in server("backup", project.folder, tmp_path / "backup").stderr
    assert parts(tmp_path / "backup/state-1") == before
    assert (tmp_path / "backup").stat().st_mode & 0o777 == 0o700
    assert project.server.stop() is None
    shutil.rmtree(project.folder)
    for name in names:
        (tmp_path / "backup/state-1" / name).chmod(0o777)  # as on a disk that has no modes
    untouched = contents(tmp_path / "backup")

    assert_restores(tmp_path / "backup", project.folder)
    assert parts(project.folder) == before and contents(tmp_path / "backup") == untouched
    assert (project.folder / "lull.db").stat().st_mode & 0o777 == 0o600
    project.server.start()
    assert project.results("first") == results
    assert project.call("GET", "/batches/first/units/1/files/now").body == output


def test_backups_among_syncs_are_each_of_one_moment(project, bundles, tmp_path):
    project.publish(bundles("collatz"))
    project.submit("collatz", "--range", "start,count=1..100000:10", "--quorum", "1")
    host, accepted, is_over = Host(project), [], threading.Event()

    def work():
        while not is_over.is_set():
            accepted.append(host.finish(host.lease(), collatz_record(1, 2, 3)))

    (worker := threading.Thread(target=work)).start()
    try:
        for turn in range(3):
            seen = len(accepted)
            wait_for(lambda: len(accepted) > seen, "a report")
            server("backup", project.folder, tmp_path / "backup")
            assert_restores(tmp_path / "backup", tmp_path / f"copy{turn}")
            copy = SimpleNamespace(folder=tmp_path / f"copy{turn}")
            assert Project.sql(copy, "SELECT valid_count FROM batch")[0][0] > seen
    finally:
        is_over.set()
        worker.join()
    assert set(accepted) == {"accepted"}


def test_a_second_backup_copies_only_what_is_new_and_drops_what_is_gone(history, folder, backup):
    def inodes():
        return {path.name: path.stat().st_ino for path in backup.glob("files/*/*")}

    before = inodes()
    add_stored_file(folder, b"passing")
    assert "6 files, 3 of them new" in server("backup", folder, backup).stderr
    assert inodes().items() > before.items() and stored_path(backup, b"passing").exists()

    sql(folder / "lull.db", "DELETE FROM file WHERE size_bytes = 7")
    assert "5 files, 0 of them new" in server("backup", folder, backup).stderr
    assert set(inodes()) == {*before, *map(sha256, history.new)}
    assert [path.name for path in backup.glob("state-*")] == ["state-3"]


def test_verify_mends_a_copy_that_has_rotted(history, folder, backup, tmp_path):
    flip_byte(stored_path(backup, history.old[0]), 0)
    assert "is damaged, and is copied again" in server("backup", folder, backup, "--verify").stderr
    assert_restores(backup, tmp_path / "copy")


@pytest.mark.parametrize("size, words", [(40000, "copy the database"), (MIB, "cannot write")])
def test_a_backup_that_runs_out_of_room_says_so_and_spares_the_last(folder, backup, size, words):
    add_stored_file(folder, bytes(2 * MIB))
    before = contents(backup)
    done = run_with_limit(size, "backup", folder, backup)
    assert done.returncode == 1 and words in done.stderr and "File too large" in done.stderr
    assert contents(backup).items() >= before.items() and not list(backup.glob("files/*/draft"))
    assert [path.name for path in backup.glob("state-*")] == ["state-1"]


def test_a_backup_that_is_killed_spares_the_last(history, folder, backup, tmp_path):
    before, draft = contents(backup), stored_path(backup, history.new[0]).with_name("draft")
    draft.parent.mkdir(exist_ok=True)
    os.mkfifo(draft)  # holds the backup at that file
    process = subprocess.Popen([BIN / "lull-server", "backup", folder, backup])
    wait_for((backup / "state-2/tls.key").exists, "the backup to be under way")
    assert "in use by another backup" in server("backup", folder, backup, status=1).stderr
    assert "check of" in server("restore", folder, history.home / "backup", status=1).stderr
    process.kill()
    assert process.wait() == -signal.SIGKILL
    draft.unlink()
    draft.write_bytes(b"half")

    assert contents(backup).items() >= before.items()
    assert_restores(backup, tmp_path / "old")
    server("backup", folder, backup)
    assert_restores(backup, tmp_path / "new")
    assert not draft.exists() and len(list(tmp_path.glob("new/files/*/*"))) == 5


def test_a_damaged_database_does_not_replace_a_good_backup(folder, backup):
    before = contents(backup)
    with open(folder / "lull.db", "r+b") as database:
        database.seek(-4096, 2)
        database.write(b"\xff" * 4096)
    assert "is damaged" in server("backup", folder, backup, status=1).stderr
    assert contents(backup) == before


def test_a_file_that_the_project_has_lost_is_named_and_the_rest_is_kept(
    history, folder, backup, tmp_path
):
    flip_byte(stored_path(folder, history.old[1]), 0)  # the backup has this one already
    flip_byte(stored_path(folder, lost := history.new[1]), 0)
    said = server("backup", folder, backup, status=1).stderr
    assert f"{sha256(lost)} is damaged" in said and "lacks 1 file" in said
    assert not stored_path(backup, lost).exists()

    assert sha256(lost) in server("restore", folder, backup).stderr
    [(_, detail)] = faults(folder)
    assert sha256(lost) in detail


def test_a_backup_takes_over_no_other_folder(folder, backup, make_project, tmp_path):
    before = lasting(tmp_path / "a project"), contents(backup)
    for target in (folder, folder / "files", tmp_path):
        assert "neither empty nor a backup" in server("backup", folder, target, status=1).stderr
    other = make_project()
    assert "another project" in server("backup", other.folder, backup, status=1).stderr
    assert "stop its server" in server("restore", other.folder, backup, status=1).stderr
    assert other.server.stop() is None
    assert "another project" in server("restore", other.folder, backup, status=1).stderr
    assert "no finished backup" in server("restore", backup, folder, status=1).stderr
    assert "is a backup" in server("restore", backup, backup, status=1).stderr
    assert "part of a backup" in server("restore", backup / "state-1", backup, status=1).stderr
    assert (lasting(folder), contents(backup)) == before


def reseal_database(backup, script):
    sql(database := backup / "state-1/lull.db", script)
    sealed = {"size": database.stat().st_size, "sha256": sha256(database.read_bytes())}
    edit_manifest(backup, lambda manifest: manifest["parts"]["lull.db"].update(sealed))


def rename_part(manifest):
    manifest["parts"]["../join.link"] = manifest["parts"].pop("join.link")


@pytest.mark.parametrize(
    "damage, words",
    [
        (lambda backup: (backup / "backup.json").unlink(), "no finished backup"),
        (lambda backup: (backup / "backup.json").write_text('{"type": "lull-b'), "backup.json"),
        (lambda backup: edit_manifest(backup, lambda it: it.update(format=2)), "upgrade"),
        (lambda backup: edit_manifest(backup, rename_part), "cannot be the name of a part"),
        (lambda backup: reseal_database(backup, "PRAGMA user_version = 99"), "upgrade lull"),
        (lambda backup: flip_byte(backup / "state-1/lull.db", 9000), "lull.db has been changed"),
        (lambda backup: (backup / "state-1/tls.key").unlink(), "the backup is damaged"),
    ],
)
def test_a_damaged_or_newer_backup_is_refused_and_nothing_changes(folder, backup, damage, words):
    damage(backup)
    before = lasting(folder)
    said = server("restore", folder, backup, status=1).stderr
    assert words in said and "Nothing was restored" in said and lasting(folder) == before


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: flip_byte(path, 9)])
def test_a_damaged_copy_stops_a_restore_only_if_it_is_needed(history, folder, backup, damage):
    damage(stored_path(backup, lost := history.old[0]))
    assert_restores(backup, folder)
    stored_path(folder, lost).unlink()
    before = lasting(folder)
    said = server("restore", folder, backup, status=1).stderr
    assert "the backup is damaged" in said and "Nothing was restored" in said
    assert lasting(folder) == before
    assert sha256(lost) in server("restore", folder, backup, "--skip-damaged").stderr
    assert [sha256(lost) in detail for _, detail in faults(folder)] == [True]


def test_an_unreadable_file_stops_neither_a_backup_nor_a_restore(history, folder, backup):
    for content in (history.old[0], history.new[0]):
        stored_path(folder, content).unlink()
        stored_path(folder, content).symlink_to(sha256(content))  # not even root can read a loop
    assert "lacks 1 file" in server("backup", folder, backup, status=1).stderr
    assert_restores(history.home / "backup", folder)


def test_a_new_project_with_the_old_key_does_not_replace_the_backup(history, backup, tmp_path):
    before, key = contents(backup), history.home / "keys/root.pub"
    server("init", tmp_path / "new", "--root-key", key, "--url", "https://127.0.0.1:1")
    assert "another project" in server("backup", tmp_path / "new", backup, status=1).stderr
    assert contents(backup) == before
    assert "server.conf" in server("restore", tmp_path / "new", backup).stderr
    server("backup", tmp_path / "new", backup)


def test_a_key_that_has_gone_is_not_dropped_from_the_backup(folder, backup):
    key = (folder / "tls.key").read_bytes()
    (folder / "tls.key").unlink()
    for number in (2, 3):
        assert "tls.key is missing" in server("backup", folder, backup, status=1).stderr
        assert (backup / f"state-{number}/tls.key").read_bytes() == key


def test_a_restored_copy_leaves_the_originals_bucket_alone(
    make_project, object_store, bundles, tmp_path
):
    settings = object_store.new_bucket()
    project = make_project(**settings)
    give_history(project, bundles)
    server("backup", project.folder, tmp_path / "backup")
    assert "--keep-originals" in server("restore", tmp_path / "copy", tmp_path / "backup").stderr
    for flags in (["--keep-originals"], []):
        said = server("move-files", tmp_path / "copy", "--to", "folder", *flags).stderr
        assert "Nothing was removed" in said
    assert faults(project.folder) == faults(tmp_path / "copy") == []


def test_a_restore_that_runs_out_of_room_changes_nothing(folder, backup):
    add_stored_file(folder, bytes(2 * MIB))
    before = lasting(folder)
    done = run_with_limit(MIB, "restore", folder, backup)
    assert done.returncode == 1 and "File too large" in done.stderr and lasting(folder) == before


def test_a_restore_puts_aside_all_that_it_replaces(history, folder, backup):
    with open(folder / "server.conf", "a") as conf:
        conf.write("\nlease_seconds = 77\n")
    stored_path(folder, history.old[0]).unlink()
    before = lasting(folder)
    assert_restores(backup, folder)

    [aside] = folder.glob("before-restore-*")
    newer = [str(stored_path(Path(), content)) for content in history.new]
    assert lasting(aside) == {name: before[name] for name in ["lull.db", "server.conf", *newer]}
    assert "77" not in (folder / "server.conf").read_text().split()
    assert_restores(backup, folder)
    assert len(list(folder.glob("before-restore-*"))) == 2


def test_files_that_a_restore_leaves_unneeded_are_swept_from_the_store(
    make_project, bundles, tmp_path
):
    project = make_project(file_grace_seconds=1)
    server("backup", project.folder, tmp_path / "backup")
    project.publish(bundles("collatz"))
    [code] = project.folder.glob("files/*/*")
    assert project.server.stop() is None
    server("restore", project.folder, tmp_path / "backup")
    project.server.start()
    wait_for(lambda: not code.exists(), "the sweeper")
    assert [path.name for path in project.folder.glob("before-restore-*/files/*/*")] == [code.name]


def test_a_bucket_is_backed_up_checked_and_filled_again(
    make_project, object_store, bundles, tmp_path
):
    settings = object_store.new_bucket()
    settings["s3_authority"] = authority = shutil.copy(settings["s3_authority"], tmp_path)
    project, bucket = make_project(**settings), settings["s3_bucket"]
    start, output = give_history(project, bundles)
    server("backup", project.folder, tmp_path / "backup")
    assert stored_path(tmp_path / "backup", output).read_bytes() == output
    assert faults(project.folder) == []

    assert object_store.call("DELETE", str(stored_path(Path("/", bucket), start))).status == 204
    assert object_store.call("PUT", str(stored_path(Path("/", bucket), output)), b"x").status == 200
    found = str(faults(project.folder))
    assert f"{sha256(start)} is missing" in found and f"{sha256(output)} is damaged" in found
    assert project.server.stop() is None
    shutil.rmtree(project.folder)
    os.unlink(authority)
    said = server("restore", project.folder, tmp_path / "backup").stderr
    assert "s3_authority = outside-s3-authority.pem" in said
    shutil.copy(project.folder / "outside-s3-authority.pem", authority)
    assert faults(project.folder) == [] and not list(project.folder.glob("files/*/*"))


def test_a_store_that_is_down_stops_a_backup_and_is_not_taken_for_loss(folder, backup, tmp_path):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        with open(folder / "server.conf", "a") as conf:
            conf.write(f"\ns3_endpoint = https://127.0.0.1:{unanswered.getsockname()[1]}\n")
            conf.write("store = s3\ns3_bucket = gone\ns3_access_key = a\ns3_secret_key = b\n")
        before = contents(backup)
        assert "No backup was made" in server("backup", folder, backup, status=1).stderr
        assert contents(backup) == before
        [(kind, detail)] = faults(folder)
        assert kind == "file" and "were not checked" in detail
        assert "stay where they are" in server("restore", folder, backup).stderr
    assert faults(folder) == []


def test_what_a_killed_server_had_committed_is_put_aside_too(project, bundles, tmp_path):
    server("backup", project.folder, tmp_path / "backup")
    give_history(project, bundles)
    project.server.kill()
    assert_restores(tmp_path / "backup", project.folder)
    [aside] = project.folder.glob("before-restore-*")
    assert project.sql("SELECT name FROM batch") == []
    assert Project.sql(SimpleNamespace(folder=aside), "SELECT name FROM batch") == [("first",)]


def test_settings_can_be_kept_and_a_ruined_database_is_no_obstacle(folder, backup):
    with open(folder / "server.conf", "a") as conf:
        conf.write("\nlease_seconds = 77\n")
    (folder / "tls.key").unlink()
    (folder / "lull.db").write_text("rubbish " * 1000)
    said = server("restore", folder, backup, "--keep-settings").stderr
    assert "cannot be read" in said and "lull-agent join" in said
    assert "lease_seconds = 77" in (folder / "server.conf").read_text() and faults(folder) == []
    assert next(folder.glob("before-restore-*/lull.db")).read_text().startswith("rubbish")


def test_a_key_from_outside_the_folder_is_backed_up_but_not_put_back_there(folder, tmp_path):
    key = shutil.move(folder / "tls.key", tmp_path / "elsewhere.key")
    with open(folder / "server.conf", "a") as conf:
        conf.write(f"\ntls_key = {key}\n")
    server("backup", folder, tmp_path / "backup")
    content = key.read_bytes()
    key.unlink()
    said = server("restore", tmp_path / "new", tmp_path / "backup").stderr
    assert "tls_key = outside-tls.key" in said and not key.exists()
    assert (tmp_path / "new/outside-tls.key").read_bytes() == content


def test_a_backup_from_before_an_upgrade_changes_nothing_and_restores(folder, tmp_path):
    put_in_first_format(folder / "lull.db")
    before = lasting(folder)
    server("backup", folder, tmp_path / "backup")
    assert lasting(folder) == before
    assert_restores(tmp_path / "backup", tmp_path / "new")


def test_a_restore_waits_for_no_backup_that_is_being_written(folder, backup):
    with open(backup / "backup.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "in use by another backup" in server("restore", folder, backup, status=1).stderr


def clock_set_back():
    name = "faketime/libfaketimeMT.so.1"
    libraries = glob.glob(f"/usr/lib/*/{name}") + glob.glob(f"/usr/lib*/{name}")
    if not libraries:
        pytest.skip("libfaketime is not installed")
    return {
        "LD_PRELOAD": libraries[0],
        "FAKETIME": "-3650d",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }


@pytest.mark.parametrize("is_lost", [False, True])
def test_no_id_or_cursor_comes_twice_though_the_clock_goes_back(
    project, bundles, tmp_path, is_lost
):
    project.publish(bundles("collatz"))
    project.submit("collatz", "--sweep", "count=1,2,3", "--quorum", "1")
    host, record = Host(project), collatz_record(1, 0, 0)
    host.finish(host.lease(), record)
    [kept] = project.feed()
    server("backup", project.folder, tmp_path / "backup")
    tasks, cursors = [], []

    for _ in range(3):
        task = host.lease()
        assert task["unit"] == 2 and task["task"] not in [old["task"] for old in tasks]
        assert all(host.send(host.report(old, record)) == "unknown" for old in tasks)
        assert host.finish(task, record) == "accepted"
        for cursor in cursors:
            assert project.call("GET", f"/batches/batch/feed?cursor={cursor}").status == 410
        [event] = project.call("GET", f"/batches/batch/feed?cursor={kept['cursor']}").rows()
        tasks.append(task)
        cursors.append(event["cursor"])
        project.server.kill()
        if is_lost:
            shutil.rmtree(project.folder)
        project.server.env = clock_set_back()
        server("restore", project.folder, tmp_path / "backup", env=project.server.env)
        project.server.start()


def test_newer_hosts_and_ids_are_kept_but_not_newer_admins(project, bundles, tmp_path):
    project.publish(bundles("collatz"))
    server("backup", project.folder, tmp_path / "backup")
    newcomer = Host(project)
    admin = server("link", project.folder, "--admin", "eve").stdout.strip()
    submission = {"name": "a", "bundle": project.call("GET", "/apps/collatz").json()["bundle"]}
    lost = project.call("POST", "/submissions", {**submission, "quorum": 1}).json()
    assert project.server.stop() is None
    assert "Kept 1 host" in server("restore", project.folder, tmp_path / "backup").stderr
    project.server.start()

    assert newcomer.sync()["last_number"] == 1
    second = Host(project, token=newcomer.welcome["account_token"]).welcome
    assert second["account"] == newcomer.welcome["account"]
    assert second["host"] > newcomer.welcome["host"]
    assert "does not know" in project.lull("status", env={"LULL_LINK": admin}, status=1).stderr
    again = project.call("POST", "/submissions", {**submission, "quorum": 1}).json()
    assert again["submission"] > lost["submission"] and faults(project.folder) == []


def test_a_newer_host_never_becomes_another_that_has_its_id(project, tmp_path):
    def restore(backup):
        assert project.server.stop() is None
        said = server("restore", project.folder, tmp_path / backup).stderr
        project.server.start()
        return said

    server("backup", project.folder, tmp_path / "empty")
    first = Host(project)
    server("backup", project.folder, tmp_path / "with first")
    project.server.kill()
    shutil.rmtree(project.folder)
    restore("empty")
    second = Host(project)
    assert second.welcome["host"] == first.welcome["host"]
    assert "1 host could not be kept" in restore("with first")
    assert [host.call("GET", "/project").status for host in (first, second)] == [200, 401]


@pytest.fixture
def witness(project):
    with Witness(project, withholds_reports=True) as made:
        yield made


def unsent_reports(agent):
    return agent.status()["projects"][0]["reports_waiting"]


@pytest.mark.parametrize("is_lost", [False, True])
def test_agents_carry_on_with_tasks_and_reports_from_a_future_that_is_gone(
    project, witness, bundles, tmp_path, is_lost
):
    """The batch that they worked on is gone, and another has its name and other values."""
    project.publish(bundles("chain"))
    link = witness.link(project.join_link)
    veteran = project.add_agent(link)
    server("backup", project.folder, tmp_path / "backup")
    newcomer = project.add_agent(link)
    project.submit("chain", "--sweep=trouble=0,2")
    for agent in (veteran, newcomer):
        wait_for(lambda: unsent_reports(agent) and agent.running_task(), "a report, and a task")
    project.server.kill()
    gone = {task for (task,) in project.sql("SELECT id FROM task")}

    if is_lost:
        shutil.rmtree(project.folder)
    server("restore", project.folder, tmp_path / "backup")
    project.server.start()
    project.submit("chain", "--sweep=seed=101..108:1")
    witness.withholds_reports = False
    if is_lost:
        wait_for(lambda: "token" in str(newcomer.status()["projects"][0]["problem"]), "a refusal")
        assert "restart" in newcomer.command_line("join", link).stderr.lower()
        assert newcomer.stop() is None
        newcomer.start()

    results = [reference.as_integers(row["result"]) for row in project.results()]
    assert results == [reference.chain(seed) for seed in range(101, 109)]
    for agent in (veteran, newcomer):
        wait_for(lambda: not unsent_reports(agent) and not agent.running_task(), "it to let go")
    assert len(gone) == 4 and not gone & set(witness.accepted)
    assert not gone & {task for (task,) in project.sql("SELECT id FROM task")}
    assert faults(project.folder) == []


def test_a_task_from_before_the_backup_still_counts_when_its_report_comes(
    project, witness, bundles, tmp_path
):
    project.publish(bundles("heat"))
    submit_plate(project, "batch", 1)
    agent = project.add_agent(witness.link(project.join_link))
    wait_for(lambda: unsent_reports(agent), "the report")
    server("backup", project.folder, tmp_path / "backup")
    project.server.kill()
    shutil.rmtree(project.folder)
    server("restore", project.folder, tmp_path / "backup")
    [task] = witness.leases
    witness.withholds_reports = False
    project.server.start()

    assert len(project.results()) == 1
    assert project.sql("SELECT id, state FROM task") == [(task, "agreed")]
    assert faults(project.folder) == []
