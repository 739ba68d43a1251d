"""Runs an executable through common/program_client.h, as the agent does."""

import json
import os
import select
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.programs import BIN, BUILD

MIB = 2**20
LIMITS = {
    "memory_bytes": 256 * MIB,
    "scratch_bytes": 16 * MIB,
    "printed_bytes": MIB,
    "time_ms": 60000,
    "threads": 64,
}
ORDINARY_USER = 54321


class Site:
    """A folder with the runner in it, and the user who plays the agent: None for ourselves."""

    def __init__(self, user=None):
        self.user = user
        self.folder = Path(tempfile.mkdtemp(prefix="lull confined "))
        self.driver = self.folder / "bin/run-confined"
        self.driver.parent.mkdir()
        built = BIN / self.driver.name
        shutil.copy(built if built.exists() else BUILD.parent / "checks" / built.name, self.driver)
        shutil.copy(BIN / "lull-runner", self.driver.parent)
        if (BUILD / "lib").exists():
            shutil.copytree(BUILD / "lib", self.folder / "lib")
        self.own(self.folder)
        self.runs = []

    def own(self, path):
        if self.user:
            os.chown(path, self.user, self.user)
        return path

    def new_folder(self):
        return self.own(Path(tempfile.mkdtemp(dir=self.folder)))

    def write(self, name, content, mode=0o600):
        path = self.new_folder() / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.own(path).chmod(mode)
        return path

    def popen(self, *command, **options):
        """Starts a command as the site's user, unconfined."""
        user = {"user": self.user, "group": self.user, "extra_groups": []} if self.user else {}
        return subprocess.Popen([*map(str, command)], cwd=self.folder, **user, **options)

    def unconfined(self, *command, **options):
        """Returns the exit status and stdout."""
        with self.popen(*command, stdout=subprocess.PIPE, text=True, **options) as process:
            printed = process.communicate(timeout=120)[0]
        return process.returncode, printed

    def refusal(self, *wrapper):
        """Why this system cannot confine programs, or None."""
        status, printed = self.unconfined(*wrapper, self.driver)
        return json.loads(printed)["message"] if status else None

    def start(self, executable, *arguments, **options):
        self.runs.append(Run(self, executable, arguments, **options))
        return self.runs[-1]

    def run(self, executable, *arguments, **options):
        return self.start(executable, *arguments, **options).finish()

    def close(self):
        for run in self.runs:
            run.close()
        shutil.rmtree(self.folder)


def named(paths):
    return [{"name": name, "path": str(path)} for name, path in dict(paths).items()]


class Run:
    """`files` and `inputs` map names to paths, and `outputs` names to their limits."""

    def __init__(self, site, executable, arguments, files=(), inputs=(), outputs=(), **job):
        folder = site.new_folder()
        self.outputs = {name: folder / f"output {i}" for i, name in enumerate(outputs)}
        job = {
            "device": "cpu",
            "files": named({Path(executable).name: executable, **dict(files)}),
            "inputs": named(inputs),
            "outputs": [{**o, "max_bytes": outputs[o["name"]]} for o in named(self.outputs)],
            "arguments": [*map(str, arguments)],
            **LIMITS,
            **job,
        }
        self.agent = site.popen(
            site.driver,
            site.write("job.json", json.dumps(job)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.stdout = self.stderr = self.unread = b""
        self.events, self.last = [], None

    def take(self):
        while b"\n" not in self.unread:
            assert select.select([self.agent.stdout], [], [], 120)[0], "no event came"
            more = self.agent.stdout.read(MIB)
            assert more, f"the client ended, after {self.last} and {self.stderr}"
            self.unread += more
        line, self.unread = self.unread.split(b"\n", 1)
        event = json.loads(line)
        if event["event"] == "stdout":
            self.stdout += bytes.fromhex(event["hex"])
        elif event["event"] == "stderr":
            self.stderr += bytes.fromhex(event["hex"])
        else:
            self.events.append(event)
        if event["event"] in ("ended", "failed"):
            self.last = event

    def expect(self, kind):
        """Waits for an event of a kind, and takes it from the list."""
        while not (found := [event for event in self.events if event["event"] == kind]):
            assert not self.last, f"{self.last['message']}: {self.stderr}"
            self.take()
        self.events.remove(found[0])
        return found[0]

    def await_printed(self, text):
        while text not in self.stdout:
            assert not self.last, f"{self.last['message']}: {self.stderr}"
            self.take()
        return self

    def order(self, line):
        self.agent.stdin.write(f"{line}\n".encode())
        return self.expect("answer")["has"]

    def finish(self):
        while not self.last:
            self.take()
        assert self.agent.wait(30) == (self.last["event"] == "failed")
        self.how, self.status = self.last.get("how"), self.last.get("status")
        self.message = self.last["message"]
        return self

    def close(self):
        self.agent.kill()
        self.agent.wait()
        self.agent.stdin.close()
        self.agent.stdout.close()


def site_for(who):
    """A fixture's body. Root and an ordinary user are confined in different ways."""
    if who == "root" and os.geteuid() != 0:
        pytest.skip("the tests are not running as root")
    site = Site(ORDINARY_USER if who == "user" and os.geteuid() == 0 else None)
    refusal = site.refusal()
    if not refusal:
        yield site
    site.close()
    if refusal:
        assert "cannot confine programs" in refusal
        pytest.skip(refusal)
