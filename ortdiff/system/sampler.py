"""Samples the host's side of a process tree, from outside."""

import contextlib
import glob
import re
import time
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass

import psutil

from ortdiff.results.signals import Sample, Signal
from ortdiff.system.ledger.header import PAGE_BYTES, header_of
from ortdiff.system.platforms import PLATFORM

# A server that waits for requests still polls a few times a second.
_IDLE_CPU_SHARE, _IDLE_WAKES = 0.01, 5
_ON_A_DEVICE = re.compile(rb"^(\w+)-(\w+) \S+ \S+ (?!00:00 )", re.MULTILINE)  # a line of /proc/PID/maps


def sample_tree(pids: Iterable[int], own_pids: Container[int | None] = ()) -> Sample:
    """All but `own_pids` count as child processes, whose heaps are not read."""
    total: Counter[str] = Counter({Signal.RSS: 0, Signal.RSS_CHILDREN: 0})
    for pid in pids:
        with contextlib.suppress(OSError, psutil.Error):  # it may end at any moment
            sample = PLATFORM.sample(pid)
            if ledger := header_of(pid):  # which is ortdiff's memory
                for signal in sample.keys() & (Signal.RSS, Signal.RSS_ANON, Signal.RSS_PEAK):
                    sample[signal] -= ledger.pages * PAGE_BYTES
            total.update(sample)
            if pid not in own_pids:
                total[Signal.RSS_CHILDREN] += sample.get(Signal.RSS, 0)
    return {str(signal): value for signal, value in total.items()}


def mapped_files(pids: Iterable[int]) -> Sample:
    """Empty unless every process can be read. Only Linux tells, and too slowly for polling."""
    size = 0
    try:
        for pid in pids:
            with open(f"/proc/{pid}/maps", "rb") as maps:
                size += sum(int(end, 16) - int(start, 16) for start, end in _ON_A_DEVICE.findall(maps.read()))
    except OSError:
        return {}
    return {Signal.MAPPED_FILES.value: size}


def waited_ms(pids: Iterable[int]) -> int:
    """How long the thread that was held up most has waited for a core. Only Linux tells."""
    most_ns = 0
    for pid in pids:
        for path in glob.glob(f"/proc/{pid}/task/*/schedstat"):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                most_ns = max(most_ns, int(file.read().split()[1]))
    return most_ns // 1_000_000


def mappings_of(pids: Iterable[int]) -> Counter[str]:
    """Resident bytes by what is mapped. Empty on macOS, which does not tell."""
    total: Counter[str] = Counter()
    for pid in pids:
        with contextlib.suppress(OSError, psutil.Error):
            for mapping in getattr(psutil.Process(pid), "memory_maps", list)():
                total[mapping.path] += mapping.rss
    return total


@dataclass(frozen=True)
class Activity:
    clock_s: float
    cpu_s: float
    wakes: float  # of the process that has woken most

    def is_idle_since(self, before: "Activity") -> bool:
        seconds = self.clock_s - before.clock_s
        return (
            self.cpu_s - before.cpu_s < _IDLE_CPU_SHARE * seconds
            and self.wakes - before.wakes < _IDLE_WAKES * seconds
        )


def activity_of(pids: Iterable[int]) -> Activity:
    cpu_s = wakes = 0.0
    for pid in pids:
        with contextlib.suppress(OSError, psutil.Error):
            process = psutil.Process(pid)
            cpu_s += sum(process.cpu_times()[:4])  # with the children that it has waited for
            wakes = max(wakes, process.num_ctx_switches().voluntary)
    return Activity(time.monotonic(), cpu_s, wakes)
