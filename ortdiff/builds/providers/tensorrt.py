"""Finds TensorRT on the system: the package index has no usable wheels of it."""

import ctypes.util
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ortdiff.builds.cuda import TENSORRT_MARKS, cuda_generation
from ortdiff.system.platforms import PLATFORM

_HOMES = ("TENSORRT_HOME", "TENSORRT_ROOT", "TRT_ROOT")
_UNPACKED = ("usr/local/[Tt]ensor[Rr][Tt]*", "opt/[Tt]ensor[Rr][Tt]*")
_INSTALLED = ("usr/lib/*-linux-gnu", "usr/lib64", "usr/lib", "usr/local/lib")
# The oldest compute capability that TensorRT runs on, by the first release that asks for it.
_OLDEST_GPU = {(0, 0): (0, 0), (10, 0): (7, 0), (10, 5): (7, 5)}


@dataclass(frozen=True)
class TensorRt:
    release: tuple[int, int]  # the minor is 0 where the library's name does not tell it
    cuda: int | None = None  # the generation that it was built for, if its library tells
    folders: tuple[Path, ...] = ()  # to add to the library path; none if the loader finds it by itself

    @property
    def oldest_gpu(self) -> tuple[int, int]:
        return max(oldest for since, oldest in _OLDEST_GPU.items() if since <= self.release)


def library_name(major: int) -> str:
    if sys.platform == "win32":
        return "nvinfer.dll" if major < 10 else f"nvinfer_{major}.dll"
    return f"libnvinfer.so.{major}"


def find_tensorrt(major: int, cuda: int | None = None) -> TensorRt | None:
    """The first copy that was built for that CUDA, or else the first for any other."""
    other = None
    for copy in _copies(major):
        if cuda is None or copy.cuda in (cuda, None):
            return copy
        other = other or copy
    return other


def _copies(major: int) -> Iterator[TensorRt]:
    """The one that the user names comes first, and then the one that the loader would take."""
    name, root = library_name(major), Path("/")

    def having_it(folders: list[Path]) -> list[Path]:
        return [folder for folder in folders if os.path.exists(folder / name)]

    def inside(homes: list[Path]) -> list[Path]:
        return having_it([home.absolute() / part for home in homes for part in ("lib", "bin", "")])

    named = inside([Path(home).expanduser() for home in map(os.environ.get, _HOMES) if home])
    on_path = [Path(each) for each in os.environ.get(PLATFORM.library_path, "").split(os.pathsep) if each]
    searched = having_it([*on_path, *(folder for pattern in _INSTALLED for folder in root.glob(pattern))])
    unpacked = inside([home for pattern in _UNPACKED for home in sorted(root.glob(pattern), reverse=True)])
    folders = dict.fromkeys([*named, *searched, *unpacked])
    for folder in folders:
        library = (folder / name).resolve()
        minor = re.search(rf"\.so\.{major}\.(\d+)", library.name)
        yield TensorRt(
            (major, int(minor[1]) if minor else 0),
            cuda_generation(library, TENSORRT_MARKS),
            () if [folder] == searched[:1] else (folder,),
        )
    if not folders and ctypes.util.find_library("nvinfer") == name:
        yield TensorRt((major, 0))
