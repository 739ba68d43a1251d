"""The shipped apps' speed through the server, and the longest launch that each makes."""

import ctypes
import os
import random
import struct
import subprocess
import time
from pathlib import Path

from bench.rig import run_alone, show
from harness import science

LONGEST_LAUNCH_MS = 20
BODIES, STEPS = 10**6, 150
# Of a uniform cube of mass 1 and side 1.
CUBE_ENERGY = -0.9411563
ONSAGER_AT_2 = {"energy": -1.7455646, "magnetisation": 0.9113194}


def driver_path():
    ctypes.CDLL("libcuda.so.1")
    lines = Path("/proc/self/maps").read_text().splitlines()
    return next(line.split()[-1] for line in lines if "/libcuda.so" in line)


class LaunchTimer:
    """Builds launch_timer.c, which a program with `env` loads in front of the driver."""

    def __init__(self, folder):
        folder.mkdir()
        self.totals, driver = folder / "totals", folder / "driver.so"
        self.totals.write_bytes(bytes(24))
        # The driver's own name is the timer's too, so the timer is linked to an alias of it.
        build = ["cc", "-shared", "-fPIC", "-O2", "-D_GNU_SOURCE", "-pthread"]
        subprocess.run([*build, "-xc", os.devnull, "-o", driver], check=True)
        source = [Path(__file__).with_name("launch_timer.c"), f'-DTOTALS_PATH="{self.totals}"']
        link = ["-Wl,--no-as-needed", driver, "-ldl", "-o", folder / "libcuda.so.1"]
        subprocess.run([*build, *source, *link], check=True)
        driver.unlink()
        driver.symlink_to(driver_path())
        folders = filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")])
        self.env = {"LD_LIBRARY_PATH": os.pathsep.join(folders)}

    def read(self):
        """How many launches there have been, their time together, and the longest, in ms."""
        return struct.unpack("3d", self.totals.read_bytes())

    def show_longest(self, app):
        launches, total_ms, longest_ms = self.read()
        show(f"{app}_launches", launches, "launches")
        show(f"{app}_in_launches", total_ms / 1000, "s")
        show(f"{app}_longest_launch", longest_ms, "ms")
        assert 0 < longest_ms <= LONGEST_LAUNCH_MS


def start_timed_agent(rig):
    timer = LaunchTimer(rig.home / "timer")
    rig.start_agent(env=timer.env)
    return timer


def time_unit(rig, app, name, **values):
    """The seconds from before `lull submit` until the unit is valid, and its result."""
    began = time.monotonic()
    rig.submit(app, name, **values)
    rig.await_batch(name, seconds=1800)
    return time.monotonic() - began, rig.project.results(name)[0]["result"]


def measure_nbody(rig):
    chance, path = random.Random(1), rig.home / "cube.bin"
    places = ([chance.random() for _ in "xyz"] for _ in range(BODIES))
    path.write_bytes(science.pack_bodies((-1, 1 / BODIES, *place, 0, 0, 0) for place in places))
    timer = start_timed_agent(rig)
    values = {"bodies": path, "dt": 0.001, "softening": 0.005}
    time_unit(rig, "nbody", "warm", steps=0, **values)
    short_seconds, _ = time_unit(rig, "nbody", "short", steps=1, **values)
    seconds, result = time_unit(rig, "nbody", "timed", steps=STEPS, **values)
    drift = abs(result["energy_end"] / result["energy_start"] - 1)
    assert abs(result["energy_start"] - CUBE_ENERGY) < 2e-3 and drift < 1e-6, result
    # The leapfrog needs the pulls once before its first step.
    show("nbody", (STEPS + 1) * BODIES**2 / seconds, "interactions/s")
    show("nbody_each_step", (STEPS - 1) * BODIES**2 / (seconds - short_seconds), "interactions/s")
    show("nbody_unit", seconds, "s")
    show("nbody_energy_drift", drift, "of_1")
    timer.show_longest("nbody")


def measure_ising(rig):
    brief = {"size": 32768, "temperature": 2.269, "sweeps": 100}
    expected = run_alone("ising_bytes", **brief)["result"]
    timer = start_timed_agent(rig)
    assert time_unit(rig, "ising", "warm", **brief)[1] == expected
    for size, sweeps in (8192, 60000), (32768, 10000), (65536, 2500):
        seconds, result = time_unit(rig, "ising", f"s{size}", size=size, sweeps=sweeps)
        assert all(abs(result[name] - ONSAGER_AT_2[name]) < 1e-5 for name in result), result
        show(f"ising_{size}", sweeps * size**2 / seconds / 1e9, "updates/ns")
    timer.show_longest("ising")


def measure_frb(rig):
    timer, chance = start_timed_agent(rig), random.Random(1)
    for name, nchans, samples in ("warm", 64, 2**12), ("long", 1024, 2**18), ("wide", 2**16, 2**12):
        header = {**science.HEADER, "nchans": nchans, "foff": -256 / nchans}
        content = bytearray().join(chance.randbytes(nchans) for _ in range(samples))
        for channel, shift in enumerate(science.shifts(header, 700)):
            content[(2000 + shift) * nchans + channel] = 255
        (path := rig.home / f"{name}.fil").write_bytes(science.pack_header(header) + content)
        seconds, result = time_unit(rig, "frb", name, data=path)
        assert abs(result["dm"] - 700) <= 1 and abs(result["sample"] - 2000) <= 1, result
        if name != "warm":
            show(f"frb_{name}_unit", seconds, "s")
    timer.show_longest("frb")
