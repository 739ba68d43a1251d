"""Submitting, steering and finishing batches, through `lull` and the API."""

import json
import subprocess
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import pytest

from harness.host import Host, collatz_record
from harness.programs import BIN, wait_for
from harness.upkeep import faults

RIGHT = collatz_record(1, 0, 0)


@pytest.fixture
def collatz(project, bundles):
    project.publish(bundles("collatz"))
    yield project
    assert faults(project.folder) == []


def run_all(host):
    while task := host.lease():
        assert host.finish(task, RIGHT) == "accepted"


def are_waiting(project, count):
    return b"\nlull_agents_waiting %d\n" % count in project.call("GET", "/metrics").body


def test_a_typo_holds_the_batch_with_its_error(project, bundles):
    project.add_agent()
    project.add_agent()
    project.publish(bundles("tour"))
    project.submit("tour", "--set", "trouble=1", "--sweep", "n=1..5000")
    done = project.lull("results", "batch", "--wait", status=1)

    assert "Unit 5000 failed: plan[1]: the kernel found bad input" in done.stderr
    assert "it is held, because 8 units failed in its trial" in done.stderr
    assert project.task_states() == ["errored"] * 16
    status = project.lull("status", "batch").stdout
    assert "batch: held." in status and "the kernel found bad input" in status


def test_a_trial_can_be_left_out(collatz):
    collatz.submit("collatz", "--sweep", "count=1..100", "--quorum=1", name="tried")
    assert "On trial" in collatz.lull("status", "tried").stdout
    collatz.lull("batch", "cancel", "tried")
    collatz.submit("collatz", "--sweep", "count=1..100", "--quorum=1", "--no-trial")
    assert [Host(collatz).lease()["unit"] for _ in range(10)] == list(range(1, 11))


def test_cancelling_stops_a_running_task_and_keeps_the_results(project, bundles):
    project.publish(bundles("tour"))
    project.submit("tour", "--sweep", "trouble=0,3,3", "--quorum", "1")
    agent = project.add_agent()
    wait_for(lambda: project.feed() and agent.running_task(), "the endless task to run")
    [runner] = agent.runners()
    batch = json.loads(project.lull("batch", "cancel", "batch", "--json").stdout)

    wait_for(lambda: runner not in agent.runners(), "the runner to be stopped")
    assert batch["units"] == {"total": 3, "valid": 1, "failed": 0, "open": 0, "cancelled": 2}
    done = project.lull("results", "batch", "--wait", "--json", status=1)
    assert len(done.stdout.splitlines()) == 1 and "it was cancelled" in done.stderr


def test_a_pause_outlasts_a_restart_and_status_names_it(collatz):
    collatz.submit("collatz", "--quorum=1")
    assert 'lull batch resume batch" lets' in collatz.lull("batch", "pause", "batch").stdout
    collatz.server.stop()
    collatz.server.start()
    host = Host(collatz)
    assert host.lease() is None and collatz.batch()["waiting"]["reason"] == "paused"
    with ThreadPoolExecutor() as pool:
        parked = pool.submit(host.call, "GET", f"/agent/wait?generation={host.generation}")
        assert collatz.call("POST", "/batches/batch/resume").json()["state"] == "running"
        assert parked.result().json() == {"sync": True}
    assert "have not taken it" in collatz.lull("status").stdout
    assert host.lease() and "Hosts hold 1 task." in collatz.lull("status").stdout


def test_a_retry_shows_only_the_failures_that_still_stand(collatz):
    collatz.submit("collatz", "--sweep", "count=1,2", "--quorum=1")
    host = Host(collatz)

    def fail(message):
        host.send({"task": host.lease()["task"], "outcome": "errored", "message": message})

    fail("old trouble")
    fail("old trouble")
    assert "2 failed units will be run again" in collatz.lull("batch", "retry", "batch").stderr
    host.finish(host.lease(), RIGHT)
    fail("new trouble")
    said = collatz.lull("results", "batch", status=1).stderr
    assert "Unit 2 failed: new trouble" in said and "old trouble" not in said
    assert [event["event"] for event in collatz.feed()] == ["failed", "failed", "valid", "failed"]


@pytest.mark.parametrize(
    "words, status, message",
    [
        ("delete batch", 1, "batch is running: cancel it first"),
        ("pause nothing", 1, "there is no batch called nothing"),
        ("stop batch", 2, "pause, resume, cancel, retry, delete, priority"),
        ("pause batch 3", 2, "pause takes one batch"),
        ("priority batch", 2, "takes one batch and a number"),
        ("priority batch 1001", 2, "-1000 to 1000"),
    ],
)
def test_a_wrong_batch_command_changes_nothing(collatz, words, status, message):
    collatz.submit("collatz")
    before = collatz.batch()
    assert message in collatz.lull("batch", *words.split(), status=status).stderr
    assert collatz.batch() == before


def test_a_deleted_batch_leaves_its_name_free_and_its_cursors_stale(collatz):
    collatz.submit("collatz", "--quorum=1")
    run_all(Host(collatz))
    [event] = collatz.feed()
    collatz.lull("batch", "delete", "batch")
    assert collatz.call("GET", "/batches/batch").status == 404
    collatz.submit("collatz", "--set", "count=7", "--quorum=1")
    run_all(Host(collatz))
    assert collatz.call("GET", f"/batches/batch/feed?cursor={event['cursor']}").status == 410
    wait_for(lambda: collatz.sql("SELECT count(*) FROM batch") == [(1,)], "its rows to go")


def test_priorities_are_set_at_submission_and_later(collatz):
    for name, priority in (("low", "-1"), ("usual", "0"), ("high", "1")):
        collatz.submit("collatz", "--sweep=count=1..3", "--priority", priority, name=name)
    assert Host(collatz).lease()["batch"] == "high"
    collatz.lull("batch", "priority", "high", "-2")
    assert Host(collatz).lease()["batch"] == "usual"


def test_a_small_batch_passes_a_large_one(collatz):
    collatz.submit("collatz", "--sweep", "start=1..50000", "--quorum=1", name="large")
    host = Host(collatz)
    for _ in range(3):
        host.finish(host.lease(), RIGHT)
    collatz.submit("collatz", "--quorum=1", name="small")
    assert host.lease()["batch"] == "small"


def test_the_tail_does_not_wait_for_a_host_that_never_finishes(make_project, bundles):
    project = make_project(straggler_seconds=1)
    project.publish(bundles("collatz"))
    project.submit("collatz", "--sweep", "count=1..20", "--quorum=1")
    idler = Host(project)
    held = idler.lease()
    project.add_agent()
    assert len(project.results()) == 20
    assert idler.sync()["cancelled"] == [held["task"]]


def test_submitting_again_makes_no_duplicates(collatz):
    sweep = ("--sweep", "start=1..30000")
    collatz.submit("collatz", *sweep)
    assert "--if-new accepts it" in collatz.submit("collatz", *sweep, status=1).stderr
    assert "Nothing was added" in collatz.submit("collatz", *sweep, "--if-new").stderr
    for other, difference in (
        (["--sweep", "start=1..29999"], "with other units"),
        (["--sweep", "start=2..30001"], "with other units"),
        ([*sweep, "--quorum=1"], "with quorum 2"),
    ):
        said = collatz.submit("collatz", *other, "--if-new", status=1).stderr
        assert f"there is already a batch called batch, {difference}" in said
    [batch] = collatz.call("GET", "/batches").json()["batches"]
    assert batch["units"]["total"] == 30000
    collatz.lull("batch", "cancel", "batch")
    assert "has been cancelled" in collatz.submit("collatz", *sweep, "--if-new", status=1).stderr


def test_a_submission_that_is_cut_off_or_wrong_in_the_middle_leaves_nothing(collatz):
    command = [BIN / "lull", "submit", "collatz", "--name=batch", "--sweep=start=1..1e8"]
    with subprocess.Popen(command, env={"LULL_LINK": collatz.admin_link}) as submitter:
        try:
            wait_for(lambda: collatz.sql("SELECT 1 FROM unit LIMIT 1"), "the first piece")
        finally:
            submitter.kill()
    said = collatz.submit("collatz", "--sweep=count=1,0,1", "--sweep=start=1..25000", status=1)
    assert "unit 25001: count is 0" in said.stderr and "Nothing was submitted" in said.stderr
    assert collatz.call("GET", "/batches").json()["batches"] == []
    assert Host(collatz).lease() is None


def test_appending_keeps_the_bundle_and_quorum_and_happens_once(collatz):
    collatz.submit("collatz", "--sweep", "count=1,2", "--quorum=1")
    run_all(Host(collatz))
    more = ("collatz", "--sweep", "count=3,4", "--append")
    assert "Added 2 units to batch, from unit 3 on" in collatz.submit(*more).stderr
    assert "Nothing was added" in collatz.submit(*more).stderr
    assert "quorum 1, and that cannot" in collatz.submit(*more, "--quorum=2", status=1).stderr
    assert "no batch called other" in collatz.submit(*more, name="other", status=1).stderr
    run_all(Host(collatz))
    assert [(row["unit"], row["params"]["count"]) for row in collatz.results()] == [
        (number, number) for number in (1, 2, 3, 4)
    ]


@pytest.mark.parametrize(
    "piece, words",
    [
        ({"columns": ["cuont"], "rows": [[1]]}, 'no parameter or input "cuont"'),
        ({"columns": ["count", "count"], "rows": [[1, 1]]}, "count is given twice"),
        ({"columns": [3], "rows": [[1]]}, "each column must be a name"),
        ({"columns": ["count"], "rows": [[1], [1, 2]]}, "unit 2: [1,2] must be a list of 1 value"),
        ({"columns": ["count"], "rows": [[None]]}, "unit 1: count is null"),
        ({"columns": ["count"], "rows": [[1]] * 10001}, "the limit is 10000"),
        ({"columns": [], "rows": [], "units": []}, "not both"),
    ],
)
def test_rows_that_do_not_fit_are_refused(collatz, piece, words):
    bundle = collatz.call("GET", "/apps/collatz").json()["bundle"]
    begun = collatz.call("POST", "/submissions", {"name": "batch", "bundle": bundle}).json()
    reply = collatz.call("POST", f"/submissions/{begun['submission']}/units", {"first": 1, **piece})
    assert reply.status == 400 and words in reply.json()["detail"]


def test_one_task_wakes_one_host_and_only_one_that_can_run_it(collatz):
    hosts = [Host(collatz, machine="vax")] + [Host(collatz) for _ in range(5)]
    with ThreadPoolExecutor(len(hosts)) as pool:
        assert not any(host.lease() for host in hosts)
        waits = {
            pool.submit(host.call, "GET", f"/agent/wait?generation={host.generation}"): host
            for host in hosts
        }
        wait_for(lambda: are_waiting(collatz, 6), "all to be parked")
        collatz.submit("collatz", "--quorum=1")
        [woken] = wait(waits, return_when=FIRST_COMPLETED).done
        assert waits[woken].lease()
        assert are_waiting(collatz, 5)
        collatz.server.stop()


def test_status_asks_for_no_third_account_while_two_may_still_fail_a_unit(collatz):
    collatz.submit("collatz")
    first, second = Host(collatz), Host(collatz)
    first.send({"task": first.lease()["task"], "outcome": "errored", "message": "no"})
    task = second.lease()
    assert collatz.batch()["waiting"] is None
    second.finish(task, RIGHT)
    assert collatz.batch()["waiting"]["detail"] == "it needs a third account to settle unit 1"


def test_status_finds_what_a_large_fleet_lacks(collatz):
    """The one host of a second account was heard from before 1,500 of the first."""
    collatz.submit("collatz")
    rare, common = Host(collatz), Host(collatz)
    rare.sync()
    common.sync()
    collatz.sql(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1500) "
        "INSERT INTO host (account_id, name, joined_ms, bundle_formats, lease_end_clock) "
        "SELECT account_id, '', 0, 2, lease_end_clock + 1 FROM n, host WHERE id = 2"
    )
    columns = "uuid, kind, model, machine, arch, driver, memory_bytes, is_present"
    collatz.sql(
        f"INSERT INTO device (host_id, {columns}) SELECT host.id, {columns} FROM host, device "
        "WHERE host.id > 2 AND device.host_id = 2"
    )
    collatz.submit("collatz", "--quorum=3", name="three")
    waiting = wait_for(lambda: collatz.batch("three")["waiting"], "the whole fleet to be counted")
    assert waiting["detail"] == "it needs a third account to make a quorum of 3"
    assert collatz.batch()["waiting"] is None
