"""Stands between a server and its clients, with the server's own key. It notes what the server
acknowledges, and can drop a reply after the server has acted on the request."""

import http.client
import http.server
import json
import ssl
import threading
from contextlib import closing, suppress

from harness.proxy import Loopback

HOP_HEADERS = ("connection", "content-length", "expect", "transfer-encoding")


def end_to_end(headers):
    return {name: value for name, value in headers.items() if name.lower() not in HOP_HEADERS}


def without_reports(body):
    sync = json.loads(body)
    sync["held"] = sync.get("held", []) + [report["task"] for report in sync.pop("reports", [])]
    return json.dumps(sync).encode()


class Exchange(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        self.request = self.server.tls.wrap_socket(
            self.request, server_side=True, do_handshake_on_connect=False
        )
        super().setup()

    def handle(self):
        """If either side breaks off, so does the other."""
        with closing(self.server.project.connect()) as self.upstream:
            with suppress(OSError, http.client.HTTPException):
                super().handle()

    def finish(self):
        with closing(self.request), suppress(OSError):
            super().finish()

    def log_message(self, *_):
        return

    def forward(self):
        size = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(size)) < size:
            raise ConnectionError
        if self.server.withholds_reports and self.path.endswith("/agent/sync"):
            body = without_reports(body)
        self.upstream.request(self.command, self.path, body or None, end_to_end(self.headers))
        if self.command != "GET":
            self.server.is_writing.set()
        response = self.upstream.getresponse()
        reply = response.read()
        if self.server.note(self.command, self.path, body, response.status, reply):
            raise ConnectionError
        self.send_response_only(response.status)
        for name, value in {**end_to_end(response.headers), "Content-Length": len(reply)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_PUT = do_DELETE = forward


class Witness(Loopback):
    """`accepted` gives a task's report, and `leases` the units that it was ever given for. The next
    reply of the kind in `drops` ("answers", "tasks", "upload" or "submission") is dropped. With
    `withholds_reports`, the server is told that reported tasks are still held."""

    def __init__(self, project, withholds_reports=False):
        self.withholds_reports = withholds_reports
        self.project, self.lock, self.is_writing = project, threading.Lock(), threading.Event()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(project.folder / "tls.crt", project.folder / "tls.key")
        self.accepted, self.leases, self.drops = {}, {}, None
        self.dropped_count = self.failure_count = 0
        super().__init__(Exchange)

    def link(self, link):
        return link.replace(f"127.0.0.1:{self.project.port}/", f"{self.address}/")

    def note_sync(self, request, reply):
        reports = {report["task"]: report for report in request.get("reports", [])}
        for answer in reply["answers"]:
            report = reports[answer["task"]]
            if answer["answer"] in ("accepted", "duplicate") and report["outcome"] == "done":
                self.accepted.setdefault(answer["task"], report)
        for task in reply["tasks"]:
            self.leases.setdefault(task["task"], set()).add((task["batch"], task["unit"]))
        return [kind for kind in ("answers", "tasks") if reply[kind]]

    def note(self, method, path, body, status, reply):
        """Gives whether to drop the reply."""
        with self.lock:
            self.failure_count += status >= 500 and "/agent/wait" not in path
            if method == "GET" or status >= 300:
                return False
            if path.endswith("/agent/sync"):
                kinds = self.note_sync(json.loads(body), json.loads(reply))
            else:
                kinds = ["submission" if "/submissions" in path else "upload"]
            if self.drops not in kinds:
                return False
            self.drops = None
            self.dropped_count += 1
            return True
