"""Keys and trust files, made with stock minisign so that they owe nothing to lull's own code."""

import json
import subprocess
import time


def minisign(*args, stdin=""):
    return subprocess.run(
        ["minisign", *map(str, args)], input=stdin, capture_output=True, text=True
    )


def in_seconds(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))


class Key:
    def __init__(self, folder, name):
        self.secret, self.public = folder / f"{name}.key", folder / f"{name}.pub"
        if not self.secret.exists():
            assert minisign("-GW", "-p", self.public, "-s", self.secret).returncode == 0
        self.text = self.public.read_text().splitlines()[1]

    def sign(self, text):
        path = self.secret.with_suffix(".message")
        path.write_text(text)
        assert minisign("-S", "-s", self.secret, "-m", path).returncode == 0
        return path.with_suffix(".message.minisig").read_text()

    def publisher(self, *apps):
        return {"name": self.public.stem, "key": self.text, "apps": apps}


def trust_file(root, serial, signer=None, successor=None, **fields):
    """As it travels. `signer` signs in the root's place."""
    content = {"type": "lull-trust", "format": 1, "serial": serial, "expires": in_seconds(9e6)}
    content.update(root=root.text, **({"successor": successor.text} if successor else {}), **fields)
    text = json.dumps(content)
    signed = {"serial": serial, "trust": text, "signature": (signer or root).sign(text)}
    return {**signed, "successor_signature": successor.sign(text)} if successor else signed
