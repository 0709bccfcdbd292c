"""Puts a column's settings into effect from outside, and finds those that had none."""

import ctypes.util
import functools
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ortdiff import settings as names
from ortdiff.builds.recipe import BuildError
from ortdiff.model.verdict import Verdict
from ortdiff.plan.cells import CellSpec
from ortdiff.providers.model import CPU, ProviderList
from ortdiff.providers.table import CUDA
from ortdiff.results.model import Settings

# The library's names, and Debian's package.
_ALLOCATORS = {
    "jemalloc": (("jemalloc",), "libjemalloc2"),
    "tcmalloc": (("tcmalloc_minimal", "tcmalloc"), "libtcmalloc-minimal4"),
    "mimalloc": (("mimalloc",), "libmimalloc2.0"),
}
_CHUNK_BYTES = 1 << 22


@functools.cache
def find_allocator(name: str) -> str | None:
    found = map(ctypes.util.find_library, _ALLOCATORS[name][0]) if sys.platform == "linux" else iter(())
    return next(filter(None, found), None)


def variables_of(settings: Settings) -> dict[str, str]:
    """Raises BuildError."""
    variables = {name: str(settings[name]) for name in names.MALLOC_VARIABLES if name in settings}
    if (allocator := str(settings.get(names.ALLOCATOR))) in _ALLOCATORS:
        library = find_allocator(allocator)
        if library is None:
            cure = f"on Debian, 'apt install {_ALLOCATORS[allocator][1]}'"
            raise BuildError(f"{allocator} cannot be preloaded on this machine; {cure}.", Verdict.UNAVAILABLE)
        variables["LD_PRELOAD"] = " ".join([library, *os.environ.get("LD_PRELOAD", "").split()])
    return variables


def providers_with(settings: Settings, providers: ProviderList) -> ProviderList:
    own = {
        n.removeprefix(names.PROVIDER): str(v) for n, v in settings.items() if n.startswith(names.PROVIDER)
    }
    arena = {names.STRATEGY: str(settings[names.STRATEGY])} if names.STRATEGY in settings else {}
    entries: ProviderList = []
    for position, entry in enumerate(providers):
        name, options = (entry, {}) if isinstance(entry, str) else entry
        options = options | (own if position == 0 and name != CPU else {}) | (arena if name == CUDA else {})
        entries.append((name, options) if options else name)
    return entries


def ineffective_settings(spec: CellSpec, extension: Path, facts: Mapping[str, Any]) -> dict[str, str]:
    """Why, by setting. `facts` are the worker's, with "allocator" for the one that it really has."""
    found: dict[str, str] = dict(facts.get("unapplied", {}))
    allocator = facts.get("allocator")
    for name, value in spec.settings.items():
        key = name.partition(".")[2]
        if name == names.ALLOCATOR:
            if allocator and (allocator in _ALLOCATORS or value != "system") and allocator != value:
                found[name] = f"the process uses {allocator}"
        elif name in names.MALLOC_VARIABLES:
            if allocator not in (None, "glibc"):
                found[name] = "only glibc's malloc reads it"
        elif name != names.TRIM and not facts.get("sessions"):
            found[name] = "no session was created in the measured process"
        elif name.startswith(names.PROVIDER) and spec.provider.ort_name == CPU:
            found[name] = "the CPU provider takes no options"
        elif key and not spec.provider.plugin and not _is_known(key, extension.parent):
            found[name] = "this build does not know the key"
    return found


@functools.cache
def _is_known(key: str, folder: Path) -> bool:
    """ORT ignores a key that it does not know, but one that it reads is spelled out in its binaries."""
    # A provider's own entries are put together from its name and the option's.
    wanted = (key.rpartition(".")[2] if key.startswith("ep.") and key.count(".") > 1 else key).encode()
    for path in sorted(folder.glob("*onnxruntime*.*"), key=lambda path: "pybind" not in path.name):
        with path.open("rb") as file:
            tail = b""
            while chunk := file.read(_CHUNK_BYTES):
                if wanted + b"\0" in tail + chunk:
                    return True
                tail = chunk[-len(wanted) :]
    return False
