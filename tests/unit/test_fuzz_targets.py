"""Runs each target of tests/fuzz on its inputs, and on mutations of them that a seed fixes."""

import json
import os
import sys

import pytest

from harness.programs import ROOT, run

FUZZ = ROOT / "tests/fuzz"
TARGETS = sorted(source.stem[len("fuzz_"):] for source in FUZZ.glob("fuzz_*.c"))
SEED = os.environ.get("LULL_FUZZ_SEED", "1")
MUTATIONS = 2000


@pytest.mark.parametrize("target", TARGETS)
def test_properties_hold_for_kept_inputs_and_their_mutations(target, tmp_path):
    inputs = sorted((FUZZ / "inputs" / target).iterdir())
    words = FUZZ / "words" / f"{target}.dict"
    print(f"With seed {SEED}. An input that fails is saved in {tmp_path}.", file=sys.stderr)

    done = run(f"replay_{target}", SEED, MUTATIONS, words, *inputs, cwd=tmp_path,
               env={"TMPDIR": str(tmp_path)})

    # Inputs that a parser has come to refuse would leave most of it unreached.
    summary = json.loads(done.stdout)
    assert summary["refused_inputs"] == [str(path) for path in inputs if "refused" in path.name]
    assert summary["accepted_mutations"] > MUTATIONS // 50
