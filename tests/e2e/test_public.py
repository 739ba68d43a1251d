"""What anyone may read of a project, its volunteers and its units, and what they may not."""

import json
import socket
import struct

import pytest

from harness import reference
from harness.host import Host, collatz_record, sha256
from harness.programs import run, wait_for
from harness.project import Project, link_fields
from harness.routes import ROUTES
from harness.upkeep import faults

DESCRIPTION = "Ada's #1 search, for <b>long</b> chains"
RIGHT, WRONG = collatz_record(1, 0, 0), collatz_record(1, 0, 666)
HOST_NAMES = "zq-attic.example.org", "zq-cellar", "zq-shed"
ADDRESSES = "127.71.72.73", "127.81.82.83", "127.91.92.93"
PRIVATE = "zq-private"


def get(project, path, token=None):
    reply = project.call("GET", path, token=token)
    assert reply.status == 200, reply.body
    return reply.json()


def numbers(project, batch, query):
    return [unit["unit"] for unit in get(project, f"/batches/{batch}/units?{query}")["units"]]


def finish(project, name, hosts, outputs=RIGHT):
    def is_done():
        for host in hosts:
            while task := host.lease():
                host.finish(task, outputs)
        return project.batch(name)["state"] == "done" and not project.batch(name)["rechecking"]

    wait_for(is_done, f"{name} to be done")


def complain(host, outcome, message):
    task = host.lease()
    report = {"task": task["task"], "outcome": outcome, "message": message}
    assert host.send(report) == "accepted"


def submit_public(project, name, *flags):
    project.submit("collatz", "--public", "--no-trial", *flags, name=name)


@pytest.fixture(scope="module")
def lab(tmp_path_factory, bundles):
    """Ada and Bob have done "first" and a private batch, and outvoted Eve in "disputed". Eve did
    "lone" alone, and failed "broken". "open" has two reports that differ. No test adds to this."""
    home = tmp_path_factory.mktemp("lab")
    project = Project(home, "--description", DESCRIPTION, straggler_seconds=86400)
    project.server.start()
    try:
        project.publish(bundles("collatz"))
        ada, bob, eve = project.hosts = [
            Host(project, source=address, joining={"name": name, "host_name": host_name}, **device)
            for name, host_name, address, device in zip(
                ("ada", "bob", "eve"), HOST_NAMES, ADDRESSES, ({}, {}, {"model": "odd"})
            )
        ]
        submit_public(project, "first", "--sweep=count=1..3", "--credit=10")
        finish(project, "first", [ada, bob])
        project.submit("collatz", name=PRIVATE)
        finish(project, PRIVATE, [ada, bob])
        submit_public(project, "disputed")
        eve.finish(eve.lease(), WRONG)
        finish(project, "disputed", [ada, bob])
        submit_public(project, "lone", "--quorum=1", "--credit=7")
        finish(project, "lone", [eve])
        submit_public(project, "broken", "--quorum=1")
        complain(bob, "returned", f"zq-cellar cannot write /home/zq-bob/x from {ADDRESSES[1]}")
        complain(eve, "errored", f"no root, says ZQ-SHED at {ADDRESSES[2]}:80")
        submit_public(project, "open", "--sweep=count=1,2", "--only=ada", "--only=bob")
        ada.finish(ada.lease(), collatz_record(1, 0, 123451))
        bob.finish(bob.lease(), collatz_record(1, 0, 987659))
        yield project
        assert faults(project.folder) == []
    finally:
        assert not project.close()


def test_the_project_says_what_it_is_and_how_to_join(lab):
    said = get(lab, "/project")
    assert (said["description"], said["join_link"]) == (DESCRIPTION, lab.join_link)
    assert said["url"] == f"https://127.0.0.1:{lab.port}" and said["account_id"] is None
    ada = lab.hosts[0]
    assert get(lab, "/project", ada.welcome["token"])["account_id"] == ada.welcome["account_id"]
    assert ada.sync()["account_id"] == ada.welcome["account_id"] == 2
    invitation = lab.issue("invite")
    assert invitation["link"] == lab.link_with(invitation["token"])
    assert lab.issue("monitor")["link"] is None


def test_the_join_link_never_has_a_token_and_is_kept_back_where_joining_is_by_invitation(project):
    (project.folder / "join.link").write_text(project.admin_link)
    assert link_fields(get(project, "/project")["join_link"]) == link_fields(project.join_link)
    project.server.stop()
    with open(project.folder / "server.conf", "a") as settings:
        settings.write("\njoining = invitation\n")
    project.server.start()
    assert get(project, "/project")["join_link"] is None


def test_the_totals_and_their_history_add_up_and_survive_a_restart(lab):
    def sums(span):
        points = get(lab, f"/stats/history?span={span}")["points"]
        assert [point["time"] for point in points] == sorted({point["time"] for point in points})
        return [sum(point[key] for point in points) for key in ("units", "credit")] + [
            max(point[key] for point in points) for key in ("hosts", "devices")
        ]

    wait_for(lambda: sums("hour") == [6, 71, 3, 3], "the history to have all the work")
    lab.server.stop()
    lab.server.start()
    assert sums("hour") == sums("day") == sums("month") == [6, 71, 3, 3]
    stats = get(lab, "/stats")
    assert 0 <= stats.pop("units_per_second") <= 6 / 60
    assert stats == {
        "accounts": 3,
        "hosts": {"online": 3, "registered": 3},
        "devices": {"online": 3, "registered": 3},
        "units": {"valid": 6, "open": 2},
        "credit": 71,
        "models": [
            {"model": "scripted", "kind": "cpu", "online": 2, "registered": 2},
            {"model": "odd", "kind": "cpu", "online": 1, "registered": 1},
        ],
    }


def test_the_leaderboard_comes_in_pages_and_leads_to_each_volunteers_own(lab):
    page = get(lab, "/leaderboard?limit=2")
    assert page["total"] == 3 and page["accounts"] == [
        {"rank": 1, "id": 2, "name": "ada", "credit": 32, "tasks": 5},
        {"rank": 1, "id": 3, "name": "bob", "credit": 32, "tasks": 5},
    ]
    rest = get(lab, f"/leaderboard?after={page['next']}")
    assert [(a["rank"], a["name"]) for a in rest["accounts"]] == [(3, "eve")] and not rest["next"]
    assert get(lab, "/leaderboard?after=99")["accounts"] == []

    ada = get(lab, "/accounts/2")
    assert ada | page["accounts"][0] == ada and ada["ranked"] == 3 and not ada["more_devices"]
    assert [(d["model"], d["credit"], d["online"]) for d in ada["devices"]] == [
        ("scripted", 32, True)
    ]
    helped = [(batch["name"], batch["tasks"], batch["credit"]) for batch in ada["batches"]]
    assert helped == [("disputed", 1, 1), ("first", 3, 30)]
    admin, nobody = [lab.call("GET", f"/accounts/{number}", token=None) for number in (1, 99)]
    assert (admin.status, admin.body) == (404, nobody.body)


def test_units_are_listed_by_state_and_in_pages(lab):
    page = get(lab, "/batches/first/units?limit=2")
    assert page["units"][1] == {"unit": 2, "state": "valid", "params": {"start": 1, "count": 2}}
    assert numbers(lab, "first", f"after={page['next']}") == [3]
    assert get(lab, "/batches/first/units?limit=3")["next"] is None
    found = {
        (batch, state): listed
        for batch in ("first", "disputed", "broken", "open")
        for state in ("open", "valid", "failed", "cancelled", "disputed")
        if (listed := numbers(lab, batch, f"state={state}"))
    }
    assert found == {
        ("first", "valid"): [1, 2, 3],
        ("disputed", "valid"): [1],
        ("disputed", "disputed"): [1],
        ("broken", "failed"): [1],
        ("open", "open"): [1, 2],
    }


def test_a_valid_unit_shows_anyone_its_tasks_and_where_they_differed(lab):
    unit = get(lab, "/batches/disputed/units/1")
    assert [(t["account"], t["model"], t["state"], t["run_ms"]) for t in unit["tasks"]] == [
        ("eve", "odd", "disagreed", 1),
        ("ada", "scripted", "agreed", 1),
        ("bob", "scripted", "agreed", 1),
    ]
    [disagreement] = unit["disagreements"]
    assert disagreement["tasks"] == [task["task"] for task in unit["tasks"][:2]]
    assert "total is 666 in one report and 0 in the other" in disagreement["detail"]
    assert all("host" not in task for task in unit["tasks"]) and not disagreement["near"]
    assert [t["host"] for t in get(lab, "/batches/disputed/units/1", ...)["tasks"]] == [3, 1, 2]


def test_a_failed_unit_gives_the_apps_error_and_not_the_hosts_troubles(lab):
    error = "no root, says [host] at [address]:80"
    unit = get(lab, "/batches/broken/units/1")
    assert (unit["state"], unit["reason"]) == ("failed", error)
    assert [task["error"] for task in unit["tasks"]] == [None, error]
    returned = get(lab, "/batches/broken/units/1", ...)["tasks"][0]
    assert returned["error"] == "[host] cannot write /home/[user]/x from [address]"


def test_only_insiders_learn_anything_of_an_open_units_tasks(lab):
    outsiders = [None, lab.hosts[2].welcome["token"], lab.hosts[2].welcome["account_token"]]
    outsiders += [lab.issue(role, account="rival")["token"] for role in ("submitter", "reader")]
    for token in outsiders:
        begun, fresh = [get(lab, f"/batches/open/units/{unit}", token) for unit in (1, 2)]
        assert begun["withheld"] and begun | {"unit": 2, "params": fresh["params"]} == fresh
        batch = get(lab, "/batches/open", token)
        assert batch["last_problem"] == "a unit has reports that disagree"
        assert "to settle a unit" in batch["waiting"]["detail"]
    for token in lab.token, lab.issue("reader")["token"]:
        unit = get(lab, "/batches/open/units/1", token)
        assert [task["state"] for task in unit["tasks"]] == ["reported"] * 2
        assert "123451" in unit["disagreements"][0]["detail"] and not unit["withheld"]
        assert "123451" in get(lab, "/batches/open", token)["last_problem"]


def tokenless_paths(project):
    """Every route that reads, whoever it is for, with all that its stars might stand for."""
    batches = [batch["name"] for batch in get(project, "/batches")["batches"]]
    stars = {
        "batches": batches + ["nobodys"],
        "accounts": range(1, 6),
        "units": range(1, 5),
        "bundle": ["manifest.json", "manifest.json.minisig", "nothing"],
    }
    queries = {
        "results": ["?format=csv", "?format=json"],
        "feed": ["?format=csv", "?event=failed"],
        "history": ["?span=day"],
        "units": ["?state=failed", "?state=open"],
    }
    for method, route in ROUTES:
        if method == "GET":
            paths, parts = [""], route.split("/")[1:]
            for before, part in zip([None, *parts], parts):
                choices = stars.get(before, [1]) if part == "*" else [part]
                paths = [f"{path}/{choice}" for path in paths for choice in choices]
            yield from (path + q for path in paths for q in ["", *queries.get(parts[-1], [])])


def test_nothing_public_has_a_hosts_name_or_address_a_private_batch_or_an_open_report(lab):
    pages = ["/", "/hosts", "/leaderboard", "/accounts/2", "/batches/broken/units/1"]
    paths = ["/api/v1" + path for path in tokenless_paths(lab)] + pages
    connection, seen = lab.connect(), ""
    for path in paths:
        connection.request("GET", path, headers={"Accept": "text/html"} if path in pages else {})
        reply = connection.getresponse()
        assert reply.status in (200, 400, 401, 404), path
        seen += f"{reply.headers}{reply.read().decode()}".lower()
    connection.close()
    assert "no root" in seen and "reports that disagree" in seen and '"eve"' in seen
    networks = [address.rpartition(".")[0] for address in ADDRESSES]
    secrets = ["zq-", *networks, "is 123451", ":123451", ",123451", "and 987659", ":987659"]
    assert [secret for secret in secrets if secret in seen] == []
    assert all(name in json.dumps(get(lab, "/hosts", ...)) for name in HOST_NAMES)


def test_whoever_reads_a_batch_can_fetch_its_whole_bundle(lab, tmp_path):
    manifest = get(lab, "/batches/first/bundle/manifest.json")
    for name in "manifest.json", "manifest.json.minisig", *manifest["files"]:
        reply = lab.call("GET", f"/batches/first/bundle/{name}", token=None)
        (tmp_path / name).write_bytes(reply.body)
    assert sha256((tmp_path / "manifest.json").read_bytes()) == lab.batch("first")["bundle"]
    assert (tmp_path / "manifest.json.minisig").read_text().startswith("untrusted comment")
    for name, file in manifest["files"].items():
        assert sha256((tmp_path / name).read_bytes()) == file["sha256"]
    part = lab.call("GET", f"/batches/first/bundle/{name}", headers={"Range": "bytes=2-5"})
    assert (part.status, part.body) == (206, (tmp_path / name).read_bytes()[2:6])


@pytest.mark.parametrize(
    "path, status, cause",
    [
        ("/stats/history?span=year", 400, "hour, day, month"),
        ("/leaderboard?limit=1001", 400, "1000"),
        ("/batches/first/units?state=done", 400, "open, valid, failed, cancelled, disputed"),
        ("/batches/first/units?after=4294967296", 400, "4294967295"),
        ("/batches/first/units/4294967297", 404, "it has 3 units"),
        ("/batches/first/bundle/lull.db", 404, "no file called lull.db"),
        ("/hosts?online=yes", 400, "false, true"),
    ],
)
def test_a_wrong_question_is_refused_with_its_cause(lab, path, status, cause):
    reply = lab.call("GET", path)
    assert reply.status == status and cause in reply.json()["detail"]


def test_a_running_batch_has_a_rate_and_an_end_and_a_cancelled_one_its_units(project, bundles):
    project.publish(bundles("collatz"))
    submit_public(project, "batch", "--sweep=count=1..10", "--quorum=1")
    host = Host(project)
    host.sync()
    assert (project.batch()["units_per_second"], project.batch()["seconds_left"]) == (0, None)
    for _ in range(2):
        host.finish(host.lease(), RIGHT)
    batch = project.batch()
    assert 0 < batch["units_per_second"] <= 2 and batch["created"] == batch["submitted"]
    assert batch["seconds_left"] == pytest.approx(8 / batch["units_per_second"], rel=0.01, abs=1)
    host.lease()
    batch = project.call("POST", "/batches/batch/cancel").json()
    assert (batch["units_per_second"], batch["seconds_left"]) == (0, None)
    assert numbers(project, "batch", "state=cancelled") == list(range(3, 11))
    assert numbers(project, "batch", "state=open") == []
    assert get(project, "/batches/batch/units/10")["state"] == "cancelled"


def test_credit_that_is_withdrawn_leaves_the_leaderboard_and_the_totals(project, bundles):
    project.publish(bundles("collatz"))
    good, bad = Host(project), Host(project, model="faulty")
    for host, name in (good, "first"), (bad, "second"):
        submit_public(project, name, "--quorum=1", "--credit=5")
        finish(project, name, [host])
    assert get(project, "/leaderboard")["total"] == 2
    project.lull("hosts", "bar", "--model=faulty")
    wait_for(lambda: project.batch("second")["withdrawn"], "the result to be withdrawn")
    assert [a["id"] for a in get(project, "/leaderboard")["accounts"]] == [2]
    page, stats = get(project, "/accounts/3"), get(project, "/stats")
    assert (page["rank"], page["credit"], page["tasks"], page["batches"]) == (None, 0, 0, [])
    assert (stats["credit"], stats["units"]) == (5, {"valid": 1, "open": 1})
    assert get(project, "/batches/second/units/1")["withheld"]

    project.call("POST", "/batches/first/delete")
    project.lull("hosts", "bar", "--account", good.welcome["account"])
    assert get(project, "/leaderboard")["accounts"] == []
    assert get(project, "/accounts/2")["rank"] is None
    assert faults(project.folder) == []


def test_a_disagreement_in_large_files_is_shown_with_its_size(project, bundles):
    for app in "heat", "collatz":
        project.publish(bundles(app))
    (start := project.home / "start").write_bytes(plate := reference.plate(64, 1))
    project.submit("heat", f"--set=start={start}")
    for value in 1, 1.5:
        host = Host(project)
        now = plate[:400] + struct.pack("<f", value) + plate[404:]
        host.finish(host.lease(), {"now": now, "summary": bytes(16)})
    project.await_problem()
    [found] = get(project, "/batches/batch/units/1", ...)["disagreements"]
    assert "now[100] is 1 in one report and 1.5 in the other" in found["detail"]
    assert found["needed"]["rtol"] >= 1 / 3 or found["needed"]["atol"] >= 0.5

    page = get(project, "/apps?limit=1", ...)
    rest = get(project, f"/apps?after={page['next']}", ...)
    assert [app["app"] for app in page["apps"] + rest["apps"]] == ["collatz", "heat"]
    source = json.loads((bundles("heat") / "manifest.json").read_text())["app"]
    assert rest["next"] is None and rest["apps"][0]["description"] == source["description"]
    assert rest["apps"][0]["bundle"] == project.batch()["bundle"]


def test_hosts_are_filtered_and_a_revoked_one_is_offline_at_once(project, bundles):
    def listed(query):
        return [host["host"] for host in get(project, f"/hosts?{query}", ...)["hosts"]]

    project.publish(bundles("collatz"))
    project.submit("collatz")
    first = Host(project, joining={"name": "ada", "host_name": "Attic"})
    second, _ = Host(project, first.welcome["account_token"]), Host(project)
    assert first.lease() and second.sync()
    project.call("POST", "/hosts/2/referee")
    assert (listed("online=true"), listed("online=false")) == ([1, 2], [3])
    assert (listed("name=attic"), listed("name=attic&online=false")) == ([1], [])
    assert listed("referee=true") == listed("account=ada&online=true&after=1") == [2]
    assert get(project, "/hosts/1", ...)["leased_tasks"] == 1

    assert project.call("POST", "/tokens/revoke", {"host": 1}).status == 200
    host = get(project, "/hosts/1", ...)
    assert (host["online"], host["revoked"], listed("online=true")) == (False, True, [2])
    assert get(project, "/stats")["hosts"] == {"online": 1, "registered": 3}
    assert [device["online"] for device in get(project, "/accounts/2")["devices"]] == [True, False]


def test_a_host_that_stops_is_offline_at_once_and_keeps_its_devices_and_tasks(project, bundles):
    def fleet():
        stats = get(project, "/stats")
        return [(one["online"], one["registered"])
                for one in (stats["hosts"], stats["devices"], *stats["models"])]

    agent = project.add_agent()
    wait_for(lambda: fleet() == [(1, 1)] * 3, "the agent to be counted")
    assert not agent.stop()
    assert fleet() == [(0, 1)] * 3

    project.publish(bundles("collatz"))
    project.submit("collatz")
    host = Host(project)
    assert host.lease() and host.sync(devices=[])["cancelled"] == []
    described = get(project, "/hosts/2", ...)
    assert (described["online"], described["leased_tasks"]) == (False, 1)
    host.sync()
    assert fleet() == [(1, 2), (1, 2), (1, 1), (0, 1)]


def test_an_account_that_asks_for_no_name_has_neither_its_machines_nor_its_users(project):
    run("lull-agent", "--dir", project.home / "agent", "join", project.join_link)
    assert get(project, "/hosts/1", ...)["name"] == socket.gethostname()[:63]
    assert get(project, "/accounts/2")["name"] == "volunteer-2"
