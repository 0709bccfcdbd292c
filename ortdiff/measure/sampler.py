"""Samples the host's side of a process tree, from outside."""

import contextlib
from collections import Counter
from collections.abc import Iterable

import psutil

from ortdiff.platforms import PLATFORM
from ortdiff.results.trace import Sample, Signal


def sample_tree(pids: Iterable[int], worker_pid: int | None) -> Sample:
    total: Counter[str] = Counter({Signal.RSS: 0, Signal.RSS_CHILDREN: 0})
    for pid in pids:
        with contextlib.suppress(OSError, psutil.Error):  # it may end at any moment
            sample = PLATFORM.sample(pid)
            total.update(sample)
            if pid != worker_pid:
                total[Signal.RSS_CHILDREN] += sample.get(Signal.RSS, 0)
    return {str(signal): value for signal, value in total.items()}


def mappings_of(pids: Iterable[int]) -> Counter[str]:
    """Resident bytes by what is mapped. Empty on macOS, which does not tell."""
    total: Counter[str] = Counter()
    for pid in pids:
        with contextlib.suppress(OSError, psutil.Error):
            for mapping in getattr(psutil.Process(pid), "memory_maps", list)():
                total[mapping.path] += mapping.rss
    return total
