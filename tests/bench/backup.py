"""Backs up, checks and restores a large project, while a host goes on syncing.
It prints `name value unit` lines."""

import argparse
import os
import statistics
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from harness.host import Host, collatz_record, sha256
from harness.programs import BIN, ROOT, lull
from harness.project import Project

MIB = 1 << 20


def measure(name, *args):
    """Through GNU time, since a child of this process would be charged with its memory."""
    done = subprocess.run(
        ["time", "-f", "%e %M", BIN / "lull-server", *args], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    seconds, kibibytes = done.stderr.split()[-2:]
    print(f"{name}_time {seconds} s\n{name}_memory {int(kibibytes) / 1024:.1f} MiB", flush=True)


def among_syncs(name, host, action):
    waits, is_over = [], threading.Event()

    def work():
        while not is_over.is_set():
            task, began = host.lease(), time.monotonic()
            host.finish(task, collatz_record(1, 2, 3))
            waits.append(1000 * (time.monotonic() - began))

    (worker := threading.Thread(target=work)).start()
    try:
        action()
    finally:
        is_over.set()
        worker.join()
    print(f"sync_median_{name} {statistics.median(waits):.1f} ms")
    print(f"sync_longest_{name} {max(waits):.1f} ms", flush=True)


def fill(project, options):
    lull("build", ROOT / "kernels/collatz", "--out", project.home / "bundle", "--no-gpu")
    project.publish(project.home / "bundle")
    project.submit("collatz", f"--range=start,count=1..{options.units}:1", "--quorum=1")
    for _ in range(options.files):
        content = os.urandom(MIB)
        assert project.call("PUT", f"/uploads/{sha256(content)}", content).status == 200


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=1000000)
    parser.add_argument("--files", type=int, default=500, help="of 1 MiB each")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="lull-backup-") as home:
        project, backup = Project(Path(home)), Path(home) / "backup"
        try:
            project.server.start()
            fill(project, options)
            host = Host(project)
            among_syncs("alone", host, lambda: time.sleep(3))
            among_syncs("backup", host, lambda: measure("backup", "backup", project.folder, backup))
            measure("second_backup", "backup", project.folder, backup)
            among_syncs("check", host, lambda: measure("check", "check", project.folder))
            measure("restore", "restore", Path(home) / "restored", backup)
            print(f"database {next(backup.glob('*/lull.db')).stat().st_size / MIB:.0f} MiB")
        finally:
            assert not project.close()


if __name__ == "__main__":
    main()
