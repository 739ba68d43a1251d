"""`lull-agent run` as a cluster's job."""

import json
import re
import subprocess

import pytest

from harness.programs import Service, run


class Job(Service):
    """Its temporary folder is made in `scratch`."""

    count = 0

    def __init__(self, project, link, *args, env=None):
        Job.count += 1
        self.scratch = project.home / f"job{Job.count}"
        self.scratch.mkdir()
        log = self.scratch.with_suffix(".log")
        super().__init__(log, "Working for", "lull-agent", "run", "--always", *args)
        self.env = {"LULL_LINK": str(link), "TMPDIR": str(self.scratch)}
        self.env.update(env or {"CUDA_VISIBLE_DEVICES": ""})
        project.agents.append(self)

    def run_as_process_1(self):
        """As in a container. The job is then the only child."""
        wrapper = ["unshare", "--pid", "--fork", "--mount-proc"]
        if subprocess.run([*wrapper, "true"], capture_output=True).returncode:
            pytest.skip("this system gives no namespace of process ids")
        self.command = wrapper + self.command

    def finish(self, status=0):
        assert self.process.wait(60) == status, self.log()
        self.process = None
        assert not list(self.scratch.iterdir())
        return self.log()

    def run(self, status=0):
        return self.start(wait=False).finish(status)

    def host(self):
        return int(re.search(r"This job is host (\d+)", self.log())[1])

    def folder(self):
        return re.search(r"This job is host \d+, in (.*)\.\n", self.log())[1]

    def progress(self):
        """The fraction that is done of a task that runs now, or 0."""
        status = json.loads(run("lull-agent", "--dir", self.folder(), "status", "--json").stdout)
        return max([one["task"]["fraction"] for one in status["devices"] if one["task"]] or [0])


def account_link(project, name):
    return project.link_with(project.issue("account", account=name)["token"])
