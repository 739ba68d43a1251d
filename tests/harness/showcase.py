"""A project with something on each of the dashboard's pages, and markup wherever text can go."""

import struct

from harness.host import Host
from harness.project import Project

GREATEST = 2**64 - 1
MARKS = struct.pack("<8Q", *range(8))


def markup(word):
    return f"<img src=x id=planted>{word}&amp;"


def tour_outputs(total, scaled=0.5):
    return {"seen": struct.pack("<QI4xf28x", total, 1, scaled), "marks": MARKS, "noise": b""}


class Volunteer(Host):
    """A scripted host of the tour app, with an account of its own."""

    def __init__(self, project, name, host_name=None, **device):
        names = {"name": name, "host_name": host_name or name}
        super().__init__(project, joining=names, **device)
        self.name, self.id = self.welcome["account"], self.welcome["account_id"]
        self.sync()

    def digest(self, task):
        return super().digest({**task, "params": {**task["params"], "n": int(task["params"]["n"])}})

    def work(self, *outcomes):
        """Takes a unit for each outcome, in order: outputs, or an error's message."""
        for outcome in outcomes:
            task = self.lease()
            if isinstance(outcome, str):
                self.send({"task": task["task"], "outcome": "errored", "message": outcome})
            else:
                assert self.finish(task, outcome) == "accepted"


class Showcase(Project):
    """sweep and secret are a real agent's work. odd has an exact unit, a disputed one, one that
    failed and one that waits."""

    def __init__(self, home, bundles):
        super().__init__(home, name=markup("project"), description=markup("about"))
        self.server.start()
        self.publish(bundles("ising"))
        self.tour = self.publish(bundles("tour"))["bundle"]
        small = ["--set", "sweeps=50", "--quorum", "1"]
        self.submit("ising", *small, "--sweep", "size=4,8", "--sweep", "temperature=1..2.9:0.1",
                    "--public", name="sweep")
        self.submit("ising", *small, "--set", "size=4", name="secret")
        agent = self.add_agent()
        self.sweep, self.secret = self.results("sweep"), self.results("secret")
        assert not agent.stop()

        self.ada = Volunteer(self, "ada", markup("host"), model=markup("model"))
        self.bob, self.cyd = Volunteer(self, "bob"), Volunteer(self, "cyd")
        units = [{"params": {"n": n}, "labels": {markup("column"): markup("label")}}
                 for n in (str(GREATEST), 2, 3, 4)]
        self.open_batch("odd", units, [self.ada, self.bob, self.cyd], public=True)
        extreme = tour_outputs(GREATEST, float("nan"))
        self.ada.work(extreme)
        self.bob.work(extreme)
        for volunteer, total in [(self.ada, 7), (self.bob, 8), (self.cyd, 7)]:
            volunteer.work(tour_outputs(total))
        for volunteer in self.ada, self.cyd:
            volunteer.work(markup("message"))
        assert self.call("POST", "/batches/odd/pause").status == 200

    def open_batch(self, name, units, volunteers, **terms):
        order = {"name": name, "bundle": self.tour, "only": [one.name for one in volunteers]}
        begun = self.call("POST", "/submissions", {**order, "trial": False, **terms})
        path = f"/submissions/{begun.json()['submission']}"
        assert self.call("POST", f"{path}/units", {"first": 1, "units": units}).status == 200
        assert self.call("POST", f"{path}/open", {"units": len(units)}).status < 300
