"""Drives the stand-in NVIDIA driver of tests/standin, whose state.h these structures mirror.

Everything may be set and read while programs run.
"""

import ctypes
import hashlib
import json
import mmap
import os
import shutil
from ctypes import c_char, c_double, c_int64, c_uint32
from pathlib import Path
from uuid import UUID, uuid4

from harness.programs import BUILD

LIBRARIES = BUILD / "standin"
CUDA, NVML = "libcuda.so.1", "libnvidia-ml.so.1"
MIB, GIB = 2**20, 2**30
INSTANCES = 33
STATES = ("working", "absent", "hanging")
Text = c_char * 96


def fields(kind, names):
    return [(name, kind) for name in names.split()]


def has_landlock():
    create_ruleset, ask_version = 444, 1
    return ctypes.CDLL(None).syscall(create_ruleset, None, ctypes.c_size_t(0), ask_version) > 0


class Shared(ctypes.Structure):
    def __setattr__(self, name, value):
        """A misspelt name would otherwise be accepted, and change nothing."""
        if not hasattr(type(self), name):
            raise AttributeError(f"{type(self).__name__} has no {name}")
        super().__setattr__(name, value)

    def set(self, **values):
        for name, value in values.items():
            setattr(self, name, value)
        return self


class Holder(Shared):
    _fields_ = [("life", c_uint32 * 16), *fields(c_int64, "pid allocated running launched_ns")]

    def is_alive(self):
        """A robust mutex's first word holds the id of its owner, until that dies."""
        return self.life[0] & 0x3FFFFFFF != 0


class Other(Shared):
    """Somebody else's process on a GPU. Memory is in bytes, and use in percent."""

    _fields_ = fields(c_int64, "pid graphics memory sm encoder decoder")

    def end(self):
        self.pid = 0


class Gpu(Shared):
    """`launches` counts apps' launches as they start, and `self_tests` the runner's own."""

    _fields_ = [
        *fields(Text, "_uuid _name"),
        *fields(c_int64, "arch memory _present _place _losses broken launch_us most_side_by_side"),
        *fields(c_double, "celsius celsius_slope watts watts_slope"),
        ("_others", Other * 129),
        *fields(c_int64, "launches self_tests most_at_once _busy_ns _counted_until_ns _claims"),
        ("_marks", c_int64 * 2 * 128),
        ("_holders", Holder * 64),
    ]

    @property
    def uuid(self):
        return self._uuid.decode()

    @uuid.setter
    def uuid(self, text):
        self._uuid = f"GPU-{UUID(text.removeprefix('GPU-'))}".encode()

    @property
    def name(self):
        return self._name.decode()

    @name.setter
    def name(self, text):
        self._name = text.encode()

    @property
    def present(self):
        """Contexts do not survive a GPU's absence, however short."""
        return bool(self._present)

    @present.setter
    def present(self, present):
        self._present = present
        self._losses += not present

    @property
    def pids(self):
        """The real processes that hold a context, without pid_offset."""
        return [holder.pid for holder in self._holders if holder.is_alive()]

    @property
    def allocated(self):
        return sum(holder.allocated for holder in self._holders if holder.is_alive())

    @property
    def running(self):
        return sum(holder.running for holder in self._holders if holder.is_alive())

    @property
    def busy_seconds(self):
        return self._busy_ns / 1e9

    def add_process(self, pid, graphics=False, memory=0, sm=0, encoder=0, decoder=0):
        free = [other for other in self._others if not other.pid]
        assert free, "the GPU has too many processes"
        free[0].set(graphics=graphics, memory=memory, sm=sm, encoder=encoder, decoder=decoder)
        return free[0].set(pid=pid)


class Standin(Shared):
    _fields_ = [
        *fields(c_int64, "_state driver_version _losses _sleeps _nvml_missing"),
        *fields(c_int64, "process_utilization_unsupported pid_offset _app_count"),
        ("_apps", Text * 8),
        ("_gpus", Gpu * 32),
    ]
    folder = env = _cpu_bundles = None

    @classmethod
    def create(cls, folder, cpu_bundles):
        folder.mkdir()
        for library in (CUDA, NVML):
            shutil.copy(LIBRARIES / library, folder)
        with open(folder / "state", "w+b") as file:
            file.truncate(ctypes.sizeof(cls))
            made = cls.from_buffer(mmap.mmap(file.fileno(), 0))
        path = os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))
        made.set(folder=folder, env={"LD_LIBRARY_PATH": path}, _cpu_bundles=cpu_bundles)
        return made.set(driver_version=13000)

    @property
    def state(self):
        """One of STATES. After "absent", contexts stay dead and NVML needs nvmlInit again."""
        return STATES[self._state]

    @state.setter
    def state(self, state):
        self._state = STATES.index(state)
        self._losses += state == "absent"

    @property
    def nvml_missing(self):
        """The library does not load, and fails in programs that have already loaded it."""
        return bool(self._nvml_missing)

    @nvml_missing.setter
    def nvml_missing(self, missing):
        # An empty file ends the loader's search. With none, it might find a real library.
        (self.folder / "new").write_bytes(b"" if missing else (LIBRARIES / NVML).read_bytes())
        (self.folder / "new").replace(self.folder / NVML)
        self._nvml_missing = missing

    @property
    def gpus(self):
        """In the driver's order. Assign them in another to change it."""
        return sorted((gpu for gpu in self._gpus if gpu.uuid), key=lambda gpu: gpu._place)

    @gpus.setter
    def gpus(self, gpus):
        assert sorted(gpu.uuid for gpu in gpus) == sorted(gpu.uuid for gpu in self.gpus)
        for place, gpu in enumerate(gpus):
            gpu._place = place

    def add_gpu(self, present=True, **values):
        place = len(self.gpus)
        assert place < len(self._gpus), "the stand-in has too many GPUs"
        gpu = self._gpus[place].set(uuid=str(uuid4()), name=f"Stand-in GPU {place}", _place=place)
        gpu.set(arch=90, memory=8 * GIB, most_side_by_side=32, celsius=40, watts=30)
        return gpu.set(**values, present=present)

    def sleep(self):
        """The machine sleeps and wakes, which ends every context that there is."""
        self._sleeps += 1

    def add_agent(self, project, start=True, always=True, **settings):
        """An agent on these GPUs alone, with these lines in its agent.conf."""
        agent = project.add_agent(cpu=False, start=False, always=always)
        agent.env.update(self.env)
        agent.configure(
            **settings, **({} if has_landlock() else {"accept_weak_confinement": "yes"})
        )
        return agent.start() if start else agent

    def bundle(self, app, min_arch=50, min_driver=12000, cpu=False):
        """A bundle for these GPUs, from an app's name or the Path of its bundle for the CPU."""
        source = app if isinstance(app, Path) else self._cpu_bundles(app)
        manifest = json.loads((source / "manifest.json").read_text())
        variant = manifest["cpu"]["file"]
        image = self._add_variant(source / variant, manifest["files"][variant]["sha256"])
        folder = self.folder / f"bundle {len(list(self.folder.glob('bundle *')))}"
        shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.minisig"))
        (folder / "standin.fatbin").write_bytes(image)
        manifest["files"]["standin.fatbin"] = {
            "size": len(image),
            "sha256": hashlib.sha256(image).hexdigest(),
        }
        manifest["cuda"] = {
            "file": "standin.fatbin",
            "min_arch": min_arch,
            "min_driver": min_driver,
            "variables": ["data"],
        }
        for number, kernel in enumerate(manifest["kernels"].values()):
            kernel["symbol"] = str(number)
        for number, variable in enumerate(manifest.get("symbols", {}).values()):
            variable["symbol"] = f"lull_symbol_{number}"
        if not cpu:
            del manifest["cpu"], manifest["files"][variant]
            (folder / variant).unlink()
        (folder / "manifest.json").write_text(json.dumps(manifest))
        return folder

    def _add_variant(self, path, name):
        if name.encode() not in [app.value for app in self._apps]:
            assert self._app_count < len(self._apps), "the stand-in has too many apps"
            # Copies, because the loader would take links for one library.
            for instance in range(INSTANCES):
                shutil.copy(path, self.folder / f"{name}.{instance}.so")
            self._apps[self._app_count].value = name.encode()
            self._app_count += 1
        return name.encode()
