"""Real display servers with no screen, for lull-idle to watch. Each is private to its test."""

import os
import random
import shutil
import signal
import struct
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.programs import Service, wait_for

NOBODY = 65534
BUS_CONFIG = """<busconfig>
  <listen>{address}</listen>
  <policy context="default">
    <allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
  </policy>
</busconfig>
"""


class Desktop:
    """`env` shows a program this desktop, and hides that of whoever runs the tests."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {
            "DISPLAY": "",
            "WAYLAND_DISPLAY": "",
            "XDG_SESSION_TYPE": "",
            "XDG_RUNTIME_DIR": str(folder),
            "XAUTHORITY": str(folder / "xauthority"),
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={folder}/bus",
        }
        self.processes = []
        self.server = self.bus = self.key_command = self.key_env = None

    @property
    def name(self):
        return self.env["WAYLAND_DISPLAY"] or self.env["DISPLAY"]

    def start(self, *command, ready, env=None, **options):
        """Returns the process once `ready()` holds, or None if it ends first."""
        private = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={self.folder}/no-system-bus",
            **self.env,
            **(env or {}),
        }
        with open(self.folder / "log", "ab") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env={name: value for name, value in private.items() if value},
                **options,
            )
        self.processes.append(process)
        wait_for(lambda: process.poll() is not None or ready(), f"{command[0]} to start")
        return process if process.poll() is None else None

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def press_key(self):
        env = {"PATH": os.environ["PATH"], **(self.key_env or self.env)}
        subprocess.run(self.key_command, env=env, check=True, timeout=30)

    def freeze(self):
        self.server.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.server.send_signal(signal.SIGCONT)

    def log_out(self):
        end(self.server)

    def reporter(self, agent_folder, log_path):
        """lull-idle on this desktop, not yet started."""
        service = Service(log_path, "Watching", "lull-idle", "--dir", agent_folder, "run")
        service.env = self.env
        return service


def end(process):
    process.terminate()
    process.send_signal(signal.SIGCONT)
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


@contextmanager
def bare_desktop():
    """No server at all. A socket's path is short, so the folder is not among pytest's."""
    with tempfile.TemporaryDirectory(prefix="lull-desktop-", dir="/tmp") as folder:
        desktop = Desktop(Path(folder))
        try:
            yield desktop
        finally:
            for process in reversed(desktop.processes):
                end(process)


def start_x_server(desktop, program="Xvfb", options=("-screen", "0", "320x240x24")):
    fields = (b"", b"", b"MIT-MAGIC-COOKIE-1", os.urandom(16))
    any_display = b"\xff\xff" + b"".join(struct.pack(">H", len(f)) + f for f in fields)
    Path(desktop.env["XAUTHORITY"]).write_bytes(any_display)
    # The lowest free number would soon be another server's, once this one has ended.
    for number in random.sample(range(1000, 50000), 5):
        with tempfile.TemporaryFile() as told:
            desktop.server = desktop.start(
                *(program, f":{number}", "-displayfd", told.fileno(), "-noreset"),
                *("-auth", desktop.env["XAUTHORITY"], "-nolisten", "tcp"),
                *options,
                ready=lambda: os.fstat(told.fileno()).st_size,
                pass_fds=[told.fileno()],
            )
        if desktop.server:
            desktop.env["DISPLAY"] = f":{number}"
            desktop.key_command = ["xdotool", "key", "q"]
            return
    pytest.fail(desktop.log())


def start_bus(desktop):
    """A session bus that starts no services."""
    config = desktop.folder / "bus.conf"
    config.write_text(BUS_CONFIG.format(address=desktop.env["DBUS_SESSION_BUS_ADDRESS"]))
    desktop.bus = desktop.start(
        *("dbus-daemon", "--nofork", "--print-address", f"--config-file={config}"),
        ready=lambda: "guid=" in desktop.log(),
    )
    assert desktop.bus, desktop.log()


@contextmanager
def x11_desktop():
    need("Xvfb", "xdotool")
    with bare_desktop() as desktop:
        start_x_server(desktop)
        yield desktop


@contextmanager
def wayland_desktop():
    """Headless sway. Old versions offer KDE's protocol, and new ones ext-idle-notify."""
    need("sway", "wtype")
    with bare_desktop() as desktop:
        config = desktop.folder / "sway.conf"
        config.write_text(
            "xwayland disable\nswaybg_command -\noutput * mode 320x240\nexec touch ready\n"
        )
        account = {}
        if os.geteuid() == 0:  # sway will not run as root
            account = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            for path in (config, desktop.folder):
                os.chown(path, NOBODY, NOBODY)
        desktop.server = desktop.start(
            # It draws with the CPU here, so NVIDIA's driver does not matter.
            *("sway", "--unsupported-gpu", "--config", config),
            ready=(desktop.folder / "ready").exists,
            env={"WLR_BACKENDS": "headless", "WLR_RENDERER": "pixman"},
            **account,
        )
        assert desktop.server, desktop.log()
        desktop.env["WAYLAND_DISPLAY"] = next(desktop.folder.glob("wayland-?")).name
        desktop.key_command = ["wtype", "q"]
        yield desktop


@contextmanager
def gnome_desktop():
    """Mutter as a Wayland compositor, in a window of an Xvfb, through which it gets its keys."""
    need("mutter", "dbus-daemon", "dbus-send", "Xvfb", "xdotool")
    if b"--nested" not in subprocess.run(["mutter", "--help"], capture_output=True).stdout:
        pytest.skip("this mutter cannot run inside an X server")
    with bare_desktop() as desktop:
        start_bus(desktop)
        start_x_server(desktop)
        desktop.key_env = dict(desktop.env)
        ask = "dbus-send --print-reply --dest=org.gnome.Mutter.IdleMonitor".split() + [
            "/org/gnome/Mutter/IdleMonitor/Core",
            "org.gnome.Mutter.IdleMonitor.GetIdletime",
        ]
        env = {"PATH": os.environ["PATH"], **desktop.env}
        desktop.server = desktop.start(
            *("mutter", "--nested", "--no-x11", "--sm-disable", "--wayland-display=wayland-0"),
            ready=lambda: subprocess.run(ask, env=env, capture_output=True).returncode == 0,
            env={"GSETTINGS_BACKEND": "memory", "MUTTER_DEBUG_DUMMY_MODE_SPECS": "800x600"},
        )
        assert desktop.server, desktop.log()
        desktop.env["WAYLAND_DISPLAY"] = "wayland-0"
        yield desktop
