"""The real agent as a guest on GPUs, which the stand-in driver plays."""

import time

import pytest

from harness import reference, work
from harness.programs import wait_for
from harness.standin import GIB, MIB

# Minutes of work at LAUNCH_US, and a moment's once launch_us is 0.
LONG = {"rounds": 15000, "spins": 1, "blocks": 1}
LAUNCH_US = 4000
STRANGER = 5000000  # above any real process's id


def start(standin, project, *args, always=False, values=LONG, **settings):
    project.publish(standin.bundle("chain"))
    work.submit(project, "chain", *args, **values)
    settings = {"idle_seconds": 0, "settle_seconds": 0, **settings}
    return standin.add_agent(project, always=always, **settings)


def await_saved_work(agent):
    """Leaves the agent paused, with a task that has a checkpoint. A slow runner saves none."""

    def attempt():
        agent.ask(command="resume")
        work.await_pulses(agent)
        return work.pause(agent)

    return wait_for(attempt, "a checkpoint")[0]


def finish_from_checkpoint(project, bundles, agent, gpu, release, values=LONG):
    """For a task that is held up until `release`: it goes on, and comes out right."""
    before = gpu.launches
    gpu.launch_us = 0
    release()
    assert [row["result"] for row in project.results()] == [
        work.undisturbed(bundles("chain"), **values)
    ]
    assert gpu.launches - before < 2 * values["rounds"]
    assert len(project.task_states()) == 1
    wait_for(lambda: not agent.files("checkpoints"), "the checkpoint to be removed")


def assert_undisturbed(agent, gpu):
    work.await_state(agent, "computing", gpu)
    runner = gpu.pids
    work.await_pulses(agent, 4, gpu)
    assert gpu.pids == runner


def test_a_paused_agent_holds_no_context_and_no_watcher(standin, project, bundles):
    gpu = standin.add_gpu(launch_us=LAUNCH_US)
    agent = start(standin, project)
    work.await_state(agent, "computing")
    assert gpu.pids == agent.runners() and len(agent.runners("watch")) == 1
    await_saved_work(agent)
    assert (gpu.pids, gpu.allocated) == ([], 0)
    wait_for(lambda: not agent.children(), "the watcher to go")
    finish_from_checkpoint(project, bundles, agent, gpu, lambda: agent.ask(command="resume"))


@pytest.mark.parametrize("ballast", [1000, 17 * MIB], ids=["small", "through a spare copy"])
def test_a_new_program_gets_the_gpu_and_the_work_goes_on_later(standin, project, bundles, ballast):
    gpu, values = standin.add_gpu(launch_us=LAUNCH_US), {**LONG, "ballast": ballast}
    agent = start(standin, project, values=values)
    wait_for(lambda: work.has_checkpoint_in_memory(agent), "a checkpoint in passing")
    assert (gpu.allocated > 32 * MIB) == (ballast > 16 * MIB)

    gpu.launch_us = 10**9  # so that only a kill frees the GPU
    other = gpu.add_process(STRANGER, memory=GIB)
    wait_for(lambda: not gpu.pids, "the runner to be killed")
    wait_for(lambda: f"process {STRANGER}" in agent.log(), "the reason to be logged")
    other.sm = 90
    assert work.await_state(agent, "paused", reason="90%")["tasks_saved"]
    finish_from_checkpoint(project, bundles, agent, gpu, other.end, values)


def test_load_counts_as_use_but_being_there_does_not(standin, project):
    gpu = standin.add_gpu(launch_us=LAUNCH_US)
    desktop = gpu.add_process(STRANGER, graphics=True, memory=200 * MIB, sm=2)
    gpu.add_process(STRANGER + 1, memory=GIB)
    agent = start(standin, project)
    assert_undisturbed(agent, gpu)
    for load, reason in {"sm": "60% of the GPU", "encoder": "video", "decoder": "video"}.items():
        desktop.set(**{load: 60})
        work.await_state(agent, "paused", reason=reason)
        assert not gpu.pids
        desktop.set(**{load: 0})
        work.await_state(agent, "computing")


def test_in_a_container_our_runner_is_no_stranger_but_a_stranger_is(standin, project):
    standin.pid_offset = 2 * STRANGER
    gpu = standin.add_gpu(launch_us=LAUNCH_US)
    agent = start(standin, project)
    assert_undisturbed(agent, gpu)
    work.pause(agent)
    agent.ask(command="resume")
    assert_undisturbed(agent, gpu)
    assert "another program" not in agent.log() and "other programs" not in agent.log()

    [runner] = gpu.pids
    gpu.add_process(STRANGER, memory=GIB)
    wait_for(lambda: runner not in gpu.pids, "the runner to be killed")
    wait_for(lambda: f"process {STRANGER}" in agent.log(), "the reason to be logged")


def test_a_gpu_is_left_alone_while_nvml_is_missing_or_hangs(standin, project):
    gpu = standin.add_gpu(launch_us=LAUNCH_US)
    standin.nvml_missing = True
    agent = start(standin, project)
    seen = work.await_state(agent, "paused", reason="NVML is not installed")
    assert "set watch_gpu no" in seen["reason"] and seen["sources"]["gpu_use"]["needs_fixing"]
    assert gpu.launches == 0
    agent.set(watch_gpu="no")
    work.await_state(agent, "computing")

    standin.nvml_missing = False
    agent.set(watch_gpu="yes")
    wait_for(lambda: "using 0%" in str(work.device(agent)["sources"]), "NVML to be watched")
    work.await_state(agent, "computing")
    standin.state = "hanging"
    seen = work.await_state(agent, "paused", reason="NVML has not answered")
    assert "set watch_gpu no" in seen["reason"] and not gpu.pids
    assert agent.stop() is None


def test_each_gpu_is_left_paused_and_limited_by_itself_in_any_order(standin, project):
    first, second = (standin.add_gpu(launch_us=LAUNCH_US) for _ in range(2))
    agent = start(standin, project, "--sweep", "seed=1,2,3,4,5,6", max_streams=1)
    for gpu in (first, second):
        work.await_state(agent, "computing", gpu)
    runner = second.pids
    game = first.add_process(STRANGER, graphics=True, sm=80)
    work.await_state(agent, "paused", first, "80%")
    work.await_pulses(agent, gpu=second)
    assert (first.pids, second.pids) == ([], runner)
    game.end()
    work.await_state(agent, "computing", first)

    agent.command_line("pause", "--device", 1)
    work.await_state(agent, "paused", second)
    work.await_pulses(agent, gpu=first)
    assert first.pids and not second.pids
    agent.set("--device", 0, gpu_percent=30, gpu_memory_megabytes=1024)

    def check_limits():
        seen = [work.device(agent, gpu) for gpu in (first, second)]
        assert [one["percent"] for one in seen] == [30, 100]
        assert seen[0]["memory_offered"] == GIB < seen[1]["memory_offered"]

    check_limits()
    standin.gpus = [second, first]
    launches = second.launches
    agent.ask(command="pause", device=first.uuid)
    work.await_state(agent, "paused", first)
    agent.ask(command="resume", device=first.uuid)
    work.await_pulses(agent, gpu=first)
    assert agent.stop() is None
    agent.start()
    work.await_pulses(agent, gpu=first)
    assert first.pids and second.launches == launches
    check_limits()


def await_share(gpu, condition, what):
    """Waits for a span of 0.6 s in which the share of the time at work meets the condition."""

    def look():
        began, busy = time.monotonic(), gpu.busy_seconds
        time.sleep(0.6)
        return condition((gpu.busy_seconds - busy) / (time.monotonic() - began))

    wait_for(look, what)


def test_limits_on_share_heat_and_power_make_a_gpu_rest(standin, project):
    limits = [{"gpu_percent": 25}, {"max_gpu_celsius": 50}, {"max_gpu_watts": 80}]
    gpus = [standin.add_gpu(launch_us=LAUNCH_US, celsius_slope=19, watts_slope=200) for _ in limits]
    agent = start(standin, project, "--sweep", "seed=1,2,3,4,5,6,7,8,9", max_streams=1)
    for gpu in gpus:
        work.await_state(agent, "computing", gpu)
    await_share(gpus[0], lambda share: share > 0.55, "full speed")
    for gpu, limit in zip(gpus, limits):
        assert work.device(agent, gpu)["percent"] == 100
        agent.set("--device", gpu.uuid, **limit)
    for gpu, most in zip(gpus, (0.3, 0.55, 0.35)):
        wait_for(lambda: work.device(agent, gpu)["percent"] < 100, "a smaller share")
        await_share(gpu, lambda share: 0 < share <= most, "the GPU to rest")

    gpus[1].celsius = 90
    work.await_state(agent, "paused", gpus[1], "too hot")
    gpus[1].celsius = 30
    work.await_state(agent, "computing", gpus[1])


def test_only_memory_that_is_free_and_allowed_is_offered(standin, project):
    gpu = standin.add_gpu(memory=2 * GIB)
    other = gpu.add_process(STRANGER, memory=GIB)
    project.publish(standin.bundle("chain"))
    agent = standin.add_agent(project, always=False, idle_seconds=0, gpu_memory_megabytes=8)
    work.await_state(agent, "waiting for work")
    assert work.device(agent)["memory_offered"] == 8 * MIB
    work.submit(project, "chain", ballast=16 * MIB)
    work.submit(project, "chain", name="small")
    project.results("small")
    assert len(project.task_states()) == 1

    agent.set(gpu_memory_megabytes=0)
    assert work.device(agent)["memory_offered"] == 2 * GIB - other.memory - 768 * MIB
    project.results()


def test_the_driver_may_come_late_and_go_away_for_a_while(standin, project, bundles):
    gpu = standin.add_gpu(launch_us=LAUNCH_US)
    standin.state = "absent"
    agent = start(standin, project)
    assert "no GPU to use" in agent.ask(command="status")["summary"]
    standin.state = "working"
    await_saved_work(agent)
    agent.ask(command="resume")
    work.await_state(agent, "computing")

    standin.state = "absent"
    wait_for(lambda: agent.ask(command="status")["no_gpu"], "the driver to be missed")
    assert work.await_state(agent, "paused")["tasks_saved"]
    finish_from_checkpoint(project, bundles, agent, gpu, lambda: standin.set(state="working"))


def test_a_hanging_driver_holds_up_neither_status_nor_the_cpu_nor_stopping(
    standin, project, bundles
):
    standin.add_gpu()
    standin.state = "hanging"
    project.publish(bundles("chain"))
    work.submit(project, "chain")
    agent = project.add_agent(start=False)
    del agent.env["CUDA_VISIBLE_DEVICES"]
    agent.env.update(standin.env)
    agent.start()
    assert reference.as_integers(project.results()[0]["result"]) == reference.chain()
    assert [device["kind"] for device in agent.status()["devices"]] == ["cpu"]
    wait_for(lambda: agent.runners("list"), "a look that hangs")
    assert agent.stop() is None


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_pause_that_comes_while_the_agent_waits_for_the_driver_holds(
    standin, project, is_stopped
):
    standin.add_gpu()
    standin.state = "hanging"
    agent = project.add_agent(start=False)
    del agent.env["CUDA_VISIBLE_DEVICES"]
    agent.env.update(standin.env)
    agent.start(wait=False)
    wait_for(lambda: agent.runners("list"), "a look that hangs")
    if is_stopped:
        agent.process.terminate()
    agent.command_line("pause")
    if is_stopped:
        assert agent.stop() is None
        standin.state = "working"
        agent.start()
    work.await_state(agent, "paused", reason="lull-agent resume")


def test_after_sleep_the_gpu_tests_itself_and_the_unit_is_not_blamed(standin, project, bundles):
    gpu = standin.add_gpu(launch_us=LAUNCH_US)
    agent = start(standin, project)
    await_saved_work(agent)
    agent.ask(command="resume")
    work.await_pulses(agent)
    tests = gpu.self_tests
    standin.sleep()
    wait_for(lambda: gpu.self_tests > tests, "a self-test")
    work.await_pulses(agent)
    work.pause(agent)
    finish_from_checkpoint(project, bundles, agent, gpu, lambda: agent.ask(command="resume"))


def test_a_gpu_that_keeps_breaking_says_why_and_costs_the_unit_nothing(standin, project, bundles):
    gpu = standin.add_gpu(launch_us=LAUNCH_US)
    agent = start(standin, project)
    await_saved_work(agent)
    agent.ask(command="resume")
    for _ in range(3):
        gpu.broken = False
        work.await_state(agent, "computing")
        gpu.broken = True
        seen = work.await_state(agent, "paused", reason="failed its self-test")
        assert seen["sources"]["health"]["needs_fixing"] and seen["tasks_saved"]
    finish_from_checkpoint(project, bundles, agent, gpu, lambda: gpu.set(broken=False))


SMALL = {"rounds": 20, "spins": 1, "blocks": 1}


def start_small(standin, project, count, **settings):
    seeds = "seed=" + ",".join(map(str, range(1, count + 1)))
    return start(standin, project, "--sweep", seeds, always=True, values=SMALL, **settings)


def assert_small_results(project, count):
    assert [reference.as_integers(row["result"]) for row in project.results()] == [
        reference.chain(seed=seed, **SMALL) for seed in range(1, count + 1)
    ]


@pytest.mark.parametrize("max_streams", [32, 3])
def test_small_units_run_side_by_side_with_their_own_variables(standin, project, max_streams):
    gpu = standin.add_gpu(launch_us=LAUNCH_US)
    start_small(standin, project, 300, max_streams=max_streams)
    wait_for(lambda: gpu.most_at_once >= min(max_streams, 16), "units to run side by side")
    launches = gpu.launches
    wait_for(lambda: gpu.launches > launches + 500, "more of them")
    gpu.launch_us = 0
    assert_small_results(project, 300)
    assert gpu.most_at_once <= max_streams


def test_widening_stops_where_it_does_not_help(standin, project):
    gpu = standin.add_gpu(launch_us=LAUNCH_US, most_side_by_side=2)
    agent = start_small(standin, project, 300)
    wait_for(lambda: gpu.most_at_once == 2, "units to run side by side")
    launches, widths = gpu.launches, []

    def look():
        widths.append(work.device(agent)["tasks_running"])
        return gpu.launches > launches + 1200

    wait_for(look, "the trials")
    assert 2 <= sorted(widths)[len(widths) // 2] <= 8


def test_units_side_by_side_share_one_input(standin, project, tmp_path):
    gpu = standin.add_gpu(launch_us=LAUNCH_US)
    (tmp_path / "plate").write_bytes(plate := reference.plate(16))
    project.publish(standin.bundle("heat"))
    steps = ",".join(map(str, range(20, 120)))
    work.submit(project, "heat", "--sweep", f"steps={steps}", start=tmp_path / "plate", size=16)
    standin.add_agent(project, max_streams=4)
    wait_for(lambda: gpu.most_at_once == 4, "units to run side by side")
    # Each has two plates of its own.
    assert gpu.allocated < 4 * 3 * len(plate)
    gpu.launch_us = 0
    mean = sum(reference.unpack_floats(plate)) / 256
    assert [row["result"]["mean"] for row in project.results()] == [pytest.approx(mean, 1e-4)] * 100


@pytest.mark.parametrize("trouble, state", [(1, "errored"), (2, "returned")], ids=["fault", "hang"])
def test_a_bad_kernel_among_many_ends_only_its_own_task(standin, project, trouble, state):
    gpu = standin.add_gpu(launch_us=LAUNCH_US)
    project.publish(standin.bundle("chain"))
    troubles = ",".join(["0"] * 40 + [str(trouble)] + ["0"] * 19)
    work.submit(project, "chain", "--sweep", f"trouble={troubles}", trouble_at=10, **SMALL)
    agent = standin.add_agent(project, max_launch_ms=500)
    wait_for(lambda: "has ended" in agent.log(), "the bad kernel")
    assert gpu.most_at_once >= 4
    gpu.launch_us = 0

    def results():
        return {row["unit"]: row["result"] for row in project.feed() if row.get("result")}

    wait_for(lambda: state in project.task_states() and len(results()) == 59, "the other units")
    assert 41 not in results()
    assert {int(result["sum"]) for result in results().values()} == {
        reference.chain(**SMALL)["sum"]
    }
    ended = project.sql("SELECT DISTINCT unit_id FROM task WHERE state IN ('errored', 'returned')")
    assert len(ended) == 1


def test_units_side_by_side_do_not_share_what_a_setup_points_to(standin, project):
    gpu = standin.add_gpu(launch_us=1000)
    project.publish(standin.bundle("prelude"))
    work.submit(project, "prelude", "--sweep=seed=1..80")
    standin.add_agent(project)
    assert [row["result"]["sum"] for row in project.results()] == [60 * n for n in range(1, 81)]
    assert gpu.most_at_once > 1


def test_memory_that_others_give_up_is_offered_while_a_runner_stays(standin, project):
    gpu = standin.add_gpu(memory=4 * GIB, launch_us=LAUNCH_US)
    other = gpu.add_process(STRANGER, memory=3 * GIB)
    agent = start(standin, project)
    assert work.await_state(agent, "computing")["memory_offered"] < GIB
    runners = agent.runners()
    other.end()
    wait_for(lambda: work.device(agent)["memory_offered"] > 3 * GIB, "the memory to be offered")
    assert agent.runners() == runners
