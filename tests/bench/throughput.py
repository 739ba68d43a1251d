"""The whole system against bare launch loops, with the idle policy and checkpoints on."""

import statistics
import time

from bench.rig import ENDLESS_SWEEPS, bare, cpu_seconds, show, show_spread
from harness.programs import wait_for

NEAR = 10**12
# Long enough for each unit to take a checkpoint.
UNIT_SECONDS = 3.5
LARGE_STATE_SECONDS = 20


def all_cpu_seconds(agent):
    pids = [agent.process.pid, *agent.runners(), *agent.runners("watch")]
    assert len(pids) == 3, "an agent, its runner and its watcher"
    return sum(map(cpu_seconds, pids))


def bare_collatz(count):
    seconds, total = bare("bare_collatz", NEAR, count, 1)
    return float(seconds), int(total)


def time_units(rig, count):
    """When the batch was submitted and each unit became valid, with the CPU time used by then."""
    rig.submit("collatz", "warm", count=count // 5)
    rig.await_batch("warm")
    marks = [(time.monotonic(), all_cpu_seconds(rig.agent))]
    starts = ",".join([str(NEAR)] * (rig.trials + 1))
    rig.submit("collatz", "timed", f"--sweep=start={starts}", count=count)
    while len(marks) <= rig.trials + 1:
        wait_for(lambda: rig.valid_count("timed") >= len(marks), "a unit")
        marks.append((time.monotonic(), all_cpu_seconds(rig.agent)))
    return marks


def measure_collatz(rig):
    count = round(UNIT_SECONDS * 10**10 / bare_collatz(10**10)[0])
    runs = [bare_collatz(count) for _ in range(2)]
    agent = rig.start_agent()
    marks = time_units(rig, count)
    assert agent.stop() is None
    runs += [bare_collatz(count) for _ in range(2)]
    assert {int(row["result"]["total"]) for row in rig.project.results("timed")} == {runs[0][1]}
    alone = statistics.mean(seconds for seconds, _ in runs)
    spans = [(b[0] - a[0], b[1] - a[1]) for a, b in zip(marks[1:], marks[2:])]
    whole = (marks[-1][0] - marks[0][0]) / (len(marks) - 1)
    show("collatz_bare", count / alone, "starts/s")
    show("collatz_system", count / whole, "starts/s")
    show("system_over_bare_whole_batch", 100 * alone / whole, "%")
    show_spread("system_over_bare", [100 * alone / span for span, _ in spans], "%", worst=min)
    show_spread("computing_cpu", [100 * used / span for span, used in spans], "%core")


def speed_over(rig, seconds):
    began, first = rig.next_pulse()
    time.sleep(seconds)
    ended, last = rig.next_pulse()
    return (last - first) / (ended - began)


def measure_large_state(rig):
    size = 32768
    sweeps = round(LARGE_STATE_SECONDS * 200 / float(bare("bare_ising", size, 2, 200, 1)[0]))
    alone, *expected = map(float, bare("bare_ising", size, 2, sweeps, 1))
    agent = rig.start_agent()
    rig.submit("ising_bytes", "warm", size=size, sweeps=200)
    rig.await_batch("warm")
    began, used = time.monotonic(), all_cpu_seconds(agent)
    rig.submit("ising_bytes", "timed", size=size, sweeps=sweeps)
    rig.await_batch("timed")
    seconds, used = time.monotonic() - began, all_cpu_seconds(agent) - used
    assert list(rig.project.results("timed")[0]["result"].values()) == expected
    show("ising_of_1_gib", sweeps * size**2 / seconds, "updates/s")
    show("ising_of_1_gib_over_bare", 100 * alone / seconds, "%")
    show("ising_of_1_gib_cpu", 100 * used / seconds, "%core")


def mean_over(gauge, seconds):
    readings = []
    for _ in range(10 * seconds):
        readings.append(gauge())
        time.sleep(0.1)
    return statistics.mean(readings)


def measure_limits(rig):
    at_rest = rig.card.watts()
    agent = rig.start_agent()
    rig.submit("ising_bytes", "long", size=8192, sweeps=ENDLESS_SWEEPS)
    full = speed_over(rig, 2)
    most_watts = round((mean_over(rig.card.watts, 1) + max(at_rest, 150)) / 2)
    agent.set(gpu_percent=50)
    show("speed_at_a_share_of_50", 100 * speed_over(rig, 3) / full, "%")
    agent.set(gpu_percent=100, max_gpu_watts=most_watts)
    time.sleep(8)
    show("watts_limit", most_watts, "W")
    show("watts_drawn", mean_over(rig.card.watts, 4), "W")
