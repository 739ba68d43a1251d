"""Who may call each route, and what one account can learn of another's."""

import functools
import hashlib
import itertools
import json
import sqlite3
from contextlib import closing

import pytest

from harness import reference
from harness.crowd import Crowd, metrics, read_reply, request_bytes
from harness.host import Host, sha256
from harness.programs import lull, run, wait_for
from harness.project import Project, link_fields
from harness.routes import ROUTES
from harness.upkeep import faults

STAFF = "admin submitter"
ANYONE = "stranger admin submitter reader monitor invite account host"
OUTPUT = "{task}/outputs/now/{output}"
SHARED = None

# Each route's callers, and what its stars stand for: something of one account's, or SHARED.
EXPECTED = {
    "POST /agent/sync": ("host",),
    "GET /agent/wait": ("host",),
    "POST /agent/join": ("stranger invite account",),
    "GET /agent/tasks/*/outputs/*/*": ("host", "/agent/tasks/" + OUTPUT),
    "PUT /agent/tasks/*/outputs/*/*": ("host", "/agent/tasks/" + OUTPUT),
    "POST /agent/tasks/*/outputs/*/*": ("host", "/agent/tasks/" + OUTPUT),
    "GET /project": (ANYONE,),
    "GET /stats": (ANYONE,),
    "GET /stats/history": (ANYONE,),
    "GET /leaderboard": (ANYONE,),
    "GET /accounts/*": (ANYONE, SHARED),
    "GET /healthz": (ANYONE,),
    "GET /metrics": ("admin monitor",),
    "GET /files/*": (STAFF + " host", "/files/{input}", "/files/{output}"),
    "GET /uploads/*": (STAFF, "/uploads/{input}", "/uploads/{output}", "/uploads/{begun}"),
    "PUT /uploads/*": (STAFF, "/uploads/{input}?offset=1&size=9", "/uploads/{begun}?offset=1"),
    "POST /uploads/*": (STAFF, "/uploads/{input}"),
    "POST /bundles": (STAFF,),
    "GET /bundles/*/*": (STAFF + " reader host", SHARED),
    "GET /trust": (ANYONE,),
    "POST /trust": ("admin",),
    "GET /apps": (STAFF + " reader",),
    "GET /apps/*": (STAFF + " reader", SHARED),
    "POST /submissions": (STAFF,),
    "POST /submissions/*/units": (STAFF, "/submissions/{submission}/units"),
    "POST /submissions/*/open": (STAFF, "/submissions/{submission}/open"),
    "GET /batches": (ANYONE,),
    "GET /batches/*": (ANYONE, "/batches/{batch}"),
    "POST /batches/*/pause": (STAFF, "/batches/{batch}/pause"),
    "POST /batches/*/resume": (STAFF, "/batches/{batch}/resume"),
    "POST /batches/*/cancel": (STAFF, "/batches/{batch}/cancel"),
    "POST /batches/*/retry": (STAFF, "/batches/{batch}/retry"),
    "POST /batches/*/delete": (STAFF, "/batches/{batch}/delete"),
    "POST /batches/*/priority": (STAFF, "/batches/{batch}/priority"),
    "POST /batches/*/public": (STAFF, "/batches/{batch}/public"),
    "POST /batches/*/private": (STAFF, "/batches/{batch}/private"),
    "GET /batches/*/results": (ANYONE, "/batches/{batch}/results"),
    "GET /batches/*/feed": (ANYONE, "/batches/{batch}/feed"),
    "GET /batches/*/bundle/*": (ANYONE, "/batches/{batch}/bundle/manifest.json"),
    "GET /batches/*/units": (ANYONE, "/batches/{batch}/units"),
    "GET /batches/*/units/*": (ANYONE, "/batches/{batch}/units/1"),
    "GET /batches/*/units/*/files/*": (ANYONE, "/batches/{batch}/units/1/files/now"),
    "GET /batches/*/log": (STAFF, "/batches/{batch}/log"),
    "POST /targets": (STAFF,),
    "GET /hosts": ("admin",),
    "GET /hosts/*": ("admin", SHARED),
    "POST /hosts/*/referee": ("admin", SHARED),
    "POST /hosts/*/unreferee": ("admin", SHARED),
    "POST /hosts/*/pardon": ("admin", SHARED),
    "GET /bars": ("admin",),
    "POST /bars": ("admin",),
    "POST /bars/*/lift": ("admin", SHARED),
    "GET /tokens": (STAFF, "/tokens?account={account}"),
    "POST /tokens": (STAFF,),
    "POST /tokens/*/revoke": (STAFF, "/tokens/{token}/revoke"),
    "POST /tokens/revoke": ("admin",),
    "GET /audit": ("admin",),
}
UNAUDITED = {"PUT /uploads/*", "POST /uploads/*", "POST /submissions", "POST /submissions/*/units"}
UNAUDITED |= {"POST /targets"}
NOBODYS = {
    "task": 999,
    "output": "a" * 64,
    "input": "b" * 64,
    "begun": "c" * 64,
    "submission": 999999,
    "batch": "nobodys",
    "account": "nobody",
    "token": "d" * 16,
}
PLATE, RESULT = reference.plate(64, 1), reference.plate(64, 2)
NUMBERS = itertools.count()


class Person:
    """A submitter with an account of their own."""

    def __init__(self, project):
        self.project, self.name = project, f"person{next(NUMBERS)}"
        self.issued = project.issue("submitter", account=self.name)
        self.token = self.issued["token"]

    def call(self, method, path, body=None):
        return self.project.call(method, path, body, token=self.token)

    def lull(self, *args, **options):
        return lull(*args, env={"LULL_LINK": self.project.link_with(self.token)}, **options)

    def submit(self, name, *flags, content=PLATE, quorum=1, **options):
        (path := self.project.home / f"{self.name}.plate").write_bytes(content)
        flags = (f"--set=start={path}", f"--quorum={quorum}", "--no-trial", *flags)
        return self.lull("submit", "heat", "--name", name, *flags, **options)

    def begin(self, name, **choices):
        body = {"name": name, "bundle": self.project.bundle, "quorum": 1, **choices}
        return self.call("POST", "/submissions", body)


def piece_with(content):
    start = {"size": len(content), "sha256": sha256(content)}
    return {"first": 1, "units": [{"inputs": {"start": start}}]}


def refusal(reply):
    assert reply.status >= 400, reply.body
    return reply.status, reply.json()["detail"]


def names(reply):
    return [batch["name"] for batch in reply.json()["batches"]]


def audit(project, query=""):
    return project.call("GET", "/audit" + query).json()["entries"]


@pytest.fixture(scope="module")
def lab(tmp_path_factory, bundles):
    """Alice has the private batch "hers", with a result and with a task that a host holds."""
    project = Project(tmp_path_factory.mktemp("lab"), straggler_seconds=86400)
    project.server.start()
    try:
        alice = project.alice = Person(project)
        done = alice.lull("publish", bundles("heat"), "--key", project.key, "--json")
        project.bundle = json.loads(done.stdout)["bundle"]
        alice.submit("hers", "--sweep=steps=1,2")
        host = project.her_host = Host(project)
        assert host.finish(host.lease(), {"now": RESULT, "summary": bytes(16)}) == "accepted"
        assert alice.call("PUT", f"/uploads/{sha256(b'xy')}?size=2", b"x").status == 200
        project.hers = {
            "task": host.lease()["task"],
            "output": sha256(RESULT),
            "input": sha256(PLATE),
            "begun": sha256(b"xy"),
            "submission": alice.begin("next").json()["submission"],
            "batch": "hers",
            "account": alice.name,
            "token": alice.issued["id"],
        }
        yield project
        assert faults(project.folder) == []
    finally:
        assert not project.close()


def tokens_of_each_role(project):
    """Of an account that has nothing."""
    name = f"person{next(NUMBERS)}"
    tokens = {
        role: project.issue(role, account=name)["token"]
        for role in ("admin", "submitter", "reader", "monitor", "account")
    }
    tokens["invite"] = project.issue("invite", account=name, uses=0)["token"]
    tokens["host"] = Host(project, tokens["account"]).welcome["token"]
    return name, {**tokens, "stranger": None}


def ask(connection, method, path, token, body=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    connection.request(method, "/api/v1" + path, body, headers)
    response = connection.getresponse()
    return response.status, response.read().decode(errors="replace")


def test_every_route_has_an_expectation():
    assert sorted(" ".join(route) for route in ROUTES) == sorted(EXPECTED)
    assert [route for route, row in EXPECTED.items() if "*" in route and len(row) < 2] == []


def test_every_route_admits_only_its_roles_and_no_revoked_token(lab):
    _, tokens = tokens_of_each_role(lab)
    gone, revoked = tokens_of_each_role(lab)
    del revoked["stranger"]
    assert lab.call("POST", "/tokens/revoke", {"account": gone}).json()["revoked"] == len(revoked)
    bad = {"x" * 43: "not know", **dict.fromkeys(revoked.values(), "revoked")}
    with closing(lab.connect()) as connection:
        for route, (roles, *_) in EXPECTED.items():
            method, path = route.replace("*", "0").split()
            body = "{}" if route == "POST /agent/join" else None
            for role, token in tokens.items():
                status, said = ask(connection, method, path, token, body)
                if role in roles.split():
                    assert status in (200, 201, 400, 404), (route, role, said)
                else:
                    assert status == (403 if token else 401), (route, role, said)
            for token, words in bad.items():
                status, said = ask(connection, method, path, token)
                assert status in (401, 429) and words in said, (route, said)


def test_every_route_treats_what_is_another_accounts_as_if_it_were_not_there(lab):
    _, tokens = tokens_of_each_role(lab)
    before = lab.batch("hers")
    with closing(lab.connect()) as connection:
        for route, (roles, *paths) in EXPECTED.items():
            method = route.split()[0]
            body = None if method == "GET" else '{"priority": 1, "units": 1, "size": 16384}'
            for path, role in itertools.product(filter(None, paths), roles.split()):
                if role == "admin":
                    continue
                hers, nobodys = [
                    ask(connection, method, path.format(**ids), tokens[role], body)
                    for ids in (lab.hers, NOBODYS)
                ]
                assert hers == (nobodys[0], nobodys[1].replace("nobodys", "hers")), (route, role)
                assert hers[0] >= 400 or json.loads(hers[1]) == {"received": 0, "complete": False}
            if method == "GET" and paths and paths[0]:
                owner = lab.her_host.welcome["token"] if roles == "host" else lab.alice.token
                assert ask(connection, method, paths[0].format(**lab.hers), owner)[0] == 200, route
    by_the_clock = dict.fromkeys(["units_per_second", "seconds_left"])
    assert lab.batch("hers") | by_the_clock == before | by_the_clock


def test_every_route_that_changes_something_is_audited(lab):
    admin = lab.issue("admin")
    with closing(lab.connect()) as connection:
        for route, (roles, *_) in EXPECTED.items():
            if "admin" not in roles.split():
                continue
            method, path = route.replace("*", "0").split()
            last = audit(lab, "?limit=1")[0]["id"]
            status, _ = ask(connection, method, path, admin["token"], (method != "GET") * "{}")
            new = [e for e in audit(lab, "?limit=2") if e["id"] > last]
            assert [(e["action"], e["status"], e["token"]) for e in new] == (
                []
                if method == "GET" or route in UNAUDITED
                else [(f"{method} {path}", status, admin["id"])]
            )


def test_a_hash_is_no_way_to_another_accounts_file(lab, bundles, tmp_path):
    bob = Person(lab)
    units = f"/submissions/{bob.begin('his').json()['submission']}/units"
    for content in PLATE, RESULT, reference.plate(64, 3):
        assert refusal(bob.call("POST", units, piece_with(content))) == (
            400,
            f"unit 1: no file of 16384 bytes with the SHA-256 {sha256(content)} has been uploaded",
        )

    manifest = json.loads((bundles("heat") / "manifest.json").read_text())
    [name] = manifest["files"]
    manifest["files"][name].update(size=len(PLATE), sha256=sha256(PLATE))
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    (tmp_path / name).write_bytes(PLATE)
    reply = bob.call("POST", "/bundles", {"manifest": json.dumps(manifest), "signature": ""})
    assert refusal(reply) == (400, f"the manifest's {name} has not been uploaded")

    assert bob.call("PUT", f"/uploads/{sha256(PLATE)}", PLATE).json()["complete"]
    assert bob.call("POST", units, piece_with(PLATE)).status == 200
    assert bob.call("GET", f"/files/{sha256(PLATE)}").body == PLATE


def test_a_taken_name_shows_only_that_it_is_taken(lab):
    bob = Person(lab)
    taken = (409, "another account has a batch called hers: choose another name")
    for choices in {}, {"if_exists": "match"}, {"if_exists": "match", "quorum": 3, "units": 7}:
        assert refusal(bob.begin("hers", **choices)) == taken
    for name in "hers", "nobodys":
        assert refusal(bob.begin(name, if_exists="append")) == (
            404,
            f"there is no batch called {name} that this token may see",
        )

    early = f"/submissions/{bob.begin('raced', if_exists='match').json()['submission']}"
    bob.call("PUT", f"/uploads/{sha256(PLATE)}", PLATE)
    assert bob.call("POST", early + "/units", piece_with(PLATE)).status == 200
    Person(lab).submit("raced")
    assert "another account" in refusal(bob.call("POST", early + "/open", {"units": 1}))[1]
    lab.lull("batch", "cancel", "raced")


def test_a_public_batch_needs_no_token_and_is_still_its_owners(lab):
    bob, parts = Person(lab), ("", "/results", "/feed", "/units/1/files/now")

    def statuses():
        return {lab.call("GET", "/batches/hers" + part, token=None).status for part in parts}

    assert statuses() == {404} and lab.batch("hers")["public"] is False
    assert "Anyone may now read" in lab.alice.lull("batch", "public", "hers").stderr
    assert statuses() == {200}
    assert lab.call("GET", "/batches/hers/units/1/files/now", token=None).body == RESULT
    assert "hers" in names(lab.call("GET", "/batches", token=None))
    assert "hers" in names(bob.call("GET", "/batches?public=true"))
    assert names(bob.call("GET", "/batches")) == []
    for reply in (
        bob.call("POST", "/batches/hers/cancel"),
        bob.call("POST", "/batches/hers/private"),
        bob.begin("hers", if_exists="append"),
    ):
        assert refusal(reply) == (403, "hers is another account's batch")
    assert bob.call("GET", f"/files/{sha256(PLATE)}").status == 404, "its inputs are not public"
    lab.alice.lull("batch", "private", "hers")
    assert statuses() == {404} and "hers" not in names(lab.call("GET", "/batches", token=None))


def test_a_reader_sees_one_account_or_all(lab):
    carol = Person(lab)
    carol.submit("carols")
    carol.lull("batch", "cancel", "carols")
    own = carol.lull("token", "create", "reader", "--label", "notebook").stdout.strip()
    every = lab.lull("token", "create", "reader", "--all").stdout.strip()

    def seen(link):
        lull("login", link)
        return {batch["name"] for batch in json.loads(lull("status", "--json").stdout)["batches"]}

    assert seen(own) == {"carols"} and seen(every) >= {"carols", "hers"}
    assert json.loads(lull("results", "hers", "--json", status=1).stdout)["unit"] == 1
    assert "role reader may not" in lull("batch", "pause", "hers", status=1).stderr


def test_a_submitter_has_a_say_only_in_its_own_accounts_lesser_tokens(lab):
    dave = Person(lab)
    greater = [lab.issue(role, account=dave.name) for role in ("admin", "invite", "monitor")]
    greater.append(lab.issue("reader", account=dave.name, all=True))
    for order in (
        *({"role": role} for role in ("admin", "submitter", "monitor", "invite", "account")),
        {"role": "reader", "all": True},
        {"role": "reader", "account": lab.alice.name, "force": True},
        {"role": "reader", "account": "nobody"},
    ):
        assert dave.call("POST", "/tokens", order).status == 403, order
    reader = dave.call("POST", "/tokens", {"role": "reader"}).json()
    listed = json.loads(dave.lull("token", "list", "--json").stdout)["tokens"]
    assert {token["id"] for token in listed} == {dave.issued["id"], reader["id"]}
    assert {dave.call("POST", f"/tokens/{one['id']}/revoke").status for one in greater} == {404}
    dave.lull("token", "revoke", reader["id"])
    assert lab.call("GET", "/batches", token=reader["token"]).status == 401

    guest = lab.issue("submitter", account=dave.name, seconds=3600)
    made = lab.call("POST", "/tokens", {"role": "reader"}, token=guest["token"]).json()
    assert made["expires"] == guest["expires"] is not None


def test_terms_are_shown_compared_and_kept(lab):
    erin, other = Person(lab), Person(lab).name
    only = ("--only", other, "--only", erin.name.upper(), "--only", other)
    assert "quorum of 2 or more" in erin.submit("terms", "--adaptive", status=1).stderr
    erin.submit = functools.partial(erin.submit, quorum=2)
    batch = json.loads(erin.submit("terms", "--adaptive", *only, "--json").stdout)
    terms = {"account": erin.name, "public": False, "adaptive": True, "only": [erin.name, other]}
    assert {key: batch[key] for key in terms} == terms
    assert "Nothing was added" in erin.submit("terms", "--if-new", "--adaptive", *only).stderr
    for flags, words in [
        (("--if-new", *only), "which is adaptive"),
        (("--if-new", "--adaptive"), "some accounts' hosts only"),
        (("--append", "--only", other), "other accounts' hosts"),
        (("--append", "--public"), "which is private"),
        (("--append", "--only", "no one"), "there is no account called no one"),
    ]:
        assert words in erin.submit("terms", *flags, status=1).stderr
    assert "at most 64" in erin.submit("terms", *["--only", other] * 65, status=2).stderr
    assert "the limit is 64" in refusal(erin.begin("many", only=[other] * 65))[1]
    batch = json.loads(erin.submit("terms", "--append", "--set=steps=2", "--json").stdout)
    assert {key: batch[key] for key in terms} == terms and batch["units"]["total"] == 2

    assert "It is public" in erin.submit("shown", "--public").stderr
    assert "is not adaptive" in erin.submit("shown", "--append", "--adaptive", status=1).stderr
    assert lab.call("GET", "/batches/shown", token=None).json()["only"] == []
    [(batch_id,)] = lab.sql("SELECT id FROM batch WHERE name = 'terms' AND opened_ms")
    for name, action in itertools.product(("terms", "shown"), ("cancel", "delete")):
        erin.lull("batch", action, name)
    wait_for(
        lambda: not lab.sql("SELECT 1 FROM batch_account WHERE batch_id = ?", batch_id),
        "a deleted batch's accounts to go",
    )


def test_revoking_a_host_ends_its_wait_and_frees_its_task(lab):
    Person(lab).submit("freed")
    host = Host(lab)
    assert host.lease()["batch"] == "freed"
    with Crowd(lab) as crowd:
        parked, path = crowd.dial(), f"/agent/wait?generation={host.generation}&seconds=240"
        parked.sendall(request_bytes("GET", path, host.welcome["token"]))
        wait_for(lambda: metrics(lab)["lull_agents_waiting"] == 1, "the host to park")
        lab.lull("token", "revoke", "--host", host.welcome["host"])
        status, problem = read_reply(parked)
    assert (status, problem["detail"]) == (401, "that token has been revoked")
    wait_for(lambda: lab.batch("freed")["leased_tasks"] == 0, "its lease to end")
    assert Host(lab, host.welcome["account_token"]).lease()["batch"] == "freed"
    lab.lull("batch", "cancel", "freed")


def test_revoking_stops_a_request_whose_body_is_still_coming(lab):
    for method, path, body in [
        ("POST", "/tokens", {"role": "reader"}),
        ("PUT", f"/uploads/{sha256(b'{}')}", {}),
    ]:
        frank = Person(lab)
        request = request_bytes(method, path, frank.token, body)
        head, _, content = request.partition(b"\r\n\r\n")
        with Crowd(lab) as crowd:
            slow = crowd.dial()
            slow.sendall(head + b"\r\nExpect: 100-continue\r\n\r\n")
            assert slow.recv(1000).startswith(b"HTTP/1.1 100"), "it has been admitted"
            lab.lull("token", "revoke", frank.issued["id"])
            slow.sendall(content)
            assert read_reply(slow)[0] == 401


def test_revoking_cuts_a_download_and_nobody_elses(lab):
    grace, content = Person(lab), bytes(16 << 20)
    assert grace.call("PUT", f"/uploads/{sha256(content)}", content).status == 200
    with Crowd(lab) as crowd:
        streams = [crowd.dial() for _ in range(2)]
        for stream, token in zip(streams, (grace.token, lab.token)):
            request = request_bytes("GET", f"/files/{sha256(content)}", token)
            stream.sendall(request.replace(b"Host:", b"Connection: close\r\nHost:"))
            assert stream.recv(12) == b"HTTP/1.1 200"
        lab.lull("token", "revoke", "--account", grace.name)
        cut, whole = [len(stream.makefile("rb").read()) for stream in streams]
    assert cut < len(content) < whole


def test_revoking_cuts_a_feed(lab):
    heidi = Person(lab)
    heidi.submit("long")
    heidi.lull("batch", "cancel", "long")
    [(batch,)] = lab.sql("SELECT id FROM batch WHERE name = 'long'")
    lab.sql(
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 4000) "
        "INSERT INTO feed (batch_id, seq, stamp, event, unit_id, task_id, reason, at_ms) "
        "SELECT ?1, i, i, 'failed', (?1 << 32) + 1, NULL, ?2, 0 FROM n",
        batch,
        "x" * 4000,
    )
    lab.sql("UPDATE batch SET last_seq = 4000 WHERE id = ?", batch)
    with Crowd(lab) as crowd:
        stream = crowd.dial()
        request = request_bytes("GET", "/batches/long/feed", heidi.token)
        stream.sendall(request.replace(b"Host:", b"Connection: close\r\nHost:"))
        assert stream.recv(12) == b"HTTP/1.1 200"
        lab.lull("token", "revoke", heidi.issued["id"])
        assert stream.makefile("rb").read().count(b'"cursor"') < 4000
    assert len(lab.feed("long")) == 4000
    lab.sql("DELETE FROM feed WHERE batch_id = ?", batch)
    lab.sql("UPDATE batch SET last_seq = 0 WHERE id = ?", batch)


def test_an_account_with_many_hosts_is_listed_and_revoked_whole(lab):
    name = "Zoë & co/?"
    welcome = lab.call("POST", "/agent/join", {"name": name}, token=None).json()
    with closing(sqlite3.connect(lab.folder / "lull.db", timeout=30)) as db, db:
        [(account,)] = db.execute("SELECT id FROM account WHERE name = ?", (name,))
        for number in range(1200):
            host = db.execute(
                "INSERT INTO host (account_id, name, joined_ms) VALUES (?, 'job', 0)", (account,)
            )
            db.execute(
                "INSERT INTO token (sha256, role, account_id, host_id, created_ms) "
                "VALUES (?, 'host', ?, ?, 0)",
                (hashlib.sha256(b"job %d" % number).digest(), account, host.lastrowid),
            )
    listed = json.loads(lab.lull("token", "list", "--account", name, "--json").stdout)["tokens"]
    assert len({token["id"] for token in listed}) == len(listed) == 1202
    assert name not in lab.lull("token", "list").stdout
    said = lab.lull("token", "create", "submitter", "--account", name, status=1).stderr
    assert "volunteer's account" in said
    assert "Revoked 1202 tokens" in lab.lull("token", "revoke", "--account", name).stderr
    for token in welcome["token"], welcome["account_token"], "job 1199":
        assert "revoked" in refusal(lab.call("GET", "/project", token=token))[1]
    again = lab.lull("token", "create", "account", "--account", name, "--force").stdout.strip()
    assert Host(lab, link_fields(again)["token"]).welcome["account"] == name


def test_an_account_has_only_so_many_tokens_and_spent_ones_make_room(lab):
    ivan = Person(lab)
    lab.sql(
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 9999) "
        "INSERT INTO token (sha256, role, account_id, created_ms, expires_ms) "
        "SELECT randomblob(32), 'reader', id, 0, i = 1 FROM n, account WHERE name = ?",
        ivan.name,
    )
    assert ivan.call("POST", "/tokens", {"role": "reader"}).status == 201
    assert "10000 tokens" in refusal(ivan.call("POST", "/tokens", {"role": "reader"}))[1]


def test_the_audit_log_says_who_did_what_and_keeps_no_secret(lab):
    judy = lab.issue("admin", account="judy")
    order = {"role": "monitor"}
    made = lab.call("POST", "/tokens", order, judy["token"], source="127.0.0.7").json()
    assert lab.call("POST", f"/tokens/{made['token']}/revoke", token=judy["token"]).status == 400
    lab.call("POST", "/batches/%1b[2J/priority", {"priority": 3}, judy["token"])
    page = json.loads(lab.lull("audit", "--limit", 2, "--json").stdout)
    assert [(e["action"], e["detail"], e["status"]) for e in page["entries"]] == [
        ("POST /batches/ [2J/priority", "priority 3", 404),
        ("POST /tokens/(a token)/revoke", "", 400),
    ]
    line = lab.lull("audit", "--limit", 1, "--before", page["next"]).stdout
    assert line.endswith(
        f"Z  judy (admin {judy['id']}, from 127.0.0.7)  POST /tokens: "
        f"monitor, token {made['id']}, account judy  [done]\n"
    )
    assert [(e["role"], e["detail"]) for e in audit(lab, "?before=4&limit=2")] == [
        ("submitter", "hers, 2 units of heat"),
        ("submitter", f"heat, bundle {lab.bundle}"),
    ]
    for statement in (
        "DELETE FROM audit",
        "UPDATE audit SET account = 'x'",
        "UPDATE audit SET status = 200",
    ):
        with pytest.raises(sqlite3.IntegrityError, match="only added to"):
            lab.sql(statement)
    stored = b"".join(path.read_bytes() for path in lab.folder.glob("lull.db*"))
    assert not any(token.encode() in stored for token in (lab.token, judy["token"], made["token"]))


def test_an_action_that_cannot_be_recorded_is_not_done(lab):
    lab.sql("CREATE TRIGGER jam BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'jammed'); END")
    status = lab.call("POST", "/batches/hers/pause").status
    lab.sql("DROP TRIGGER jam")
    assert (status, lab.batch("hers")["state"]) == (500, "running")


def test_wrong_orders_name_their_cause(lab):
    for order, words in [
        ({"role": "none"}, "admin, submitter, reader"),
        ({"role": "host"}, "by joining"),
        ({"role": "submitter", "all": True}, "only for a reader"),
        ({"role": "reader", "uses": 1}, "only for an invitation"),
        ({"role": "reader", "seconds": -1}, '"seconds"'),
        ({"role": "reader", "label": "x" * 128}, "127 bytes"),
        ({"role": "reader", "account": "a b"}, "a new account's name"),
    ]:
        status, detail = refusal(lab.call("POST", "/tokens", order))
        assert status == 400 and words in detail
    for args, words in [
        (["create"], "admin, submitter"),
        (["create", "submitter"], "--account NAME"),
        (["create", "admin", "--all"], "only for a reader"),
        (["list", "--days", 1], "does not take --days"),
        (["revoke"], "one of ID"),
        (["revoke", "../batches/hers"], "16 hexadecimal digits"),
    ]:
        assert words in lab.lull("token", *args, status=2).stderr


def test_the_last_admin_is_not_revoked_unknowingly(project):
    own = project.call("GET", "/project").json()["token_id"]
    project.lull("token", "create", "admin", "--account", "passing", "--days", 1)
    for target in [own], ["--account", "admin"]:
        said = project.lull("token", "revoke", *target, status=1).stderr
        assert "lull-server link DIR --admin NAME" in said
    project.lull("token", "revoke", own, "--force")
    assert "revoked" in project.lull("status", status=1).stderr
    link = run("lull-server", "link", project.folder, "--admin", "admin").stdout.strip()
    assert "passing" in project.lull("token", "list", env={"LULL_LINK": link}).stdout
