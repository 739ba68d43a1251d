"""Running lull's programs."""

import fcntl
import os
import signal
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("LULL_BUILD", "build")
BIN = BUILD / "bin"
SANITIZER_MARKS = ("Sanitizer", "runtime error:")


def run(program, *args, status=0, env=None, stdin="", cwd=None, timeout=120):
    """Runs a program to its end and checks its exit status, unless that is None."""
    done = subprocess.run(
        [str(BIN / program), *map(str, args)],
        input=stdin,
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        timeout=timeout,
    )
    assert not any(mark in done.stderr for mark in SANITIZER_MARKS), done.stderr
    assert status in (None, done.returncode), f"exit status {done.returncode}: {done.stderr}"
    return done


def lull(*args, **options):
    return run("lull", *args, **options)


def find_faketime():
    """The library that makes a program's clocks run fast, or None."""
    places = (Path("/usr").glob(f"lib*/{arch}faketime/libfaketimeMT.so.1") for arch in ("", "*/"))
    return next((str(path) for found in places for path in found), None)


def is_shipped(app):
    return (ROOT / "kernels" / app / "app.json").exists()


def bundles_in(folder):
    """Gives a shipped or test app's unsigned bundle, for the CPU, built once among processes."""
    folder.mkdir(exist_ok=True)

    def get(name):
        with open(folder / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / name).exists():
                source = ROOT / ("kernels" if is_shipped(name) else "tests/apps") / name
                lull("build", source, "--out", folder / name, "--no-gpu")
        return folder / name

    return get


def settings_flags(values):
    return [f"--set={name}={value}" for name, value in values.items()]


def wait_for(condition, what, seconds=60):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return outcome


class Service:
    """A long-running program, which may be stopped, killed and started again."""

    def __init__(self, log_path, ready_mark, program, *args):
        self.command = [str(BIN / program), *map(str, args)]
        self.log_path, self.ready_mark = log_path, ready_mark
        self.env = {}
        self.process = None

    def log(self):
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def start(self, wait=True):
        starts = self.log().count(self.ready_mark)
        with open(self.log_path, "ab") as log:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **self.env},
            )
        if wait:
            wait_for(
                lambda: (
                    self.log().count(self.ready_mark) > starts or self.process.poll() is not None
                ),
                "a program to start",
            )
            assert self.process.poll() is None, self.log()
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None

    def stop(self):
        """Returns what was wrong with how the program ran or ended, if anything."""
        status = 0
        if self.process:
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
            try:
                status = self.process.wait(30)
            except subprocess.TimeoutExpired:
                status = "a hang"
            self.kill()
        if status != 0 or any(mark in self.log() for mark in SANITIZER_MARKS):
            return f"{self.command} ended with {status}:\n{self.log()[-6000:]}"
        return None

    def children(self):
        found = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            if (process_fields(stat.parent.name) or [0, 0])[1] == str(self.process.pid):
                found.append(int(stat.parent.name))
        return found


def process_fields(pid):
    """The fields of /proc/PID/stat from the state on, or None if the process has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields


def process_arguments(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    except OSError:
        return []
