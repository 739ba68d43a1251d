"""`lull new`, and the tutorial that begins with it."""

import json
import re
import shlex

import pytest

from harness.programs import ROOT, Service, lull, run
from harness.project import Agent, free_port

TYPES = """
#pragma once
#define DIMENSIONS 3
typedef double real;
enum class Mode : unsigned char { slow, fast };
typedef struct { real at[DIMENSIONS]; unsigned long long id; } Body;
struct Aligned { float4 point; float mass; };
struct Settings {
    Settings() = default;
    __host__ __device__ int twice() const { return 2 * steps; }
    static const int most = 4;
    int steps = 1, skips[2];
    const float *table;
};
"""
SOURCE = """\ufeff#include <vector>\r
#include "types.h"\r
// __global__ void commented_out(int n) {}
#if 0
__global__ void left_out(int n) {}
#endif
__constant__ float c_weights[8], c_scale;
__device__ int d_limit, d_scratch;
extern "C" __global__ void last(float2 *out, Aligned *odd, Mode mode, size_t n);
namespace physics {
template <typename T, int block = 64>
static __global__ void __launch_bounds__(block) first(const T *__restrict__ in, Body bodies[],
                                                      Settings settings, T /* unused */) {}
}
extern "C" {
__global__ void last(float2 *out, Aligned *odd, Mode mode, size_t n) { out->x = d_scratch; }
}
struct Hard : Settings {};
__global__ void hard(Hard settings) {}
template <class Op> __global__ void apply(float *x, Op op) { *x = op(*x); }
int main() {
    const char *text = "__global__ void quoted(int n) {";
    cudaMemcpyToSymbol(d_limit, text, sizeof(int));
    physics::first<double><<<dim3(2, 2), 64>>>(0, 0, {}, 1);
}
"""


def test_a_new_app_works_with_no_values_given(tmp_path):
    made = lull("new", tmp_path / "my app")
    assert "Next: lull test" in made.stderr
    assert lull("test", tmp_path / "my app", "--cpu").stdout == "primes = 9592\n"
    assert json.loads((tmp_path / "my app/app.json").read_text())["name"] == "my-app"


def test_a_draft_has_the_kernels_real_types_and_builds(tmp_path):
    (tmp_path / "types.h").write_text(TYPES)
    (tmp_path / "code.cu").write_text(SOURCE)
    notes = lull("new", "apps/draft", "code.cu", cwd=tmp_path).stderr
    app = json.loads((tmp_path / "apps/draft/app.json").read_text())

    assert app["sources"] == ["../../code.cu"]
    assert [step.get("kernel") or step["symbol"] for step in app["plan"]] == [
        *("c_weights", "c_scale", "d_limit"),
        *("physics::first<double, 64>", "last"),
    ]
    settings = {"struct": {"steps": "steps", "skips": [0, 0], "table": "table"}}
    assert app["plan"][3]["args"] == ["in", "bodies", settings, "unnamed4"]
    assert {name: param["type"] for name, param in app["params"].items()} == dict(
        n="u64", c_scale="f32", d_limit="i32", steps="i32", unnamed4="f64", mode="u8"
    )
    assert app["buffers"]["in"] == {"role": "input", "type": "f64", "count": "n"}
    assert app["buffers"]["bodies"]["fields"] == {"at": {"type": "f64", "count": 3}, "id": "u64"}
    for note in ("source has <<<dim3(2, 2), 64>>>", "odd is given as bytes", "hard is left out"):
        assert note in notes
    assert "apply is left out: its template's arguments are not known" in notes
    lull("build", "apps/draft", "--out", "bundle", "--no-gpu", cwd=tmp_path)


@pytest.mark.parametrize(
    "source, message",
    [("int main() {}", "found no __global__ function"), ("#error no good\n", "no good")],
)
def test_a_source_that_gives_no_draft_leaves_nothing(tmp_path, source, message):
    (tmp_path / "code.cu").write_text(source)
    assert message in lull("new", tmp_path / "app", tmp_path / "code.cu", status=1).stderr
    assert not (tmp_path / "app").exists()


def test_a_header_that_is_not_found_is_named(tmp_path):
    (tmp_path / "code.cu").write_text('#include "elsewhere.h"\n__global__ void k(int *out) {}')
    assert "elsewhere.h was not found" in lull("new", tmp_path, tmp_path / "code.cu").stderr


@pytest.mark.parametrize("name", ["app.json", "app.cu"])
def test_nothing_is_overwritten(tmp_path, name):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / name).write_text("mine")
    assert f"already has {name}" in lull("new", tmp_path / "app", status=1).stderr
    assert [path.read_text() for path in (tmp_path / "app").iterdir()] == ["mine"]


def hits(seed, n=100000):
    count = 0
    for i in range(n):
        x = seed << 32 | i
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        x ^= x >> 31
        count += (x >> 33) ** 2 + (x & 0x7FFFFFFF) ** 2 < 2**62
    return count


def test_the_tutorials_commands_print_what_it_says(tmp_path, monkeypatch):
    page = (ROOT / "docs/tutorial.md").read_text().replace(":8443", f":{free_port()}")
    blocks = re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    # Code for every GPU would take longer to build than all the rest takes.
    monkeypatch.setenv("NVCC", str(tmp_path / "none"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    services, printed = [], []

    def obey(program, *args):
        if args[-1] != "&":
            printed.append(run(program, *args).stdout)
        elif program == "lull-agent":
            assert (args[0], args[2]) == ("--dir", "run")
            services.append(Agent(tmp_path / args[1], *args[3:-1]).start())
        else:
            services.append(Service(tmp_path / "log", "Serving", program, *args[:-1]).start())

    try:
        for language, text in blocks:
            for line in text.splitlines() if language == "sh" else []:
                obey(*shlex.split(line))
            if name := {"cuda": "darts.cu", "json": "darts/app.json"}.get(language):
                (tmp_path / name).write_text(text)
    finally:
        problems = [service.stop() for service in reversed(services)]
    assert not any(problems)
    assert re.search(r"prints `(.*?)`", page)[1] + "\n" in printed
    assert blocks[-1] == ("csv", printed[-1])
    assert printed[-1].splitlines()[1:] == [f"{s},100000,{s},{hits(s)}" for s in (1, 2, 3)]
