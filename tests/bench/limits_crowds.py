"""Probes of the limits that take a crowd of callers, all on loopback."""

import fcntl
import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from harness.crowd import Crowd, request_bytes
from harness.host import Host, sha256
from harness.programs import wait_for
from limits_rig import Refused, ceiling, check, numbered, probe


def crowd_at(rig, project):
    rig.cleanups.append((stack := ExitStack()).close)
    return stack.enter_context(Crowd(project))


@probe("those relayed for all callers")
def relays(rig, n):
    """An admin has no limit of its own. The file is too large to be buffered on its way."""
    project, name = rig.bucket_project(), sha256(content := bytes(2 << 20))
    rig.keep(lambda: rig.call("PUT", f"/uploads/{name}", content, project=project))
    crowd = rig.keep(lambda: crowd_at(rig, project))
    while len(crowd.connections) < n:
        began = time.monotonic()
        (stream := crowd.dial()).sendall(request_bytes("GET", f"/files/{name}", project.token))
        if not (start := stream.recv(4096)).startswith(b"HTTP/1.1 200"):
            rig.seconds = time.monotonic() - began
            assert start.startswith(b"HTTP/1.1 503"), start
            raise Refused((start if start.endswith(b"}") else stream.recv(4096)).decode())


@probe("jobs on one node that share a pool", at="works, with locks in place of the other jobs")
def pool(rig, n):
    link = rig.project.link_with(rig.project.issue("account", account=rig.name())["token"])
    job = ["run", "--always", "--link", link, "--pool", folder := rig.folder(), "--allow=cpu"]
    job += ["--cpu=1", "--time-limit=2s"]
    rig.run("lull-agent", *job)
    [lock] = folder.glob("*/*.1/*lock")
    with ExitStack() as held:
        for number in range(1, n):
            (place := lock.parent.with_suffix(f".{number}")).mkdir(exist_ok=True)
            fcntl.flock(held.enter_context(open(place / lock.name, "a")), fcntl.LOCK_EX)
        rig.run("lull-agent", *job)
    assert list(lock.parent.with_suffix(f".{n}").glob("projects/*"))


@ceiling("runs whose output a server passes on as it comes")
def runs(rig, n):
    """Each is a batch that is marked as a run once a scripted host has its task."""
    project, names = rig.own_project(), numbered("run", n)
    leases = []
    for name in names:
        project.submit("a", "--quorum=1", name=name)
        leases.append((host := Host(project), host.lease()["task"]))
    project.sql("UPDATE batch SET is_run = 1")
    part = {"offset": 0, "data": "eQ=="}
    for host, task in leases:
        piece = {"task": task, "attempt": 1, "stdout": part, "stderr": part}
        host.sync(programs=True, logs=[piece])
    # The latest first, since asking for one that was dropped drops another.
    return sum("log" in project.call("GET", f"/batches/{name}/log").json() for name in names[::-1])


def count_sockets(pid):
    count = 0
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            count += os.readlink(descriptor).startswith("socket:")
    return count


@check("the server's connections", "three quarters")
def connections(rig, spare):
    project, files = rig.own_project(address_connections=0), 512
    assert not project.server.stop()
    project.server.command[:0] = ["prlimit", f"--nofile={files}"]
    pid, most = project.server.start().process.pid, (files - spare) * 3 // 4
    own, crowd, counts = count_sockets(pid), crowd_at(rig, project), set()
    for _ in range(most + 1):
        crowd.stall("silent")

    def has_made_room():
        counts.add(count_sockets(pid) - own)
        with suppress(BlockingIOError):
            return crowd.connections[0].recv(1) is not None

    crowd.connections[0].setblocking(False)
    wait_for(has_made_room, "the oldest to be closed")
    assert max(counts) == most, max(counts)
    return f"with {files} files it took {most}, and one more waited"
