"""`lull run` of CUDA programs through a server and an agent, on a real GPU. These need nvcc."""

import subprocess

import pytest

from harness import gpu
from harness.programs import ROOT, wait_for
from harness.project import Project
from harness.runs import Run, add_host, compile_programs

SOURCES = ROOT / "tests/programs"
CELLS, STEPS = 2**27, 6000


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled")
    compile_programs(folder, fourier=["-lcufft"], sorting=[], counting=[])
    return folder


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Its agent watches the GPU, so it must tell a program's processes from the owner's."""
    project = Project(tmp_path_factory.mktemp("runs") / "lab")
    project.server.start()
    project.ada = add_host(project, "ada", "programs", always=False, settle_seconds=0)
    yield project
    assert not project.close()


@pytest.mark.parametrize(
    "name, known", [("fourier", "peak 1234 "), ("sorting", f"1000 {2**22 - 1} ")]
)
@pytest.mark.parametrize("is_source", [False, True], ids=["executable", "source"])
def test_a_run_prints_what_the_program_prints_here(lab, compiled, tmp_path, name, known, is_source):
    here = subprocess.check_output([compiled / name], text=True)
    program = SOURCES / f"{name}.cu" if is_source else compiled / name
    there = Run(lab, tmp_path, program, "ada").end(seconds=300)
    assert known in here and there.stdout == here
    assert "started again" not in there.stderr


def test_an_exclusive_run_is_not_taken_for_another_program(lab, compiled, tmp_path):
    done = Run(lab, tmp_path, compiled / "counting", "ada", "--exclusive", args=[CELLS, 1000]).end()
    assert done.stdout.endswith(f"sum {CELLS * (CELLS - 1) // 2 + CELLS * 1000 * 1001 // 2}\n")
    assert "started again" not in done.stderr


def test_a_paused_run_holds_no_gpu_memory_and_ends_with_the_right_answer(lab, compiled, tmp_path):
    before_mib = gpu.used_mib()
    going = Run(lab, tmp_path, compiled / "counting", "ada", args=[CELLS, STEPS])
    try:
        wait_for(lambda: gpu.used_mib() > before_mib + 1024, "the program to fill the GPU")
        lab.ada.command_line("pause")
        going.await_text("is paused")
        assert gpu.used_mib() < before_mib + 64
    finally:
        lab.ada.command_line("resume")
        going.end(seconds=300)
    total = CELLS * (CELLS - 1) // 2 + CELLS * STEPS * (STEPS + 1) // 2
    steps = "".join(f"step {step}\n" for step in range(0, STEPS + 1, 100))
    assert going.stdout == f"{steps}sum {total}\n"
    assert "goes on" in going.stderr and "started again" not in going.stderr
