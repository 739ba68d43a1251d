"""Checkpoints, through the real agent on the CPU."""

import gzip
import os
import shutil
import signal
import struct
import time
from pathlib import Path

import pytest

from harness import reference, work
from harness.compat import OLDER
from harness.programs import process_fields, wait_for

HOUR_MS = 3600000
ROUNDS = 3000  # of bookmark: a few tenths of a second
PLACE_BYTES, VARIABLE_BYTES_AT = 20 * 1024, 19096


def outcomes(project):
    return [row["result"] for row in project.results()]


def await_no_checkpoints(agent):
    wait_for(lambda: not agent.files("checkpoints"), "the checkpoints to be removed")


@pytest.mark.parametrize(
    "app, values",
    [
        ("chain", {"blocks": 7, "ballast": 100001, "spins": 2000, "rounds": 300}),
        ("ising", {"size": 256, "temperature": 2.3, "sweeps": 1000}),
    ],
    ids=["chain", "ising"],
)
def test_a_unit_that_is_often_paused_and_killed_gives_the_same_bits(project, bundles, app, values):
    project.publish(bundles(app))
    work.submit(project, app, **values)
    agent = project.add_agent()
    saves = []
    while len(saves) < 16 and (not saves or saves[-1]["fraction"] < 0.6):
        if len(saves) % 4 == 1:
            runner = work.await_cpu_work(agent, 0.01)
            os.kill(runner, signal.SIGKILL)
            wait_for(lambda: set(agent.runners()) - {runner}, "another runner")
        work.await_cpu_work(agent, 0.02)
        saves += work.pause(agent)
        agent.ask(command="resume")

    fractions = [save["fraction"] for save in saves]
    assert fractions == sorted(fractions) and len(set(fractions)) > 4
    assert outcomes(project) == [work.undisturbed(bundles(app), **values)]
    assert len(project.task_states()) == 1
    await_no_checkpoints(agent)


class Shelved:
    """A unit of bookmark whose agent has stopped, with a checkpoint on disk."""

    def __init__(self, project, bundles, keeps=0):
        self.project, self.agent = project, project.add_agent()
        self.expected = work.undisturbed(bundles("bookmark"), rounds=ROUNDS)
        project.publish(bundles("bookmark"))
        work.submit(project, "bookmark", rounds=ROUNDS, keeps=keeps)
        # Under a second of work is not written to disk, and this time counts as work.
        runner = work.await_cpu_work(self.agent, 0.03)
        os.kill(runner, signal.SIGSTOP)
        time.sleep(1)
        os.kill(runner, signal.SIGCONT)
        assert project.close() == []
        [self.path] = self.agent.files("checkpoints")
        head, self.state = work.read_checkpoint(self.path.read_bytes())
        # The hour shows in what the agent has contributed only if it goes on from here.
        self.head = {**head, "run_ms": HOUR_MS}
        for folder in (project.folder, self.agent.folder):
            shutil.copytree(folder, f"{folder}.kept")

    def sealed(self, **changes):
        return work.seal_checkpoint({**self.head, **changes}, self.state)

    def goes_on_from(self, content):
        """Either way, the result must be right."""
        for folder in (self.project.folder, self.agent.folder):
            shutil.rmtree(folder)
            shutil.copytree(f"{folder}.kept", folder)
        self.path.write_bytes(content)
        self.project.server.start()
        self.agent.start()
        assert outcomes(self.project) == [self.expected]
        spent_ms = wait_for(
            lambda: self.agent.ask(command="status")["projects"][0]["ms_contributed"], "the tally"
        )
        assert self.project.close() == [] and not self.agent.files("checkpoints")
        return spent_ms >= HOUR_MS


def flipped(content, at):
    changed = bytearray(content)
    changed[at] ^= 1
    return bytes(changed)


def test_a_stopped_agent_goes_on_from_disk_unless_the_checkpoint_is_damaged(project, bundles):
    unit = Shelved(project, bundles)
    whole = unit.sealed()
    assert unit.goes_on_from(whole)
    assert len(project.task_states()) == 1

    for damage, content in {
        "head": flipped(whole, whole.index(b"rounds")),
        "middle": flipped(whole, len(whole) // 2),
        "end": flipped(whole, -1),
        "cut short": whole[:-100],
        "empty": b"",
        "another task's": unit.sealed(task=unit.head["task"] + 100),
        "a newer format": unit.sealed(format=1000),
    }.items():
        assert not unit.goes_on_from(content), damage


def test_a_checkpoint_of_format_1_is_still_taken_up(project, bundles):
    """Only what names this run's task, or depends on the compiler, is replaced in the old file."""
    old = gzip.decompress((OLDER / "format-1.checkpoint.gz").read_bytes())
    head, state = work.read_checkpoint(old)
    unit = Shelved(project, bundles)
    old_bytes, new_bytes = (
        struct.unpack_from("<Q", half, VARIABLE_BYTES_AT)[0] for half in (state, unit.state)
    )
    front = bytearray(state[:PLACE_BYTES])
    struct.pack_into("<Q", front, VARIABLE_BYTES_AT, new_bytes)
    state = front + bytes(new_bytes) + state[PLACE_BYTES:][old_bytes:]
    head.update({key: unit.head[key] for key in ("task", "bundle", "run_ms")}, size=len(state))
    assert unit.goes_on_from(work.seal_checkpoint(head, state))


@pytest.mark.parametrize("keeps", [1, 2], ids=["its start", "inside it"])
def test_an_app_that_keeps_a_buffers_address_begins_again(project, bundles, keeps):
    if Path("/proc/sys/kernel/randomize_va_space").read_text().strip() == "0":
        pytest.skip("addresses are not randomised here, so the buffer would not move")
    unit = Shelved(project, bundles, keeps)
    assert not unit.goes_on_from(unit.sealed())
    assert len(project.task_states()) == 1
    assert ("has ended" in unit.agent.log()) == (keeps == 2)


def test_a_running_task_reaches_disk_seldom_and_survives_a_killed_agent(project, bundles):
    project.publish(bundles("bookmark"))
    work.submit(project, "bookmark", rounds=10**8)
    agent = project.add_agent(start=False)
    agent.configure(disk_checkpoint_seconds=86400)
    agent.start()
    wait_for(lambda: work.has_checkpoint_in_memory(agent), "a checkpoint in memory")
    task = work.await_pulses(agent, 5)  # longer than a round of the thread that writes
    assert not agent.files("checkpoints")

    def lean_checkpoint():
        for path in agent.files("checkpoints"):
            if path.name == str(task["id"]) and path.stat().st_size < 32768 * 8:
                return work.read_checkpoint(path.read_bytes())[0]
        return None

    agent.set(disk_checkpoint_seconds=1)
    head = wait_for(lean_checkpoint, "a checkpoint without the scratch buffer")
    [runner] = agent.runners()
    agent.kill()
    wait_for(lambda: not process_fields(runner), "the runner to follow its agent")
    agent.start()
    work.await_cpu_work(agent, 0.03)
    [saved] = work.pause(agent)
    assert saved["id"] == task["id"] and saved["fraction"] > head["fraction"] > 0
    assert project.task_states() == ["leased"]

    agent.ask(command="resume")
    work.await_state(agent, "computing")
    project.sql("UPDATE task SET state = 'cancelled'")
    agent.ask(command="reload")  # which makes it sync
    work.await_state(agent, "waiting for work")
    await_no_checkpoints(agent)
    assert not work.has_checkpoint_in_memory(agent)


def test_a_frozen_runner_is_killed_and_its_task_goes_on(project, bundles):
    project.publish(bundles("bookmark"))
    work.submit(project, "bookmark", rounds=10**8)
    agent = project.add_agent()
    work.await_cpu_work(agent, 0.3)
    [before] = work.pause(agent)
    agent.ask(command="resume")
    runner = work.await_cpu_work(agent, 0.01)
    os.kill(runner, signal.SIGSTOP)
    agent.set(max_launch_ms=1)
    wait_for(lambda: "has not answered" in agent.log(), "the agent to notice")
    agent.ask(command="set", name="max_launch_ms", value="default")
    assert not process_fields(runner)

    work.await_cpu_work(agent, 0.03)
    [after] = work.pause(agent)
    assert after["id"] == before["id"] and after["fraction"] > before["fraction"]


def test_an_endless_kernel_is_handed_back_with_the_reason(project, bundles):
    project.publish(bundles("chain"))
    work.submit(project, "chain", "--sweep", "trouble=0,0,2,0,0")
    agent = project.add_agent(start=False)
    agent.configure(max_launch_ms=400)
    agent.start()
    assert "max_launch_ms" in str(project.await_problem())
    wait_for(lambda: len(project.feed()) == 4, "the other units")
    assert "max_launch_ms" in wait_for(lambda: work.device(agent)["problem"], "the reason")
    assert {row["unit"]: reference.as_integers(row["result"]) for row in project.feed()} == {
        unit: reference.chain() for unit in (1, 2, 4, 5)
    }
    assert "returned" in project.task_states() and "errored" not in project.task_states()


def test_a_setup_that_comes_out_differently_means_a_fresh_start(project, bundles):
    project.publish(bundles("prelude"))
    work.submit(project, "prelude", seed=7, rounds=6000000)
    agent = project.add_agent()
    work.await_cpu_work(agent, 0.6)
    assert work.pause(agent)
    agent.ask(command="resume")
    assert outcomes(project) == [{"sum": 7 * 6000000}]


def test_a_begun_task_outlasts_its_cached_files_however_often_they_go(project, bundles):
    project.publish(bundles("bookmark"))
    work.submit(project, "bookmark", rounds=10**9)
    agent = project.add_agent()
    for _ in range(3):
        work.await_cpu_work(agent, 0.05)
        work.pause(agent)
        for path in agent.files("cache"):
            path.unlink()
        agent.ask(command="resume")
    work.await_cpu_work(agent, 0.05)
    assert project.task_states() == ["leased"]
