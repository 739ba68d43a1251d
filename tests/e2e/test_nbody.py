"""The shipped gravity app, against a plain reference, Kepler's orbit and a real star cluster."""

import json
import math
import shutil

import pytest

from harness import science, work
from harness.programs import ROOT, lull, settings_flags


@pytest.fixture
def evolve(bundles, tmp_path):
    def run(bodies, status=0, **values):
        (path := tmp_path / "bodies.bin").write_bytes(science.pack_bodies(bodies))
        flags = ["--out", tmp_path, *settings_flags({"bodies": path, **values})]
        done = lull("test", bundles("nbody"), "--cpu", "--json", *flags, status=status)
        if status:
            return done.stderr
        final = science.unpack_bodies((tmp_path / "final").read_bytes())
        return json.loads(done.stdout)["result"], final

    return run


# 800 bodies make two groups of targets, three whole tiles and a part of one.
@pytest.mark.parametrize(
    "count, steps, softening", [(1, 3, 0), (3, 0, 0), (40, 20, 0.05), (256, 1, 0), (800, 1, 0.01)]
)
def test_nbody_moves_bodies_as_a_plain_reference_does(evolve, count, steps, softening):
    bodies = science.cluster(count)
    energies, final = evolve(bodies, steps=steps, dt=0.01, softening=softening)
    assert energies == {
        "energy_start": pytest.approx(science.energy(bodies, softening), rel=1e-12),
        "energy_end": pytest.approx(science.energy(final, softening), rel=1e-12),
    }
    expected = science.leapfrog(bodies, steps, 0.01, softening)
    assert final == [pytest.approx(body, abs=1e-7) for body in expected]


def binary(length=1, mass=1, offset=0, drift=0):
    """An orbit of eccentricity 0.5 from its far end, and its period."""
    apart, speed = 1.5 * length, math.sqrt(mass / length / 3)
    return [
        (1, 0.75 * mass, offset - apart / 4, 0, 0, drift, -speed / 4, 0),
        (2, 0.25 * mass, offset + apart * 3 / 4, 0, 0, drift, speed * 3 / 4, 0),
    ], 2 * math.pi * math.sqrt(length**3 / mass)


def miss_after_an_orbit(evolve, steps, length=1, **others):
    bodies, period = binary(length, **others)
    _, (a, b) = evolve(bodies, steps=steps, dt=period / steps)
    return math.hypot(b[2] - a[2] - 1.5 * length, b[3] - a[3]) / length


def test_the_error_of_an_orbit_falls_with_the_square_of_the_step(evolve):
    coarse, fine = miss_after_an_orbit(evolve, 200), miss_after_an_orbit(evolve, 400)
    assert fine < 2e-3 and coarse / fine == pytest.approx(4, rel=0.02)


@pytest.mark.parametrize(
    "frame",
    [dict(length=1e22, mass=1e45), dict(length=1e-20, mass=1e-50), dict(offset=1e7, drift=1e5)],
    ids=["huge", "tiny", "far and fast"],
)
def test_units_and_the_origin_cost_no_accuracy(evolve, frame):
    plain = miss_after_an_orbit(evolve, 200)
    assert miss_after_an_orbit(evolve, 200, **frame) == pytest.approx(plain, abs=2e-5)


def test_time_runs_backwards_to_the_start(evolve):
    bodies = science.cluster(30)
    _, later = evolve(bodies, steps=50, dt=0.02, softening=0.05)
    _, again = evolve(later, steps=50, dt=-0.02, softening=0.05)
    assert math.dist(later[0][2:5], bodies[0][2:5]) > 0.1
    assert again == [pytest.approx(body, abs=1e-6) for body in bodies]


STAR = (1, 1, 0, 0, 0, 0, 0, 0)


@pytest.mark.parametrize(
    "bodies, message",
    [
        ([], "requires len(bodies) >= 1"),
        ([STAR, (2, 1, 1, 0, 0, 0, 0, math.nan)], "infinite or not a number"),
        ([STAR, (2, math.inf, 1, 0, 0, 0, 0, 0)], "infinite or not a number"),
        ([STAR, (2, -0.5, 1, 0, 0, 0, 0, 0)], "a negative mass"),
        ([(1, 0, 0, 0, 0, 0, 0, 0)], "no mass at all"),
        ([STAR, STAR], "two bodies are in one place"),
        ([STAR, (2, 0, 1, 0, 0, -1, 0.5, 0), (3, 0, 1, 1e-30, 0, 0, 0, 0)], "in one place"),
    ],
)
def test_bad_bodies_fail_their_unit_and_say_why(evolve, bodies, message):
    assert message in evolve(bodies, status=1)


def test_softened_bodies_may_be_in_one_place(evolve):
    energies, final = evolve([STAR, STAR], softening=0.5)
    assert energies == {"energy_start": -2, "energy_end": -2} and final == [STAR, STAR]


@pytest.mark.skipif(not science.CLUSTER.exists(), reason=science.NO_REAL_DATA)
def test_the_star_cluster_has_and_keeps_its_energy(bundles):
    energies = work.undisturbed(bundles("nbody"), bodies=science.CLUSTER, steps=20)
    assert energies["energy_start"] == pytest.approx(-0.25, abs=1e-12)
    assert energies["energy_end"] == pytest.approx(-0.25, abs=1e-6)


def test_a_table_goes_through_the_server_and_the_final_bodies_come_back(project, bundles, tmp_path):
    bodies, table = science.cluster(20), tmp_path / "stars.txt"
    table.write_text("".join(" ".join(map(repr, body)) + "\n" for body in bodies))
    project.publish(bundles("nbody"))
    project.submit("nbody", f"--set=bodies={table}", "--set=steps=5")
    project.add_agent()
    project.add_agent()
    project.lull("results", "batch", "--wait", "--out", tmp_path)
    final = science.unpack_bodies((tmp_path / "1/final").read_bytes())
    assert final == [pytest.approx(body, abs=1e-8) for body in science.leapfrog(bodies, 5, 1e-3, 0)]


def test_one_device_gives_the_same_bits_however_the_work_is_cut(tmp_path):
    """A copy of the app with no tolerances, whose final bodies are compared too."""
    path = shutil.copytree(ROOT / "kernels/nbody", tmp_path / "exact") / "app.json"
    app = json.loads(path.read_text())
    del app["buffers"]["final"]["compare"]
    app["buffers"]["energies"]["fields"] = {"energy_start": "f64", "energy_end": "f64"}
    path.write_text(json.dumps(app))
    (tmp_path / "bodies.bin").write_bytes(science.pack_bodies(science.cluster(600)))
    lull("build", path.parent, "--out", tmp_path / "bundle", "--no-gpu")
    science.check_on_cpu(tmp_path / "bundle", bodies=tmp_path / "bodies.bin", steps=2)
