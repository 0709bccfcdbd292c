"""Shows how memory grows under ONNX Runtime. README.md says what to install.

    python repro.py [ITERATIONS]

An iteration is a call of a scenario's step(), or a script's Run or new session. Live heap is what malloc has
handed out and not got back, so unlike RSS it does not count freed memory that the allocator holds on to.
"""

from __future__ import annotations

import atexit
import builtins
import contextlib
import ctypes
import gc
import importlib
import os
import random
import runpy
import sys
import tempfile
import threading
import time
import types
from pathlib import Path
from typing import Any

PROGRAM = "scenario/scenario.py"
IS_SCRIPT = False  # or else it has setup() and step()
ARGUMENTS: list[str] = []
STDIN = ""  # the file that it reads; without one, its input is empty
FOLDER = "scenario"  # to run in
PATHS: list[str] = []  # of the project's own modules
PROVIDERS: list[Any] = []
PLUGIN = ""  # the module of a plugin provider
OWN_VARIABLES: dict[str, str] = {}
READ_GPU = False
SETTINGS: dict[str, Any] = {}
BEFORE = 0  # the iterations before the loop that is looked at
ITERATIONS = 1000
SEED = 0
TIDY = True  # collect garbage and trim the heap before each reading

HERE = Path(__file__).resolve().parent
DONE = "REPRO_DONE"  # names the file by which the measured process says that it has all its readings
# A script that is about to end is left to do so, within these:
FINISH_SECONDS, FINISH_BYTES = 3, 2**28
VARIABLES = {
    "PYTHONMALLOC": "malloc",  # puts Python's small objects in the heap that is measured
    "ORT_DISABLE_TELEMETRY": "1",
    "GLIBC_TUNABLES": "glibc.rtld.execstack=2",  # lets glibc 2.41+ load the oldest wheels
    **OWN_VARIABLES,
}


class Mallinfo2(ctypes.Structure):
    _fields_ = [(f"field{i}", ctypes.c_size_t) for i in range(10)]


def read_memory() -> dict[str, int]:
    import psutil

    libc = None if sys.platform == "win32" else ctypes.CDLL(None)
    if TIDY:
        gc.collect()
        getattr(libc, "malloc_trim", int)(0)
    tree = [psutil.Process(), *psutil.Process().children(recursive=True)]
    reading = {"RSS": sum(process.memory_info().rss for process in tree)}
    if libc and hasattr(libc, "mallinfo2"):
        libc.mallinfo2.restype = Mallinfo2
        info = libc.mallinfo2()
        reading["live heap"] = info.field4 + info.field7  # hblkhd + uordblks
    if READ_GPU:
        import pynvml

        pynvml.nvmlInit()
        gpus = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        reading["GPU (all programs)"] = sum(pynvml.nvmlDeviceGetMemoryInfo(gpu).used for gpu in gpus)
    count = "num_handles" if sys.platform == "win32" else "num_fds"
    reading["descriptors"] = sum(getattr(process, count)() for process in tree)
    reading["threads"] = sum(process.num_threads() for process in tree)
    return reading


def adapt_sessions(ort: Any) -> None:
    """Apply SETTINGS, find the copies of models, and refuse a silent fallback to the CPU."""
    create = ort.InferenceSession.__init__
    wanted = PROVIDERS[0] if isinstance(PROVIDERS[0], str) else PROVIDERS[0][0]
    settings: Any = SETTINGS and importlib.import_module("session_settings").SessionSettings(ort, SETTINGS)
    if PLUGIN:
        ort.register_execution_provider_library(wanted, importlib.import_module(PLUGIN).get_library_path())

    def adapted(session: Any, path_or_bytes: Any, sess_options: Any = None, *args: Any, **kw: Any) -> None:
        if isinstance(path_or_bytes, (str, Path)) and not os.path.exists(path_or_bytes):
            path_or_bytes = str(next(HERE.glob(f"scenario*/**/{Path(path_or_bytes).name}"), path_or_bytes))
        if IS_SCRIPT:
            args, kw = (), {**kw, "providers": PROVIDERS, "provider_options": None}
        sess_options = settings.configured(sess_options) if settings else sess_options or ort.SessionOptions()
        if PLUGIN:
            args, kw = (), {}
            if not sess_options.has_providers():
                devices = [device for device in ort.get_ep_devices() if device.ep_name == wanted]
                options = {} if isinstance(PROVIDERS[0], str) else PROVIDERS[0][1]
                chosen = {key: options[key].upper() for key in options if key in devices[0].ep_metadata}
                devices = [d for d in devices if all(d.ep_metadata[k].upper() == chosen[k] for k in chosen)]
                rest = {key: value for key, value in options.items() if key not in chosen}
                sess_options.add_provider_for_devices(devices[:1], rest)
        create(session, path_or_bytes, sess_options, *args, **kw)
        if settings:
            settings.read_back(session)
        if wanted not in session.get_providers():
            sys.exit(f"{wanted} is not in use: the session has {session.get_providers()}")

    ort.InferenceSession.__init__ = adapted


def variables() -> dict[str, str]:
    """ORT does not find the CUDA and cuDNN of NVIDIA's wheels by itself."""
    name, folder = ("PATH", "bin") if sys.platform == "win32" else ("LD_LIBRARY_PATH", "lib")
    folders = [str(path) for path in Path(sys.prefix).glob(f"**/site-packages/nvidia/*/{folder}")]
    return {**os.environ, **VARIABLES, name: os.pathsep.join(filter(None, [*folders, os.environ.get(name)]))}


class Readings:
    """Reads the memory ten times in the given number of iterations."""

    def __init__(self, iterations: int) -> None:
        self.every, self.done = max(1, iterations // 10), -BEFORE
        self.taken: list[dict[str, int]] = []

    @property
    def is_complete(self) -> bool:
        return len(self.taken) == 10

    def count(self) -> bool:
        """Call it after each iteration. True after the last."""
        self.done += 1
        if self.done > 0 and self.done % self.every == 0:
            self.taken.append(read_memory())
            figures = ", ".join(f"{name} {value:,}" for name, value in self.taken[-1].items())
            print(f"{self.done:9,} iterations: {figures}", file=sys.__stdout__, flush=True)
        return self.is_complete

    def summary(self) -> str:
        if not (half := len(self.taken) // 2):
            return f"The program ended after {self.done + BEFORE:,} iterations, too few to show growth."
        lines = ["Growth an iteration over the second half, with memory in bytes:"]
        for name, last in self.taken[-1].items():
            rate = (last - self.taken[-1 - half][name]) / (half * self.every)
            lines.append(f"  {name}: {rate:,.3f}".rstrip("0").rstrip("."))
        return "\n".join(lines)


def run_scenario(path: str, readings: Readings) -> None:
    scenario = runpy.run_path(path)
    state = scenario["setup"](types.SimpleNamespace(providers=PROVIDERS, seed=SEED))
    scenario["step"](state)
    while not readings.count():
        scenario["step"](state)
    if "teardown" in scenario:
        scenario["teardown"](state)
    print(readings.summary())


def run_script(path: str, readings: Readings, session_class: Any, done: Path) -> None:
    lock, pid = threading.Lock(), os.getpid()

    def is_counting() -> bool:
        return os.getpid() == pid and not readings.is_complete

    def counting(call: Any) -> Any:
        def counted(*args: Any, **kw: Any) -> Any:
            try:
                return call(*args, **kw)
            finally:
                with lock:
                    if is_counting() and readings.count():
                        print(readings.summary(), file=sys.__stdout__, flush=True)
                        done.touch()

        return counted

    for name in dir(session_class):
        if name == "__init__" or name.startswith("run"):
            setattr(session_class, name, counting(getattr(session_class, name)))
    # At exit, since its threads may outlast its last line.
    atexit.register(lambda: print(readings.summary(), file=sys.__stdout__) if is_counting() else None)
    vars(builtins).update(profile=lambda function=None, **_: function or (lambda f: f))  # of memory_profiler
    this_module, script = sys.modules["__main__"], types.ModuleType("__main__")
    vars(script).update(__file__=path, _repro=this_module)
    sys.modules["__main__"] = script
    with contextlib.suppress(KeyboardInterrupt):
        exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(script))


def supervise() -> int:
    """Runs this file again to measure, and stops that process once it has its readings."""
    programs = importlib.import_module("repro_program")
    with tempfile.TemporaryDirectory() as folder:
        done = Path(folder, "done")
        program = programs.start([sys.executable, *sys.argv], STDIN, env={**variables(), DONE: str(done)})
        try:
            while program.poll() is None and not done.exists():
                time.sleep(0.02)
            if program.poll() is None:
                deadline, most = time.monotonic() + FINISH_SECONDS, program.memory_info().rss + FINISH_BYTES
                while (
                    program.poll() is None
                    and time.monotonic() < deadline
                    and program.memory_info().rss < most
                ):
                    time.sleep(0.02)
            return program.poll() or 0
        finally:
            programs.stop(program)


def main() -> None:
    if DONE not in os.environ:
        sys.exit(supervise())
    import numpy
    import onnxruntime

    done = Path(os.environ.pop(DONE))
    readings, path = Readings(int(sys.argv[1]) if len(sys.argv) > 1 else ITERATIONS), HERE / PROGRAM
    adapt_sessions(onnxruntime)
    random.seed(SEED)
    numpy.random.seed(SEED)
    os.chdir(HERE / FOLDER)
    sys.path = [str(path.parent), *sys.path, *(str(HERE / folder) for folder in PATHS)]
    sys.argv = [str(path), *ARGUMENTS]
    print(f"onnxruntime {onnxruntime.__version__}, {path.name}")
    if IS_SCRIPT:
        run_script(str(path), readings, onnxruntime.InferenceSession, done)
    else:
        run_scenario(str(path), readings)


if __name__ == "__main__":
    main()
