"""A project that the first release left in the middle of its work goes on from there.

format-1.project.tar.gz holds its database and files, and hosts.json: what its admin and two
scripted hosts knew. It has the batches "done" (3 valid), "failed" (1 failed) and "busy": 20 units
at quorum 2, of which 2 are valid, and others have one report, one task or two tasks. A submission
was filling.
"""

import json
import tarfile
from pathlib import Path

from harness.host import Host, collatz_record
from harness.upkeep import faults

RIGHT = collatz_record(1, 0, 0)


def test_a_project_in_the_first_format_opens_whole_and_finishes_its_work(project):
    project.server.stop()
    for path in project.folder.glob("lull.db*"):
        path.unlink()
    with tarfile.open(Path(__file__).with_name("format-1.project.tar.gz")) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (project.folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (project.folder / member.name).write_bytes(archive.extractfile(member).read())
    known = json.loads((project.folder / "hosts.json").read_text())
    project.token = known["token"]
    assert project.sql("PRAGMA user_version") == [(1,)]
    project.server.start()

    assert faults(project.folder) == []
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
