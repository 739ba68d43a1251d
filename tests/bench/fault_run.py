"""The fault run: half of it with files in the project's folder, and half with an object store.
It prints `name value unit` lines, and fails if anything is wrong or a fault never struck."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from harness.disks import enter_own_mounts, has_own_mounts
from harness.fault_run import FaultRun
from harness.object_store import MISSING, ObjectStore, find_minio
from harness.programs import bundles_in

MOST_SHOWN = 20


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, default=200, help="of server and agents, at least")
    parser.add_argument("--bundles", type=Path, help="a folder with the apps' bundles, if built")
    options = parser.parse_args()
    if not 4 <= options.kills <= 2000:
        parser.error("--kills takes 4 to 2000")
    return options


def say(line):
    print(line, file=sys.stderr, flush=True)


def run_halves(home, options):
    bundles = bundles_in(options.bundles or home / "bundles")
    runs = [FaultRun(home / "first", bundles, 2 * options.seed)]
    kills, seconds = (options.kills + 1) // 2, 120 + 3 * options.kills
    runs[0].run(kills, seconds)
    with ExitStack() as stack:
        store = ObjectStore(home / "store") if find_minio() else None
        if store:
            stack.callback(store.stop)
            store.start()
        else:
            say(f"The fault store_down is skipped: {MISSING}.")
        runs.append(FaultRun(home / "second", bundles, 2 * options.seed + 1, store))
        runs[1].run(kills, seconds)
    return runs


def main():
    options = parse_arguments()
    enter_own_mounts()
    if not has_own_mounts():
        say("There is no mount namespace to be had, so a limit on files' size plays a full disk.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    home, began = Path(tempfile.mkdtemp(prefix="lull-faults-")), time.monotonic()
    os.environ.update(XDG_CONFIG_HOME=str(home / "config"), XDG_DATA_HOME=str(home / "data"))
    runs = run_halves(home, options)

    struck, seen = Counter(), Counter()
    for run in runs:
        struck.update(run.struck)
        seen.update(run.seen)
    problems = [problem for run in runs for problem in run.problems]
    for kind, count in struck.items():
        print(kind, count, "faults")
    for name, count in seen.items():
        print(name, count, "count")
    print("problems", len(problems), "count")
    print("duration", round(time.monotonic() - began, 1), "s")
    for problem in problems[:MOST_SHOWN]:
        say(problem)
    if problems:
        sys.exit(f"The fault run failed, with the seed {options.seed}. Its logs are in {home}.")
    shutil.rmtree(home)


if __name__ == "__main__":
    main()
