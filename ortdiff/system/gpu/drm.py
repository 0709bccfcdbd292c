"""The memory of Linux's DRM clients: Intel's and AMD's GPUs, and NPUs under /dev/accel.

The format is that of the kernel's Documentation/gpu/drm-usage-stats.rst.
"""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ortdiff.units import KIB, MIB

PROC = Path("/proc")
DEVICE_FOLDERS = ("/dev/dri/", "/dev/accel/")

# Each kind counts the same buffers, so a region is read from the first that it has. "total" includes those
# that are evicted or not yet backed, and "memory" is the older name of "resident".
_KINDS = ("total", "resident", "memory")
_SIZE_KEY = re.compile(r"drm-(total|resident|memory)-(?!cycles-)(.+)")  # drm-total-cycles-* is a time
_SIZE = re.compile(r"(\d+)\s*(KiB|MiB)?")
_UNITS = {None: 1, "KiB": KIB, "MiB": MIB}


def drm_bytes_by_pid(pids: Iterable[int]) -> dict[int, int]:
    """Duplicated and inherited descriptors are one client, which counts for the first process that has it."""
    sizes, counted = {}, set()
    for pid in pids:
        sizes[pid] = 0
        for device, fields in _clients_of(pid):
            # An id may be unique only within its device. Without one, nothing tells clients apart.
            client = fields.get("drm-driver"), fields.get("drm-pdev"), fields.get("drm-client-id", device)
            if client not in counted:
                counted.add(client)
                sizes[pid] += _size_of(fields)
    return sizes


def _clients_of(pid: int) -> Iterator[tuple[str, dict[str, str]]]:
    """A process, or a descriptor, may go at any moment."""
    with contextlib.suppress(OSError):
        for entry in list(os.scandir(PROC / str(pid) / "fd")):
            with contextlib.suppress(OSError):
                if (device := os.readlink(entry)).startswith(DEVICE_FOLDERS):
                    text = (PROC / str(pid) / "fdinfo" / entry.name).read_text(errors="replace")
                    pairs = (line.partition(":") for line in text.splitlines())
                    yield device, {key: value.strip() for key, _, value in pairs}


def _size_of(fields: dict[str, str]) -> int:
    regions: dict[str, dict[str, int]] = {}
    for key, value in fields.items():
        if (name := _SIZE_KEY.fullmatch(key)) and (size := _SIZE.fullmatch(value)):
            regions.setdefault(name[2], {})[name[1]] = int(size[1]) * _UNITS[size[2]]
    return sum(kinds[min(kinds, key=_KINDS.index)] for kinds in regions.values())
