"""Describes this machine for a result file. Nothing here names the host or its user."""

import contextlib
import os
import platform
from pathlib import Path

import psutil

from ortdiff.model.machine import Machine

_CGROUP_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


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
