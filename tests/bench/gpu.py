"""`make bench-gpu`: prints `name value unit` lines. docs/performance.md gives the method."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import gpu, reference
from harness.programs import process_fields, wait_for
from harness.project import Project

UNITS = 15
ROUNDS = 2
NEAR = 10**12
LATENCY_TRIALS = 7


def show(name, value, unit):
    print(f"{name} {value:.4g} {unit}", flush=True)


def bare_loop(start, count, units):
    lines = subprocess.run(
        [gpu.CHECKS / "bare_collatz", str(start), str(count), str(units)],
        capture_output=True,
        text=True,
        check=True,
    ).stdout.split()
    return float(lines[0]), [int(total) for total in lines[1:]]


def cpu_seconds(pid):
    """Of all its threads, in user and kernel mode."""
    return sum(map(int, process_fields(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def whole_system(project, agent, name, start, count):
    """From before `lull submit` starts until the server says that the last unit is valid."""
    project.submit("collatz", "--set", f"count={count // 5}", "--quorum", "1", name=f"{name}-warm")
    project.results(f"{name}-warm")
    pids = [agent.process.pid, *agent.children()]
    assert len(pids) == 2, "an agent and its runner"
    used, began = -sum(map(cpu_seconds, pids)), time.monotonic()
    project.submit(
        "collatz",
        "--range",
        f"start,count={start}..{start + UNITS * count - 1}:{count}",
        "--quorum",
        "1",
        name=name,
    )
    wait_for(lambda: project.batch(name)["state"] == "done", "the batch", seconds=20 * UNITS)
    seconds = time.monotonic() - began
    used += sum(map(cpu_seconds, pids))
    return seconds, used, [int(row["result"]["total"]) for row in project.results(name)]


def measure_throughput(project):
    count = round(10**10 / bare_loop(NEAR, 10**10, 1)[0])
    start = max(NEAR - UNITS * count // 2, 1)
    agent = project.add_agent(cpu=False)
    bare = system = used = 0
    for number in range(ROUNDS):
        bare_seconds, expected = bare_loop(start, count, UNITS)
        seconds, cpu, totals = whole_system(project, agent, f"round{number}", start, count)
        assert totals == expected, "both must have done the same work"
        show(f"round_{number + 1}_system_over_bare", 100 * bare_seconds / seconds, "%")
        bare, system, used = bare + bare_seconds, system + seconds, used + cpu
    assert agent.stop() is None
    show("unit_length", bare / UNITS / ROUNDS, "s")
    show("collatz_bare", ROUNDS * UNITS * count / bare, "starts/s")
    show("collatz_system", ROUNDS * UNITS * count / system, "starts/s")
    show("system_over_bare", 100 * bare / system, "%")
    show("agent_and_runner_cpu", 100 * used / system, "%core")


def time_small_unit(project, name):
    began = time.monotonic()
    project.submit("collatz", "--set", "count=1000", name=name)
    [row] = project.results(name)
    seconds = time.monotonic() - began
    assert row["result"] == reference.collatz(1, 1000)
    return seconds


def measure_latency(project):
    """Cold: two agents that have never seen the bundle. Warm: their runners are still there."""
    times = {"cold": [], "warm": []}
    for trial in range(LATENCY_TRIALS):
        agents = [project.add_agent(cpu=False) for _ in range(2)]
        wait_for(
            lambda: project.sql("SELECT count(*) FROM device WHERE is_present") == [(2,)], "both"
        )
        for kind, taken in times.items():
            taken.append(time_small_unit(project, f"{kind}{trial}"))
        assert [agent.stop() for agent in agents] == [None, None]
    for kind, taken in times.items():
        show(f"submit_to_result_{kind}_median", statistics.median(taken), "s")
        show(f"submit_to_result_{kind}_worst", max(taken), "s")


def main():
    device = gpu.find_gpu()
    print(f"# {device['model']}, driver for CUDA {device['driver'] / 1000}")
    with tempfile.TemporaryDirectory() as home:
        project = Project(Path(home) / "bench")
        try:
            project.server.start()
            project.publish(gpu.bundle("collatz"))
            measure_throughput(project)
            measure_latency(project)
        finally:
            project.close()


if __name__ == "__main__":
    main()
