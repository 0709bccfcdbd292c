"""A GPU for machines without one: compiled stand-ins for NVIDIA's libraries, and an ORT that uses them."""

import subprocess
from pathlib import Path

from fake_builds import write_wheel
from programs import require

_SOURCES = Path(__file__).with_name("standins")

_MODULE = """
import ctypes, json, os
__version__ = {version!r}
LEAK = {leak!r}
MIB = 1 << 20
cuda = ctypes.CDLL("libcuda.so.1")
_file = os.open(os.environ["GPU_STATE"] + "/held", os.O_WRONLY | os.O_CREAT)

def hold(size, managed=0):
    "Have this much on the GPU, beside the context."
    os.pwrite(_file, b"%10d %20d %20d" % (os.getpid(), 400 * MIB + size, managed), 0)

class SessionOptions:
    enable_profiling = False
    profile_file_prefix = ""

class InferenceSession:
    def __init__(self, model, options=None, providers=()):
        self.providers = [entry if isinstance(entry, str) else entry[0] for entry in providers]
        self.options = dict(entry for entry in providers if not isinstance(entry, str))
        self.profile = options and options.profile_file_prefix
        hold(0)
    def get_providers(self): return self.providers
    def set_providers(self): pass
    def run(self): pass
    def end_profiling(self):
        with open(self.profile, "w") as file:
            json.dump([dict(cat="Node", name="node", args=dict(provider=self.providers[0]))], file)
        return self.profile

def get_available_providers():
    return [name + "ExecutionProvider" for name in ("Tensorrt", "CUDA", "Dml", "WebGpu", "CPU")]
"""


def fake_gpu_ort(folder, version="1.23.2", leak=0):
    module = _MODULE.format(version=version, leak=leak)
    return write_wheel(folder, "onnxruntime-gpu", version, {"onnxruntime/__init__.py": module})


def compile_standins(folder, *flags):
    for source, name in (("nvml.c", "libnvidia-ml.so.1"), ("cuda.c", "libcuda.so.1")):
        compile_standin(source, folder / name, *flags)
    return folder


def compile_standin(source, library, *flags):
    require("cc")
    command = ["cc", "-shared", "-fPIC", "-Wall", "-Werror", f"-Wl,-soname,{library.name}", *flags]
    subprocess.run([*command, "-o", library, _SOURCES / source], check=True)
    return library
