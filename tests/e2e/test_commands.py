"""Command lines and settings files, as people type them."""

import json
import re

import pytest

from harness.programs import lull, run


def submitted(project):
    return [
        json.loads(spec)["params"]
        for (spec,) in project.sql(
            "SELECT spec FROM unit JOIN batch ON batch.id = unit.id >> 32 "
            "WHERE opened_ms ORDER BY unit.id"
        )
    ]


def test_sweeps_are_decimal_include_their_last_and_multiply(project, bundles):
    project.publish(bundles("tour"))
    project.submit(
        "tour", "--sweep", "scale=0.1..0.3:0.1", "--sweep", "byte= -1, 0x10", "--set", "n=1_000"
    )
    assert [(unit["scale"], unit["byte"], unit["n"]) for unit in submitted(project)] == [
        (scale, byte, 1000) for scale in (0.1, 0.2, 0.3) for byte in (-1, 16)
    ]


def test_a_large_submission_goes_in_pieces(project, bundles):
    project.publish(bundles("collatz"))
    project.submit("collatz", "--sweep", "start=4500..1:-1")
    assert [unit["start"] for unit in submitted(project)] == list(range(4500, 0, -1))


def test_a_wrong_submission_names_its_cause_and_submits_nothing(project, bundles):
    project.publish(bundles("collatz"))
    for args, status, message in [
        (
            ["--set", "start=0"],
            1,
            "start is 0, but collatz takes a whole number from 1 to 18446744073709551615",
        ),
        (["--set", "start=1,000"], 1, "start is 1,000"),
        (["--set", f"start={2**64 - 1}", "--set", "count=2"], 1, "collatz requires count - 1 <="),
        (["--set", "start"], 2, "the form NAME=VALUE"),
        (["--set", "start=1", "--sweep", "start=1,2"], 1, "start is given twice"),
        (["--sweep", "start=1..2:0.5"], 1, "unit 2: start is 1.5"),
        (["--sweep", "start=1,000,000"], 1, "commas separate the values"),
        (["--sweep", "start=9..1"], 1, "never get from 9 to 1"),
        (["--sweep", "start=1..9:0"], 1, "the step cannot be 0"),
        (["--sweep", "start=1..1e15"], 1, "the limit of 100000000 units"),
        (["--sweep", "start=1..3000", "--sweep", "count=1,0,1"], 1, "unit 2: count is 0"),
        (["--range", "start=1..9:3"], 2, "START,COUNT=FIRST..LAST:SIZE"),
        (["--range", "start,count=1..9:1.5"], 1, "1.5 is not a whole number"),
        (["--quorum", "9"], 2, "from 1 to 8"),
    ]:
        stderr = project.submit("collatz", *args, status=status).stderr
        assert message in stderr and "Nothing was submitted" in stderr
    assert "no app called other" in project.submit("other", status=1).stderr
    assert "cannot be the name of a batch" in project.submit("collatz", name="a b", status=1).stderr
    assert submitted(project) == []

    project.submit("collatz")
    assert "already a batch called batch" in project.submit("collatz", status=1).stderr
    assert "incomplete: 0 of 1 unit valid" in project.lull("results", "batch", status=1).stderr


@pytest.mark.parametrize("program", ["lull", "lull-server", "lull-agent", "lull-runner"])
def test_help_goes_to_stdout_and_wrong_usage_exits_with_2(program):
    listed = run(program, "--help").stdout
    assert listed.startswith(f"Usage: {program}")
    assert len({len(start) for start in re.findall(r"^  [a-z]\S* +", listed, re.MULTILINE)}) == 1
    assert run(program, "--version").stdout.startswith(program)
    for args in ([], ["frobnicate"], ["--frobnicate"]):
        done = run(program, *args, status=2)
        assert done.stdout == "" and "--help" in done.stderr


def test_an_agent_that_cannot_work_says_what_to_do(project, tmp_path):
    assert "join LINK" in run("lull-agent", "--dir", tmp_path / "none", "status").stdout
    agent = project.add_agent(cpu=False, start=False)
    agent.env["CUDA_VISIBLE_DEVICES"] = ""
    assert "join with --allow cpu and set cpu_threads" in agent.start().status()["summary"]
    assert agent.stop() is None
    assert "not running" in agent.command_line("status").stdout


@pytest.mark.parametrize(
    "url, listen, independence",
    [
        ("https://localhost:8443", "127.0.0.1:8443", "account"),
        ("https://[::1]:9/", "[::1]:9", "account"),
        ("https://192.168.1.5:8000", "*:8000", "account"),
        ("https://example.org", "*:443", "network"),
        ("https://203.0.113.9:8000", "*:8000", "network"),
    ],
)
def test_init_fits_its_settings_to_the_url(tmp_path, url, listen, independence):
    lull("keygen", tmp_path, "--no-password")
    run("lull-server", "init", tmp_path, "--root-key", tmp_path / "root.pub", "--url", url)
    conf = (tmp_path / "server.conf").read_text()
    assert f"listen = {listen}\n" in conf and f"independence = {independence}\n" in conf
    assert (tmp_path / "admin.link").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "words, meant",
    [
        ("lull reslts", '"results"'),
        ("lull results b --fromat=csv", "--format"),
        ("lull results b -wait", "--wait"),
        ("lull submit a --if_new", "--if-new"),
        ("lull batch puase b", '"pause"'),
        ("lull trust rnew", '"renew"'),
        ("lull-server bakup", '"backup"'),
        ("lull-agent set idle_second", '"idle_seconds"'),
    ],
)
def test_a_slip_gets_a_suggestion(words, meant):
    assert f"(did you mean {meant}?)" in run(*words.split(), status=2).stderr


def test_settings_as_people_save_them(project):
    conf = project.folder / "server.conf"
    assert project.server.stop() is None
    edited = conf.read_text().replace("name = project 0", '  Name\xa0= "Café #1"  # a comment')
    conf.write_bytes(edited.replace("\n", "\r\n").encode("utf-16"))
    project.server.start()
    assert project.call("GET", "/project").json()["name"] == "Café #1"


@pytest.mark.parametrize(
    "line, message",
    [
        ("lease_second = 5", '1: unknown setting "lease_second" (did you mean "lease_seconds"?)'),
        (
            "lease_seconds = soon",
            '17: lease_seconds is "soon", but takes a whole number from 1 to 604800',
        ),
        ("name = again", "1: name is set twice"),
        ("just words", "5: expected NAME = VALUE"),
    ],
)
def test_a_wrong_setting_is_named_with_its_line(project, line, message):
    conf = project.folder / "server.conf"
    lines = conf.read_text().splitlines() + [line]
    conf.write_text("\n".join(lines))
    assert (
        f"server.conf line {len(lines)}, column {message}"
        in run("lull-server", "run", project.folder, status=1).stderr
    )
