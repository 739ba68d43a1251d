"""What the probes of limits.py share. A probe does its thing at size n, or raises Refused."""

import itertools
import json
import shutil
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property

from harness.object_store import MISSING, ObjectStore, find_minio
from harness.programs import run
from harness.project import Agent, Project
from harness.taken_over import TakenOver

Probe = namedtuple("Probe", "run at named is_slow")
PROBES, CEILINGS, CHECKS = {}, {}, {}
KERNEL = "__global__ void k() {}\n"
LAUNCH = {"kernel": "k", "grid": 1, "block": 1, "args": []}
RESULT = {"answer": {"role": "result", "type": "u32"}}
APP = {"format": 1, "name": "a", "sources": ["k.cu"], "buffers": RESULT, "plan": [LAUNCH]}
ANSWER = {"answer": bytes(4)}
NUMBER = {"type": "u64", "default": 0}


class Refused(Exception):
    pass


class NotRun(Exception):
    pass


def probe(what, at="works", named=(), is_slow=False):
    """`named` has other ways to name the limit. One that `is_slow` shows only after much work."""

    def register(function):
        PROBES[what] = Probe(function, at, list(named), is_slow)
        return function

    return register


def ceiling(what):
    """Its function tries for n, and gives what it got."""
    return lambda function: CEILINGS.setdefault(what, function)


def check(what, *phrases):
    """For a row with several figures. Its function is given those in digits, asserts, and says what
    it saw. The row must have each of `phrases`, which hold the figures that are in words."""

    def register(function):
        CHECKS[what] = function, phrases
        return function

    return register


def numbered(prefix, count):
    return [f"{prefix}{i}" for i in range(count)]


def padded(value, size):
    return json.dumps(value).ljust(size)


class Rig:
    def __init__(self, home, is_large):
        self.home, self.is_large, self.seconds = home, is_large, 0
        self.serial, self.projects, self.kept, self.cleanups = itertools.count(1), [], {}, []

    def tidy(self):
        """Ends what one row's probe made."""
        while self.cleanups:
            self.cleanups.pop()()
        self.kept.clear()
        shutil.rmtree(self.home / "row", ignore_errors=True)

    def close(self):
        self.tidy()
        problems = [problem for project in self.projects for problem in project.close()]
        assert not problems, problems

    def keep(self, make):
        """Makes something once for both of a row's tries."""
        if make.__code__ not in self.kept:
            self.kept[make.__code__] = make()
        return self.kept[make.__code__]

    def closing(self, thing):
        self.cleanups.append(thing.close)
        return thing

    def name(self):
        return f"n{next(self.serial)}"

    def folder(self, **files):
        (folder := self.home / "row" / self.name()).mkdir(parents=True)
        for name, content in files.items():
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder

    def need_large(self):
        if not self.is_large:
            raise NotRun("it takes --large")

    def run(self, program, *args, **options):
        began = time.monotonic()
        done = run(program, *args, status=None, timeout=None, **options)
        self.seconds = time.monotonic() - began
        assert done.returncode in (0, 1, 2), f"exit status {done.returncode}: {done.stderr}"
        if done.returncode:
            raise Refused(done.stderr)
        return done.stdout

    def lull(self, *args, project=None, **options):
        link = (project or self.project).admin_link
        return self.run("lull", *args, env={"LULL_LINK": link}, **options)

    def call(self, method, path, body=None, project=None, **options):
        began = time.monotonic()
        reply = (project or self.project).call(method, path, body, **options)
        self.seconds = time.monotonic() - began
        assert reply.status < 500 or reply.status == 503, reply
        if reply.status >= 400:
            raise Refused(reply.json()["detail"])
        return reply

    def post(self, path, body, **options):
        return self.call("POST", path, body, **options).json()

    def app(self, source=KERNEL, files=(), **fields):
        text = json.dumps({**APP, **fields})
        return self.folder(**{"app.json": text, "k.cu": source, **dict(files)})

    def build(self, app):
        self.run("lull", "build", app, "--no-gpu", "--out", bundle := self.home / self.name())
        return bundle

    def start_project(self, home, **settings):
        self.projects.append(project := Project(home, host_requests_per_second=0, **settings))
        project.server.start()
        project.bundle = project.publish(self.bundle)["bundle"]
        return project

    def own_project(self, **settings):
        """For a row that fills a project up."""

        def make():
            project = self.start_project(self.folder() / "project", **settings)
            self.cleanups.append(project.close)
            return project

        return self.keep(make)

    def bucket_project(self):
        """One whose files are in MinIO, which is its `store`."""

        def make():
            if not find_minio():
                raise NotRun(MISSING)
            self.cleanups.append((store := ObjectStore(self.folder())).stop)
            project = self.own_project(address_connections=0, **store.start().new_bucket())
            project.store = store
            return project

        return self.keep(make)

    def scripted_server(self):
        """A server that does as a probe says, and an agent of it that has yet to start."""
        server = self.closing(TakenOver(self.project.folder, self.project.join_link))
        agent = Agent(self.folder() / "agent", "--always", "--cpu=1")
        agent.env["CUDA_VISIBLE_DEVICES"] = ""
        agent.command_line("join", server.link, "--allow=cpu")
        self.cleanups.append(agent.stop)
        return server, agent

    @cached_property
    def bundle(self):
        """Of the app "a", which has a parameter x."""
        return self.build(self.app(params={"x": NUMBER}))

    @cached_property
    def project(self):
        return self.start_project(self.home / "project")

    def fill(self, project, count, add):
        """Calls add(post, i) until it has done so `count` times for this row."""

        def add_each(numbers):
            def post(path, body, method="POST"):
                content = body if isinstance(body, bytes) else json.dumps(body)
                headers = {"Authorization": f"Bearer {project.token}"}
                began = time.monotonic()
                connection.request(method, "/api/v1" + path, content, headers)
                reply = json.loads((response := connection.getresponse()).read())
                self.seconds = time.monotonic() - began
                if response.status >= 400:
                    raise Refused(reply["detail"])
                return reply

            with closing(project.connect()) as connection:
                for number in numbers:
                    add(post, number)

        done = self.kept.get("filled", 0)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(add_each, (range(done + i, count, 8) for i in range(8))))
        self.kept["filled"] = count
