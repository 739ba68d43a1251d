"""`make bench-gpu`: prints `name value unit` lines. docs/performance.md gives the method."""

import argparse
import tempfile
import traceback
from pathlib import Path

from bench import faults, leaving, running, science, sharing, throughput, waiting
from bench.rig import Rig
from harness import gpu

PARTS = {
    "leaving": leaving.measure_leaving,
    "race": leaving.measure_race,
    "loss": leaving.measure_loss,
    "interruptions": leaving.measure_interruptions,
    "small": sharing.measure_small,
    "tiny": sharing.measure_tiny,
    "crowded": sharing.measure_crowded,
    "throughput": throughput.measure_collatz,
    "state": throughput.measure_large_state,
    "nbody": science.measure_nbody,
    "ising": science.measure_ising,
    "frb": science.measure_frb,
    "limits": throughput.measure_limits,
    "waiting": waiting.measure_waiting,
    "yielding": waiting.measure_yielding,
    "latency": waiting.measure_latency,
    "run": running.measure_running,
    "faults": faults.measure_faults,
}


def run_part(name, home, trials):
    """A part that fails does not keep the others from being measured."""
    rig = Rig(home / name, trials)
    try:
        PARTS[name](rig)
        return True
    except Exception:
        print(f"# {name} FAILED\n{traceback.format_exc()}", flush=True)
        for agent in rig.project.agents[-1:]:
            print(agent.log()[-1500:], flush=True)
        return False
    finally:
        rig.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--trials", type=int, default=20)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    device = gpu.find_gpu()
    print(f"# {device['model']}, driver for CUDA {device['driver'] / 1000}", flush=True)
    with tempfile.TemporaryDirectory() as home:
        passed = [run_part(name, Path(home), arguments.trials) for name in arguments.parts or PARTS]
    raise SystemExit(not all(passed))


if __name__ == "__main__":
    main()
