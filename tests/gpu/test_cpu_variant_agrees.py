"""The CPU variant against a real GPU."""

import json

import pytest

from harness import gpu, ordinary
from harness.programs import lull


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
    for exact in ("warps", "bits"):
        assert rows["cuda"]["files"][exact] == rows["cpu"]["files"][exact]
