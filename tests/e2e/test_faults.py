"""Kills, cuts and outages: nothing acknowledged is lost, and no unit gets two results."""

import http.client
import os
import random
import shutil
import signal
import threading

import pytest

from harness import reference
from harness.host import Host, collatz_record, sha256
from harness.programs import run, wait_for
from harness.relay import Relay


def test_killing_server_and_agents_leaves_each_unit_valid_once(project, bundles):
    chance = random.Random(7)
    project.publish(bundles("collatz"))
    project.submit("collatz", "--range", "start,count=1..99999999:250000")
    services = [project.server, project.add_agent(), project.add_agent()]

    def count_finished():
        return sum(state in ("reported", "agreed") for state in project.task_states())

    for kills in range(30):
        # Tied to progress, so that the kills fall throughout the batch on any machine.
        due = 25 * kills + chance.randrange(20)
        wait_for(lambda: count_finished() >= due, "progress")
        # A host that loses this many tasks would be given a rest.
        for (host,) in project.sql("SELECT id FROM host"):
            project.lull("hosts", "pardon", host)
        victim = services[kills % 3]
        victim.kill()
        victim.start()
    rows = project.results()

    assert sum(row["result"]["total"] for row in rows) == 17923493583 - reference.collatz_delay(
        10**8
    )
    assert sorted(row["unit"] for row in project.feed()) == list(range(1, 401))
    assert (
        project.sql(
            "SELECT count(DISTINCT account_id) AS n FROM task WHERE state = 'agreed' "
            "GROUP BY unit_id HAVING n != 2 OR count(*) != 2"
        )
        == []
    )
    assert project.sql("PRAGMA integrity_check") == [("ok",)]


def test_an_acknowledged_report_survives_a_kill(project, bundles):
    project.publish(bundles("collatz"))
    project.submit("collatz", "--range", "start,count=1..100000:10", "--quorum", "1")
    hosts, acknowledged = [Host(project) for _ in range(4)], []

    def work(host):
        try:
            for _ in range(1000):
                task = host.lease()
                if host.finish(task, collatz_record(1, 2, 3)) == "accepted":
                    acknowledged.append(task["unit"])
        except (OSError, http.client.HTTPException):
            return

    for round_number in range(1, 6):
        threads = [threading.Thread(target=work, args=(host,)) for host in hosts]
        for thread in threads:
            thread.start()
        wait_for(lambda: len(acknowledged) >= 30 * round_number, "some reports")
        project.server.kill()
        for thread in threads:
            thread.join()
        project.server.start()

    valid = [row["unit"] for row in project.feed()]
    assert set(acknowledged) <= set(valid) and len(valid) == len(set(valid))


def test_a_report_waits_on_disk_until_it_is_acknowledged(project, bundles, tmp_path):
    (tmp_path / "plate").write_bytes(reference.plate(128))
    project.publish(bundles("heat"))
    project.submit(
        "heat",
        "--set",
        f"start={tmp_path}/plate",
        "--set",
        "size=128",
        "--set",
        "steps=8000",
        "--quorum",
        "1",
    )
    agent = project.add_agent()
    task = wait_for(agent.running_task, "the task to run")
    project.server.kill()
    wait_for(lambda: any(path.suffix == ".json" for path in agent.files("outbox")), "the report")
    agent.kill()
    assert agent.status()["projects"][0]["reports_waiting"] == 1
    outbox = agent.files("outbox")[0].parent
    (outbox / "5-now").write_text("half an output, whose report was never made")
    (outbox / "6.json").write_text('{"format": 1, "rep')

    project.server.start()
    agent.start()
    assert len(project.results()) == 1
    assert project.sql("SELECT id, state FROM task") == [(task["id"], "agreed")]
    wait_for(lambda: agent.files("outbox") == [], "the outbox to empty")


def test_transfers_resume_after_cuts(project, bundles, tmp_path):
    (tmp_path / "plate").write_bytes(start := random.Random(1).randbytes(1024 * 1024 * 4))
    project.publish(bundles("heat"))
    project.submit(
        "heat",
        "--set",
        f"start={tmp_path}/plate",
        "--set",
        "size=1024",
        "--set",
        "steps=0",
        "--quorum",
        "1",
    )
    relay = Relay(project, most_bytes=1500000)
    project.add_agent(relay.link)

    assert project.results()[0]["files"]["now"]["sha256"] == sha256(start)
    assert relay.cuts >= 4, "no connection carried a whole file, either way"
    assert project.task_states() == ["agreed"]
    relay.close()


def test_a_silent_hosts_task_goes_to_another_and_is_then_cancelled(make_project, bundles):
    project = make_project(lease_seconds=1)
    project.publish(bundles("tour"))
    project.submit("tour", "--set", "trouble=3", "--quorum", "1")
    agent = project.add_agent()
    wait_for(agent.running_task, "the endless task to run")
    [runner] = agent.runners()
    agent.process.send_signal(signal.SIGSTOP)

    other = Host(project)
    task = wait_for(other.lease, "the lease to expire")
    assert other.send({"task": task["task"], "outcome": "errored", "message": "no"}) == "accepted"
    agent.process.send_signal(signal.SIGCONT)
    wait_for(lambda: runner not in agent.runners(), "the runner to be stopped")
    wait_for(lambda: agent.running_task() is None, "the task to be dropped")


def test_an_agent_renews_its_leases_and_returns_them_when_it_stops(make_project, bundles):
    project = make_project(lease_seconds=2)
    project.publish(bundles("tour"))
    project.submit("tour", "--set", "trouble=3", "--quorum", "1")
    agent = project.add_agent()
    wait_for(
        lambda: project.sql("SELECT 1 FROM host JOIN task WHERE seen_ms > leased_ms + 3000"),
        "renewals",
    )
    assert project.task_states() == ["leased"]

    assert agent.stop() is None
    assert project.task_states() == ["returned"]
    assert project.batch()["waiting"]["reason"] == "no_host"


def test_after_a_restore_no_id_is_reused_and_old_cursors_are_stale(project, bundles, tmp_path):
    project.publish(bundles("collatz"))
    project.submit("collatz", "--sweep", "count=1,2", "--quorum", "1")
    host = Host(project)
    assert project.server.stop() is None
    shutil.copy(project.folder / "lull.db", tmp_path)
    project.server.start()
    lost = host.lease()
    host.finish(lost, collatz_record(1, 0, 0))
    cursor = project.feed()[0]["cursor"]
    assert project.server.stop() is None
    shutil.copy(tmp_path / "lull.db", project.folder)
    project.server.start()

    task = host.lease()
    assert task["unit"] == lost["unit"] and task["task"] > lost["task"]
    assert host.send(host.report(lost, collatz_record(1, 0, 0))) == "unknown"
    assert host.finish(task, collatz_record(1, 0, 0)) == "accepted"
    assert project.call("GET", f"/batches/batch/feed?cursor={cursor}").status == 410


def test_agents_poll_where_the_server_will_not_park_them(make_project, bundles):
    project = make_project(max_waiting_agents=0)
    refusal = Host(project).call("GET", "/agent/wait?generation=1")
    assert refusal.status == 503 and refusal.headers["Retry-After"]
    project.add_agent()
    wait_for(lambda: project.sql("SELECT 1 FROM device"), "the agent to find no work")
    project.publish(bundles("collatz"))
    project.submit("collatz", "--quorum", "1")
    assert len(project.results()) == 1


def test_one_process_locks_one_folder(project):
    agent = project.add_agent()
    assert "already running" in agent.command_line("run", "--always", "--cpu", "1", status=1).stderr
    assert "in use" in run("lull-server", "run", project.folder, status=1).stderr


@pytest.mark.parametrize(
    "statement, message",
    [
        ("PRAGMA user_version = 99", "upgrade lull"),
        ("PRAGMA application_id = 1", "not a lull database"),
    ],
)
def test_a_database_that_is_not_ours_is_refused_untouched(project, statement, message):
    assert project.server.stop() is None
    project.sql(statement)
    before = (project.folder / "lull.db").read_bytes()
    assert message in run("lull-server", "run", project.folder, status=1).stderr
    assert (project.folder / "lull.db").read_bytes() == before


def test_the_cache_keeps_to_its_limit(project, bundles):
    agent = project.add_agent(start=False)
    agent.configure(cache_megabytes=0)
    stale = next(agent.folder.glob("projects/*")) / "cache" / ("0" * 64)
    stale.parent.mkdir()
    stale.write_bytes(bytes(1000))
    os.utime(stale, (1, 1))
    project.publish(bundles("collatz"))
    project.submit("collatz", "--quorum", "1")
    agent.start()
    assert len(project.results()) == 1
    wait_for(lambda: not stale.exists(), "the old file to go")


def test_a_project_that_cannot_deliver_its_files_does_not_idle_the_device(make_project, bundles):
    broken, working = make_project(), make_project()
    for project in (broken, working):
        project.publish(bundles("collatz"))
    shutil.rmtree(broken.folder / "files")
    broken.submit("collatz", "--quorum", "1")
    agent = broken.add_agent()
    wait_for(lambda: agent.status()["projects"][0]["problem"], "the download to fail")

    agent.command_line("join", working.join_link, "--allow", "cpu")
    working.submit("collatz", "--quorum", "1")
    assert len(working.results()) == 1
    assert broken.task_states() == ["leased"]


def test_publishing_again_mends_a_damaged_file(project, bundles):
    project.publish(bundles("collatz"))
    [stored] = project.folder.glob("files/*/*")
    content = stored.read_bytes()
    stored.write_bytes(bytes(len(content)))
    project.publish(bundles("collatz"))
    assert stored.read_bytes() == content


def test_a_cancelled_download_that_has_stalled_blocks_nothing(make_project, bundles, tmp_path):
    project = make_project(lease_seconds=1, deadline_seconds=2)
    (tmp_path / "plate").write_bytes(bytes(1024 * 1024 * 4))
    project.publish(bundles("heat"))
    project.publish(bundles("collatz"))
    project.submit("heat", f"--set=start={tmp_path}/plate", "--set=size=1024", name="stalled")
    project.submit("collatz", "--quorum", "1")
    relay = Relay(project, most_bytes=1000000, stalls=True)
    project.add_agent(relay.link)

    assert len(project.results()) == 1
    assert "past the deadline" in project.batch("stalled")["last_problem"]
    wait_for(lambda: relay.cuts >= 2, "the agent to drop both of its tries")
    relay.close()
