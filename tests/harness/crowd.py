"""Many bare connections to a test's own server: kept alive, parked, or stalled."""

import json
import re
import resource
import socket
import ssl
from contextlib import suppress

from harness.host import sha256

STALLS = ("silent", "mid_handshake", "mid_header", "slow_body", "not_reading")


def metrics(project):
    lines = project.call("GET", "/metrics").body.decode().splitlines()
    return {line.split()[0]: float(line.split()[1]) for line in lines if line[0] != "#"}


def request_bytes(method, path, token=None, body=None):
    content = b"" if body is None else json.dumps(body).encode()
    head = f"{method} /api/v1{path} HTTP/1.1\r\nHost: lull\r\nContent-Length: {len(content)}\r\n"
    return (head + (f"Authorization: Bearer {token}\r\n" if token else "")).encode() + (
        b"\r\n" + content
    )


def read_reply(connection):
    """The status and the JSON. Far cheaper than http.client, which would swamp a benchmark."""
    content, size = b"", None
    while size is None or len(content) < size:
        assert (more := connection.recv(65536)), "the server closed the connection"
        head, found, _ = (content := content + more).partition(b"\r\n\r\n")
        if found:
            size = len(head) + 4 + int(re.search(rb"Content-Length: (\d+)", head)[1])
    return int(content[9:12]), json.loads(content[len(head) + 4:])


class Crowd:
    def __init__(self, project):
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self.project, self.connections, self.large_file = project, [], None
        self.tls = ssl.create_default_context(cafile=project.folder / "tls.crt")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        while self.connections:
            self.connections.pop().close()

    def dial(self, source="127.0.0.1", secure=True, session=None):
        connection = socket.socket()
        connection.settimeout(60)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16384)
        connection.bind((source, 0))
        connection.connect(("127.0.0.1", self.project.port))
        if secure:
            connection = self.tls.wrap_socket(
                connection, server_hostname="127.0.0.1", session=session
            )
        self.connections.append(connection)
        return connection

    def hello(self):
        said = ssl.MemoryBIO()
        with suppress(ssl.SSLWantReadError):
            self.tls.wrap_bio(ssl.MemoryBIO(), said, server_hostname="127.0.0.1").do_handshake()
        return said.read()

    def download(self):
        if not self.large_file:
            self.large_file = sha256(content := bytes(8 << 20))
            assert self.project.call("PUT", f"/uploads/{self.large_file}", content).status == 200
        return request_bytes("GET", f"/files/{self.large_file}", self.project.token)

    def stall(self, kind):
        opening = {
            "silent": lambda: b"",
            "mid_handshake": self.hello,
            "mid_header": lambda: b"GET /api/v1/project HTTP/1.1\r\nX-Slow: ",
            "slow_body": lambda: request_bytes("POST", "/agent/join", body="x" * 4000)[:-4000],
            "not_reading": self.download,
        }[kind]()
        connection = self.dial(secure=kind not in ("silent", "mid_handshake"))
        connection.sendall(opening)
        return connection
