"""web/openapi.json against the product. Everything here goes through the API alone, with no `lull`:
only the bundles are built beforehand, and stock minisign signs them."""

import base64
import json
import platform
import re
import struct
import subprocess

import jsonschema
import pytest

from harness import reference
from harness.host import Host, sha256
from harness.openapi import Client, Document
from harness.programs import ROOT, lull, wait_for
from harness.routes import ROLES
from harness.trust import Key, trust_file

WRITTEN = json.loads((ROOT / "web/openapi.json").read_text())
DOCUMENT = Document(WRITTEN)
NEED_A_STORE = {"planUpload", "planOutput"}
PLATE, RESULT = reference.plate(64, 1), reference.plate(64, 2)
GOOD = {"now": RESULT, "summary": struct.pack("<I4xd", 7, 0.5)}
BAD = {**GOOD, "summary": struct.pack("<I4xd", 7, 0.75)}


def test_the_routes_and_their_roles_are_the_servers():
    documented = {
        (operation["method"], re.sub(r"{\w+}", "*", operation["path"])): set(operation["x-roles"])
        for operation in DOCUMENT.operations.values()
    }
    assert documented == ROLES
    assert len(documented) == sum(map(len, WRITTEN["paths"].values()))


def test_every_query_parameter_that_the_server_reads_is_documented():
    source = "".join(path.read_text() for path in (ROOT / "server/api").glob("*.c"))
    read = set(re.findall(r'\(\s*request,\s+"([a-z_]+)"', source))
    documented = {name for op in DOCUMENT.operations.values() for name in DOCUMENT.parameters(op)}
    assert "cursor" in read and read - documented == set()


def test_the_document_is_whole_and_its_examples_fit():
    for schema in WRITTEN["components"]["schemas"].values():
        jsonschema.Draft202012Validator.check_schema(schema)
    for target in set(re.findall(r'"\$ref": "([^"]+)"', json.dumps(WRITTEN))):
        assert DOCUMENT.follow({"$ref": target})
    for operation in DOCUMENT.operations.values():
        assert operation["summary"] and operation["tags"][0] in [t["name"] for t in WRITTEN["tags"]]
        assert ("stranger" in operation["x-roles"]) == ({} in operation.get("security", []))
        in_path = [name for name, p in DOCUMENT.parameters(operation).items() if p["in"] == "path"]
        assert in_path == re.findall(r"{(\w+)}", operation["path"])
        for message in (operation.get("requestBody", {}), *operation["responses"].values()):
            for form in DOCUMENT.follow(message).get("content", {}).values():
                if "example" in form:
                    DOCUMENT.check(form["example"], form["schema"])


def test_an_undocumented_field_is_caught():
    schema, app = {"$ref": "#/components/schemas/Revocation"}, {"revoked": 1, "account": "a"}
    DOCUMENT.check(app, schema)
    for wrong in ({**app, "extra": 1}, {"revoked": 1}, {**app, "revoked": "1"}):
        with pytest.raises(jsonschema.ValidationError):
            DOCUMENT.check(wrong, schema)


class Volunteer(Host):
    """A scripted host whose calls go through the document."""

    def __init__(self, api, name, token=None):
        welcome = api.using(token).join(body={"name": name, "host_name": f"{name}-pc"})
        self.welcome, self.api = welcome, api.using(welcome["token"])
        self.number, self.held, self.manifests = 0, [], {}
        self.device = {"id": "cpu", "kind": "cpu", "model": "scripted", "memory": 1 << 36}
        self.device["machine"] = platform.machine()
        self.sync()

    def sync(self, want=0, reports=(), **more):
        self.number += 1
        self.held = [task for task in self.held if task not in [r["task"] for r in reports]]
        wants = {"want_seconds": 3600, "want_tasks": want, "refused": [], "takes_run": want > 0}
        gpu = {"id": "GPU-1", "kind": "cuda", "model": "L4", "memory": 9, "arch": 89, "driver": 1}
        body = {"number": self.number, "version": "0", "bundle_formats": [1, 2], "programs": True}
        body.update(devices=[{**self.device, **wants}, gpu], held=self.held, reports=[*reports])
        self.reply = self.api.sync(body={**body, **more})
        for task in self.reply["tasks"]:
            self.held.append(task["task"])
            manifest = self.api.getBundlePart(task["bundle"], "manifest.json")
            self.manifests[task["bundle"]] = manifest
        return self.reply

    def compute(self, outputs):
        task = wait_for(self.lease, "a task")
        assert self.api.getFile(task["inputs"]["start"]["sha256"]) == PLATE
        place = (task["task"], "now", sha256(outputs["now"]))
        self.api.putOutput(*place, body=outputs["now"][:100], size=len(outputs["now"]))
        offset = self.api.getOutput(*place)["received"]
        assert self.api.putOutput(*place, body=outputs["now"][offset:], offset=offset)["complete"]
        assert self.send(self.report(task, outputs)) == "accepted"


def upload(api, content):
    if not api.getUpload(sha256(content))["complete"]:
        api.putUpload(sha256(content), body=content[:10], size=len(content))
        assert api.putUpload(sha256(content), body=content[10:], offset=10)["complete"]
    return {"size": len(content), "sha256": sha256(content)}


def publish(api, folder):
    manifest = (folder / "manifest.json").read_text()
    for name in json.loads(manifest)["files"]:
        upload(api, (folder / name).read_bytes())
    body = {"manifest": manifest, "signature": Key(api.project.key.parent, "root").sign(manifest)}
    published = api.publishBundle(body=body, status=201)
    assert not api.publishBundle(body={**body, "only_signature": True}, status=200)["changed"]
    assert api.getBundlePart(published["bundle"], "manifest.json.minisig") == body["signature"]
    return published["bundle"]


def submit(api, name, bundle, *pieces, **terms):
    begun = api.beginSubmission(body={"name": name, "bundle": bundle, "trial": False, **terms})
    first = 1
    for piece in pieces:
        first = api.addUnits(begun["submission"], body={"first": first, **piece})["next"]
    return api.openSubmission(begun["submission"], body={"units": first - 1})


def submit_plates(api, bundle):
    start = {**upload(api, PLATE), "name": "plate.bin"}
    unit = {"params": {"steps": 1}, "inputs": {"start": start}, "labels": {"note": "first"}}
    rows = {"columns": ["steps", "start"], "label_columns": ["note"]}
    rows["rows"] = [[2, start, "second"], ["3", start, None]]
    terms = {"public": True, "quorum": 2, "priority": 1, "credit": 5, "units": 3}
    terms.update(tolerance={"rtol": 1e-6}, label_columns=["note"], if_exists="match")
    batch = submit(api, "plates", bundle, {"units": [unit]}, rows, **terms)
    assert batch["units"]["open"] == 3 and batch["waiting"]["reason"] == "no_host"
    assert submit(api, "plates", bundle, {"units": [unit]}, rows, **terms)["repeated"]
    api.beginSubmission(body={"name": "plates", "bundle": bundle}, status=409)


def compute_plates(api, hosts):
    """The first unit is agreed, the second is disputed and then settled, and the third fails."""
    for host, outputs in zip([hosts[0], hosts[1], *hosts[:3]], [GOOD, GOOD, GOOD, BAD, GOOD]):
        host.compute(outputs)
    for host in hosts:
        if task := host.lease():
            host.send({"task": task["task"], "outcome": "errored", "message": "it broke"})
    wait_for(lambda: api.getBatch("plates")["state"] == "done", "the batch to end")
    assert not hosts[0].api.wait(generation=hosts[0].sync()["generation"], seconds=1)["sync"]


def read_results(api):
    rows = api.getResults("plates")
    assert [row["result"] for row in rows] == [{"hottest": 7, "mean": 0.5}] * 2
    assert len(api.getResults("plates", format="csv", limit=1).splitlines()) == 2
    page = api.getResults("plates", format="json", limit=1)
    assert api.getResults("plates", format="json", after=page["next"])["rows"][0][0] == 2
    chosen = api.getResults("plates", columns=["note", "mean"], where=["steps>1", "mean=0.5"])
    assert chosen == [{"note": "second", "mean": 0.5}]
    assert len(api.getResults("plates", sample=1)) == 1
    api.getResults("plates", where=["stepz>1"], status=400)
    assert len(api.getFeed("plates", format="csv", columns=["unit"], wait=1).splitlines()) == 4
    first, *rest = api.getFeed("plates")
    assert api.getFeed("plates", cursor=first["cursor"], limit=5) == rest
    assert "it broke" in api.getFeed("plates", event="failed", current=True)[0]["reason"]
    assert api.getFeed("plates", where=["steps>99"]) == api.getFeed("plates", event="failed")
    api.getFeed("plates", cursor="1-1", status=410)
    assert api.getResultFile("plates", 1, "now", direct=1) == RESULT
    assert api.getResultFile("plates", 1, "now", Range="bytes=4-", status=206) == RESULT[4:]
    assert api.getResultFile("plates", 1, "now.npy").endswith(RESULT)
    api.getResultFile("plates", 3, "now", status=404)
    assert api.listBatches(public=True, before=1 << 40)["batches"][0]["name"] == "plates"


def read_the_public_pages(api, host):
    assert api.getStats()["units"]["valid"] == 2 and api.getHistory(span="day")["points"]
    assert api.getLeaderboard(after=api.getLeaderboard(limit=1)["next"])["accounts"]
    assert api.getAccount(host.welcome["account_id"])["batches"][0]["name"] == "plates"
    assert len(api.listUnits("plates", after=1, limit=2)["units"]) == 2
    (disputed,) = api.listUnits("plates", state="disputed")["units"]
    assert api.getUnit("plates", disputed["unit"])["disagreements"]
    assert "it broke" in api.getUnit("plates", 3)["reason"]
    api.getBatchBundleFile("plates", "manifest.json")
    api.getBatchBundleFile("plates", "manifest.json.minisig")
    part = api.getBatchBundleFile("plates", "cpu.so", Range="bytes=1-3", direct=0, status=206)
    assert part == b"ELF"


def follow_a_run(api, host, bundle):
    account = api.findTarget(body={"on": host.welcome["account"]})["account"]
    terms = {"quorum": 1, "only": [account], "host": host.welcome["host"]}
    submit(api, "run-1", bundle, {"units": [{}]}, **terms)
    task = host.lease()
    piece = {"task": task["task"], "attempt": 1, "paused": False}
    piece.update(stdout={"offset": 0, "data": "aGk="}, stderr={"offset": 0, "data": ""})
    host.sync(logs=[piece])
    log = api.getRunLog("run-1", version=0, task=task["task"], attempt=1, stdout=1, stderr=0)["log"]
    assert task["run"] and base64.b64decode(log["stdout"]["data"]) == b"i"
    api.cancelBatch("run-1")
    assert host.sync()["cancelled"] == [task["task"]]


def manage_hosts(api, host):
    number, account = host.welcome["host"], host.welcome["account"]
    assert api.listHosts(after=api.listHosts(limit=1)["next"])["hosts"]
    assert api.listHosts(account=account)["hosts"] == [api.getHost(number)]
    api.listHosts(probation=True)
    assert not api.listHosts(online=True, referee=True, name=f"{account}-pc")["hosts"]
    assert api.appointReferee(number)["referee"] and not api.dismissReferee(number)["referee"]
    api.pardonHost(number)
    terms = {"model": "scripted", "host": number, "account": account, "reason": "a test"}
    assert api.addBar(body={"driver": 12040, "dry_run": True})["devices"] == 0
    bar = api.addBar(body=terms)["bar"]
    assert [each["bar"] for each in api.listBars()["bars"]] == [bar] and api.liftBar(bar)["lifted"]


def steer(api):
    assert api.retryBatch("plates")["retried"] == 1
    assert api.pauseBatch("plates")["state"] == "paused"
    assert api.resumeBatch("plates")["state"] == "running"
    assert api.setBatchPriority("plates", body={"priority": -3})["priority"] == -3
    assert not api.makeBatchPrivate("plates")["public"]
    api.using(None).getBatch("plates", status=404)
    assert api.makeBatchPublic("plates")["public"]
    api.deleteBatch("plates", status=409)
    assert api.cancelBatch("plates")["state"] == "cancelled"
    assert api.deleteBatch("plates")["state"] == "deleted"


def manage_access(api, host):
    reader = api.createToken(body={"role": "reader", "all": True, "label": "x", "seconds": 60})
    assert api.using(reader["token"]).getProject()["token_id"] == reader["id"]
    api.using(reader["token"]).getAudit(status=403)
    assert api.listTokens(after=api.listTokens(limit=1)["next"])["tokens"]
    assert len(api.listTokens(account=host.welcome["account"])["tokens"]) == 2
    assert api.revokeToken(reader["id"])["revoked"] == 1
    api.using(reader["token"]).getProject(status=401)
    assert api.revokeTokens(body={"host": host.welcome["host"], "force": False})["revoked"] == 1
    assert api.getAudit(before=api.getAudit(limit=1)["next"])["entries"]
    root = Key(api.project.key.parent, "root")
    signed = {key: text for key, text in trust_file(root, 1).items() if key != "serial"}
    assert api.getTrust()["serial"] == 0
    assert api.publishTrust(body={**signed, "handovers": []})["changed"]
    assert api.getTrust(root="0" * 16)["trust"] == signed["trust"]


@pytest.fixture
def run_bundle(tmp_path):
    (tmp_path / "script").write_text("#!/bin/sh\necho hi")
    app = {"format": 1, "name": "run", "program": "script", "scratch_megabytes": 16}
    (tmp_path / "app.json").write_text(json.dumps(app))
    lull("build", tmp_path, "--out", tmp_path / "bundle")
    return tmp_path / "bundle"


def test_every_operation_answers_as_it_is_documented(project, bundles, run_bundle):
    admin = Client(project)
    assert admin.document.content == DOCUMENT.content
    stranger = admin.using(None)
    owner = admin.using(admin.createToken(body={"role": "submitter", "account": "lab"})["token"])
    invitation = admin.createToken(body={"role": "invite", "uses": 0})["token"]

    bundle = publish(owner, bundles("heat"))
    assert owner.getApp("heat")["bundle"] == bundle
    assert [app["app"] for app in owner.listApps(after="a", limit=5)["apps"]] == ["heat"]
    submit_plates(owner, bundle)
    assert owner.getFile(sha256(PLATE), Range="bytes=0-3", direct=0, status=206) == PLATE[:4]
    owner.planUpload(sha256(RESULT), body={"size": len(RESULT)}, status=409)
    hosts = [Volunteer(admin, f"volunteer{i}", invitation) for i in range(5)]
    compute_plates(owner, hosts)
    read_results(stranger)
    read_the_public_pages(stranger, hosts[0])
    assert all("host" in task for task in admin.getUnit("plates", 1)["tasks"])
    follow_a_run(owner, hosts[4], publish(owner, run_bundle))
    manage_hosts(admin, hosts[1])
    steer(owner)
    manage_access(admin, hosts[0])
    assert stranger.getHealth() and "lull_hosts_online" in admin.getMetrics()

    expected = set()
    for name, operation in DOCUMENT.operations.items():
        successes = [reply for code, reply in operation["responses"].items() if code < "3"]
        kinds = [kind for reply in successes for kind in reply["content"]]
        expected |= {(name, part) for part in (*kinds, *DOCUMENT.parameters(operation))}
    assert {each for each in expected - admin.seen if each[0] not in NEED_A_STORE} == set()


def test_the_manuals_curl_example_submits_a_batch(project, bundles):
    publish(Client(project), bundles("collatz"))
    script = (ROOT / "docs/protocol.md").read_text().split("```sh")[1].split("```")[0]
    script = script.replace("project/", "./").replace("HOST:PORT", f"127.0.0.1:{project.port}")
    said = subprocess.check_output(["sh", "-ec", script], cwd=project.folder, text=True)
    assert said.endswith("unit,start,count,best,delay,total\n")
    assert project.batch("first")["units"]["total"] == 2


def test_files_go_straight_to_a_store_as_documented(make_project, object_store, bundles):
    api = Client(make_project(**object_store.new_bucket()))

    def send(ask, content):
        while not (plan := ask(body={"size": len(content)}))["complete"]:
            (part,) = plan["parts"]
            headers = dict(header.split(": ") for header in plan["headers"])
            assert object_store.follow("PUT", part["url"], content, headers).status == 200

    assert api.getUpload(sha256(PLATE))["direct"]
    send(lambda body: api.planUpload(sha256(PLATE), body=body), PLATE)
    unit = {"inputs": {"start": upload(api, PLATE)}}
    submit(api, "plates", publish(api, bundles("heat")), {"units": [unit]}, quorum=1)
    host = Volunteer(api, "volunteer")
    task = host.lease()["task"]
    send(lambda body: host.api.planOutput(task, "now", sha256(RESULT), body=body), RESULT)
    referral = host.api.getFile(sha256(PLATE), direct=1, status=307)
    assert object_store.follow("GET", referral["url"]).body == PLATE
