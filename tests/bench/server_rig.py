"""What the server's benchmarks share: a project with hosts, the generator, and gauges."""

import hashlib
import json
import os
import platform
import shlex
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

from harness.programs import BIN, lull
from harness.project import Project
from harness.work import cpu_seconds
from server_check import QUORUM, check_batch

# Every host comes from one address, and syncs far more often than a real one.
SETTINGS = {"address_connections": 0, "host_requests_per_second": 0}
TOO_MANY_MEBIBYTES = 8192
PATIENCE_SECONDS = 3600
STALL_SECONDS = 60

# Host i belongs to account i + 1, after the operator's.
SEEDS = (
    """INSERT INTO account (id, name, created_ms)
       SELECT i + 1, 'volunteer-' || i, :now FROM numbers""",
    """INSERT INTO host (id, account_id, name, joined_ms, seen_ms, network, bundle_formats)
       SELECT i, i + 1, 'host-' || i, :now, :now, '127.0.0.0/24', 2 FROM numbers""",
    """INSERT INTO device (host_id, uuid, kind, model, machine, arch, driver, memory_bytes,
                           is_present)
       SELECT i, 'cpu', 'cpu', 'generator', :machine, 0, 0, 1 << 32, 1 FROM numbers""",
    """INSERT INTO token (sha256, role, account_id, host_id, created_ms)
       SELECT token_hash('bench', i), 'host', i + 1, i, :now FROM numbers
       UNION ALL SELECT token_hash('owner', i), 'account', i + 1, NULL, :now FROM numbers
       ORDER BY 1""",
)
NUMBERS = """WITH RECURSIVE numbers (i) AS
             (SELECT 1 UNION ALL SELECT i + 1 FROM numbers LIMIT :count)"""


def show(name, value, unit):
    text = f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    print(name, text, unit, flush=True)


def build_app(folder):
    lull("build", Path(__file__).with_name("server_app"), "--out", folder, "--no-gpu")
    return folder


def peak_megabytes(pid):
    """0 for a process that has ended."""
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith("VmHWM:"):
            return int(line.split()[1]) * 1024 / 1e6
    return 0


def token_hash(prefix, number):
    """A host's token is the one that server_host.c sends."""
    return hashlib.sha256(f"{prefix}{number:038}".encode()).digest()


class Generator:
    def __init__(self, site, hosts, flags):
        flags = {"hosts": hosts, "host_step": site.registered // hosts, **flags}
        words = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in flags.items()
        ]
        url, certificate = f"https://127.0.0.1:{site.project.port}", site.project.folder / "tls.crt"
        self.process = subprocess.Popen(
            [BIN / "server-load", "run", url, certificate, site.ledger, *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.accepted = 0

    def tally(self):
        """What has happened since the last call."""
        assert self.process.poll() is None, "the generator has failed"
        self.process.stdin.write(b"\n")
        line = self.process.stdout.readline()
        assert line, "the generator has failed"
        tally = SimpleNamespace(**json.loads(line))
        self.accepted += tally.accepted
        return tally

    def tallies(self, what, every_seconds=0.05):
        """Goes on for as long as the server hands out work."""
        deadline = time.monotonic() + STALL_SECONDS
        while time.monotonic() < deadline:
            time.sleep(every_seconds)
            tally = self.tally()
            if tally.tasks:
                deadline = time.monotonic() + STALL_SECONDS
            yield tally
        raise AssertionError(f"no task came in {STALL_SECONDS} s of waiting for {what}")

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            self.process.stdin.close()
            assert failure or self.process.wait(PATIENCE_SECONDS) == 0, "the generator has failed"
        finally:
            self.process.kill()
            self.process.wait()
            self.process.stdout.close()


class Site:
    """A new project, with registered hosts and the app, whose server runs inside `with`."""

    def __init__(self, home, bundle, registered, **settings):
        self.project = Project(home, **SETTINGS, **settings)
        self.bundle, self.registered, self.ledger = bundle, registered, home / "ledger"
        self.periods, self.earlier_peak = {}, 0
        self.ledger.touch()
        self.seed_hosts()

    def seed_hosts(self):
        values = {"count": self.registered, "now": int(time.time() * 1000)}
        with closing(sqlite3.connect(self.project.folder / "lull.db")) as db, db:
            db.create_function("token_hash", 2, token_hash)
            db.execute("BEGIN")
            for statement in SEEDS:
                db.execute(f"{NUMBERS} {statement}", {**values, "machine": platform.machine()})

    def __enter__(self):
        self.project.server.start()
        try:
            self.project.publish(self.bundle)
        except BaseException:
            self.project.close()
            raise
        return self

    def __exit__(self, *_):
        problems = self.project.close()
        assert not problems, problems[0]

    @property
    def pid(self):
        return self.project.server.process.pid

    def peak_megabytes(self):
        """Of every run of the server so far."""
        return max(self.earlier_peak, peak_megabytes(self.pid))

    def restart(self):
        """Returns the seconds from starting the server to its first answer."""
        self.earlier_peak = self.peak_megabytes()
        problem = self.project.server.stop()
        assert not problem, problem
        began = time.monotonic()
        self.project.server.start()
        assert self.project.call("GET", "/batches").status == 200
        return time.monotonic() - began

    def submit(self, name, units, mebibytes=(1,)):
        """That many units for each size in turn. Returns the seconds that it took."""
        sizes = ",".join(map(str, mebibytes))
        flags = [f"--sweep=mebibytes={sizes}", f"--sweep=n=1..{units}", f"--quorum={QUORUM}"]
        began = time.monotonic()
        self.project.submit("stripes", *flags, name=name, timeout=PATIENCE_SECONDS)
        seconds = time.monotonic() - began
        assert self.project.batch(name)["units"]["total"] == units * len(mebibytes)
        self.periods[name] = units
        return seconds

    def generator(self, hosts, **flags):
        return Generator(self, hosts, flags)

    def complete(self, name, units, hosts, **flags):
        """Submits a batch, and has the generator do all of it."""
        self.submit(name, units)
        with self.generator(hosts, **flags) as generator:
            for tally in generator.tallies(f"{name} to be done"):
                if not tally.accepted and self.project.batch(name)["state"] == "done":
                    break

    def gauges(self, generator, batch="batch"):
        valid = self.project.batch(batch)["units"]["valid"]
        return SimpleNamespace(
            reports=QUORUM * valid,
            server_seconds=cpu_seconds(self.pid),
            generator_seconds=cpu_seconds(generator.process.pid),
            seconds=time.monotonic(),
        )

    def check(self):
        """Call it once the generator has ended. Returns how many results are right."""
        return sum(
            check_batch(self.project, self.ledger, name, period)
            for name, period in self.periods.items()
        )


@contextmanager
def profile(pid, path, flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["perf", "record", "--quiet", *shlex.split(flags), "-p", str(pid), "-o", path]
    perf = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    try:
        yield
        assert perf.poll() is None, "perf could not record the server"
    finally:
        perf.send_signal(signal.SIGINT)
        perf.wait()


def download(site, batch):
    """Runs `lull results`. Returns its rows, its seconds and its peak memory."""
    environment = {**os.environ, "LULL_LINK": site.project.admin_link}
    command = [BIN / "lull", "results", batch, "--format", "ndjson"]
    rows, peak, began = 0, 0, time.monotonic()
    # wait4 would count this process's memory too, from before the exec.
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, bufsize=0) as process:
        while piece := process.stdout.read(1 << 16):
            rows += piece.count(b"\n")
            peak = max(peak, peak_megabytes(process.pid))
    assert process.returncode == 0, "lull results has failed"
    return rows, time.monotonic() - began, peak
