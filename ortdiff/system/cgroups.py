"""The memory limit that a process would reach first."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil

from ortdiff.model.watched import Ceiling

# The limit, the usage, and the line of memory.stat for the page cache that the kernel would drop first.
_V2 = ("memory.max", "memory.current", "inactive_file")
_V1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")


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
