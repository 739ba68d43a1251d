"""Program bundles and `lull run`, through a real server and real agents, on the CPU device."""

import base64
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from harness.host import Host, sha256
from harness.programs import BIN, lull, process_arguments, process_fields, run, wait_for
from harness.project import Project, link_fields
from harness.runs import Run, add_host
from harness.upkeep import faults

LIBRARY = "int triple(int n) { return 3 * n; }"
TRIPLER = r"""
#include <stdio.h>
#include <stdlib.h>
int triple(int n);
/* It leaves a mark if it is ever run outside its confinement. */
__attribute__((constructor)) static void mark(void) { (void)!fopen(MARK, "w"); }
int main(int argc, char **argv)
{
    FILE *out = argc == 4 ? fopen(argv[3], "w") : NULL;
    int first;

    if (!out || fscanf(fopen(argv[2], "r"), "%d", &first) != 1 || atoi(argv[1]) == 13)
        return fprintf(stderr, "unlucky\n"), 4;
    for (int i = 0; i < atoi(argv[1]); i++)
        fwrite(&(int){triple(first + i)}, sizeof(int), 1, out);
    printf("%d\n", triple(first));
    return 0;
}
"""
TRIPLER_APP = {
    "format": 1,
    "name": "tripler",
    "program": "tripler",
    "params": {"count": {"type": "u32", "default": 3}},
    "args": ["{count}", "{first}", "{triples}"],
    "inputs": {"first": {"file": "in/first.txt"}},
    "outputs": {"triples": {"file": "out/triples", "type": "i32", "max_count": 5000}},
    "scratch_megabytes": 16,
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    checks = json.loads(
        run(
            "lull-agent", "--dir", tmp_path_factory.mktemp("probe"), "doctor", "--json", status=None
        ).stdout
    )["checks"]
    if refusal := [check for check in checks if "none will run" in json.dumps(check)]:
        pytest.skip(f"this system cannot confine programs: {refusal}")
    project = Project(tmp_path_factory.mktemp("programs") / "lab")
    project.server.start()
    project.ada = add_host(project, "ada")
    yield project
    assert not project.close()


@pytest.fixture
def script(lab, tmp_path):
    started = []

    def start(text, *flags, on="ada", **options):
        (tmp_path / "script").write_text("#!/bin/sh\n" + text)
        started.append(Run(lab, tmp_path, "./script", on, "--scratch=16", *flags, **options))
        return started[-1]

    yield start
    for begun in started:
        begun.process.terminate()
        begun.process.wait()


@pytest.fixture(scope="module")
def tripler(tmp_path_factory):
    """An app whose executable needs a library that only it can find."""
    app = tmp_path_factory.mktemp("tripler")
    (app / "own").mkdir()
    compiler = ["cc", "-x", "c", "-", "-x", "none", "-o"]
    for source, *words in (
        (LIBRARY, "own/libc++triple.so.1", "-shared", "-fPIC", "-Wl,-soname,libc++triple.so.1"),
        (TRIPLER, "tripler", "own/libc++triple.so.1", "-Wl,-rpath,$ORIGIN/own"),
    ):
        mark = f'-DMARK="{app}/mark"'
        subprocess.run([*compiler, *words, mark], input=source, text=True, cwd=app, check=True)
    (app / "app.json").write_text(json.dumps(TRIPLER_APP))
    (app / "first.txt").write_text("7\n")
    return app


def variant(tripler, folder, **changes):
    declared = {**TRIPLER_APP, "program": str(tripler / "tripler"), **changes}
    (folder / "app.json").write_text(json.dumps(declared))
    return folder


def triples(count):
    return b"".join((3 * n).to_bytes(4, "little") for n in range(7, 7 + count))


def processes_with(word):
    pids = [path.name for path in Path("/proc").glob("[0-9]*")]
    return [int(pid) for pid in pids if word in process_arguments(pid) and process_fields(pid)]


def waiting_script():
    """It waits in a sleep that only it has, and goes on once the test has ended that."""
    seconds = f"600.{uuid.uuid4().int % 10**9}"
    return f"echo before; sleep {seconds} 2>/dev/null & wait; echo after", seconds


def end_sleep(seconds):
    os.kill(wait_for(lambda: processes_with(seconds), "the sleep")[0], signal.SIGKILL)


def test_a_bundle_has_the_libraries_but_not_glibc_and_nothing_is_run(tripler, tmp_path):
    lull("build", tripler, "--out", tmp_path / "bundle")
    manifest = json.loads((tmp_path / "bundle/manifest.json").read_text())
    assert (manifest["format"], manifest["kind"]) == (2, "program")
    assert manifest["program"]["libraries"] == {"libc++triple.so.1": "libc__triple.so.1"}
    assert (tmp_path / "bundle/tripler").read_bytes() == (tripler / "tripler").read_bytes()
    assert not (tripler / "mark").exists()

    (tmp_path / "tripler").write_bytes((tripler / "tripler").read_bytes())
    moved = variant(tripler, tmp_path, program="tripler")
    said = lull("build", moved, "--out", tmp_path / "other", status=1).stderr
    assert "it needs libc++triple.so.1, which is not here" in said


@pytest.mark.parametrize(
    "changes, said",
    [
        ({"args": ["{cout}"]}, "{cout} names no parameter"),
        ({"args": ["{count"]}, "a brace is unmatched"),
        ({"inputs": {"first": {"file": "../x"}}}, "must be a relative path"),
        ({"inputs": {"first": {"file": "out"}}}, "cannot both be there"),
        ({"inputs": {"stdout": {}}}, "the name stdout is taken"),
        ({"outputs": {"triples": {"type": "i32"}}}, 'it needs a "max_count"'),
        ({"plan": []}, "plan"),
        ({"program": "app.json"}, "it is not a Linux executable"),
    ],
)
def test_a_wrong_app_is_refused_with_the_cause(tripler, tmp_path, changes, said):
    app = variant(tripler, tmp_path, **changes)
    assert said in lull("build", app, "--out", tmp_path / "bundle", status=1).stderr


@pytest.mark.parametrize("key", ["program", "libraries"])
def test_a_build_runs_no_audit_library(tripler, tmp_path, key):
    audit = f"""void *fopen(const char *, const char *);
        unsigned la_version(unsigned v) {{ return fopen("{tmp_path}/mark", "w"), v; }}"""
    kind = ["-shared"] * (key == "libraries")
    for source, *words in (
        (audit, "audit.so", "-shared"),
        ('int puts(); int main() { puts(""); }', "user", f"-Wl,--audit,{tmp_path}/audit.so", *kind),
    ):
        command = ["cc", "-w", "-std=c17", "-fPIC", "-x", "c", "-", "-o", *words]
        subprocess.run(command, input=source, text=True, cwd=tmp_path, check=True)
    app = variant(tripler, tmp_path, **{key: ["user"] if kind else "user"})
    done = lull("build", app, "--out", tmp_path / "bundle", status=None)
    assert not (tmp_path / "mark").exists() and "audit library" in done.stderr


def test_a_program_is_tried_here_with_no_server(lab, tripler, tmp_path):
    flags = ["--cpu", "--json", f"--set=first={tripler}/first.txt", "--out=made"]
    for count in 2, 2000:
        done = lull("test", tripler, *flags, f"--set=count={count}", cwd=tmp_path)
        assert json.loads(done.stdout)["result"] == {"exit_status": 0, "missing_outputs": 0}
        assert (tmp_path / "made/triples").read_bytes() == triples(count)
        assert "21\n" in done.stderr and (tmp_path / "made/stdout").read_text() == "21\n"
    assert not (tripler / "mark").exists()


def test_any_file_name_that_a_bundle_may_have_reaches_the_program(lab, tripler, tmp_path):
    app = variant(tripler, tmp_path, inputs={"first": {"file": "é ~/...\x7f"}})
    done = lull("test", app, "--cpu", "--json", f"--set=first={tripler}/first.txt", cwd=tmp_path)
    assert json.loads(done.stdout)["result"] == {"exit_status": 0, "missing_outputs": 0}


def test_a_batch_of_a_program_is_validated_by_hosts_that_allow_programs(lab, tripler, tmp_path):
    lab.publish(tripler)
    flags = ["--set", f"first={tripler}/first.txt", "--sweep=count=0,3,13,2000"]
    lab.submit("tripler", *flags, "--no-trial", name="triples")
    for formats, allows in ([1], True), ([1, 2], False):
        assert not Host(lab).sync(want=9, bundle_formats=formats, programs=allows)["tasks"]
    assert "second account" in lab.batch("triples")["waiting"]["detail"]
    second = add_host(lab, "bob")
    rows = lab.results("triples")
    assert not second.stop()

    assert [row["result"] for row in rows] == [
        {"exit_status": status, "missing_outputs": 0} for status in (0, 0, 4, 0)
    ]
    assert all(row["validation"]["agreed"] == 2 for row in rows)
    assert [name for name, file in rows[0]["files"].items() if not file["checked"]] == ["stderr"]
    lab.lull("results", "triples", "--out", tmp_path)
    for unit, count in (1, 0), (2, 3), (4, 2000):
        assert (tmp_path / f"{unit}/triples").read_bytes() == triples(count)
        assert (tmp_path / f"{unit}/stdout").read_text() == "21\n"
    assert (tmp_path / "3/stderr").read_text() == "unlucky\n"


def test_a_unit_fails_past_its_bound_or_when_it_must_succeed(lab, tripler, tmp_path):
    lab.publish(variant(tripler, tmp_path, name="strict", must_succeed=True))
    flags = ["--set", f"first={tripler}/first.txt", "--sweep=count=13,5001", "--no-trial"]
    lab.submit("strict", *flags, "--quorum=1", "--only=ada", name="strict")
    assert lab.results("strict", status=1) == []
    reasons = {row["unit"]: row["reason"] for row in lab.feed("strict")}
    assert "exited with status 4: unlucky" in reasons[1]
    assert "out/triples" in reasons[2]


def test_reports_of_bounded_outputs_are_held_to_the_bound_and_to_each_other(
    make_project, tripler, tmp_path
):
    project = make_project()
    project.publish(tripler)
    project.submit("tripler", "--set", f"first={tripler}/first.txt", "--no-trial")
    hosts = [Host(project) for _ in range(3)]
    for host in hosts:
        host.sync()
    said = project.batch()["waiting"]["detail"]
    assert "whose owner allows programs" in said and "new enough" in said

    def report(host, content, size=None):
        offer = {"bundle_formats": [1, 2], "programs": True}
        (task,) = host.sync(want=1, **offer)["tasks"]
        first = bytes.fromhex(task["inputs"]["first"]["sha256"])
        host.digest = lambda _: sha256(bytes.fromhex(task["bundle"]) + b"\3\0\0\0" + first)
        outputs = {"result_of_program": bytes(8), "stdout": b"", "stderr": b"", "triples": content}
        upload = host.call("PUT", host.output_path(task, "triples", content), content).status
        made = host.report(task, outputs)
        made["outputs"]["triples"].update({"size": size} if size else {})
        return upload, host.sync(reports=[made], **offer)["answers"][0]["answer"]

    assert report(hosts[0], triples(5001)) == (400, "unknown")
    assert report(hosts[0], triples(2000), size=8004) == (200, "needs_file")
    hosts[0].sync()
    assert report(hosts[1], triples(2000)) == (200, "accepted")
    assert report(hosts[2], triples(1)) == (400, "accepted")
    assert "triples has" in project.await_problem()
    assert project.batch()["units"]["valid"] == 0


def test_a_run_gives_the_output_files_and_status_and_leaves_nothing(lab, script, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a b.txt").write_text("near\n")
    (tmp_path / "far.txt").write_text("far\n")
    text = """
        printf '[%s]' "$@"; cat 'data/a b.txt' "$4"; echo trouble >&2
        seq 20000 >out/long; : >empty; seq 300000; exit 7
    """
    files = ["--input=./data/a b.txt", f"--input={tmp_path}/far.txt", "--output=out/long"]
    args = ["{x} $HOME", "", "--on", tmp_path / "far.txt"]
    done = script(text, *files, "--output=empty", "--output=never", args=args).end(7)

    def numbers(last):
        return "".join(f"{n}\n" for n in range(1, last + 1))

    assert done.stdout == "[{x} $HOME][][--on][far.txt]near\nfar\n" + numbers(300000)
    assert done.stderr == "trouble\nlull: the program did not write never.\n"
    assert (tmp_path / "out/long").read_text() == numbers(20000)
    assert (tmp_path / "empty").read_text() == "" and not (tmp_path / "never").exists()
    assert not lab.sql("SELECT 1 FROM batch WHERE is_run AND opened_ms")
    wait_for(lambda: not lab.ada.files("outbox"), "the outbox to be empty")
    script("kill -SEGV $$").end(128 + signal.SIGSEGV)


def test_files_that_are_moved_stay_apart_and_are_found(script, tmp_path):
    for folder in "raw", "clean":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "x").write_text(folder)
    flags = [f"--input={tmp_path}/raw/x", f"--output={tmp_path}/clean/x"]
    assert "would both be x there" in script("true", *flags).end(2).stderr
    assert (tmp_path / "clean/x").read_text() == "clean"
    assert script('cat "$1"', "--input=raw//x", args=["raw//x"]).end().stdout == "raw"
    script("echo ! >>x", flags[0], "--output=raw/../raw/x").end()
    assert (tmp_path / "raw/x").read_text() == "raw!\n"


def test_a_program_cannot_read_the_agents_token(lab, script):
    (path,) = lab.ada.folder.glob("projects/*/project.json")
    token = link_fields(json.loads(path.read_text())["link"])["token"]
    text = 'cat "$1"; cat /proc/[0-9]*/environ /proc/[0-9]*/root"$1"; echo tried'
    assert token in subprocess.check_output(["cat", path], text=True)
    done = script(text, args=[path]).end()
    assert "tried" in done.stdout and token not in done.stdout + done.stderr
    assert "No such file" in done.stderr


def test_output_comes_while_it_runs_only_to_its_owner_and_ctrl_c_ends_it(lab, script):
    text, seconds = waiting_script()
    going = script(text).await_text("before")
    ((name,),) = lab.sql("SELECT name FROM batch WHERE is_run AND opened_ms")
    log = lab.call("GET", f"/batches/{name}/log").json()["log"]
    assert base64.b64decode(log["stdout"]["data"]) == b"before\n"
    lab.lull("batch", "public", name)
    other = lab.issue("submitter", account="other")["token"]
    assert lab.call("GET", f"/batches/{name}/log", token=other).status == 403

    stranger = Host(lab)
    forged = {**log, "stdout": {"offset": 7, "data": base64.b64encode(b"forged").decode()}}
    stranger.sync(programs=True, logs=[forged])
    assert lab.call("GET", f"/batches/{name}/log").json()["log"] == log

    wait_for(lambda: processes_with(seconds), "the sleep")
    going.process.send_signal(signal.SIGINT)
    assert going.end(130).stdout == "before\n"
    wait_for(lambda: not processes_with(seconds), "the program to be killed")
    assert not lab.sql("SELECT 1 FROM batch WHERE is_run AND opened_ms")


def test_a_run_whose_reader_has_gone_ends_as_the_program_would(lab, tmp_path):
    (tmp_path / "script").write_text("#!/bin/sh\nwhile echo more; do sleep 0.05; done")
    command = [BIN / "lull", "run", "./script", "--on=ada", "--scratch=16", f"--key={lab.key}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    env = {**os.environ, "LULL_LINK": lab.admin_link}
    with subprocess.Popen(command, cwd=tmp_path, env=env, **pipes) as going:
        assert going.stdout.readline() == b"more\n"
        going.stdout.close()
        assert going.wait(60) == -signal.SIGPIPE and b"cannot" not in going.stderr.read()
    assert not lab.sql("SELECT 1 FROM batch WHERE is_run AND opened_ms")
    wait_for(lambda: not lab.ada.running_task(), "the program to be stopped")


def test_memory_and_scratch_share_what_the_host_offers(lab, tmp_path):
    offered = lab.sql("SELECT max(memory_bytes) FROM device")[0][0] // 2**20
    (tmp_path / "big").write_text("#!/bin/sh\ndd if=/dev/zero bs=200M count=1 | sleep 2")
    done = Run(lab, tmp_path, "big", "ada", f"--scratch={offered - 64}").end(1)
    assert "of memory" in done.stderr


def test_a_paused_run_goes_on_and_an_exclusive_one_starts_again(lab, script):
    for flags, said in ((), "is paused"), (["--exclusive"], "started again"):
        text, seconds = waiting_script()
        going = script(text, *flags).await_text("before")
        first = wait_for(lambda: processes_with(seconds), "the sleep")
        lab.ada.command_line("pause")
        try:
            wait_for(lambda: lab.ada.device()["state"] == "paused", "the device to be left")
            assert processes_with(seconds) == ([] if flags else first)
            if not flags:
                going.await_text(said)
                assert "Paused: unit 1" in lab.ada.command_line("status").stdout
        finally:
            lab.ada.command_line("resume")
        going.await_text("started again" if flags else "goes on")
        end_sleep(seconds)
        assert going.end().stdout == "before\nafter\n"
        assert ("started again" in going.stderr) == bool(flags)


def test_a_run_goes_ahead_of_a_batch_which_loses_nothing(lab, script, tmp_path):
    text, seconds = waiting_script()
    (tmp_path / "slow").write_text("#!/bin/sh\n" + text)
    app = {"format": 1, "name": "slow", "program": "slow", "scratch_megabytes": 1}
    (tmp_path / "app.json").write_text(json.dumps(app))
    lab.publish(tmp_path)
    lab.submit("slow", "--quorum=1", "--only=ada", name="slow")
    first = wait_for(lambda: processes_with(seconds), "the batch to begin")
    assert script("echo quick").end().stdout == "quick\n"
    assert processes_with(seconds) == first
    end_sleep(seconds)
    assert lab.results("slow")[0]["files"]["stdout"]["sha256"] == sha256(b"before\nafter\n")


def test_with_no_host_that_can_run_it_a_run_says_why(lab, script, tmp_path):
    plain = add_host(lab, "carl", allow="cpu")
    assert "Programs are" not in plain.command_line("status").stdout
    assert "Programs are allowed." in lab.ada.command_line("status").stdout
    ((host,),) = lab.sql("SELECT name FROM host WHERE id = 1")
    for on, flags, said in [
        ("nobody", [], 'no host or account called "nobody"'),
        ("carl", [], "carl does not run programs"),
        (host, [], f'could mean several: choose one of "ada/{host}"'),
        ("ada/elsewhere", [], "ada has no host called"),
        ("ada", ["--device=gpu"], "it needs a GPU (x86_64) whose owner allows programs, but ada"),
        ("ada", ["--input=missing"], "--input missing: there is no such file"),
        ("ada", ["--scratch=262144"], "ada could not run it: its memory and its scratch folder"),
    ]:
        (tmp_path / "true").write_text("#!/bin/sh\n")
        assert said in Run(lab, tmp_path, "true", on, *flags).end(1).stderr
    assert lab.sql("SELECT dropped_count FROM device WHERE host_id = 1") == [(0,)]
    assert not plain.stop()
    assert "carl is offline" in script("", on="carl").end(1).stderr
    assert script("echo here", on=f"ada/{host}").end().stdout == "here\n"
    assert not lab.sql("SELECT 1 FROM batch WHERE is_run AND opened_ms")


def test_a_run_outlives_the_servers_restart_but_not_its_time(lab, script):
    text, seconds = waiting_script()
    going = script(text).await_text("before")
    lab.server.kill()
    lab.server.start()
    end_sleep(seconds)
    assert going.end().stdout == "before\nafter\n"
    assert "the run failed" in script(text, "--seconds=1").end(1).stderr
    assert not processes_with(seconds)


def test_a_submitter_runs_with_a_publishers_key_and_a_library_travels_once(lab, tripler, tmp_path):
    lull("keygen", tmp_path, "--publisher", "eve", "--no-password")
    link = lab.link_with(lab.issue("submitter", account="eve")["token"])
    (tmp_path / "first").write_text("7")

    def triple(count):
        flags = ["--input=first", "--output=made", "--scratch=1"]
        options = {"args": [count, "first", "made"], "link": link, "key": tmp_path / "eve.key"}
        return Run(lab, tmp_path, tripler / "tripler", "ada", *flags, **options)

    assert "key" in triple(1).end(1).stderr
    lab.lull("trust", "add-publisher", tmp_path / "eve.pub", "--app=run", "--key", lab.key)
    library = sha256((tripler / "own/libc++triple.so.1").read_bytes())
    copies = set()
    for count in 2, 3000:
        assert triple(count).end().stdout == "21\n"
        assert (tmp_path / "made").read_bytes() == triples(count)
        paths = [*lab.ada.folder.rglob(library), *lab.folder.rglob(f"*{library[4:]}")]
        copies.add(tuple((path, path.stat().st_ino) for path in paths))
    assert [len(found) for found in copies] == [2]


def test_a_key_for_runs_signs_no_kernels(lab, tmp_path):
    lull("keygen", tmp_path, "--publisher", "kim", "--no-password")
    lab.lull("trust", "add-publisher", tmp_path / "kim.pub", "--app=run", "--key", lab.key)
    lull("new", tmp_path / "run")
    lull("build", tmp_path / "run", "--no-gpu", "--out", tmp_path / "bundle")
    said = lab.lull("publish", tmp_path / "bundle", "--key", tmp_path / "kim.key", status=1).stderr
    assert "may sign only programs" in said


def test_only_colours_reach_a_terminal(lab, tmp_path):
    text = r"[ -t 1 ] && printf '\033[31mred\033[0m \033]0;title\007 \302\2332J \302\265'"
    (tmp_path / "paint").write_text("#!/bin/sh\n" + text)
    ours, theirs = pty.openpty()
    command = [BIN / "lull", "run", tmp_path / "paint", "--on=ada", "--scratch=1"]
    env = {**os.environ, "LULL_LINK": lab.admin_link, "LULL_KEY": str(lab.key)}
    subprocess.run(command, stdout=theirs, env=env, check=True, timeout=120)
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while piece := os.read(ours, 4096):
            shown += piece
    os.close(ours)
    assert shown.decode() == "\033[31mred\033[0m ?]0;title? ?2J \u00b5"


def test_a_run_that_was_left_goes_in_time_with_its_bundle(make_project, tmp_path):
    project = make_project()
    host = Host(project)
    host.sync(bundle_formats=[1, 2], programs=True)
    (tmp_path / "left").write_text("#!/bin/sh\n")
    left = Run(project, tmp_path, "left", host.welcome["account"])
    wait_for(lambda: project.sql("SELECT 1 FROM batch WHERE opened_ms"), "the run")
    left.process.kill()
    left.end(-signal.SIGKILL)
    assert "is that of" in project.submit("run", status=1).stderr

    assert not project.server.stop()
    project.sql("UPDATE batch SET opened_ms = 1")
    project.sql("UPDATE bundle SET run_ms = 1")
    project.sql("DELETE FROM loose_file")
    project.server.start()
    wait_for(lambda: not project.sql("SELECT 1 FROM bundle"), "the bundle to go")
    assert not project.sql("SELECT 1 FROM batch") and project.sql("SELECT 1 FROM loose_file")
    assert not faults(project.folder)


@pytest.fixture
def gpu_host(lab, standin):
    """Its GPU is the stand-in's, which a program cannot use, so scripts only hold the place."""
    made = []

    def add(always=True, **settings):
        gpu, account = standin.add_gpu(), f"gpu{len(lab.agents)}"
        made.append(add_host(lab, account, "programs", always, standin.env, **settings))
        return account, made[-1], gpu

    yield add
    assert not any([agent.stop() for agent in made])


def test_an_exclusive_run_waits_for_the_gpu_and_makes_way_for_a_newcomer(gpu_host, script):
    account, agent, gpu = gpu_host(settle_seconds=0)
    game = gpu.add_process(999999, memory=2**30, sm=90)
    assert script("echo shared", on=account).end().stdout == "shared\n"

    text, seconds = waiting_script()
    going = script(text, "--exclusive", on=account)
    wait_for(lambda: "are using 90%" in (agent.device()["reason"] or ""), "the game to be seen")
    assert going.stdout == ""
    game.end()
    going.await_text("before")
    first = wait_for(lambda: processes_with(seconds), "the sleep")
    # In a container, the first to come may be taken for the program.
    newcomers = [gpu.add_process(pid, memory=2**30) for pid in (999997, 999998)]
    wait_for(lambda: processes_with(seconds) != first, "the program to be killed")
    for newcomer in newcomers:
        newcomer.end()
    going.await_text("started again")
    end_sleep(seconds)
    assert going.end().stdout == "before\nafter\n"
    wait_for(lambda: not agent.runners("watch"), "--always to hold again")

    agent.set(gpu_percent=50)
    assert "may work only 50%" in script("", "--exclusive", on=account).end(1).stderr


def test_a_run_goes_ahead_of_kernels_which_go_on_afterwards(lab, gpu_host, standin, script):
    account, agent, _ = gpu_host()
    lab.publish(standin.bundle("collatz"))
    lab.submit("collatz", "--set=start=1", "--set=count=1e10", "--quorum=1", name="long")
    wait_for(lambda: (agent.running_task() or {}).get("fraction"), "the batch to get on")
    task = agent.running_task()
    assert script("echo quick", on=account).end().stdout == "quick\n"
    again = wait_for(agent.running_task, "the batch to go on")
    assert again["id"] == task["id"] and again["fraction"] >= task["fraction"]
    lab.lull("batch", "cancel", "long")


def test_a_programs_load_on_the_cpu_is_not_taken_for_the_owners(gpu_host, script):
    account, agent, _ = gpu_host(always=False, settle_seconds=0, max_others_cpu_percent=99)
    word = uuid.uuid4().hex
    going = script(f"sh -c 'while :; do :; done' {word}", "--exclusive", on=account)
    (pid,) = wait_for(lambda: processes_with(word), "the loop")
    (agent.root / "proc").mkdir()

    def others_percent():
        """On a machine that is half idle, and otherwise runs only the program."""
        ticks = sum(map(int, process_fields(pid)[11:13]))
        (agent.root / "proc/next").write_text(f"cpu  {ticks} 0 0 {ticks}\n")
        (agent.root / "proc/next").replace(agent.root / "proc/stat")
        detail = agent.ask(command="status")["sources"]["cpu_load"]["detail"]
        return int(found[1]) if (found := re.search(r"using (\d+)%", detail)) else 50

    wait_for(lambda: others_percent() < 20, "the load to be seen as the agent's")
    going.process.terminate()
    going.end(130)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="this needs the CUDA Toolkit")
def test_a_source_is_compiled_for_the_gpu_that_is_on_offer(lab, gpu_host, tmp_path):
    account, _, _ = gpu_host()
    (tmp_path / "my.cu").write_text(
        "#include <cstdio>\n__global__ void unused() {}\n"
        'int main(int, char **argv) { printf("%d %s %d", __CUDA_ARCH_LIST__, argv[1], N); }'
    )
    assert "needs a GPU" in Run(lab, tmp_path, "my.cu", "ada").end(1).stderr
    done = Run(lab, tmp_path, "my.cu", account, "--nvcc=-DN=4", "--scratch=1", args=["x"]).end()
    assert done.stdout == "900 x 4"
    bundle = lab.call("GET", "/apps/run").json()["bundle"]
    code = lab.call("GET", f"/bundles/{bundle}/manifest.json").json()["program"]
    assert (code["device"], code["min_arch"]) == ("gpu", 90)
