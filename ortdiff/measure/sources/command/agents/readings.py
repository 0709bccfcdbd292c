"""Joins what the agents in several processes have read into one sample, and one set of facts."""

import contextlib
from collections import Counter
from collections.abc import Mapping, Sequence

import psutil

from ortdiff.agents.protocol import Progress
from ortdiff.measure.sources.command.agents.hub import Peer
from ortdiff.measure.sources.messages import caught_failure, thread_failure
from ortdiff.model.facts import Facts
from ortdiff.model.signals import HEAP_OF, ITERATIONS_OF, MANAGED_HEAPS, Sample, Signal
from ortdiff.system.sampler import sample_tree

_MOST_WORKERS = 32  # that get series of their own


class Readings:
    def __init__(self) -> None:
        self.heaps: dict[int, int] = {}  # by pid, those that the latest sample adds up
        self._numbers: dict[int, int] = {}  # by pid, of the processes that have called ORT

    def join(self, answers: Mapping[Peer, Progress], tree: Sequence[int]) -> Sample:
        # Python can load a library that has the probe in it. Both agents then read the same heap.
        by_pid: dict[int, Sample] = {}
        iterations: Counter[int] = Counter()
        for peer in sorted(answers, key=lambda peer: peer.is_python):
            by_pid[peer.pid] = by_pid.get(peer.pid, {}) | answers[peer].signals
            iterations[peer.pid] += answers[peer].iterations
        total: Counter[str] = Counter()
        for signals in by_pid.values():
            total.update(signals)
        self.heaps = {pid: signals[Signal.HEAP] for pid, signals in by_pid.items() if Signal.HEAP in signals}
        own = [*self.heaps, *_launchers(list(self.heaps), tree)]
        return sample_tree(tree, own) | dict(total) | self._by_worker(by_pid, iterations)

    def _by_worker(self, by_pid: Mapping[int, Sample], iterations: Counter[int]) -> Sample:
        for pid in self.heaps:
            if iterations[pid] and len(self._numbers) < _MOST_WORKERS:
                self._numbers.setdefault(pid, len(self._numbers) + 1)
        sample: Sample = {}
        for pid in (pid for pid in self.heaps if pid in self._numbers):
            number, heaps = self._numbers[pid], (by_pid[pid].get(s, 0) for s in (Signal.HEAP, *MANAGED_HEAPS))
            sample |= {f"{HEAP_OF}{number}": sum(heaps), f"{ITERATIONS_OF}{number}": iterations[pid]}
        return sample


def _launchers(pids: Sequence[int], tree: Sequence[int]) -> set[int]:
    """Such as a shell or npm. Their RSS is judged too, but their lack of an agent blunts no limit."""
    found: set[int] = set()
    for pid in pids if len(tree) > len(pids) else ():
        with contextlib.suppress(psutil.Error):
            while (pid := psutil.Process(pid).ppid()) in tree:
                found.add(pid)
    return found


def facts_of(peers: Sequence[Peer], heaps: Mapping[int, int]) -> Facts:
    """`heaps` are by pid. One that has no session in it has no arena either."""
    users = [peer.seen for peer in peers if peer.iterations]
    first_heaps = {peer.pid: heap for peer in peers if (heap := peer.seen.heap_at_first_session)}
    runners = [seen for seen in users if seen.runs] or users
    error = runners[0].caught_error if runners and all(seen.caught_error for seen in runners) else None
    return Facts(
        sessions=sum(seen.sessions for seen in users),
        heap_at_first_session=sum(first_heaps.get(pid, heap) for pid, heap in heaps.items()) or None,
        arena_used=any(seen.arena_used for seen in users),
        pattern_used=any(seen.pattern_used for seen in users),
        caught_error=error and caught_failure(error),
        runs=sum(seen.runs - seen.failed_runs for seen in users),
        failed_runs=sum(seen.failed_runs for seen in users),
        thread_error=next(
            (thread_failure(peer.seen.thread_error) for peer in peers if peer.seen.thread_error), None
        ),
        ort_version=next((seen.version for seen in users), None),
        providers=tuple(dict.fromkeys(name for seen in users for name in seen.providers)),
        runtime=next((seen.runtime for seen in runners if seen.runtime), None),
    )
