"""What only a real GPU can show. Without one, these fail."""

import json
import os
import shutil
from pathlib import Path

import pytest

from harness import gpu, reference
from harness.programs import ROOT, lull, process_fields, settings_flags, wait_for


@pytest.fixture(scope="module", autouse=True)
def device():
    return gpu.find_gpu()


def run_unit(folder, *args, env=None, **values):
    row = json.loads(lull("test", folder, "--json", *args, *settings_flags(values), env=env).stdout)
    assert row["device"]["kind"] == ("cpu" if "--cpu" in args else "cuda")
    return row["result"]


def test_collatz_below_10_to_the_12_through_server_and_agents(project):
    project.add_agent(cpu=False)
    project.add_agent(cpu=False)
    project.publish(gpu.bundle("collatz"))
    project.submit("collatz", "--range", "start,count=1..999999999999:1e10")
    rows = project.results(timeout=7200)

    assert sum(row["params"]["count"] for row in rows) == 10**12 - 1
    assert all(row["validation"]["agreed"] == 2 for row in rows)
    best = max(
        (row["result"] for row in rows), key=lambda result: (result["delay"], -result["best"])
    )
    assert (best["best"], best["delay"]) == (989345275647, 1348)
    assert (rows[0]["result"]["best"], rows[0]["result"]["delay"]) == (9780657630, 1132)
    assert project.sql("SELECT DISTINCT kind FROM task JOIN device ON device.id = device_id") == [
        ("cuda",)
    ]


def test_a_gpu_and_a_cpu_agree_with_each_other_and_a_plain_reference(project):
    project.add_agent(cpu=False)
    project.add_agent(cpu=True)
    project.publish(gpu.bundle("collatz"))
    ranges = reference.COLLATZ_RANGES + reference.sampled_collatz_ranges(2, 30)
    for number, (start, count) in enumerate(ranges):
        project.submit(
            "collatz", *settings_flags({"start": start, "count": count}), name=f"b{number}"
        )
    for number, (start, count) in enumerate(ranges):
        assert reference.as_integers(
            project.results(f"b{number}")[0]["result"]
        ) == reference.collatz(start, count)


@pytest.mark.parametrize("start", [1, 989000000000, 2**63])
def test_a_gpu_and_a_cpu_agree_on_ranges_of_many_slices(start):
    values = {"start": start, "count": 400000001}
    assert run_unit(gpu.bundle("collatz"), **values) == run_unit(
        gpu.bundle("collatz"), "--cpu", **values
    )


@pytest.mark.parametrize("values", reference.ISING_CASES)
def test_ising_has_the_bits_of_a_plain_reference(values):
    assert run_unit(gpu.bundle("ising"), **values) == reference.ising(**values)


def test_ising_has_the_same_bits_on_a_gpu_and_a_cpu():
    values = {"size": 1030, "temperature": 2.27, "sweeps": 300, "seed": 9}
    assert run_unit(gpu.bundle("ising"), **values) == run_unit(
        gpu.bundle("ising"), "--cpu", **values
    )


@pytest.mark.parametrize(
    "temperature, energy, magnetisation",
    [
        (1.5, -1.9511166, 0.9864996),
        (2, -1.7455646, 0.9113194),
        (2.5, -1.1060792, 0),
        (3, -0.8173096, 0),
    ],
)
def test_ising_gives_onsagers_exact_values(temperature, energy, magnetisation):
    """Above the critical point, a finite lattice keeps a little |m|."""
    result = run_unit(gpu.bundle("ising"), size=4096, temperature=temperature, sweeps=8000)
    assert result["energy"] == pytest.approx(energy, abs=1e-4)
    assert result["magnetisation"] == pytest.approx(
        magnetisation, abs=1e-4 if magnetisation else 3e-3
    )


def test_units_side_by_side_go_on_from_checkpoints_with_their_own_variables(project):
    values = {"rounds": 1500, "spins": 100000, "blocks": 6, "ballast": 4096}
    expected = {seed: run_unit(gpu.bundle("chain"), seed=seed, **values) for seed in (1, 9, 24)}
    agent = project.add_agent(cpu=False)
    project.publish(gpu.bundle("chain"))
    project.submit("chain", "--sweep=seed=1..24", "--quorum=1", *settings_flags(values))
    wait_for(lambda: agent.device().get("tasks_running", 0) >= 3, "units to run side by side")
    agent.command_line("pause")
    assert len(agent.device()["tasks_saved"]) >= 3 and not agent.runners()
    agent.command_line("resume")
    rows = project.results()
    assert {seed: rows[seed - 1]["result"] for seed in expected} == expected


def test_the_doctor_finds_the_gpu_sound(project):
    agent = project.add_agent(cpu=False, start=False)
    checks = json.loads(agent.command_line("doctor", "--json").stdout)["checks"]
    details = {check["name"]: check["detail"] for check in checks}
    assert "passes its self-test" in details["GPU 0 health"]
    assert "% of the GPU" in details["GPU 0 gpu_use"] and " C of at most" in details["GPU 0 heat"]


def test_every_kind_of_step(tmp_path):
    assert run_unit(gpu.bundle("tour"), "--out", tmp_path) == reference.TOUR_RESULT
    assert (tmp_path / "marks").read_bytes() == reference.TOUR_MARKS


def test_ptx_is_compiled_inside_the_confinement():
    assert run_unit(gpu.bundle("tour"), env={"CUDA_FORCE_PTX_JIT": "1"}) == reference.TOUR_RESULT


@pytest.mark.skipif(not shutil.which("nvcc"), reason="the CUDA Toolkit is not installed")
def test_an_app_is_built_and_run_from_its_source():
    assert run_unit(ROOT / "tests/apps/tour") == reference.TOUR_RESULT


def test_a_gpu_and_a_cpu_agree_within_a_tolerance_on_files(project, tmp_path):
    (tmp_path / "plate").write_bytes(start := reference.plate(64))
    project.add_agent(cpu=False)
    project.add_agent(cpu=True)
    project.publish(gpu.bundle("heat"))
    project.submit("heat", "--set", f"start={tmp_path}/plate", "--sweep", "steps=5,5000")
    project.lull("results", "batch", "--wait", "--out", tmp_path)
    assert reference.unpack_floats((tmp_path / "1/now").read_bytes()) == pytest.approx(
        reference.heat(start, 64, 5), abs=1e-6
    )


def test_variables_are_reset_and_a_fault_fails_only_its_own_unit(project):
    project.add_agent(cpu=False)
    project.publish(gpu.bundle("tour"))
    project.submit("tour", "--sweep", "trouble=0,0,1,0,2,0,0", "--quorum", "1")
    rows = project.results(status=1)
    assert [(row["unit"], row["result"]) for row in rows] == [
        (unit, reference.TOUR_RESULT) for unit in (1, 2, 4, 6, 7)
    ]
    reasons = {row["unit"]: row.get("reason") for row in project.feed()}
    assert "bad input" in reasons[3] and "CUDA_ERROR_ILLEGAL_ADDRESS" in reasons[5]


def test_every_thread_of_a_runner_is_confined_and_it_goes_when_the_agent_stops(project):
    agent = project.add_agent(cpu=False)
    project.publish(gpu.bundle("tour"))
    project.submit("tour", "--set", "trouble=3", "--quorum", "1")
    wait_for(agent.running_task, "the endless kernel to run")
    [runner] = agent.runners()
    threads = list(Path(f"/proc/{runner}/task").iterdir())
    assert len(threads) > 1, "the driver has threads of its own"
    for thread in threads:
        status = (thread / "status").read_text()
        assert "Seccomp:\t2" in status and "CapEff:\t0000000000000000" in status
    assert not any(
        str(project.home) in os.readlink(fd) and "cache" not in os.readlink(fd)
        for fd in Path(f"/proc/{runner}/fd").iterdir()
    )

    assert agent.stop() is None
    assert process_fields(runner) is None and project.task_states() == ["returned"]


def test_an_input_that_a_kernel_may_write_is_not_shared(project, tmp_path):
    (tmp_path / "data").write_bytes(bytes([100, 0, 0, 0]))
    project.add_agent(cpu=False)
    project.publish(gpu.bundle("scribble"))
    project.submit("scribble", f"--set=data={tmp_path}/data", "--sweep=step=1..3", "--quorum=1")
    assert [row["result"]["seen"] for row in project.results()] == [101, 102, 103]
