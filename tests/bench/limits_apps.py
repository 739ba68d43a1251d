"""Probes of the limits on apps, bundles and programs. At its limit, each app is run."""

import hashlib
import json
import math
import os
import shutil
import subprocess

from harness.runs import add_host
from limits_rig import APP, KERNEL, LAUNCH, NUMBER, RESULT, NotRun, numbered, padded, probe

GIB = 1 << 30
BYTE = {"type": "u8", "count": 1}
SCRIPT = "#!/bin/sh\n"


def nested(depth, inner, wrap):
    return nested(depth - 1, wrap(inner), wrap) if depth else inner


def by_value(kind, count):
    return {
        "source": f"struct S {{ {kind} a[{count}]; }};\n__global__ void k(S s) {{}}\n",
        "plan": [{**LAUNCH, "args": [{"struct": {"a": [1] * count}}]}],
    }


def set_by_value(size):
    count = math.ceil(size / 128)
    return {
        "source": f"struct alignas(128) S {{ int a; }};\n__device__ S v[{count}];\n" + KERNEL,
        "plan": [{"symbol": "v", "value": [{"struct": {"a": 1}}] * count}, LAUNCH],
    }


def state(**buffer):
    return {"buffers": {**RESULT, "b": buffer}}


APPS = {
    "`app.json`": lambda n: {"files": {"app.json": padded(APP, n)}},
    "a name": lambda n: {"name": "a" * n},
    "sources": lambda n: {
        "sources": ["k.cu", *(names := [f"{name}.cu" for name in numbered("s", n - 1)])],
        "files": dict.fromkeys(names, "\n"),
    },
    "compiler flags": lambda n: {"flags": numbered("-DM", n)},
    "parameters": lambda n: {"params": dict.fromkeys(numbered("p", n), NUMBER)},
    "requirements": lambda n: {"require": ["1"] * n},
    "buffers": lambda n: {"buffers": RESULT | dict.fromkeys(numbered("b", n - 1), BYTE)},
    "result and output buffers together": lambda n: {
        "buffers": RESULT | dict.fromkeys(numbered("b", n - 1), {**BYTE, "role": "output"})
    },
    "a result": lambda n: {
        "buffers": {"r": {"role": "result", "fields": {"f": {"type": "u8", "count": n}}}}
    },
    "any other record": lambda n: state(fields={"f": {"type": "u8", "count": n}}),
    "fields in a record": lambda n: state(fields=dict.fromkeys(numbered("f", n), "u8")),
    "nesting of fields": lambda n: state(**nested(n, "u8", lambda f: {"fields": {"f": f}})),
    "dimensions of a shape": lambda n: state(type="u8", shape=[1] * n),
    "steps": lambda n: {"plan": [LAUNCH] * n},
    "nesting of loops": lambda n: {
        "plan": nested(n, [LAUNCH], lambda do: [{"repeat": 1, "do": do}])
    },
    "arguments of a kernel": lambda n: {
        "source": f"__global__ void k({', '.join(numbered('int a', n))}) {{}}\n",
        "plan": [{**LAUNCH, "args": [1] * n}],
    },
    "an expression": lambda n: {"require": [("1" + "+1" * ((n - 1) // 2)).rjust(n)]},
    "nesting in an expression": lambda n: {"require": ["(" * n + "1" + ")" * n]},
    "structs by value in one launch": lambda n: by_value("double", math.ceil(n / 8)),
    "numbers and pointers in one struct": lambda n: by_value("char", n),
    'a variable set by `"value"`': set_by_value,
}
for what, fields in APPS.items():
    probe(what)(lambda rig, n, fields=fields: run_unit(rig, rig.app(**fields(n))))


def run_unit(rig, folder, *flags):
    rig.run("lull", "test", folder, "--cpu", *flags)


def copy_bundle(rig):
    shutil.copytree(rig.bundle, copy := rig.folder() / "bundle")
    return copy, json.loads((copy / "manifest.json").read_text())


@probe("a manifest")
def manifest(rig, n):
    bundle, content = copy_bundle(rig)
    (bundle / "manifest.json").write_text(padded(content, n))
    run_unit(rig, bundle)
    rig.lull("publish", bundle, "--key", rig.own_project().key, project=rig.own_project())


@probe("module variables", at="builds", is_slow=True)
def variables(rig, n):
    if not shutil.which("nvcc"):
        raise NotRun("it takes nvcc")
    names = numbered("v", n)
    source = (
        f"__device__ int {', '.join(names)};\n__global__ void k() {{ {'++; '.join(names)}++; }}"
    )
    rig.run(
        "lull", "build", rig.app(source, min_arch=90), "--no-cpu", "--out", rig.folder() / "out"
    )


@probe("a fatbin or CPU variant")
def code(rig, n):
    bundle, content = copy_bundle(rig)
    os.truncate(bundle / "cpu.so", n)
    with open(bundle / "cpu.so", "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    content["files"]["cpu.so"] = {"size": n, "sha256": digest}
    (bundle / "manifest.json").write_text(json.dumps(content))
    run_unit(rig, bundle)


@probe("any other file")
def file(rig, n):
    if n % GIB == 0:
        raise NotRun("too large")
    (path := rig.folder() / "large.bin").touch()
    os.truncate(path, n)
    app = rig.app(**state(role="input", type="u8"))
    run_unit(rig, rig.build(app), f"--set=b={path}")


def submit_sizes(rig, sizes):
    def publish():
        buffers = {f"b{i}": {"type": "u8", "count": f"p{i}"} for i in range(5)}
        params = dict.fromkeys(numbered("p", 5), NUMBER)
        rig.project.publish(
            rig.build(rig.app(name="wide", params=params, buffers=RESULT | buffers))
        )

    rig.keep(publish)
    flags = [f"--set=p{i}={size}" for i, size in enumerate(sizes)]
    rig.lull("submit", "wide", *flags, "--name", name := rig.name())
    rig.lull("batch", "cancel", name)


SUBMITTED = "is submitted, but too large to run"
probe("a buffer", at=SUBMITTED)(lambda rig, n: submit_sizes(rig, [n]))
# The result takes 4 bytes.
probe("all of a unit's buffers", at=SUBMITTED)(
    lambda rig, n: submit_sizes(rig, [n // 5] * 4 + [n - n // 5 * 4 - 4])
)


def draft(rig, **files):
    rig.run("lull", "new", rig.folder() / "app", rig.folder(**files) / "k.cu")


probe("source that `lull new` reads")(lambda rig, n: draft(rig, **{"k.cu": KERNEL.rjust(n)}))


@probe("files that `lull new` reads")
def headers(rig, n):
    names = [f"{name}.h" for name in numbered("h", n - 1)]
    source = "".join(f'#include "{name}"\n' for name in names) + KERNEL
    draft(rig, **{"k.cu": source}, **dict.fromkeys(names, "\n"))


def run_program(rig, *flags, content=SCRIPT, files=(), **fields):
    text = json.dumps({"format": 1, "name": "p", "program": "p", "must_succeed": True, **fields})
    folder = rig.folder(**{"app.json": text, "p": content, **dict(files)})
    (folder / "p").chmod(0o755)
    run_unit(rig, folder, *flags)


def write_outputs(rig, paths):
    outputs = {f"o{i}": {"file": path, "max_count": 1} for i, path in enumerate(paths)}
    run_program(rig, content=SCRIPT + 'touch "$@"\n', args=paths, outputs=outputs)


probe("a program's arguments")(lambda rig, n: run_program(rig, args=["a"] * n))
probe("all of its arguments")(lambda rig, n: run_program(rig, args=["a" * n]))
probe("its outputs")(lambda rig, n: write_outputs(rig, numbered("o", n)))
probe("the path of an input or output")(lambda rig, n: write_outputs(rig, ["o" * n]))
probe("its time", named=["604800"])(lambda rig, n: run_program(rig, max_seconds=n * 86400))


@probe("its inputs")
def inputs(rig, n):
    path = rig.folder(one="1") / "one"
    flags = [f"--set={name}={path}" for name in numbered("i", n)]
    run_program(rig, *flags, inputs=dict.fromkeys(numbered("i", n), {}))


@probe("its libraries")
def libraries(rig, n):
    folder = rig.folder(**{"l.c": "int l;", "p.c": "int main(void) { return 0; }"})
    subprocess.run(["cc", "-shared", "l.c", "-o", "l"], cwd=folder, check=True)
    subprocess.run(["cc", "p.c", "-o", "p"], cwd=folder, check=True)
    files = {f"lib{i}.so": (folder / "l").read_bytes() for i in range(n)}
    run_program(rig, content=(folder / "p").read_bytes(), files=files, libraries=list(files))


@probe("stdout or stderr of a run", is_slow=True)
def printed(rig, n):
    project = rig.own_project()
    rig.keep(lambda: add_host(project, "ada"))
    (program := rig.folder(p=f"{SCRIPT}head -c {n} /dev/zero\n") / "p").chmod(0o755)
    assert len(rig.lull("run", program, "--on=ada", "--key", project.key, project=project)) == n
