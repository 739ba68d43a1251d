"""`lull build` and `lull test`: what runs, and what is said of an app that is wrong."""

import json
import shutil

import pytest

from harness import reference
from harness.programs import ROOT, lull, settings_flags


def run_unit(folder, *args, **values):
    return json.loads(
        lull("test", folder, "--cpu", "--json", *args, *settings_flags(values)).stdout
    )


@pytest.mark.parametrize(
    "start, count", reference.COLLATZ_RANGES + reference.sampled_collatz_ranges(1, 10)
)
def test_collatz_equals_a_plain_reference(bundles, start, count):
    result = run_unit(bundles("collatz"), start=start, count=count)["result"]
    assert reference.as_integers(result) == reference.collatz(start, count)


def test_collatz_is_the_same_where_a_launch_ends_in_short_blocks(tmp_path):
    """A CPU's pieces are too short to have any, unless they are forced."""
    app = json.loads((ROOT / "kernels/collatz/app.json").read_text())
    results = []
    for piece in 2**14, 2**21:
        app["plan"][0].update(multiple=piece, max=piece)
        shutil.copytree(ROOT / "kernels/collatz", tmp_path, dirs_exist_ok=True)
        (tmp_path / "app.json").write_text(json.dumps(app))
        results.append(run_unit(tmp_path, start=10**12, count=2**21 + 2**20 + 5000)["result"])
    assert results[0] == results[1]


def test_every_kind_of_step(bundles, tmp_path):
    assert run_unit(bundles("tour"), "--out", tmp_path)["result"] == reference.TOUR_RESULT
    assert (tmp_path / "marks").read_bytes() == reference.TOUR_MARKS
    assert (tmp_path / "noise").read_bytes() == b""


@pytest.mark.parametrize("n", [0, 1, 63, 64, 65, 6401])
def test_a_split_covers_its_range_exactly(bundles, n):
    assert run_unit(bundles("tour"), n=n)["result"]["sum"] == n * (n + 1) // 2


@pytest.mark.parametrize(
    "values, message",
    [
        ({"cap": 15}, 'plan[7]: "halving.left <= 1" was still false after 15 passes'),
        ({"byte": 128}, 'plan[8]: args[4]: "byte" is 128, which does not fit the type i8'),
        ({"n": 2**64 - 1}, 'plan[6]: in "n + 1": an integer overflows 64 bits'),
        (
            {"trouble": 1},
            "a kernel says hello\nlull: the unit failed: plan[1]: the kernel found bad input",
        ),
        ({"cap": -1}, "cap is -1, but tour takes a whole number from 0 to 4294967295"),
        ({"cap": 1.5}, "cap is 1.5, but tour takes a whole number"),
        ({"scale": "1e39"}, "scale is 1e39, but tour takes a number from"),
        ({"scale": "1e-60"}, "scale is 1e-60"),
        ({"scale": "nan"}, "scale is nan"),
        ({"kap": 1}, 'tour has no parameter or input "kap"; it takes n, scale, cap, byte, trouble'),
    ],
)
def test_a_unit_that_cannot_run_says_why(bundles, values, message):
    assert (
        message in lull("test", bundles("tour"), "--cpu", *settings_flags(values), status=1).stderr
    )


@pytest.mark.parametrize(
    "content, size, message",
    [
        (bytes(100), 16, "the file for start has 100 bytes, but these values need 1024"),
        (bytes(1023), 16, "must hold whole elements of 4 bytes each"),
        (bytes(1600), 20, "heat requires size % 16 == 0"),
        (b"\x93NUMPY" + bytes(1018), 16, "its .npy header has version 0"),
    ],
)
def test_an_input_that_does_not_fit_is_refused(bundles, tmp_path, content, size, message):
    (tmp_path / "plate").write_bytes(content)
    flags = settings_flags({"start": tmp_path / "plate", "size": size})
    assert message in lull("test", bundles("heat"), "--cpu", *flags, status=1).stderr


@pytest.fixture
def heat(tmp_path):
    return shutil.copytree(ROOT / "tests/apps/heat", tmp_path / 'my $app\'s "folder"')


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    "old, new, message",
    [
        (
            '"params"',
            '"parameters"',
            'unknown key "parameters"; the keys allowed here are: format, name',
        ),
        ('"format": 1', '"format": 2', "reads formats up to 1: upgrade lull"),
        (
            '"name": "heat"',
            '"name": "../heat"',
            '"name" is "../heat", but must be up to 63 letters',
        ),
        (
            '"u32", "min"',
            '"int", "min"',
            'params.size: "type" is "int", but must be one of: u8, u16',
        ),
        (
            '"default": 64',
            '"default": 8',
            'params.size: "default" is 8, but must be a u32 from 16 to 16384',
        ),
        ('"role": "input"', '"role": "in"', "one of: state, input, table, result, output"),
        ('"rtol": 1e-6', '"rtol": -1', 'buffers.summary: field "mean": "rtol" is -1'),
        ('"hottest"', '"steps"', 'two columns called "steps"'),
        (
            '"f32", "count": "size * size"},\n    "summary"',
            '"f32"},\n    "summary"',
            'buffers.next: it needs a "count"',
        ),
        (
            '"size % 16 == 0"',
            '"sise % 16"',
            'require[0]: in "sise % 16": unknown name "sise"; the names known here are size',
        ),
        (
            '"size // 16", "size',
            '"size /// 16", "size',
            'plan[1].do[0]: "grid": in "size /// 16": expected a number',
        ),
        ('"block": 256', '"blocks": 256', 'plan[2]: unknown key "blocks"'),
        (
            '{"swap": ["now", "next"]}',
            '{"swap": ["now", "start"]}',
            "plan[1].do[1]: start is read-only",
        ),
        (
            '{"copy": "start"',
            '{"cp": "start"',
            "is not a step; a step has one of the keys kernel, fill, copy",
        ),
        ('"steps": {', '"size": {', "duplicate object key"),
        ('["heat.cu"]', '["heat.cu";]', "app.json line 5, column 24"),
        ('["heat.cu"]', '["hot.cu"]', "sources[0]: cannot open"),
        (
            '"kernel": "spread"',
            '"kernel": "spraed"',
            'line 20, column 8: the sources have no kernel called "spraed"; they have spread, '
            'summarise (did you mean "spread"?)',
        ),
        (
            '["next", "now", "size"]',
            '["next", "now"]',
            'plan[1].do[0]: spread takes 3 arguments, but "args" has 2',
        ),
        (
            '["next", "now", "size"]',
            '["next", "size", "now"]',
            "args[1] is a number, but spread takes a pointer",
        ),
        (
            "1e-6}",
            '1e-6}, "extra": "u64"',
            "take 24 bytes, but the kernel's struct takes 16",
        ),
    ],
)
def test_a_wrong_app_json_is_named_with_what_is_allowed(heat, tmp_path, old, new, message):
    edit(heat / "app.json", old, new)
    stderr = lull("build", heat, "--out", tmp_path / "out", "--no-gpu", status=1).stderr
    assert message in stderr and "app.json" in stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "old, new",
    [
        ("unsigned hottest;\n    double mean;", "double mean;\n    unsigned hottest;"),
        ("unsigned hottest;", "float hottest;"),
        ("unsigned hottest;", "int hottest;"),
    ],
)
def test_fields_that_are_not_where_the_struct_has_them_are_refused(heat, tmp_path, old, new):
    edit(heat / "heat.cu", old, new)
    refused = lull("build", heat, "--out", tmp_path / "out", "--no-gpu", status=1)
    assert "the field hottest of summary has another place or type" in refused.stderr


def test_fields_need_not_have_the_structs_names(heat, tmp_path):
    edit(heat / "app.json", '"hottest"', '"int"')
    edit(heat / "app.json", '"mean"', '"M_PI"')
    lull("build", heat, "--out", tmp_path / "out", "--no-gpu")


def test_the_manuals_example_runs(tmp_path):
    page = (ROOT / "docs/apps.md").read_text()
    for language, name in (("json", "app.json"), ("cuda", "squares.cu")):
        (tmp_path / name).write_text(page.split(f"```{language}")[1].split("```")[0])
    assert lull("test", tmp_path, "--cpu", "--set", "n=4").stdout == "sum = 14\n"


def test_a_buffer_of_another_type_than_its_pointer_is_refused(heat, tmp_path):
    edit(heat / "heat.cu", "spread(float *next", "spread(double *next")
    assert (
        "next holds f32, but the kernel takes a pointer to f64"
        in lull("build", heat, "--out", tmp_path / "out", "--no-gpu", status=1).stderr
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_app_json_as_editors_save_it_builds_the_same_bundle(heat, tmp_path, encoding):
    edit(heat / "app.json", "Heat spreading", "Héat spreading")
    edit(
        heat / "app.json",
        '"u32", "default": 11',
        '"u64", "max": 18446744073709551615, "default": 1000',
    )
    plain = lull("build", heat, "--out", tmp_path / "out", "--no-gpu").stdout
    edit(heat / "app.json", '"default": 1000}', "“Default”: 1,000, }, // passes")
    (heat / "app.json").write_bytes(
        (heat / "app.json").read_text().replace("\n", "\r\n").encode(encoding)
    )
    assert lull("build", heat, "--out", tmp_path / "out", "--no-gpu").stdout == plain


def test_a_build_never_overwrites_other_files(heat):
    assert "not a bundle" in lull("build", heat, "--out", heat, "--no-gpu", status=1).stderr
    assert sorted(path.name for path in heat.iterdir()) == ["app.json", "heat.cu"]


def test_a_manifest_with_a_key_that_is_not_known_is_refused(bundles, tmp_path):
    bundle = shutil.copytree(bundles("collatz"), tmp_path / "bundle")
    edit(bundle / "manifest.json", '"multiple"', '"future": 1, "multiple"')
    assert 'unknown key "future"' in lull("test", bundle, "--cpu", status=1).stderr


def test_without_the_toolkit_a_build_is_for_the_cpu_and_says_so(heat, tmp_path):
    built = lull("build", heat, "--out", tmp_path / "out", env={"NVCC": str(tmp_path / "none")})
    assert "no code for GPUs" in built.stderr
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["cpu.so", "manifest.json"]


@pytest.mark.skipif(not shutil.which("nvcc"), reason="the CUDA Toolkit is not installed")
def test_with_the_toolkit_a_source_that_needs_a_gpu_gets_a_gpu_only_bundle(heat, tmp_path):
    edit(heat / "heat.cu", "sums[me] = 0;", 'sums[me] = 0; asm volatile("membar.gl;");')
    edit(heat / "app.json", '"format": 1,', '"format": 1, "min_arch": 80,')
    built = lull("build", heat, "--out", tmp_path / "out")
    assert "no CPU variant" in built.stderr and "it has inline PTX" in built.stderr
    assert "compute capability 8.0 or newer" in built.stderr
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert "cpu" not in manifest
    assert manifest["kernels"]["summarise<256>"] == {
        "params": ["buffer", "const buffer", "i32"],
        "symbol": "_Z9summariseILi256EEvP7SummaryPKfi",
    }


def write_small_app(folder, source, buffers=None, args=("out",)):
    (folder / "k.cu").write_text(source)
    (folder / "app.json").write_text(
        json.dumps(
            {
                "format": 1,
                "name": "k",
                "sources": ["k.cu"],
                "buffers": {"out": {"role": "result", "type": "u32"}, **(buffers or {})},
                "plan": [{"kernel": "k", "grid": 1, "block": 1, "args": args}],
            }
        )
    )
    return folder


@pytest.mark.parametrize(
    "body, message",
    [
        ("volatile __shared__ int s[1]; s[0] = 1; *out = s[0];", "running in step"),
        ("*out = unsigned(*out - 1.5f);", "a real that does not fit its integer"),
        ("*out = 1U << (*out + 32);", "a shift by a type's whole width"),
        ("out[4] = 1;", "the CPU variant"),
    ],
)
def test_the_cpu_refuses_what_it_would_compute_differently_from_a_gpu(tmp_path, body, message):
    app = write_small_app(tmp_path, "__global__ void k(unsigned *out) { %s }" % body)
    assert message in lull("test", app, "--cpu", status=1).stderr


def test_the_cpu_takes_the_branches_that_a_gpu_does(tmp_path):
    source = "__global__ void k(unsigned *out) {\n#if __CUDA_ARCH__ >= 600\n*out = 7;\n#endif\n}"
    assert run_unit(write_small_app(tmp_path, source))["result"] == {"out": 7}


@pytest.mark.parametrize(
    "pointer, buffer, message",
    [
        (
            "int",
            {"role": "table", "type": "i32", "file": "four"},
            "must take it as a pointer to const",
        ),
        ("int", {"role": "output", "type": "u32", "count": 1}, "takes a pointer to i32"),
        (
            "float",
            {"fields": {"sum": "f64"}},
            "b begins with f64, but the kernel takes a pointer to f32",
        ),
        (
            "One",
            {"type": "f64", "count": 1},
            "b holds f64, but the kernel takes a pointer to a struct",
        ),
    ],
)
def test_a_pointer_that_does_not_suit_its_buffer_is_refused(tmp_path, pointer, buffer, message):
    (tmp_path / "four").write_bytes(bytes(4))
    source = "struct One { float a; }; __global__ void k(unsigned *out, %s *b) {}" % pointer
    app = write_small_app(tmp_path, source, {"b": buffer}, ["out", "b"])
    assert message in lull("test", app, "--cpu", status=1).stderr


@pytest.mark.skipif(not shutil.which("nvcc"), reason="the CUDA Toolkit is not installed")
def test_a_device_function_is_not_a_kernel(tmp_path):
    app = write_small_app(tmp_path, "__device__ void k(unsigned *out) {}")
    assert "not a __global__ function" in lull("build", app, "--out", app / "out", status=1).stderr
