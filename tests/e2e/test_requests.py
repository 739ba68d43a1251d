"""A bad request gets a problem document, and the server carries on."""

import json
import socket
from contextlib import closing

import pytest

from harness.host import Host, sha256


def assert_problem(reply, status, words=""):
    assert reply.status == status, reply.body
    assert reply.headers["Content-Type"] == "application/problem+json"
    assert reply.json()["status"] == status and words in reply.json()["detail"]


def test_malformed_syncs(project):
    host = Host(project)
    device = host.device
    for body, words in [
        (b"", "not valid JSON"),
        (b"{", "not valid JSON"),
        (b"[]", "JSON object"),
        (b"\xff\xfe{}", "not valid JSON"),
        (b'{"number": 1, "number": 2}', "duplicate"),
        (b'{"x": ' + b"[" * 100000, "depth"),
        ({}, '"number" is missing'),
        ({"number": -1}, '"number"'),
        ({"number": 1.5}, '"number"'),
        ({"number": 1, "held": ["a"]}, "held[0]"),
        ({"number": 1, "held": [1] * 9000}, "the limit is 8192"),
        ({"number": 1, "devices": [7]}, "devices[0]"),
        ({"number": 1, "devices": [device, device]}, "devices[1]"),
        ({"number": 1, "devices": [{**device, "want_seconds": "much"}]}, "want_seconds"),
        ({"number": 1, "reports": [{"task": 1, "outcome": "maybe"}]}, "done, errored, returned"),
        ({"number": 1, "reports": [{"task": 1, "outcome": "done", "digest": "zz"}]}, '"digest"'),
    ]:
        assert_problem(host.call("POST", "/agent/sync", body), 400, words)
    assert host.sync()["last_number"] == 1


def test_oversized_bodies(project):
    host = Host(project)
    assert_problem(host.call("POST", "/agent/sync", b" " * (20 << 20)), 413, "4 MiB")
    assert_problem(host.call("POST", "/agent/sync", iter([b" " * 65536] * 100)), 413, "4 MiB")
    assert_problem(project.call("POST", "/agent/join", {"name": "n" * 5000}, token=None), 413)
    assert_problem(project.call("POST", "/agent/sync", b" " * (3 << 20), token=None), 401)
    with closing(project.connect()) as connection:
        connection.putrequest("POST", "/api/v1/agent/join")
        connection.putheader("Content-Length", str(1 << 60))
        connection.endheaders()
        assert connection.getresponse().status == 413, "refused before any of it is sent"
    assert host.sync()["last_number"] == 1


def test_wrong_paths_and_methods(project):
    assert_problem(project.call("GET", "/nothing"), 404)
    assert_problem(project.call("GET", "/batches/%ff%00x"), 404)
    assert_problem(project.call("GET", "/files/..%2F..%2Flull.db"), 404)
    assert_problem(project.call("GET", "/files/abc"), 400, "SHA-256")
    assert_problem(project.call("GET", "/batches/none/results"), 404, "no batch called none")
    assert_problem(project.call("GET", "/batches/none/results?format=xml"), 400, "ndjson, csv")
    reply = project.call("DELETE", "/batches")
    assert_problem(reply, 405)
    assert reply.headers["Allow"] == "GET"


def test_connections_that_talk_nonsense_or_stall_hold_nobody_up(project):
    stalled = [socket.create_connection(("127.0.0.1", project.port)) for _ in range(20)]
    stalled[0].sendall(b"GET / HTTP/1.0\r\n\r\n")
    stalled[1].sendall(b"\x16\x03\x01")
    with closing(project.connect()) as half:
        half.request("POST", "/api/v1/agent/join", b"{", {"Content-Length": "100"})
        assert project.call("GET", "/project", token=None).json()["role"] is None
    for connection in stalled:
        connection.close()


def test_names_that_are_taken_get_a_number(project):
    names = [
        project.call("POST", "/agent/join", body, token=None).json()["account"]
        for body in ({"name": "Zoë"}, {"name": "Zoë"}, {"name": "ADMIN"}, {})
    ]
    assert names == ["Zoë", "Zoë-3", "ADMIN-4", "volunteer-5"]


@pytest.fixture
def submission(project, bundles):
    bundle = project.publish(bundles("heat"))["bundle"]
    begun = project.call("POST", "/submissions", {"name": "batch", "bundle": bundle}).json()
    return f"/submissions/{begun['submission']}"


def test_a_submission_is_hidden_until_opened_and_may_be_sent_twice(project, submission):
    content = bytes(16384)
    units = [
        {
            "params": {"steps": steps},
            "inputs": {"start": {"size": 16384, "sha256": sha256(content)}},
        }
        for steps in (1, 2)
    ]
    piece = {"first": 1, "units": units}
    assert_problem(project.call("POST", submission + "/units", piece), 400, "has been uploaded")
    assert project.call("PUT", f"/uploads/{sha256(content)}", content).json()["complete"]
    assert [project.call("POST", submission + "/units", piece).json() for _ in "12"] == [
        {"next": 3}
    ] * 2
    assert project.call("GET", "/batches").json()["batches"] == [] and Host(project).lease() is None

    assert_problem(
        project.call("POST", submission + "/units", {**piece, "first": 2}), 409, "other values"
    )
    assert_problem(
        project.call("POST", submission + "/units", {**piece, "first": 9}), 409, "next unit is 3"
    )
    assert_problem(project.call("POST", submission + "/open", {"units": 3}), 409, "2 have come")
    for _ in "12":
        assert (
            project.call("POST", submission + "/open", {"units": 2}).json()["units"]["total"] == 2
        )
    assert_problem(project.call("POST", submission + "/units", piece), 409)


@pytest.mark.parametrize(
    "unit, words",
    [
        (
            {"params": {"size": 8}},
            "unit 1: size is 8, but heat takes a whole number from 16 to 16384",
        ),
        ({"params": {"sise": 16}}, 'no parameter or input "sise"; it takes size, steps, start'),
        ({"parms": {}}, 'unknown key "parms"'),
        ({}, "needs a file for its input start"),
    ],
)
def test_the_server_checks_values_itself(project, submission, unit, words):
    body = json.dumps({"first": 1, "units": [unit]})
    assert_problem(project.call("POST", submission + "/units", body), 400, words)
