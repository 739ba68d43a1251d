"""Following and interrupting an agent's work, and reading its checkpoints."""

import functools
import hashlib
import json
import os
import struct
from contextlib import suppress
from pathlib import Path

from harness.programs import lull, process_fields, settings_flags, wait_for

HASH_BYTES = 32


@functools.cache
def undisturbed(bundle, **values):
    done = lull("test", bundle, "--cpu", "--json", *settings_flags(values))
    return json.loads(done.stdout)["result"]


def submit(project, app, *args, name="batch", **values):
    project.submit(app, *settings_flags(values), *args, "--quorum", "1", name=name)


def device(agent, gpu=None):
    """What status says of that GPU, or of the first device. It starts no process."""
    devices = agent.ask(command="status")["devices"]
    absent = {"state": None, "task": None, "reason": None}
    return next((one for one in devices if not gpu or one["id"] == gpu.uuid), absent)


def await_state(agent, state, gpu=None, reason=""):
    def look():
        seen = device(agent, gpu)
        return seen["state"] == state and reason in (seen["reason"] or "") and seen

    return wait_for(look, f'a device to be "{state}" {reason}')


def await_pulses(agent, count=1, gpu=None):
    """Waits for one task to be seen getting further that many times, and returns it."""
    seen = []

    def look():
        task = device(agent, gpu)["task"]
        if task and seen and task["id"] != seen[-1]["id"]:
            seen.clear()
        if task and (not seen or task["fraction"] > seen[-1]["fraction"]):
            seen.append(task)
        return len(seen) > count

    wait_for(look, "a task to get further")
    return seen[-1]


def pause(agent):
    """Returns the tasks that are saved."""
    agent.ask(command="pause")
    return await_state(agent, "paused")["tasks_saved"]


def cpu_seconds(pid):
    fields = process_fields(pid)
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK") if fields else None


def await_cpu_work(agent, seconds):
    """Returns the runner once it has used that much more of the CPU, however busy the machine."""
    await_state(agent, "computing")
    [runner] = agent.runners()
    until = cpu_seconds(runner) + seconds
    wait_for(lambda: cpu_seconds(runner) >= until, "the runner to work")
    return runner


def has_checkpoint_in_memory(agent):
    """The header is that of common/checkpoint.h."""
    for link in Path(f"/proc/{agent.process.pid}/fd").iterdir():
        with suppress(OSError):
            if "lull-checkpoints" in os.readlink(link):
                with open(link, "rb") as store:
                    if any(struct.unpack("=8xq24xq", store.read(48))):
                        return True
    return False


def read_checkpoint(content):
    """The head and the state in a file of agent/work/shelf.h."""
    line, _, rest = content.partition(b"\n")
    return json.loads(line), rest[HASH_BYTES:-HASH_BYTES]


def seal_checkpoint(head, state):
    line = json.dumps(head).encode() + b"\n"
    key = hashlib.blake2b(line, digest_size=HASH_BYTES).digest()
    return line + key + state + hashlib.blake2b(state, digest_size=HASH_BYTES, key=key).digest()
