"""The command and the environment variables of every process that loads ONNX Runtime."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ortdiff.system.platforms import PLATFORM

_BOOT = str(Path(__file__).parents[2] / "agents" / "python" / "boot.py")

TELEMETRY_OFF = {"ORT_DISABLE_TELEMETRY": "1"}  # ORT 1.29+ uploads by default
# Or small Python objects are invisible to the heap signal.
FORCED_VARIABLES = TELEMETRY_OFF | {"PYTHONMALLOC": "malloc"}
# glibc counts the freed blocks that a thread caches as in use, which would be noise in the heap signal.
NO_THREAD_CACHE = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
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
_TUNING = re.compile(
    r"(|_RJEM_|TC|MI|TBB_)MALLOC_\w+|Malloc\w+|GLIBC_TUNABLES|PYTORCH_\w*ALLOC_CONF|NUMPY_MADVISE_HUGEPAGE"
    r"|(OMP|GOMP|KMP)_\w+|\w+_(NUM|MAX|MAXIMUM)_THREADS|UV_THREADPOOL_SIZE|GO(GC|MAXPROCS|MEMLIMIT)"
)
_PRELOADS = ("LD_PRELOAD", "DYLD_INSERT_LIBRARIES")
_ALLOCATOR = re.compile(r"alloc|hoard|lib[alt]san")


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


def is_tuning(name: str) -> bool:
    """A preloaded allocator is not among them, since its path means nothing on another machine."""
    return bool(_TUNING.fullmatch(name))


def tuning_among(variables: Mapping[str, str]) -> dict[str, str]:
    """As a cell records them: of a list, only the entries that matter, and of a library only its name."""
    found = {name: value for name, value in variables.items() if is_tuning(name)}
    tunables = found.get("GLIBC_TUNABLES", "").split(":")
    found["GLIBC_TUNABLES"] = ":".join(each for each in tunables if not each.startswith("glibc.rtld."))
    for name in _PRELOADS:
        libraries = map(os.path.basename, re.split(r"[\s:]+", variables.get(name, "")))
        found[name] = " ".join(filter(_ALLOCATOR.search, libraries))
    return {name: value for name, value in sorted(found.items()) if value}
