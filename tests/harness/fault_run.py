"""Real agents work for a real server while both are killed, their disks fill, replies are dropped
and the object store goes down. What the server acknowledged is then held against what it has.

The seed fixes the faults, their order and the work, but not the instant at which each one lands."""

import base64
import http.client
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack

from harness.disks import make_disk
from harness.programs import wait_for
from harness.project import Project
from harness.researcher import Researcher
from harness.upkeep import faults
from harness.witness import Witness

AGENTS = 3
REPLY_KINDS = ("answers", "tasks", "upload", "submission")
FULL_DISK_WORDS = ("No space left", "disk is full", "too little room", "File too large")
# A fault that nothing has run into by then is lifted, and not counted.
STRIKE_SECONDS = 10
# Above the agents' longest back-off.
PATIENCE_SECONDS = 90


def comes_true(condition):
    deadline = time.monotonic() + STRIKE_SECONDS
    while not (outcome := condition()) and time.monotonic() < deadline:
        time.sleep(0.005)
    return bool(outcome)


def as_packed(output):
    """See common/outputs.h."""
    return base64.b64decode(output["data"]) if "data" in output else bytes.fromhex(output["sha256"])


class FaultRun:
    """`struck` counts the faults that something ran into, `seen` what was checked, and `problems`
    says what was wrong. `store` is a running ObjectStore, or None for the project's folder."""

    def __init__(self, home, bundles, seed, store=None):
        self.home, self.bundles, self.store = home, bundles, store
        self.chance = random.Random(seed)
        self.struck, self.seen, self.problems = Counter(), Counter(), []

    def run(self, kills, seconds):
        """No fault begins after `seconds`, and no wait outlasts PATIENCE_SECONDS."""
        deadline = time.monotonic() + seconds
        with ExitStack() as stack:
            try:
                self.set_up(stack)
                for fault in self.plan(kills):
                    assert time.monotonic() < deadline, f"the faults took over {seconds} s"
                    self.await_progress()
                    fault()
                self.researcher.stop()
                self.audit()
            except (AssertionError, OSError, http.client.HTTPException) as failure:
                self.problems.append(f"{type(failure).__name__}: {failure}")

    def set_up(self, stack):
        def disk(name, megabytes):
            made = make_disk(self.home / name, megabytes)
            stack.callback(lambda: made.close(keeps=bool(self.problems)))
            return made

        disks = [disk("server", 256), *(disk(f"agent{i}", 32) for i in range(AGENTS))]
        self.project = project = Project(self.home, **self.store.new_bucket() if self.store else {})
        self.witness = stack.enter_context(Witness(project))
        stack.callback(lambda: self.problems.extend(project.close()))
        project.server.start()
        for place in range(AGENTS):
            agent = project.add_agent(self.witness.link(project.join_link), start=False)
            # With no reserve an agent's writes fail; with one, it should pause first.
            agent.configure(disk_free_megabytes=int(place == AGENTS - 1), cache_megabytes=4)
            agent.start()
        self.disks = dict(zip([project.server, *project.agents], disks))
        self.researcher = Researcher(
            project,
            self.witness.link(project.admin_link),
            self.bundles,
            random.Random(self.chance.random()),
        )
        stack.callback(self.researcher.stop)
        self.researcher.start()

    def plan(self, kills):
        """Each kind that is planned must strike."""
        outages = max(kills // 20, 1)
        counts = {
            self.server_kill: kills // 2,
            self.agent_kill: kills - kills // 2,
            self.dropped_reply: max(kills // 2, len(REPLY_KINDS)),
            self.server_disk_full: outages,
            self.agent_disk_full: outages,
            **({self.store_down: outages} if self.store else {}),
        }
        self.struck.update({fault.__name__: 0 for fault in counts})
        plan = [fault for fault, count in counts.items() for _ in range(count)]
        plan += [self.check_meanwhile] * outages
        self.chance.shuffle(plan)
        return plan

    def await_progress(self):
        count = len(self.witness.accepted)
        wait_for(
            lambda: len(self.witness.accepted) > count or self.researcher.complaints,
            f"a report to be accepted, after {dict(self.struck)}",
            PATIENCE_SECONDS,
        )
        assert not self.researcher.complaints, self.researcher.complaints

    def kill(self, service):
        process = service.process
        assert process.poll() is None, f"{service.command} ended by itself: {service.log()[-2000:]}"
        service.kill()
        assert process.returncode == -signal.SIGKILL
        self.struck["server_kill" if service is self.project.server else "agent_kill"] += 1

    def await_write(self):
        """Returns at about the time that the server is acting on a request."""
        self.witness.is_writing.clear()
        self.witness.is_writing.wait(STRIKE_SECONDS)
        time.sleep(self.chance.random() ** 2 * 0.004)

    def server_kill(self):
        self.await_write()
        self.kill(self.project.server)
        self.project.server.start()

    def agent_kill(self):
        agent = self.chance.choice(self.project.agents)
        self.await_write()
        self.kill(agent)
        agent.start()

    def dropped_reply(self):
        count = self.witness.dropped_count
        self.witness.drops = REPLY_KINDS[count % len(REPLY_KINDS)]
        self.struck["dropped_reply"] += comes_true(lambda: self.witness.dropped_count > count)
        self.witness.drops = None

    def fill_disk(self, service, has_struck):
        """Half of the time it dies before there is room again, with whatever it could not write."""
        disk, dies = self.disks[service], self.chance.random() < 0.5
        struck = comes_true(lambda: disk.fill(service) or has_struck())
        if dies:
            self.kill(service)
        disk.clear(service)
        if dies:
            service.start()
        return struck

    def server_disk_full(self):
        count = self.witness.failure_count
        self.struck["server_disk_full"] += self.fill_disk(
            self.project.server, lambda: self.witness.failure_count > count
        )

    def agent_disk_full(self):
        agent = self.chance.choice(self.project.agents)
        logged = len(agent.log())

        def complains():
            status = str(agent.ask(command="status"))
            return any(words in agent.log()[logged:] + status for words in FULL_DISK_WORDS)

        comes_true(lambda: not complains())
        self.struck["agent_disk_full"] += self.fill_disk(agent, complains)

    def store_down(self):
        count, logged = self.witness.failure_count, [len(a.log()) for a in self.project.agents]

        def is_missed():
            logs = (agent.log()[size:] for agent, size in zip(self.project.agents, logged))
            return self.witness.failure_count > count or f":{self.store.port}" in "".join(logs)

        self.store.stop()
        self.struck["store_down"] += comes_true(is_missed)
        self.store.start()

    def check_meanwhile(self):
        self.problems += [f"check, among faults: {fault}" for fault in faults(self.project.folder)]

    def expect(self, condition, problem):
        if not condition:
            self.problems.append(problem)

    def audit(self):
        for batch in self.researcher.batches:
            exists = self.project.call("GET", f"/batches/{batch.name}").status == 200
            self.expect(exists or not batch.is_acknowledged, f"{batch.name} has been lost")
            self.seen["submissions_acknowledged"] += batch.is_acknowledged
            if exists:
                self.audit_batch(batch)
        self.audit_reports()
        self.problems += self.researcher.complaints
        self.problems += [f"check: {fault}" for fault in faults(self.project.folder)]
        self.problems += [f"no {kind} struck" for kind, count in self.struck.items() if not count]

    def download(self, url):
        reply = self.project.call("GET", url.partition("/api/v1")[2])
        if reply.status // 100 == 3:
            reply = self.store.follow("GET", reply.headers["Location"])
        assert reply.status == 200, f"{url}: {reply.body}"
        return reply.body

    def audit_batch(self, batch):
        """One that was not acknowledged may be absent. If it is there, it must be whole."""
        project, name, numbers = self.project, batch.name, list(range(1, len(batch.units) + 1))
        wait_for(lambda: not project.batch(name)["units"]["open"], name, PATIENCE_SECONDS)
        feed, rows = project.feed(name), project.call("GET", f"/batches/{name}/results").rows()
        self.expect(
            sorted((event["unit"], event["event"]) for event in feed)
            == [(number, "valid") for number in numbers]
            and [row["unit"] for row in rows] == numbers,
            f"{name}: its units are not each valid once: {feed}",
        )

        def essence(events):
            return [(event["cursor"], event.get("result"), event.get("files")) for event in events]

        self.expect(
            essence(feed[: len(batch.events)]) == essence(batch.events),
            f"{name}: events have changed since they were seen",
        )
        for row, values in zip(rows, batch.units):
            self.expect(
                row["params"].items() >= values.items()
                and row["validation"]["agreed"] >= batch.quorum
                and batch.is_right(row, self.download),
                f"{name}: a result is wrong: {row}",
            )
        self.seen["feed_events_seen"] += len(batch.events)
        self.seen["units_valid"] += len(rows)
        self.seen["output_files"] += sum(len(row["files"]) for row in rows)

    def audit_reports(self):
        """Every agent is honest, so none may have been disagreed with."""
        with self.witness.lock:
            accepted, leases = dict(self.witness.accepted), dict(self.witness.leases)
        rows = self.project.sql("SELECT id, state, outputs FROM task")
        tasks = {task: (state, outputs) for task, state, outputs in rows}
        for task, report in accepted.items():
            state, packed = tasks.get(task, ("lost", None))
            parts = map(as_packed, report["outputs"].values())
            self.expect(
                state in ("agreed", "reported") and all(part in packed for part in parts),
                f"the acknowledged report of task {task} is {state}, with the outputs {packed}",
            )
        for task, units in leases.items():
            self.expect(len(units) == 1, f"task {task} was given out for each of {units}")
        self.seen["reports_acknowledged"] += len(accepted)
