"""The sets of fixtures in tests/compat, which docs/compatibility.md describes."""

import json
import re
import ssl
import tarfile

from harness.programs import ROOT, Service
from harness.project import Agent, Project, free_port, link_fields

OLDER = ROOT / "tests/compat/older"
SETS = ROOT / "tests/compat/sets"
PASSWORD = "correct horse"
ADDRESSED = ["server/server.conf", "server/*.link", "agent/projects/*/project.json", "config/*/*"]


def sets_with(name):
    return sorted(path.parent.name for path in SETS.glob(f"*/{name}"))


def read_set(name, file):
    return json.loads((SETS / name / file).read_text())


def unpack(name, home):
    with tarfile.open(SETS / name / "stored.tar.xz") as archive:
        for member in archive:
            path = home / member.name
            (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
            if member.isfile():
                path.write_bytes(archive.extractfile(member).read())
            path.chmod(member.mode)


def move_to_port(home, port):
    for path in (path for pattern in ADDRESSED for path in home.glob(pattern)):
        path.write_text(re.sub(r"127\.0\.0\.1:\d+", f"127.0.0.1:{port}", path.read_text()))


def without_dates():
    """Goes by no certificate, since a stored one is valid only between two dates."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls


def cpu_agent(folder):
    agent = Agent(folder, "--always", "--cpu", "1")
    agent.env["CUDA_VISIBLE_DEVICES"] = ""
    return agent


class StoredProject(Project):
    """What a set stores, unpacked in `home`, on a free port. Nothing has been started."""

    def __init__(self, home):
        self.home, self.folder, self.port = home, home / "server", free_port()
        self.key, self.public_key = home / "keys/root.key", home / "keys/root.pub"
        move_to_port(home, self.port)
        self.join_link = (self.folder / "join.link").read_text().strip()
        self.admin_link = (self.folder / "admin.link").read_text().strip()
        self.token = link_fields(self.admin_link)["token"]
        self.server = Service(home / "server.log", "Serving", "lull-server", "run", self.folder)
        self.agents, self.tls = [], without_dates()
        self.logins = {"XDG_CONFIG_HOME": str(home / "config")}


def lacking(old, new, path=""):
    """Where `new` has less than `old`. It may have more fields, and a list more items."""
    if isinstance(old, dict) and isinstance(new, dict):
        parts = [(f"{path}.{key}", old[key], new.get(key, ...)) for key in old]
    elif isinstance(old, list) and isinstance(new, list) and len(new) >= len(old):
        parts = [(f"{path}[{i}]", *pair) for i, pair in enumerate(zip(old, new))]
    else:
        return [] if old == new else [f"{path}: {old!r} is now {new!r}"]
    return [fault for place, *pair in parts for fault in lacking(*pair, place)]
