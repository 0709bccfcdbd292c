"""Samples a process tree from outside."""

import contextlib
import os
import sys
from collections import Counter

import psutil

from ortdiff.results.trace import Sample, Signal

_STATUS_FIELDS = {
    b"VmRSS": (Signal.RSS, 1024),
    b"RssAnon": (Signal.RSS_ANON, 1024),
    b"RssFile": (Signal.RSS_FILE, 1024),
    b"RssShmem": (Signal.RSS_SHARED, 1024),
    b"VmHWM": (Signal.RSS_PEAK, 1024),
    b"VmData": (Signal.MAPPED, 1024),
    b"Threads": (Signal.THREADS, 1),
}
_MOST_THREADS_TO_WALK = 64  # beyond this, one scan of all processes is cheaper than a file for each thread
_HAS_CHILDREN_FILES = os.path.exists(f"/proc/self/task/{os.getpid()}/children")


def sample_tree(keeper_pid: int, worker_pid: int | None) -> Sample:
    """The sum over everything below the keeper, which adopts daemons and is not itself counted."""
    total: Counter[str] = Counter({Signal.RSS: 0, Signal.RSS_CHILDREN: 0})
    for pid in _descendants(keeper_pid):
        with contextlib.suppress(OSError, psutil.Error):  # it may end at any moment
            sample = _sample_process(pid)
            total.update(sample)
            if pid != worker_pid:
                total[Signal.RSS_CHILDREN] += sample.get(Signal.RSS, 0)
    return {str(signal): value for signal, value in total.items()}


def _sample_process(pid: int) -> Sample:
    sample: Sample = {}
    if sys.platform == "linux":
        with open(f"/proc/{pid}/status", "rb") as status:
            for line in status.read().splitlines():
                name, _, value = line.partition(b":")
                if field := _STATUS_FIELDS.get(name):
                    sample[field[0]] = int(value.split()[0]) * field[1]
        with contextlib.suppress(PermissionError):
            # Since Linux 6.2 the folder's size is the count, which spares listing thousands.
            folder = f"/proc/{pid}/fd"
            sample[Signal.DESCRIPTORS] = os.stat(folder).st_size or len(os.listdir(folder))
    else:
        process = psutil.Process(pid)
        sample[Signal.RSS] = process.memory_info().rss
        sample[Signal.THREADS] = process.num_threads()
        sample[Signal.DESCRIPTORS] = process.num_fds()
    return sample


def _descendants(root: int) -> list[int]:
    found = _walk_children_files(root) if _HAS_CHILDREN_FILES else None
    if found is not None:
        return found
    try:
        return [child.pid for child in psutil.Process(root).children(recursive=True)]
    except psutil.Error:
        return []


def _walk_children_files(root: int) -> list[int] | None:
    pids = [root]
    for pid in pids:
        try:
            threads = os.listdir(f"/proc/{pid}/task")
        except OSError:
            continue
        if len(threads) > _MOST_THREADS_TO_WALK:
            return None
        for thread in threads:
            with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb", 0) as file:
                pids += map(int, file.read().split())
    return list(dict.fromkeys(pids[1:]))
