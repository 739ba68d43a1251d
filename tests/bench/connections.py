"""What connections cost the server: kept alive, new, stalled and parked.

Each figure with a crowd has its baseline, `alone`, from the same server in the same run.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from harness.crowd import STALLS, Crowd, metrics, read_reply, request_bytes
from harness.programs import wait_for
from harness.project import Project
from rig import cpu_seconds, show

WAVE = 50
REST_SECONDS = 3


def exchange(connections, requests):
    for connection, request in zip(connections, requests):
        connection.sendall(request)
    replies = [read_reply(connection) for connection in connections]
    assert all(status < 300 for status, _ in replies), replies
    return [reply for _, reply in replies]


class Hosts:
    """A wave of hosts, each on a connection that it keeps."""

    def __init__(self, crowd, source="127.0.0.1"):
        self.connections = [crowd.dial(source) for _ in range(WAVE)]
        join = request_bytes("POST", "/agent/join", body={})
        self.tokens = [reply["token"] for reply in exchange(self.connections, [join] * WAVE)]
        self.number = 0

    def greetings(self):
        return [request_bytes("GET", "/project", token) for token in self.tokens]

    def syncs(self):
        self.number += 1
        body = {"number": self.number}
        return [request_bytes("POST", "/agent/sync", token, body) for token in self.tokens]

    def park(self):
        replies = exchange(self.connections, self.syncs())
        for connection, token, reply in zip(self.connections, self.tokens, replies):
            path = f"/agent/wait?generation={reply['generation']}&seconds=240"
            connection.sendall(request_bytes("GET", path, token))


class Bench:
    def __init__(self, project):
        self.project, self.pid = project, project.server.process.pid

    def show_cpu(self, name, waves, wave):
        began = cpu_seconds(self.pid)
        for _ in range(waves):
            wave()
        show(name, (cpu_seconds(self.pid) - began) / (waves * WAVE) * 1e6, "us")

    def requests(self, case):
        with Crowd(self.project) as crowd:
            hosts = Hosts(crowd)
            kept = hosts.connections
            self.show_cpu(f"request_cpu_{case}", 200, lambda: exchange(kept, hosts.greetings()))
            self.show_cpu(f"empty_sync_cpu_{case}", 60, lambda: exchange(kept, hosts.syncs()))
            seconds = []
            for request in [request for _ in range(10) for request in hosts.syncs()]:
                began = time.perf_counter()
                exchange(kept[:1], [request])
                seconds.append(time.perf_counter() - began)
        show(f"sync_latency_median_{case}", 1000 * statistics.median(seconds), "ms")
        show(f"sync_latency_p99_{case}", 1000 * statistics.quantiles(seconds, n=100)[-1], "ms")
        began = cpu_seconds(self.pid)
        time.sleep(REST_SECONDS)
        show(f"idle_cpu_{case}", 100 * (cpu_seconds(self.pid) - began) / REST_SECONDS, "percent")
        show(f"memory_{case}", metrics(self.project)["process_resident_memory_bytes"] / 1e6, "MB")

    def handshakes(self):
        with Crowd(self.project) as crowd:
            hosts = Hosts(crowd)
            for name, session in ("full", None), ("resumed", hosts.connections[0].session):

                def wave():
                    fresh = [crowd.dial(session=session) for _ in range(WAVE)]
                    exchange(fresh, hosts.syncs())
                    for connection in fresh:
                        assert connection.session_reused == bool(session)
                        connection.close()

                self.show_cpu(f"empty_sync_cpu_{name}_handshake", 20, wave)

    def stalled(self, count):
        with Crowd(self.project) as crowd:
            for number in range(count):
                crowd.stall(STALLS[number % len(STALLS)])
            last_stalled = time.monotonic()
            self.requests("stalled")
            held = metrics(self.project)["lull_connections"] - 1
            assert held >= count, "some were closed before the measurement ended"
            while metrics(self.project)["lull_connections"] > 1:
                assert time.monotonic() < last_stalled + 120, "stalled connections stay open"
                time.sleep(0.2)
            show("stalled_all_closed_after", time.monotonic() - last_stalled, "s")

    def parked(self, count):
        def are_parked():
            return metrics(self.project)["lull_requests_parked"] > count

        with Crowd(self.project) as crowd:
            for wave in range(count // WAVE):
                Hosts(crowd, f"127.1.{wave % 250}.1").park()
            wait_for(are_parked, "every agent to be parked")
            self.requests("parked")
            assert are_parked(), "some were answered before the measurement ended"
            began = time.monotonic()
            assert not self.project.server.stop()
            show("shutdown_parked", time.monotonic() - began, "s")
            assert all(read_reply(connection)[0] == 200 for connection in crowd.connections)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stalled", type=int, default=1000, help="0 leaves that case out")
    parser.add_argument("--parked", type=int, default=10000, help="0 leaves that case out")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        project = Project(
            Path(home), host_requests_per_second=1000000, max_waiting_agents=options.parked
        )
        try:
            project.server.start()
            bench = Bench(project)
            bench.requests("alone")
            bench.handshakes()
            if options.stalled:
                bench.stalled(options.stalled)
            if options.parked >= WAVE:
                bench.parked(options.parked // WAVE * WAVE)
        finally:
            problems = project.close()
        assert not problems, problems


if __name__ == "__main__":
    main()
