"""What `make dist` leaves for the GPU's tests and benchmarks, and finding the GPU."""

import json
import subprocess

from harness.programs import BUILD, is_shipped, lull

CHECKS = BUILD.parent / "checks"


def bundle(name):
    return (BUILD / "bundles" if is_shipped(name) else CHECKS) / name


def find_gpu():
    """Returns the device, or raises: these suites never pass without one."""
    done = lull("test", bundle("collatz"), "--json")
    device = json.loads(done.stdout)["device"]
    if device["kind"] != "cuda":
        raise RuntimeError(f"this needs a GPU. {done.stderr}")
    return device


def used_mib():
    query = ["nvidia-smi", "--id=0", "--format=csv,noheader,nounits", "--query-gpu=memory.used"]
    return int(subprocess.check_output(query))
