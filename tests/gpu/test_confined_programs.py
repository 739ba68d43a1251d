"""CUDA programs under confinement, on a real GPU. With -s, these print what they measure."""

import re
import shutil
import statistics
import subprocess
import time
from pathlib import Path

import pytest

from harness import gpu
from harness.confined import MIB, site_for
from harness.programs import ROOT, wait_for

GIB = 1024 * MIB
BUILDS = {
    "fourier": ["fourier.cu", "-arch=native", "-lcufft"],
    "sorting": ["sorting.cu", "-arch=native"],
    "counting": ["counting.cu", "-arch=native"],
    "from_ptx": ["counting.cu", "-gencode=arch=compute_75,code=compute_75"],
}
CELLS, STEPS = 2**27, 3000


def ask_driver(query):
    command = ["nvidia-smi", "--id=0", "--format=csv,noheader,nounits", query]
    return subprocess.check_output(command, text=True).split()


def gpu_processes():
    return {int(pid) for pid in ask_driver("--query-compute-apps=pid")}


def counted(cells, steps):
    return f"sum {cells * (cells - 1) // 2 + cells * steps * (steps + 1) // 2}\n".encode()


@pytest.fixture(scope="module", params=["user", "root"])
def site(request):
    yield from site_for(request.param)


@pytest.fixture(scope="module")
def job():
    device = ask_driver("--query-gpu=uuid")[0]
    return {"device": device, "memory_bytes": GIB, "pause_bytes": 8 * GIB}


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("these programs are compiled here, which needs nvcc")
    folder = tmp_path_factory.mktemp("programs")
    builds = [
        subprocess.Popen(["nvcc", *words, "-o", folder / name], cwd=ROOT / "tests/programs")
        for name, words in BUILDS.items()
    ]
    assert [build.wait() for build in builds] == [0] * len(builds)
    return folder


@pytest.fixture(scope="module")
def programs(site, compiled):
    return {name: site.write(name, (compiled / name).read_bytes(), 0o755) for name in BUILDS}


def toolkit_libraries(executable):
    listed = subprocess.check_output(["ldd", executable], text=True)
    found = re.findall(r"(lib(?:cu|nv)\S+) => (/\S+)", listed)
    return {f"lib/{name}": Path(path).resolve() for name, path in found}


@pytest.mark.parametrize(
    "name, arguments, known",
    [
        ("fourier", [], "peak 1234 "),
        ("sorting", [], f"1000 {2**22 - 1} {2**21 * (2**22 - 1)}\n"),
        ("from_ptx", [1000, 10], counted(1000, 10).decode()),
    ],
    ids=["cufft", "thrust", "ptx"],
)
def test_a_program_prints_what_it_prints_unconfined(site, job, programs, name, arguments, known):
    status, printed = site.unconfined(programs[name], *arguments)
    run = site.run(programs[name], *arguments, files=toolkit_libraries(programs[name]), **job)

    assert status == 0 and known in printed
    assert (run.status, run.stdout.decode(), run.stderr) == (0, printed, b""), run.message


def test_a_program_has_one_gpu_and_the_cpu_device_has_none(site, job, programs):
    nodes = site.run("/bin/sh", "-c", "ls /dev | grep nvidia", **job).stdout.decode()
    assert re.fullmatch(r"nvidia-uvm\nnvidia\d+\nnvidiactl\n", nodes)
    run = site.run(programs["counting"], 1000, 10)
    assert run.status == 1 and b"failed: " in run.stderr


def test_a_paused_program_holds_no_gpu_memory_and_finishes_right(site, job, programs):
    others, used_mib = gpu_processes(), gpu.used_mib()
    run = site.start(programs["counting"], CELLS, STEPS, terminal=True, **job)

    for step in (100, 1000):
        run.await_printed(b"step %d\n" % step)
        began = time.monotonic()
        run.order("pause")
        run.expect("paused")
        left = time.monotonic()
        assert gpu_processes() == others and gpu.used_mib() <= used_mib + 8
        assert b"sum" not in run.stdout
        asked = time.monotonic()
        run.order("resume")
        run.expect("resumed")
        print(f"1 GiB: off the GPU in {left - began:.2f} s, back in {time.monotonic() - asked:.2f}")
    assert run.finish().status == 0, run.message
    assert run.stdout.endswith(counted(CELLS, STEPS))


def test_a_pause_with_no_room_loses_the_program(site, job, programs):
    cramped = {**job, "pause_bytes": 0}
    run = site.start(programs["counting"], 2 * CELLS, 10**5, terminal=True, **cramped)
    run.await_printed(b"step 100\n").order("pause")
    assert run.finish().how == "lost" and "that takes more than 1" in run.message


def test_the_agent_knows_a_programs_process_and_can_free_the_gpu_at_once(site, job, programs):
    others, used_mib = gpu_processes(), gpu.used_mib()
    with site.popen(programs["counting"], 1000, 10**7, stdout=subprocess.DEVNULL) as owner:
        try:
            (owners,) = wait_for(lambda: gpu_processes() - others, "the owner's program")
            # Under a shell, so that it is not the first process.
            script = f"/app/counting {CELLS} 100000; true"
            files = {"counting": programs["counting"]}
            run = site.start("/bin/sh", "-c", script, files=files, terminal=True, **job)
            run.await_printed(b"step 0\n")
            (ours,) = gpu_processes() - others - {owners}
            assert run.order(f"has {ours}") and not run.order(f"has {owners}")
        finally:
            owner.kill()
    assert gpu.used_mib() >= used_mib + 1024
    began = time.monotonic()
    run.order("stop")
    print(f"killed in {time.monotonic() - began:.3f} s")
    assert gpu_processes() == others and gpu.used_mib() <= used_mib + 8


def test_confinement_adds_little_to_a_small_program(site, job, programs):
    def seconds(action):
        began = time.monotonic()
        assert action() == 0
        return time.monotonic() - began

    small = programs["counting"], 1000, 10
    pairs = [
        (
            seconds(lambda: site.unconfined(*small)[0]),
            seconds(lambda: site.run(*small, **job).status),
        )
        for _ in range(5)
    ]
    bare, confined = map(statistics.median, zip(*pairs))
    print(f"a small program: {bare:.3f} s unconfined, {confined:.3f} s confined")
    assert confined - bare < 0.5
