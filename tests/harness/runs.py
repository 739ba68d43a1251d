"""Agents that allow programs, and `lull run` on them."""

import os
import subprocess

from harness.programs import BIN, ROOT, wait_for
from harness.project import Agent


def add_host(project, account, allow="cpu,programs", always=True, env=None, **settings):
    """On the CPU alone if that is allowed, or else on the GPU alone. Returns once it is online."""
    on_cpu = "cpu" in allow
    flags = ["--always"] * always + ["--cpu", "1"] * on_cpu
    agent = Agent(project.home / f"agent{len(project.agents)}", *flags)
    agent.env.update({**({"CUDA_VISIBLE_DEVICES": ""} if on_cpu else {}), **(env or {})})
    agent.command_line("join", project.join_link, "--name", account, "--allow", allow)
    agent.configure(**settings)
    project.agents.append(agent.start())
    online = """SELECT 1 FROM device JOIN host ON host.id = host_id
                JOIN account ON account.id = account_id WHERE account.name = ? AND is_present"""
    wait_for(lambda: project.sql(online, account), "the host to offer its device")
    return agent


def compile_programs(folder, **flags_by_name):
    """From tests/programs, for this machine's GPU."""
    nvcc, sources = ["nvcc", "-arch=native"], ROOT / "tests/programs"
    builds = [
        subprocess.Popen([*nvcc, sources / f"{name}.cu", *flags, "-o", folder / name])
        for name, flags in flags_by_name.items()
    ]
    assert [build.wait() for build in builds] == [0] * len(builds)


class Run:
    """`lull run`, while it goes on. It prints to files, which a test may read meanwhile."""

    def __init__(self, project, folder, program, on, *flags, args=(), link=None, key=None):
        self.paths = [folder / f"{id(self)}.{stream}" for stream in ("out", "err")]
        command = [BIN / "lull", "run", program, "--on", on, "--key", key or project.key, *flags]
        with open(self.paths[0], "wb") as out, open(self.paths[1], "wb") as err:
            self.process = subprocess.Popen(
                [*map(str, command), "--", *map(str, args)],
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                cwd=folder,
                env={**os.environ, "LULL_LINK": link or project.admin_link},
            )

    @property
    def stdout(self):
        return self.paths[0].read_text(errors="replace")

    @property
    def stderr(self):
        return self.paths[1].read_text(errors="replace")

    def await_text(self, text, seconds=60):
        def has_come():
            has_ended = self.process.poll() is not None
            found = text in self.stdout + self.stderr
            assert found or not has_ended, self.stdout + self.stderr
            return found

        wait_for(has_come, repr(text), seconds)
        return self

    def end(self, status=0, seconds=120):
        try:
            assert self.process.wait(seconds) == status, (self.process.returncode, self.stderr)
        finally:
            self.process.kill()
        return self
