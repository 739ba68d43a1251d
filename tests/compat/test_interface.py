"""A program that was written against a set's version keeps working: agents, clients and scripts."""

import json
import re
import time
from contextlib import closing

import pytest

from harness import interface
from harness.compat import SETS, cpu_agent, lacking, read_set, sets_with
from harness.exchanges import Playback, pack_reply, unpack
from harness.programs import ROOT, wait_for

# The server makes these anew each time, and later requests name them.
MADE = ("token", "task", "submission", "generation", "cursor")
# These follow from the work alone, so their values must be the same too.
EXACT = re.compile(r"/results|/files/|/bundles?/")
PATIENCE_SECONDS = 30


@pytest.fixture(scope="module")
def present():
    document = json.loads((ROOT / "web/openapi.json").read_text())
    return interface.commands() | interface.settings() | interface.operations(document)


@pytest.mark.parametrize("listed", sets_with("interface.txt"))
def test_every_command_flag_setting_route_and_field_is_still_there(present, listed):
    promised = interface.read(SETS / listed / "interface.txt")
    gone = {
        heading: set(words) - set(present.get(heading, [])) for heading, words in promised.items()
    }
    assert {heading: words for heading, words in gone.items() if words} == {}
    assert set(promised) <= set(present)


def shape(value, path=""):
    """Each field's path and type. A list's items may come in any order, and a null become more."""
    if isinstance(value, dict):
        return set().union(*(shape(part, f"{path}.{key}") for key, part in value.items()), [path])
    if isinstance(value, list):
        return set().union(*(shape(part, f"{path}[]") for part in value), [path])
    kind = float if type(value) is int else type(value)
    return {path} if value is None else {path, f"{path}: {kind.__name__}"}


def learn(old, new, renamed, key=None):
    if isinstance(old, dict):
        for key in old.keys() & new.keys():
            learn(old[key], new[key], renamed, key)
    elif isinstance(old, list):
        for pair in zip(old, new):
            learn(*pair, renamed)
    elif key in MADE and len(str(old)) > 8:
        renamed[str(old)] = str(new)


def play(project, exchange, renamed):
    """Gives what the reply lacks."""
    text = json.dumps(exchange)
    one = json.loads(re.sub(r"[\w-]{9,}", lambda word: renamed.get(word[0], word[0]), text))
    path = re.sub(r"^(/agent/wait.*seconds=)\d+", r"\g<1>1", one["path"])
    reply = project.call(one["method"], path, unpack(one["request"]) or None, None, one["headers"])
    assert reply.status == one["status"], (path, reply.body)
    assert reply.headers["Content-Type"] == one["reply_headers"].get("Content-Type"), path
    assert set(one["reply_headers"]) <= set(reply.headers), path
    old, new = exchange["reply"], pack_reply(path, reply.headers, reply.body)
    is_exact = EXACT.search(path) and "ndjson" not in old
    found = lacking(old, new) if is_exact else sorted(shape(old) - shape(new))
    if path == "/agent/sync" and not found:
        found = lacking(one["reply"]["json"]["answers"], new["json"]["answers"])
    if not found:
        learn(old, new, renamed)
    return found


def test_the_server_answers_recorded_requests_with_at_least_the_same_fields(name, stored):
    stored.server.start()
    renamed = {}
    for exchange in read_set(name, "exchanges.json"):
        deadline = time.monotonic() + PATIENCE_SECONDS
        # What a request began may be finished after its reply.
        while found := play(stored, exchange, renamed):
            assert exchange["method"] == "GET" and time.monotonic() < deadline, (
                exchange["path"],
                found,
            )
            time.sleep(0.05)


def test_the_agent_acts_on_recorded_replies(name, stored, x86_64):
    exchanges = read_set(name, "exchanges.json")
    syncs = [one["request"]["json"] for one in exchanges if one["path"] == "/agent/sync"]
    report = [report for sync in syncs for report in sync["reports"]][-1]
    [upload] = [
        unpack(one["request"])
        for one in exchanges
        if one["method"] == "PUT" and one["path"].startswith("/agent/")
    ]
    agent = cpu_agent(stored.home / "fresh")
    with closing(Playback(stored, exchanges)) as played:
        agent.command_line("join", played.link(stored.join_link), "--allow=cpu")
        stored.agents.append(agent.start())
        wait_for(lambda: agent.status()["projects"][0]["tasks_contributed"], "the answer to count")
        assert not agent.stop() and not agent.files("outbox")
    del report["run_ms"]
    assert lacking(report, played.reports[0]) == []
    assert played.uploads == [upload] and played.unknown == []
