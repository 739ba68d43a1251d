"""The agent's protocol, as docs/protocol.md gives it, spoken by a script."""

import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import reference
from harness.host import Host, collatz_record, sha256
from harness.programs import wait_for

RIGHT = collatz_record(1, 0, 0)


@pytest.fixture
def collatz(project, bundles):
    project.publish(bundles("collatz"))
    return project


@pytest.fixture
def heat(project, bundles, tmp_path):
    (tmp_path / "plate").write_bytes(reference.plate(64))
    project.publish(bundles("heat"))
    project.submit("heat", "--set", f"start={tmp_path}/plate")
    return project


def heat_outputs(last=1.0, mean=0.5):
    return {
        "now": reference.pack_floats([1.0] * 4095 + [last]),
        "summary": struct.pack("<I4xd", 7, mean),
    }


def test_a_repeated_sync_gets_the_same_leases_and_an_older_one_changes_nothing(collatz):
    collatz.submit("collatz", "--sweep", "count=1..9")
    host = Host(collatz)
    first = host.sync(want=1, number=5)["tasks"]
    assert host.sync(want=1, number=5, held=[])["tasks"] == first

    older = host.sync(want=1, number=4, held=[], reports=[host.report(first[0], RIGHT)])
    assert (older["last_number"], older["tasks"], older["answers"]) == (5, [], [])
    assert collatz.task_states() == ["leased"]


def test_a_lost_reply_leaves_no_ghost_task(collatz):
    collatz.submit("collatz", "--quorum", "1")
    host = Host(collatz)
    ghost = host.lease()
    [task] = host.sync(want=1, held=[])["tasks"]
    assert task["unit"] == ghost["unit"] and collatz.task_states() == ["returned", "leased"]


def test_each_report_gets_a_final_answer(collatz):
    collatz.submit("collatz", "--sweep", "count=1..3", "--quorum", "1")
    host, stranger = Host(collatz), Host(collatz)
    report = host.report(host.lease(), RIGHT)
    assert stranger.send(report) == "unknown"
    assert [host.send(report), host.send(report)] == ["accepted", "duplicate"]
    assert host.send({**report, "task": 12345}) == "unknown"
    assert host.send({**host.report(host.lease(), RIGHT), "digest": report["digest"]}) == "unknown"
    assert host.send(host.report(host.lease(), {"record": b"short"})) == "unknown"
    assert len(collatz.feed()) == 1
    assert host.sync(held=[12345, report["task"]])["cancelled"] == [12345, report["task"]]


def test_unknown_fields_and_kinds_are_ignored(collatz):
    collatz.submit("collatz")
    assert Host(collatz, kind="quantum").lease() is None
    assert Host(collatz).sync(want=1, bundle_formats=[2, 99])["tasks"] == []
    assert Host(collatz, colour="red").sync(want=1, mood="good", bundle_formats=[1, 99])["tasks"]


def test_padding_is_never_compared(collatz):
    collatz.submit("collatz")
    for padding in (b"abcd", b"wxyz"):
        host = Host(collatz)
        host.finish(host.lease(), collatz_record(1, 0, 0, padding))
    assert collatz.batch()["state"] == "done" and collatz.feed()[0]["event"] == "valid"


def test_endless_disagreement_of_established_accounts_fails_the_unit_with_its_reason(collatz):
    collatz.submit("collatz")
    for total in range(5):
        host = Host(collatz)
        collatz.sql("UPDATE account SET confirmed_count = 20")
        host.finish(host.lease(), collatz_record(1, 0, total))
    assert Host(collatz).lease() is None
    assert collatz.feed()[0]["reason"].startswith("no 2 reports agree: record.total is 3 in one")


def test_hosts_on_one_network_are_not_independent_where_that_is_set(make_project, bundles):
    project = make_project(independence="network")
    project.publish(bundles("collatz"))
    project.submit("collatz")
    assert Host(project, source="127.0.1.1").lease()
    assert Host(project, source="127.0.1.2").lease() is None
    assert "second account on another network" in project.batch()["waiting"]["detail"]
    assert Host(project, source="127.0.2.1").lease()


def test_status_says_what_the_fleet_lacks(heat):
    assert heat.batch()["waiting"]["reason"] == "no_host"
    assert Host(heat, machine="vax").lease() is None
    assert heat.batch()["waiting"]["reason"] == "no_device"
    assert Host(heat, memory=1000).lease() is None
    assert "has 48.02 KiB for a unit" in heat.lull("status", "batch").stdout


def test_a_waiting_host_is_woken_by_work_and_misses_none(collatz):
    host = Host(collatz)
    assert host.lease() is None
    path = f"/agent/wait?generation={host.generation}"
    with ThreadPoolExecutor() as pool:
        parked = pool.submit(host.call, "GET", path)
        collatz.submit("collatz")
        assert parked.result().json() == {"sync": True}
    assert host.call("GET", path).json() == {"sync": True}, "the news came before the wait"
    assert collatz.task_states() == [], "waiting leases nothing"


def test_a_host_reads_only_what_its_tasks_need(heat):
    host, idle = Host(heat), Host(heat)
    task = host.lease()
    paths = [
        f"/files/{task['inputs']['start']['sha256']}",
        f"/bundles/{task['bundle']}/manifest.json",
    ]
    assert [idle.call("GET", path).status for path in paths] == [403, 403]
    assert host.call("GET", paths[0]).body == reference.plate(64)
    part = host.call("GET", paths[0], headers={"Range": "bytes=16000-"})
    assert (part.status, part.body) == (206, reference.plate(64)[16000:])
    assert host.call("GET", paths[0], headers={"Range": "bytes=16384-"}).status == 416

    host.finish(task, heat_outputs())
    assert [host.call("GET", path).status for path in paths] == [403, 403]


def test_knowing_a_hash_proves_nothing(heat):
    honest, copier, outputs = Host(heat), Host(heat), heat_outputs()
    theirs, task = honest.lease(), copier.lease()
    honest.finish(theirs, outputs)
    assert copier.send(copier.report(task, outputs)) == "needs_file"

    path = copier.output_path(task, "now", outputs["now"])
    assert copier.call("GET", path).json() == {"received": 0, "complete": False}
    assert copier.call("PUT", path, bytes(16384)).status == 422
    assert copier.call("PUT", path, outputs["now"] + b"!").status == 413
    assert copier.call("GET", f"/files/{sha256(outputs['now'])}").status == 403
    assert honest.call("PUT", path, outputs["now"]).status == 403
    assert copier.send(copier.report(task, outputs)) == "needs_file" and heat.feed() == []


def test_an_upload_resumes_across_a_restart(heat):
    host, content = Host(heat), heat_outputs()["now"]
    path = host.output_path(host.lease(), "now", content)
    assert host.call("PUT", path, content[:5000]).json() == {"received": 5000, "complete": False}
    heat.server.kill()
    heat.server.start()
    assert host.call("GET", path).json()["received"] == 5000
    assert host.call("PUT", path + "?offset=6000", content[6000:]).status == 409
    assert host.call("PUT", path + "?offset=5000", content[5000:]).json()["complete"]


@pytest.mark.parametrize(
    "first, second, difference",
    [
        ({}, {"last": 1.0009, "mean": 0.5000004}, None),
        ({}, {"last": 1.002}, "now[4095] is 1 in one report and 1.002 in the other"),
        ({}, {"mean": 0.500001}, "summary.mean is 0.5 in one report and 0.500001 in the other"),
        ({"last": float("nan")}, {"last": float("nan")}, "now[4095] is NaN, which never passes"),
    ],
)
def test_tolerances_apply_to_records_and_to_files(heat, first, second, difference):
    for values in (first, second):
        host = Host(heat)
        assert host.finish(host.lease(), heat_outputs(**values)) == "accepted"
    if difference:
        assert difference in heat.await_problem()
        assert Host(heat).lease() and heat.feed() == []
    else:
        [row] = wait_for(heat.feed, "the files to be compared")
        assert (
            heat.call("GET", row["files"]["now"]["url"].removeprefix("/api/v1")).body
            == heat_outputs()["now"]
        )


def test_a_pending_comparison_survives_a_restart(heat):
    first, second = Host(heat), Host(heat)
    first.finish(first.lease(), heat_outputs())
    name = sha256(heat_outputs()["now"])
    stored = heat.folder / "files" / name[:2] / name
    stored.rename(heat.home / "aside")
    second.finish(second.lease(), heat_outputs(last=1.0001))
    assert "cannot read its files" in heat.await_problem()
    heat.server.kill()
    (heat.home / "aside").rename(stored)
    heat.server.start()
    assert wait_for(heat.feed, "the comparison")[0]["event"] == "valid"


def test_the_feed_goes_on_from_a_cursor_and_results_are_in_unit_order(collatz):
    collatz.submit("collatz", "--sweep", "count=1..3", "--quorum", "1")
    host = Host(collatz)
    for task in reversed([host.lease() for _ in range(3)]):
        host.finish(task, RIGHT)
    feed = collatz.feed()
    assert [(row["seq"], row["unit"]) for row in feed] == [(1, 3), (2, 2), (3, 1)]
    assert collatz.call("GET", f"/batches/batch/feed?cursor={feed[0]['cursor']}").rows() == feed[1:]
    assert collatz.call("GET", f"/batches/batch/feed?cursor={feed[2]['cursor']}").rows() == []
    rows = collatz.call("GET", "/batches/batch/results").rows()
    assert [row["unit"] for row in rows] == [1, 2, 3]
    assert list(rows[0]) == ["seq", "unit", "params", "result", "files", "validation"]


def test_what_a_host_says_stays_text(collatz):
    collatz.submit("collatz", "--quorum", "1")
    host, words = Host(collatz), "'); DROP TABLE unit; -- %s%n \x1b[2J\r\nfake line"
    host.send({"task": host.lease()["task"], "outcome": "errored", "message": words})
    shown = collatz.lull("status").stdout + collatz.lull("results", "batch", status=1).stderr
    assert shown.count("'); DROP TABLE unit; -- %s%n  [2J  fake line") == 2


def test_a_quorum_of_nans_fails_the_unit(heat):
    for host in (Host(heat), Host(heat)):
        assert host.finish(host.lease(), heat_outputs(mean=float("nan"))) == "accepted"
    assert heat.feed()[0]["reason"] == "summary.mean is NaN, which never passes a tolerance"
