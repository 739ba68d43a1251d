"""`lull-agent run` as a cluster's job."""

import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from harness import work
from harness.exchanges import Recorder
from harness.jobs import Job, account_link
from harness.programs import ROOT, process_arguments, process_fields, run, wait_for
from harness.project import Project
from harness.runs import Run

CPU = ["--allow", "cpu", "--cpu", "1"]
ENDLESS = {"rounds": 100000, "spins": 1, "blocks": 1}  # minutes, at 4 ms a launch


def count(project, table):
    return project.sql(f"SELECT count(*) FROM {table}")[0][0]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("cluster") / "science")
    project.server.start()
    project.link = account_link(project, "lab")
    yield project
    assert not project.close()


def test_jobs_that_start_at_once_are_hosts_of_one_account(shared, bundles):
    shared.publish(bundles("collatz"))
    shared.submit("collatz", "--set", "count=99", "--sweep", "start=1..12:1", "--quorum", "1")
    (secret := shared.home / "secret").write_text(shared.link + "\r\n")
    accounts = count(shared, "account")
    jobs = [
        Job(shared, link, *CPU, "--exit-without-work", "1s").start(wait=False)
        for link in (shared.link, shared.link, secret)
    ]
    for job in jobs:
        log = job.finish()
        assert "There has been no work for" in log and "as lab" in log
    assert len({job.host() for job in jobs}) == 3 and count(shared, "account") == accounts
    assert len(shared.results()) == 12
    assert not Path(os.environ["XDG_DATA_HOME"], "lull").exists()


def test_a_wrong_link_or_flag_adds_no_host(shared):
    before = count(shared, "host"), count(shared, "account")
    invitation = shared.link_with(shared.issue("invite")["token"])
    for link, flags, status, said in (
        (shared.admin_link, [], 1, "LULL_LINK: that is the project's admin link"),
        (shared.join_link, [], 1, "a job takes an account's link"),
        (invitation, [], 1, "a job takes an account's link"),
        (shared.link[:-9], [], 1, "LULL_LINK: "),
        ("/no/such/folder" * 3 + "/lull.link", [], 1, 'lull.link" is neither a link'),
        (shared.admin_link.partition("://")[2], [], 1, "neither a link"),
        ("", ["--allow", "cpu"], 2, "--allow is for a job"),
        (shared.link, ["--allow", "gpu"], 2, "takes cpu or none"),
        (shared.link, ["--set", "gpu_percnt=5"], 2, "gpu_percent"),
        (shared.link, ["--set", "gpu_percent"], 2, "KEY=VALUE"),
        (shared.link, ["--time-limit", "60"], 2, "--time-limit: "),
    ):
        log = Job(shared, link, *flags).run(status)
        assert said in log and shared.token not in log
    assert (count(shared, "host"), count(shared, "account")) == before


def test_a_researchers_login_leaves_their_own_agent_as_it_was(shared):
    agent = shared.add_agent(start=False)
    agent.env["LULL_LINK"] = shared.admin_link
    assert "This job" not in agent.start().log()
    assert not agent.stop()


def test_a_job_that_could_not_compute_fails(shared):
    log = Job(shared, shared.link, "--exit-without-work", "0.1s").run(status=1)
    assert "there is no device to compute on" in log
    full = "--set=disk_free_megabytes=100000000"
    log = Job(shared, shared.link, *CPU, full, "--exit-without-work=0.1s").run(status=1)
    assert "there is no device to compute on: the disk is full" in log


def test_a_job_that_sat_out_its_time_limit_with_no_device_fails(shared):
    assert "no device to compute on" in Job(shared, shared.link, "--time-limit=3s").run(status=1)
    assert "The time limit is near" in Job(shared, shared.link, *CPU, "--time-limit=3s").run()


def test_a_pool_gives_each_running_job_a_host_and_keeps_them(shared, tmp_path):
    def start(*flags, link=shared.link):
        return Job(shared, link, "--pool", tmp_path, *flags).start()

    first, second = start(*CPU, "--set", "gpu_percent=7"), start()
    assert first.host() != second.host()
    run("lull-agent", "--dir", first.folder(), "pause")
    assert not first.stop()
    other = start(link=account_link(shared, "other"))
    assert "as other" in other.log()
    third = start()
    assert third.host() == first.host()
    folder = Path(third.folder())
    assert not (folder / "pauses.json").exists()
    assert "the CPU is not allowed" in run("lull-agent", "--dir", folder, "status").stdout
    assert "gpu_percent = 100" in run("lull-agent", "--dir", folder, "set").stdout
    assert not any(job.stop() for job in (second, third, other))

    (folder / "agent.conf").write_text(later := "format = 1000\n")
    log = Job(shared, shared.link, "--pool", tmp_path, "--time-limit=1s").run(status=1)
    assert "1000" in log and (folder / "agent.conf").read_text() == later

    (folder / "agent.conf").write_text(own := "gpu_percent = 7\n")
    next(folder.glob("projects/*/project.json")).write_text('{"format": 1000}')
    log = Job(shared, shared.link, "--pool", tmp_path, "--time-limit=1s").run(status=1)
    assert "1000" in log and (folder / "agent.conf").read_text() == own


def test_a_job_waits_its_turn_to_join_and_can_be_stopped_meanwhile(make_project):
    project = make_project(account_hosts_per_hour=2)
    link = account_link(project, "lab")
    for _ in range(2):
        assert not Job(project, link).start().stop()
    assert Job(project, link, "--time-limit", "1m").run(status=1).count("try again") == 1
    job = Job(project, link).start(wait=False)
    wait_for(lambda: "Trying again in" in job.log(), "the job to wait")
    job.process.terminate()
    assert "before having joined" in job.finish() and count(project, "host") == 2


def test_a_server_that_never_answers_does_not_outlast_the_time_limit(shared):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        link = shared.link.replace(f":{shared.port}/", f":{silent.getsockname()[1]}/")
        log = Job(shared, link, "--time-limit=0.2s").run(status=1)
    assert "has not answered within the time limit" in log


def test_a_job_that_starts_while_the_server_is_down_joins_when_it_is_back(project):
    link = account_link(project, "lab")
    assert not project.server.stop()
    assert f"127.0.0.1:{project.port}" in Job(project, link, "--time-limit=1s").run(status=1)
    job, stopped = (Job(project, link).start(wait=False) for _ in range(2))
    wait_for(lambda: all("Cannot join yet" in one.log() for one in (job, stopped)), "both to wait")
    stopped.process.terminate()
    assert "before having joined" in stopped.finish()
    project.server.start()
    wait_for(lambda: "Working for" in job.log(), "the job to join")
    assert count(project, "host") == 1


def start_while_down(project, link, *flags):
    assert not project.server.stop()
    job = Job(project, link, *flags).start(wait=False)
    wait_for(lambda: "Cannot join yet" in job.log(), "the job to wait")
    return job


def test_an_outage_does_not_shorten_a_jobs_wait_for_its_turn(make_project):
    project = make_project(account_hosts_per_hour=2)
    job = start_while_down(project, link := account_link(project, "lab"))
    job.process.send_signal(signal.SIGSTOP)
    project.server.start()
    for _ in range(2):
        assert not Job(project, link).start().stop()
    job.process.send_signal(signal.SIGCONT)
    wait_for(lambda: "again in" in job.log(), "the job to be refused")
    assert "Trying again in" in job.log()


def test_a_job_that_waits_to_join_takes_orders(project):
    job = start_while_down(project, account_link(project, "lab"), *CPU)
    (folder,) = job.scratch.iterdir()

    def agent(*words):
        return run("lull-agent", "--dir", folder, *words).stdout

    assert str(folder) in job.log() and "is waiting to join" in agent("status")
    agent("pause")
    agent("set", "gpu_percent", "7")
    project.server.start()
    wait_for(lambda: "Working for" in job.log(), "the job to join")
    wait_for(lambda: "lull-agent resume" in agent("status"), "the pause to hold")
    assert "gpu_percent = 7" in agent("set")


@pytest.mark.parametrize("has_joined", [True, False])
def test_a_job_that_waits_to_join_undoes_no_command(project, tmp_path, has_joined):
    link, folder = account_link(project, "lab"), ["--dir", tmp_path / "kept"]
    if has_joined:
        assert not Job(project, link, *folder, *CPU).start().stop()
        assert f'"lull-agent --dir {folder[1]} run"' in run("lull-agent", *folder, "status").stdout
    job = start_while_down(project, link, *folder, "--allow=cpu,programs")
    job.process.send_signal(signal.SIGSTOP)
    project.server.start()
    with ThreadPoolExecutor() as pool:
        leaving = pool.submit(run, "lull-agent", *folder, "leave", project.home.name, status=1)
        said = run("lull-agent", *folder, "join", link, "--allow=none", "--share=7").stderr
    assert "is not answering" in said and "is not answering" in leaving.result().stderr
    job.process.send_signal(signal.SIGCONT)
    wait_for(lambda: "Working for" in job.log(), "the job to join")
    shown = run("lull-agent", *folder, "status").stdout
    assert shown.count("share of") == 1 and "share of 7; the CPU is not allowed" in shown
    assert "Programs are allowed" not in shown


def start_on_gpus(project, standin, *args, **env):
    flags = ["--set", "accept_weak_confinement=yes", *args]
    return Job(project, account_link(project, "lab"), *flags, env={**standin.env, **env}).start()


@pytest.mark.parametrize("trouble", ["broken", "hanging"])
def test_a_job_whose_gpu_never_worked_fails_at_its_time_limit(project, standin, trouble):
    standin.add_gpu(broken=trouble == "broken")
    standin.state = "hanging" if trouble == "hanging" else "working"
    project.publish(standin.bundle("chain"))
    work.submit(project, "chain")
    assert "no device to compute" in start_on_gpus(project, standin, "--time-limit=4s").finish(1)


@pytest.mark.parametrize("form", ["index", "UUIDs", "empty"])
def test_a_job_keeps_to_its_gpus(project, standin, form):
    gpus = [standin.add_gpu(launch_us=4000) for _ in range(3)]
    ours, value = {
        "index": (gpus[1:2], "1"),
        "UUIDs": (gpus[::2], f"{gpus[2].uuid},{gpus[0].uuid[:12]}"),
        "empty": ([], ""),
    }[form]
    project.publish(standin.bundle("chain"))
    values = {"rounds": ENDLESS["rounds"], "blocks": 1}
    work.submit(project, "chain", "--sweep", "spins=1..8:1", **values)
    flags = [] if ours else ["--exit-without-work=0.1s"]
    job = start_on_gpus(project, standin, *flags, CUDA_VISIBLE_DEVICES=value)

    def watched():
        lines = [process_arguments(pid) for pid in job.children()]
        return {line[2] for line in lines if line[1:2] == ["watch"]}

    if ours:
        wait_for(lambda: all(gpu.launches for gpu in ours), "work on each of the job's GPUs")
        wait_for(lambda: watched() == {gpu.uuid for gpu in ours}, "just those to be watched")
        job.process.terminate()
    job.finish(0 if ours else 1)
    assert [gpu.uuid for gpu in gpus if gpu.launches] == [gpu.uuid for gpu in ours]


@pytest.mark.parametrize("ending", ["time limit", "every process", "process 1"])
def test_at_its_end_a_job_hands_back_what_it_has_begun(project, standin, ending):
    gpu = standin.add_gpu(launch_us=4000)
    project.publish(standin.bundle("chain"))
    work.submit(project, "chain", **ENDLESS)
    flags = ["--set", "accept_weak_confinement=yes", "--set", "disk_checkpoint_seconds=1"]
    flags += ["--time-limit", "3s"] * (ending == "time limit")
    job = Job(project, account_link(project, "lab"), *flags, env=standin.env)
    if ending == "process 1":
        job.run_as_process_1()
    job.start()
    if ending != "time limit":
        wait_for(lambda: gpu.busy_seconds > 1.2, "work that a volunteer's agent would keep")
        # Slurm signals all of a job's processes; a container's engine only the first.
        for pid in job.children() + [job.process.pid] * (ending == "every process"):
            os.kill(pid, signal.SIGTERM)
    log = job.finish()
    assert ("The time limit is near" in log) == (ending == "time limit")
    assert set(project.task_states()) <= {"returned"} and project.batch()["last_problem"] is None
    assert not gpu.pids


def test_process_1_reaps_orphans(shared):
    job = Job(shared, shared.link)
    job.run_as_process_1()
    (first,) = job.start().children()
    children = Path(f"/proc/{first}/task/{first}/children")
    agent = set(children.read_text().split())
    leave_orphan = ["nsenter", "-t", str(first), "--pid", "sh", "-c", "sleep 60 &"]
    subprocess.run(leave_orphan, check=True, stdout=subprocess.DEVNULL)
    (orphan,) = set(children.read_text().split()) - agent
    os.kill(int(orphan), signal.SIGKILL)
    wait_for(lambda: not Path(f"/proc/{orphan}").exists(), "the orphan to be reaped")
    assert process_fields(first)
    os.kill(first, signal.SIGTERM)
    job.finish()


def submit_one_with_a_file(project, bundles):
    """Its output is too large to travel in a sync, and so must be uploaded."""
    project.publish(bundles("heat"))
    (plate := project.home / "plate").write_bytes(bytes(4 * 128 * 128))
    work.submit(project, "heat", size=128, start=plate)


def test_a_stopped_job_delivers_the_files_that_it_still_has(project, bundles):
    submit_one_with_a_file(project, bundles)
    slow = ["--set", "upload_kilobytes_per_second=32"]
    job = Job(project, account_link(project, "lab"), *CPU, *slow).start()
    wait_for(lambda: list(job.scratch.glob("*/projects/*/outbox/*.json")), "a report")
    job.process.terminate()
    assert project.task_states() == ["leased"]
    assert "Delivered 1 report" in job.finish()
    assert len(project.results()) == 1


def test_a_job_that_delivers_only_as_it_ends_has_not_failed(project, bundles):
    project.publish(bundles("collatz"))
    work.submit(project, "collatz", start=1, count=99)
    with closing(Recorder(project)) as front:
        passing = front.answer

        def refuse_reports(call, content):
            if b'"outcome"' in content and "The time limit is near" not in job.log():
                return 503, {"Retry-After": 60}, b'{"detail": "closed"}'
            return passing(call, content)

        front.answer = refuse_reports
        job = Job(project, front.link(account_link(project, "lab")), *CPU, "--time-limit=8s")
        log = job.run()
    assert "closed" in log and len(project.results()) == 1


def test_a_revoked_job_is_not_told_to_join_by_hand(project):
    job = Job(project, account_link(project, "lab"), *CPU).start()
    project.lull("token", "revoke", "--account", "lab")
    wait_for(lambda: "no longer accepts this host" in job.log(), "a refusal")
    assert "a link that still works" in job.log() and "lull-agent leave" not in job.log()


def test_a_report_that_goes_with_its_folder_is_handed_back(project, bundles):
    submit_one_with_a_file(project, bundles)
    slow = ["--set=upload_kilobytes_per_second=1", "--time-limit=2s"]
    log = Job(project, account_link(project, "lab"), *CPU, *slow).run()
    assert set(project.task_states()) <= {"returned"}, log


def test_a_program_that_the_scheduler_cuts_short_gives_no_result(project, tmp_path):
    job = Job(project, account_link(project, "lab"), "--allow=cpu,programs", "--cpu=1").start()
    wait_for(lambda: count(project, "device"), "the job to offer its device")
    if "no program will run" in job.log():
        pytest.skip(job.log().partition("no program will run: ")[2])
    script = "trap 'exit 0' TERM; echo begun; while :; do :; done"
    started = Run(project, tmp_path, Path("/bin/sh").resolve(), "lab", args=["-c", script])
    try:
        wait_for(lambda: "begun" in started.paths[0].read_text(), "the program to begin")
        (program,) = job.children()
        while below := Path(f"/proc/{program}/task/{program}/children").read_text().split():
            program = int(below[0])
        job.process.send_signal(signal.SIGSTOP)  # so that the program is sure to end first
        os.kill(program, signal.SIGTERM)
        wait_for(lambda: not process_fields(program), "the program to end")
        job.process.terminate()
        job.process.send_signal(signal.SIGCONT)
        assert "Delivered 0 reports" in job.finish() and project.task_states() == ["returned"]
    finally:
        started.process.kill()
        started.process.wait()


def test_near_its_limit_a_job_takes_no_more(project, standin):
    standin.add_gpu(launch_us=4000)
    project.publish(standin.bundle("chain"))
    work.submit(project, "chain", "--sweep", "spins=1..40:1", rounds=125, blocks=1)
    flags = ["--time-limit=6s", "--exit-without-work=1s", "--set=max_streams=1"]
    log = start_on_gpus(project, standin, *flags).finish()
    states = project.task_states()
    assert states.count("agreed") < 40, log
    # With no limit in mind it would end with all that the server allows it: 4 tasks or more.
    assert len(states) - states.count("agreed") <= 3, log


@pytest.mark.parametrize(
    "left, limit",
    [("1-02:03:04", "93784"), ("2:00:09", "7209"), ("08:09", "489"), ("UNLIMITED", "")],
)
def test_the_slurm_script_passes_on_the_time_that_is_left(tmp_path, left, limit):
    for name, line in (
        ("squeue", f"echo 8 0:01; echo 7 {left}"),
        ("lull-agent", 'printf "%s\\n" "${CUDA_VISIBLE_DEVICES-unset}" "$@"'),
    ):
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"}
    script = ["sh", ROOT / "packaging/cluster/lull.sbatch", "my link", "--cpu", "2"]
    words = subprocess.check_output(script, env=env, text=True).splitlines()
    assert words == [
        *["", "run", "--always", "--link", "my link"],
        *[f"--time-limit={limit}s"] * bool(limit),
        *["--exit-without-work", "2m", "--cpu", "2"],
    ]
    own = ["--time-limit", "1h", "--exit-without-work=5m"]
    words = subprocess.check_output(script + own, env=env, text=True).splitlines()
    assert words[5:] == ["--cpu", "2", *own]
