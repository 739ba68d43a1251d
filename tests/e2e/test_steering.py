"""Pause, resume, set, leave and doctor, and the limits that an owner sets, on the real agent."""

import json
import os
import resource
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest

from harness.desktop import NOBODY
from harness.owner import ENDLESS, Owner, offer_chain, offer_plate
from harness.programs import BIN, run, wait_for
from harness.project import Project

MIB = 1 << 20
HEAD_START_MS = 5000


@pytest.fixture
def busy(project, bundles):
    """A project with one unit, which never ends."""
    offer_chain(project, bundles, *ENDLESS)
    return project


def hold_contest(owner, small, large, bundles):
    """Gives each project's milliseconds of work over time, from the large one's first task."""

    def work_done():
        return [owner.project(name)["ms_contributed"] for name in ("small", "large")]

    work = ("--set", "rounds=100", "--set", "spins=1000", "--sweep", "seed=1..5000")
    offer_chain(small, bundles, *work)
    wait_for(lambda: work_done()[0] > HEAD_START_MS, "a head start", 300)
    offer_chain(large, bundles, *work)
    wait_for(lambda: owner.project("large")["tasks_held"], "a second project's task", 300)
    head_start_ms, history = work_done()[0], []

    def has_ended():
        small_ms, large_ms = work_done()
        small_ms -= head_start_ms
        history.append((small_ms, large_ms))
        return large_ms > 15000 and large_ms > 2 * small_ms or large_ms + small_ms > 90000

    wait_for(has_ended, "several turns", 300)
    owner.agent.ask(command="pause")
    return history


@pytest.fixture(scope="module")
def contest(tmp_path_factory, bundles):
    """Projects take turns of several seconds, so this goes on beside most of the other tests."""
    home = tmp_path_factory.mktemp("contest")
    bundles("chain")
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        small, large = Project(home / "small"), Project(home / "large")
        for project in (large, small):
            stack.callback(check_close, project)
            project.server.start()
        owner = Owner(small, always=True, work_ahead_seconds=1)
        owner.types("join", large.join_link, "--allow", "cpu")
        owner.agent.set("--project", "large", share=300)
        yield owner, pool.submit(hold_contest, owner, small, large, bundles)


def check_close(project):
    assert not project.close()


def test_a_share_is_set_for_one_project(contest):
    owner = contest[0]
    assert "say which project" in owner.types("set", "share", "5", status=2)
    assert [owner.project(name)["share"] for name in ("small", "large")] == [100, 300]


def test_a_pause_lasts_until_resumed_or_for_its_time_and_over_a_restart(busy):
    owner = Owner(busy)
    owner.awaits_work()
    assert "paused until" in owner.types("pause")
    assert not owner.agent.runners()
    assert 'Not computing, because it is paused until "lull-agent resume"' in owner.types("status")
    owner.agent.kill()
    owner.agent.start()
    owner.awaits_rest("paused until")
    owner.types("resume")
    owner.awaits_work()

    owner.types("pause", "--for", "1h", "30m")
    assert not owner.agent.stop()
    owner.agent.start()
    owner.awaits_rest(" more")
    assert "every device is paused" in owner.types("resume", "--device", "cpu", status=1)
    began = time.monotonic()
    owner.types("pause", "0.5s")
    owner.awaits_work()
    assert time.monotonic() - began >= 0.5

    assert "there are: cpu" in owner.types("pause", "--device", "3", status=1)
    owner.types("pause", "--device", "cpu")
    owner.awaits_rest("paused until")
    owner.types("resume", "--device", "cpu")
    owner.awaits_work()


def test_a_pause_needs_no_running_agent_and_a_bad_time_changes_nothing(busy):
    owner = Owner(busy, start=False)
    for bad in ["soon", "5", "0s", "2 parsecs", "1..5h", "400d", "1e3s", "h", ""]:
        assert f'"{bad}"' in owner.types("pause", bad, status=2)
    assert "paused" not in owner.types("status")
    owner.types("pause", "2", "hours")
    assert "not running" in (said := owner.types("status")) and "also paused" in said
    owner.agent.start()
    owner.awaits_rest("paused for")
    assert "duration_ms" in owner.agent.ask(command="pause", duration_ms=-1)["error"]
    assert not owner.agent.stop()
    owner.types("resume")
    owner.agent.start()
    owner.awaits_work()


@pytest.mark.parametrize("is_running", [False, True])
def test_set_keeps_comments_and_a_wrong_value_changes_nothing(project, is_running):
    owner = Owner(project, start=is_running)
    owner.conf.write_text(
        '# Mine.\nidle_seconds = 5  # the cat\npause_for_programs = "a #1" # games\n# End.'
    )
    owner.agent.set(idle_seconds=7, pause_for_programs="obs", run_on_battery="on")
    written = owner.conf.read_text()
    assert written == (
        "# Mine.\nidle_seconds = 7  # the cat\npause_for_programs = obs # games\n# End.\n"
        "run_on_battery = on\n"
    )
    for words, *args in [
        ("idle_seconds", "idle_seconds", "soon"),
        ("100", "gpu_percent", "101"),
        ("unknown setting", "idleness", "1"),
        ("schedule", "schedule", "someday"),
        ("takes one of", "watch_gpu", "perhaps"),
        ("at most", "pause_for_programs", "x" * 300),
        ("one line", "pause_for_programs", "a\ncpu_threads = 9"),
        ("semicolon", "pause_for_programs", "a ;b"),
        ("only a GPU", "gpu_percent", "50", "--device", "cpu"),
        ("share", "share", "0"),
    ]:
        assert words in owner.types("set", *args, status=1)
    assert owner.conf.read_text() == written

    owner.agent.set(idle_seconds="default", pause_for_programs="a #b")
    assert "# the cat\n" in owner.conf.read_text()
    shown = json.loads(owner.types("set", "--json"))
    assert (shown["idle_seconds"], shown["pause_for_programs"]) == (180, "a #b")


def test_settings_apply_without_a_restart_and_a_broken_file_keeps_the_old(busy):
    owner = Owner(busy, start=False)
    del owner.agent.command[-2:]  # --cpu, which would outrank the setting
    owner.agent.start()
    assert "set cpu_threads" in owner.status()["summary"] and not owner.status()["devices"]
    owner.agent.set(cpu_threads=1)
    task, threads = owner.awaits_work()["id"], len(owner.runner_threads())

    (first,) = owner.agent.runners()
    owner.conf.write_text("cpu_threads = 3\n")
    owner.awaits(lambda: not os.path.exists(f"/proc/{first}"), "another runner")
    owner.awaits_work()
    assert len(owner.runner_threads()) == threads + 2
    assert {os.sched_getscheduler(thread) for thread in owner.runner_threads()} == {os.SCHED_IDLE}

    owner.conf.write_text("cpu_threads = 0\nidle_seconds = soon\n")
    assert "line 2" in owner.awaits(lambda: owner.status()["settings_problem"], "a complaint")
    assert "The settings are as they were" in owner.types("status")
    assert not owner.doctor(1)["settings"]["ok"]
    owner.awaits_work()

    owner.agent.set(idle_seconds=1)
    assert not owner.status()["settings_problem"] and not owner.status()["devices"]
    owner.awaits(lambda: not owner.agent.runners(), "the runner to leave")
    owner.agent.set(cpu_threads=1)
    assert owner.awaits_work()["id"] == task


def test_leaving_one_project_spares_the_other_and_it_can_be_joined_again(
    busy, make_project, bundles
):
    other, owner = make_project(), Owner(busy)
    owner.awaits_work()
    (leased,) = busy.task_states()
    owner.types("join", other.join_link, "--allow", "cpu")
    assert "does not name one project" in owner.types("leave", "project 7", status=1)
    assert "Left project 0" in owner.types("leave", "project 0")
    assert not owner.agent.runners() and busy.task_states() != [leased]
    assert len(list(owner.agent.folder.glob("projects/*"))) == 1
    offer_chain(other, bundles)
    assert len(other.results()) == 1

    owner.types("leave", "project 1")
    assert "no project has been joined" in owner.status()["summary"]
    owner.types("join", busy.join_link, "--allow", "cpu")
    assert owner.awaits_work()["project"] == "project 0"

    assert not owner.agent.stop()
    owner.types("leave", "project 0")
    assert not list(owner.agent.folder.glob("projects/*"))
    assert "no project has been joined" in owner.types("leave", "project 0", status=1)


def test_leave_loses_no_report_unless_forced(project, bundles):
    owner = Owner(project, upload_kilobytes_per_second=1)
    offer_plate(project, bundles, 512)
    owner.awaits(lambda: owner.project()["reports_waiting"], "a report")
    assert "1 report for project 0 would be lost" in owner.types("leave", "project 0", status=1)
    assert not project.server.stop() and not owner.agent.stop()
    assert "--force" in owner.types("leave", "project 0", status=1)
    owner.agent.start()
    assert "would be lost" in owner.types("leave", "project 0", status=1)
    assert owner.agent.files("outbox")
    owner.types("leave", "project 0", "--force")
    assert not list(owner.agent.folder.glob("projects/*"))


def test_doctor_fails_only_where_something_needs_mending(project):
    owner = Owner(project)
    owner.types("pause")
    assert "PROBLEM" not in owner.types("doctor")
    assert "knows this host" in owner.doctor(0)["project"]["detail"]
    assert not project.server.stop()
    assert [name for name, check in owner.doctor(1).items() if not check["ok"]] == ["project"]
    said = owner.types("doctor", status=1)
    assert "PROBLEM  project" in said and "found 1 problem" in said
    project.server.start()
    assert not owner.agent.stop()
    assert "set cpu_threads" in owner.doctor(1)["GPUs"]["detail"]


def test_what_was_contributed_lasts_over_a_restart(project, bundles):
    owner = Owner(project)
    owner.awaits(lambda: "is waiting for work" in owner.status()["summary"], "an idle machine")
    assert "has not finished a task yet" in owner.status()["summary"]
    offer_chain(project, bundles, "--sweep", "seed=1..3")
    owner.awaits(lambda: "has contributed 3 tasks" in owner.status()["summary"], "three tasks")
    assert not owner.agent.stop()
    assert "has contributed 3 tasks" in owner.types("status")
    owner.agent.start()
    offer_chain(project, bundles, name="more")
    owner.awaits(lambda: "has contributed 4 tasks" in owner.status()["summary"], "a fourth")


@contextmanager
def opened(path):
    fd = os.open(path, os.O_PATH)
    try:
        yield fd
    finally:
        os.close(fd)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_may_look_and_pause_but_nothing_else(project):
    owner = Owner(project)

    def stranger(*args):
        # By descriptor, since the folders above these are closed to others.
        with opened(BIN / "lull-agent") as program, opened(owner.agent.folder) as folder:
            return subprocess.run(
                [f"/proc/self/fd/{program}", "--dir", f"/proc/self/fd/{folder}", *args],
                pass_fds=[program, folder],
                user=NOBODY,
                group=NOBODY,
                extra_groups=[],
                capture_output=True,
                text=True,
            )

    assert "Permission denied" in stranger("status").stderr
    owner.agent.folder.chmod(0o755)  # as a service's is
    assert "project 0" in (status := stranger("status", "--json").stdout)
    (membership,) = owner.agent.folder.glob("projects/*/project.json")
    assert json.loads(membership.read_text())["link"].partition("token=")[2][:20] not in status

    assert stranger("pause").returncode == 0
    assert stranger("pause", "1s").returncode == 0
    settings = owner.conf.read_text()
    for args in (["resume"], ["set", "idle_seconds", "0"], ["leave", "project 0"]):
        assert "only the agent's own user" in stranger(*args).stderr
    assert "paused until" in owner.source("pause")["detail"]
    assert owner.conf.read_text() == settings and membership.exists()


def test_a_stalled_or_oversized_request_holds_nobody_up(project):
    owner = Owner(project)
    with ExitStack() as stack:
        folder = stack.enter_context(opened(owner.agent.folder))

        def connect(content):
            control = stack.enter_context(socket.socket(socket.AF_UNIX))
            control.connect(f"/proc/self/fd/{folder}/control.sock")
            control.sendall(content)
            return control

        assert b"at most 4" in connect(b" " * 5000).recv(4096)
        stalled = [connect(b'{"command": ') for _ in range(50)]
        assert owner.status()["running"]
        # The latest was still being listened to while that was answered.
        stalled[-1].sendall(b'"status"}')
        stalled[-1].shutdown(socket.SHUT_WR)
        assert json.loads(stalled[-1].makefile().read())["running"]
        connect(b'{"command": "status"}').close()
    assert "does not know" in owner.agent.ask(command=7)["error"]
    assert "active, idle or ended" in owner.agent.ask(command="activity")["error"]


def size_of(file):
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0


@pytest.mark.parametrize("way", ["download", "upload"])
def test_a_bandwidth_limit_reaches_transfers_and_can_be_lifted(project, bundles, way):
    setting = f"{way}_kilobytes_per_second"
    owner = Owner(project)
    owner.agent.set(**{setting: 200})

    def moved_bytes():
        parts = (
            owner.agent.files("cache") if way == "download" else project.folder.glob("staging/*")
        )
        return max(map(size_of, parts), default=0)

    began = time.monotonic()
    content = offer_plate(project, bundles, 1024)
    moved = owner.awaits(lambda: (size := moved_bytes()) > 100000 and size, "part of the file")
    assert moved <= 200000 * (time.monotonic() - began + 0.5)
    owner.agent.set(**{setting: "default"})
    project.lull("results", "batch", "--wait", "--out", project.home / "out")
    assert (project.home / "out/1/now").read_bytes() == content


def stored_bytes(owner):
    return sum(map(size_of, owner.agent.files("*")))


def test_one_quota_covers_every_project_and_a_task_too_large_goes_back(make_project, bundles):
    projects = [make_project(), make_project()]
    owner = Owner(projects[0], disk_megabytes=3)
    owner.types("join", projects[1].join_link, "--allow", "cpu")
    for count, project in enumerate(2 * projects, 1):
        offer_plate(project, bundles, 512, f"plate{count}")
        owner.awaits(lambda: f"contributed {count} task" in owner.status()["summary"], "a task")
        assert stored_bytes(owner) <= 3 * MIB
        for file in owner.agent.files("cache"):
            with suppress(FileNotFoundError):
                os.utime(file, (0, 0))  # new files are spared for a moment

    offer_plate(projects[0], bundles, 1024)
    assert "disk_megabytes allows 3" in str(projects[0].await_problem())
    assert "disk_megabytes" in owner.cpu()["problem"]
    assert stored_bytes(owner) <= 3 * MIB


def test_too_little_free_space_pauses_and_loses_nothing(busy):
    owner = Owner(busy, always=True)
    owner.awaits_checkpoint()
    owner.agent.set(disk_free_megabytes=100000000)
    (saved,) = owner.awaits_rest("the disk is full")["tasks_saved"]
    assert not owner.doctor(1)["disk"]["ok"]
    owner.agent.set(disk_free_megabytes="default")
    owner.awaits_resumption(saved)


@pytest.mark.parametrize("file", ["input", "output"])
def test_a_write_that_fails_pauses_and_loses_nothing(project, bundles, file):
    owner = Owner(project)
    pid, unlimited = owner.agent.process.pid, resource.getrlimit(resource.RLIMIT_FSIZE)
    if file == "output":
        offer_plate(project, bundles, 512, "warming", seed=0)
        project.results("warming")
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (MIB // 2, unlimited[1]))
    content = offer_plate(project, bundles, 512, seed=0)
    owner.awaits(lambda: "File too large" in owner.status()["summary"], "the cause to be named")
    resource.prlimit(pid, resource.RLIMIT_FSIZE, unlimited)
    project.lull("results", "batch", "--wait", "--out", project.home / "out")
    assert (project.home / "out/1/now").read_bytes() == content
    assert len(set(project.task_states())) == 1 and not project.batch()["last_problem"]


def test_a_folder_from_before_shares_and_idleness_still_works(project, bundles):
    owner = Owner(project, start=False)
    owner.conf.write_text(
        "# The settings of lull-agent, which reads them when it starts.\nformat = 1\n\n"
        "work_ahead_seconds = 20\n\n#cache_megabytes = 2048\n\n#accept_weak_confinement = no\n"
    )
    (path,) = owner.agent.folder.glob("projects/*/project.json")
    fields = "format name account host link account_token allows_cpu".split()
    membership = json.loads(path.read_text())
    path.write_text(json.dumps({name: membership[name] for name in fields}))
    owner.agent.start()
    offer_chain(project, bundles)
    assert len(project.results()) == 1 and owner.project()["share"] == 100

    owner.agent.set(idle_seconds=9, share=7)
    shown = json.loads(owner.types("set", "--json"))
    assert (shown["work_ahead_seconds"], shown["idle_seconds"]) == (20, 9)
    assert owner.project()["share"] == 7


def test_projects_get_their_shares(contest):
    """With equal shares, the lead of one turn would never bring it near this."""
    small_ms, large_ms = contest[1].result()[-1]
    assert 2 * small_ms < large_ms < 8 * small_ms


def test_a_project_with_no_work_saves_up_no_claim(contest):
    """Making up for the wait would put it ahead of its share by three times the head start."""
    history = contest[1].result()
    assert max(large_ms - 3 * small_ms for small_ms, large_ms in history) < 2.4 * HEAD_START_MS


@pytest.mark.parametrize(
    "lines, words",
    [
        (
            'pause_for_programs = "blender", "obs"',
            "line 1, column 22: write pause_for_programs with no quotes",
        ),
        (
            "schedule = weekdays 6pm-8am ; weekends",
            "line 1, column 12: in schedule, a semicolon after a space",
        ),
        ("[1]\ngpu_percent = 20", "line 2, column 1: [1] does not name a GPU"),
        ("[GPU 1]\nmax_gpu_watts = 20", "line 2, column 1: [GPU 1] does not name a GPU"),
        ("[GPU-0]\ngpu_percent = 20", "line 2, column 1: [GPU-0] does not name a GPU"),
    ],
)
def test_a_setting_that_would_be_half_read_is_refused(project, lines, words):
    owner = Owner(project, start=False)
    owner.conf.write_text(lines)
    assert words in owner.types("set", status=1) and words in owner.types("status")


def test_set_follows_a_link_lists_programs_and_says_when_a_flag_wins(project, tmp_path):
    owner = Owner(project)
    owner.conf.rename(tmp_path / "mine")
    owner.conf.symlink_to(tmp_path / "mine")
    assert "obs, Final Fantasy," in owner.types("set", "pause_for_programs", "obs", "Final Fantasy")
    assert owner.conf.is_symlink()
    assert owner.types("set", "pause_for_programs") == "pause_for_programs = obs, Final Fantasy\n"
    assert "keeps to its --cpu flag" in owner.types("set", "cpu_threads", "0")


def test_a_machine_that_cannot_compute_or_a_wrong_folder_is_named(project, tmp_path):
    owner = Owner(project)
    owner.types("join", project.join_link, "--allow", "none")
    assert "--allow cpu" in owner.status()["summary"]
    assert "--allow cpu" in owner.doctor(1)["cpu"]["detail"]
    said = run("lull-agent", "--dir", tmp_path / "typo", "pause", status=1).stderr
    assert "no project has been joined" in said and not (tmp_path / "typo").exists()
