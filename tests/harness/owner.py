"""The owner of an agent's machine: what they do to it, and what they then see."""

import json
import os
import random
import shutil

from harness.programs import process_fields, wait_for
from harness.reference import pack_floats

ENDLESS = ("--set", "rounds=4000000000", "--set", "spins=1000")
HOST_SOURCES = "desktop logins terminals schedule battery programs cpu_load disk".split()
DEVICE_SOURCES = ["pause", "gpu_use", "heat", "health"]


def offer_chain(project, bundles, *values, name="batch"):
    project.publish(bundles("chain"))
    project.submit("chain", *values, "--quorum", "1", name=name)


def offer_plate(project, bundles, size, name="batch", seed=None):
    """A unit with an input of 4 * size * size bytes, which it gives back. Returns that."""
    content = pack_floats(random.Random(seed).sample(range(1000), 8)).ljust(4 * size * size, b"\0")
    (project.home / "plate").write_bytes(content)
    project.publish(bundles("heat"))
    values = [f"--set=start={project.home / 'plate'}", f"--set=size={size}", "--set=steps=0"]
    project.submit("heat", *values, "--quorum", "1", name=name)
    return content


class Owner:
    """Gives the agent these settings, and starts it. It asks over the socket, which is cheap."""

    def __init__(self, project, always=False, env=None, start=True, **settings):
        self.agent = project.add_agent(start=False, always=always)
        self.agent.env.update(env or {})
        self.agent.configure(**settings)
        self.conf = self.agent.folder / "agent.conf"
        if start:
            self.agent.start()

    def types(self, *args, **options):
        done = self.agent.command_line(*args, **options)
        return done.stdout + done.stderr

    def status(self):
        return self.agent.ask(command="status")

    def cpu(self):
        return self.status()["devices"][-1]

    def project(self, name=None):
        return next(p for p in self.status()["projects"] if name in (None, p["name"]))

    def source(self, name):
        status = self.status()
        return {**status["sources"], **status["devices"][-1]["sources"]}[name]

    def doctor(self, status):
        report = json.loads(self.agent.command_line("doctor", "--json", status=status).stdout)
        assert report["ok"] == (status == 0)
        return {check["name"]: check for check in report["checks"]}

    def awaits(self, condition, what):
        try:
            return wait_for(condition, what)
        except AssertionError as failure:
            raise AssertionError(f"{failure}\n{self.types('status')}{self.agent.log()}") from None

    def awaits_source(self, name, state, words=""):
        def matches():
            source = self.source(name)
            return source["state"] == state and words in source["detail"] and source

        return self.awaits(matches, f"{name} to say {state}: {words}")

    def awaits_work(self):
        """Returns the task, once it has got further."""
        first = self.awaits(lambda: self.cpu()["task"], "work")

        def is_further():
            task = self.cpu()["task"]
            return task and task["fraction"] > first["fraction"] and task

        return self.awaits(is_further, "progress")

    def awaits_rest(self, words):
        """Returns the device, once it has no runner for a reason with these words."""

        def rests():
            cpu = self.cpu()
            return cpu["state"] == "paused" and words in cpu["reason"] and cpu

        cpu = self.awaits(rests, f"a rest, because {words}")
        assert not self.agent.runners()
        return cpu

    def awaits_checkpoint(self, least_ms=1):
        """Returns the task. On a busy machine, a runner may get too little time to save it."""

        def interrupt():
            self.awaits_work()
            self.agent.ask(command="pause")
            saved = self.awaits_rest("paused")["tasks_saved"]
            self.agent.ask(command="resume")
            return saved and saved[0]["saved_ms"] >= least_ms

        self.awaits(interrupt, "a checkpoint")
        return self.awaits_work()

    def awaits_resumption(self, saved):
        def has_moved():
            task = self.cpu()["task"]
            return task and task["fraction"] not in (0, saved["fraction"]) and task

        task = self.awaits(has_moved, "work to go on")
        assert task["id"] == saved["id"] and task["fraction"] > saved["fraction"] > 0

    def runner_threads(self):
        (runner,) = self.agent.runners()
        return [int(thread) for thread in os.listdir(f"/proc/{runner}/task")]

    def own_ticks(self):
        fields = filter(None, map(process_fields, self.agent.runners()))
        return sum(int(field[11]) + int(field[12]) for field in fields)

    def writes(self, folder, **files):
        """In the agent's /proc or /sys. No file is ever seen half written."""
        (self.agent.root / folder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (self.agent.root / "draft").write_text(f"{content}\n")
            (self.agent.root / "draft").replace(self.agent.root / folder / name)

    def starts_program(self, pid, name, uid=1000):
        self.writes(
            f"proc/{pid}", status=f"Name:\nUid:\t{uid}", cmdline=f"/bin/{name}\0", comm=name
        )

    def ends_program(self, pid):
        shutil.rmtree(self.agent.root / f"proc/{pid}")

    def hurries(self):
        """A resting agent looks at some things seldom, but at all of them when a setting is set."""
        assert self.agent.ask(command="set", name="max_gpu_watts", value="default") == {}
