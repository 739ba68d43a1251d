"""What a program can reach, and its limits. Each attempt also runs unconfined, and works."""

import os
import select
import shutil
import signal
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

from harness.confined import MIB, site_for
from harness.programs import ROOT, process_arguments, process_fields, wait_for

WORKED, FAILED = 0, 1
UNTIL_WOKEN = "trap 'echo woken $n; exit 4' CONT; n=42; echo ready; while :; do sleep 0.02; done"


@pytest.fixture(scope="module", params=["user", "root"])
def site(request):
    yield from site_for(request.param)


def compile_c(output, *words, source=None):
    subprocess.run(["cc", "-D_GNU_SOURCE", "-o", output, *words], input=source, check=True)
    return output.read_bytes()


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    output = tmp_path_factory.mktemp("attempt") / "attempt"
    return compile_c(output, ROOT / "tests/programs/attempt.c", "-pthread")


@pytest.fixture(scope="module")
def attempt(site, compiled):
    return site.write("attempt", compiled, 0o755)


def shell(site, script, **job):
    return site.run("/bin/sh", "-c", script, **job)


def processes_with(word):
    pids = [int(path.name) for path in Path("/proc").glob("[0-9]*")]
    return [pid for pid in pids if word in process_arguments(pid)]


def test_a_program_gets_its_arguments_and_files_and_gives_back_all_it_made(site):
    script = """printf '<%s>' "$0" "$@"; printf 'a\\0\\377\\r\\n' >/dev/stdout; echo oh >/dev/stderr
        cat data/in /app/table - >out/both; echo more >>kept; : >empty; exit 7"""
    words = ["two words", "", "$HOME;*", "é\n", "x" * 100000]
    kept = site.write("kept", "some\n")
    run = site.run(
        *("/bin/sh", "-c", script, *words),
        files={"table": site.write("t", "table\n")},
        inputs={"data/in": site.write("i", "input\n", 0o644), "kept": kept},
        outputs={"out/both": 12, "kept": 100, "empty": 0, "absent": 100},
    )

    assert (run.how, run.status, run.stderr) == ("exited", 7, b"oh\n")
    assert run.stdout == "".join(f"<{word}>" for word in words).encode() + b"a\0\xff\r\n"
    assert run.last["sizes"][:5] == [12, 10, 0, -1, -1]
    made = {name: path.read_text() for name, path in run.outputs.items() if path.exists()}
    assert made == {"out/both": "input\ntable\n", "kept": "some\nmore\n", "empty": ""}
    assert kept.read_text() == "some\n"


def test_a_program_finds_its_library_though_no_file_may_be_run_where_it_lies(site, tmp_path):
    six = b"int six() { return 6; }"
    library = compile_c(tmp_path / "libsix.so", "-shared", "-xc", "-", source=six)
    main = b"int six(); int main() { return six(); }"
    code = compile_c(tmp_path / "main", "-xc", "-", f"-L{tmp_path}", "-lsix", source=main)
    executable = site.write("main", code)

    assert site.run(executable, files={"lib/libsix.so": site.write("l", library)}).status == 6
    without = site.run(executable)
    assert without.status == 127 and b"libsix.so" in without.stderr


def test_lines_come_as_they_are_printed_on_a_terminal(site, attempt):
    run = site.start(attempt, "print", "first", terminal=True).await_printed(b"\n")
    assert run.stdout == b"first\n" and not run.last
    run.order("stop")
    whole = shell(site, "seq 30000", terminal=True)
    assert whole.stdout.decode() == "".join(f"{i + 1}\n" for i in range(30000))


def test_a_gpus_program_gets_the_driver_and_nothing_that_lies_beside_it(site, monkeypatch):
    if os.path.exists("/dev/nvidiactl"):
        pytest.skip("this machine has a real driver, which tests/gpu uses")
    folder = site.new_folder()
    compile_c(folder / "libcuda.so.1", "-shared", "-xc", "-", source=b"void cuInit() {}")
    (folder / "diary").write_text("secret")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    run = shell(site, f"echo $CUDA_VISIBLE_DEVICES $LD_LIBRARY_PATH; ls '{folder}'", device="GPU-1")
    assert run.stdout.decode() == f"GPU-1 /app:/app/lib:{folder}\nlibcuda.so.1\n", run.message


def test_a_crash_and_what_cannot_start_are_explained(site):
    crashed = shell(site, "kill -SEGV $$")
    assert (crashed.how, crashed.status) == ("signalled", 139)
    assert "Segmentation fault" in crashed.message
    for content, cause in [("words", "not an executable"), ("#!/no/such\n", "interpreter")]:
        run = site.run(site.write("p", content))
        assert run.last["by_unit"] and cause in run.message
    gone = site.run(site.folder / "gone")
    assert not gone.last["by_unit"] and "gone" in gone.message


@pytest.mark.parametrize("site", ["user"], indirect=True)
def test_a_job_that_makes_no_sense_is_refused(site):
    for job, cause in [
        *[({"outputs": {n: 1}}, "relative path") for n in ("../a", "/a", "a/", "a/./b", "", "a\n")],
        ({"outputs": {"a/b": 1}, "inputs": {"a": "/bin/sh"}}, "cannot both be"),
        ({"outputs": {str(i): 1 for i in range(257)}}, "may have 256 outputs"),
        ({"variables": ["A=" + "x" * 2000] * 600}, "come to more than"),
        ({"scratch_bytes": 0}, "scratch_bytes must be at least 1"),
    ]:
        run = shell(site, "true", **job)
        assert run.last["event"] == "failed" and cause in run.message


def test_a_program_cannot_read_the_agents_token_or_the_owners_home(site, attempt):
    # Even where the modes would let anyone.
    secrets = [site.write(name, "secret", 0o644) for name in ("token", "diary")]
    for folder in (site.folder, *(secret.parent for secret in secrets)):
        folder.chmod(0o755)
    beside = secrets[0].with_name("input")
    beside.write_text("input")

    for path in (*secrets, f"/proc/1/root{secrets[0]}", f"../..{secrets[0]}"):
        assert site.run(attempt, "read", path, inputs={"in": beside}).status == FAILED
    assert site.run(attempt, "read", "in", inputs={"in": beside}).status == WORKED
    assert [site.unconfined(attempt, "read", path)[0] for path in secrets] == [WORKED] * 2


def test_a_program_inherits_no_variable_descriptor_or_privilege(site, monkeypatch):
    monkeypatch.setenv("LULL_LINK", "secret")
    script = "env; id -u; grep -E 'Cap(Eff|Bnd)|NoNew' /proc/self/status; cd /proc/$$/fd; echo *"
    printed = shell(site, script, variables=["GIVEN=yes"]).stdout.decode()

    assert "secret" in site.unconfined("/bin/sh", "-c", script)[1]
    assert "secret" not in printed and "GIVEN=yes\n" in printed
    # The shell lists the folder through descriptor 3.
    none = "0" * 16
    assert printed.endswith(f"65534\nCapEff:\t{none}\nCapBnd:\t{none}\nNoNewPrivs:\t1\n0 1 2 3\n")


def test_a_program_cannot_write_outside_its_folder(site, attempt):
    outside = site.new_folder() / "made"
    site.folder.chmod(0o755)
    outside.parent.chmod(0o777)
    given = site.write("given", "given", 0o666)
    job = {"inputs": {"in": given}, "files": {"own": given}}

    for path in (outside, "in", "/app/own", "/app/new", "/new", "/dev/new"):
        assert site.run(attempt, "write", path, **job).status == FAILED, path
    assert shell(site, "chmod 0 in || chmod 0 /app/own || rm -f in", **job).status == FAILED
    name = f"/tmp/{uuid.uuid4()}"
    assert site.run(attempt, "write", name).status == WORKED and not os.path.exists(name)
    assert not outside.exists() and given.read_text() == "given"
    assert [site.unconfined(attempt, "write", path)[0] for path in (outside, given)] == [WORKED] * 2


@pytest.mark.parametrize("kind", ["loopback", "path", "abstract"])
def test_a_program_cannot_reach_a_listener(site, attempt, kind):
    with socket.socket(socket.AF_INET if kind == "loopback" else socket.AF_UNIX) as listener:
        if kind == "loopback":
            listener.bind(("127.0.0.1", 0))
            words = "port", listener.getsockname()[1]
        elif kind == "path":
            words = "socket", site.new_folder() / "control"
            listener.bind(str(words[1]))
            for path in (site.folder, words[1].parent, words[1]):
                path.chmod(0o777 if path == words[1] else 0o755)
        else:
            words = "socket", f"@{uuid.uuid4()}"
            listener.bind("\0" + words[1][1:])
        listener.listen()

        assert site.run(attempt, *words).status == FAILED
        assert not select.select([listener], [], [], 0)[0]
        assert site.unconfined(attempt, *words)[0] == WORKED


def test_a_program_can_neither_see_nor_signal_the_agent(site, attempt):
    agent = site.start(attempt, "print", "waiting", terminal=True).await_printed(b"waiting").agent
    attempts = [("read", f"/proc/{agent.pid}/cmdline"), ("signal", agent.pid)]

    assert [site.run(attempt, *words).status for words in attempts] == [FAILED] * 2
    assert shell(site, "cd /proc; echo [0-9]*").stdout == b"1 2\n"
    # Its parent and its process group lead nowhere either.
    script = "trap '' USR1; kill -USR1 0; kill -9 $PPID; cat /proc/$PPID/environ || exit 5"
    run = shell(site, script)
    assert (run.how, run.status) == ("exited", 5)
    assert agent.poll() is None
    assert [site.unconfined(attempt, *words)[0] for words in attempts] == [WORKED] * 2
    assert agent.wait(30) == -signal.SIGUSR1


def test_a_program_lacks_the_calls_that_would_widen_its_reach(site, attempt):
    for words in (["trace"], ["make", "namespace"], ["make", "memfd"], ["make", "inotify"]):
        assert site.run(attempt, *words).status == FAILED, words
        assert site.unconfined(attempt, *words)[0] == WORKED, words


def test_unconfined_a_child_outlives_its_parent(site, attempt):
    mark = str(uuid.uuid4())
    assert site.unconfined(attempt, "detach", "exit", mark) == (WORKED, "detached\n")
    (child,) = processes_with(mark)
    os.kill(child, signal.SIGKILL)


@pytest.mark.parametrize("end", ["exit", "stop", "kill", "agent -9", "runner -9", "paused -9"])
def test_nothing_of_a_program_outlives_its_task(site, attempt, end):
    mark = str(uuid.uuid4())
    run = site.start(attempt, "detach", "exit" if end == "exit" else "stay", mark)
    runner = run.expect("started")["runner"]
    run.await_printed(b"detached")
    if end != "exit":
        family = processes_with(mark)
        assert len(family) == 2 and all(run.order(f"has {pid}") for pid in family)
        assert not any(run.order(f"has {pid}") for pid in (run.agent.pid, os.getpid(), 1, 0))
    if end == "paused -9":
        run.order("pause")
        run.expect("paused")

    if end.endswith("-9"):
        os.kill(runner if end == "runner -9" else run.agent.pid, signal.SIGKILL)
        wait_for(lambda: not processes_with(mark), "the program to die", 30)
    else:
        if end != "exit":
            run.order(end)
        assert run.finish().last["event"] == ("ended" if end == "exit" else "failed")
        assert not processes_with(mark)


@pytest.mark.parametrize("how", ["private", "shared", "headless", "apart"])
def test_a_program_over_its_memory_is_ended(site, attempt, how):
    run = site.run(attempt, "hold", how, memory_bytes=(80 if how == "apart" else 24) * MIB)
    assert (run.how, run.status) == ("over memory", 137) and "MiB of memory" in run.message


@pytest.mark.parametrize("site", ["user"], indirect=True)
@pytest.mark.parametrize("how", ["reserved", "forked"])
def test_address_space_and_pages_in_common_are_not_held_against_it(site, attempt, how):
    run = site.run(attempt, "hold", how, memory_bytes=60 * MIB, time_ms=400)
    assert run.how == "over time" and run.last["run_ms"] >= 400


def test_a_program_goes_when_the_machine_is_short_of_memory(site, attempt):
    run = site.run(attempt, "print", reserve_bytes=2**50)
    assert run.how == "lost" and "short of memory" in run.message
    assert shell(site, "cat /proc/self/oom_score_adj").stdout == b"1000\n"


@pytest.mark.parametrize("what", ["threads", "processes"])
def test_a_program_has_only_so_many_threads(site, attempt, what):
    assert site.run(attempt, "start", what, threads=10).stdout == b"9\n"
    assert site.run(attempt, "start", what, threads=50).stdout == b"40\n"


def test_a_program_has_one_limit_over_all_that_it_writes(site):
    script = "for f in a /tmp/b /dev/shm/c; do head -c 400000 /dev/zero >$f || exit 9; done"
    assert shell(site, script, scratch_bytes=2 * MIB).status == 0
    run = shell(site, script, scratch_bytes=MIB)
    assert run.status == 9 and b"No space" in run.stderr and "scratch space" in run.message


@pytest.mark.parametrize("site", ["user"], indirect=True)
def test_a_program_has_only_so_many_files(site):
    assert "16384 files" in shell(site, "seq 17000 | xargs touch 2>/dev/null").message


def test_a_program_may_print_only_so_much(site):
    script = "head -c 50000 /dev/zero; head -c 50000 /dev/zero >&2"
    assert shell(site, script, printed_bytes=100000).how == "exited"
    run = shell(site, script, printed_bytes=99999)
    assert run.how == "over printing" and len(run.stdout + run.stderr) == 99999


@pytest.mark.parametrize("site", ["user"], indirect=True)
def test_the_time_limit_holds_while_nobody_reads_what_it_prints(site):
    mark = str(uuid.uuid4())
    run = site.start(shutil.which("yes"), mark, printed_bytes=64 * MIB, time_ms=300)
    run.expect("started")
    wait_for(lambda: not processes_with(mark), "the time limit", 30)
    assert run.finish().how == "over time"


@pytest.mark.parametrize(
    "script, cause",
    [
        ("ln -s SECRET d/out", "not a plain file"),
        ("rmdir d; ln -s FOLDER d", "not in a plain folder"),
        ("mkfifo d/out", "not a plain file"),
        ("mkdir d/out", "not a plain file"),
        ("truncate -s 1T d/out", "over its limit"),
        ("printf 12345678901 >d/out", "over its limit"),
    ],
    ids=["link", "linked folder", "fifo", "folder", "sparse", "large"],
)
def test_what_a_program_leaves_is_not_trusted(site, script, cause):
    secret = site.write("out", "secret")
    script = script.replace("SECRET", f"'{secret}'").replace("FOLDER", f"'{secret.parent}'")
    run = shell(site, script, outputs={"d/out": 10})

    assert (run.how, run.status) == ("bad output", 0) and cause in run.message
    assert not run.outputs["d/out"].exists() and secret.stat().st_mode & 0o777 == 0o600


def test_an_output_comes_back_plain_whatever_its_modes(site):
    script = "mkdir -p d/e; echo made >d/e/out; chmod 4000 d/e/out; chmod 0 d/e d ."
    run = shell(site, script, outputs={"d/e/out": 10})
    path = run.outputs["d/e/out"]
    assert path.read_text() == "made\n" and path.stat().st_mode & 0o7777 == 0o600


def test_a_paused_program_is_stopped_and_goes_on_where_it_was(site):
    mark = str(uuid.uuid4())
    run = site.start("/bin/sh", "-c", UNTIL_WOKEN, mark).await_printed(b"ready\n")
    run.order("pause")
    run.expect("paused")

    assert {process_fields(pid)[0] for pid in processes_with(mark)} <= {"T", "D"}
    assert run.stdout == b"ready\n"
    run.order("resume")
    assert (run.finish().status, run.stdout) == (4, b"ready\nwoken 42\n")


@pytest.mark.parametrize("site", ["user"], indirect=True)
def test_a_pause_is_not_counted_as_time(site, attempt):
    run = site.start("/bin/sh", "-c", UNTIL_WOKEN, time_ms=1500).await_printed(b"ready")
    run.order("pause")
    run.expect("paused")
    assert site.run(attempt, "print", time_ms=1500).how == "over time"
    run.order("resume")
    assert run.finish().status == 4 and run.last["run_ms"] < 1500


@pytest.mark.parametrize("site", ["user"], indirect=True)
def test_a_program_that_wakes_itself_in_a_pause_is_killed(site, attempt):
    run = site.start(attempt, "wake").await_printed(b"set")
    run.order("pause")
    assert run.finish().how == "lost" and "did not stay stopped" in run.message


@pytest.mark.parametrize("site", ["user"], indirect=True)
@pytest.mark.parametrize(
    "setup, remedy",
    [
        ("echo 0 >/proc/sys/user/max_user_namespaces", "sysctl user.max_user_namespaces"),
        ("true", "run as an ordinary user"),
        (
            'mount --bind /dev/null /proc/uptime; set -- unshare --map-user=7 --map-group=7 "$@"',
            "systempaths=unconfined",
        ),
    ],
    ids=["no namespaces", "root alone", "covered proc"],
)
def test_a_system_that_cannot_confine_says_why_and_what_to_do(site, setup, remedy):
    """Each system is a user namespace of the test's own, with settings of its own."""
    wrapper = "unshare", "--map-root-user", "--mount", "sh", "-ec", f'{setup}; exec "$@"', "sh"
    refusal = site.refusal(*wrapper)
    assert refusal.startswith("this system cannot confine programs: ") and remedy in refusal
