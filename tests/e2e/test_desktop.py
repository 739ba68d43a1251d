"""lull-idle, between real display servers and a stand-in for the agent."""

import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest

from harness.desktop import (
    bare_desktop,
    gnome_desktop,
    need,
    start_x_server,
    wayland_desktop,
    x11_desktop,
)
from harness.programs import BIN, run, wait_for

EXT, KDE = "ext_idle_notifier_v1", "org_kde_kwin_idle"


class Listener:
    """Serves each connection to a Unix socket on a thread."""

    def __init__(self, folder, name):
        self.socket = socket.socket(socket.AF_UNIX)
        folder_fd = os.open(folder, os.O_PATH)
        self.socket.bind(f"/proc/self/fd/{folder_fd}/{name}")
        os.close(folder_fd)
        self.socket.listen()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                connection = self.socket.accept()[0]
                threading.Thread(target=self.attend, args=[connection], daemon=True).start()

    def attend(self, connection):
        with suppress(OSError), connection, connection.makefile("rb") as stream:
            self.serve(connection, stream)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()


class FakeAgent(Listener):
    def __init__(self, folder):
        self.requests = []
        super().__init__(folder, "control.sock")

    def serve(self, connection, stream):
        self.requests.append(json.loads(stream.read()))
        connection.sendall(b"{}")

    def states(self):
        return [request["state"] for request in self.requests]

    def wait_until(self, state):
        wait_for(lambda: self.states()[-1:] == [state], f"a report of {state}", 20)


class FakeCompositor(Listener):
    """Speaks just enough of Wayland to offer seats and idle timers, which the test then fires."""

    def __init__(self, desktop, *interfaces):
        self.interfaces, self.timers, self.timeouts_ms = interfaces, [], set()
        desktop.env["WAYLAND_DISPLAY"] = "wayland-0"
        super().__init__(desktop.folder, "wayland-0")

    @staticmethod
    def send(connection, target, event, body=b""):
        connection.sendall(struct.pack("II", target, (8 + len(body)) << 16 | event) + body)

    def serve(self, connection, stream):
        registry, bound = None, {}
        while header := stream.read(8):
            target, word = struct.unpack("II", header)
            words = memoryview(stream.read((word >> 16) - 8)).cast("I")
            if (target, word & 0xFFFF) == (1, 0):  # wl_display.sync
                self.send(connection, words[0], 0, bytes(4))
            elif target == 1:  # wl_display.get_registry
                registry = words[0]
                for number, name in enumerate(self.interfaces, 1):
                    size = len(name) + 1
                    body = struct.pack(f"II{size}sI", number, size, name.encode(), 1)
                    self.send(connection, registry, 0, body)
            elif target == registry:  # wl_registry.bind
                bound[words[-1]] = self.interfaces[words[0] - 1]
            elif bound[target] in (EXT, KDE):
                self.timeouts_ms.add(words[1 if bound[target] == EXT else 2])
                self.timers.append((connection, words[0]))

    def fire(self, timer, idle):
        self.send(*self.timers[timer], 0 if idle else 1)


@contextmanager
def reporting(desktop, folder):
    reporter = desktop.reporter(folder, folder / "lull-idle.log")
    try:
        yield reporter.start()
    finally:
        problem = reporter.stop()
    assert not problem


def check(desktop, status=0):
    done = run("lull-idle", "check", "--json", env=desktop.env, status=status)
    return {source.pop("name"): source for source in json.loads(done.stdout)["sources"]}


@pytest.mark.parametrize(
    "make, sources",
    [(x11_desktop, {"x11"}), (wayland_desktop, {"wayland", "kde"}), (gnome_desktop, {"gnome"})],
    ids=["Xvfb", "sway", "mutter"],
)
def test_a_real_desktop_reports_rest_a_key_and_a_logout_and_nothing_else(tmp_path, make, sources):
    with make() as desktop, FakeAgent(tmp_path) as agent:
        working = [name for name, source in check(desktop).items() if source["works"]]
        assert set(working) <= sources
        with reporting(desktop, tmp_path) as reporter:
            agent.wait_until("idle")
            desktop.press_key()
            agent.wait_until("active")
            assert agent.states() == ["active", "idle", "active"]
            desktop.log_out()
            assert reporter.process.wait(20) == 0
        assert agent.states()[-1] == "ended"
        same = {"command": "activity", "desktop": desktop.name, "source": working[0]}
        assert agent.requests == [{**same, "state": state} for state in agent.states()]


def test_the_service_hears_of_a_desktop_as_the_users_own_agent_does(tmp_path, monkeypatch):
    (system := tmp_path / "service").mkdir()
    monkeypatch.setenv("LULL_SERVICE_DIR", str(system))
    with x11_desktop() as desktop, FakeAgent(system) as service, FakeAgent(tmp_path) as own:
        with reporting(desktop, tmp_path) as reporter:
            service.wait_until("idle")
            desktop.log_out()
            assert reporter.process.wait(20) == 0
        assert service.requests == own.requests and service.states()[-1] == "ended"


def test_idle_is_repeated_only_while_the_x_server_answers(tmp_path):
    """The two desktops run side by side, since each has to sit out a whole period."""
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        desktops, agents = {}, {}
        for name in ("sound", "frozen"):
            (tmp_path / name).mkdir()
            desktops[name] = stack.enter_context(x11_desktop())
            agents[name] = stack.enter_context(FakeAgent(tmp_path / name))
            stack.enter_context(reporting(desktops[name], tmp_path / name))
        frozen = desktops["frozen"]
        agents["frozen"].wait_until("idle")
        frozen.freeze()
        late = pool.submit(run, "lull-idle", "--dir", tmp_path, "run", env=frozen.env, status=1)
        assert "no answer came" in check(frozen, status=1)["x11"]["detail"]
        assert "x11 (no answer came" in late.result().stderr

        agents["frozen"].wait_until("active")
        assert agents["frozen"].states() == ["active", "idle", "active"]
        wait_for(lambda: len(agents["sound"].requests) >= 3, "a repeat")
        assert agents["sound"].states()[:3] == ["active", "idle", "idle"]
        frozen.thaw()
        agents["frozen"].wait_until("idle")
        for desktop in desktops.values():
            desktop.log_out()


def test_a_signal_just_before_a_logout_still_reports_the_end(tmp_path):
    with x11_desktop() as desktop, FakeAgent(tmp_path) as agent:
        with reporting(desktop, tmp_path) as reporter:
            agent.wait_until("active")
            reporter.process.send_signal(signal.SIGINT)
            wait_for(lambda: len(agent.requests) == 2, "the signal to be taken")
            desktop.log_out()
            assert reporter.process.wait(20) == 0
        assert agent.states()[-1] == "ended"


@contextmanager
def faked(folder, *interfaces):
    """Ends with a logout, which spares the reporter its wait for one."""
    with bare_desktop() as desktop, ExitStack() as server:
        compositor = server.enter_context(FakeCompositor(desktop, *interfaces))
        detail = check(desktop, status=None)["wayland" if EXT in interfaces else "kde"]["detail"]
        if "left out of this build" in detail:
            pytest.skip(detail)
        compositor.timers.clear()
        with reporting(desktop, folder) as reporter:
            yield compositor, reporter
            server.close()
            with suppress(OSError):
                compositor.timers[-1][0].shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("offers, source", [((KDE, EXT), "wayland"), ((KDE,), "kde")])
def test_a_compositor_is_idle_only_while_all_its_seats_are(tmp_path, offers, source):
    with FakeAgent(tmp_path) as agent:
        with faked(tmp_path, "wl_seat", *offers, "wl_seat") as (compositor, _):
            assert compositor.timeouts_ms == {2000}
            for seat in (0, 1):
                compositor.fire(seat, idle=True)
            for seat in (0, 1):
                agent.wait_until("idle")
                compositor.fire(seat, idle=False)
                agent.wait_until("active")
                compositor.fire(seat, idle=True)
            agent.wait_until("idle")
            assert agent.states() == ["active", "idle"] * 3
        assert {request["source"] for request in agent.requests} == {source}


def test_a_reporter_that_is_stopped_on_a_living_desktop_leaves_the_owner_active(tmp_path):
    with FakeAgent(tmp_path) as agent, faked(tmp_path, "wl_seat", KDE) as (compositor, reporter):
        compositor.fire(0, idle=True)
        agent.wait_until("idle")
        reporter.process.terminate()
        assert reporter.process.wait(20) == 0
        assert agent.states() == ["active", "idle", "active"]


def test_a_dropped_connection_is_not_a_logout(tmp_path):
    with FakeAgent(tmp_path) as agent, faked(tmp_path, "wl_seat", KDE) as (compositor, reporter):
        compositor.fire(0, idle=True)
        agent.wait_until("idle")
        compositor.timers[0][0].shutdown(socket.SHUT_RDWR)
        agent.wait_until("active")
        wait_for(lambda: "Watching again" in reporter.log(), "a new connection", 20)
        compositor.fire(1, idle=True)
        agent.wait_until("idle")
        assert "ended" not in agent.states()


def test_an_agent_that_starts_later_is_told_the_state(tmp_path):
    with faked(tmp_path, "wl_seat", KDE) as (compositor, reporter):
        wait_for(lambda: "No agent" in reporter.log(), "the reporter to miss the agent", 20)
        with FakeAgent(tmp_path) as agent:
            wait_for(lambda: "Reporting to" in reporter.log(), "the reporter to find the agent", 20)
            assert agent.states() == ["active"]
            assert reporter.log().count("No agent") == 1


@pytest.mark.parametrize(
    "sign", [{"WAYLAND_DISPLAY": "wayland-9"}, {"XDG_SESSION_TYPE": "wayland"}]
)
def test_x11_is_not_trusted_in_a_wayland_session(sign):
    with x11_desktop() as desktop:
        desktop.env.update(sign)
        assert "Wayland session" in check(desktop, status=1)["x11"]["detail"]


def test_xwayland_is_not_trusted_where_the_environment_hides_the_compositor():
    need("Xwayland")
    with wayland_desktop() as desktop:
        start_x_server(desktop, "Xwayland", ["-shm"])
        desktop.env["WAYLAND_DISPLAY"] = ""
        assert "is Xwayland" in check(desktop, status=1)["x11"]["detail"]


def test_a_display_that_has_gone_is_refused_with_what_was_tried(tmp_path):
    with x11_desktop() as desktop, FakeAgent(tmp_path) as agent:
        desktop.log_out()
        said = run("lull-idle", "--dir", tmp_path, "run", env=desktop.env, status=1).stderr
        for part in ("wayland (", "kde (", "gnome (", "x11 (no X server", "lull-idle autostart"):
            assert part in said
        assert not agent.requests
        lines = run("lull-idle", "check", env=desktop.env, status=1).stdout.splitlines()
        assert ["does not work" in line for line in lines] == [True] * 4


@pytest.mark.parametrize("name", ["a b", 'it\'s "$HOME" `id` \\ 100%u; a=é'])
def test_a_desktop_starts_the_autostart_entry_whatever_its_paths(tmp_path, name):
    need("gio")
    program = tmp_path / name / "lull-idle"
    program.parent.mkdir()
    shutil.copy(BIN / "lull-idle", program)
    env = {"XDG_CONFIG_HOME": str(tmp_path / "config")}
    assert "Next:" in run(program, "--dir", name, "autostart", env=env, cwd=tmp_path).stderr
    with x11_desktop() as desktop, FakeAgent(program.parent) as agent:
        entry = tmp_path / "config/autostart/lull-idle.desktop"
        subprocess.run(["gio", "launch", entry], env={**os.environ, **desktop.env}, check=True)
        agent.wait_until("active")
        desktop.log_out()
        agent.wait_until("ended")


def test_autostart_refuses_a_path_that_would_add_a_line(tmp_path):
    env = {"XDG_CONFIG_HOME": str(tmp_path)}
    done = run("lull-idle", "--dir", "/a\nHidden=true", "autostart", env=env, status=1)
    assert "not printable" in done.stderr
    assert not (tmp_path / "autostart").exists()


def test_the_agent_links_no_display_library():
    def libraries(program):
        return subprocess.check_output(["ldd", BIN / program], text=True)

    for library in ("libxcb", "libwayland"):
        assert library in libraries("lull-idle") and library not in libraries("lull-agent")
