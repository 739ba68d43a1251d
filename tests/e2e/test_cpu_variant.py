"""The CPU variant computes what CUDA defines, or says why it will not."""

import json
import shutil

import pytest

from harness import ordinary
from harness.programs import ROOT, lull

CORNERS = r"""
#include <iostream>
#include <vector>

template <typename T>
__global__ void never(T *) {}

__global__ void k(unsigned *out, int which)
{
    extern __shared__ unsigned a[], rows[][2];
    const unsigned me = threadIdx.x;

    if (which == 0 && me < 16)
        __shfl_sync(~0U, me, 0);
    if (which == 0)
        __syncthreads();
    if (which == 1)
        me < 40 ? __ballot_sync(~0U, 1) : __shfl_xor_sync(~0U, me, 1);
    if (which == 2)
        __syncwarp(me == 0 ? 3 : ~0U);
    if (which == 3)
        __any_sync(1, 1);
    if (which == 4)
        __shfl_down_sync(~0U, me, 1, 12);
    if (which == 5)
        a[me] = 1;
    if (which == 6 && me == 33)
        __trap();
    /* From here on, some threads have ended. */
    if (me >= 37)
        return;
    if (which == 7)
        atomicAdd(out, __syncthreads_count(1) + __popc(__ballot_sync(~0U, 1)));
    if (which == 8) {
        const unsigned inside = me % 4 ? 0 : __activemask();
        const unsigned after = __activemask();

        if (me == 0)
            *out = after - inside;
    }
    if (which == 9)
        atomicAdd(out, __shfl_down_sync(~0U, 1U, 1));
    if (which == 10 && me == 0) {
        rows[1][1] = sizeof R"(")<<<1, 1>>>(main)" + sizeof "\"<<<" + ('"' == 3'4);
        *out = a[3];
    }
}

std::vector<float> on_the_host(1ULL << 40);

int main()
{
    never<std::vector<int>> << <1,
        sizeof(std::vector<std::vector<std::vector<int>>>) >> > (nullptr);
    std::cout << on_the_host[0];
}
"""


def write_app(folder, source, args=("out",)):
    app = {
        "format": 1,
        "name": "k",
        "sources": ["k.cu"],
        "params": {"which": {"type": "i32", "default": 0}},
        "buffers": {"out": {"role": "result", "type": "u32"}},
        "plan": [{"kernel": "k", "grid": 1, "block": 64, "shared": 16, "args": args}],
    }
    (folder / "k.cu").write_text(source)
    (folder / "app.json").write_text(json.dumps(app))
    return folder


def test_ordinary_cuda_gives_what_its_definitions_say(bundles, tmp_path):
    done = lull("test", bundles("ordinary"), "--cpu", "--json", "--out", tmp_path)
    ordinary.check(json.loads(done.stdout)["result"], tmp_path)


@pytest.mark.skipif(not shutil.which("clang++"), reason="clang++ is not installed")
def test_clang_builds_kernels_with_unlike_parameters():
    """Collatz's last kernel takes fewer than those before it."""
    unit = ["--set=start=1", "--set=count=9999"]
    done = lull("test", ROOT / "kernels/collatz", "--cpu", "--json", *unit, env={"CXX": "clang++"})
    assert json.loads(done.stdout)["result"] == {"best": 6171, "delay": 261, "total": 849637}


def test_the_corners_of_warps_and_shared_memory(tmp_path):
    """One test, so that it is built once."""
    bundle = tmp_path / "bundle"
    lull("build", write_app(tmp_path, CORNERS, ["out", "which"]), "--out", bundle, "--no-gpu")

    def run(which, status=0):
        return lull("test", bundle, "--cpu", f"--set=which={which}", status=status)

    reasons = [
        "in block (0, 0, 0), a warp is deadlocked: thread 0 waits in __shfl_sync with the mask "
        "0xffffffff for thread 16, which waits in __syncthreads",
        "thread 32 waits in __ballot_sync with the mask 0xffffffff for thread 40, which waits in "
        "__shfl_xor_sync",
        "for thread 1, which waits in __syncwarp with another mask",
        "thread 1 called __any_sync with the mask 0x00000001, which leaves out its own lane",
        "a shuffle's width is 12",
        'wrote past its 16 bytes of dynamic shared memory: raise "shared"',
        "thread 33 called __trap",
    ]
    for which, reason in enumerate(reasons):
        assert reason in run(which, status=1).stderr.partition("the unit failed")[2]
    assert run(7).stdout == f"out = {37 * 37 + 32 * 32 + 5 * 5}\n"
    assert run(8).stdout == f"out = {0xEEEEEEEE}\n"
    assert len({run(9).stdout for _ in range(3)}) > 1, "an undefined value must find no quorum"
    assert run(10).stdout == "out = 24\n"


@pytest.mark.parametrize(
    "body, reason",
    [
        ('asm("mov.u32 %0, %%laneid;" : "=r"(*out));', "it has inline PTX"),
        ("child<<<1, 1>>>(out);", "a kernel launches another kernel"),
        ("cudaMemsetAsync(out, 1, 4);", "undefined reference to `cudaError cudaMemsetAsync"),
        ("extern volatile __shared__ int s[]; *out = s[0];", "running in step"),
    ],
)
def test_what_it_cannot_cover_is_refused_with_the_reason(tmp_path, body, reason):
    source = "__global__ void child(unsigned *) {}\n__global__ void k(unsigned *out) { %s }" % body
    assert reason in lull("test", write_app(tmp_path, source), "--cpu", status=1).stderr
