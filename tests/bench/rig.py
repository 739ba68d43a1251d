"""What the GPU's benchmarks share: a project, an agent with its idle policy on, and gauges."""

import ctypes
import json
import statistics
import subprocess
import time
from pathlib import Path

from harness import gpu
from harness.programs import lull, settings_flags, wait_for
from harness.project import Project

MIB = 2**20
ENDLESS_SWEEPS = 10**9


def show(name, value, unit):
    print(f"{name} {value:.4g} {unit}", flush=True)


def show_count(name, outcomes):
    """For what must hold every time: a miss fails the run."""
    show(name, sum(outcomes), f"of_{len(outcomes)}")
    assert all(outcomes), name


def show_spread(name, values, unit, worst=max):
    show(f"{name}_median", statistics.median(values), unit)
    show(f"{name}_worst", worst(values), unit)


def bare(program, *args):
    """The words that one of the bare programs prints."""
    command = [gpu.CHECKS / program, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def run_alone(app, **values):
    """One undisturbed unit, with no agent."""
    return json.loads(lull("test", gpu.bundle(app), "--json", *settings_flags(values)).stdout)


def cpu_seconds(pid):
    """Of all its threads, and of the children that it has reaped."""
    libc, clock = ctypes.CDLL(None), ctypes.c_int()
    assert libc.clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    reaped = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    return time.clock_gettime(clock.value) + sum(map(int, reaped)) / 100


class Card:
    """The first GPU, through NVML itself."""

    def __init__(self):
        self.nvml, self.handle = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
        assert self.nvml.nvmlInit_v2() == 0
        assert self.nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(self.handle)) == 0

    def memory(self):
        """Total, free and used."""
        sizes = (ctypes.c_ulonglong * 3)()
        assert self.nvml.nvmlDeviceGetMemoryInfo(self.handle, sizes) == 0
        return list(sizes)

    def used(self):
        return self.memory()[2]

    def watts(self):
        milliwatts = ctypes.c_uint()
        assert self.nvml.nvmlDeviceGetPowerUsage(self.handle, ctypes.byref(milliwatts)) == 0
        return milliwatts.value / 1000


class Rig:
    def __init__(self, home, trials):
        self.home, self.trials, self.card = home, trials, Card()
        self.project = self.agent = None
        self.renew_project()

    def renew_project(self):
        if self.project:
            self.close()
        self.project = Project(self.home / f"at{time.monotonic_ns()}")
        self.project.server.start()
        self.published = set()

    def close(self):
        self.project.close()

    def start_agent(self, env=None, **settings):
        """It watches this machine's own terminals and load, and only comes back sooner."""
        self.agent = self.project.add_agent(cpu=False, start=False, always=False)
        self.agent.env = env or {}
        self.agent.configure(**{"idle_seconds": 1, "settle_seconds": 0, **settings})
        return self.agent.start()

    def submit(self, app, name, *args, **values):
        if app not in self.published:
            self.published.add(app)
            self.project.publish(gpu.bundle(app))
        self.project.submit(app, "--quorum=1", *args, *settings_flags(values), name=name)

    def await_batch(self, name, seconds=300):
        wait_for(lambda: self.project.batch(name)["state"] == "done", name, seconds)

    def valid_count(self, name):
        return self.project.batch(name)["units"]["valid"]

    def device(self):
        return self.agent.ask(command="status")["devices"][0]

    def fraction(self):
        return (self.device()["task"] or {}).get("fraction")

    def next_pulse(self):
        """Waits for a running task to be seen further on. Gives the time, and its fraction."""
        before = wait_for(self.fraction, "a task to run")
        deadline = time.monotonic() + 30
        while (now := self.fraction()) in (before, None):
            assert time.monotonic() < deadline, "the task got nowhere"
            time.sleep(0.002)
        return time.monotonic(), now

    def await_gone(self):
        wait_for(lambda: self.device()["state"] not in ("computing", "leaving"), "the runner to go")

    def report_desktop(self, state):
        """As lull-idle does."""
        reply = self.agent.ask(command="activity", desktop=":0", source="x11", state=state)
        assert reply == {}, reply
