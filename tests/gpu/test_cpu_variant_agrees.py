"""The CPU variant against a real GPU, and `lull test --check` on one."""

import json
import struct

import pytest

from harness import gpu, ordinary
from harness.checking import shipped_values
from harness.programs import lull, settings_flags


@pytest.fixture(scope="module", autouse=True)
def device():
    return gpu.find_gpu()


def test_a_gpu_and_the_cpu_agree_on_ordinary_cuda(tmp_path):
    rows = {}
    for kind, flags in (("cuda", []), ("cpu", ["--cpu"])):
        done = lull("test", gpu.bundle("ordinary"), "--json", "--out", tmp_path / kind, *flags)
        rows[kind] = json.loads(done.stdout)
        assert rows[kind]["device"]["kind"] == kind
        ordinary.check(rows[kind]["result"], tmp_path / kind)
    assert rows["cuda"]["result"] == rows["cpu"]["result"]
    for exact in ("warps", "groups", "bits"):
        assert rows["cuda"]["files"][exact] == rows["cpu"]["files"][exact]


@pytest.mark.parametrize("app", ["ordinary", "collatz", "ising", "frb", "nbody"])
def test_the_checks_pass_with_the_cpu_compared(tmp_path, app):
    flags = [] if app == "ordinary" else settings_flags(shipped_values(app, tmp_path))
    report = json.loads(lull("test", gpu.bundle(app), "--check", "--json", *flags).stdout)
    assert report["device"]["kind"] == "cuda"
    assert report["passed"] and report["checks"][-1]["status"] == "passed", report


@pytest.mark.parametrize(
    "fault, failing", [(1, "inputs"), (3, "launches"), (7, "pieces"), (8, "scratch")]
)
def test_a_check_finds_its_fault(tmp_path, fault, failing):
    (tmp_path / "data").write_bytes(struct.pack("<2048I", *range(2048)))
    flags = settings_flags({"data": tmp_path / "data", "fault": fault})
    done = lull("test", gpu.bundle("faulty"), "--check", "--json", *flags, status=1)
    checks = json.loads(done.stdout)["checks"]
    assert [verdict["check"] for verdict in checks if verdict["findings"]][0] == failing
