"""Disks that can be filled. A real one is a small tmpfs, in a mount namespace that only this
process and its children see. Where the system gives none, a limit on the size of files stands in:
writes then fail with EFBIG, not ENOSPC, and the program still sees free space."""

import errno
import os
import resource
import shutil
import subprocess
import sys

UNSHARE = ["unshare", "--user", "--map-root-user", "--mount"]
MARK = "LULL_OWN_MOUNTS"
BLOCK_BYTES = 4096


def enter_own_mounts():
    """Starts this script afresh in such a namespace, if there can be one."""
    if has_own_mounts() or not shutil.which("unshare"):
        return
    trial = subprocess.run([*UNSHARE, "mount", "-t", "tmpfs", "trial", "/tmp"], capture_output=True)
    if trial.returncode == 0:
        os.environ[MARK] = str(os.getpid())
        os.execvp("unshare", [*UNSHARE, sys.executable, *sys.argv])


def has_own_mounts():
    return os.environ.get(MARK) == str(os.getpid())


class SmallDisk:
    def __init__(self, folder, megabytes):
        self.folder, self.ballast = folder, folder / ".ballast"
        folder.mkdir(parents=True)
        options = f"size={megabytes}m,mode=700"
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "lull", folder], check=True)

    def fill(self, _service):
        """Call it again to take up whatever has been freed since."""
        with open(self.ballast, "ab") as ballast:
            while free := shutil.disk_usage(self.folder).free:
                try:
                    size = os.fstat(ballast.fileno()).st_size
                    os.posix_fallocate(ballast.fileno(), size, max(free // 2, BLOCK_BYTES))
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise

    def clear(self, _service):
        self.ballast.unlink()

    def close(self, keeps):
        """With `keeps`, what it held stays in the folder."""
        copy = self.folder.with_suffix(".kept")
        if keeps:
            shutil.copytree(self.folder, copy, ignore=shutil.ignore_patterns(".ballast", "*.sock"))
        subprocess.run(["umount", "--lazy", self.folder], check=True)
        if keeps:
            copy.replace(self.folder)


class SizeLimit:
    def fill(self, service):
        self.limit(service, BLOCK_BYTES)

    def clear(self, service):
        if service.process:
            self.limit(service, resource.getrlimit(resource.RLIMIT_FSIZE)[0])

    def limit(self, service, size):
        hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (size, hard))

    def close(self, keeps):
        return


def make_disk(folder, megabytes):
    return SmallDisk(folder, megabytes) if has_own_mounts() else SizeLimit()
