"""Probes of the limits on running a project, and on the agent."""

import base64
import ctypes
import ctypes.util
import itertools
import json
import os
import shutil
import socket

from harness.host import sha256
from harness.programs import run
from harness.project import Agent, link_fields
from harness.trust import Key, trust_file
from limits_rig import Refused, ceiling, numbered, padded, probe

URL = "https://127.0.0.1:1"
SODIUM = ctypes.CDLL(ctypes.util.find_library("sodium"))


def init(rig, *flags, url=URL):
    folder, key = rig.folder() / "project", rig.project.public_key
    rig.run("lull-server", "init", folder, "--root-key", key, "--url", url, *flags)
    rig.run("lull-server", "link", folder)
    return folder


def serve_with(rig, *lines):
    """Starts a server with these lines in its settings, in place of their like."""
    project = rig.own_project()
    assert not project.server.stop()
    names, conf = [line.split()[0] for line in lines], project.folder / "server.conf"
    kept = [line for line in conf.read_text().splitlines() if line.partition(" ")[0] not in names]
    conf.write_text("\n".join([*kept, *lines, ""]))
    try:
        project.server.start()
    except AssertionError:
        project.server.kill()
        rig.run("lull-server", "run", project.folder)


@probe("a URL", at="makes a project")
def url(rig, n):
    host = ".".join(["a" * 40] * 3).ljust(n - len("https://.invalid:1"), "b") + ".invalid"
    init(rig, url=f"https://{host}:1")


probe("a description from `init`")(lambda rig, n: init(rig, "--description", "y" * n))
probe("a line of a settings file")(lambda rig, n: serve_with(rig, "description = ".ljust(n, "y")))


@probe("one that holds a list")
def long_list(rig, n):
    serve_with(rig, "proxies = ::1,".ljust(n - 3) + "::2")


@probe("proxies")
def proxies(rig, n):
    serve_with(rig, "proxies = " + ", ".join(f"10.0.{i}.0/24" for i in range(n)))


@probe("`s3_authority`", at="the server starts")
def authority(rig, n):
    project = rig.own_project()
    (project.folder / "ca.pem").write_text((project.folder / "tls.crt").read_text().ljust(n, "\n"))
    # Nothing is stored meanwhile, so the bucket is the project's own port.
    store = [f"s3_endpoint = https://127.0.0.1:{project.port}", "s3_bucket = b", "store = s3"]
    serve_with(rig, *store, "s3_access_key = a", "s3_secret_key = s", "s3_authority = ca.pem")


def issue(rig, *flags):
    rig.lull("token", "create", "reader", *flags)


probe("a token's label")(lambda rig, n: issue(rig, "--label", "y" * n))
probe("a token's life")(lambda rig, n: issue(rig, f"--days={n}"))
probe("an invitation's uses")(lambda rig, n: rig.lull("invite", f"--uses={n}"))
probe("a bar's reason")(lambda rig, n: rig.lull("hosts", "bar", "--model=z", "--reason", "y" * n))


@probe("an account's tokens, apart from its hosts'")
def tokens(rig, n):
    # The admin has one already.
    rig.fill(rig.own_project(), n - 1, lambda post, _: post("/tokens", {"role": "reader"}))


@probe("bars")
def bars(rig, n):
    rig.fill(rig.own_project(), n, lambda post, i: post("/bars", {"model": f"m{i}"}))


def new_key():
    public, secret = ctypes.create_string_buffer(32), ctypes.create_string_buffer(64)
    SODIUM.crypto_sign_keypair(public, secret)
    return base64.b64encode(b"Ed" + os.urandom(8) + public.raw).decode()


def publish_trust(rig, size=0, **fields):
    """The server takes it, and then a client."""
    project = rig.own_project()
    root = Key(project.key.parent, "root")
    signed = trust_file(root, next(rig.serial), **fields)
    signed["trust"] = signed["trust"].ljust(size)
    rig.post("/trust", {**signed, "signature": root.sign(signed["trust"])}, project=project)
    rig.lull("trust", "show", project=project)


def publishers(count, apps):
    return [{"name": name, "key": new_key(), "apps": apps} for name in numbered("p", count)]


@probe("its TLS pins")
def pins(rig, n):
    others = [base64.urlsafe_b64encode(os.urandom(32)).decode()[:43] for _ in range(n - 1)]
    publish_trust(rig, tls_pins=[link_fields(rig.own_project().join_link)["pin"], *others])


@probe("its life, from `lull trust`")
def life(rig, n):
    project = rig.own_project()
    rig.lull("trust", "renew", f"--days={n}", "--key", project.key, project=project)


probe("a trust file")(publish_trust)
for what, fields in {
    "its publishers": lambda n: {"publishers": publishers(n, ["a"])},
    "apps of a publisher": lambda n: {"publishers": publishers(1, numbered("a", n))},
    "its revoked keys": lambda n: {"revoked_keys": [new_key() for _ in range(n)]},
    "its revoked bundles": lambda n: {"revoked_bundles": [f"{i:064x}" for i in range(n)]},
}.items():
    probe(what)(lambda rig, n, fields=fields: publish_trust(rig, **fields(n)))


@probe("settings, keys and other small files in a backup")
def small_files(rig, n):
    folder = init(rig)
    present = [path for path in folder.iterdir() if path.is_file() and "lull.db" not in path.name]
    for name in numbered("note", n - len(present)):
        (folder / name).write_text("y")
    rig.run("lull-server", "backup", folder, backup := rig.folder() / "backup")
    rig.run("lull-server", "restore", copy := rig.folder() / "copy", backup)
    assert len(list(copy.glob("note*"))) == n - len(present)


@ceiling("a small file that a backup takes")
def small_file(rig, n):
    folder = init(rig)
    for size in (n - 1, n):
        (folder / f"note{size}").write_bytes(bytes(size))
    rig.run("lull-server", "backup", folder, backup := rig.folder() / "backup")
    return max(path.stat().st_size for path in backup.glob("state-*/note*"))


def lose_files(rig, count):
    def add(post, number):
        name = sha256(content := str(number).encode())
        post(f"/uploads/{name}?offset=0&size={len(content)}", content, "PUT")
        (project.folder / "files" / name[:2] / name).unlink()

    rig.fill(project := rig.own_project(), count, add)
    return project.folder


@probe("lost files that a backup may lack")
def lost_files(rig, n):
    try:
        rig.run("lull-server", "backup", lose_files(rig, n), backup := rig.folder() / "backup")
    except Refused as refusal:
        # A backup that lacks anything exits with 1.
        if not (backup / "backup.json").exists():
            raise Refused(str(refusal).splitlines()[-1]) from None


@ceiling("faults of one kind that `check` shows")
def faults(rig, n):
    found = json.loads(run("lull-server", "check", lose_files(rig, n), "--json", status=1).stdout)
    assert found["fault_count"] == n
    return len(found["faults"])


def agent_command(rig, *args):
    folder = rig.keep(lambda: rig.folder() / "agent")
    if not folder.exists():
        rig.run("lull-agent", "--dir", folder, "join", rig.project.join_link, "--allow=cpu")
    rig.run("lull-agent", "--dir", folder, *args)


@probe("the name that a volunteer asks for")
def wished_name(rig, n):
    folder = rig.folder() / "agent"
    rig.run("lull-agent", "--dir", folder, "join", rig.project.join_link, "--name", "y" * n)


probe("CPU threads")(lambda rig, n: agent_command(rig, "set", "cpu_threads", n))
probe("a project's share")(lambda rig, n: agent_command(rig, "set", "share", n))
probe("a timed pause", named=["a year"])(lambda rig, n: agent_command(rig, "pause", f"{n}d"))


@probe("a job's time limit, or time without work", named=["a year"])
def job_times(rig, n):
    for long, short in itertools.permutations(["--time-limit", "--exit-without-work"]):
        agent_command(rig, "run", "--always", "--cpu=1", long, f"{n}d", short, "1s")


@probe("projects joined")
def projects(rig, n):
    """All but the last are copies of a membership, under other keys."""
    folder, link = rig.folder() / "agent", rig.own_project().join_link
    rig.run("lull-agent", "--dir", folder, "join", link)
    [first] = folder.glob("projects/*/project.json")
    for name in numbered("p", n - 1):
        key = base64.urlsafe_b64encode(base64.b64decode(new_key())).decode()
        (folder / "projects" / name).mkdir()
        text = first.read_text().replace(link_fields(link)["root"], key)
        (folder / "projects" / name / "project.json").write_text(text)
    shutil.rmtree(first.parent)
    rig.run("lull-agent", "--dir", folder, "join", rig.project.join_link)
    assert len(Agent(folder).status()["projects"]) == n


def ask(rig, text):
    agent = rig.keep(lambda: rig.own_project().add_agent())
    with socket.socket(socket.AF_UNIX) as control:
        control.connect(str(agent.folder / "control.sock"))
        control.sendall(text.encode())
        control.shutdown(socket.SHUT_WR)
        reply = json.loads(control.recv(1 << 20))
    rig.seconds = 0
    if "error" in reply:
        raise Refused(reply["error"])


probe("a request to the agent")(lambda rig, n: ask(rig, padded({"command": "status"}, n)))


@probe("desktops that report, for one user")
def desktops(rig, n):
    for name in numbered("d", n):
        report = {"command": "activity", "desktop": name, "source": "x11", "state": "idle"}
        ask(rig, json.dumps(report))
