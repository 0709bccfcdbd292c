"""The processes under a PID, and their readings. Nothing here signals, traces or writes to a process."""

import contextlib
import os
import time
from collections import Counter

import psutil

from ortdiff.errors import InputError
from ortdiff.results.signals import Sample, Signal
from ortdiff.system.gpu.any_device import gpu_bytes_by_pid
from ortdiff.system.sampler import mapped_files, sample_tree

_LEAST_AGE_S = 3.0  # a helper that is gone sooner, such as a health check, is only noise
_LISTING_PERIOD_S = 1.0  # a listing reads every process of the machine
# The signals that are also recorded for each process, as "rss.PID".
OF_EACH = (Signal.RSS, Signal.RSS_ANON, Signal.THREADS, Signal.DESCRIPTORS, Signal.GPU)


class RunningTree:
    def __init__(self, pid: int) -> None:
        """Raises InputError."""
        try:
            self.root = psutil.Process(pid)
            self.names, self._started = {pid: self.root.name()}, {pid: self.root.create_time()}
            self.root.memory_info()
        except psutil.AccessDenied:
            raise InputError(
                f"PID: no permission to read process {pid}; watch as its user, or as root"
            ) from None
        except (psutil.Error, ValueError, OverflowError):
            raise InputError(f"PID: no process {pid} is running") from None
        if not _read(self.root):
            raise InputError(f"PID: process {pid} has ended, or has no memory of its own")
        self._members, self._listed_at = [self.root], -_LISTING_PERIOD_S
        self.workers_ended = self._vacancies = 0
        self._take_in_workers()

    @property
    def pids(self) -> list[int]:
        return [member.pid for member in self._members]

    @property
    def has_ended(self) -> bool:
        return self.root not in self._members

    def age_s(self, pid: int) -> float:
        return time.time() - self._started[pid]

    def sample(self) -> Sample | None:
        """None if a process has ended or been replaced, so that the totals can no longer be compared."""
        count = len(self._members)
        self._take_in_workers()
        if self._vacancies and (joined := len(self._members) - count):
            self._vacancies = max(0, self._vacancies - joined)
            return None
        readings = {member: sample for member in self._members if (sample := _read(member))}
        if gone := len(self._members) - len(readings):
            self._members = list(readings)
            self.workers_ended += 0 if self.has_ended else gone
            self._vacancies += gone
            return None
        total: Counter[str] = Counter()
        on_gpu = gpu_bytes_by_pid(self.pids)
        for member, sample in readings.items():
            sample |= {Signal.GPU.value: on_gpu[member.pid]} if member.pid in on_gpu else {}
            total.update(sample)
            if len(readings) > 1:
                total.update(
                    {f"{signal}.{member.pid}": sample[signal] for signal in OF_EACH if signal in sample}
                )
        return dict(total) | mapped_files(self.pids)

    def _take_in_workers(self) -> None:
        if time.monotonic() - self._listed_at < _LISTING_PERIOD_S:
            return
        self._listed_at = time.monotonic()
        with contextlib.suppress(psutil.Error):
            for child in self.root.children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    is_new = child not in self._members and child.pid != os.getpid()
                    if is_new and time.time() - child.create_time() >= _LEAST_AGE_S and _read(child):
                        self.names[child.pid], self._started[child.pid] = child.name(), child.create_time()
                        self._members.append(child)


def _read(process: psutil.Process) -> Sample:
    """Empty once it has ended, though its PID may have gone to another."""
    sample = sample_tree([process.pid])
    del sample[Signal.RSS_CHILDREN]
    return sample if sample[Signal.RSS] and process.is_running() else {}
