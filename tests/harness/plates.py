"""Batches of the app heat, with outputs that scripted hosts make up, for tests that fetch them."""

import random
import struct

from harness.host import Host, sha256
from harness.project import Project


def plate(unit, size=48, salt=""):
    """Finite floats, which differ from unit to unit."""
    block = bytes(byte % 64 for byte in random.Random(f"{unit}{salt}").randbytes(1024))
    return block * (size * size * 4 // len(block))


class Plates(Project):
    """One project for many tests, each of which leaves its batches finished."""

    def start(self, bundle):
        self.server.start()
        self.publish(bundle)
        self.host = Host(self)
        return self

    def start_file(self, size=48):
        path = self.home / f"start{size}"
        path.write_bytes(bytes(size * size * 4))
        return path

    def begin(self, name, count, *flags, size=48):
        values = [f"--set=start={self.start_file(size)}", f"--set=size={size}"]
        sweep = f"--sweep=steps=1..{count}"
        self.submit("heat", *values, sweep, "--quorum=1", "--no-trial", *flags, name=name)

    def submit_labelled(self, name, labels, size=48):
        """A unit for each, as its label `site`."""
        start = self.start_file(size).read_bytes()
        self.call("PUT", f"/uploads/{sha256(start)}", start)
        inputs = {"start": {"size": len(start), "sha256": sha256(start)}}
        unit = {"params": {"size": size}, "inputs": inputs}
        units = [{**unit, "labels": {"site": label}} for label in labels]
        bundle = self.call("GET", "/apps/heat").json()["bundle"]
        terms = {"name": name, "bundle": bundle, "quorum": 1, "trial": False}
        path = f"/submissions/{self.call('POST', '/submissions', terms).json()['submission']}"
        steps = {"units": {"first": 1, "units": units}, "open": {"units": len(units)}}
        for step, body in steps.items():
            reply = self.call("POST", f"{path}/{step}", body)
            assert reply.status < 300, reply.body

    def compute(self, count=1, host=None, salt=""):
        for _ in range(count):
            task = (host or self.host).lease()
            outputs = {
                "now": plate(task["unit"], task["params"]["size"], salt),
                "summary": struct.pack("<I4xd", task["unit"], task["unit"] / 7),
            }
            assert (host or self.host).finish(task, outputs) == "accepted"

    def fail(self, message, count=1):
        for _ in range(count):
            self.host.send(
                {"task": self.host.lease()["task"], "outcome": "errored", "message": message}
            )

    def link_through(self, relay):
        return self.admin_link.replace(self.join_link.split("#")[0], relay.link.split("#")[0])
