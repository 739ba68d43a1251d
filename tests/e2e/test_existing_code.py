"""Kernels as they are: structs by value, variables, compiler flags, and counts from buffers."""

import json
import re
import shutil
import subprocess

import pytest

from harness import legacy, npy, reference, work
from harness.programs import ROOT, lull

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no CUDA Toolkit")


def newest_arch():
    """Code for one GPU is the quickest to build."""
    codes = subprocess.check_output(["nvcc", "--list-gpu-code"], text=True)
    return max(map(int, re.findall(r"\d+", codes)))


def edited(tmp_path, *changes):
    app = shutil.copytree(ROOT / "tests/apps/legacy", tmp_path / "app")
    text = (app / "app.json").read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1)
    (app / "app.json").write_text(text)
    return app


def refusal(app, *flags):
    return lull("build", app, "--out", app / "out", *flags or ["--no-gpu"], status=1).stderr


@pytest.mark.parametrize("count", [0, 2, 32])
def test_a_program_with_a_main_runs_as_it_is(bundles, tmp_path, count):
    flags = ["--cpu", "--json", "--out", tmp_path, f"--set=count={count}"]
    row = json.loads(lull("test", bundles("legacy"), *flags).stdout)
    assert reference.as_integers(row["result"]) == legacy.result(count)
    assert (tmp_path / "cells").read_bytes() == legacy.output(count=count)
    assert (tmp_path / "untouched").read_bytes() == bytes(1000 * count)


def test_a_count_above_its_bound_fails_the_unit(bundles):
    failed = lull("test", bundles("legacy"), "--cpu", "--set=count=34", status=1)
    assert 'cells would have 34 elements, but its "max_count" is 32' in failed.stderr


def test_only_a_bundle_that_uses_something_new_has_the_new_format(bundles, tmp_path):
    manifests = {app: (bundles(app) / "manifest.json").read_text() for app in ("heat", "legacy")}
    assert [json.loads(text)["format"] for text in manifests.values()] == [1, 2]
    bundle = shutil.copytree(bundles("legacy"), tmp_path / "bundle")
    for number, message in [(1, "what only format 2 has"), (3, "up to 2: upgrade lull")]:
        changed = {**json.loads(manifests["legacy"]), "format": number}
        (bundle / "manifest.json").write_text(json.dumps(changed))
        assert message in lull("test", bundle, "--cpu", status=1).stderr


def test_counts_variables_and_their_pointers_outlast_checkpoints_on_the_cpu(bundles):
    checked = lull("test", bundles("legacy"), "--cpu", "--check")
    assert re.search(r"passed +checkpoints", checked.stdout)


def test_they_outlast_checkpoints_on_a_gpu_and_come_through_the_server(project, standin):
    values = {"count": 30, "rounds": 400, "spins": 30000}
    standin.add_gpu()
    project.publish(standin.bundle("legacy"))
    work.submit(project, "legacy", **values)
    agent = standin.add_agent(project)
    fractions = []
    # Were a checkpoint refused, each run would get about as far as the one before.
    while not fractions or fractions[-1] < 0.3:
        work.await_cpu_work(agent, 0.02)
        fractions += [saved["fraction"] for saved in work.pause(agent)]
        agent.ask(command="resume")
        assert fractions == sorted(fractions) and len(fractions) < 40

    [row] = project.results()
    assert reference.as_integers(row["result"]) == legacy.result(**values)
    assert row["files"]["untouched"]["size"] == 30000
    path = "/batches/batch/units/1/files/cells"
    npy.check_served_as_npy(project, path, "<u8", (15, 2), legacy.output(**values))


@pytest.mark.parametrize(
    "old, new, message",
    [
        (', "max_count": 32', "", 'buffers.cells: its size depends on what a buffer holds'),
        (', "max_count": 40000', "", "buffers.untouched: its size depends"),
        ('"max_count": 32', '"max_count": "header.count"', "only len(header) can be used here"),
        ('// 2", 2]', '// 2", "header.count"]', "only one dimension of an output"),
        ('{"fill": "weights", "value": 2}', '{"fill": "cells"}', "header, which no earlier step"),
        ('"value": "-1"', '"value": 1, "to": "sum"', 'exactly one of "value", "from" and "to"'),
        ('"unused": null', '"un used": null', '"un used" is not the name of a member'),
        ('"-O3"', '"-ccbin=touch"', 'flags[0] is "-ccbin=touch": a build allows only'),
        ('"-O3"', '"--fmad=true;touch x"', "a build allows only"),
        ('"-O3"', '"-I$(touch x)"', "a folder is given as -IPATH"),
        ('"-O3"', r'"-DA=1\n#error"', "on one line"),
        ('"-O3"', '"-arch=sm_80"', '"min_arch"'),
        # The compiler finds the rest.
        ('"unused": null, ', "", "args[0] of advance<unsigned long long, 3>: every member"),
        ("[10, 20]", "[10]", "every member and element needs a value"),
        ("[10, 20]", "[10, 20, 30]", "has no .offsets[2]"),
        ('"weights": "weights"', '"weights": "sum"', ".weights: sum holds u64, but the kernel"),
        ('"step": 5', '"step": "cells"', "args[0].rule.step is a buffer, but advance"),
        ('"from": "weights"', '"from": "sum"', "sum holds u64, but the variable holds f32"),
    ],
)
def test_a_plan_that_does_not_fit_the_code_is_refused(tmp_path, old, new, message):
    assert message in refusal(edited(tmp_path, (old, new)))


@needs_nvcc
def test_both_compilers_find_the_same_layouts_and_a_macro_reaches_no_shell(tmp_path):
    mark = tmp_path / "ran"
    flags = f'"min_arch": {newest_arch()}, "flags": ["-DX=$(touch {mark})", '
    app = edited(tmp_path, ('"flags": [', flags))
    lull("build", app, "--out", tmp_path / "out")
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert "cpu" in manifest and not mark.exists()
    assert manifest["symbols"]["d_window"] == {
        "symbol": "d_window",
        "size": 16,
        "members": {".start": [0, "buffer"], ".length": [8, "u32"]},
    }
    names = [variable["symbol"] for variable in manifest["symbols"].values()]
    assert sorted(names) == sorted(manifest["cuda"]["variables"])


@needs_nvcc
def test_nvcc_too_misses_a_member_that_padding_could_hide(tmp_path):
    flags = f'"min_arch": {newest_arch()}, "flags"'
    app = edited(tmp_path, ("[10, 20]", "[10]"), ('"flags"', flags))
    assert "every member and element needs a value" in refusal(app, "--no-cpu")
