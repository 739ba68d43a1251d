"""The real runner's GPU back end, on the stand-in driver."""

import json
import os
import signal

from harness import reference
from harness.programs import lull, settings_flags, wait_for
from harness.standin import MIB


def test_every_kind_of_step_runs_on_a_gpu(standin, tmp_path):
    gpu = standin.add_gpu(arch=86)
    done = lull("test", standin.bundle("tour"), "--json", "--out", tmp_path, env=standin.env)
    row = json.loads(done.stdout)
    assert [row["device"][key] for key in ("kind", "id", "arch")] == ["cuda", gpu.uuid, 86]
    assert row["result"] == reference.TOUR_RESULT
    assert (tmp_path / "marks").read_bytes() == reference.TOUR_MARKS
    assert gpu.launches > 16 and gpu.busy_seconds > 0 and gpu.pids == []


def test_variables_are_reset_and_a_fault_fails_only_its_own_unit(standin, project):
    standin.add_gpu()
    standin.add_agent(project)
    project.publish(standin.bundle("tour"))
    project.submit("tour", "--sweep", "trouble=0,0,2,0", "--quorum", "1")
    assert [(row["unit"], row["result"]) for row in project.results(status=1)] == [
        (unit, reference.TOUR_RESULT) for unit in (1, 2, 4)
    ]
    reasons = {row["unit"]: row.get("reason") for row in project.feed()}
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in reasons[3]


def test_each_of_two_unlike_gpus_gets_the_work_that_fits_it(standin, project, tmp_path):
    old = standin.add_gpu(arch=61)
    small = standin.add_gpu(arch=90, memory=800 * MIB)  # 768 are set aside for the context
    standin.add_agent(project)
    project.publish(standin.bundle("collatz", min_arch=80))
    project.submit("collatz", "--range", "start,count=1..400:100", "--quorum", "1")
    assert [row["result"] for row in project.results()] == [
        reference.collatz(start, 100) for start in (1, 101, 201, 301)
    ]
    assert old.launches == 0 and (before := small.launches) > 0

    (tmp_path / "plate").write_bytes(reference.pack_floats([0.5]) * 2048**2)
    project.publish(standin.bundle("heat"))
    values = {"start": tmp_path / "plate", "size": 2048, "steps": 0}
    project.submit("heat", *settings_flags(values), "--quorum", "1", name="large")
    assert project.results("large")[0]["result"]["mean"] == 0.5
    assert old.launches > 0 and small.launches == before


def test_a_killed_runner_holds_nothing_on_the_gpu(standin, project):
    gpu = standin.add_gpu(launch_us=10**9)
    agent = standin.add_agent(project)
    project.publish(standin.bundle("tour"))
    project.submit("tour", "--quorum", "1")
    wait_for(lambda: gpu.launches and gpu.allocated, "a launch")
    [runner] = gpu.pids
    assert runner in agent.runners()

    agent.process.send_signal(signal.SIGSTOP)  # so that the runner stays a zombie
    os.kill(runner, signal.SIGKILL)
    wait_for(lambda: not gpu.pids, "the context to go")
    assert (gpu.allocated, gpu.running) == (0, 0)
