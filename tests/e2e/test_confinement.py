"""A CPU variant can compute, and do nothing else."""

import json
import socket
from pathlib import Path

import pytest

from harness.programs import lull, process_fields, wait_for

SOURCE = """
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static long attempt() { %s }
%s
__global__ void go(long *outcome) { *outcome = attempt(); }
"""
CONSTRUCTOR = "__attribute__((constructor)) static void early() { attempt(); }"
APP = {
    "format": 1,
    "name": "escape",
    "sources": ["escape.cu"],
    "buffers": {"outcome": {"role": "result", "type": "i64"}},
    "plan": [{"kernel": "go", "grid": 4, "block": 1, "args": ["outcome"]}],
}
CONNECT = """sockaddr_in to = {AF_INET, htons(PORT), {htonl(INADDR_LOOPBACK)}};
    return connect(socket(AF_INET, SOCK_STREAM, 0), (sockaddr *)&to, sizeof to);"""
CREATE = 'return open("FOLDER/made", O_WRONLY | O_CREAT, 0600);'


def write_app(folder, body, early=False, port=0):
    body = body.replace("FOLDER", str(folder)).replace("PORT", str(port))
    (folder / "app.json").write_text(json.dumps(APP))
    (folder / "escape.cu").write_text(SOURCE % (body, CONSTRUCTOR if early else ""))
    return folder


@pytest.mark.parametrize("early", [False, True], ids=["kernel", "constructor"])
@pytest.mark.parametrize(
    "body, call",
    [
        ('return open("FOLDER/app.json", O_RDONLY);', "openat"),
        (CREATE, "openat"),
        (CONNECT, "socket"),
    ],
    ids=["read", "create", "connect"],
)
def test_a_variant_that_opens_a_file_or_a_socket_is_stopped(tmp_path, body, call, early):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        app = write_app(tmp_path, body, early, listener.getsockname()[1])
        message = lull("test", app, "--cpu", status=1).stderr
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert f"stopped by its confinement: it tried the system call {call}," in message
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "body",
    [
        # From a helper thread if there is one: it has no memory cached, and malloc is locked.
        "for (int i = 0; i < 300000 && gettid() == getpid(); i++) continue; return fork();",
        'return execl("/bin/true", "true", nullptr);',
        "return kill(getpid(), 0);",
        "return syscall(SYS_tgkill, 1, 1, 0);",
        'struct stat found; return stat("FOLDER/app.json", &found);',
        'return unlink("FOLDER/app.json");',
        "return fcntl(3, F_SETOWN, 1);",
        "signal(SIGSYS, SIG_IGN); " + CREATE,
        "sigset_t all; sigfillset(&all); sigprocmask(SIG_BLOCK, &all, nullptr); " + CREATE,
    ],
)
def test_other_ways_out_are_closed_too(tmp_path, body):
    assert (
        "stopped by its confinement"
        in lull("test", write_app(tmp_path, body), "--cpu", status=1).stderr
    )
    assert (tmp_path / "app.json").exists() and not (tmp_path / "made").exists()


def test_a_variant_sees_none_of_our_secrets_or_descriptors(tmp_path):
    """The runner's own event descriptor has no file type."""
    body = (
        'long found = getenv("SECRET") != nullptr; for (int fd = 4; fd < 64; fd++) '
        "{ struct stat s; found += fstat(fd, &s) == 0 && s.st_mode & S_IFMT; } "
        "return found + 1000;"
    )
    done = lull("test", write_app(tmp_path, body), "--cpu", env={"SECRET": "x"})
    assert done.stdout == "outcome = 1000\n"


def test_a_variant_that_floods_its_channel_is_cut_off(tmp_path):
    body = (
        'static char bytes[60000] = "D"; for (;;) if (write(3, bytes, sizeof bytes) < 0) return 0;'
    )
    assert (
        "more than the unit's outputs hold"
        in lull("test", write_app(tmp_path, body), "--cpu", status=1).stderr
    )


def test_under_an_agent_it_fails_its_unit_and_the_agent_carries_on(project, bundles, tmp_path):
    (tmp_path / "app").mkdir()
    project.lull(
        "publish", write_app(tmp_path / "app", CREATE, early=True), "--key", project.key, "--no-gpu"
    )
    project.publish(bundles("collatz"))
    project.submit("escape", "--quorum", "1", name="escape")
    project.submit("collatz", "--quorum", "1")
    project.add_agent()

    assert project.results()[0]["result"]["best"] == 837799
    assert project.results("escape", status=1) == []
    assert "stopped by its confinement" in project.feed("escape")[0]["reason"]
    assert not (tmp_path / "app/made").exists()


def test_a_runner_has_no_privileges_and_dies_with_its_agent(project, bundles):
    project.publish(bundles("tour"))
    project.submit("tour", "--set", "trouble=3")
    agent = project.add_agent()
    wait_for(agent.running_task, "the task to run")
    [runner] = agent.runners()
    status = Path(f"/proc/{runner}/status").read_text()
    assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status
    assert "CapEff:\t0000000000000000" in status

    agent.kill()
    wait_for(lambda: process_fields(runner) is None, "the runner to end")
