"""What users and servers write never steers a terminal, reorders a line, or forges one."""

import os
import pty
import re
import subprocess
from contextlib import suppress
from urllib.parse import quote

import pytest

from harness.host import Host, collatz_record
from harness.programs import BIN, lull, wait_for
from harness.project import Agent, Project
from harness.taken_over import TakenOver

HOSTILE = "Zoë\x1b]0;t\x07\x9b2J\u202e\u200f\x7f\nFORGED"
CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069]")
OWN_SEQUENCES = re.compile(r"\x1b\[[0-9;]*[mK]|\r")


def assert_is_text(shown):
    assert "Zoë" in shown, "the text is not there at all"
    assert not CONTROLS.search(shown) and "\nFORGED" not in shown, shown


def at_a_terminal(*args, env):
    ours, theirs = pty.openpty()
    env, shown = {**os.environ, "COLUMNS": "400", **env}, b""
    with subprocess.Popen([BIN / "lull", *args], stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while piece := terminal.read(65536):
                shown += piece
    return OWN_SEQUENCES.sub("", shown.decode())


@pytest.fixture(scope="module")
def lab(tmp_path_factory, bundles):
    """Each text that a user can choose is HOSTILE. One unit is valid, and the other has failed."""
    lab = Project(tmp_path_factory.mktemp("text") / "lab")
    lab.server.start()
    terms = {"name": "batch", "quorum": 1, "trial": False}
    begun = lab.call("POST", "/submissions", {**terms, **lab.publish(bundles("collatz"))}).json()
    path = f"/submissions/{begun['submission']}"
    lab.call("POST", f"{path}/units", {"first": 1, "units": [{"labels": {"note": HOSTILE}}] * 2})
    assert lab.call("POST", f"{path}/open", {"units": 2}).status == 200
    for _ in range(8):
        host = Host(lab, model=HOSTILE)
        names = {"name": HOSTILE, "host_name": f"pc {HOSTILE}"}
        host.welcome = lab.call("POST", "/agent/join", names, token=None).json()
        host.sync(version=HOSTILE)
        if not lab.batch()["units"]["valid"]:
            host.finish(host.lease(), collatz_record(1, 2, 3))
        elif task := host.lease():
            host.send({"task": task["task"], "outcome": "errored", "message": HOSTILE})
    assert lab.batch()["units"]["failed"] == 1
    lab.issue("reader", label=HOSTILE)
    lab.call("POST", "/bars", {"driver": 12000, "reason": HOSTILE})
    lab.call("POST", f"/batches/{quote(HOSTILE)}/pause")
    yield lab
    assert not lab.close()


@pytest.mark.parametrize(
    "command",
    [
        "status batch",
        "status batch --json",
        "results batch",
        "results batch --follow",
        "results batch --format ndjson",
        "status",
        "hosts",
        "hosts --json",
        "hosts show 2",
        "hosts bars",
        "token list",
        "audit",
    ],
)
def test_lull_shows_it_as_text(lab, command):
    assert_is_text(at_a_terminal(*command.split(), env={"LULL_LINK": lab.admin_link}))


def test_csv_keeps_only_a_labels_line_break_and_that_within_quotes(lab):
    shown = at_a_terminal("results", "batch", "--format=csv", env={"LULL_LINK": lab.admin_link})
    assert_is_text(re.sub('("Zoë[^"]*)\n(FORGED")', r"\1\2", shown))


def test_the_servers_log_has_only_its_own_lines(lab):
    lab.call("GET", f"/{quote(HOSTILE)}?{quote(HOSTILE)}", headers={"X-Forwarded-For": "\x1b[2J"})
    lines = lab.server.log().removesuffix("\n").split("\n")
    assert all(re.match(r"\d{4}-\d\d-\d\dT", line) and not CONTROLS.search(line) for line in lines)


def test_what_a_server_says_stays_text_in_lull_and_the_agent(lab, tmp_path):
    server = TakenOver(lab.folder, lab.join_link)
    welcome = {"project": HOSTILE, "account": HOSTILE, "host": 1, "token": "A" * 43}
    server.overrides["join"] = lambda call: call.reply(welcome)
    server.usual["batches"] = server.usual["sync"] = lambda c: c.reply({"detail": HOSTILE}, 400)
    agent = Agent(tmp_path / "agent", "--always", "--cpu", "1")
    try:
        admin_link = f"{server.link.partition('#')[0]}#{lab.admin_link.partition('#')[2]}"
        assert_is_text(lull("status", env={"LULL_LINK": admin_link}, status=1).stderr)
        assert_is_text(agent.command_line("join", server.link, "--allow", "cpu").stderr)
        agent.start()
        assert_is_text(wait_for(lambda: agent.status()["projects"][0]["problem"], "a refusal"))
        for args in (["status"], ["status", "--json"], ["doctor"]):
            assert_is_text(agent.command_line(*args, status=None).stdout)
    finally:
        assert agent.stop() is None
        server.close()
    assert_is_text(agent.log())
