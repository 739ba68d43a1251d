"""A server that has been taken over cannot make an agent run anything, nor fill its machine."""

import json
import os
import select
import signal
import socket
import time
from types import SimpleNamespace

import pytest

from harness import work
from harness.host import sha256
from harness.programs import lull, run, wait_for
from harness.project import Agent, link_fields
from harness.taken_over import FLOOD_BYTES, TakenOver
from harness.trust import Key, in_seconds, trust_file

ENDLESS = 1 << 47  # numbers for collatz


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    keys = SimpleNamespace(**{name: Key(folder, name) for name in ("root", "ada", "thief")})
    keys.server = folder / "server"
    url = "https://127.0.0.1:1"
    run("lull-server", "init", keys.server, "--root-key", keys.root.public, "--url", url)
    return keys


@pytest.fixture
def server(keys, bundles):
    server = TakenOver(keys.server, (keys.server / "join.link").read_text().strip())
    server.hold(bundles("collatz"), keys.root)
    yield server
    server.close()


@pytest.fixture
def agent(server, tmp_path):
    agent = Agent(tmp_path / "agent", "--always", "--cpu", "1")
    agent.env["CUDA_VISIBLE_DEVICES"] = ""
    agent.command_line("join", server.link, "--allow", "cpu")
    agent.configure(disk_megabytes=8, disk_free_megabytes=0)
    yield agent
    server.overrides.clear()
    assert agent.stop() is None


def seen(agent):
    return agent.ask(command="status")["projects"][0]


def await_problem(agent, cause):
    wait_for(lambda: cause in (seen(agent)["problem"] or ""), f"the problem {cause}", 20)


def await_serial(agent, serial):
    wait_for(lambda: seen(agent)["trust"]["serial"] == serial, "the agent to take a trust file", 20)


def await_report(server):
    return wait_for(lambda: server.reports, "a report", 20).pop()


def await_offers_dropped(server):
    wait_for(lambda: not server.offers, "the task to be sent")
    count = len(server.syncs)
    wait_for(lambda: len(server.syncs) > count + 1, "more syncs")
    assert server.syncs[-1]["held"] == []


def assert_nothing_ran(agent, server):
    assert agent.runners() == [] and ": running " not in agent.log()
    assert all(report["outcome"] == "returned" for report in server.reports)
    assert sum(path.stat().st_size for path in agent.folder.rglob("*")) < 8 << 20


def test_a_server_that_behaves_is_worked_for_and_its_words_stay_text(server, agent, keys, bundles):
    server.hold(bundles("collatz"), keys.ada)
    server.trust = trust_file(keys.root, 1, publishers=[keys.ada.publisher("collatz")])
    server.extra = {"credit": 1234.5, "notice": "on \x1b[2Jprobation\n%s" + "é" * 600}
    server.offer(count=30)
    agent.start()
    assert await_report(server)["outcome"] == "done"
    assert ("trust", None) in server.asked, "and that request carries no token"

    shown, project = agent.command_line("status").stdout, agent.status()["projects"][0]
    assert "credit: 1234.5." in shown and "says: on  [2Jprobation %sé" in shown
    assert project["credit"] == 1234.5 and len(project["notice"].encode()) == 511

    server.overrides["sync"] = lambda call: call.reply({"detail": "unknown token"}, 401)
    await_problem(agent, "revoked the host")
    slow = {"Retry-After": 120}
    server.overrides["join"] = lambda call: call.reply({"detail": "too many"}, 429, **slow)
    refused = run("lull-agent", "--dir", agent.root / "other", "join", server.link, status=1)
    assert "too many. Nothing was joined: try again in 2 min" in refused.stderr


def unsigned(server, keys):
    server.signature = ""


def signed_by_a_stranger(server, keys):
    server.signature = keys.thief.sign(server.manifest)


def swapped(server, keys):
    return {"bundle": sha256(b"another")}


def revoked(server, keys):
    server.trust = trust_file(keys.root, 1, revoked_bundles=[sha256(server.manifest.encode())])


def signed_by_a_revoked_key(server, keys):
    server.trust = trust_file(keys.root, 1, revoked_keys=[keys.ada.text])
    server.signature = keys.ada.sign(server.manifest)


def signed_for_another_app(server, keys):
    server.trust = trust_file(keys.root, 1, publishers=[keys.ada.publisher("ising", "collat")])
    server.signature = keys.ada.sign(server.manifest)


def signed_by_the_former_root(server, keys):
    server.trust = trust_file(keys.root, 1, successor=keys.ada)


def a_trust_file_as_the_manifest(server, keys):
    signed = trust_file(keys.root, 1)
    server.manifest, server.signature = signed["trust"], signed["signature"]


def a_value_out_of_range(server, keys):
    return {"start": 0}


def a_path_in_a_files_name(server, keys):
    server.manifest = server.manifest.replace('"cpu.so"', '"../../../cpu.so"')
    server.signature = keys.root.sign(server.manifest)


@pytest.mark.parametrize(
    "tamper, cause",
    [
        (unsigned, "damaged or truncated"),
        (signed_by_a_stranger, "signed by another key"),
        (swapped, "the manifest of another bundle"),
        (revoked, "it is revoked"),
        (signed_by_a_revoked_key, "which is revoked"),
        (signed_for_another_app, "may not sign that app"),
        (signed_by_the_former_root, "signed by another key"),
        (a_trust_file_as_the_manifest, "lull-bundle"),
        (a_value_out_of_range, "start is 0"),
        (a_path_in_a_files_name, 'cannot hold a file called "../'),
    ],
)
def test_a_task_that_is_not_vouched_for_goes_back(server, agent, keys, tamper, cause):
    server.offer(**tamper(server, keys) or {})
    agent.start()
    report = await_report(server)
    assert report["outcome"] == "returned" and cause in report["message"]
    assert_nothing_ran(agent, server)
    assert "files" not in dict(server.asked)


def without(key, signed):
    return {name: value for name, value in signed.items() if name != key}


def edited(signed, old, new):
    return {**signed, "trust": signed["trust"].replace(old, new)}


BAD_TRUST = {
    "forged successor": (
        lambda k, s: trust_file(k.root, 1, signer=k.thief, successor=k.thief),
        "signed by another key",
    ),
    "successor put in": (
        lambda k, s: edited(trust_file(k.root, 1, successor=k.ada), k.ada.text, k.thief.text),
        "changed after it was signed",
    ),
    "successor that has not signed": (
        lambda k, s: without("successor_signature", trust_file(k.root, 1, successor=k.thief)),
        "lacks the signature of its successor",
    ),
    "manifest": (
        lambda k, s: {"serial": 1, "trust": s.manifest, "signature": k.root.sign(s.manifest)},
        "lull-trust",
    ),
    "unknown key": (lambda k, s: trust_file(k.root, 1, quorum=2), 'unknown key "quorum"'),
    "later format": (lambda k, s: trust_file(k.root, 1, format=2), "upgrade lull"),
    "expired": (
        lambda k, s: trust_file(k.root, 1, expires=in_seconds(-1)),
        "This machine's clock says",
    ),
}


@pytest.mark.parametrize("make, cause", BAD_TRUST.values(), ids=BAD_TRUST)
def test_no_work_is_taken_under_a_bad_trust_file(server, agent, keys, make, cause):
    server.trust = make(keys, server)
    server.offer()
    agent.start()
    await_problem(agent, cause)
    wait_for(lambda: len(server.syncs) > 1, "another sync")
    assert server.syncs[1]["held"] == [] and server.syncs[1]["devices"][0]["want_tasks"] == 0
    assert_nothing_ran(agent, server)

    server.trust = trust_file(keys.root, 2)
    await_serial(agent, 2)
    server.offer(count=30)
    assert await_report(server)["outcome"] == "done", "a good one ends that"


def test_an_older_trust_file_is_never_taken_even_after_a_crash(server, agent, keys):
    server.trust = trust_file(keys.root, 7, revoked_bundles=[sha256(server.manifest.encode())])
    agent.start()
    await_serial(agent, 7)
    agent.kill()

    server.trust = {**trust_file(keys.root, 6), "serial": 8}
    agent.start()
    await_problem(agent, "a serial never goes back")
    server.trust = {"serial": 0}
    wait_for(lambda: not seen(agent)["problem"], "the server to stop claiming more")
    server.offer()
    assert "it is revoked" in await_report(server)["message"]

    agent.kill()
    [kept] = agent.files("trust")
    newer = kept.read_text().replace('"format": 1\n', '"format": 2\n')
    kept.write_text(newer)
    server.trust = trust_file(keys.root, 6)
    server.offer()
    agent.start()
    await_offers_dropped(server)
    assert "upgrade lull" in seen(agent)["problem"] and kept.read_text() == newer
    assert_nothing_ran(agent, server)


def test_the_links_serial_is_the_floor(server, agent, keys):
    agent.command_line("join", server.link.replace("serial=0", "serial=3"))
    server.trust = trust_file(keys.root, 2)
    server.offer()
    agent.start()
    await_offers_dropped(server)
    assert "has not given trust file 3" in seen(agent)["problem"]
    assert_nothing_ran(agent, server)


def test_a_revocation_ends_running_queued_and_saved_work_unbidden(server, agent, keys):
    server.offer(count=ENDLESS)
    server.offer(count=ENDLESS)
    agent.start()
    # Under a second of work is not written to disk, and this time counts as work.
    work.await_pulses(agent)
    [runner] = agent.runners()
    os.kill(runner, signal.SIGSTOP)
    time.sleep(1)
    os.kill(runner, signal.SIGCONT)
    assert agent.stop() is None and agent.files("checkpoints")
    server.offer(count=ENDLESS)
    agent.start()
    work.await_state(agent, "computing")
    wait_for(lambda: seen(agent)["tasks_held"] == 2, "a task to be queued")

    revoked(server, keys)
    wait_for(lambda: seen(agent)["tasks_held"] == 0 and not agent.runners(), "the work to end", 20)
    assert agent.files("checkpoints") == [] and "because it is revoked" in agent.log()


def test_work_ends_at_the_expiry_although_the_server_has_gone_silent(server, agent, keys):
    server.offer(count=ENDLESS)
    agent.start()
    work.await_state(agent, "computing")
    server.trust = trust_file(keys.root, 1, expires=in_seconds(2))

    def give_and_stall(call):
        server.overrides["sync"] = server.stall
        call.reply(server.trust)

    server.overrides["trust"] = give_and_stall
    # Asking the agent would make it look at the time.
    wait_for(lambda: not agent.runners(), "the runner to go", 20)
    assert "trust file expired" in agent.log()
    wait_for(lambda: seen(agent)["tasks_held"] == 0, "the task to be dropped")


FLOODS = {
    **{kind: (kind, {}) for kind in ("files", "manifest.json", "manifest.json.minisig")},
    **{kind: (kind, {}) for kind in ("trust", "sync", "wait")},
    "problem": ("sync", {"start": b"HTTP/1.1 500 No\r\n\r\n"}),
    "headers": ("sync", {"start": b"HTTP/1.1 200 OK\r\n", "piece": b"A: " + b"b" * 9999 + b"\r\n"}),
}


@pytest.mark.parametrize("kind, how", FLOODS.values(), ids=FLOODS)
def test_an_endless_reply_is_cut_off(server, agent, keys, kind, how):
    server.trust = trust_file(keys.root, 1)
    server.overrides[kind] = lambda call: call.flood(**how)
    if kind != "wait":
        server.offer()
    agent.start()
    assert wait_for(lambda: server.floods, "the flood to end")[0] < FLOOD_BYTES / 4
    assert_nothing_ran(agent, server)


def test_tasks_that_are_padded_do_not_fill_the_memory(server, agent):
    def pad(call):
        server.offers = [{**server.lease(), "padding": "x" * (3 << 20)}]
        server.extra = {"renew_ms": 0, "more": True}
        server.sync(call)

    server.overrides.update({"sync": pad, "manifest.json": server.stall})
    agent.start()
    wait_for(lambda: len(server.syncs) > 25, "many syncs")
    assert 0 < seen(agent)["tasks_held"] <= 21, "which is 64 MiB"

    server.overrides["sync"] = lambda call: call.reply({"padding": [{}] * 200000})
    await_problem(agent, "more than the limit of 250000 values")


def test_inputs_of_tasks_that_come_and_go_stay_within_the_quota(server, agent, keys, bundles):
    server.hold(bundles("heat"), keys.root)
    sizes = []

    def send_most(call):
        sizes.append(sum(path.stat().st_size for path in agent.files("cache")))
        call.close_connection = True
        call.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9999999\r\n\r\n" + bytes(900000))

    def replace_tasks(call):
        names = (sha256(b"%d" % (server.task_count + i)) for i in range(3))
        server.offers = [
            server.lease(size=496, inputs={"start": {"size": 4 * 496**2, "sha256": name}})
            for name in names
        ]
        server.extra = {"cancelled": call.body["held"]}
        server.sync(call)

    def serve(call):
        is_input = call.path.split("/")[4][:64] not in server.files
        (send_most if is_input else server.usual["files"])(call)

    server.overrides.update(sync=replace_tasks, files=serve)
    agent.start()
    wait_for(lambda: len(sizes) > 12 or server.reports, "many downloads")
    assert server.reports == [] and 2 << 20 < max(sizes) <= 8 << 20


@pytest.mark.parametrize("scheme", ["file", "http"])
def test_a_redirect_to_another_scheme_is_not_followed(server, agent, bundles, scheme):
    with socket.create_server(("127.0.0.1", 0)) as plain:
        url = {
            "file": (bundles("collatz") / "cpu.so").as_uri(),
            "http": f"http://127.0.0.1:{plain.getsockname()[1]}/cpu.so",
        }[scheme]
        referral = {"url": url, "detail": "go there"}
        server.overrides["files"] = lambda call: call.reply(referral, 307, Location=url)
        server.offer()
        agent.start()
        assert await_report(server)["outcome"] == "returned"
        assert "files" in dict(server.asked) and select.select([plain], [], [], 0)[0] == []
    assert_nothing_ran(agent, server)


def test_a_key_that_is_not_pinned_is_asked_only_for_a_trust_file(server, keys, tmp_path):
    pin = link_fields(server.link)["pin"]
    link = server.link.replace(pin, f"{'A' * 43},token={'A' * 43}")
    server.trust = trust_file(keys.root, 1, signer=keys.thief, tls_pins=[pin])
    joined = run("lull-agent", "--dir", tmp_path / "agent", "join", link, status=1)
    assert "does not match the pin" in joined.stderr and server.asked == [("trust", None)]


def test_lull_signs_nothing_on_the_servers_word(server, keys, bundles, tmp_path):
    def draft(*args, status=0):
        env = {"LULL_LINK": server.link, "XDG_CONFIG_HOME": str(tmp_path)}
        return lull("trust", *args, "--key", keys.root.secret, env=env, status=status).stderr

    publishers = [keys.thief.publisher("collatz")]
    server.trust = trust_file(keys.root, 1, signer=keys.thief, publishers=publishers)
    assert "signed by another key" in draft("renew", "--out", tmp_path / "a", status=1)
    assert not (tmp_path / "a").exists()

    server.trust = trust_file(keys.root, 5, revoked_keys=[keys.thief.text])
    draft("renew", "--out", tmp_path / "a")
    server.trust = trust_file(keys.root, 4, publishers=publishers)
    assert "the server lacks trust file 5" in draft("renew", "--out", tmp_path / "b")
    written = json.loads((tmp_path / "b/trust.json").read_text())
    assert written["serial"] == 6 and written["revoked_keys"] and "publishers" not in written

    server.hold(bundles("collatz"), keys.thief)
    again = ["sign-again", sha256(server.manifest.encode())]
    assert "on the server's word alone" in draft(*again, status=2)
    assert "signed by another key" in draft(*again, "--signed-by", keys.ada.public, status=1)
    assert "proves nothing" in draft(*again, "--signed-by", keys.thief.public, status=1)
    assert "bundles" not in dict(server.asked)
