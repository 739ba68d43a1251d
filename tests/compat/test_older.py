"""A project that the first release left in the middle of its work goes on from there.

older/format-1.project.tar.gz holds its database and files, and hosts.json: what its admin and two
scripted hosts knew. It has the batches "done" (3 valid), "failed" (1 failed) and "busy": 20 units
at quorum 2, of which 2 are valid, and others have one report, one task or two tasks. A submission
was filling.

older/format-7.project.tar.gz is that project under a later server. Hosts 3 and 4 have joined, with
devices of the models "good" and "faulty", and each has done 2 units of the public batch "later", at
5 credit each. Then "faulty" was barred, and host 2 revoked. hosts.json has host 3.
"""

import json
import tarfile

from harness.compat import OLDER
from harness.host import Host, collatz_record
from harness.upkeep import faults

RIGHT = collatz_record(1, 0, 0)


def open_project_of_format(project, version):
    """Gives what its hosts.json holds."""
    project.server.stop()
    for path in project.folder.glob("lull.db*"):
        path.unlink()
    with tarfile.open(OLDER / f"format-{version}.project.tar.gz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (project.folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (project.folder / member.name).write_bytes(archive.extractfile(member).read())
    known = json.loads((project.folder / "hosts.json").read_text())
    project.token = known["token"]
    assert project.sql("PRAGMA user_version") == [(version,)]
    project.server.start()
    assert faults(project.folder) == []
    return known


def get(project, path):
    return project.call("GET", path, token=None).json()


def test_a_project_in_the_first_format_opens_whole_and_finishes_its_work(project):
    known = open_project_of_format(project, 1)
    stats, board = get(project, "/stats"), get(project, "/leaderboard")["accounts"]
    [(agreed,)] = project.sql("SELECT count(*) FROM task WHERE state = 'agreed'")
    assert stats["units"] == {"valid": 5, "open": 18} and stats["hosts"]["registered"] == 2
    assert stats["credit"] == sum(account["tasks"] for account in board) == agreed > 0
    feeds = {name: project.feed(name) for name in known["feeds"]}
    for check in (row["validation"] for feed in feeds.values() for row in feed if "result" in row):
        assert len(check.pop("devices")) == check["agreed"] and check.pop("method")
    assert feeds == known["feeds"]
    assert project.batch("busy")["leased_tasks"] == 3
    assert project.call("POST", "/batches/failed/retry").json()["retried"] == 1
    assert project.call("POST", known["submission"] + "/open", {"units": 2}).status == 200
    for saved in known["hosts"]:
        host = Host(project)
        vars(host).update(saved["state"])
        reports = [host.report(task, RIGHT) for task in saved["tasks"]]
        assert {answer["answer"] for answer in host.sync(0, reports)["answers"]} == {"accepted"}
        while task := host.lease():
            host.finish(task, RIGHT)
    batches = project.call("GET", "/batches").json()["batches"]
    assert {batch["name"]: batch["units"]["valid"] for batch in batches} == {
        "done": 3,
        "failed": 1,
        "busy": 20,
        "filling": 2,
    }
    assert faults(project.folder) == []


def test_a_project_from_before_the_totals_has_its_past_in_them(project):
    known = open_project_of_format(project, 7)
    assert {name: project.feed(name) for name in known["feeds"]} == known["feeds"]
    stats, page = get(project, "/stats"), get(project, "/accounts/4")
    assert stats["units"]["valid"] == 7 and stats["accounts"] == 4
    assert stats["hosts"] == stats["devices"] == {"online": 3, "registered": 4}
    assert (page["rank"], page["credit"], page["tasks"]) == (1, 10, 2)
    assert [(batch["name"], batch["tasks"]) for batch in page["batches"]] == [("later", 2)]
    assert get(project, "/accounts/5")["rank"] is None
    hosts = project.call("GET", "/hosts").json()["hosts"]
    assert [host["host"] for host in hosts if host["revoked"]] == [2]

    host = Host(project)
    vars(host).update(known["host"])
    while task := host.lease():
        host.finish(task, RIGHT)
    assert get(project, "/accounts/4")["batches"][0]["credit"] == 20
    assert faults(project.folder) == []
