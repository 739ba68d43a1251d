"""A stand-in for org.freedesktop.login1, on a bus of its own."""

import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from jeepney import DBusAddress, HeaderFields, MessageType
from jeepney import new_error, new_method_return, new_signal
from jeepney.bus_messages import message_bus
from jeepney.io.blocking import open_dbus_connection

NAME = "org.freedesktop.login1"
MANAGER = DBusAddress("/org/freedesktop/login1", interface=f"{NAME}.Manager")
BUS_ERROR = "org.freedesktop.DBus.Error"
CONFIGURATION = """<busconfig>
  <listen>{address}</listen>
  <auth>EXTERNAL</auth>
  <policy context="default">
    <allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
  </policy>
</busconfig>
"""
USUAL = {"Class": "user", "State": "active", "Active": True, "Remote": False, "LockedHint": False}
KINDS = {
    "desktop": {"Type": "wayland", "TTY": "tty2"},
    "console": {"Type": "tty", "TTY": "tty3"},
    "ssh": {"Type": "tty", "TTY": "pts/0", "Remote": True},
    "scp": {"Type": "tty", "TTY": "", "Remote": True},
    "cron": {"Type": "unspecified", "TTY": "", "Class": "background"},
    "greeter": {"Type": "wayland", "TTY": "tty1", "Class": "greeter"},
    "manager": {"Type": "unspecified", "TTY": "", "Class": "manager"},
}


def session_path(session):
    """Ids here are numbers, and systemd escapes a first digit."""
    return f"{MANAGER.object_path}/session/_{ord(session[0]):x}{session[1:]}"


def variants(properties):
    signatures = {bool: "b", int: "u", str: "s"}
    return {name: (signatures[type(value)], value) for name, value in properties.items()}


class Logind:
    """`with Logind() as logind` starts it; a client needs `logind.env`. To have it come late, make
    one without `with`, call start() when it is time, and close() at the end."""

    def __init__(self):
        # A socket's path is limited to 107 bytes, which a test's own folder may exceed.
        self.folder = Path(tempfile.mkdtemp(prefix="lull-bus-", dir="/tmp"))
        self.folder.chmod(0o755)
        self.address = f"unix:path={self.folder}/bus"
        self.env = {"DBUS_SYSTEM_BUS_ADDRESS": self.address}
        self.allows_inhibitors = True
        self.answers = True
        self.calls = []
        self._sessions, self._last_session = {}, 0
        self._inhibitors = []
        self._is_sleeping = False
        self._guard = threading.RLock()
        self._daemon = self._connection = self._thread = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()

    def start(self):
        self.start_bus()
        self.start_service()
        return self

    def close(self):
        self.stop_bus()
        shutil.rmtree(self.folder)

    def start_bus(self):
        configuration = self.folder / "bus.conf"
        configuration.write_text(CONFIGURATION.format(address=self.address))
        self._daemon = subprocess.Popen(
            ["dbus-daemon", "--nofork", "--print-address", f"--config-file={configuration}"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
        with self._daemon.stdout as output:
            assert output.readline(), "dbus-daemon did not start"

    def stop_bus(self):
        if self._daemon:
            self._daemon.kill()
            self._daemon.wait()
            self._daemon = None
        self.stop_service()

    def freeze_bus(self):
        self._daemon.send_signal(signal.SIGSTOP)

    def thaw_bus(self):
        self._daemon.send_signal(signal.SIGCONT)

    def start_service(self):
        connection = open_dbus_connection(self.address, enable_fds=True, auth_timeout=30)
        # Calls may come before the reply, so that is left for the thread to pass over.
        connection.send(message_bus.RequestName(NAME))
        self._connection = connection
        self._thread = threading.Thread(target=self._serve, args=(connection,), daemon=True)
        self._thread.start()

    def stop_service(self):
        """Sessions are kept, as they are when logind restarts."""
        with self._guard:
            connection, self._connection = self._connection, None
        if connection:
            connection.sock.shutdown(socket.SHUT_RDWR)
            self._thread.join()
            connection.close()
        while self._inhibitors:
            os.close(self._inhibitors.pop())

    def add_session(self, kind="desktop", uid=1000, user="ada", **properties):
        """Returns its id. `kind` is one of KINDS; `properties` are logind's, as Active=False."""
        with self._guard:
            self._last_session += 1
            session = str(self._last_session)
            self._sessions[session] = uid, {"Name": user, **USUAL, **KINDS[kind], **properties}
            self._signal(MANAGER, "SessionNew", "so", session, session_path(session))
        return session

    def remove_session(self, session):
        with self._guard:
            del self._sessions[session]
            self._signal(MANAGER, "SessionRemoved", "so", session, session_path(session))

    def change_session(self, session, **properties):
        source = DBusAddress(session_path(session), interface="org.freedesktop.DBus.Properties")
        with self._guard:
            self._sessions[session][1].update(properties)
            changes = f"{NAME}.Session", variants(properties), []
            self._signal(source, "PropertiesChanged", "sa{sv}as", *changes)

    def lock(self, session):
        self.change_session(session, LockedHint=True)

    def unlock(self, session):
        self.change_session(session, LockedHint=False)

    def announce_sleep(self):
        self._prepare_for_sleep(True)

    def announce_waking(self):
        self._prepare_for_sleep(False)

    def is_inhibited(self):
        """Whether any client holds a lock that delays sleep."""
        poller = select.poll()
        with self._guard:
            for fd in self._inhibitors:
                poller.register(fd, select.POLLHUP)
            return len(poller.poll(0)) < len(self._inhibitors)

    def _prepare_for_sleep(self, is_sleeping):
        with self._guard:
            self._is_sleeping = is_sleeping
            self._signal(MANAGER, "PrepareForSleep", "b", is_sleeping)

    def _signal(self, source, name, signature, *body):
        if self._connection:
            self._connection.send(new_signal(source, name, signature, body))

    def _serve(self, connection):
        try:
            while True:
                message = connection.receive()
                if message.header.message_type == MessageType.method_call and self.answers:
                    with self._guard:
                        self._answer(connection, message)
        except ConnectionError:
            pass

    def _answer(self, connection, call):
        method = call.header.fields[HeaderFields.member]
        self.calls.append(method)
        if method != "Inhibit":
            connection.send(self._describe(method, call))
        elif not self.allows_inhibitors:
            connection.send(new_error(call, f"{BUS_ERROR}.AccessDenied", "s", ("Access denied",)))
        elif self._is_sleeping:
            connection.send(new_error(call, f"{NAME}.OperationInProgress", "s", ("Too late",)))
        elif (call.body[0], call.body[3]) != ("sleep", "delay"):
            connection.send(new_error(call, f"{BUS_ERROR}.InvalidArgs", "s", ("Not a delay",)))
        else:
            ours, theirs = os.pipe()
            self._inhibitors.append(ours)
            with open(theirs, "wb"):
                connection.send(new_method_return(call, "h", (theirs,)))

    def _describe(self, method, call):
        if method == "ListSessions":
            rows = [
                (session, uid, properties["Name"], "", session_path(session))
                for session, (uid, properties) in self._sessions.items()
            ]
            return new_method_return(call, "a(susso)", (rows,))
        if method == "Get" and call.body == (MANAGER.interface, "PreparingForSleep"):
            return new_method_return(call, "v", (("b", self._is_sleeping),))
        if method != "GetAll":
            return new_error(call, f"{BUS_ERROR}.UnknownMethod", "s", (method,))
        for session, (uid, properties) in self._sessions.items():
            if session_path(session) == call.header.fields[HeaderFields.path]:
                user = "(uo)", (uid, f"{MANAGER.object_path}/user/_{uid}")
                return new_method_return(call, "a{sv}", ({"User": user, **variants(properties)},))
        return new_error(call, f"{BUS_ERROR}.UnknownObject", "s", ("Unknown object",))
