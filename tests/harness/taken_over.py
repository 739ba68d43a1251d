"""A server in the wrong hands, on loopback. It has the project's TLS key, but no signing key."""

import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.host import sha256

# Where an endless reply ends after all, far past what an agent may take.
FLOOD_BYTES = 128 << 20


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(OSError):
            super().handle()

    def reply(self, body, status=200, **headers):
        body = json.dumps(body) if isinstance(body, dict) else body
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def flood(self, start=b"HTTP/1.1 200 OK\r\n\r\n", piece=b" " * 65536):
        self.close_connection, sent = True, 0
        try:
            self.wfile.write(start)
            while sent < FLOOD_BYTES:
                self.wfile.write(piece)
                sent += len(piece)
        finally:
            self.server.floods.append(sent)

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.body = json.loads(body) if body else None
        parts = self.path.partition("?")[0].split("/")
        kind = parts[3] if parts[3] == "files" else parts[-1]
        self.server.asked.append((kind, self.headers.get("Authorization")))
        self.server.overrides.get(kind, self.server.usual[kind])(self)

    do_POST = do_GET


class TakenOver(ThreadingHTTPServer):
    """It behaves until a test changes what it holds, or `overrides` a kind of request."""

    def __init__(self, folder, link):
        super().__init__(("127.0.0.1", 0), Handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(folder / "tls.crt", folder / "tls.key")
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.link = f"https://127.0.0.1:{self.server_port}/#{link.partition('#')[2]}"
        self.trust, self.extra = {"serial": 0}, {}
        self.manifest = self.signature = ""
        self.files, self.overrides = {}, {}
        self.offers, self.syncs, self.reports, self.asked, self.floods = [], [], [], [], []
        self.task_count, self.is_closing = 0, threading.Event()
        welcome = {"project": "p", "account": "a", "host": 1, "token": "A" * 43}
        self.usual = {
            "project": lambda call: call.reply({"name": "p", "role": "admin"}),
            "join": lambda call: call.reply(welcome),
            "sync": self.sync,
            "wait": self.stall,
            "trust": lambda call: call.reply(self.trust),
            "manifest.json": lambda call: call.reply(self.manifest),
            "manifest.json.minisig": lambda call: call.reply(self.signature),
            "files": lambda call: call.reply(self.files.get(call.path.split("/")[4][:64], "")),
        }
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.is_closing.set()
        self.shutdown()
        self.server_close()

    def stall(self, call):
        self.is_closing.wait(60)
        call.close_connection = True

    def hold(self, bundle, key):
        self.manifest = (bundle / "manifest.json").read_text()
        self.signature = key.sign(self.manifest)
        self.files = {sha256(path.read_bytes()): path.read_bytes() for path in bundle.iterdir()}

    def lease(self, bundle=None, inputs=None, **params):
        self.task_count += 1
        return {
            "task": self.task_count,
            "device": "cpu",
            "bundle": bundle or sha256(self.manifest.encode()),
            "params": params,
            "inputs": inputs or {},
        }

    def offer(self, **values):
        """One task, which the agent gets whether or not it asks for work."""
        self.offers.append(self.lease(**values))

    def sync(self, call):
        # In place, since a test may be about to append to this very list.
        offers = [self.offers.pop(0) for _ in range(len(self.offers))]
        self.reports += call.body["reports"]
        answers = [{"task": one["task"], "answer": "accepted"} for one in call.body["reports"]]
        reply = {"last_number": call.body["number"], "generation": 1, "renew_ms": 100}
        reply.update(tasks=offers, answers=answers, trust_serial=self.trust["serial"])
        self.syncs.append(call.body)
        call.reply({**reply, **self.extra})
