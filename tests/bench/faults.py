"""A faulting and an endless kernel, each among sound units."""

import time

from bench.rig import show_count, show_spread
from harness import reference
from harness.programs import wait_for

MAX_LAUNCH_MS = 300
SOUND = 7


def ended_tasks(rig):
    return rig.project.sql(
        "SELECT unit_id, state, message FROM task WHERE state IN ('errored', 'returned')"
    )


def run_trial(rig, name, trouble, state, words):
    """Gives how long the agent took to be rid of it, and whether all the others came out right."""
    agent = rig.start_agent(max_launch_ms=MAX_LAUNCH_MS)
    troubles = ",".join(map(str, [0, 0, trouble] + [0] * (SOUND - 2)))
    began = time.monotonic()
    rig.submit("chain", name, f"--sweep=trouble={troubles}", rounds=3, trouble_at=1)
    wait_for(lambda: ended_tasks(rig), "the troubled task to end")
    seconds = time.monotonic() - began
    wait_for(lambda: rig.valid_count(name) == SOUND, "the sound units")
    rows = rig.project.call("GET", f"/batches/{name}/results").rows()
    assert agent.process.poll() is None
    agent.kill()
    expected, ended = reference.chain(rounds=3), ended_tasks(rig)
    return seconds, (
        len({unit for unit, _, _ in ended}) == 1
        and all(found == state and words in message for _, found, message in ended)
        and [reference.as_integers(row["result"]) for row in rows] == [expected] * SOUND
    )


def measure_faults(rig):
    for kind, *facts in (
        ("faulting", 1, "errored", "ILLEGAL_ADDRESS"),
        ("endless", 2, "returned", "max_launch_ms"),
    ):
        trials = []
        for _ in range(rig.trials):
            trials.append(run_trial(rig, "trial", *facts))
            rig.renew_project()
        show_spread(f"{kind}_task_ended_after", [seconds for seconds, _ in trials], "s")
        show_count(f"{kind}_spared_the_others", [ok for _, ok in trials])
