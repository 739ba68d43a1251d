"""A cluster's job on a real GPU."""

import os
import signal

import pytest

from harness import gpu, reference
from harness.jobs import Job, account_link
from harness.programs import ROOT, settings_flags, wait_for

ENDLESS = {"size": 4096, "sweeps": 10**9}


@pytest.fixture(scope="module", autouse=True)
def device():
    return gpu.find_gpu()


def make_job(project, visible, *flags):
    return Job(project, account_link(project, "lab"), *flags, env={"CUDA_VISIBLE_DEVICES": visible})


def submit(project, app, **values):
    project.publish(gpu.bundle(app))
    project.submit(app, "--quorum=1", *settings_flags(values))


@pytest.mark.parametrize("form", ["index", "UUID"])
def test_a_job_computes_on_the_gpu_that_it_is_given(project, device, form):
    submit(project, "collatz", count=1000)
    visible = "0" if form == "index" else device["id"]
    make_job(project, visible, "--exit-without-work=1s").run()
    assert [row["result"] for row in project.results()] == [reference.collatz(1, 1000)]
    assert project.sql("SELECT uuid FROM task JOIN device ON device.id = device_id") == [
        (device["id"],)
    ]


@pytest.mark.parametrize("visible", ["", "99", "GPU-00000000"])
def test_a_job_leaves_alone_a_gpu_that_it_is_not_given(project, visible):
    submit(project, "collatz", count=1000)
    log = make_job(project, visible, "--exit-without-work=1s").run(status=1)
    assert "no device to compute on" in log and project.task_states() == []


@pytest.mark.parametrize("ending", ["time limit", "every process", "process 1"])
def test_at_its_end_a_job_hands_back_its_task_and_frees_the_gpu(project, ending):
    before_mib = gpu.used_mib()
    submit(project, "ising", **ENDLESS)
    job = make_job(project, "0", *["--time-limit=6s"] * (ending == "time limit"))
    if ending == "process 1":
        job.run_as_process_1()
    job.start()
    wait_for(lambda: job.progress() > 0, "the task to be under way")
    assert gpu.used_mib() > before_mib + 64
    if ending != "time limit":
        for pid in job.children() + [job.process.pid] * (ending == "every process"):
            os.kill(pid, signal.SIGTERM)
    job.finish()
    assert set(project.task_states()) == {"returned"} and project.batch()["last_problem"] is None
    assert gpu.used_mib() < before_mib + 64


def test_the_slurm_script_computes(project, tmp_path):
    """With no Slurm: its variables are set here, and squeue is played."""
    submit(project, "collatz", count=1000)
    (tmp_path / "squeue").write_text("#!/bin/sh\necho 7 15:00\n")
    (tmp_path / "squeue").chmod(0o755)
    (link := tmp_path / "lull.link").write_text(account_link(project, "lab"))
    job = make_job(project, "0")
    job.env.update(LULL_AGENT=job.command[0], LULL_LINK="", SLURM_JOB_ID="7")
    job.env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    job.command = ["sh", ROOT / "packaging/cluster/lull.sbatch", link, "--exit-without-work=1s"]
    job.run()
    assert [row["result"] for row in project.results()] == [reference.collatz(1, 1000)]
