"""A project with a real server, and real agents that join it."""

import http.client
import json
import os
import random
import socket
import sqlite3
import ssl
from collections import namedtuple
from contextlib import closing

from harness.programs import Service, lull, process_arguments, run, wait_for


class Reply(namedtuple("Reply", "status headers body")):
    def json(self):
        return json.loads(self.body)

    def rows(self):
        assert self.status == 200, self.body
        return [json.loads(line) for line in self.body.splitlines()]


def free_port():
    """Below the range of outgoing connections, so that it is still free after a restart."""
    while True:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port := random.SystemRandom().randrange(15000, 32000)))
                return port
            except OSError:
                continue


def link_fields(link):
    return dict(field.split("=") for field in link.partition("#")[2].split(","))


class Agent(Service):
    """It sees neither this machine's logind, nor its terminals, load or battery, but `root`'s."""

    def __init__(self, folder, *run_args):
        super().__init__(
            folder.with_suffix(".log"),
            "Working for",
            "lull-agent",
            "--dir",
            folder,
            "run",
            *run_args,
        )
        self.folder, self.root = folder, folder.with_suffix(".root")
        (self.root / "dev/pts").mkdir(parents=True)
        self.env = {
            "LULL_HOST_ROOT": str(self.root),
            "DBUS_SYSTEM_BUS_ADDRESS": "unix:path=/dev/null",
        }

    def command_line(self, *args, **options):
        env = {**self.env, **options.pop("env", {})}
        return run("lull-agent", "--dir", self.folder, *args, env=env, **options)

    def status(self):
        return json.loads(self.command_line("status", "--json").stdout)

    def device(self, place=0):
        devices = self.status()["devices"]
        return devices[place] if place < len(devices) else {"task": None, "state": None}

    def running_task(self):
        return self.device()["task"]

    def runners(self, job="serve"):
        return [pid for pid in self.children() if job in process_arguments(pid)]

    def set(self, *args, **settings):
        for name, value in settings.items():
            self.command_line("set", name, value, *args)

    def ask(self, **request):
        with socket.socket(socket.AF_UNIX) as control:
            folder = os.open(self.folder, os.O_PATH)
            control.connect(f"/proc/self/fd/{folder}/control.sock")
            os.close(folder)
            control.sendall(json.dumps(request).encode())
            control.shutdown(socket.SHUT_WR)
            return json.loads(control.makefile().read())

    def files(self, part):
        return sorted(self.folder.glob(f"projects/*/{part}/*"))

    def configure(self, **settings):
        with open(self.folder / "agent.conf", "a") as conf:
            conf.writelines(f"{name} = {value}\n" for name, value in settings.items())


class Project:
    """Tests and benchmarks all join from one network, so joins have no limit unless one is given. A
    setting of None is left at the server's default."""

    def __init__(self, home, *init_args, **settings):
        settings = {"joins_per_hour": 0, **settings}
        settings = {name: value for name, value in settings.items() if value is not None}
        self.home, self.folder, self.port = home, home / "server", free_port()
        self.key, self.public_key = home / "keys/root.key", home / "keys/root.pub"
        lull("keygen", home / "keys", "--no-password")
        run(
            "lull-server",
            "init",
            self.folder,
            "--root-key",
            self.public_key,
            "--url",
            f"https://127.0.0.1:{self.port}",
            "--name",
            home.name,
            *init_args,
        )
        conf = self.folder / "server.conf"
        lines = [
            line for line in conf.read_text().splitlines() if line.partition(" ")[0] not in settings
        ]
        conf.write_text("\n".join(lines + [f"{key} = {value}" for key, value in settings.items()]))
        self.join_link = (self.folder / "join.link").read_text().strip()
        self.admin_link = (self.folder / "admin.link").read_text().strip()
        self.token = link_fields(self.admin_link)["token"]
        self.server = Service(home / "server.log", "Serving", "lull-server", "run", self.folder)
        self.agents = []
        self.tls = None

    def close(self):
        return list(filter(None, [service.stop() for service in [*self.agents, self.server]]))

    def lull(self, *args, env=None, **options):
        return lull(*args, env={"LULL_LINK": self.admin_link, **(env or {})}, **options)

    def issue(self, role, **order):
        """A new token, as the server describes it."""
        reply = self.call("POST", "/tokens", {"role": role, **order})
        assert reply.status == 201, reply.body
        return reply.json()

    def link_with(self, token):
        return self.admin_link.replace(self.token, token)

    def publish(self, folder):
        return json.loads(self.lull("publish", folder, "--key", self.key, "--json").stdout)

    def submit(self, app, *args, name="batch", **options):
        return self.lull("submit", app, "--name", name, *args, **options)

    def results(self, name="batch", **options):
        done = self.lull("results", name, "--wait", "--json", **options)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def batch(self, name="batch"):
        return self.call("GET", f"/batches/{name}").json()

    def feed(self, name="batch"):
        return self.call("GET", f"/batches/{name}/feed").rows()

    def await_problem(self, name="batch"):
        return wait_for(lambda: self.batch(name)["last_problem"], "the batch to have a problem")

    def add_agent(self, link=None, cpu=True, start=True, always=True):
        """On the CPU alone, or else on the GPU alone."""
        flags = ["--always"] * always + ["--cpu", "1"] * cpu
        agent = Agent(self.home / f"agent{len(self.agents)}", *flags)
        agent.env.update({"CUDA_VISIBLE_DEVICES": ""} if cpu else {})
        agent.command_line("join", link or self.join_link, "--allow", "cpu" if cpu else "none")
        self.agents.append(agent)
        return agent.start() if start else agent

    def connect(self, source="127.0.0.1"):
        """The certificate is checked, as any other client would."""
        self.tls = self.tls or ssl.create_default_context(cafile=self.folder / "tls.crt")
        return http.client.HTTPSConnection(
            "127.0.0.1", self.port, context=self.tls, timeout=60, source_address=(source, 0)
        )

    def call(self, method, path, body=None, token=..., headers=None, source="127.0.0.1"):
        token = self.token if token is ... else token
        headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
        with closing(self.connect(source)) as connection:
            connection.request(
                method,
                "/api/v1" + path,
                json.dumps(body) if isinstance(body, dict) else body,
                headers,
            )
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.folder / "lull.db", timeout=30)) as db, db:
            return db.execute(statement, values).fetchall()

    def task_states(self):
        return [state for (state,) in self.sql("SELECT state FROM task ORDER BY id")]
