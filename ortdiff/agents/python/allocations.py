"""Traces what a stretch of steps allocates and does not free, with memray. Never in a measured process."""

from __future__ import annotations

import bisect
import collections
import ctypes
import gc
import linecache
import os
import re
import subprocess
import sys
import sysconfig
from typing import Any, Iterator

from ..excerpts import beginning
from ..names import is_allocating, is_allocator_library, short_name
from ..protocol import Allocations, AllocationSite
from .heap import clear_caches
from .weights import block_bytes

_LARGEST_RECORDS = 400  # finding names is slow, and the rest are a few bytes
_NOT_THE_USERS = (sysconfig.get_path("stdlib"), sysconfig.get_path("platlib"), os.path.dirname(__file__), "<")
_WORKS_FOR_OTHERS = re.compile(
    r"^<|/lib/python[\d.]+/(?!site-packages)|-packages/(numpy|onnxruntime)/|/agents/"
)


def expose_ctypes_malloc() -> None:
    """memray patches each library's imports, which ctypes passes by. Python's raw allocator calls its own."""
    look_up = ctypes.CDLL.__getitem__

    def through_python(library: Any, name: str) -> Any:
        is_libc = os.path.basename(os.fsdecode(library._name or "libc.")).startswith("libc.")
        if is_libc and name in ("malloc", "calloc", "realloc", "free"):
            return library._FuncPtr((f"PyMem_Raw{name.title()}", ctypes.pythonapi))
        return look_up(library, name)

    ctypes.CDLL.__getitem__ = through_python  # type: ignore[method-assign]


class Tracing:
    """Starts as it is made. Each `iterations` is the target's count at that moment."""

    def __init__(self, path: str, iterations: int) -> None:
        import memray

        self._path, self._iterations, self._types = path, iterations, _count_types()
        aggregated = memray.FileFormat.AGGREGATED_ALLOCATIONS
        self._tracker = memray.Tracker(path, native_traces=True, file_format=aggregated)
        self._tracker.__enter__()

    def stop(self, iterations: int) -> Allocations:
        clear_caches()
        gc.collect()
        self._tracker.__exit__(None, None, None)
        types = dict((_count_types() - self._types).most_common(20))
        return Allocations(iterations - self._iterations, list(_sites(self._path)), types)


def _count_types() -> collections.Counter[str]:
    """Of what can be reached from a container. An object whose last reference was lost is not among them."""
    gc.collect()
    containers = gc.get_objects()
    leaves = {id(each): each for each in gc.get_referents(*containers) if not gc.is_tracked(each)}
    return collections.Counter(type(each).__qualname__ for each in (*containers, *leaves.values()))


def _sites(path: str) -> Iterator[AllocationSite]:
    import memray

    records = sorted(memray.FileReader(path).get_leaked_allocation_records(), key=lambda record: -record.size)
    addresses = _Addresses(path)
    for record in records[:_LARGEST_RECORDS]:
        library, offset = addresses.caller(record.native_stack_id)
        names = (name for name, _, _ in record.native_stack_trace(12) if not is_allocating(name))
        name = next(names, "<unknown>")
        is_mapping = record.allocator == memray.AllocatorType.MMAP
        frames = record.stack_trace()
        python, code = _python_line(frames)
        caller_file = next((file for _, file, _ in frames if not _WORKS_FOR_OTHERS.search(file)), None)
        if frames and not caller_file and frames[0][1].startswith(os.path.dirname(__file__)):
            continue  # the agent's own thread
        yield AllocationSite(
            library=library,
            function=f"+{offset:#x}" if name == "<unknown>" else short_name(name),
            python=python,
            code=code,
            caller_file=caller_file,
            bytes=record.size if is_mapping else _as_handed_out(record.size, record.n_allocations),
            blocks=record.n_allocations,
        )


def _as_handed_out(size: int, blocks: int) -> int:
    """With malloc's header and rounding, as the heap signal counts them."""
    return blocks * block_bytes(size // max(blocks, 1))


def _python_line(frames: list[tuple[str, str, int]]) -> tuple[str | None, str | None]:
    """The place of the innermost line of the user's own code, and its text."""
    own = [frame for frame in frames if not frame[1].startswith(_NOT_THE_USERS)] or frames
    if not own:
        return None, None
    _, file, line = own[0]
    return f"{os.path.basename(file)}:{line}", beginning(linecache.getline(file, line).strip(), 120)


class _Addresses:
    """memray's reader names no library, but its dump has each frame's address and where each library lay."""

    def __init__(self, path: str) -> None:
        self._frames = [(0, 0)]  # the address, and the number of the caller's frame
        bases = {}
        dump = subprocess.run(
            [sys.executable, "-m", "memray", "parse", path], capture_output=True, check=True
        )
        for line in dump.stdout.decode(errors="replace").splitlines():
            if found := re.match(r"NATIVE_TRACE_INDEX ip=(0x\w+)?\S* index=(\d+)", line):
                self._frames.append((int(found[1] or "0", 16), int(found[2])))
            elif found := re.match(r"SEGMENT_HEADER filename=(.*) num_segments=\d+ addr=(0x\w+)?", line):
                bases[int(found[2] or "0", 16)] = os.path.basename(found[1])
        self._libraries = sorted({0: "unknown", **bases}.items())

    def caller(self, frame: int) -> tuple[str, int]:
        """The first library up the stack that is not the allocator itself, and the offset in it."""
        found = "unknown", 0
        while 0 < frame < len(self._frames):
            address, frame = self._frames[frame]
            base, name = self._libraries[bisect.bisect(self._libraries, (address + 1,)) - 1]
            found = name, address - base
            if not is_allocator_library(name):
                break
        return found
