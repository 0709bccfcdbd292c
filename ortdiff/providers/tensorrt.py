"""Finds TensorRT on the system: the package index has no usable wheels of it."""

import ctypes.util
import os
import sys
from pathlib import Path

from ortdiff.system.platforms import PLATFORM

_HOMES = ("TENSORRT_HOME", "TENSORRT_ROOT", "TRT_ROOT")
_UNPACKED = ("usr/local/[Tt]ensor[Rr][Tt]*", "opt/[Tt]ensor[Rr][Tt]*")
_INSTALLED = ("usr/lib/*-linux-gnu", "usr/lib64", "usr/lib", "usr/local/lib")


def library_name(major: int) -> str:
    if sys.platform == "win32":
        return "nvinfer.dll" if major < 10 else f"nvinfer_{major}.dll"
    return f"libnvinfer.so.{major}"


def find_tensorrt(major: int) -> list[Path] | None:
    """The folders to add to the library path: empty if the loader finds it by itself, None if absent."""
    name, root = library_name(major), Path("/")
    searched = [Path(each) for each in os.environ.get(PLATFORM.library_path, "").split(os.pathsep) if each]
    searched += [folder for pattern in _INSTALLED for folder in root.glob(pattern)]
    if any(os.path.exists(folder / name) for folder in searched):
        return []
    homes = [Path(home) for home in map(os.environ.get, _HOMES) if home]
    homes += [home for pattern in _UNPACKED for home in sorted(root.glob(pattern), reverse=True)]
    for folder in (home / part for home in homes for part in ("lib", "bin", "")):
        if os.path.exists(folder / name):
            return [folder]
    return [] if ctypes.util.find_library("nvinfer") == name else None
