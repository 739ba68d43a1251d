"""Files in a real S3 store: both ways to it, its faults, moving, and collecting."""

import fcntl
import random
import resource
import struct
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import reference
from harness.crowd import Crowd, request_bytes
from harness.host import Host, sha256
from harness.npy import check_served_as_npy
from harness.programs import run, wait_for
from harness.project import free_port
from harness.relay import Relay

MIB = 1 << 20
SUMMARY = struct.pack("<I4xd", 7, 0.5)


def noise(size, seed=1):
    return random.Random(seed).randbytes(size)


def key_of(content):
    return f"files/{sha256(content)[:2]}/{sha256(content)}"


@pytest.fixture
def make_s3_project(make_project, object_store):
    def make(**changes):
        settings = {**object_store.new_bucket(), **changes}
        project = make_project(**settings)
        project.bucket = settings["s3_bucket"]
        return project

    return make


@pytest.fixture
def submit_plate(bundles, tmp_path):
    """With no steps, the unit's output is its input."""

    def submit(project, side=64, quorum=1, name="batch"):
        content = reference.plate(64) if side == 64 else noise(4 * side * side)
        (tmp_path / "plate").write_bytes(content)
        project.publish(bundles("heat"))
        values = [f"--set=start={tmp_path}/plate", f"--set=size={side}", "--set=steps=0"]
        project.submit("heat", *values, "--quorum", quorum, name=name)
        return content

    return submit


@pytest.fixture
def make_relay():
    made = []

    def make(port, most_bytes=1 << 40):
        made.append(Relay(SimpleNamespace(port=port, join_link=""), most_bytes))
        made[-1].origin = f"https://127.0.0.1:{made[-1].listener.getsockname()[1]}"
        return made[-1]

    yield make
    for relay in made:
        relay.close()


def link_through(relay, project):
    return project.join_link.replace(f"https://127.0.0.1:{project.port}", relay.origin)


def fetch_output(project, tmp_path):
    project.lull("results", "batch", "--wait", "--out", tmp_path / "out")
    return (tmp_path / "out/1/now").read_bytes()


def send_parts(store, plan, content, parts=None):
    headers = dict(header.split(": ") for header in plan["headers"])
    statuses = []
    for part in parts or plan["parts"]:
        first, end = part["offset"], part["offset"] + part["size"]
        statuses.append(store.follow("PUT", part["url"], content[first:end], headers).status)
    return statuses


def test_files_go_straight_to_the_store_and_resume_after_cuts(
    make_s3_project, object_store, submit_plate, make_relay, tmp_path
):
    to_store = make_relay(object_store.port, most_bytes=9 * MIB)
    project = make_s3_project(s3_public_endpoint=to_store.origin, s3_prefix="one/two")
    content = submit_plate(project, side=2048)
    to_server = make_relay(project.port)
    project.add_agent(link_through(to_server, project))

    assert fetch_output(project, tmp_path) == content
    assert to_store.cuts >= 4, "each of the four transfers was cut"
    assert to_server.carried_bytes < MIB
    assert f"one/two/{key_of(content)}" in object_store.keys(project.bucket)
    assert all(key.startswith("one/two/files/") for key in object_store.keys(project.bucket))
    assert object_store.unfinished_uploads(project.bucket) == []
    assert [*project.folder.glob("files/*/*"), *project.folder.glob("staging/*")] == []


@pytest.mark.parametrize("hindrance", ["unreachable", "not offered"])
def test_clients_that_cannot_go_to_the_store_are_relayed(
    make_s3_project, submit_plate, tmp_path, hindrance
):
    project = (
        make_s3_project(s3_public_endpoint=f"https://127.0.0.1:{free_port()}")
        if hindrance == "unreachable"
        else make_s3_project(s3_direct="no")
    )
    content = submit_plate(project, side=1024)
    agent = project.add_agent()
    assert fetch_output(project, tmp_path) == content
    assert ("not straight to its store" in agent.log()) == (hindrance == "unreachable")
    assert project.task_states() == ["agreed"]


def test_the_relay_puts_a_header_before_an_output(make_s3_project, submit_plate):
    project = make_s3_project()
    content = submit_plate(project)
    project.add_agent()
    project.results()
    check_served_as_npy(project, "/batches/batch/units/1/files/now", "<f4", (64, 64), content)


def test_the_relay_serves_ranges_to_those_who_may_read(make_s3_project, object_store, submit_plate):
    project = make_s3_project()
    content = submit_plate(project, side=512)
    host, idle, path = Host(project), Host(project), f"/files/{sha256(content)}"
    host.lease()
    assert host.call("GET", path).body == content
    for asked, expected in [("70000-", content[70000:]), ("5-9", content[5:10])]:
        part = host.call("GET", path, headers={"Range": f"bytes={asked}"})
        assert (part.status, part.body) == (206, expected)
    assert host.call("GET", path, headers={"Range": f"bytes={MIB}-"}).status == 416
    assert host.call("HEAD", path).headers["Content-Length"] == str(MIB)
    assert [idle.call("GET", path + query).status for query in ("", "?direct=1")] == [403, 403]

    referral = host.call("GET", path + "?direct=1")
    assert referral.status == 307
    assert object_store.follow("GET", referral.headers["Location"]).body == content
    assert object_store.follow("PUT", referral.headers["Location"], b"other").status == 403

    object_store.call("DELETE", f"/{project.bucket}/{key_of(content)}")
    assert host.call("GET", path).status == 500 and "lacks it" in project.server.log()
    submit_plate(project, side=512, name="mending")
    assert host.call("GET", path).body == content


def test_a_file_larger_than_a_part_goes_both_ways(make_s3_project, object_store):
    project, content = make_s3_project(), noise(MIB) * 64 + b"end"
    path = f"/uploads/{sha256(content)}"
    assert project.call("PUT", path, content).json()["complete"]
    assert project.call("GET", f"/files/{sha256(content)}").body == content

    object_store.call("DELETE", f"/{project.bucket}/{key_of(content)}")
    send_parts(object_store, project.call("POST", path, {"size": len(content)}).json(), content)
    assert project.call("POST", path, {"size": len(content)}).json()["complete"]
    assert object_store.call("GET", f"/{project.bucket}/{key_of(content)}").body == content


def test_a_direct_upload_counts_only_once_hashed_and_cannot_be_swapped(
    make_s3_project, object_store, submit_plate
):
    project = make_s3_project()
    submit_plate(project)
    host, content = Host(project), noise(16384)
    task = host.lease()
    path, size = host.output_path(task, "now", content), {"size": len(content)}
    report = host.report(task, {"now": content, "summary": SUMMARY})
    assert Host(project).call("POST", path, size).status == 403
    assert host.call("POST", path, {"size": 16385}).status == 400

    plan = host.call("POST", path, size).json()
    longer = [{**plan["parts"][0], "size": 16385}]
    assert send_parts(object_store, plan, content + b"!", longer) == [403]
    assert send_parts(object_store, plan, bytes(16384)) == [200]
    assert host.call("POST", path, size).status == 422
    assert not any(key.startswith("staging/") for key in object_store.keys(project.bucket))

    plan = host.call("POST", path, size).json()
    assert send_parts(object_store, plan, content) == [200]
    assert host.send(report) == "needs_file"
    assert host.call("POST", path, size).json()["complete"]
    assert send_parts(object_store, plan, bytes(16384)) == [404]
    assert host.send(report) == "accepted"
    assert project.call("GET", "/batches/batch/units/1/files/now").body == content


def test_knowing_a_stored_files_hash_proves_nothing(make_s3_project, object_store, submit_plate):
    project = make_s3_project()
    stored, host = submit_plate(project), Host(project)
    path, size = host.output_path(host.lease(), "now", stored), {"size": len(stored)}
    for kept in (0, 1):
        plan = host.call("POST", path, size).json()
        source = f"x-amz-copy-source: /{project.bucket}/{key_of(stored)}"
        copying = [*plan["headers"][:kept], source]
        [status] = send_parts(object_store, {**plan, "headers": copying}, bytes(len(stored)))
        assert status in (400, 403, 412)
    assert host.call("POST", path, size).json()["received"] == 0


def test_a_direct_upload_resumes_across_a_restart(make_s3_project, object_store):
    project, content = make_s3_project(), noise(9 * MIB)
    path, size = f"/uploads/{sha256(content)}", {"size": len(content)}
    plan = project.call("POST", path, size).json()
    send_parts(object_store, plan, content, plan["parts"][:1])
    project.server.kill()
    project.server.start()
    plan = project.call("POST", path, size).json()
    assert (plan["received"], [part["size"] for part in plan["parts"]]) == (8 * MIB, [MIB])
    send_parts(object_store, plan, content)
    assert project.call("POST", path, size).json()["complete"]


def test_a_store_that_is_down_delays_work_and_loses_none(
    make_s3_project, object_store, submit_plate
):
    project = make_s3_project()
    content = submit_plate(project, quorum=2)
    first, second = Host(project), Host(project)
    task, near = second.lease(), content[:-4] + struct.pack("<f", 1e-4)
    content = content[:-4] + bytes(4)
    assert first.finish(first.lease(), {"now": content, "summary": SUMMARY}) == "accepted"
    object_store.stop()
    assert project.server.stop() is None
    project.server.start()
    wait_for(lambda: "cannot reach" in project.server.log(), "the log to tell")

    path = second.output_path(task, "now", near)
    for refusal in [
        second.call("GET", f"/files/{task['inputs']['start']['sha256']}"),
        second.call("POST", path, {"size": len(near)}),
        second.call("PUT", path, near),
    ]:
        assert refusal.status == 503 and refusal.headers["Retry-After"]
        assert b"127.0.0.1" not in refusal.body
    object_store.start()
    assert second.call("PUT", f"{path}?offset={len(near)}", b"").json()["complete"]

    object_store.stop()
    assert second.send(second.report(task, {"now": near, "summary": SUMMARY})) == "accepted"
    assert "cannot read its files" in project.await_problem()
    object_store.start()
    assert wait_for(project.feed, "the comparison")[0]["event"] == "valid"
    assert project.task_states() == ["agreed", "agreed"]


def test_an_agent_keeps_its_task_while_the_store_is_down(make_s3_project, object_store, bundles):
    project = make_s3_project()
    project.publish(bundles("collatz"))
    project.submit("collatz", "--quorum", "1")
    object_store.stop()
    agent = project.add_agent()
    wait_for(lambda: "file store is not available" in agent.log(), "the download to fail")
    object_store.start()
    assert len(project.results()) == 1 and project.task_states() == ["agreed"]


def test_files_in_the_store_that_differ_disagree(make_s3_project, submit_plate):
    project = make_s3_project()
    submit_plate(project, side=1040, quorum=2)
    for last in (0.0, 1.0):
        host, now = Host(project), bytes(4 * 1040 * 1040 - 4) + struct.pack("<f", last)
        host.finish(host.lease(), {"now": now, "summary": SUMMARY})
    assert f"now[{1040 * 1040 - 1}] is 0 in one report and 1 in" in project.await_problem()


@pytest.mark.parametrize(
    "wrong, words",
    [
        ({"s3_access_key": "nobody"}, "does not know the access key: check s3_access_key"),
        ({"s3_secret_key": "wrong"}, "does not accept the secret key: check s3_secret_key"),
        ({"s3_bucket": "absent"}, "has no bucket called absent"),
        ({"s3_authority": ""}, "certificate"),
    ],
)
def test_wrong_settings_are_named_at_the_start(make_s3_project, wrong, words):
    project = make_s3_project(**wrong)
    wait_for(lambda: words in project.server.log(), "the log to tell")
    refusal = project.call("PUT", f"/uploads/{sha256(b'x')}", b"x")
    assert refusal.status == 503 and words in refusal.json()["detail"]


def test_a_wrong_clock_is_named(make_s3_project):
    found = [*Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")]
    if not found:
        pytest.skip("libfaketime is not installed")
    project = make_s3_project()
    project.server.stop()
    env = {
        "LD_PRELOAD": str(found[0]),
        "FAKETIME": "+2h",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }
    done = run("lull-server", "move-files", project.folder, "--to=s3", env=env, status=1)
    assert "behind this server's: set both clocks right" in done.stderr


def test_keys_may_come_from_the_environment_and_nothing_is_assumed(make_project, object_store):
    settings, project = object_store.new_bucket(), make_project()
    project.server.stop()
    conf = project.folder / "server.conf"
    plain, env = conf.read_text(), {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}

    def refusal(**changes):
        lines = {**settings, "s3_access_key": "", "s3_secret_key": "", **changes}
        conf.write_text(plain + "".join(f"\n{name} = {value}" for name, value in lines.items()))
        return run("lull-server", "run", project.folder, env=env, status=1).stderr

    assert "needs s3_endpoint and s3_bucket" in refusal(s3_endpoint="")
    assert "goes in s3_bucket" in refusal(s3_endpoint=f"{object_store.endpoint}/bucket")
    assert "s3_prefix" in refusal(s3_prefix="a/../b")
    assert "AWS_ACCESS_KEY_ID" in refusal()
    project.server.env = {
        "AWS_ACCESS_KEY_ID": object_store.access_key,
        "AWS_SECRET_ACCESS_KEY": object_store.secret_key,
    }
    project.server.start()
    for content in (b"", b"x"):
        assert project.call("PUT", f"/uploads/{sha256(content)}", content).json()["complete"]
        assert project.call("GET", f"/files/{sha256(content)}").body == content
    assert len(object_store.keys(settings["s3_bucket"])) == 2


def test_files_move_both_ways_and_damage_stops_the_move(make_s3_project, object_store):
    project, contents = make_s3_project(store="folder"), [noise(5000, seed) for seed in range(3)]
    keys = sorted(map(key_of, contents))
    for content in contents:
        project.call("PUT", f"/uploads/{sha256(content)}", content)

    def move(to, *args, status=0):
        return run("lull-server", "move-files", project.folder, "--to", to, *args, status=status)

    def assert_served():
        project.server.start()
        assert [project.call("GET", f"/files/{sha256(c)}").body for c in contents] == contents
        project.server.stop()

    assert "stop its server first" in move("s3", status=1).stderr
    project.server.stop()
    (project.folder / key_of(contents[0])).write_bytes(b"rot")
    assert f"{sha256(contents[0])}: it is damaged" in move("s3", status=1).stderr
    assert "\nstore = folder" in (project.folder / "server.conf").read_text()
    (project.folder / key_of(contents[0])).write_bytes(contents[0])
    object_store.call("PUT", f"/{project.bucket}/{key_of(contents[1])}", bytes(5000))
    assert "Copied 2 files (9.766 KiB); 1 had been" in move("s3").stderr
    assert object_store.keys(project.bucket) == keys and not [*project.folder.glob("files/*/*")]
    (project.folder / key_of(contents[0])).write_bytes(contents[0])
    (project.folder / ".moving").touch()  # as if it had been stopped while removing the originals
    assert "Copied 0 files" in move("s3").stderr and not [*project.folder.glob("files/*/*")]
    assert_served()

    object_store.call("PUT", f"/{project.bucket}/{key_of(contents[2])}", b"rot")
    assert "1 file is missing or damaged" in move("folder", status=1).stderr
    move("folder", "--skip-damaged")
    assert object_store.keys(project.bucket) == [key_of(contents.pop())]
    assert_served()


@pytest.fixture(params=["folder", "s3"])
def tidy(request, make_project):
    """A project with a grace of a second, and the means to see what its store holds."""
    if request.param == "folder":
        project = make_project(file_grace_seconds=1)
        project.holds = lambda content: (project.folder / key_of(content)).exists()
    else:
        store = request.getfixturevalue("object_store")
        project = request.getfixturevalue("make_s3_project")(file_grace_seconds=1)
        project.holds = lambda content: key_of(content) in store.keys(project.bucket)
    return project


def upload(project, content):
    assert project.call("PUT", f"/uploads/{sha256(content)}", content).json()["complete"]
    return content


def test_only_files_that_nothing_needs_are_collected(tidy, submit_plate):
    start, host, output = submit_plate(tidy), Host(tidy), noise(16384)
    host.finish(host.lease(), {"now": output, "summary": SUMMARY})
    stray = upload(tidy, b"stray")
    wait_for(lambda: not tidy.sql("SELECT 1 FROM loose_file"), "every file to be looked at")
    assert [tidy.holds(content) for content in (start, output, stray)] == [True, True, False]
    assert tidy.call("GET", f"/uploads/{sha256(stray)}").json()["complete"] is False

    tidy.lull("batch", "delete", "batch")
    wait_for(lambda: not tidy.holds(start) and not tidy.holds(output), "the files to go")
    assert tidy.sql("SELECT sha256 FROM file") == tidy.sql("SELECT sha256 FROM bundle_file")


def test_a_file_outlives_its_grace_while_its_submission_is_open(make_project, bundles):
    project = make_project(file_grace_seconds=1)
    bundle = project.publish(bundles("heat"))["bundle"]
    number = project.call("POST", "/submissions", {"name": "slow", "bundle": bundle}).json()
    content = upload(project, reference.plate(64))
    # Another file falls due after it, and shows that the sweeper has been past.
    later = upload(project, b"later")
    name = bytes.fromhex(sha256(later))
    project.sql("UPDATE loose_file SET batch_id = NULL WHERE sha256 = ?", name)
    wait_for(lambda: not (project.folder / key_of(later)).exists(), "the later file to go")
    unit = {"inputs": {"start": {"size": len(content), "sha256": sha256(content)}}}
    path = f"/submissions/{number['submission']}/units"
    assert project.call("POST", path, {"first": 1, "units": [unit]}).status == 200


def test_nothing_is_collected_during_a_backup(make_project):
    project = make_project(file_grace_seconds=1, deadline_seconds=1)
    with open(project.folder / "files.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        stored = project.folder / key_of(upload(project, b"stray"))
        # A stale upload needs no lock, so its going shows that a round has begun since.
        for _ in range(2):
            project.call("PUT", f"/uploads/{sha256(b'whole')}?size=5", b"who")
            wait_for(lambda: not [*project.folder.glob("staging/*")], "the stale upload to go")
        assert stored.exists()
    wait_for(lambda: not stored.exists(), "the file to go")


def test_a_direct_upload_that_was_left_is_collected(make_s3_project, object_store):
    project = make_s3_project(file_grace_seconds=1, deadline_seconds=1)
    plan = project.call("POST", f"/uploads/{sha256(b'left')}", {"size": 4}).json()
    assert send_parts(object_store, plan, b"left") == [200]
    assert len(object_store.unfinished_uploads(project.bucket)) == 1
    wait_for(lambda: not [*project.folder.glob("staging/*")], "its note to go")
    assert send_parts(object_store, plan, b"left") == [404]


def test_a_submitters_relays_are_few_and_end_with_its_token(make_s3_project):
    project, content = make_s3_project(), bytes(24 * MIB)
    ada, bob = (project.issue("submitter", account=name) for name in ("ada", "bob"))
    upload, path = f"/uploads/{sha256(content)}", f"/files/{sha256(content)}"
    assert project.call("PUT", upload, content, ada["token"]).json()["complete"]
    plan = project.call("POST", upload, {"size": len(content)}, bob["token"]).json()
    assert not plan.get("complete"), "it must send the bytes to the bucket too"
    request = request_bytes("GET", path, ada["token"])
    with Crowd(project) as crowd:
        streams = [crowd.dial() for _ in range(9)]
        for stream, status in zip(streams, [b"200"] * 8 + [b"503"]):
            stream.sendall(request.replace(b"Host:", b"Connection: close\r\nHost:"))
            assert stream.recv(12).endswith(status)
        assert b"or 8 for one caller" in streams[-1].makefile("rb").read()
        project.lull("token", "revoke", ada["id"])
        assert len(streams[0].makefile("rb").read()) < len(content)


def test_a_relay_that_gets_no_thread_is_refused_and_the_server_goes_on(make_s3_project):
    project = make_s3_project()
    path, pid = f"/files/{sha256(upload(project, b'y'))}", project.server.process.pid
    if "libasan" in Path(f"/proc/{pid}/maps").read_text():
        pytest.skip("the sanitizer cannot work under a limit on memory")
    used = int(Path(f"/proc/{pid}/status").read_text().partition("VmData:")[2].split()[0]) << 10
    with Crowd(project) as crowd:
        connection = crowd.dial()
        usual = resource.prlimit(pid, resource.RLIMIT_DATA)
        resource.prlimit(pid, resource.RLIMIT_DATA, (used + MIB // 2, usual[1]))
        connection.sendall(request_bytes("GET", path, project.token))
        assert connection.recv(12).endswith(b"503")
    resource.prlimit(pid, resource.RLIMIT_DATA, usual)
    assert "cannot start a thread" in project.server.log()
    assert project.call("GET", path).body == b"y"
