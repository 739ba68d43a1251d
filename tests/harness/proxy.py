"""A proxy on loopback, for HTTP CONNECT and SOCKS, that alone knows where one name leads."""

import base64
import select
import socket
import socketserver
import struct
import threading

# No DNS query can hold a label of 64 letters, so looking this up fails without leaving the machine.
HIDDEN_NAME = "x" * 64 + ".lull.test"


class Tunnel(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        try:
            first = self.read(1)
            greet = {b"\4": self.greet_socks4, b"\5": self.greet_socks5}.get(first, self.greet_http)
            if greet():
                self.carry()
        except OSError:
            return

    def read(self, count):
        content = b""
        while len(content) < count:
            if not (more := self.request.recv(count - len(content))):
                raise ConnectionError
            content += more
        return content

    def read_until(self, end):
        content = b""
        while not content.endswith(end):
            content += self.read(1)
        return content[: -len(end)].decode()

    def allows(self, host, port):
        self.server.asked.append(host)
        return (host, port) == (HIDDEN_NAME, self.server.port)

    def greet_http(self):
        request, *headers = self.read_until(b"\r\n\r\n").split("\r\n")
        host, _, port = request.split()[1].rpartition(":")
        login = base64.b64encode((self.server.login or "").encode()).decode()
        status = self.server.status if self.allows(host, int(port)) else 403
        if login and f"Proxy-Authorization: Basic {login}" not in headers:
            status = 407
        self.request.sendall(f"HTTP/1.1 {status} Said\r\n\r\n".encode())
        return status == 200

    def greet_socks4(self):
        _, port, address = struct.unpack(">BH4s", self.read(7))
        self.read_until(b"\0")
        host = self.read_until(b"\0") if address[:3] == bytes(3) else socket.inet_ntoa(address)
        allowed = self.allows(host, port)
        self.request.sendall(bytes([0, 90 if allowed else 91]) + bytes(6))
        return allowed

    def read_counted(self):
        return self.read(self.read(1)[0])

    def greet_socks5(self):
        method = 2 if self.server.login else 0
        if method not in self.read_counted():
            self.request.sendall(b"\5\xff")
            return False
        self.request.sendall(bytes([5, method]))
        if self.server.login:
            self.read(1)
            known = (self.read_counted() + b":" + self.read_counted()).decode() == self.server.login
            self.request.sendall(bytes([1, not known]))
            if not known:
                return False
        is_name = self.read(4)[3] == 3
        host = self.read_counted().decode() if is_name else socket.inet_ntoa(self.read(4))
        allowed = self.allows(host, int.from_bytes(self.read(2), "big"))
        self.request.sendall(bytes([5, 0 if allowed else 2, 0, 1]) + bytes(6))
        return allowed

    def carry(self):
        with socket.create_connection(("127.0.0.1", self.server.port)) as server:
            for end in (self.request, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([self.request, server], [], [])[0][0]
                if not (content := source.recv(65536)):
                    return
                (self.request if source is server else server).sendall(content)


class Loopback(socketserver.ThreadingTCPServer):
    """Serves from when it is made until the end of its `with`."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Proxy(Loopback):
    """Leads HIDDEN_NAME to `port` on loopback, and nothing else anywhere. `login` is USER:PASSWORD,
    `status` is its answer to a CONNECT that it allows, and `asked` lists the hosts asked for."""

    def __init__(self, port, login=None, status=200):
        self.port, self.login, self.status, self.asked = port, login, status, []
        super().__init__(Tunnel)
