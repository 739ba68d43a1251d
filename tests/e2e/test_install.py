"""make install and uninstall, the man pages and completion, and the tarball's script."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.programs import BIN, ROOT, run
from harness.project import Project

PROGRAMS = ["lull", "lull-agent", "lull-server", "lull-idle"]


def call(*words, status=0, cwd=ROOT, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    done = subprocess.run(
        list(map(str, words)),
        capture_output=True,
        text=True,
        cwd=cwd,
        env={**inherited, **{name: str(value) for name, value in variables.items()}},
    )
    assert done.returncode == status, done.stderr
    return done


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def make(tmp_path_factory, bundles):
    """Runs a target on the programs under test, and builds nothing."""
    build = tmp_path_factory.mktemp("build")
    (build / "bin").symlink_to(BIN)
    for app in (ROOT / "kernels").glob("*/app.json"):
        shutil.copytree(bundles(app.parent.name), build / "bundles" / app.parent.name)
    return lambda *words, status=0: call(
        "make", "-o", "installable", f"BUILD={build}", *words, status=status
    )


@pytest.fixture(scope="module")
def prefix(make, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed") / "R&D tools"
    make("install", f"PREFIX={folder}")
    return folder


def test_an_installed_lull_finds_its_runner_and_the_shipped_apps(prefix):
    assert not (prefix / "bin/lull-runner").exists()
    said = call(
        *(prefix / "bin/lull", "test", prefix / "lib/lull/bundles/collatz", "--cpu", "--json"),
        *("--set=start=1", "--set=count=100"),
    )
    result = json.loads(said.stdout)["result"]
    assert (result["best"], result["delay"]) == (97, 118)
    assert files_in(prefix / "lib/lull/kernels/frb") == files_in(ROOT / "kernels/frb")
    assert (prefix / "share/doc/lull/docs/installing.md").exists()


def test_units_and_the_desktop_entry_name_the_installed_programs(prefix):
    for file, key, program in [
        ("lib/systemd/system/lull-agent.service", "ExecStart", "lull-agent"),
        ("lib/systemd/system/lull-server.service", "ExecStart", "lull-server"),
        ("etc/xdg/autostart/lull-idle.desktop", "Exec", "lull-idle"),
    ]:
        path, words = re.search(rf'^{key}="(.*)" (.*)', (prefix / file).read_text(), re.M).groups()
        assert path == str(prefix / "bin" / program)
        # --help comes last, so an unknown command or flag is refused before it.
        call(path, *words.split(), "--help")


def test_a_part_is_staged_alone_and_uninstalling_leaves_what_is_not_ours(make, tmp_path):
    stage = tmp_path / "a stage"
    words = [f"DESTDIR={stage}", "PREFIX=/usr", "PARTS=lull-agent"]
    make("install", *words)
    installed = files_in(stage)
    assert {name for name in installed if "bin/" in name or "libexec/" in name} == {
        *("usr/bin/lull-agent", "usr/bin/lull-idle", "usr/libexec/lull-agent/lull-runner")
    }
    assert "etc/xdg/autostart/lull-idle.desktop" in installed
    unit = stage / "usr/lib/systemd/system/lull-agent.service"
    assert '"/usr/bin/lull-agent"' in unit.read_text()
    others = {"usr/bin/other", "usr/share/lull/agent.conf", "var/lib/lull-agent/agent.conf"}
    for name in others:
        (stage / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).touch()
    make("uninstall", *words)
    assert files_in(stage) == others


def test_installing_again_and_uninstalling_leave_nothing_over(make, prefix, tmp_path):
    words = [f"PREFIX={prefix}", f"DESTDIR={tmp_path}"]
    staged = tmp_path / prefix.relative_to("/")
    shutil.copytree(prefix, staged)
    (staged / "share/doc/lull/docs/withdrawn.md").touch()
    make("install", *words, "PARTS=lull")
    assert files_in(staged) == files_in(prefix)
    make("uninstall", *words)
    assert files_in(staged) == set()


@pytest.mark.parametrize(
    "word, complaint",
    [("PREFIX=here", "a full path"), ("PREFIX=/50%", "cannot hold"), ("PARTS=all", "takes")],
)
def test_a_wrong_variable_is_refused_before_anything_is_written(make, tmp_path, word, complaint):
    assert complaint in make("install", f"DESTDIR={tmp_path}/", word, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_under_sudo_nothing_is_built_and_half_a_build_is_refused(tmp_path):
    (build := tmp_path / "build").mkdir()
    (build / "bin").symlink_to(BIN)
    words = ["make", "install", f"BUILD={build}", f"DESTDIR={tmp_path}/stage", "CC=false"]
    assert "make installable" in call(*words, status=2, SUDO_USER="ada").stderr
    assert not (tmp_path / "stage").exists()
    call(*words, "PARTS=lull-agent", SUDO_USER="ada")
    assert (tmp_path / "stage/usr/local/bin/lull-agent").exists() and os.listdir(build) == ["bin"]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_man_page_says_all_that_the_help_does(prefix, program):
    file = prefix / f"share/man/man1/{program}.1"
    page = call("groff", "-man", "-ww", "-Tascii", "-P-cbou", file)
    assert page.stderr == ""
    # A line may be broken inside a word, after a dash.
    text = "".join(page.stdout.split())
    commands = re.findall(r"^  ([a-z-]+) ", run(program, "--help").stdout, re.M)
    assert "run" in commands
    for command in commands:
        assert "".join(run(program, command, "--help").stdout.split()[1:]) in text


@pytest.mark.parametrize(
    "typed, offered",
    [
        ("lull re", "results"),
        ("lull --project results ke", "keygen"),
        ("lull submit collatz --quo", "--quorum"),
        ("lull submit --swe", "--sweep"),
        ("lull results first --format ", "table csv ndjson"),
        ("lull results first --format = n", "ndjson"),
        ("lull batch --json re", "resume retry"),
        ("lull batch pause re", ""),
        ("lull token ", "create list revoke"),
        ("lull run program -- --o", ""),
        ("lull-agent --dir = here jo", "join"),
        ("lull-agent join LINK --allow ", "cpu,programs none"),
        ("lull-server init --root-key ", ""),
        ("lull-idle au", "autostart"),
    ],
)
def test_bash_completes_commands_actions_flags_and_choices(prefix, typed, offered):
    script = """source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
                spec=($(complete -p "$1")); "${spec[-2]}"; echo "${COMPREPLY[*]}" """
    words = typed.split(" ")
    file = prefix / "share/bash-completion/completions" / words[0]
    assert call("bash", "-c", script, file, *words).stdout == offered + "\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_root_leaves_a_services_project_readable_by_the_service(tmp_path):
    # Unlike tmp_path, this can be opened to another user.
    with tempfile.TemporaryDirectory() as shared:
        os.chmod(shared, 0o755)
        project, backup = Path(shared, "project"), Path(shared, "backup")
        for folder in project, backup:
            folder.mkdir(0o700)
            os.chown(folder, 4321, 4321)
        run("lull", "keygen", tmp_path / "keys", "--no-password")
        # LeakSanitizer cannot look into a process that has changed its user.
        env = {"ASAN_OPTIONS": "detect_leaks=0"}
        for words in [
            ("init", project, "--root-key", tmp_path / "keys/root.pub", "--url=https://[::1]:8443"),
            ("link", project, "--next-pin"),
            ("link", project, "--admin", "ada"),
            ("backup", project, backup),
            ("restore", project, backup),
            ("check", project),
        ]:
            assert "Acting as the user 4321" in run("lull-server", *words, env=env).stderr
            assert {path.stat().st_uid for path in project.rglob("*")} == {4321}
        refusal = run("lull-server", "backup", project, Path(shared, "roots"), status=1, env=env)
        assert "Permission denied" in refusal.stderr
        for path in project.rglob("*"):
            os.chown(path, 0, 0)
        assert "Acting as" not in run("lull-server", "check", project).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_root_can_back_up_what_it_serves_from_another_users_folder(bundles, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    with tempfile.TemporaryDirectory() as shared:
        os.chmod(shared, 0o755)
        for folder in Path(shared, "server"), Path(shared, "backup"):
            folder.mkdir()
            os.chown(folder, 4321, 4321)
        project = Project(Path(shared))
        project.server.start()
        try:
            project.publish(bundles("collatz"))
            run("lull-server", "backup", project.folder, Path(shared, "backup"))
            run("lull-server", "check", project.folder)
        finally:
            assert not project.close()


@pytest.fixture
def unpacked(prefix, tmp_path):
    """What the script needs of a tarball, and a way to run a script as a user with no systemd."""
    folder, home = tmp_path / "un packed", tmp_path / "my home"
    shutil.copytree(ROOT / "packaging/tarball", folder)
    shutil.copytree(prefix / "bin", folder / "bin", copy_function=os.link)
    shutil.copy(BIN / "lull-runner", folder / "bin")
    shutil.copytree(prefix / "share/man", folder / "share/man")
    home.mkdir()
    user = dict(HOME=home, XDG_CONFIG_HOME="", XDG_DATA_HOME="", XDG_RUNTIME_DIR=tmp_path)
    user["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={tmp_path}/no-bus"
    return folder, home, lambda *words, status=0: call(*words, status=status, cwd=home, **user)


def test_the_tarball_installs_upgrades_and_goes_for_one_user(unpacked):
    folder, home, as_user = unpacked
    place = home / ".local/opt/lull"
    (folder / "share/man/man1/withdrawn.1").touch()
    as_user(folder / "install", "--autostart")
    (folder / "share/man/man1/withdrawn.1").unlink()
    assert "Restart any agent" in as_user(folder / "install").stdout
    shutil.rmtree(folder)
    assert as_user(home / ".local/bin/lull-agent", "--version").stdout.startswith("lull-agent ")
    pages = home / ".local/share/man/man1"
    assert files_in(pages) == {f"{program}.1" for program in PROGRAMS}
    assert f'"{place}/bin/lull-idle"' in (home / ".config/autostart/lull-idle.desktop").read_text()

    settings = Path(".local/share/lull/agent.conf")
    (home / settings).parent.mkdir()
    (home / settings).touch()
    as_user(place / "install", "--uninstall")
    assert files_in(home) == {str(settings)}


def test_the_tarball_changes_nothing_when_it_cannot_finish(unpacked):
    folder, home, as_user = unpacked
    assert "--service needs" in as_user(folder / "install", "--service", status=1).stderr
    (home / ".local/bin").mkdir(parents=True)
    (home / ".local/bin/lull").write_text("someone else's")
    assert "is there already" in as_user(folder / "install", status=1).stderr
    assert files_in(home) == {".local/bin/lull"}


@pytest.mark.parametrize(
    "name", [".local/opt/lull/notes", ".config/systemd/user/lull-agent.service"]
)
def test_the_tarball_replaces_no_folder_or_unit_of_the_users_own(unpacked, tmp_path, name):
    folder, home, as_user = unpacked
    (tmp_path / "systemctl").symlink_to(shutil.which("true"))
    (home / name).parent.mkdir(parents=True)
    (home / name).write_text("mine")
    script = ["env", f"PATH={tmp_path}:{os.environ['PATH']}", folder / "install"]
    assert "is there already" in as_user(*script, "--service", status=1).stderr
    assert "not installed" in as_user(*script, "--uninstall", status=1).stderr
    assert files_in(home) == {name} and (home / name).read_text() == "mine"
