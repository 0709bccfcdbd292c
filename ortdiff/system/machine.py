"""Describes this machine, without its host or user, and finds the memory limit that a process would reach."""

import contextlib
import os
import platform
from collections.abc import Iterator
from pathlib import Path

import psutil

from ortdiff.results.build import Machine
from ortdiff.results.result import Ceiling

_CGROUP_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# The limit, the usage, and the line of memory.stat for the page cache that the kernel would drop first.
_V2 = ("memory.max", "memory.current", "inactive_file")
_V1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")


def describe_machine() -> Machine:
    return Machine(
        platform=platform.system(),
        os=_os_name(),
        architecture=platform.machine(),
        cpu=_cpu_name(),
        cores=usable_cores(),
        memory_bytes=usable_memory_bytes(),
        libc=" ".join(platform.libc_ver()).strip(),
    )


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def usable_memory_bytes() -> int:
    """Physical memory, or a container's limit where that is lower."""
    limits = [psutil.virtual_memory().total]
    for path in _CGROUP_MEMORY_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def _os_name() -> str:
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        return platform.platform(terse=True)


def _cpu_name() -> str:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor()


def ceiling_of(pid: int, root: Path = Path("/")) -> Ceiling:
    """That of its cgroup or of one above it, or else the machine's memory."""
    machine = psutil.virtual_memory()
    limited = (each for each in _cgroup_ceilings(pid, root) if each.limit_bytes < machine.total)
    whole = Ceiling(limit_bytes=machine.total, left_bytes=machine.available, is_cgroup=False)
    return min(limited, key=lambda each: each.left_bytes, default=whole)


def _cgroup_ceilings(pid: int, root: Path) -> Iterator[Ceiling]:
    try:
        lines = (root / f"proc/{pid}/cgroup").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return
    for _, controllers, name in (line.split(":", 2) for line in lines):
        group = Path(name.lstrip("/"))
        if ".." in group.parts or (controllers and "memory" not in controllers.split(",")):
            continue  # it is outside our view, or says nothing of memory
        limit, usage, cache = _V1 if controllers else _V2
        for folder in (root / "sys/fs/cgroup" / controllers / each for each in (group, *group.parents)):
            with contextlib.suppress(OSError, ValueError):  # "max" is no limit
                most, used = (int((folder / file).read_text()) for file in (limit, usage))
                stat = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                left = max(0, most - used + int(stat.get(cache, 0)))
                yield Ceiling(limit_bytes=most, left_bytes=left, is_cgroup=True)
