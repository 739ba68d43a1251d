"""Certificates, proxies, monitoring, limits and stopping, as docs/serving.md has them."""

import http.client
import json
import os
import random
import re
import resource
import select
import shutil
import signal
import socket
import sqlite3
import ssl
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.crowd import STALLS, Crowd, metrics, read_reply, request_bytes
from harness.desktop import need
from harness.host import Host, sha256
from harness.programs import ROOT, Service, find_faketime, run, wait_for
from harness.project import Project, free_port, link_fields

PAGE = (ROOT / "docs/serving.md").read_text()
GREETING = request_bytes("GET", "/project")


def ask(connection, request=GREETING):
    connection.sendall(request)
    return read_reply(connection)


def get_at_root(project, path, **headers):
    with closing(project.connect()) as connection:
        connection.request("GET", path, headers=headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def await_metric(project, name, value):
    wait_for(lambda: metrics(project)[name] == value, f"{name} to be {value}")


def certify(folder, key=None):
    """Writes new.crt, and new.key unless there is a key to keep. Gives the certificate's DER."""
    fresh = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout new.key".split()
    command = "openssl req -x509 -subj /CN=new -addext subjectAltName=IP:127.0.0.1 -out new.crt"
    command = command.split() + (["-key", key] if key else fresh)
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return ssl.PEM_cert_to_DER_cert((folder / "new.crt").read_text())


def shown_certificate(project):
    return ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate(("127.0.0.1", project.port)))


def submit_copy(project, bundles):
    """A unit whose output file is its input file. Gives that file's hash."""
    (plate := project.home / "plate").write_bytes(random.Random(1).randbytes(512 * 512 * 4))
    project.publish(bundles("heat"))
    project.submit("heat", f"--set=start={plate}", "--set=size=512", "--set=steps=0", "--quorum=1")
    return sha256(plate.read_bytes())


@contextmanager
def writer_held(project):
    with closing(sqlite3.connect(project.folder / "lull.db", timeout=30)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


def hurry(service, times):
    """Makes its clocks and time-outs run that much faster, from its next start."""
    if not (library := find_faketime()):
        pytest.skip("libfaketime is not installed")
    service.env.update(
        LD_PRELOAD=library,
        FAKETIME=f"+0 x{times}",
        NO_FAKE_STAT="1",
        ASAN_OPTIONS=os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    )


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_session_resumes_until_the_certificate_is_reloaded(project, version):
    with Crowd(project) as crowd:
        crowd.tls.maximum_version = version
        assert ask(first := crowd.dial())[0] == 200
        for _ in range(4):
            again = crowd.dial(session=first.session)
            assert ask(again)[0] == 200 and again.session_reused
        assert metrics(project)['lull_tls_handshakes_total{kind="resumed"}'] == 4

        project.server.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "Reloaded the certificate" in project.server.log(), "the reload")
        assert not crowd.dial(session=first.session).session_reused
        assert ask(first)[0] == 200


def test_a_renewed_certificate_is_taken_up_and_a_bad_one_is_not(project):
    folder, log = project.folder, project.server.log
    with Crowd(project) as crowd:
        kept, old = crowd.dial(), shown_certificate(project)
        certify(folder)
        (folder / "new.crt").replace(folder / "tls.crt")
        wait_for(lambda: "Keeping the certificate in use" in log(), "the refusal")
        assert shown_certificate(project) == old

        renewed = certify(folder, key="tls.key")
        (folder / "new.crt").replace(folder / "tls.crt")
        wait_for(lambda: shown_certificate(project) == renewed, "the renewed certificate")
        assert "does not match the pin" not in log()
        project.lull("status")

        other = certify(folder)
        (folder / "new.key").replace(folder / "tls.key")
        (folder / "new.crt").replace(folder / "tls.crt")
        wait_for(lambda: shown_certificate(project) == other, "the other key")
        assert "does not match the pin" in log()
        assert ask(kept)[0] == 200


def network_seen(project, host, forwarded):
    host.number += 1
    headers = {"X-Forwarded-For": forwarded}
    assert host.call("POST", "/agent/sync", {"number": host.number}, headers=headers).status == 200
    return project.sql("SELECT network FROM host WHERE id = ?", host.welcome["host"])[0][0]


def test_only_a_configured_proxy_is_believed(make_project):
    others = "".join(f"10.0.{i}.0/24, " for i in range(62))
    project = make_project(proxies=others + "127.0.5.0/25, fd00::/8")
    assert network_seen(project, Host(project, source="127.0.5.128"), "192.0.2.1") == "127.0.5.0/24"
    host = Host(project, source="127.0.5.127")
    for forwarded, network in [
        ("192.0.2.1", "192.0.2.0/24"),
        ("198.51.100.1, 203.0.113.9", "203.0.113.0/24"),
        ("198.51.100.1, 192.0.2.1:5000,fd00::7, 127.0.5.1", "192.0.2.0/24"),
        ("[2001:db8:1:2::1]:443", "2001:0db8:0001::/48"),
        ("192.0.2.1, unknown", "127.0.5.0/24"),
        ("192.0.2.1, " + "9" * 3000, "127.0.5.0/24"),
        ("", "127.0.5.0/24"),
    ]:
        assert network_seen(project, host, forwarded) == network, forwarded


@pytest.mark.parametrize(
    "settings, words",
    [({"tls": "no"}, "proxies = 127.0.0.1"), ({"proxies": "10.0.0.0/33"}, '"10.0.0.0/33"')],
)
def test_a_wrong_proxy_setting_is_named(tmp_path, settings, words):
    assert words in run("lull-server", "run", Project(tmp_path, **settings).folder, status=1).stderr


def test_init_refuses_wrong_proxy_flags(project):
    for flags, words in [
        (["--behind-proxy", "nginx"], '"nginx"'),
        (["--behind-proxy", ","], "takes an address"),
        (["--listen", "8080"], "ADDRESS:PORT"),
        (["--behind-proxy", "::1", "--tls-cert", "a", "--tls-key", "b"], "the proxy has"),
    ]:
        usual = ["--root-key", project.public_key, "--url", "https://127.0.0.1"]
        refusal = run("lull-server", "init", project.home / "other", *usual, *flags, status=2)
        assert words in refusal.stderr


@contextmanager
def nginx(home, port, server_port):
    """With the lines of the manual, and the certificate that `certify` left in `home`."""
    site = re.search(r"```nginx\n(.*?)```", PAGE, re.S)[1].replace(":8080", f":{server_port}")
    site = site.replace(" 443 ", f" 127.0.0.1:{port} ").replace("/etc/ssl/lull", "new")
    for kind in "client_body", "proxy", "fastcgi", "uwsgi", "scgi":
        site += f"{kind}_temp_path {kind};\n"
    (home / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; error_log stderr notice; events {}\n"
        f"http {{ access_log off; {site}}}"
    )
    command = [shutil.which("nginx"), "-e", "stderr", "-p", home, "-c", "nginx.conf"]
    proxy = Service(home / "nginx.log", "nginx/", *command).start()
    try:
        wait_for(lambda: (home / "nginx.pid").exists(), "nginx to listen")
        yield
    finally:
        proxy.kill()


def test_a_project_works_behind_nginx(make_project, bundles, monkeypatch):
    monkeypatch.setenv("PATH", os.environ["PATH"] + ":/usr/sbin")
    need("nginx")
    inner = free_port()
    project = make_project("--behind-proxy", "127.0.0.1", "--listen", f"127.0.0.1:{inner}")
    assert "pin" not in link_fields(project.join_link) and not list(project.folder.glob("tls.*"))
    certify(project.home)
    monkeypatch.setenv("SSL_CERT_FILE", str(project.home / "new.crt"))
    project.tls = ssl.create_default_context()
    with nginx(project.home, project.port, inner):
        host = Host(project, source="127.0.9.1")
        assert network_seen(project, host, "192.0.2.1") == "127.0.9.0/24"
        project.add_agent()
        expected = submit_copy(project, bundles)
        assert project.results()[0]["files"]["now"]["sha256"] == expected
        assert get_at_root(project, "/healthz")[0] == 200


def test_health_fails_while_the_writer_is_stuck_or_cannot_commit(project):
    def await_health(status, words):
        def look():
            seen = get_at_root(project, "/healthz")
            return seen[0] == status and words in seen[1]

        wait_for(look, f"health to say {words}")

    with writer_held(project):
        status, body = get_at_root(project, "/healthz")
        assert status == 503 and "stuck" in body
    await_health(200, "ok")
    pid, (usual, most) = project.server.process.pid, resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, most))
    await_health(503, "cannot commit")
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (usual, most))
    await_health(200, "ok")


def test_metrics_are_the_admins_and_follow_the_work(project, bundles):
    project.publish(bundles("collatz"))
    project.submit("collatz", "--sweep", "start=1..5:1")
    host = Host(project)
    assert host.lease()
    assert get_at_root(project, "/metrics")[0] == 401
    assert host.call("GET", "/metrics").status == 403
    status, text = get_at_root(project, "/metrics", Authorization=f"Bearer {project.token}")
    family = r'# HELP (\w+) .+\n# TYPE \1 (?:counter|gauge)\n(?:\1(?:\{\w+="\w+"\})? [\d.e+-]+\n)+'
    assert status == 200 and re.fullmatch(f"(?:{family})+", text)
    names = re.findall(family, text)
    assert len(names) == len(set(names))
    assert [name for name in names if f"`{name}`" not in PAGE] == []
    now = metrics(project)
    names = "hosts_online", "tasks_leased", "batches_open", "units_open"
    assert [now[f"lull_{name}"] for name in names] == [1, 1, 1, 5]
    assert now['lull_http_replies_total{status="refused"}'] >= 2
    assert now["lull_certificate_expiry_timestamp_seconds"] > time.time() + 365 * 86400


def test_a_caller_past_its_rate_is_told_to_wait_and_nobody_else_is(make_project):
    project = make_project(host_requests_per_second=1)
    hasty, other = Host(project), Host(project)

    def refusals(token, **options):
        replies = [project.call("GET", "/project", token=token, **options) for _ in range(30)]
        return [reply.headers["Retry-After"] for reply in replies if reply.status == 429]

    for waits in refusals(hasty.welcome["token"]), refusals(None), refusals("x" * 43):
        assert len(set(waits)) > 1 and set(waits) <= {"1", "2", "3"}
    assert other.sync() and not refusals(project.token)
    assert project.call("GET", "/project", token=None, source="127.0.0.2").status == 200
    wait_for(lambda: hasty.call("GET", "/project").status == 200, "the host to be let in again")

    with Crowd(project) as crowd:
        kept, join = crowd.dial(), request_bytes("POST", "/agent/join", body={})
        assert [ask(kept, join)[0] for _ in range(20)].count(429) > 1, "on the same connection"


def test_an_address_has_only_so_many_connections_unless_it_is_a_proxy(make_project):
    project = make_project(address_connections=3, proxies="127.0.0.9")
    with Crowd(project) as crowd:
        held = [crowd.dial("127.0.0.2") for _ in range(3)]
        with pytest.raises(OSError):
            crowd.dial("127.0.0.2")
        assert [ask(crowd.dial("127.0.0.9"))[0] for _ in range(5)] == [200] * 5
        held[0].close()
        await_metric(project, "lull_connections", 2 + 5 + 1)
        assert ask(crowd.dial("127.0.0.2"))[0] == 200
        assert metrics(project)["lull_connections_refused_total"] == 1


def test_large_bodies_share_a_limited_room(project):
    host = Host(project)
    large = json.dumps({"number": 1}).encode() + b" " * (3 << 20)
    unfinished = request_bytes("POST", "/agent/sync", host.welcome["token"], " " * 4194000)[:-1]
    with Crowd(project) as crowd:

        def is_full():
            """The probe may take the last filler's room for a moment, so each has another."""
            with suppress(OSError):
                crowd.dial().sendall(unfinished)
            return host.call("POST", "/agent/sync", large).status == 503

        for _ in range(31):
            crowd.dial().sendall(unfinished)
        assert any(is_full() for _ in range(16))
        assert host.sync()
    wait_for(lambda: host.call("POST", "/agent/sync", large).status == 200, "room again")


def test_stalled_connections_are_closed_and_a_parked_one_is_not(project):
    assert not project.server.stop()
    hurry(project.server, 15)
    project.server.start()
    host = Host(project)
    wait = f"/agent/wait?generation={host.sync()['generation']}&seconds=60"
    with Crowd(project) as crowd:
        crowd.download()
        (parked := crowd.dial()).sendall(request_bytes("GET", wait, host.welcome["token"]))
        stalled = {kind: crowd.stall(kind) for kind in STALLS}

        def drip():
            for kind in "mid_header", "slow_body":
                with suppress(OSError):
                    stalled[kind].send(b"x")
            return metrics(project)["lull_connections"] <= 2

        wait_for(drip, "the stalled connections to be closed", seconds=15)
        assert metrics(project)["lull_connections_overdue_total"] >= 2
        assert read_reply(parked) == (200, {"sync": False})


@pytest.mark.parametrize("secure", [True, False])
@pytest.mark.parametrize("sent", [b"", b"\x17\x03\x03\x01\x00half a record"], ids=["head", "body"])
def test_an_upload_that_is_cut_ends_at_once(make_project, secure, sent):
    project = make_project(tls="yes" if secure else "no", proxies="127.0.0.9")
    upload = request_bytes("PUT", f"/uploads/{sha256(b'')}", project.token, "x" * 998)[:-1000]
    with Crowd(project) as crowd:
        assert ask(cut := crowd.dial(secure=secure))[0] == 200
        # So that the last bytes and the end of the connection are one event.
        project.server.process.send_signal(signal.SIGSTOP)
        cut.sendall(upload)
        os.write(cut.fileno(), sent)
        cut.shutdown(socket.SHUT_WR)
        project.server.process.send_signal(signal.SIGCONT)
        cut.settimeout(15)
        while cut.recv(4096):
            continue


def test_idle_connections_make_room_when_the_server_is_full(project):
    assert not project.server.stop()
    project.server.command[:0] = ["prlimit", "--nofile=256"]
    assert "Raise it" in project.server.start().log()
    with Crowd(project) as crowd:
        for _ in range(120):
            crowd.stall("silent")
        newcomer = project.connect()
        newcomer.timeout = 20
        newcomer.request("GET", "/healthz")
        assert newcomer.getresponse().status == 200


def test_a_full_queue_gives_503_and_what_it_held_is_committed(make_project):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 8192:
        pytest.skip("the hard limit on open files is under 8,192")
    project = make_project(tls="no", proxies="127.0.0.1", host_requests_per_second=0)
    with Crowd(project) as crowd:
        token = ask(crowd.dial(secure=False), request_bytes("POST", "/agent/join", body={}))[1]
        sync = request_bytes("POST", "/agent/sync", token["token"], {"number": 1})
        connections = [crowd.dial(secure=False) for _ in range(4200)]
        with writer_held(project):
            for connection in connections:
                connection.sendall(sync)
            refusals = select.poll()
            for connection in connections:
                refusals.register(connection, select.POLLIN)
            assert refusals.poll(60000)
        replies = [read_reply(connection) for connection in connections]
    statuses = [status for status, _ in replies]
    assert "limit of 4096" in replies[statuses.index(503)][1]["detail"]
    assert set(statuses) == {200, 503} and statuses.count(200) >= 4096


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_stopping_answers_everyone_and_keeps_what_was_taken(project, stop):
    waiting, syncing = Host(project), Host(project)
    wait = f"/agent/wait?generation={waiting.sync()['generation']}"
    with Crowd(project) as crowd:
        parked, pending, idle = crowd.dial(), crowd.dial(), crowd.dial()
        for kind in STALLS if stop == signal.SIGTERM else ():
            crowd.stall(kind)
        parked.sendall(request_bytes("GET", wait, waiting.welcome["token"]))
        with writer_held(project):
            token = syncing.welcome["token"]
            pending.sendall(request_bytes("POST", "/agent/sync", token, {"number": 7}))
            await_metric(project, "lull_requests_parked", 3)
            project.server.process.send_signal(stop)
            assert read_reply(parked) == (200, {"sync": False})
            status, problem = ask(idle, request_bytes("GET", "/healthz"))
            assert status == 503 and "stopping" in problem["detail"]
            with pytest.raises(ConnectionRefusedError):
                crowd.dial()
        assert read_reply(pending)[0] == 200
        assert project.server.process.wait(20) == 0
    assert not (project.folder / "lull.db-wal").exists()
    assert project.sql("SELECT max(sync_number) FROM host") == [(7,)]


class Doorman(BaseHTTPRequestHandler):
    """Passes requests on to a project, unless `judge` gives a status to refuse one with."""

    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.removeprefix("/api/v1")
        self.server.seen.append((path, time.monotonic()))
        status, content = self.server.judge(path), b'{"detail": "later"}'
        if not status:
            reply = self.server.project.call(self.command, path, body, None, dict(self.headers))
            status, content = reply.status, reply.body
        self.send_response(status)
        self.send_header("Content-Length", len(content))
        if status >= 400:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        with suppress(OSError, http.client.HTTPException):
            self.handle_any()

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        return


@pytest.fixture
def door(project):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(project.folder / "tls.crt", project.folder / "tls.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Doorman) as door:
        door.socket = tls.wrap_socket(door.socket, server_side=True)
        door.project, door.seen, door.judge = project, [], lambda path: None
        door.times = lambda kind: [at for path, at in door.seen if kind in path]
        threading.Thread(target=door.serve_forever, args=(0.05,), daemon=True).start()
        try:
            link = project.join_link.replace(f":{project.port}/", f":{door.server_port}/")
            door.agent = project.add_agent(link, start=False)
            yield door
            assert not door.agent.stop()
        finally:
            door.shutdown()


def test_an_agent_obeys_retry_after_and_loses_nothing(project, bundles, door):
    statuses = {"/agent/sync": 429, "/agent/wait": 503, "/files/": 503, "/outputs/": 429}

    def refuse_the_first_of_each_kind(path):
        kind = next((kind for kind in statuses if kind in path), None)
        return kind and len(door.times(kind)) == 1 and statuses[kind]

    expected = submit_copy(project, bundles)
    door.judge = refuse_the_first_of_each_kind
    door.agent.start()
    assert project.results()[0]["files"]["now"]["sha256"] == expected
    wait_for(lambda: len(door.times("&seconds=240")) > 1, "a second long wait")
    assert project.task_states() == ["agreed"]
    for kind in statuses:
        assert door.times(kind)[1] - door.times(kind)[0] > 0.99, kind


def test_an_agent_outlasts_long_overload_and_shortens_waits_that_are_cut(project, bundles, door):
    def judge(path):
        if "&seconds=240" in path:
            time.sleep(1.2)
            return 504
        return "/files/" in path and 503

    submit_copy(project, bundles)
    door.judge = judge
    hurry(door.agent, 50)
    door.agent.start()
    wait_for(lambda: len(door.times("/files/")) >= 10, "many refused downloads")
    wait_for(lambda: door.times("&seconds=50"), "a shorter wait")
    assert project.task_states() == ["leased"]
