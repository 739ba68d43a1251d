"""The chain app, on which the tests of checkpoints and of shared GPUs rest."""

import json

import pytest

from harness import reference
from harness.programs import lull, settings_flags


def run_chain(bundles, status=0, **values):
    return lull("test", bundles("chain"), "--cpu", "--json", *settings_flags(values), status=status)


def result_of(done):
    return reference.as_integers(json.loads(done.stdout)["result"])


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"rounds": 0},
        {"seed": 2**64 - 1, "rounds": 5, "spins": 0, "blocks": 1},
        {"seed": 7, "rounds": 4, "spins": 3, "blocks": 7},  # in several pieces
        {"rounds": 3, "spins": 1, "ballast": 1},
        {"rounds": 20, "spins": 1, "ballast": 100001},
    ],
)
def test_chain_equals_a_plain_reference(bundles, values):
    assert result_of(run_chain(bundles, **values)) == reference.chain(**values)


def test_chain_faults_in_the_pass_that_is_named(bundles):
    assert "died" in run_chain(bundles, status=1, rounds=3, trouble=1, trouble_at=2).stderr


@pytest.mark.parametrize("trouble", [1, 2])
def test_chain_has_no_trouble_before_the_pass_that_is_named(bundles, trouble):
    done = run_chain(bundles, rounds=2, trouble=trouble, trouble_at=2)
    assert result_of(done) == reference.chain(rounds=2)
