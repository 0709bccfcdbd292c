"""The environment variables that steer an allocator or the number of threads, and so can change a verdict."""

import os
import re
from collections.abc import Mapping

_TUNING = re.compile(
    r"(|_RJEM_|TC|MI|TBB_)MALLOC_\w+|Malloc\w+|GLIBC_TUNABLES|PYTORCH_\w*ALLOC_CONF|NUMPY_MADVISE_HUGEPAGE"
    r"|(OMP|GOMP|KMP)_\w+|\w+_(NUM|MAX|MAXIMUM)_THREADS|UV_THREADPOOL_SIZE|GO(GC|MAXPROCS|MEMLIMIT)"
)
_PRELOADS = ("LD_PRELOAD", "DYLD_INSERT_LIBRARIES")
_ALLOCATOR = re.compile(r"alloc|hoard|lib[alt]san")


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
