"""`lull test --check` finds each kind of fault, and blames it on the right check."""

import hashlib
import json
import re
import shutil
import struct

import pytest

from harness.checking import shipped_values
from harness.programs import ROOT, lull, settings_flags, wait_for

FAULTY = ROOT / "tests/apps/faulty"
FAULTS = re.findall(r"^    ([A-Z_]+),$", (FAULTY / "faulty.cu").read_text(), re.MULTILINE)
CHECKS = "inputs launches runs pieces scratch checkpoints neighbours devices".split()
# So that a busy machine's delays are not findings.
PATIENT = "--max-launch-ms=60000"


@pytest.fixture
def with_fault(tmp_path):
    (tmp_path / "data").write_bytes(struct.pack("<2048I", *range(2048)))
    return lambda fault: settings_flags({"data": tmp_path / "data", "fault": FAULTS.index(fault)})


def check(bundle, *flags, failing=(), env=None):
    """Returns the verdicts by name, once it has seen that just those failed."""
    done = lull("test", bundle, "--check", "--json", *flags, status=int(bool(failing)), env=env)
    report = json.loads(done.stdout)
    verdicts = {verdict["check"]: verdict for verdict in report["checks"]}
    assert list(verdicts) == CHECKS and report["passed"] == (not failing)
    assert [name for name in CHECKS if verdicts[name]["status"] == "failed"] == list(failing)
    return verdicts


def skipped(verdicts):
    return [name for name in CHECKS if verdicts[name]["status"] == "skipped"]


def test_a_sound_app_passes_and_is_told_what_was_not_checked(bundles, with_fault):
    done = lull("test", bundles("faulty"), "--check", "--cpu", PATIENT, *with_fault("NONE"))
    lines = done.stdout.splitlines()
    assert [line.split()[:2] for line in lines[:-1]] == [["passed", name] for name in CHECKS[:-1]]
    assert "the same with pad overwritten" in done.stdout
    assert "the same across 5 checkpoints" in done.stdout
    assert lines[-1] == "skipped  devices      no GPU was compared with the CPU: --cpu was given"
    assert "7 checks passed, 1 skipped" in done.stderr


@pytest.mark.parametrize(
    "fault, failing, message, advice",
    [
        ("WRITES_INPUT", "inputs checkpoints", "wrote to the input data", "to a state buffer"),
        ("REWRITES_INPUT", "inputs", "read-only, the unit failed", "cast no const away"),
        ("USES_ADDRESS", "runs", "on another run, answer.sum is", "read before it is written"),
        ("LACKS_BARRIER", "runs", "in another order, answer.sum is 2096128", "__syncthreads"),
        ("COUNTS_FROM_PIECE", "pieces", "with pieces of other lengths, copy[", "first + i"),
        ("KEEPS_SCRATCH", "scratch checkpoints", "with pad overwritten", 'the loop\'s "scratch"'),
        ("STORES_ADDRESS", "checkpoints", "at plan[0], the unit began again", "Store indices"),
        ("STORES_POINTER", "checkpoints", "across checkpoints, answer.sum", "never pointers"),
        ("LEAVES_SHARED", "neighbours", "after another unit, answer.sum", "Write __shared__"),
    ],
)
def test_a_fault_is_found_by_its_own_check(bundles, with_fault, fault, failing, message, advice):
    failing = failing.split()
    verdicts = check(bundles("faulty"), "--cpu", PATIENT, *with_fault(fault), failing=failing)
    finding = verdicts[failing[0]]["findings"][0]
    assert message in finding["message"] and advice in finding["advice"]
    assert "tolerance" not in finding
    assert skipped(verdicts) == (CHECKS[3:] if failing == ["runs"] else ["devices"])


def test_a_long_launch_is_named(bundles, with_fault):
    flags = ["--check", "--cpu", "--max-launch-ms=10", *with_fault("LONG_LAUNCH")]
    said = lull("test", bundles("faulty"), *flags, status=1).stdout
    assert re.search(r"FAILED +launches +plan\[3\]: a launch of finish took \d+ ms", said)
    assert 'Divide the work with "split"' in said


def test_the_tolerance_that_it_suggests_is_enough(bundles, with_fault, tmp_path):
    flags = ["--cpu", PATIENT, *with_fault("SUMS_REALS")]
    [finding] = check(bundles("faulty"), *flags, failing=["runs"])["runs"]["findings"]
    assert 0 < finding["tolerance"]["rtol"] < 1e-4
    assert f'"rtol": {finding["tolerance"]["rtol"]:g} in app.json' in finding["advice"]

    bundle = shutil.copytree(bundles("faulty"), tmp_path / "bundle")
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["app"]["buffers"][finding["buffer"]].update(finding["tolerance"])
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    assert skipped(check(bundle, *flags)) == ["devices"]


def test_what_stops_the_checks_is_said(bundles, with_fault):
    failed = lull("test", bundles("faulty"), "--check", "--cpu", *with_fault("TRAPS"), status=1)
    assert "the unit failed" in failed.stderr and not failed.stdout
    assert "takes no --out" in lull("test", FAULTY, "--check", "--out=x", status=2).stderr
    assert "goes with --check" in lull("test", FAULTY, PATIENT, status=2).stderr


def test_values_too_small_for_a_check_do_not_pass_it(bundles):
    assert skipped(check(bundles("chain"), "--cpu", PATIENT)) == ["pieces", "scratch", "devices"]


def test_on_a_gpu_it_runs_units_side_by_side_and_times_launches(standin, bundles, with_fault):
    gpu = standin.add_gpu()
    bundle = standin.bundle("faulty", cpu=True)
    verdicts = check(bundle, PATIENT, *with_fault("NONE"), env=standin.env)
    assert not skipped(verdicts) and "beside and after" in verdicts["neighbours"]["detail"]

    gpu.launch_us = 70000
    bundle = standin.bundle("collatz")
    verdicts = check(bundle, "--set=count=1", failing=["launches"], env=standin.env)
    assert "and the limit is 60 ms" in verdicts["launches"]["detail"]
    assert "no CPU variant" in verdicts["devices"]["detail"]

    def has_overlapped():
        """A busy machine may hold one lane up for the whole of the other's launch."""
        if gpu.most_at_once < 2:
            check(bundle, "--set=count=1", PATIENT, env=standin.env)
        return gpu.most_at_once == 2

    wait_for(has_overlapped, "two launches at once")

    verdicts = check(bundles("faulty"), PATIENT, *with_fault("NONE"), env=standin.env)
    assert "no GPU was compared" in verdicts["devices"]["detail"]


def test_a_gpu_that_rounds_otherwise_than_the_cpu_gets_a_tolerance(
    standin, bundles, with_fault, tmp_path
):
    """The stand-in runs the usual variant, so the bundle gets another as its own."""
    app = shutil.copytree(FAULTY, tmp_path / "app")
    source = (app / "faulty.cu").read_text()
    (app / "faulty.cu").write_text(source.replace("1.0F / (3", "1.000002F / (3"))
    lull("build", app, "--out", tmp_path / "other", "--no-gpu")
    standin.add_gpu()
    bundle = standin.bundle("faulty", cpu=True)
    variant = shutil.copy(tmp_path / "other/cpu.so", bundle / "cpu.so").read_bytes()
    manifest = json.loads((bundle / "manifest.json").read_text())
    digest = hashlib.sha256(variant).hexdigest()
    manifest["files"]["cpu.so"] = {"size": len(variant), "sha256": digest}
    (bundle / "manifest.json").write_text(json.dumps(manifest))

    flags = [PATIENT, *with_fault("SUMS_REALS")]
    [finding] = check(bundle, *flags, failing=["devices"], env=standin.env)["devices"]["findings"]
    assert finding["message"].startswith("between the GPU and the CPU, answer.real is")
    assert 2e-6 < finding["tolerance"]["rtol"] < 1e-4


@pytest.mark.parametrize("app", ["collatz", "ising", "frb", "nbody"])
def test_the_shipped_apps_pass(bundles, tmp_path, app):
    flags = settings_flags(shipped_values(app, tmp_path))
    verdicts = check(bundles(app), "--cpu", PATIENT, *flags)
    assert {verdicts[name]["status"] for name in ("runs", "pieces", "checkpoints")} == {"passed"}
