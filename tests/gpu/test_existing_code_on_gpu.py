"""Structs by value, variables, counts from buffers and large shared memory, on a real GPU."""

import json

import pytest

from harness import gpu, legacy, reference, work
from harness.programs import lull


@pytest.fixture(scope="module", autouse=True)
def device():
    return gpu.find_gpu()


@pytest.mark.parametrize("count", [0, 6, 32])
def test_a_program_with_a_main_runs_as_it_is(tmp_path, count):
    flags = ["--json", "--out", tmp_path, f"--set=count={count}"]
    row = json.loads(lull("test", gpu.bundle("legacy"), *flags).stdout)
    assert row["device"]["kind"] == "cuda"
    assert reference.as_integers(row["result"]) == legacy.result(count)
    assert (tmp_path / "cells").read_bytes() == legacy.output(count=count)


def test_more_shared_memory_than_the_gpu_has_is_refused():
    refused = lull("test", gpu.bundle("legacy"), "--set=words=131072", status=1)
    assert "too little shared memory" in refused.stderr


def test_variables_and_their_pointers_outlast_checkpoints(project):
    values = {"count": 30, "rounds": 2500, "spins": 1000000}
    project.publish(gpu.bundle("legacy"))
    work.submit(project, "legacy", **values)
    agent = project.add_agent(cpu=False)
    fractions = []
    while not fractions or fractions[-1] < 0.3:
        work.await_pulses(agent)
        fractions += [saved["fraction"] for saved in work.pause(agent)]
        agent.ask(command="resume")
        assert fractions == sorted(fractions) and len(fractions) < 100
    assert reference.as_integers(project.results()[0]["result"]) == legacy.result(**values)
