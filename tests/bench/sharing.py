"""Small units side by side, against the same units one at a time."""

import time

from bench.leaving import key_press, leave_often, resting_owner
from bench.rig import MIB, run_alone, show, show_spread
from harness.programs import wait_for

SPAN_SECONDS = 1


def rates(rig, name, units, spans, **values):
    """Units validated a second, over successive spans once the batch is well under way."""
    rig.submit("chain", name, f"--sweep=seed=1..{units}", **values)
    wait_for(lambda: rig.valid_count(name) > 10, "the batch to begin")
    time.sleep(4 if spans > 1 else 0)
    marks = []
    for _ in range(spans + 1):
        marks.append((time.monotonic(), rig.valid_count(name)))
        time.sleep(SPAN_SECONDS if spans > 1 else 4 * (len(marks) == 1))
    assert marks[-1][1] < units, "the batch ran out before the last span had ended"
    rig.await_batch(name)
    return [(b[1] - a[1]) / (b[0] - a[0]) for a, b in zip(marks, marks[1:])]


def sums(rig, name):
    return [row["result"]["sum"] for row in rig.project.results(name)]


def compare(rig, unit_ms, spins, spans):
    name = f"units_of_{unit_ms}_ms"
    rig.agent.set(max_streams=1)
    [alone] = rates(rig, f"{name}_alone", 5000 // unit_ms + 20, 1, spins=spins)
    rig.agent.set(max_streams=32)
    together = rates(rig, name, round(32 * alone * (spans + 4.5)), spans, spins=spins)
    expected = sums(rig, f"{name}_alone")
    assert len(set(expected)) == len(expected), "each unit sets variables of its own"
    show(f"{name}_one_at_a_time", alone, "units/s")
    show_spread(f"{name}_speed_up", [rate / alone for rate in together], "x", worst=min)
    show(f"{name}_same_results", sums(rig, name)[: len(expected)] == expected, "bool")


def measure_sharing(rig):
    spins_per_ms = 10**7 / run_alone("chain", spins=10**7)["run_ms"]
    with resting_owner() as owner:
        floor = rig.card.used() + 16 * MIB
        time.sleep(1.5)
        rig.start_agent()
        for unit_ms in (50, 5):
            compare(rig, unit_ms, round(unit_ms * spins_per_ms), max(rig.trials, 2))
        rig.submit(
            "chain", "long", "--sweep=seed=1..64", spins=round(5 * spins_per_ms), rounds=10**8
        )
        wait_for(lambda: rig.device()["tasks_running"] == 32, "32 units to run at once")
        leave_often(rig, owner, floor, "key_beside_32_units", key_press)
