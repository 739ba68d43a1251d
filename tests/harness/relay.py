"""A TCP relay on loopback that cuts connections, as a poor network does."""

import select
import socket
import threading


class Relay:
    """After `most_bytes`, each connection is cut, or stalls until its client leaves."""

    def __init__(self, project, most_bytes, stalls=False):
        self.stalls = stalls
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.target, self.most_bytes = ("127.0.0.1", project.port), most_bytes
        self.link = project.join_link.replace(
            f":{project.port}/", f":{self.listener.getsockname()[1]}/"
        )
        self.cuts = self.carried_bytes = 0
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            try:
                client, _ = self.listener.accept()
            except OSError:
                return
            threading.Thread(target=self.carry, args=(client,), daemon=True).start()

    def carry(self, client):
        carried = 0
        try:
            with client, socket.create_connection(self.target) as server:
                while carried < self.most_bytes:
                    source = select.select([client, server], [], [])[0][0]
                    if not (content := source.recv(65536)):
                        return
                    (server if source is client else client).sendall(content)
                    carried += len(content)
                    self.carried_bytes += len(content)
                while self.stalls and client.recv(65536):
                    continue
                self.cuts += 1
        except OSError:
            return

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
