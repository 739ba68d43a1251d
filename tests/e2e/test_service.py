"""The system service: reaching it without --dir, and who may do what to it."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.programs import BIN, SANITIZER_MARKS, Service, wait_for
from harness.project import Project

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")

ROOT, LULL, MEMBER, STRANGER = 0, 64101, 64102, 64103


class Machine:
    """The programs, the service's folder and each user's home, where other users can reach them."""

    def __init__(self, base):
        self.base, self.folder = base, base / "lull-agent.d"
        base.chmod(0o755)
        for program in ("lull-agent", "lull-runner"):
            shutil.copy(BIN / program, base)
        self.folder.mkdir(0o711)
        os.chown(self.folder, LULL, LULL)
        for user in (ROOT, MEMBER, STRANGER):
            self.home(user).mkdir(0o700)
            os.chown(self.home(user), user, user)
        (base / "host/dev/pts").mkdir(parents=True)
        self.service = Service(base / "log", "no line", "lull-agent")

    def home(self, user):
        return self.base / f"home{user}"

    def env(self, user):
        return {
            "XDG_DATA_HOME": str(self.home(user)),
            "LULL_SERVICE_DIR": str(self.folder),
            "LULL_HOST_ROOT": str(self.base / "host"),
            "DBUS_SYSTEM_BUS_ADDRESS": "unix:path=/dev/null",
            "CUDA_VISIBLE_DEVICES": "",
        }

    def start(self, *wrapper):
        """As root, which must become the folder's owner."""
        self.service.command = [*wrapper, self.base / "lull-agent", "run", "--wait-for-join"]
        self.service.env = self.env(ROOT)
        self.service.start(wait=False)
        wait_for(lambda: self.status(ROOT)["running"], "the service to start")

    def run(self, user, *args, status=0):
        done = subprocess.run(
            [self.base / "lull-agent", *map(str, args)],
            env={**os.environ, **self.env(user)},
            user=user,
            group=user,
            extra_groups=[LULL] if user == MEMBER else [],
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert not any(mark in done.stderr for mark in SANITIZER_MARKS), done.stderr
        assert done.returncode == status, done.stderr
        return done

    def status(self, user=STRANGER):
        return json.loads(self.run(user, "status", "--json").stdout)

    def problems(self, user):
        checks = json.loads(self.run(user, "doctor", "--json", status=1).stdout)["checks"]
        return {check["name"]: check["detail"] for check in checks if not check["ok"]}

    def owners(self):
        return {path.lstat().st_uid for path in self.folder.rglob("*")}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("service") / "science")
    project.server.start()
    yield project
    assert not project.close()


@pytest.fixture
def machine():
    with tempfile.TemporaryDirectory() as base:
        machine = Machine(Path(base))
        yield machine
        assert not machine.service.stop()


def advised_command(done):
    (line,) = done.stderr.splitlines()
    return shlex.split(line.partition("Run: ")[2])


def test_a_join_is_all_that_the_waiting_service_needs(machine, project, bundles):
    machine.start()
    assert "no project has been joined" in machine.status()["summary"]
    assert "lull-agent join LINK" in machine.problems(STRANGER)["project"]

    said = machine.run(ROOT, "join", project.folder / "join.link", "--allow", "cpu").stderr
    assert "The service has taken that up" in said and "lull-agent run" not in said
    assert "sudo lull-agent set cpu_threads" in said
    for name, value in (("cpu_threads", 1), ("idle_seconds", 0), ("settle_seconds", 0)):
        machine.run(ROOT, "set", name, value)
    project.publish(bundles("collatz"))
    project.submit("collatz", "--set", "count=99", "--quorum", "1")
    assert len(project.results()) == 1
    assert machine.owners() == {LULL} and not list(machine.home(ROOT).iterdir())

    machine.run(ROOT, "leave", "science")
    assert machine.status()["running"] and not machine.status()["projects"]
    machine.run(ROOT, "join", project.join_link)
    assert len(machine.status()["projects"]) == 1


def test_anyone_else_is_given_the_command_to_run(machine, project):
    machine.start()
    machine.run(ROOT, "join", project.join_link)
    hosts = project.sql("SELECT count(*) FROM host")
    for args in (
        ["join", project.join_link, "--name", "Ada's $HOME"],
        ["link"],
        ["set", "schedule", "mon-fri 22:00-07:00; sat"],
        ["resume"],
        ["leave", "science"],
    ):
        done = machine.run(STRANGER, *args, status=1)
        assert advised_command(done) == ["sudo", "lull-agent", *args] and not done.stdout
    assert project.sql("SELECT count(*) FROM host") == hosts
    assert not list(machine.home(STRANGER).iterdir())

    assert "science: the agent knows of no" in machine.run(STRANGER, "doctor", status=1).stdout
    machine.run(STRANGER, "pause")
    assert "idle_seconds = 180" in machine.run(STRANGER, "set").stdout
    assert "agent is the service" in machine.run(STRANGER, "run", status=1).stderr
    assert "the service is already running" in machine.run(ROOT, "run", status=1).stderr


def test_the_group_does_everything_through_the_socket(machine, project):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("the group lull is made in a mount namespace, which this system does not give")
    (groups := machine.base / "group").write_text(f"lull:x:{LULL}:\n")
    script = 'mount --bind "$0" /etc/group && exec "$@"'
    machine.start("unshare", "--mount", "sh", "-c", script, groups)

    machine.run(MEMBER, "join", project.join_link, "--name", "member")
    machine.run(MEMBER, "join", project.join_link, "--allow", "cpu", "--share", "7")
    (joined,) = machine.status()["projects"]
    assert (joined["account"], joined["allows_cpu"], joined["share"]) == ("member", True, 7)
    assert machine.run(MEMBER, "link").stdout == machine.run(ROOT, "link").stdout != ""
    machine.run(MEMBER, "set", "idle_seconds", "5")
    assert machine.owners() == {LULL}
    machine.run(MEMBER, "leave", "science")
    assert not machine.status()["projects"]


def test_a_stopped_service_is_said_to_be_so(machine, project):
    start = "sudo systemctl start lull-agent"
    assert start in machine.run(ROOT, "join", project.join_link).stderr
    machine.run(ROOT, "set", "idle_seconds", "5")
    machine.run(ROOT, "pause")
    assert machine.owners() == {LULL}
    for user in (ROOT, STRANGER):
        summary = machine.status(user)["summary"]
        assert start in summary and "No project" not in summary
        problems = machine.problems(user)
        assert start in problems["agent"] and "project" not in problems
    for args in (["pause"], ["link"], ["set", "idle_seconds", "6"], ["leave", "science"]):
        assert advised_command(machine.run(MEMBER, *args, status=1))[2:] == args


def test_a_job_of_roots_keeps_out_of_the_service_and_stays_within_roots_reach(machine, project):
    link = project.link_with(project.issue("account", account="lab")["token"])
    job = ["run", "--always", "--link", link, "--exit-without-work=0.1s"]
    refusal = machine.run(ROOT, "--dir", machine.folder, *job, status=2)
    assert "the service's folder" in refusal.stderr and not machine.owners()

    volume = ["--dir", machine.home(STRANGER)]  # as a container is given one
    machine.run(ROOT, *volume, *job, "--allow=cpu", "--cpu=1", "--time-limit=1m")
    assert machine.run(ROOT, *volume, "link").stdout.strip() == link
    machine.run(ROOT, *volume, "leave", "science")


def test_a_users_own_agent_is_kept_but_not_silently_doubled(machine, project):
    own = machine.home(STRANGER) / "lull"
    machine.run(STRANGER, "--dir", own, "join", project.join_link, "--name", "earlier")
    machine.start()
    assert machine.status(STRANGER)["projects"][0]["account"] == "earlier"

    agent = Service(machine.base / "own.log", "Working for", "lull-agent")
    agent.command = ["setpriv", f"--reuid={STRANGER}", machine.base / "lull-agent", "run"]
    agent.env = machine.env(STRANGER)
    agent.start()
    try:
        assert "another agent is running" in machine.run(ROOT, "join", project.join_link).stderr
        assert "service works for a project too" in machine.run(STRANGER, "status").stderr
        assert "two agents" in machine.problems(STRANGER)["service"]
    finally:
        assert not agent.stop()
    assert f"add --dir {own}" in machine.run(STRANGER, "run", status=1).stderr
