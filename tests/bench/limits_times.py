"""Probes of the times that lull waits. libfaketime makes a program's clocks run fast, so that no
row takes much over two minutes. Times here are on the program's clock."""

import itertools
import select
import time
from urllib.parse import parse_qs, urlsplit

from harness.crowd import Crowd, read_reply, request_bytes
from harness.exchanges import Recorder
from harness.host import Host, sha256
from harness.jobs import account_link
from harness.programs import Service, find_faketime, wait_for
from limits_rig import NotRun, check

MINUTE, HOUR = 60, 3600
SLACK = 0.08  # of a time, for a busy machine's delays


class Clock:
    def __init__(self, speed=1, shift=0):
        if not (library := find_faketime()):
            raise NotRun("libfaketime is not installed")
        self.env = {"LD_PRELOAD": library, "FAKETIME": f"{shift:+} x{speed}", "NO_FAKE_STAT": "1"}
        self.speed = speed

    def now(self):
        return time.monotonic() * self.speed

    def restart(self, service):
        assert not service.stop()
        service.env.update(self.env)
        service.start()


def about(seconds, stated, least_share=1 - SLACK):
    assert least_share <= seconds / stated <= 1 + SLACK, f"{seconds:.1f} s, and not {stated}"
    return f"{seconds:.0f} s"


@check("an agent's wait at the server")
def waits(rig, direct, proxied, most):
    project, clock = rig.own_project(proxies="127.0.0.2"), Clock(20)
    clock.restart(project.server)
    (host := Host(project)).sync()
    path = f"/agent/wait?generation={host.generation}&seconds={2 * direct}"

    def park(source="127.0.0.1"):
        (connection := crowd.dial(source)).sendall(request)
        return connection, clock.now()

    def seconds_of(connection, began):
        assert read_reply(connection)[0] == 200
        return clock.now() - began

    request = request_bytes("GET", path, host.welcome["token"])
    request = request.replace(b"Host:", b"X-Forwarded-For: 127.0.0.3\r\nHost:")
    with Crowd(project) as crowd:
        through_proxy = about(seconds_of(*park("127.0.0.2")), proxied)
        oldest, *others = [park() for _ in range(most + 1)]
        assert seconds_of(*oldest) < proxied
        times = [about(seconds_of(*other), direct) for other in others]
    return f"{times[0]}, or {through_proxy}; the oldest of {most + 1} ended at once"


@check("the life of a presigned URL", "an hour")
def presigned(rig):
    """The server's clock is put back, so that its URLs are old when the store sees them."""
    project, path = rig.bucket_project(), f"/files/{sha256(b'y')}?direct=1"
    rig.call("PUT", f"/uploads/{sha256(b'y')}", b"y", project=project)
    for age, status in (HOUR - 10, 200), (HOUR + 1, 403):
        Clock(shift=-age).restart(project.server)
        url = project.call("GET", path).headers["Location"]
        assert parse_qs(urlsplit(url).query)["X-Amz-Expires"] == [str(HOUR)], url
        assert project.store.follow("GET", url).status == status, age
    return "the store takes one that is 10 s short of it, and not one that is past it"


def gaps(agent, clock, times, count):
    clock.restart(agent)
    wait_for(lambda: len(times) > count, "the agent to try again", 120)
    agent.kill()
    return [later - earlier for earlier, later in itertools.pairwise(times)]


def gaps_between_syncs(rig, clock, count, status, **headers):
    (server, agent), times = rig.scripted_server(), []

    def refuse(call):
        times.append(clock.now())
        call.reply({"detail": "later"}, status, **headers)

    server.overrides["sync"] = refuse
    return gaps(agent, clock, times, count)


def gaps_between_bad_tasks(rig, clock, count):
    """The agent is given a task that it must refuse, whenever it would take one."""
    (server, agent), times = rig.scripted_server(), []

    def offer(call):
        asked = call.body
        if not (asked["held"] or asked["reports"] or asked["devices"][0].get("refused")):
            times.append(clock.now())
            server.offer()
        server.sync(call)

    server.overrides["sync"], server.extra = offer, {"renew_ms": 30000}
    return gaps(agent, clock, times, count)


@check("an agent's wait between tries", "up to a minute", "`Retry-After`, five", "up to an hour")
def retries(rig):
    """A back-off is shortened at random, by up to half. With no ceiling, the last of each of these
    would be over twice its figure."""
    usual = max(gaps_between_syncs(rig, Clock(40), 16, 500))
    told = max(gaps_between_syncs(rig, Clock(40), 1, 503, **{"Retry-After": 10 * MINUTE}))
    refused = max(gaps_between_bad_tasks(rig, Clock(300), 14))
    times = about(usual, MINUTE, 0.5), about(told, 5 * MINUTE), about(refused, HOUR, 0.5)
    return "; ".join(times)


def job_of(rig, link, *flags):
    folder = rig.folder()
    job = Service(folder / "log", "Working for", "lull-agent", "run", "--always", *flags)
    job.env = {"LULL_LINK": link, "TMPDIR": str(folder), "CUDA_VISIBLE_DEVICES": ""}
    rig.cleanups.append(job.stop)
    return job


def behind_front(rig, project, intercept):
    """A link's way to the project, on which `intercept` may answer a call itself."""
    front = rig.closing(Recorder(project))
    passing = front.answer
    front.answer = lambda call, content: intercept(call.path) or passing(call, content)
    return front


@check("a job's wait for its turn to join", "an hour, or its time limit")
def turn_to_join(rig):
    """It gives up once its next try would be too late."""
    project, clock, times = rig.own_project(), Clock(200), []
    later = 429, {"Retry-After": 5 * MINUTE}, b'{"detail": "later"}'
    front = behind_front(rig, project, lambda path: "/join" in path and later)
    for limit, stated in ("2h", HOUR), ("32m", HOUR // 2):
        job = job_of(rig, front.link(account_link(project, "lab")), "--time-limit", limit)
        job.env.update(clock.env)
        began = clock.now()
        assert job.start(wait=False).process.wait() == 1
        times.append(about(clock.now() - began, stated))
    return f"gave up after {times[0]}; with a limit of 32m, after {times[1]}"


@check("a job's wait for a server that is down as it joins", "minutes, or its time limit")
def outage_at_joining(rig, minutes):
    """A tenth of a time limit is kept in reserve, and the last try is a second before that."""
    project, clock = rig.own_project(), Clock(20)
    link, times = account_link(project, "lab"), []
    assert not project.server.stop()
    for limit, stated in ("1h", minutes * MINUTE), ("60s", 53):
        job = job_of(rig, link, "--time-limit", limit)
        job.env.update(clock.env)
        began = clock.now()
        assert job.start(wait=False).process.wait() == 1, job.log()
        assert "refused the connection" in job.log(), job.log()
        times.append(about(clock.now() - began, stated, 0.99))
    return f"gave up after {times[0]}; with a limit of 60s, after {times[1]}"


@check("a job's delivery after SIGTERM")
def delivery(rig, seconds, last_sync):
    """In real time. The server falls silent once the job has a report."""
    project = rig.own_project()
    project.submit("a", "--quorum=1")

    def stall(path):
        if "/sync" in path and project.task_states() and list(job.log_path.parent.glob(outbox)):
            front.is_closing.wait()

    front, outbox = behind_front(rig, project, stall), "*/projects/*/outbox/*.json"
    job = job_of(rig, front.link(account_link(project, "lab")), "--allow=cpu", "--cpu=1")
    job.start()
    wait_for(lambda: list(job.log_path.parent.glob(outbox)), "a report")
    job.process.terminate()
    began = time.monotonic()
    wait_for(lambda: "could not be delivered" in job.log(), "the job to give up")
    gave_up = time.monotonic()
    assert job.process.wait() == 0, job.log()
    return f"{about(gave_up - began, seconds)}, and {about(time.monotonic() - gave_up, last_sync)}"


def start_lull(rig, clock, link, *words):
    lull = Service(rig.folder() / "log", "", "lull", *words)
    lull.env = {"LULL_LINK": link, **clock.env}
    rig.cleanups.append(lull.stop)
    return lull.start(wait=False)


@check("silence before a client gives up on a connection")
def silence(rig, seconds):
    (server, _), clock, times = rig.scripted_server(), Clock(10), []

    def stay_silent(call):
        began = clock.now()
        select.select([call.connection], [], [], seconds)
        times.append(clock.now() - began)

    server.usual["apps"] = stay_silent
    start_lull(rig, clock, server.link, "apps")
    wait_for(lambda: times, "lull to hang up")
    return f"it hung up after {about(times[0], seconds)}"


@check("an outage that `lull` outlasts", "at once")
def outage(rig, seconds, minutes):
    project, times = rig.own_project(), []
    project.submit("a")
    for flags, stated, clock in [
        ([], seconds, Clock(5)),
        (["--wait"], minutes * MINUTE, Clock(15)),
        (["--follow"], minutes * MINUTE, Clock(15)),
    ]:
        calls = []

        def cut(path):
            if "/batches/" in path:
                calls.append(clock.now())
            if len(calls) > 1:
                raise ConnectionAbortedError

        link = behind_front(rig, project, cut).link(project.admin_link)
        assert start_lull(rig, clock, link, "results", "batch", *flags).process.wait() == 1
        times.append(about(calls[-1] - calls[1], stated))
        began = clock.now()
        assert start_lull(rig, clock, link, "results", "batch", *flags).process.wait() == 1
        assert clock.now() - began < seconds / 2, "it waited for a server that was never there"
    return "its last tries were after " + ", ".join(times)
