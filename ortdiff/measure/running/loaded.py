"""What a running process has loaded: which ONNX Runtime, and which language's runtime."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil

from ortdiff.measure.program.libraries import ORT_ITSELF

_DELETED = " (deleted)"
# Runtimes whose own heap fills up between collections, by a file that they map.
_RUNTIMES = {
    "java": r"(lib)?jvm\.|java$",
    "javascript": r"(lib)?node(js)?(\.|$)",
    "dotnet": r"(lib)?coreclr\.|dotnet$",
}


@dataclass(frozen=True)
class Loaded:
    is_known: bool = False  # false if the list of mappings may not be read
    library: Path | None = None
    version: str | None = None
    runtime: str | None = None  # java, javascript, dotnet or go


def loaded_in(programs: Mapping[int, str]) -> Loaded:
    """`programs` has the name of each PID, which is all there is where mappings may not be read."""
    files = {pid: paths for pid in programs if (paths := _mapped_files(pid))}
    names = {os.path.basename(path) for paths in files.values() for path in paths} | {*programs.values()}
    runtimes = [name for name, pattern in _RUNTIMES.items() if any(re.match(pattern, each) for each in names)]
    runtime = next(iter(runtimes), "go" if any(map(_is_go, files)) else None)
    for pid, paths in files.items():
        if found := [path for path in sorted(paths) if ORT_ITSELF.match(os.path.basename(path))]:
            version = next(filter(None, (_version_of(path, pid) for path in found)), None)
            return Loaded(True, Path(found[0].removesuffix(_DELETED)), version, runtime)
    return Loaded(bool(files), runtime=runtime)


def _mapped_files(pid: int) -> set[str]:
    with contextlib.suppress(OSError, psutil.Error):
        if sys.platform == "linux":  # psutil would read smaps, for which the kernel walks every page
            lines = Path(f"/proc/{pid}/maps").read_bytes().splitlines()
            return {os.fsdecode(line.split(maxsplit=5)[-1]) for line in lines if b" /" in line}
        return {mapping.path for mapping in getattr(psutil.Process(pid), "memory_maps", list)()}
    return set()


def _is_go(pid: int) -> bool:
    from elftools.common.exceptions import ELFError  # slow to import
    from elftools.elf.elffile import ELFFile

    with contextlib.suppress(OSError, ELFError), open(f"/proc/{pid}/exe", "rb") as program:
        return bool(ELFFile(program).has_section(".go.buildinfo"))
    return False


def _version_of(path: str, pid: int) -> str | None:
    if named := re.search(r"\.(\d+\.\d+\.\d+)(\.dylib)?$", path.removesuffix(_DELETED)):
        return named[1]
    if path.endswith(_DELETED):  # as after an upgrade: the files beside it are now another release's
        return None
    library = Path(f"/proc/{pid}/root{path}" if sys.platform == "linux" else path)  # it may be in a container
    with contextlib.suppress(OSError, ValueError, KeyError):
        if library.parent.name == "capi":
            stated = re.search(
                rb'__version__ = "([\w.+]+)"', (library.parents[1] / "__init__.py").read_bytes()
            )
            return stated[1].decode() if stated else None
        if package := next((up for up in library.parents if up.name == "onnxruntime-node"), None):
            return str(json.loads((package / "package.json").read_bytes())["version"])
    return None
