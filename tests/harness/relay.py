"""A TCP relay on loopback that cuts connections, as a poor network does."""

import select
import socket
import threading


class Relay:
    """After `most_bytes`, each connection is cut, or stalls until its client leaves. With
    `uploads_only`, what the server sends does not count."""

    def __init__(self, project, most_bytes, stalls=False, uploads_only=False):
        self.stalls, self.uploads_only = stalls, uploads_only
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.target, self.most_bytes = ("127.0.0.1", project.port), most_bytes
        self.link = project.join_link.replace(
            f":{project.port}/", f":{self.listener.getsockname()[1]}/"
        )
        self.cuts = self.carried_bytes = 0
        self.stalled = []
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
                    if source is client or not self.uploads_only:
                        carried += len(content)
                    self.carried_bytes += len(content)
                if self.stalls:
                    self.stalled.append(client)
                while self.stalls and client.recv(65536):
                    continue
                self.cuts += 1
        except OSError:
            return

    def drop_stalled(self):
        for client in self.stalled:
            client.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
