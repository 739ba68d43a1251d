"""Small units side by side, against the same units one at a time."""

import time

from bench.leaving import key_press, leave_often, resting_owner
from bench.rig import MIB, run_alone, show, show_count, show_spread
from harness.programs import wait_for

ALONE_SECONDS = 3
WIDENING_SECONDS = 4
SPAN_SECONDS = 1


def rates(rig, name, seeds, spins, delay, spans):
    """Units validated a second, over successive spans. The seeds count down to 1."""
    rig.submit("chain", name, f"--sweep=seed={seeds}..1:-1", spins=spins)
    wait_for(lambda: rig.valid_count(name) > 10, "the batch to begin")
    marks = []
    for seconds in (delay, *spans):
        time.sleep(seconds)
        marks.append((time.monotonic(), rig.valid_count(name)))
    assert marks[-1][1] < seeds, "the batch ran out before the last span had ended"
    rig.await_batch(name)
    return [(b[1] - a[1]) / (b[0] - a[0]) for a, b in zip(marks, marks[1:])]


def sums(rig, name):
    return [row["result"]["sum"] for row in rig.project.results(name)]


def spins_for(milliseconds):
    return round(milliseconds * 10**7 / run_alone("chain", spins=10**7)["run_ms"])


def compare(rig, unit_ms):
    spins = spins_for(unit_ms)
    rig.start_agent()
    name, spans = f"units_of_{unit_ms}_ms", [SPAN_SECONDS] * rig.trials
    rig.agent.set(max_streams=1)
    seeds = (ALONE_SECONDS + 1) * 1000 // unit_ms + 10
    [alone] = rates(rig, f"{name}_alone", seeds, spins, 0, [ALONE_SECONDS])
    rig.agent.set(max_streams=32)
    seeds = round(33 * alone * (WIDENING_SECONDS + sum(spans)))
    together = rates(rig, name, seeds, spins, WIDENING_SECONDS, spans)
    expected = sums(rig, f"{name}_alone")
    assert len(set(expected)) == len(expected), "each unit sets variables of its own"
    show(f"{name}_one_at_a_time", alone, "units/s")
    show_spread(f"{name}_speed_up", [rate / alone for rate in together], "x", worst=min)
    last = reversed(sums(rig, name))
    show_count(f"{name}_same_results", [a == b for a, b in zip(last, reversed(expected))])


def measure_small(rig):
    compare(rig, 50)


def measure_tiny(rig):
    compare(rig, 5)


def measure_crowded(rig):
    spins = spins_for(5)
    with resting_owner() as owner:
        floor = rig.card.used() + 16 * MIB
        time.sleep(1.5)
        rig.start_agent()
        # A new device may hold only a few tasks, and a trial would never end with these.
        rig.submit("chain", "short", "--sweep=seed=1..100", spins=spins)
        rig.await_batch("short")
        rig.submit("chain", "long", "--sweep=seed=1..64", "--no-trial", spins=spins, rounds=10**8)
        wait_for(lambda: rig.device()["tasks_running"] == 32, "32 units to run at once")
        leave_often(rig, owner, floor, "key_beside_32_units", key_press)
