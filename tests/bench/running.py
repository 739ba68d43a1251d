"""What `lull run` adds to a program's own time. This part needs nvcc."""

import statistics
import subprocess
import time

from bench.rig import show, show_count, show_spread
from harness.runs import add_host, compile_programs


def timed(run):
    began = time.monotonic()
    printed = run()
    return time.monotonic() - began, printed


def compare(rig, name, program, *args):
    """Each trial has an argument of its own, so each is a new bundle, as real runs mostly are."""
    project, here, there = rig.project, [], []
    for trial in range(1 + min(rig.trials, 10)):
        words = [*map(str, args), f"trial{trial}"]
        command = ["run", program, "--on=ada", "--key", project.key, "--", *words]
        here.append(timed(lambda: subprocess.check_output([program, *words], text=True)))
        there.append(timed(lambda: project.lull(*command).stdout))
    local = statistics.median(seconds for seconds, _ in here[1:])
    show_count(f"run_{name}_prints_the_same", [a[1] == b[1] for a, b in zip(here, there)])
    show(f"run_{name}_local", local, "s")
    show(f"run_{name}_first_adds", there[0][0] - local, "s")
    show_spread(f"run_{name}_adds", [seconds - local for seconds, _ in there[1:]], "s")


def measure_running(rig):
    compile_programs(rig.home, counting=[], fourier=["-lcufft"])
    add_host(rig.project, "ada", "programs", always=False, settle_seconds=0)
    compare(rig, "small", rig.home / "counting", 1000, 10)
    compare(rig, "cufft", rig.home / "fourier")
