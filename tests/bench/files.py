"""A large file goes from lull to an agent and back, and each of its four transfers is cut.

All bytes pass through a relay in Python, which counts and cuts them, so the speeds are floors.
It needs about eight times the file's size on disk, and twice that size in memory for the runner.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

from harness.object_store import MISSING, ObjectStore, find_minio
from harness.programs import BIN, lull, wait_for
from harness.project import Project
from harness.relay import Relay

MIB = 1 << 20
WAYS = ["folder", "s3_direct", "s3_relayed"]
PATIENCE_SECONDS = 1200
KERNEL = 'extern "C" __global__ void idle(unsigned char *bytes) { (void)bytes; }\n'
APP = {
    "format": 1,
    "name": "echo",
    "sources": ["echo.cu"],
    "params": {"size": {"type": "u64", "max": 1 << 38, "default": 1}},
    "buffers": {
        "question": {"role": "input", "type": "u8", "count": "size"},
        "answer": {"role": "output", "type": "u8", "count": "size"},
    },
    "plan": [
        {"copy": "question", "to": "answer"},
        {"kernel": "idle", "grid": 1, "block": 1, "args": ["answer"]},
    ],
}


def build_app(folder):
    (folder / "app").mkdir()
    (folder / "app/app.json").write_text(json.dumps(APP))
    (folder / "app/echo.cu").write_text(KERNEL)
    lull("build", folder / "app", "--out", folder / "bundle", "--no-gpu")


def write_file(path, mib):
    """No two of its blocks are alike, so a piece in the wrong place shows."""
    block = os.urandom(MIB - 8)
    with open(path, "wb") as file:
        for number in range(mib):
            file.write(number.to_bytes(8, "little") + block)


def digest_of(path):
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(MIB):
            digest.update(block)
    return digest.hexdigest()


def peak_mib(pid):
    """0 once the process has ended."""
    with suppress(OSError, TypeError):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
    return 0


def run_lull(link, *args):
    """Returns its peak memory, as last seen: wait4's figure would include this program's."""
    with tempfile.TemporaryFile("w+") as log:
        env = {**os.environ, "LULL_LINK": link}
        process = subprocess.Popen([BIN / "lull", *map(str, args)], stdout=log, stderr=log, env=env)
        peak, deadline = 0, time.monotonic() + PATIENCE_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            peak = peak_mib(process.pid) or peak
            time.sleep(0.01)
        process.kill()
        log.seek(0)
        assert process.wait() == 0, log.read()
    return peak


class Trip:
    def __init__(self, way, home, size, stack):
        self.way, self.size, self.stack, self.relays = way, size, stack, []
        settings = {}
        if way != "folder":
            store = ObjectStore(home / "store")
            stack.callback(store.stop)
            settings = store.start().new_bucket()
            settings["s3_public_endpoint"] = f"https://127.0.0.1:{self.cutter(store.port)}"
            settings["s3_direct"] = "yes" if way == "s3_direct" else "no"
        self.project = Project(home / "project", **settings)
        stack.callback(self.project.close)
        self.project.server.start()
        self.port = self.cutter(self.project.port)

    def cutter(self, port):
        self.relays.append(Relay(SimpleNamespace(port=port, join_link=""), self.size * 3 // 5))
        self.stack.callback(self.relays[-1].close)
        return self.relays[-1].listener.getsockname()[1]

    def link(self, link):
        return link.replace(f":{self.project.port}/", f":{self.port}/")

    def show(self, name, value, unit):
        print(f"{self.way}_{name} {value:.4g} {unit}", flush=True)

    def leg(self, name, transfers, move):
        """`move` returns the client's peak memory."""
        for relay in self.relays:
            relay.cuts = relay.carried_bytes = 0
        began, size = time.monotonic(), transfers * self.size
        peak = move()
        seconds = time.monotonic() - began
        cuts = sum(relay.cuts for relay in self.relays)
        extra = sum(relay.carried_bytes for relay in self.relays) - size
        assert cuts >= transfers and extra < size // 2, f"{name}: {cuts} cuts, {extra} bytes extra"
        self.show(f"{name}_speed", size / MIB / seconds, "MiB/s")
        self.show(f"{name}_peak_memory", peak, "MiB")
        self.show(f"{name}_cuts", cuts, "cuts")
        self.show(f"{name}_extra_bytes", 100 * extra / size, "%")
        self.show(f"{name}_through_server", 100 * self.relays[-1].carried_bytes / size, "%")

    def compute(self):
        agent = self.project.add_agent(self.link(self.project.join_link))
        wait_for(lambda: self.project.task_states() == ["agreed"], "the result", PATIENCE_SECONDS)
        return peak_mib(agent.process.pid)


def measure(way, folder, digest):
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
        trip = Trip(way, home, (folder / "file").stat().st_size, stack)
        project, link = trip.project, trip.link(trip.project.admin_link)
        project.publish(folder / "bundle")
        values = [f"--set=question={folder}/file", f"--set=size={trip.size}", "--quorum=1"]
        trip.leg("submit", 1, lambda: run_lull(link, "submit", "echo", "--name=big", *values))
        trip.leg("agent", 2, trip.compute)
        trip.leg("results", 1, lambda: run_lull(link, "results", "big", "--out", home / "out"))
        assert digest_of(home / "out/1/answer") == digest
        trip.show("server_peak_memory", peak_mib(project.server.process.pid), "MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=2048, help="the file's size, from 64 (2048)")
    parser.add_argument("--way", action="append", choices=WAYS, help="may be repeated (all)")
    options = parser.parse_args()
    ways = options.way or WAYS
    if ways != ["folder"] and not find_minio():
        parser.exit(1, f"{MISSING}; or give --way folder\n")
    with tempfile.TemporaryDirectory(prefix="lull-bench-") as name:
        folder = Path(name)
        build_app(folder)
        write_file(folder / "file", options.mib)
        digest = digest_of(folder / "file")
        for way in ways:
            measure(way, folder, digest)


if __name__ == "__main__":
    main()
