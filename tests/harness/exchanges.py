"""Recording a project's requests and replies, on loopback, and playing either side again."""

import base64
import http.client
import json
import ssl
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.compat import without_dates

PREFIX = "/api/v1"


def pack(content, kind):
    if not content:
        return None
    if "ndjson" in kind:
        return {"ndjson": [json.loads(line) for line in content.splitlines()]}
    if "json" in kind:
        return {"json": json.loads(content)}
    if kind.startswith("text/"):
        return {"text": content.decode()}
    return {"base64": base64.b64encode(content).decode()}


def unpack(body):
    [(form, value)] = (body or {"text": ""}).items()
    if form == "base64":
        return base64.b64decode(value)
    return (json.dumps(value) if form == "json" else value).encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(OSError, http.client.HTTPException):
            super().handle()

    def do_GET(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, reply = self.server.answer(self, content)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(reply)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    do_POST = do_PUT = do_GET


class Front(ThreadingHTTPServer):
    """It has the project's TLS key, so the project's links are good for it."""

    def __init__(self, project):
        super().__init__(("127.0.0.1", 0), Handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(project.folder / "tls.crt", project.folder / "tls.key")
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.port_behind, self.is_closing = project.port, threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def link(self, link):
        return link.replace(f":{self.port_behind}/", f":{self.server_port}/")

    def close(self):
        self.is_closing.set()
        self.shutdown()
        self.server_close()


class Recorder(Front):
    """Passes each request to the project's server. A host's own name is not passed on."""

    def __init__(self, project):
        self.exchanges = []
        super().__init__(project)

    def answer(self, call, content):
        path, kind = call.path.removeprefix(PREFIX), call.headers.get("Content-Type", "")
        if path == "/agent/join":
            content = json.dumps({**json.loads(content), "host_name": "desk"}).encode()
        headers = {
            name: call.headers[name]
            for name in ("Authorization", "Content-Type", "Range")
            if name in call.headers
        }
        server = http.client.HTTPSConnection("127.0.0.1", self.port_behind, context=without_dates())
        with closing(server):
            server.request(call.command, call.path, content or None, headers)
            response = server.getresponse()
            reply = response.read()
        replied = {
            name: value
            for name, value in response.headers.items()
            if name.startswith(("Content-Type", "Content-Range", "Lull-"))
        }
        self.exchanges.append(
            {
                "method": call.command,
                "path": path,
                "headers": headers,
                "request": pack(content, kind),
                "status": response.status,
                "reply_headers": replied,
                "reply": pack_reply(path, response.headers, reply),
            }
        )
        return response.status, replied, reply


def pack_reply(path, headers, content):
    """A manifest is signed, so it is kept to the byte."""
    return pack(content, "text/" if "manifest.json" in path else headers.get("Content-Type", ""))


class Playback(Front):
    """Answers one agent as the recorded server did: with its task, and then with its answer."""

    def __init__(self, project, exchanges):
        self.recorded = {(one["method"], one["path"].partition("?")[0]): one for one in exchanges}
        syncs = [one["reply"]["json"] for one in exchanges if one["path"] == "/agent/sync"]
        self.idle = next(one for one in syncs if not one["tasks"] and not one["answers"])
        self.leasing = [one for one in syncs if one["tasks"]]
        self.answering = [one for one in syncs if one["answers"]]
        self.reports, self.uploads, self.unknown = [], [], []
        super().__init__(project)

    def sync(self, request):
        self.reports += request["reports"]
        wants = any(device["want_tasks"] for device in request["devices"])
        reply = self.answering[-1 if self.uploads else 0] if request["reports"] else self.idle
        reply = self.leasing.pop() if self.leasing and wants else reply
        return json.dumps({**reply, "last_number": request["number"]}).encode()

    def answer(self, call, content):
        key = call.command, call.path.removeprefix(PREFIX).partition("?")[0]
        if key[1] == "/agent/wait":
            self.is_closing.wait(60)
            raise ConnectionAbortedError
        if key not in self.recorded:
            self.unknown.append(key)
            return 404, {}, b""
        one = self.recorded[key]
        self.uploads += [content] * (call.command == "PUT")
        reply = self.sync(json.loads(content)) if key[1] == "/agent/sync" else unpack(one["reply"])
        return one["status"], one["reply_headers"], reply
