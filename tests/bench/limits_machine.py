"""Probes of the ceilings on what an agent follows and holds. The GPUs are the stand-in driver's."""

import json
import shutil
import socket
import subprocess

from harness import work
from harness.programs import BIN, bundles_in, wait_for
from harness.standin import CUDA, LIBRARIES, MIB, Standin
from limits_rig import LAUNCH, NotRun, ceiling, check

CHANNEL_FD = 3


def standin_of(rig):
    if not (LIBRARIES / CUDA).exists():
        raise NotRun("the stand-in driver was not built")
    return Standin.create(rig.folder() / "driver", bundles_in(rig.folder()))


@check("an agent's GPUs", "beside its CPU")
def gpus(rig, most):
    standin, project = standin_of(rig), rig.own_project()
    uuids = [standin.add_gpu().uuid for _ in range(most + 1)]
    agent = project.add_agent(start=False)
    agent.env = {**agent.env, **standin.env, "CUDA_VISIBLE_DEVICES": ",".join(uuids)}
    agent.configure(accept_weak_confinement="yes")
    agent.start()
    wait_for(lambda: len(project.sql("SELECT 1 FROM device")) > most, "the devices' offer")
    assert {device["id"] for device in agent.status()["devices"]} == {"cpu", *uuids[:most]}
    return f"of {most + 1} stand-in GPUs it offers {most}, and the CPU"


@check("processes followed on a GPU")
def processes(rig, most):
    """As the agent hears of them from its watcher."""
    gpu = (standin := standin_of(rig)).add_gpu()
    for number in range(most + 1):
        gpu.add_process(1000000 + number, memory=MIB)
    ours, theirs = map(rig.closing, socket.socketpair(type=socket.SOCK_SEQPACKET))
    command = ["sh", "-c", f'exec "$0" watch {gpu.uuid} {CHANNEL_FD}<&0', BIN / "lull-runner"]
    with subprocess.Popen(command, stdin=theirs, env=standin.env) as watcher:
        theirs.close()
        packet = ours.recv(1 << 16)
        watcher.kill()
    assert len(json.loads(packet[1:])["processes"]) == most, packet[-200:]
    return f"of {most + 1} on a stand-in GPU, {most} are listed"


@ceiling("logins that an agent follows")
def logins(rig, n):
    """On a stand-in for logind."""
    if not shutil.which("dbus-daemon"):
        raise NotRun("dbus-daemon is not installed")
    from harness.logind import Logind
    from harness.owner import Owner

    logind = rig.closing(Logind().start())
    for _ in range(n):
        logind.add_session()
    owner = Owner(rig.own_project(), env=logind.env, idle_seconds=0)
    return int(owner.awaits_source("logins", "clear", "login")["detail"].split()[0])


@check("checkpoints in memory, at twice each task's state", "half of", "`status` says so")
def checkpoint_memory(rig):
    """The agent has mounts of its own, in which a file stands in for its cgroup's limit."""
    project, limit = rig.own_project(), 1024 * MIB
    mount = f"mount --bind '{rig.folder(**{'memory.max': str(limit)})}' /sys/fs/cgroup"
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount + ' && exec "$@"', "sh"]
    if subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        raise NotRun("this system gives no namespace of mounts")
    project.publish(bundles_in(rig.folder())("chain"))
    agent = project.add_agent(start=False)
    agent.command[:0] = wrapper
    agent.start()
    for ballast, fits in (limit // 4 - MIB, True), (limit // 4, False):
        work.submit(project, "chain", name=(name := rig.name()), ballast=ballast, rounds=100000)
        work.await_pulses(agent)
        assert ("without checkpoints" in agent.command_line("status").stdout) != fits, agent.log()
        project.lull("batch", "cancel", name)
        wait_for(lambda: not agent.running_task(), "the task to end")
    return "in a cgroup of 1 GiB, a state of 255 MiB has them, and one of 256 MiB runs without"


@check("checkpoints that `lull test --check` tries; its run on the CPU, beside a GPU")
def checking(rig, checkpoints, seconds):
    """In real time. The CPU's code is of another app, whose kernel of the same name never ends."""
    standin, plan = standin_of(rig), [LAUNCH] * (checkpoints + 2)
    standin.add_gpu()
    bundle = standin.bundle(rig.build(rig.app(plan=plan)), cpu=True)
    endless = rig.build(rig.app("__global__ void k() { for (volatile int i = 1; i;); }", plan=plan))
    ours, other = (json.loads((each / "manifest.json").read_text()) for each in (bundle, endless))
    shutil.copy(endless / (name := other["cpu"]["file"]), bundle)
    ours["files"][name] = other["files"][name]
    (bundle / "manifest.json").write_text(json.dumps(ours))
    report = rig.run("lull", "test", bundle, "--check", "--json", env=standin.env)
    verdicts = {verdict["check"]: verdict for verdict in json.loads(report)["checks"]}
    assert f"across {checkpoints} checkpoints, the most" in str(verdicts["checkpoints"]), verdicts
    assert verdicts["devices"]["status"] == "skipped", verdicts["devices"]
    assert seconds < rig.seconds < 1.25 * seconds, rig.seconds
    return f"{checkpoints}, on a stand-in GPU; the CPU's run was given up after {rig.seconds:.0f} s"


@check("memory for the values of one project's tasks, in an agent", "goes back")
def values(rig, most_bytes):
    """Each task is a little under 1 MiB. It goes back by not being listed as held."""
    (server, agent), count = rig.scripted_server(), most_bytes // MIB

    def offer(call):
        if server.task_count <= count:
            server.offers = [{**server.lease(), "padding": "y" * (MIB - 4096)}]
        server.sync(call)

    server.overrides.update({"sync": offer, "manifest.json": server.stall})
    agent.start()
    wait_for(lambda: len(server.syncs) > count + 1, "every task to be offered")
    held = server.syncs[-1]["held"]
    assert sorted(held) == list(range(1, count + 1)), held
    return f"it holds {count} tasks of 1 MiB, and not one more"
