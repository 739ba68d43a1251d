"""The shipped Ising app, against a plain reference and against the exact solution."""

import json

import pytest

from harness import reference, work
from harness.programs import lull, settings_flags


def simulate(bundles, **values):
    done = lull("test", bundles("ising"), "--cpu", "--json", *settings_flags(values))
    return json.loads(done.stdout)["result"]


def test_the_references_generator_gives_philoxs_known_answers():
    """These are from Random123's kat_vectors. The app is tied to them through the reference."""
    zeros, ones = [0] * 4, [2**32 - 1] * 4
    pi, more_pi = [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344], 0x299F31D0_A4093822
    assert reference.philox(zeros, 0) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    assert reference.philox(ones, 2**64 - 1) == (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)
    assert reference.philox(pi, more_pi) == (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1)


@pytest.mark.parametrize("values", reference.ISING_CASES, ids=lambda values: str(values["size"]))
def test_ising_equals_a_plain_reference_bit_for_bit(bundles, values):
    assert simulate(bundles, **values) == reference.ising(**values)


# The values are exact for the infinite lattice: Onsager's (1944), with Yang's magnetisation (1952).
# Each tolerance is five standard deviations of such a run, as measured over 40 other seeds. Above
# the critical point it adds the mean |m| that a lattice of this size keeps: 0.050 and 0.021.
@pytest.mark.parametrize(
    "temperature, energy, energy_within, magnetisation, magnetisation_within",
    [
        (1.5, -1.9511166, 0.0013, 0.9864996, 0.0004),
        (2.0, -1.7455646, 0.0053, 0.9113194, 0.0034),
        (2.5, -1.1060792, 0.011, 0, 0.093),
        (3.0, -0.8173096, 0.0049, 0, 0.030),
    ],
)
def test_ising_is_near_the_exact_solution(
    bundles, temperature, energy, energy_within, magnetisation, magnetisation_within
):
    assert simulate(bundles, size=128, temperature=temperature, sweeps=1000) == {
        "energy": pytest.approx(energy, abs=energy_within),
        "magnetisation": pytest.approx(magnetisation, abs=magnetisation_within),
    }


@pytest.mark.parametrize(
    "setting, message",
    [
        ("size=33", "ising requires size % 2 == 0"),
        ("size=2", "size is 2, but ising takes a whole number from 4 to 65536"),
        ("size=65538", "size is 65538, but"),
        ("temperature=0", "temperature is 0, but ising takes a number from 0.1 to 100"),
        ("temperature=101", "temperature is 101, but"),
        ("temperature=nan", "temperature is nan, but"),
        ("sweeps=0", "sweeps is 0, but ising takes a whole number from 1 to 1000000000"),
        ("sweeps=1000000001", "sweeps is 1000000001, but"),
        ("seed=-1", "seed is -1, but"),
    ],
)
def test_ising_refuses_bad_parameters(bundles, setting, message):
    assert message in lull("test", bundles("ising"), "--cpu", "--set", setting, status=1).stderr


def test_a_lattice_with_strips_of_several_rows_keeps_the_bits_of_the_first_release(bundles):
    """Strips are three rows tall here, and the last is two."""
    values = {"size": 5018, "temperature": 3, "sweeps": 1}
    assert simulate(bundles, **values) == work.undisturbed(bundles("ising_bytes"), **values)
