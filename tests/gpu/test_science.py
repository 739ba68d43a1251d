"""The frb and nbody apps on a real GPU: against references, and against a CPU through a server."""

import json
import math
import random

import pytest

from harness import gpu, science
from harness.programs import lull, settings_flags


def run_unit(app, *args, **values):
    row = json.loads(lull("test", gpu.bundle(app), "--json", *args, *settings_flags(values)).stdout)
    assert row["device"]["kind"] == ("cpu" if "--cpu" in args else "cuda")
    return row["result"]


def agreed_by_a_gpu_and_a_cpu(project, app, **values):
    project.add_agent(cpu=False)
    project.add_agent(cpu=True)
    project.publish(gpu.bundle(app))
    project.submit(app, *settings_flags(values))
    [row] = project.results()
    kinds = project.sql("SELECT kind FROM task JOIN device ON device.id = device_id")
    assert row["validation"]["agreed"] == 2 and sorted(kinds) == [("cpu",), ("cuda",)]
    return row["result"]


@pytest.mark.skipif(not science.RECORDING.exists(), reason=science.NO_REAL_DATA)
def test_frb_180417_is_found_through_the_server(project):
    found = agreed_by_a_gpu_and_a_cpu(project, "frb", data=science.RECORDING)
    assert found == {"dm": 474, "sample": 1602, "width": 2, "snr": pytest.approx(16.0114, abs=1e-4)}


@pytest.mark.skipif(not science.CLUSTER.exists(), reason=science.NO_REAL_DATA)
def test_the_star_cluster_keeps_its_energy_through_the_server(project):
    energies = agreed_by_a_gpu_and_a_cpu(project, "nbody", bodies=science.CLUSTER)
    assert energies["energy_start"] == pytest.approx(-0.25, abs=1e-12)
    assert energies["energy_end"] == pytest.approx(-0.25, abs=1e-6)


@pytest.mark.parametrize("name", science.BURSTS)
def test_frb_has_the_same_bits_on_a_gpu_and_a_cpu(tmp_path, name):
    content, values, expected = science.burst_case(name)
    (path := tmp_path / "beam.fil").write_bytes(content)
    found = run_unit("frb", data=path, **values)
    assert found == run_unit("frb", "--cpu", data=path, **values)
    assert found == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("count, softening", [(3, 0), (800, 0), (150001, 0.01)])
def test_nbody_pulls_as_a_plain_reference_does(tmp_path, count, softening):
    """The largest takes several rounds. Bodies at rest gain their pull times a very short step."""
    bodies = [(*body[:5], 0, 0, 0) for body in science.cluster(count)]
    (path := tmp_path / "bodies.bin").write_bytes(science.pack_bodies(bodies))
    values = {"bodies": path, "steps": 1, "dt": 1e-9, "softening": softening}
    run_unit("nbody", "--out", tmp_path, **values)
    final = science.unpack_bodies((tmp_path / "final").read_bytes())
    for i in 0, count - 1, *random.Random(1).choices(range(count), k=8):
        pull = science.pull_on(bodies[i], bodies, softening)
        gained = [speed / 1e-9 for speed in final[i][5:]]
        assert math.dist(gained, pull) < 2e-5 * math.hypot(*pull)


@pytest.mark.parametrize("size", [6002, 16390])
def test_ising_keeps_the_bits_of_its_first_release(size):
    """Only lattices this large have strips of several rows. These end with a part of one."""
    values = {"size": size, "temperature": 2.3, "sweeps": 50, "seed": 2**63 + 5}
    assert run_unit("ising", **values) == run_unit("ising_bytes", **values)
