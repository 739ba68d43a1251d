"""Probes of the limits on submitting, on the API, and on what clients take from a server."""

import json
import os
import re
import resource
import struct
from contextlib import closing

from harness.exchanges import Recorder
from harness.host import Host
from harness.programs import wait_for
from limits_rig import ANSWER, NUMBER, RESULT, Refused, ceiling, numbered, padded, probe

MIB = 1 << 20
SPARE_FILES = 128  # that the server keeps from its connections


def submit(rig, *flags, app="a", **options):
    rig.lull("submit", app, *flags, "--name", name := rig.name(), **options)
    rig.lull("batch", "cancel", name)


def begin(rig, **order):
    order = {"name": rig.name(), "bundle": rig.project.bundle, **order}
    return f"/submissions/{rig.post('/submissions', order)['submission']}"


probe("units in a batch", at="begins, but is too large to fill")(lambda rig, n: begin(rig, units=n))
probe("quorum")(lambda rig, n: submit(rig, f"--quorum={n}"))
probe("a priority")(lambda rig, n: [submit(rig, f"--priority={each}") for each in (n, -n)])
probe("options of a command")(lambda rig, n: rig.lull("submit", "a", *["--dry-run"] * n))
probe("credit for a unit")(lambda rig, n: submit(rig, f"--credit={n}"))


@probe("unfinished batches")
def batches(rig, n):
    def add(post, number):
        begun = post("/submissions", {"name": f"b{number}", "bundle": project.bundle})
        post(f"/submissions/{begun['submission']}/units", {"first": 1, "units": [{"params": {}}]})
        post(f"/submissions/{begun['submission']}/open", {"units": 1})

    rig.fill(project := rig.own_project(), n, add)


@probe("accounts in `--only`")
def only(rig, n):
    submit(rig, *(f"--only={Host(rig.project).welcome['account']}" for _ in range(n)))


def submit_table(rig, text, *flags, name="t.csv"):
    submit(rig, rig.folder(**{name: text}) / name, *flags)


def with_columns(rig, names, cell, flag):
    text = ",".join(["x", *names]) + "\n" + ",".join(["1", *[cell] * len(names)]) + "\n"
    submit_table(rig, text, *(f"--{flag}={name}" for name in names))


def write_lines(path, head, line, size):
    """`head`, and then copies of a line, the last cut to fit."""
    with open(path, "wb") as file:
        file.write(head)
        while (left := size - file.tell()) > 0:
            file.write(line if left >= len(line) else line[: left - 1] + b"\n")


def large_table(rig, size, head, line):
    """One that is a byte too large must be refused unread, so it needs no content."""
    path = rig.keep(lambda: rig.folder() / "large.csv")
    if size % MIB:
        path.write_bytes(head * 10000)
        os.truncate(path, size)
    else:
        rig.need_large()
        write_lines(path, head, line.ljust(MIB - 1, b"y") + b"\n", size)
    return path


@probe("a table of units")
def table(rig, n):
    submit(rig, large_table(rig, n, b"x,pad\n1,yyyyyyy\n", b"1,"), "--ignore=pad")


@probe("its columns")
def columns(rig, n):
    with_columns(rig, numbered("c", n - 1), "1", "ignore")


probe("the line of its header")(lambda rig, n: submit_table(rig, "# a\n" * (n - 1) + "x\n1\n"))
probe("a row of CSV")(lambda rig, n: with_columns(rig, ["pad"], "y" * (n - 2), "ignore"))
probe("labels")(lambda rig, n: with_columns(rig, numbered("c", n), "text", "label"))
probe("a label's name")(lambda rig, n: with_columns(rig, ["c" * n], "text", "label"))
probe("a label's text")(lambda rig, n: with_columns(rig, ["c"], "t" * n, "label"))


def submit_json(rig, pad):
    submit_table(rig, json.dumps({"x": 1, "pad": pad}) + "\n", "--ignore=pad", name="t.ndjson")


probe("a row of JSON")(lambda rig, n: submit_json(rig, "y" * (n - len('{"x": 1, "pad": ""}'))))
probe("integers past 2^63 in a row of JSON")(lambda rig, n: submit_json(rig, [2**63 + 1] * n))


def reader_of(rig, **element):
    """The name of a published app with the input b."""

    def publish():
        app = rig.app(
            name=(name := rig.name()), buffers={**RESULT, "b": {"role": "input", **element}}
        )
        rig.project.publish(rig.build(app))
        return name

    return rig.keep(publish)


def submit_input(rig, path, **element):
    submit(rig, f"--set=b={path}", app=reader_of(rig, **element))


@probe("different files in one `lull submit`", at="is checked, by --dry-run", is_slow=True)
def files(rig, n):
    rig.need_large()
    folder = rig.keep(lambda: rig.folder())
    for i in range(len(os.listdir(folder)), n):
        # Links to a few files take no room.
        if i % 10000 == 0:
            (folder / f"{i}.bin").write_bytes(b"1")
        else:
            os.link(folder / f"{i - i % 10000}.bin", folder / f"{i}.bin")
    rig.lull("submit", reader_of(rig, type="u8"), "--dry-run", "--each", "b", folder)


@probe("an input that is a text table")
def text_input(rig, n):
    submit_input(rig, large_table(rig, n, b"f\n1\n", b"#"), fields={"f": "u32"})


@probe("cells in a row of that")
def cells(rig, n):
    text = ",".join(["f", *numbered("c", n - 1)]) + "\n" + ",".join(["1"] * n) + "\n"
    submit_input(rig, rig.folder(**{"t.csv": text}) / "t.csv", fields={"f": "u32"})


def submit_npy(rig, shape, size):
    header = repr({"descr": "<u4", "fortran_order": False, "shape": shape}).ljust(size - 1) + "\n"
    content = b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header.encode() + bytes(4)
    submit_input(rig, rig.folder(**{"t.npy": content}) / "t.npy", type="u32")


probe("a `.npy` header")(lambda rig, n: submit_npy(rig, (1,), n - 12))
probe("a `.npy` file's dimensions")(lambda rig, n: submit_npy(rig, (1,) * n, 0))


@ceiling("a file's name in results")
def file_name(rig, n):
    project, folder = rig.own_project(), rig.folder()
    buffers = {**RESULT, "b": {"role": "input", "type": "u8"}}
    project.publish(rig.build(rig.app(params={"x": NUMBER}, buffers=buffers)))
    (folder / ("d" * 100)).mkdir()
    (folder / (name := "d" * 100 + "/" + "f" * (n - 101))).write_text("1")
    project.submit("a", "--quorum=1", "--each", "b", name, cwd=folder)
    host = Host(project)
    host.finish(host.lease(), ANSWER)
    return len(project.results()[0]["inputs"]["b"]["name"].encode())


def sync(rig, size=0, device=(), **changes):
    host = rig.keep(lambda: Host(rig.project))
    host.number += 1
    devices = [{**host.device, "want_seconds": 0, "want_tasks": 0, **dict(device)}]
    body = {"number": host.number, "bundle_formats": [1], "devices": devices, **changes}
    rig.post(
        "/agent/sync",
        padded({"held": [], "reports": [], **body}, size),
        token=host.welcome["token"],
    )


def gpu(number, **more):
    fields = {"kind": "cuda", "model": "m", "memory": 1 << 30, "arch": 90, "driver": 13000}
    return {"id": f"GPU-{number}", "want_seconds": 0, "want_tasks": 0, **fields, **more}


def add_units(rig, size=0, **piece):
    rig.post(begin(rig) + "/units", padded({"first": 1, **piece}, size))


@probe("the body that publishes a bundle")
def publishing(rig, n):
    path = f"/bundles/{rig.project.bundle}/manifest.json"
    manifest, signature = (rig.call("GET", path + end).body.decode() for end in ("", ".minisig"))
    rig.post("/bundles", padded({"manifest": manifest, "signature": signature}, n))


probe("the body of a sync")(sync)
probe("the body of a piece of units")(lambda rig, n: add_units(rig, n, units=[{"params": {}}]))
probe("the body of a join")(lambda rig, n: rig.post("/agent/join", padded({}, n), token=None))
probe("units in a piece, as objects")(lambda rig, n: add_units(rig, units=[{"params": {}}] * n))
probe("units in a piece, as rows")(lambda rig, n: add_units(rig, columns=["x"], rows=[[1]] * n))
probe("devices in a sync")(lambda rig, n: sync(rig, devices=[gpu(i) for i in range(n)]))
probe("held tasks in a sync")(lambda rig, n: sync(rig, held=list(range(1, n + 1))))
probe("refused bundles in a sync")(lambda rig, n: sync(rig, device={"refused": ["0" * 64] * n}))
probe("devices that a host has ever had")(
    lambda rig, n: [sync(rig, devices=[gpu(i)]) for i in range(n)]
)
probe("reports in a sync")(
    lambda rig, n: sync(
        rig, reports=[{"task": i + 1, "outcome": "returned", "message": "m"} for i in range(n)]
    )
)


def finished(rig):
    """The path of a batch that is done."""

    def make():
        project = rig.own_project()
        project.submit("a", "--quorum=1")
        host = Host(project)
        host.finish(host.lease(), ANSWER)
        return "/batches/batch"

    return rig.keep(make)


def read(rig, query):
    rig.call("GET", finished(rig) + query, project=rig.own_project())


@probe("a page of tokens, the audit log, the leaderboard, units, apps or hosts")
def pages(rig, n):
    refusals, paths = [], ["/tokens", "/audit", "/leaderboard", "/apps", "/hosts"]
    for path in paths + [finished(rig) + "/units"]:
        try:
            rig.call("GET", f"{path}?limit={n}", project=rig.own_project())
        except Refused as refusal:
            refusals.append(refusal)
    assert len(refusals) in (0, len(paths) + 1), refusals
    if refusals:
        raise refusals[0]


for what, query in {
    "a page of results with `format=json`": lambda n: f"/results?format=json&limit={n}",
    "units in a `sample`": lambda n: f"/results?format=json&sample={n}",
    "names in `columns`": lambda n: "/results?format=csv&columns=" + ",".join(["x"] * n),
    "`where` conditions": lambda n: "/results?" + "&".join(["where=x%3C5"] * n),
    "the feed's `wait`": lambda n: f"/feed?wait={n}",
}.items():
    probe(what)(lambda rig, n, query=query: read(rig, query(n)))


def wait_on_feed(rig, count, callers):
    project, waits = rig.own_project(), rig.keep(lambda: [])
    rig.keep(lambda: project.submit("a"))
    tokens = rig.keep(lambda: [project.issue("reader")["token"] for _ in range(callers)])
    while len(waits) < count - 1:
        waits.append(connection := project.connect())
        rig.cleanups.append(connection.close)
        headers = {"Authorization": f"Bearer {tokens[len(waits) % callers]}"}
        connection.request("GET", "/api/v1/batches/batch/feed?wait=240", headers=headers)

    def parked():
        metrics = project.call("GET", "/metrics").body.decode()
        return int(metrics.partition("\nlull_requests_parked ")[2].split()[0])

    # The request for the metrics counts itself.
    wait_for(lambda: parked() > len(waits), "the waits to be parked")
    rig.call("GET", "/batches/batch/feed?wait=1", project=project, token=tokens[0])


@probe("downloads and waits on a feed at once, for one caller")
def seats_of_one(rig, n):
    wait_on_feed(rig, n, 1)


@probe("those for all callers", at="works, at the lesser of the two", named=["limit of [0-9]+"])
def seats(rig, n):
    connections = (resource.getrlimit(resource.RLIMIT_NOFILE)[1] - SPARE_FILES) * 3 // 4
    stated = rig.keep(lambda: n)
    wait_on_feed(rig, min(stated, connections // 8) + n - stated, 64)


def through(rig, path, change, *command):
    """Runs lull against a server whose reply to `path` is change(headers, content)."""
    finished(rig)
    project = rig.own_project()
    with closing(Recorder(project)) as front:
        passing = front.answer

        def answer(call, content):
            status, headers, reply = passing(call, content)
            return (
                (status, *change(headers, reply)) if path in call.path else (status, headers, reply)
            )

        front.answer = answer
        rig.run("lull", *command, env={"LULL_LINK": front.link(project.admin_link)})


def list_apps(rig, change):
    through(rig, "/apps", change, "apps")


@probe("a JSON reply that an agent or `lull` takes")
def reply_size(rig, n):
    list_apps(rig, lambda headers, reply: (headers, reply.ljust(n)))


@probe("values in that reply")
def reply_values(rig, n):
    # The object, its two lists and its null are values too.
    content = json.dumps({"apps": [], "next": None, "pad": [0] * (n - 4)}).encode()
    list_apps(rig, lambda headers, _: (headers, content))


@probe("its headers", at="works, less 1 KiB for the usual ones")
def reply_headers(rig, n):
    lines = n // 1024 + (1 if n % 1024 else -1)
    pad = {f"P{i:03}": "y" * 1016 for i in range(lines)}
    list_apps(rig, lambda headers, reply: (headers | pad, reply))


@probe("a row of results that `lull` reads")
def row(rig, n):
    def widen(headers, reply):
        return headers, b"{" + reply[1:].rjust(n - 1)

    through(rig, "/results", widen, "results", "batch", "--format=ndjson")


@probe("`--where` and `--columns` together")
def choice(rig, n):
    finished(rig)
    # In the URL: "&columns=", and then "x" and "%2Cx" again and again, and perhaps "unit".
    names = ["x"] * ((n - len("&columns=x")) // 4 + 1 + n % 2)
    rig.lull("results", "batch", "--columns", ",".join(names), project=rig.own_project())


def lease_many(rig, count):
    project = rig.own_project()
    project.submit("a", "--quorum=1", "--no-trial", f"--sweep=x=1..{count * 100}")
    host = Host(project)
    # A new device is given few, until it has been seen to be quick.
    for _ in range(24):
        host.sync(reports=[host.report(task, ANSWER) for task in host.sync(want=128)["tasks"]])
    return host


@ceiling("new tasks in one sync")
def new_tasks(rig, n):
    return len(lease_many(rig, n).sync(want=n)["tasks"])


@ceiling("tasks that a device holds")
def held_tasks(rig, n):
    host = lease_many(rig, n)
    while len(host.held) < n and host.sync(want=min(n - len(host.held), 256))["tasks"]:
        continue
    return len(host.held)


@ceiling("a host's message")
def message(rig, n):
    project = rig.own_project()
    project.submit("a")
    host = Host(project)
    host.sync(reports=[{"task": host.lease()["task"], "outcome": "errored", "message": "y" * n}])
    return max(
        map(len, re.findall("y+", project.call("GET", "/batches/batch/units/1").body.decode()))
    )


@ceiling("an app's description in `GET /apps`")
def description(rig, n):
    project = rig.own_project()
    project.publish(rig.build(rig.app(description="y" * n)))
    return len(project.call("GET", "/apps").json()["apps"][0]["description"])


def with_devices(rig, count):
    """An account with that many devices, each of its own model."""
    host = Host(project := rig.own_project())
    for i in range(count):
        other = Host(project, token=host.welcome["account_token"])
        other.sync(devices=[gpu(i, model=f"model {i}")])
    return project, host.welcome["account_id"]


@ceiling("models in `/stats`")
def models(rig, n):
    return len(with_devices(rig, n)[0].call("GET", "/stats").json()["models"])


@ceiling("devices on a volunteer's page")
def devices(rig, n):
    project, account = with_devices(rig, n)
    return len(project.call("GET", f"/accounts/{account}").json()["devices"])
