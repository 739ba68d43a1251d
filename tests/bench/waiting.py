"""What an agent costs while it does not compute, and how soon it begins."""

import time
from pathlib import Path

from bench.leaving import resting_owner
from bench.rig import ENDLESS_SWEEPS, cpu_seconds, show, show_spread
from harness import gpu, reference
from harness.programs import wait_for

SPAN_SECONDS = 1.5
LATENCY_TRIALS = 7
ONLINE_DEVICES = "SELECT count(*) FROM device JOIN host ON host.id = host_id WHERE is_online"


def resident_megabytes(pid):
    """All of it, and the part that is not a file's."""
    resident, of_files = map(int, Path(f"/proc/{pid}/statm").read_text().split()[1:3])
    return resident * 4096 / 1e6, (resident - of_files) * 4096 / 1e6


def show_cost(rig, name):
    pid = rig.agent.process.pid
    time.sleep(1.5)
    marks, sizes = [(time.monotonic(), cpu_seconds(pid))], []
    for _ in range(rig.trials):
        time.sleep(SPAN_SECONDS)
        marks.append((time.monotonic(), cpu_seconds(pid)))
        sizes.append(resident_megabytes(pid))
    shares = [100 * (b[1] - a[1]) / (b[0] - a[0]) for a, b in zip(marks, marks[1:])]
    show(f"{name}_cpu_mean", sum(shares) / len(shares), "%core")
    show_spread(f"{name}_cpu", shares, "%core")
    show_spread(f"{name}_memory", [resident for resident, _ in sizes], "MB")
    show(f"{name}_memory_not_of_files", max(own for _, own in sizes), "MB")


def measure_waiting(rig):
    """For more work, after it has done some."""
    agent = rig.start_agent()
    rig.submit("collatz", "short", "--sweep=count=1..100")
    rig.await_batch("short")
    wait_for(lambda: not agent.children(), "the runner to go")
    show_cost(rig, "waiting_for_work")


def measure_yielding(rig):
    """For a GPU that a resting program has begun to use. The span takes in one look at it."""
    with resting_owner() as owner:
        time.sleep(1.5)
        agent = rig.start_agent(settle_seconds=30)
        rig.submit("ising_bytes", "long", size=1024, sweeps=ENDLESS_SWEEPS)
        rig.next_pulse()
        owner.draw(SPAN_SECONDS * rig.trials + 4)
        began = time.monotonic()
        rig.await_gone()
        show("resting_program_wakes_to_runner_gone", time.monotonic() - began, "s")
        wait_for(lambda: not agent.children(), "the watcher to go")
        show_cost(rig, "waiting_for_the_gpu")
        owner.last_slow_end()


def time_small_unit(project, name):
    began = time.monotonic()
    project.submit("collatz", "--set", "count=1000", name=name)
    [row] = project.results(name)
    seconds = time.monotonic() - began
    assert row["result"] == reference.collatz(1, 1000)
    return seconds


def measure_latency(rig):
    """Cold: two agents that have never seen the bundle. Warm: their runners are still there."""
    project = rig.project
    project.publish(gpu.bundle("collatz"))
    times = {"cold": [], "warm": []}
    for trial in range(LATENCY_TRIALS):
        agents = [project.add_agent(cpu=False) for _ in range(2)]
        wait_for(lambda: project.sql(ONLINE_DEVICES) == [(2,)], "both")
        for kind, taken in times.items():
            taken.append(time_small_unit(project, f"{kind}{trial}"))
        assert [agent.stop() for agent in agents] == [None, None]
    for kind, taken in times.items():
        show_spread(f"submit_to_result_{kind}", taken, "s")
