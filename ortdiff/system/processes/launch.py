"""The command and the environment variables of every process that loads ONNX Runtime."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ortdiff.system.platforms import PLATFORM

_BOOT = str(Path(__file__).parents[2] / "agents" / "python" / "boot.py")

TELEMETRY_OFF = {"ORT_DISABLE_TELEMETRY": "1"}  # ORT 1.29+ uploads by default
# Or small Python objects are invisible to the heap signal.
FORCED_VARIABLES = TELEMETRY_OFF | {"PYTHONMALLOC": "malloc"}
# glibc counts the freed blocks that a thread caches as in use, which would be noise in the heap signal. And
# where threads go on freeing after a trim, blocks in its fast bins would look lost to a scan.
NO_FAST_BINS = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"}
_OF_THE_PARENT_PYTHON = {
    "PYTHONEXECUTABLE",
    "PYTHONHOME",
    "PYTHONINSPECT",
    "PYTHONPATH",
    "PYTHONPLATLIBDIR",
    "PYTHONSTARTUP",
    "PYTHONUSERBASE",
    "VIRTUAL_ENV",
    "__PYVENV_LAUNCHER__",
}
# Where wheels put the libraries that providers load. ORT does not look there by itself.
_PACKAGED_LIBRARIES = (
    "lib/python*/site-packages/nvidia/*/lib",
    "lib/python*/site-packages/tensorrt_libs",
    "Lib/site-packages/nvidia/*/bin",
    "Lib/site-packages/nvidia/*/bin/x86_64",
    "Lib/site-packages/tensorrt_libs",
    "Lib/site-packages/openvino/libs",
)


def worker_command(python: Path, *arguments: str) -> list[str]:
    return [str(python), _BOOT, *arguments]


def worker_variables(
    python: Path, library_folders: Sequence[Path] = (), parents: Mapping[str, str] = os.environ
) -> dict[str, str]:
    inherited = {name: value for name, value in parents.items() if name not in _OF_THE_PARENT_PYTHON}
    path = os.pathsep.join([str(python.parent), parents.get("PATH", os.defpath)])
    variables = inherited | FORCED_VARIABLES | {"PATH": path}
    packaged = [folder for pattern in _PACKAGED_LIBRARIES for folder in python.parent.parent.glob(pattern)]
    if folders := [*sorted(packaged), *library_folders]:
        listed = [*map(str, folders), variables.get(PLATFORM.library_path)]
        variables[PLATFORM.library_path] = os.pathsep.join(filter(None, listed))
    return variables
