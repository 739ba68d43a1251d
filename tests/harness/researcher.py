"""Keeps a project supplied with batches whatever befalls it, follows their feeds, and remembers all
that it was told. Each batch knows what its results must be."""

import functools
import http.client
import itertools
import json
import math
import threading
from contextlib import suppress

from harness import reference
from harness.host import sha256
from harness.work import undisturbed

APPS = ("heat", "collatz", "chain")
BACKLOG_UNITS = 20


class Batch:
    """`units` has each unit's parameters, in order."""

    quorum = 2

    def __init__(self, name):
        self.name, self.is_acknowledged, self.events = name, False, []


class Plates(Batch):
    """An input file of its own, and an output file for each unit."""

    app, size = "heat", 48

    def __init__(self, name, chance, home):
        super().__init__(name)
        self.start = reference.plate(self.size, chance.getrandbits(32))
        (home / name).write_bytes(self.start)
        self.flags = [f"--set=start={home / name}", f"--set=size={self.size}"]
        self.flags.append("--sweep=steps=1..8:1")
        self.units = [{"size": self.size, "steps": steps} for steps in range(1, 9)]

    @functools.cached_property
    def plates(self):
        plates = [self.start]
        for _ in self.units:
            plates.append(reference.pack_floats(reference.heat(plates[-1], self.size, 1)))
        return plates

    def is_right(self, row, download):
        content = download(row["files"]["now"]["url"])
        expected = reference.unpack_floats(self.plates[row["params"]["steps"]])
        return (
            row["inputs"]["start"]["sha256"] == sha256(self.start)
            and row["files"]["now"]["sha256"] == sha256(content)
            and len(content) == len(self.start)
            and all(abs(a - b) < 1e-5 for a, b in zip(reference.unpack_floats(content), expected))
            and math.isclose(row["result"]["mean"], sum(expected) / len(expected), rel_tol=1e-5)
        )


class Ranges(Batch):
    """Quick units, at each quorum."""

    app = "collatz"

    def __init__(self, name, chance, _home):
        super().__init__(name)
        first, self.quorum = chance.randrange(1, 10**9), chance.randrange(1, 4)
        self.flags = [f"--range=start,count={first}..{first + 12 * 50 - 1}:50"]
        self.units = [{"start": first + 50 * i, "count": 50} for i in range(12)]

    def is_right(self, row, _download):
        return reference.as_integers(row["result"]) == reference.collatz(**row["params"])


class Chains(Batch):
    """Units that last long enough to be killed in. They are too long for the plain reference, so
    they are held against a run that nothing disturbed."""

    app = "chain"

    def __init__(self, name, bundle):
        super().__init__(name)
        self.bundle = bundle
        self.flags = ["--sweep=seed=1,2", "--set=rounds=20", "--set=spins=4000"]
        self.units = [{"seed": seed, "rounds": 20, "spins": 4000} for seed in (1, 2)]

    def is_right(self, row, _download):
        return row["result"] == undisturbed(self.bundle, **self.units[row["unit"] - 1])


class Researcher:
    """It submits through `link`. `complaints` lists what no fault excuses."""

    def __init__(self, project, link, bundles, chance):
        self.project, self.link, self.bundles, self.chance = project, link, bundles, chance
        self.batches, self.complaints, self.is_over = [], [], threading.Event()
        self.threads = [
            threading.Thread(target=self.repeat, args=(step,))
            for step in (self.submit_if_short, self.follow_feeds)
        ]
        self.makers = itertools.cycle([Plates, Ranges, Plates, self.make_chains])
        for app in APPS:
            project.publish(bundles(app))

    def make_chains(self, name, *_):
        return Chains(name, self.bundles("chain"))

    def start(self):
        for thread in self.threads:
            thread.start()

    def stop(self):
        self.is_over.set()
        for thread in self.threads:
            if thread.ident:
                thread.join()

    def repeat(self, step):
        try:
            while not self.is_over.wait(0.05):
                step()
        except Exception as error:
            self.complaints.append(f"the researcher stopped: {error!r}")

    def unfinished(self):
        return [b for b in self.batches if b.is_acknowledged and len(b.events) < len(b.units)]

    def submit_if_short(self):
        if sum(len(batch.units) - len(batch.events) for batch in self.unfinished()) > BACKLOG_UNITS:
            return
        batch = next(self.makers)(f"batch{len(self.batches)}", self.chance, self.project.home)
        self.batches.append(batch)
        done = self.project.submit(
            batch.app,
            *batch.flags,
            f"--quorum={batch.quorum}",
            name=batch.name,
            env={"LULL_LINK": self.link},
            status=None,
        )
        batch.is_acknowledged = done.returncode == 0
        if done.returncode not in (0, 1):
            self.complaints.append(f"lull submit ended with {done.returncode}: {done.stderr}")

    def follow_feeds(self):
        for batch in self.unfinished():
            cursor = batch.events[-1]["cursor"] if batch.events else ""
            with suppress(OSError, http.client.HTTPException):
                reply = self.project.call("GET", f"/batches/{batch.name}/feed?cursor={cursor}")
                assert reply.status in (200, 429) or reply.status >= 500, (batch.name, reply.body)
                if reply.status == 200:
                    batch.events += map(json.loads, reply.body.splitlines())
