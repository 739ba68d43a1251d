"""Running lull at a terminal."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
from contextlib import suppress

from harness.programs import BIN, SANITIZER_MARKS, wait_for


class AtTerminal:
    """lull, with its stdout and stderr on a terminal of some width."""

    def __init__(self, link, *args, width=80):
        self.screen, inner = pty.openpty()
        fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", 24, width, 0, 0))
        env = {**os.environ, "LULL_LINK": link, "TERM": "xterm"}
        self.process = subprocess.Popen(
            [BIN / "lull", *map(str, args)],
            stdin=subprocess.DEVNULL,
            stdout=inner,
            stderr=inner,
            env=env,
        )
        os.close(inner)
        self.received = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.screen)

    def text(self):
        with suppress(OSError):
            while select.select([self.screen], [], [], 0)[0]:
                self.received += os.read(self.screen, 65536)
        return self.received.decode(errors="replace").replace("\r\n", "\n")

    def finish(self, status=0):
        """The lines that are left on the screen, where a bar has been drawn over."""
        wait_for(lambda: (self.text(), self.process.poll())[1] is not None, "lull to end")
        text = self.text()
        assert self.process.returncode == status, text
        assert not any(mark in text for mark in SANITIZER_MARKS), text
        return [line.rpartition("\r\033[K")[2] for line in text.split("\n")[:-1]]
