"""The real agent, on the CPU, leaving for its owner and coming back."""

import fcntl
import glob
import json
import os
import signal
import subprocess
import time
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest

from harness.desktop import need, wayland_desktop, x11_desktop
from harness.logind import Logind
from harness.owner import DEVICE_SOURCES, ENDLESS, HOST_SOURCES, Owner, offer_chain
from harness.programs import process_fields, wait_for
from harness.project import Project

FAKETIME = "faketime/libfaketimeMT.so.1"


@pytest.fixture
def busy(project, bundles):
    """A project with one unit, which never ends."""
    offer_chain(project, bundles, *ENDLESS)
    return project


@pytest.fixture
def logind():
    need("dbus-daemon")
    with closing(Logind()) as mock:
        yield mock


def report(owner, state):
    assert owner.agent.ask(command="activity", desktop=":7", source="x11", state=state) == {}


@pytest.fixture(scope="module")
def silence(tmp_path_factory):
    """A reporter may be quiet for 15 seconds, so this one's only report comes before most tests."""
    need("dbus-daemon")
    project = Project(tmp_path_factory.mktemp("silence") / "project")
    with Logind() as logind:
        try:
            project.server.start()
            session = logind.add_session(uid=os.geteuid())
            owner = Owner(project, env=logind.env, idle_seconds=0)
            owner.awaits_source("logins", "clear")
            report(owner, "idle")
            yield project, owner, logind, session
        finally:
            assert not project.close()


def test_a_reporter_covers_its_desktop(silence):
    assert ":7 (x11) has been idle" in silence[1].awaits_source("desktop", "clear")["detail"]


def test_a_headless_machine_computes_with_no_set_up_and_shows_each_source(busy):
    owner = Owner(busy)
    owner.awaits_work()
    assert {os.sched_getscheduler(thread) for thread in owner.runner_threads()} == {os.SCHED_IDLE}
    assert os.sched_getscheduler(owner.agent.process.pid) == os.sched_getscheduler(0)

    status, shown = owner.status(), owner.types("status")
    assert status["summary"].startswith("Computing chain for project 0 on ")
    assert "because the machine is idle" in status["summary"]
    assert list(status["sources"]) == HOST_SOURCES
    assert list(status["devices"][0]["sources"]) == DEVICE_SOURCES
    assert all(f"\n  {name} " in shown for name in HOST_SOURCES)
    assert "there is no desktop" in shown

    checks = {*HOST_SOURCES, *(f"cpu {name}" for name in DEVICE_SOURCES)}
    assert checks <= set(owner.doctor(0))
    assert not owner.agent.stop()
    owner.agent.set(cpu_threads=1)
    assert checks <= set(owner.doctor(0))


@pytest.mark.parametrize("make_desktop", [x11_desktop, wayland_desktop])
def test_a_key_on_a_desktop_makes_the_runner_leave(busy, tmp_path, make_desktop):
    owner = Owner(busy, start=False, idle_seconds=0)
    owner.starts_program(70, "Xorg", uid=0)
    owner.agent.start()
    with make_desktop() as desktop:
        reporter = desktop.reporter(owner.agent.folder, tmp_path / "reporter.log").start()
        try:
            before = owner.awaits_work()
            (runner,) = owner.agent.runners()
            desktop.press_key()
            owner.awaits(lambda: not os.path.exists(f"/proc/{runner}"), "the runner to leave")
            assert (
                f"the desktop {desktop.name} (" in owner.agent.log().partition("running chain")[2]
            )
            assert owner.awaits_work()["id"] == before["id"]
            desktop.log_out()
            reporter.process.wait(30)
            owner.awaits_rest("cannot see whether the desktop of Xorg is in use")
        finally:
            assert not reporter.stop()


def test_a_desktop_in_the_process_list_that_nothing_covers_is_not_idle(busy):
    owner = Owner(busy, start=False)
    owner.starts_program(70, "sway")
    assert "lull-idle autostart" in owner.doctor(1)["desktop"]["detail"]
    owner.agent.start()
    owner.awaits_rest("cannot see whether the desktop of sway is in use")
    summary = owner.status()["summary"]
    assert "lull-idle autostart" in summary and "set watch_desktop no" in summary
    assert not owner.doctor(1)["desktop"]["ok"]
    assert busy.task_states() == []

    owner.agent.set(watch_desktop="no")
    owner.awaits_work()


def test_a_desktop_started_from_a_console_is_not_idle(busy, logind):
    """Logind goes on calling such a session a tty."""
    logind.start()
    console = logind.add_session("console")
    owner = Owner(busy, env=logind.env, idle_seconds=0)
    owner.awaits_work()
    owner.starts_program(70, "Xorg")
    owner.hurries()
    owner.awaits_rest("cannot see whether the desktop of ada is in use")
    logind.change_session(console, Active=False)
    owner.awaits_work()


def test_an_uncovered_desktop_is_idle_only_when_locked_and_a_login_is_activity(busy, logind):
    logind.start()
    logind.add_session("greeter", uid=120, user="gdm")
    session = logind.add_session()
    owner = Owner(busy, env=logind.env)
    owner.awaits_rest('the desktop of ada is in use. Run "lull-idle run"')
    assert not owner.doctor(1)["desktop"]["ok"]

    logind.lock(session)
    owner.awaits_work()
    assert "the screen is locked" in owner.source("logins")["detail"]
    logind.add_session("cron")
    logind.add_session("scp")
    owner.awaits_source("logins", "clear", "2 logins")

    logind.add_session("ssh")
    owner.awaits_rest("somebody logged in")
    owner.agent.set(idle_seconds=0)
    owner.awaits_work()
    logind.unlock(session)
    owner.awaits_rest("the desktop of ada")


def test_sleep_waits_until_the_runner_has_gone_and_work_follows_waking(busy, logind):
    logind.start()
    owner = Owner(busy, env=logind.env)
    before = owner.awaits_work()
    wait_for(logind.is_inhibited, "an inhibitor")
    (runner,) = owner.agent.runners()
    os.kill(runner, signal.SIGSTOP)  # so it stays until the agent loses patience
    logind.announce_sleep()
    owner.awaits(lambda: not logind.is_inhibited(), "leave to sleep")
    assert not os.path.exists(f"/proc/{runner}")
    owner.awaits_rest("going to sleep")

    logind.announce_waking()
    assert owner.awaits_work()["id"] == before["id"]
    wait_for(logind.is_inhibited, "an inhibitor for the next sleep")


def test_logind_may_come_late_and_be_lost(busy, logind):
    owner = Owner(busy, env=logind.env)
    owner.awaits_work()
    assert "cannot reach" in owner.source("logins")["detail"]
    logind.add_session()
    logind.start()
    owner.awaits_rest("the desktop of ada")
    owner.starts_program(70, "gnome-shell")
    owner.writes("sys/class/power_supply/BAT0", status="Charging", type="Battery")
    owner.hurries()
    owner.awaits_source("battery", "clear", "mains")  # so it has looked at everything

    logind.stop_bus()
    owner.awaits_source("logins", "off")
    assert owner.source("desktop")["state"] == "blocks"
    owner.awaits_rest("the desktop of gnome-shell")
    owner.ends_program(70)
    owner.hurries()
    owner.awaits_work()


def test_input_on_a_terminal_is_activity_and_output_is_not(busy):
    keyboard, terminal = os.openpty()
    with open(keyboard, "r+b", 0) as keys, open(terminal, "r+b", 0) as shell:
        os.utime(terminal, (time.time() - 3600,) * 2)
        owner = Owner(busy, start=False)
        (owner.agent.root / "dev/pts/4").symlink_to(os.ttyname(terminal))
        owner.agent.start()
        owner.awaits_work()
        shell.write(b"output\n")
        assert keys.read(6) == b"output"
        owner.awaits_work()

        keys.write(b"ls\n")
        assert shell.read(3) == b"ls\n"
        if os.fstat(terminal).st_atime < time.time() - 1800:
            pytest.skip("this kernel does not note when a terminal has input")
        owner.awaits_rest("the terminal pts/4 had input")
        owner.agent.set(idle_seconds=0)
        owner.awaits_work()


def test_the_load_of_others_is_activity_and_our_own_is_not(busy):
    owner = Owner(busy, settle_seconds=0, max_others_cpu_percent=60)
    owner.awaits_work()

    def tick(others, idle):
        owner.writes("proc", stat=f"cpu  {others} {owner.own_ticks()} 0 {idle} 0 0 0 0")
        return owner.source("cpu_load")

    # On this machine, all but a tenth of the time that passes is the runner's.
    first = owner.own_ticks()
    calm = owner.awaits(
        lambda: (
            "%" in (load := tick(0, owner.own_ticks() // 10))["detail"]
            and owner.own_ticks() > first
            and load
        ),
        "a measurement",
    )
    assert calm["state"] == "clear", calm

    owner.writes("proc", stat=f"cpu  1000000 {owner.own_ticks()} 0 10000 0 0 0 0")
    owner.hurries()
    owner.awaits_rest("other programs are using 99% of the CPU, and the limit is 60%")
    owner.writes("proc", stat="cpu  1000000 100000 0 100000000 0 0 0 0")
    owner.hurries()
    owner.awaits_work()


def test_battery_schedule_programs_and_heat_each_stop_work_while_they_last(busy):
    owner = Owner(busy, env={"TZ": "UTC-12"}, settle_seconds=0, pause_for_programs="obs, Game.exe")
    task = owner.awaits_work()["id"]

    owner.writes("sys/class/power_supply/BAT0", status="Discharging", type="Battery")
    owner.hurries()
    owner.awaits_rest("on battery power")
    owner.agent.set(run_on_battery="yes")
    owner.awaits_work()
    owner.writes("sys/class/power_supply/AC", online=1, type="Mains")
    owner.agent.set(run_on_battery="default")
    owner.awaits_source("battery", "clear", "on mains power")

    def hours(first, last):
        now = datetime.now(timezone(timedelta(hours=12)))
        return "-".join(f"{now + timedelta(hours=h):%H}:00" for h in (first, last))

    owner.agent.set(schedule=(later := hours(10, 14)))
    assert later[:5] in owner.awaits_rest("the schedule allows no work until")["reason"]
    owner.agent.set(schedule=hours(-1, 2))
    owner.awaits_work()

    owner.starts_program(80, "game")
    owner.hurries()
    owner.awaits_rest("Game.exe is running")
    owner.ends_program(80)
    owner.hurries()
    owner.awaits_work()

    owner.writes("sys/class/hwmon/hwmon0", temp1_input=88000, name="coretemp")
    owner.awaits(lambda: owner.cpu()["percent"] < 100, "rests between slices")
    assert owner.cpu()["state"] == "computing"
    owner.writes("sys/class/hwmon/hwmon0", temp1_input=99000)
    owner.awaits_rest("too hot")
    owner.writes("sys/class/hwmon/hwmon0", temp1_input=50000)
    owner.hurries()
    assert owner.awaits_work()["id"] == task
    assert "50 C of at most 85" in owner.source("heat")["detail"]


def test_always_turns_the_sources_off_but_not_a_pause(busy):
    owner = Owner(busy, always=True, start=False, pause_for_programs="sway")
    owner.starts_program(70, "sway")
    owner.writes("sys/class/power_supply/BAT0", status="Discharging", type="Battery")
    owner.agent.start()
    report(owner, "active")
    owner.awaits_work()
    status = owner.status()
    assert "because it runs with --always" in status["summary"]
    assert [name for name, s in status["sources"].items() if s["state"] != "off"] == ["disk"]
    owner.types("pause")
    owner.awaits_rest("paused")


def test_a_lasting_pause_returns_unstarted_tasks_and_keeps_the_one_begun(project, bundles):
    offer_chain(project, bundles, *ENDLESS, "--sweep", "seed=1..3")
    owner = Owner(project, work_ahead_seconds=86400)
    begun = owner.awaits_checkpoint(least_ms=1000)["id"]
    owner.awaits(lambda: owner.project()["tasks_held"] > 1, "a task in reserve")
    report(owner, "active")
    saved = owner.awaits_rest("is in use")["tasks_saved"]
    assert [task["id"] for task in saved] == [begun]
    assert owner.project()["tasks_held"] > 1

    owner.agent.set(return_after_seconds=0)
    leased = "SELECT id FROM task WHERE state = (SELECT state FROM task WHERE id = ?)"
    owner.awaits(lambda: project.sql(leased, begun) == [(begun,)], "the others to go back")
    assert owner.project()["tasks_held"] == 1

    report(owner, "ended")
    owner.awaits_resumption(saved[0])


def test_the_clock_set_forward_and_back_stops_nothing_and_lengthens_no_pause(
    project, bundles, tmp_path
):
    libraries = glob.glob(f"/usr/lib/*/{FAKETIME}") + glob.glob(f"/usr/lib*/{FAKETIME}")
    if not libraries:
        pytest.skip("libfaketime is not installed")

    def set_clock(offset):
        (tmp_path / "draft").write_text(offset)
        (tmp_path / "draft").replace(tmp_path / "clock")

    set_clock("+0")
    owner = Owner(project, start=False)
    usual = dict(owner.agent.env)
    owner.agent.env.update(
        LD_PRELOAD=libraries[0],
        FAKETIME_TIMESTAMP_FILE=str(tmp_path / "clock"),
        FAKETIME_NO_CACHE="1",
        FAKETIME_DONT_FAKE_MONOTONIC="1",
        FAKETIME_FORCE_MONOTONIC_FIX="0",
        NO_FAKE_STAT="1",
        ASAN_OPTIONS=os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    )
    owner.agent.start().env = usual

    owner.types("pause", "1h")
    set_clock("+30d")
    assert owner.source("pause")["state"] == "blocks"
    owner.types("pause", "0.5s")
    (pause,) = json.loads((owner.agent.folder / "pauses.json").read_text())["pauses"]
    assert pause["saved_ms"] / 1000 > time.time() + 29 * 86400
    offer_chain(project, bundles, name="forward")
    assert len(project.results("forward")) == 1

    owner.types("pause", "0.5s")
    set_clock("-30d")
    offer_chain(project, bundles, name="back")
    assert len(project.results("back")) == 1


def test_a_pause_saved_under_a_wrong_clock_is_no_longer_after_a_restart(busy):
    owner = Owner(busy, start=False)
    pause = {"device": "", "left_ms": 300, "saved_ms": int(time.time() + 30 * 86400) * 1000}
    (owner.agent.folder / "pauses.json").write_text(json.dumps({"format": 1, "pauses": [pause]}))
    assert "also paused" in owner.types("status")
    owner.agent.start()
    owner.awaits_work()


def test_a_silent_reporter_counts_as_active_until_its_user_logs_out(silence, bundles):
    project, owner, logind, session = silence
    assert owner.awaits_source("desktop", "blocks", "fallen silent")["needs_fixing"]
    offer_chain(project, bundles, *ENDLESS)
    owner.awaits_rest('counts as in use. Run "lull-idle run"')
    logind.remove_session(session)
    owner.awaits_work()


def test_a_moments_work_does_not_hold_a_unit_through_a_pause(project, bundles):
    offer_chain(project, bundles, *ENDLESS)
    owner = Owner(project, return_after_seconds=0)
    owner.awaits(lambda: owner.cpu()["task"], "work")
    owner.agent.ask(command="pause")
    saved = owner.awaits_rest("paused")["tasks_saved"]
    if saved and saved[0]["saved_ms"] >= 1000:
        pytest.skip("this machine is so busy that the pause came a second late")
    owner.awaits(lambda: project.task_states() == ["returned"], "the task to go back")


def test_a_reporter_that_has_died_counts_at_once_until_the_owner_forgets_it(busy):
    owner = Owner(busy, idle_seconds=0)
    if (child := os.fork()) == 0:
        try:
            report(owner, "idle")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert "resume" in owner.awaits_rest("fallen silent")["reason"]
    owner.types("resume")
    owner.awaits_work()


def test_ctrl_z_takes_the_runner_away_before_the_agent_stops(busy):
    owner = Owner(busy)
    owner.awaits_work()
    owner.agent.process.send_signal(signal.SIGTSTP)
    wait_for(lambda: process_fields(owner.agent.process.pid)[0] == "T", "the agent to stop")
    assert not owner.agent.runners()
    owner.agent.process.send_signal(signal.SIGCONT)
    owner.awaits_work()


def test_a_log_that_nobody_reads_does_not_keep_the_agent_from_leaving(busy):
    owner = Owner(busy, start=False)
    reading, writing = os.pipe()
    os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
    owner.agent.process = subprocess.Popen(
        owner.agent.command, stderr=writing, env={**os.environ, **owner.agent.env}
    )
    wait_for(owner.agent.runners, "a runner")
    owner.types("pause")
    assert not owner.agent.runners()
    assert owner.agent.stop() is None
    os.close(reading)
    os.close(writing)
