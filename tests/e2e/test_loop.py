"""The whole loop, with a real server and real agents."""

import csv
import io
import json
import shutil

import pytest

from harness import reference
from harness.host import Host, collatz_record
from harness.programs import lull, wait_for


def test_two_agents_validate_a_range(project, bundles):
    agents = [project.add_agent(), project.add_agent()]
    project.publish(bundles("collatz"))
    project.submit("collatz", "--range", "start,count=1..999999:1.5e5")
    rows = project.results()

    assert [row["unit"] for row in rows] == list(range(1, 8))
    assert rows[-1]["params"] == {"start": 900001, "count": 99999}
    assert rows[5]["result"]["best"] == 837799 and rows[5]["result"]["delay"] == 524
    assert sum(row["result"]["total"] for row in rows) == 131434272
    assert {(row["validation"]["agreed"], row["validation"]["comparison"]) for row in rows} == {
        (2, "exact")
    }
    assert "done. 7 of 7 units valid" in project.lull("status").stdout
    wait_for(lambda: not any(agent.files("outbox") for agent in agents), "empty outboxes")
    assert agents[0].status()["projects"][0]["reports_delivered"] == 7


def test_an_agent_that_lies_is_outvoted(project, bundles):
    project.publish(bundles("collatz"))
    project.submit("collatz", "--set", "count=100")
    liar = Host(project)
    assert liar.finish(liar.lease(), collatz_record(1, 9999, 1)) == "accepted"
    project.add_agent()
    assert "best is 1 in one report and 97 in the other" in project.await_problem()
    assert "needs a third account" in project.lull("status", "batch").stdout
    assert project.feed() == []

    project.add_agent()
    [row] = project.results()
    assert row["result"] == reference.collatz(1, 100)
    assert project.task_states() == ["disagreed", "agreed", "agreed"]


def test_one_account_never_makes_a_quorum_alone(project, bundles):
    first = project.add_agent()
    same_account = project.add_agent(first.command_line("link").stdout.strip())
    assert len({agent.status()["projects"][0]["account"] for agent in (first, same_account)}) == 1
    wait_for(lambda: project.sql("SELECT count(*) FROM device") == [(2,)], "both to sync")
    project.publish(bundles("collatz"))
    warning = project.submit("collatz", "--range", "start,count=1..1000:100").stderr
    assert "needs a second account" in warning and "--quorum 1" in warning

    # Batches are served in order, so both hosts have passed over the first to finish this one.
    project.submit("collatz", "--range", "start,count=1..1000:50", "--quorum", "1", name="later")
    assert len(project.results("later")) == 20
    assert project.feed() == []
    assert project.sql("SELECT count(*), count(DISTINCT unit_id) FROM task") == [(30, 30)]

    project.add_agent()
    assert len(project.results()) == 10


def test_inputs_and_large_outputs_go_both_ways(project, bundles, tmp_path):
    (tmp_path / "a plate").write_bytes(start := reference.plate(64))
    project.add_agent()
    project.add_agent()
    project.publish(bundles("heat"))
    project.submit("heat", "--set", f"start={tmp_path / 'a plate'}", "--sweep", "steps=0,3")
    rows = project.results()
    project.lull("results", "batch", "--out", tmp_path / "out")

    expected = reference.heat(start, 64, 3)
    assert (tmp_path / "out/1/now").read_bytes() == start
    assert reference.unpack_floats((tmp_path / "out/2/now").read_bytes()) == pytest.approx(
        expected, abs=1e-6
    )
    assert rows[1]["result"] == {
        "hottest": expected.index(max(expected)),
        "mean": pytest.approx(sum(expected) / 4096),
    }
    assert rows[1]["validation"]["comparison"] == "tolerance"


def test_each_unit_starts_afresh_and_csv_has_flat_columns(project, bundles):
    project.add_agent()
    project.publish(bundles("tour"))
    project.submit("tour", "--sweep", "cap=100..103", "--quorum", "1")
    assert [row["result"] for row in project.results()] == [reference.TOUR_RESULT] * 4

    table = list(csv.reader(io.StringIO(project.lull("results", "batch").stdout)))
    assert table[0][:7] == ["unit", "n", "scale", "cap", "byte", "trouble", "sum"]
    assert table[0][10:14] == [
        "tables.prime",
        "tables.squares[0]",
        "tables.squares[1]",
        "variables[0]",
    ]
    assert table[2] == "2 100000 0.1 101 -5 0 5000050000 16 -5 0.2 53 225 9 11 21 33 41".split()


def test_a_unit_that_fails_keeps_its_reason_and_spares_the_others(project, bundles):
    project.add_agent()
    project.add_agent()
    project.publish(bundles("tour"))
    project.submit("tour", "--sweep", "trouble=0,1,2,0")
    done = project.lull("results", "batch", "--wait", "--json", status=1)

    assert [json.loads(line)["unit"] for line in done.stdout.splitlines()] == [1, 4]
    assert "Unit 2 failed: plan[1]: the kernel found bad input" in done.stderr
    assert "Unit 3 failed: the CPU variant" in done.stderr
    assert "hello" not in done.stderr, "unit 2 printed that"
    assert "2 of 4 units valid, 2 failed" in done.stderr


def test_a_batch_stays_on_the_bundle_that_it_began_with(project, bundles, tmp_path):
    first = project.publish(bundles("collatz"))
    assert project.publish(bundles("collatz")) == {**first, "changed": False}
    project.submit("collatz", "--quorum", "1")
    changed = shutil.copytree(bundles("collatz"), tmp_path / "changed")
    manifest = changed / "manifest.json"
    manifest.write_text(manifest.read_text().replace("The longest", "The very longest"))
    assert project.publish(changed)["version"] == 2

    project.add_agent()
    assert project.results()[0]["validation"]["bundle"] == first["bundle"]
    assert project.publish(bundles("collatz")) == {**first, "version": 3}


def test_integers_beyond_2_to_the_53_stay_exact(project, bundles):
    project.add_agent()
    project.publish(bundles("collatz"))
    project.submit("collatz", "--range", f"start,count={2**64 - 9}..{2**64 - 1}:5", "--quorum", "1")
    rows = project.results()
    assert rows[1]["params"] == {"start": str(2**64 - 4), "count": 4}
    assert reference.as_integers(rows[1]["result"]) == reference.collatz(2**64 - 4, 4)


def test_one_agent_serves_two_projects_and_joins_while_it_runs(make_project, bundles):
    first, second = make_project(), make_project()
    agent = first.add_agent()
    assert "taken that up" in agent.command_line("join", second.join_link, "--allow", "cpu").stderr
    for project in (first, second):
        project.publish(bundles("collatz"))
        project.submit("collatz", "--range", "start,count=1..300:100", "--quorum", "1")
    assert len(first.results()) == len(second.results()) == 3


def test_logins_are_remembered_and_chosen_by_name(make_project, bundles, tmp_path):
    env = {"XDG_CONFIG_HOME": str(tmp_path / "config")}
    first, second = make_project(), make_project()
    assert "not logged in" in lull("status", env=env, status=1).stderr
    assert "admin.link" in lull("login", first.join_link, env=env, status=1).stderr
    lull("login", first.admin_link, env=env)
    lull("login", second.folder / "admin.link", env=env)
    first.publish(bundles("collatz"))
    first.submit("collatz")

    assert "No batch" in lull("status", env=env).stdout
    assert "no host is online" in lull("status", "--project", "project 0", env=env).stdout
    assert "project 1" in lull("status", "--project", "other", env=env, status=1).stderr
    assert (tmp_path / "config/lull/logins.json").stat().st_mode & 0o077 == 0
