"""Shows how memory grows under ONNX Runtime. Needs only the packages in requirements.txt:

    python -m venv venv && venv/bin/pip install -r requirements.txt && venv/bin/python repro.py [ITERATIONS]

It runs setup() of the scenario once and step() many times. Live heap is what malloc has handed out and not
got back, so unlike RSS it does not count freed memory that the allocator holds on to.
"""

from __future__ import annotations

import ctypes
import gc
import importlib
import os
import random
import runpy
import subprocess
import sys
import types
from pathlib import Path
from typing import Any

SCENARIO = "scenario.py"
PROVIDERS: list[Any] = []
PLUGIN = ""  # the module of a plugin provider
OWN_VARIABLES: dict[str, str] = {}
READ_GPU = False
SETTINGS: dict[str, Any] = {}
ITERATIONS = 1000
SEED = 0
TIDY = True  # collect garbage and trim the heap before each reading

FOLDER = Path(__file__).resolve().parent / "scenario"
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
            path_or_bytes = str(FOLDER / Path(path_or_bytes).name)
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


def main() -> None:
    if any(os.environ.get(name) != value for name, value in VARIABLES.items()):
        sys.exit(subprocess.call([sys.executable, *sys.argv], env=variables()))
    import numpy
    import onnxruntime

    steps = max(1, (int(sys.argv[1]) if len(sys.argv) > 1 else ITERATIONS) // 10)
    adapt_sessions(onnxruntime)
    random.seed(SEED)
    numpy.random.seed(SEED)
    os.chdir(FOLDER)
    sys.path.insert(0, str(FOLDER))
    scenario = runpy.run_path(str(FOLDER / SCENARIO))
    state = scenario["setup"](types.SimpleNamespace(providers=PROVIDERS, seed=SEED))
    print(f"onnxruntime {onnxruntime.__version__}, {SCENARIO}")
    readings = []
    for done in range(steps, 11 * steps, steps):
        for _ in range(steps):
            scenario["step"](state)
        readings.append(read_memory())
        print(
            f"{done:9,} iterations:", ", ".join(f"{name} {value:,}" for name, value in readings[-1].items())
        )
    print("Growth an iteration over the second half, with memory in bytes:")
    for name, last in readings[-1].items():
        print(f"  {name}: {(last - readings[4][name]) / (5 * steps):,.3f}".rstrip("0").rstrip("."))


if __name__ == "__main__":
    main()
