"""How lull treats a server that is busy, or that sends it elsewhere: played here by a script."""

import ctypes
import json
import re
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.host import sha256
from harness.programs import BIN

CONTENT = b"the output" * 1000


class Script(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.calls.append(
            {
                "path": self.path,
                "token": self.headers["Authorization"],
                "at": time.monotonic(),
                "resumed": getattr(self.connection, "session_reused", None),
            }
        )
        status, headers, body = self.server.answer(self.path)
        body = body if isinstance(body, bytes) else json.dumps(body).encode() + b"\n"
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def finish(self):
        """OpenSSL forgets a session that was not closed properly."""
        super().finish()
        with suppress(OSError, AttributeError):
            self.connection.unwrap()

    def log_message(self, *args):
        pass


@pytest.fixture
def serve(project):
    """Starts a server that has the project's certificate, and closes each connection."""
    servers = []

    def start(answer, tls=ssl.TLSVersion.TLSv1_3):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Script)
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.maximum_version = tls
            context.load_cert_chain(project.folder / "tls.crt", project.folder / "tls.key")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.answer, server.calls = answer, []
        server.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
        link = project.admin_link.replace(f":{project.port}/", f":{server.server_port}/")
        server.env = {"LULL_LINK": link}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def one_result(referral=None):
    def answer(path):
        if "direct=1" in path and referral:
            return 307, {}, referral
        if "/files/" in path:
            return 200, {}, CONTENT
        if "/results" in path:
            file = {"size": len(CONTENT), "sha256": sha256(CONTENT)}
            return 200, {}, {"unit": 1, "files": {"now": file}}
        return 200, {}, {"state": "done", "units": {"total": 1, "valid": 1}}

    return answer


@pytest.mark.parametrize("status, body", [(429, {"detail": "too fast"}), (503, b"<html>")])
def test_lull_waits_as_long_as_it_is_told_to(project, serve, status, body):
    refusals = [(status, {"Retry-After": 1}, body)]
    server = serve(lambda path: refusals.pop() if refusals else one_result()(path))
    assert "Trying again in" in project.lull("results", "batch", env=server.env).stderr
    assert server.calls[1]["at"] - server.calls[0]["at"] >= 0.99


def test_lull_does_not_wait_for_ever(project, serve):
    server = serve(lambda path: (503, {"Retry-After": 3000}, {"detail": "closed for repairs"}))
    done = project.lull("results", "batch", "--wait", env=server.env, status=1)
    assert "closed for repairs; try again in 50" in done.stderr and len(server.calls) == 1


def libcurl_takes_tickets():
    linked = subprocess.run(["ldd", BIN / "lull"], capture_output=True, text=True).stdout
    if not (library := re.search(r"/\S*libcurl-gnutls\S*", linked)):
        return True
    version = ctypes.CDLL(library[0]).curl_version
    version.restype = ctypes.c_char_p
    return not re.match(rb"libcurl/(7|8\.\d|8\.10)\.", version())


@pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])
def test_later_connections_resume_the_first_ones_session(project, serve, tmp_path, version):
    if version == "TLSv1_3" and not libcurl_takes_tickets():
        pytest.skip("older versions of libcurl, built with GnuTLS, turn session tickets off")
    server = serve(one_result(), tls=ssl.TLSVersion[version])
    project.lull("results", "batch", "--out", tmp_path / "out", env=server.env)
    assert [call["resumed"] for call in server.calls] == [False, True, True, True, True]


@pytest.mark.parametrize(
    "kind, is_asked, is_believed",
    [
        ("sound", True, True),
        ("wrong bytes", True, False),
        ("redirecting", True, False),
        ("unknown authority", False, False),
        ("plain", False, False),
    ],
)
def test_a_store_gets_no_token_and_is_not_taken_on_trust(
    project, serve, tmp_path, kind, is_asked, is_believed
):
    answers = {
        "wrong bytes": (200, {}, bytes(len(CONTENT))),
        "redirecting": (302, {"Location": "/elsewhere"}, b""),
    }
    store = serve(
        lambda path: answers.get(kind, (200, {}, CONTENT)),
        tls=kind != "plain" and ssl.TLSVersion.TLSv1_3,
    )
    authority = "" if kind == "unknown authority" else (project.folder / "tls.crt").read_text()
    server = serve(one_result({"url": f"{store.url}/key?signed", "authority": authority}))
    project.lull("results", "batch", "--out", tmp_path / "out", env=server.env)

    assert (tmp_path / "out/1/now").read_bytes() == CONTENT
    assert [(call["path"], call["token"]) for call in store.calls] == [
        ("/key?signed", None)
    ] * is_asked
    assert server.calls[-2]["path"].endswith("?direct=1") == is_believed


def test_an_older_server_is_not_asked_for_what_it_would_ignore(project, serve, tmp_path):
    env = serve(one_result()).env
    for words in (["results", "batch", "--where=n>1"], ["export", "batch", tmp_path]):
        done = project.lull(*words, env=env, status=1)
        assert "needs a newer lull-server" in done.stderr and done.stdout == ""


def test_no_row_is_repeated_by_a_server_that_begins_again_after_a_cut(project, serve):
    whole = b"unit,x\n1,10\n2,20\n3,30\n"
    replies = [(200, {}, whole), (200, {"Content-Length": len(whole)}, whole[:-7])]
    server = serve(lambda path: replies.pop() if "/results" in path else one_result()(path))
    assert project.lull("results", "batch", env=server.env).stdout == whole.decode()
    assert server.calls[2]["path"].endswith("&after=1")
