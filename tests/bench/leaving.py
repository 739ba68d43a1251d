"""How soon the owner has the GPU back, and what that costs the unit."""

import os
import random
import signal
import subprocess
import time
from contextlib import contextmanager

from bench.rig import ENDLESS_SWEEPS, MIB, bare, run_alone, show, show_count, show_spread
from harness import gpu
from harness.programs import wait_for

SLOW_FRAME = 1.25


class Owner:
    """A program that holds a context and rests, until it is told to draw frames."""

    def __init__(self, process):
        self.process = process
        self.frame_seconds = float(process.stdout.readline().split()[1]) / 1000

    def draw(self, seconds):
        print(seconds, file=self.process.stdin, flush=True)

    def last_slow_end(self):
        """When the last frame ended that was slow, or else the first began."""
        line = self.process.stdout.readline().split()
        frames = [[int(ns) / 1e9 for ns in frame.split(",")] for frame in line]
        slow = [end for begin, end in frames if end - begin > SLOW_FRAME * self.frame_seconds]
        return max(slow, default=frames[0][0])


@contextmanager
def resting_owner():
    command = [gpu.CHECKS / "owner_frames"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as one:
        yield Owner(one)


@contextmanager
def key_press(rig):
    rig.report_desktop("active")
    yield
    rig.report_desktop("ended")


@contextmanager
def new_terminal(rig):
    ends = os.openpty()
    yield
    for end in ends:
        os.close(end)


class Pace:
    """A running task's speed, from two pulses, which says how far it has got at any time."""

    def __init__(self, rig):
        (began, first), (self.seen, self.fraction) = rig.next_pulse(), rig.next_pulse()
        self.rig, self.speed = rig, (self.fraction - first) / (self.seen - began)

    def seconds_lost_at(self, moment):
        self.rig.await_gone()
        saved = sum(task["fraction"] for task in self.rig.device()["tasks_saved"][:1])
        return max(moment - self.seen - (saved - self.fraction) / self.speed, 0)


def time_leaving(rig, owner, floor, activity, delay):
    wait_for(rig.fraction, "a task to run")
    time.sleep(delay)
    pace = Pace(rig)
    time.sleep(random.uniform(0, 0.1))
    began = time.monotonic()
    with activity(rig):
        owner.draw(0.7)
        while rig.card.used() > floor:
            assert time.monotonic() < began + 20, "the memory was never freed"
            time.sleep(0.004)
        free = time.monotonic()
        lost = pace.seconds_lost_at(began)
        return [1000 * x for x in (owner.last_slow_end() - began, free - began, lost)]


def leave_often(rig, owner, floor, name, activity):
    """Every tenth trial comes about when a checkpoint is taken in passing."""
    trials = [
        time_leaving(rig, owner, floor, activity, 2.2 * (n % 10 == 2)) for n in range(rig.trials)
    ]
    for figure, values in zip(("to_full_speed", "to_memory_free", "work_lost"), zip(*trials)):
        show_spread(f"{name}_{figure}", values, "ms")


def measure_leaving(rig):
    with resting_owner() as owner:
        floor = rig.card.used() + 16 * MIB
        time.sleep(1.5)
        agent = rig.start_agent()
        rig.submit("ising_bytes", "long", size=8192, sweeps=ENDLESS_SWEEPS)
        leave_often(rig, owner, floor, "key", key_press)
        leave_often(rig, owner, floor, "terminal", new_terminal)
        assert agent.stop() is None


def measure_race(rig):
    total, rest = rig.card.memory()[0], rig.card.used()
    rig.start_agent()
    rig.submit("chain", "large", ballast=total * 3 // 4, blocks=8192, spins=10**5, rounds=10**9)
    outcomes = []
    for _ in range(rig.trials):
        rig.next_pulse()
        assert rig.card.used() - rest >= total * 3 // 4
        time.sleep(random.uniform(0, 0.1))
        outcomes.append(bare("owner_grab", 0.75)[0])
    show_count("race_won", [outcome == "ok" for outcome in outcomes])


def start_newcomer(rig):
    """Gives the time by which the runner had gone."""
    with subprocess.Popen([gpu.CHECKS / "owner_grab", "0.001"], stdout=subprocess.DEVNULL):
        wait_for(lambda: rig.device()["state"] != "computing", "the newcomer to be seen")
        return time.monotonic()


def measure_loss(rig):
    rig.start_agent()
    rig.submit("ising_bytes", "large", size=32768, sweeps=ENDLESS_SWEEPS)
    losses = []
    for trial in range(rig.trials):
        pace = Pace(rig)
        # Evenly from just before the first checkpoint begins until well after it is whole.
        time.sleep(2.2 + 1.6 * trial / rig.trials)
        losses.append(pace.seconds_lost_at(start_newcomer(rig)))
    show_spread("urgent_work_lost_of_1_gib", losses, "s")


def press_key(rig):
    with key_press(rig):
        rig.await_gone()


def kill_runner(rig):
    os.kill(*rig.agent.runners(), signal.SIGKILL)
    wait_for(lambda: not rig.fraction(), "the runner to be missed")


def kill_agent(rig):
    """Once there is a checkpoint on disk, so that the same task goes on."""
    if not rig.agent.files("checkpoints"):
        time.sleep(1)  # less work than this is not written
        with key_press(rig):
            wait_for(lambda: any(t["is_on_disk"] for t in rig.device()["tasks_saved"]), "a write")
        rig.next_pulse()
    rig.agent.kill()
    rig.agent.start()


def measure_interruptions(rig):
    values = {"size": 8192, "temperature": 2.3, "seed": 7}
    sweep_ms = run_alone("ising_bytes", sweeps=2000, **values)["run_ms"] / 2000
    values["sweeps"] = round(21000 / sweep_ms)
    expected = run_alone("ising_bytes", **values)["result"]
    rig.start_agent()
    rig.submit("ising_bytes", "troubled", **values)
    ways = [press_key, start_newcomer, kill_runner] * 16
    ways[8:8] = ways[20:20] = [kill_agent]
    for number, interrupt in enumerate(ways):
        rig.next_pulse()
        if number not in (24, 40):
            interrupt(rig)
            continue
        # An urgent exit and a kill that come after a checkpoint in passing, and go on from it.
        time.sleep(2)
        passed = rig.next_pulse()[1]
        time.sleep(1.2)
        interrupt(rig)
        assert rig.next_pulse()[1] > passed
    reached = rig.next_pulse()[1]
    [row] = rig.project.results("troubled")
    assert rig.project.task_states() == ["agreed"], "it must have been one task throughout"
    show("interrupted_done_by_then", 100 * reached, "%")
    show_count(f"interrupted_{len(ways)}_times_same_bits", [row["result"] == expected])
