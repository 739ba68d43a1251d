"""What operators, researchers and volunteers see of checks, catches and bars."""

import json
import re
import struct

import pytest

from harness import reference
from harness.host import Host, collatz_record, sha256
from harness.programs import run, wait_for
from harness.upkeep import faults

RIGHT, WRONG = collatz_record(1, 0, 0), collatz_record(1, 0, 666)


@pytest.fixture
def collatz(project, bundles):
    project.bundle = project.publish(bundles("collatz"))["bundle"]
    return project


def drain(host, outputs):
    while task := host.lease():
        host.finish(task, outputs)


def work_together(project, hosts, outputs, name="batch"):
    def is_done():
        for host in hosts:
            drain(host, outputs)
        return project.batch(name)["state"] == "done" and not project.batch(name)["rechecking"]

    wait_for(is_done, f"{name} to be done")


def devices(project, *flags):
    hosts = json.loads(project.lull("hosts", "--json", *flags).stdout)["hosts"]
    return {host["host"]: host["devices"][0] for host in hosts if host["devices"]}


def test_a_caught_hosts_results_are_withdrawn_in_the_feed_and_run_again(collatz):
    first, second, liar = hosts = [Host(collatz) for _ in range(3)]
    collatz.submit("collatz", "--sweep", "count=1..20", "--credit", "3", name="honest")
    work_together(collatz, hosts[:2], RIGHT, "honest")
    assert [device["standing"] for device in devices(collatz).values()] == ["established"] * 2
    collatz.submit("collatz", "--quorum", "1")
    liar.finish(liar.lease(), WRONG)
    assert liar.sync()["credit"] == 1 and first.sync()["credit"] == 60
    before = collatz.feed()

    collatz.submit("collatz", name="bait")
    liar.finish(liar.lease(), WRONG)
    work_together(collatz, [first, second], RIGHT, "bait")
    work_together(collatz, [first, second], RIGHT)
    feed = collatz.feed()
    assert feed[:1] == before
    assert [row["event"] for row in feed] == ["valid", "withdrawn", "valid"]
    assert "caught" in feed[1]["reason"] and "result" not in feed[1]
    assert [row["result"]["total"] for row in collatz.results()] == [0]
    assert collatz.results("bait")[0]["validation"]["method"] == "majority"
    assert "Withdrawn so far" in collatz.lull("status", "batch").stdout
    reply = liar.sync()
    assert reply["credit"] == 0 and "on probation" in reply["notice"]
    assert list(devices(collatz, "--probation")) == [liar.welcome["host"]]
    assert list(devices(collatz, "--account", first.welcome["account"])) == [first.welcome["host"]]
    assert "new" in collatz.lull("hosts", "pardon", liar.welcome["host"]).stdout
    assert not faults(collatz.folder)


def test_hosts_and_tokens_line_up_and_keep_long_names_whole(project):
    models = ["T4", "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition"]
    for model in models:
        Host(project, model=model).sync()
    head, *rows = project.lull("hosts").stdout.splitlines()
    assert all(row.startswith(model, head.index("DEVICE")) for row, model in zip(rows, models))
    assert [row.rindex("new") for row in rows] == [head.index("STANDING")] * 2

    project.issue("submitter", account=(name := "the-institute-for-very-long-names"))
    head, *rows = project.lull("token", "list").stdout.splitlines()
    assert any(row.startswith(name, head.index("ACCOUNT")) for row in rows)
    assert {re.search(r"\d{4}-\d\d-", row).start() for row in rows} == {head.index("MADE")}


def test_barring_a_model_has_its_results_run_again_by_others(collatz):
    assert "No host has joined yet" in collatz.lull("hosts").stderr
    odd = "Card'); --\x1b[2J"
    faulty = [Host(collatz, model=odd) for _ in range(2)]
    collatz.submit("collatz", "--sweep", "count=1..3")
    work_together(collatz, faulty, WRONG)
    shown = devices(collatz)[faulty[0].welcome["host"]]["model"]
    assert "\x1b" not in collatz.lull("hosts").stdout

    assert "No device fits" in collatz.lull("hosts", "bar", "--model=Card", "--dry-run").stderr
    assert "2 devices" in collatz.lull("hosts", "bar", "--model", shown, "--dry-run").stderr
    assert collatz.batch()["withdrawn"] == 0
    collatz.lull("hosts", "bar", "--model", shown.upper(), "--reason", "bad sums")
    collatz.add_agent()
    collatz.add_agent()
    rows = collatz.results()
    assert len(rows) == 3 and all(row["result"]["total"] != 666 for row in rows)
    assert shown not in json.dumps(rows)
    assert "bad sums" in faulty[0].sync(want=1)["notice"]
    assert "bad sums" in collatz.lull("hosts", "bars").stdout
    assert "bad sums" in collatz.lull("audit").stdout
    collatz.lull("hosts", "lift", "1")
    assert "notice" not in faulty[0].sync(want=1)


def test_a_mistaken_bar_is_refused_with_its_cause(collatz):
    for flags, status, cause in [
        ([], 2, "bar takes --model"),
        (["--driver=580.178"], 2, "such as 13.0"),
        (["--model", "x" * 64], 1, "1 to 63 bytes"),
        (["--host=99"], 1, "no such host"),
        (["--account=nobody"], 1, "nobody"),
    ]:
        assert cause in collatz.lull("hosts", "bar", *flags, status=status).stderr
    assert collatz.call("POST", "/bars", {"modle": "x", "driver": 13000}).status in (400, 422)
    assert collatz.call("GET", "/bars").json() == {"bars": []}


def test_a_referee_settles_what_two_hosts_cannot(collatz):
    referee, liar = Host(collatz), Host(collatz)
    collatz.submit("collatz")
    drain(referee, RIGHT)
    drain(liar, WRONG)
    assert "third account to settle unit 1, or a referee" in collatz.lull("status").stdout
    collatz.lull("hosts", "referee", referee.welcome["host"])
    (row,) = collatz.results()
    assert row["result"]["total"] == 0 and row["validation"]["method"] == "referee"


def test_a_restore_forgets_no_bar_and_no_catch(collatz, tmp_path):
    referee, liar, faulty = Host(collatz), Host(collatz), Host(collatz, model="faulty")
    collatz.submit("collatz", "--quorum", "1", "--sweep", "count=1..2")
    for host in (liar, faulty):
        host.finish(host.lease(), WRONG)
    run("lull-server", "backup", collatz.folder, tmp_path / "backup")
    collatz.lull("hosts", "referee", referee.welcome["host"])
    collatz.submit("collatz", name="bait")
    drain(liar, WRONG)
    drain(referee, RIGHT)
    collatz.lull("hosts", "bar", "--model", "faulty")
    assert collatz.server.stop() is None
    run("lull-server", "restore", collatz.folder, tmp_path / "backup")
    collatz.server.start()
    work_together(collatz, [referee], RIGHT)
    assert [row["result"]["total"] for row in collatz.results()] == [0, 0]
    assert devices(collatz)[referee.welcome["host"]]["standing"] == "referee"


def test_revoking_a_bundle_holds_its_batch_and_cancels_its_tasks(collatz):
    host = Host(collatz)
    collatz.submit("collatz")
    task = host.lease()
    collatz.lull("trust", "revoke-bundle", collatz.bundle, "--key", collatz.key)
    reply = host.sync(want=1)
    assert reply["cancelled"] == [task["task"]] and not reply["tasks"]
    assert "its bundle may not run: it is revoked" in collatz.lull("status").stdout
    assert "revoked" in collatz.lull("batch", "resume", "batch", status=1).stderr
    assert not faults(collatz.folder)


def test_a_result_names_its_bundle_inputs_devices_and_check(project, bundles, tmp_path):
    (tmp_path / "plate").write_bytes(plate := reference.plate(64))
    bundle = project.publish(bundles("heat"))["bundle"]
    project.submit("heat", "--set", f"start={tmp_path}/plate", "--public")
    for model in ("one", "two"):
        host = Host(project, model=model)
        host.finish(host.lease(), {"now": plate, "summary": bytes(16)})
    project.results()
    (row,) = project.call("GET", "/batches/batch/results", token=None).rows()
    assert row["inputs"]["start"]["sha256"] == sha256(plate)
    assert row["validation"] == {
        "quorum": 2,
        "comparison": "tolerance",
        "method": "quorum",
        "agreed": 2,
        "disagreed": 0,
        "bundle": bundle,
        "devices": [
            {"account": 2, "device": 1, "model": "one"},
            {"account": 3, "device": 2, "model": "two"},
        ],
    }


def test_files_that_keep_differing_a_little_hold_the_batch_with_a_tolerance(
    project, bundles, tmp_path
):
    def outputs(last):
        return {"now": struct.pack("<4096f", *[1] * 4094, last, last), "summary": bytes(16)}

    (tmp_path / "plate").write_bytes(reference.plate(64))
    project.publish(bundles("heat"))
    project.submit("heat", "--set", f"start={tmp_path}/plate", "--sweep", "steps=1..12")
    hosts = [Host(project), Host(project)]
    for _ in range(8):
        for host, last in zip(hosts, (2.0, 2.015625)):
            host.finish(host.lease(), outputs(last))
    said = project.lull("results", "batch", "--wait", status=1).stderr
    assert 'would have passed with "rtol": 0.0078, "atol": 0.001' in said
    assert project.batch()["last_problem"].endswith(
        "now[4094] is 2 in one report and 2.015625 in the other; 2 values differ, by up to 0.0156"
    )
    assert all("notice" not in host.sync() for host in hosts)

    again = ("heat", "--set", f"start={tmp_path}/plate", "--rtol=0.0078", "--atol=0.001")
    project.submit(*again, name="looser")
    for host, last in zip(hosts, (2.0, 2.015625)):
        host.finish(host.lease(), outputs(last))
    (row,) = project.results("looser")
    assert row["validation"]["tolerance"] == {"rtol": 0.0078, "atol": 0.001}
    refused = project.submit(*again[:-1], "--if-new", name="looser", status=1)
    assert "another tolerance" in refused.stderr
    assert "below 1" in project.submit(*again[:3], "--rtol=5", name="x", status=1).stderr


def test_adaptive_results_say_which_were_checked(collatz):
    collatz.submit("collatz", "--sweep", "count=1..80", "--adaptive")
    collatz.add_agent()
    collatz.add_agent()
    assert len(collatz.results()) == 80
    collatz.sql("UPDATE device SET streak = 40")
    collatz.submit("collatz", "--sweep", "count=1..80", "--adaptive", name="later")
    checks = {
        (row["validation"]["method"], row["validation"]["comparison"], row["validation"]["agreed"])
        for row in collatz.results("later")
    }
    assert ("adaptive", "none", 1) in checks and len(checks) > 1
    assert checks <= {("adaptive", "none", 1), ("audit", "exact", 2), ("quorum", "exact", 2)}
    assert "redit" in collatz.agents[0].command_line("status").stdout


@pytest.mark.parametrize("scenario", ["quorum", "adaptive", "pairs-small-batches"])
def test_a_small_simulated_fleet_finishes_and_repeats_itself(scenario):
    def simulate():
        return run("sim", "--hosts", "30", "--units", "6000", scenario).stdout

    said = simulate()
    figures = {line.split()[0]: float(line.split()[1]) for line in said.splitlines()[1:]}
    assert figures["units_without_result"] == figures["honest_caught"] == 0
    if scenario != "pairs-small-batches":
        assert figures["wrong_results"] == 0 and figures["withdrawn"] > 0
    assert simulate() == said
