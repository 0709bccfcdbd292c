"""Joins what the agents in several processes have read into one sample, and one set of facts."""

import contextlib
import signal
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import psutil

from ortdiff.agents.excerpts import beginning
from ortdiff.agents.protocol import Error, Progress
from ortdiff.measure.program.endings import own_output
from ortdiff.measure.program.hub import Hub, Peer
from ortdiff.measure.program.watched import Program
from ortdiff.results.facts import Facts
from ortdiff.results.signals import (
    CUDA_SITE,
    HANDLES_OF,
    HEAP_OF,
    ITERATIONS_OF,
    MANAGED_HEAPS,
    Sample,
    Signal,
)
from ortdiff.results.verdict import Failure, Verdict
from ortdiff.system.sampler import mapped_files, sample_tree

_MOST_WORKERS = 32  # that get series of their own


class Readings:
    def __init__(self) -> None:
        self.heaps: dict[int, int] = {}  # by pid, those that the latest sample adds up
        self._numbers: dict[int, int] = {}  # by pid, of the processes that have called ORT
        self.times_read: Counter[Peer] = Counter()

    def join(self, answers: Mapping[Peer, Progress], tree: Sequence[int]) -> Sample:
        # Python can load a library that has the probe in it. Both agents then read the same heap.
        by_pid: dict[int, Sample] = {}
        iterations: Counter[int] = Counter()
        for peer in sorted(answers, key=lambda peer: peer.is_python):
            earlier, signals = by_pid.get(peer.pid, {}), answers[peer].signals
            shapes = {
                name: earlier.get(name, 0) + signals[name]
                for name in signals
                if name.startswith(Signal.SHAPES)
            }
            by_pid[peer.pid] = earlier | signals | shapes
            iterations[peer.pid] += peer.iterations
            self.times_read[peer] += bool(peer.iterations)
        total: Counter[str] = Counter()
        for signals in by_pid.values():
            total.update(signals)
        for name, count in list(total.items()):
            if name.startswith(CUDA_SITE) and (kind := name.split()[1]) not in ("device", "pinned"):
                total[HANDLES_OF + kind] += count
        total[Signal.SESSIONS.value] = sum(peer.seen.sessions for peer in answers)
        self.heaps = {pid: signals[Signal.HEAP] for pid, signals in by_pid.items() if Signal.HEAP in signals}
        own = [*self.heaps, *_launchers(list(self.heaps), tree)]
        return sample_tree(tree, own) | mapped_files(tree) | dict(total) | self._by_worker(by_pid, iterations)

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
    users = [peer.seen for peer in peers if peer.iterations or peer.seen.sessions]
    first_heaps = {peer.pid: heap for peer in peers if (heap := peer.seen.heap_at_first_session)}
    runners = [seen for seen in users if seen.runs] or users
    runs, failed = sum(seen.runs for seen in users), sum(seen.failed_runs for seen in users)
    errors = [seen.caught_error for seen in runners if seen.caught_error]
    thread_errors = [peer.seen.thread_error for peer in peers if peer.seen.thread_error]
    return Facts(
        sessions=sum(seen.sessions for seen in users),
        heap_at_first_session=sum(first_heaps.get(pid, heap) for pid, heap in heaps.items())
        if first_heaps
        else None,
        arena_used=any(seen.arena_used for seen in users),
        pattern_used=any(seen.pattern_used for seen in users),
        shape_sets=next((seen.shape_sets for seen in users), None),
        input_shapes=tuple(shape for seen in users[:1] for shape in seen.input_shapes),
        caught_error=_failure("ORT said:", errors)
        if len(errors) == len(runners) or 2 * failed > runs
        else None,
        runs=runs - failed,
        failed_runs=failed,
        thread_error=_failure("A thread died of", thread_errors),
        ort_version=next((seen.version for seen in runners if seen.version), None),
        providers=tuple(dict.fromkeys(name for seen in users for name in seen.providers)),
        runtime=next((seen.runtime for seen in runners if seen.runtime), None),
    )


def _failure(lead: str, errors: Sequence[Error]) -> Failure | None:
    if not errors:
        return None
    return Failure(
        Verdict.ERROR, f"{lead} {errors[0].summary.strip().removesuffix('.')}.", errors[0].traceback or None
    )


def provider_failure(peers: Iterable[Peer], program: Program) -> Failure | None:
    for seen in (peer.seen for peer in peers):
        if seen.plugin_error:
            reason = f"This build cannot load the provider's plugin: {seen.plugin_error.removesuffix('.')}."
        elif others := seen.fell_back_to or (seen.provider_error and seen.providers):
            refusal = beginning(" ".join((seen.provider_error or "").split()), 400).removesuffix(".")
            unpassed = ", or the scenario did not pass ctx.providers" if program.target.takes_steps else ""
            cause = f"ORT refused the provider: {refusal}" if refusal else f"ORT fell back to it{unpassed}"
            reason = f"A session ran on {', '.join(others)} and not on {program.provider}: {cause}."
        else:
            continue
        return Failure(Verdict.UNAVAILABLE, reason, own_output(program.child) or None)
    return None


def lost_workers(hub: Hub, has_probe: bool, root: Peer | None) -> list[int]:
    """The exit status of each process that had loaded ORT and failed, while the program went on."""
    statuses = []
    for peer in hub.peers:
        if peer is root or (peer.is_gone and not peer.has_exited):  # the latter became another program
            continue
        status = peer.seen.status or hub.statuses.get(peer.pid, peer.seen.status)
        was_outlived = hub.iterations - peer.iterations > peer.others_before
        # With the probe, only a kill leaves no word. Go's own exit does not pass through libc.
        if status is None and has_probe and peer.has_exited and peer.iterations and was_outlived:
            status = None if peer.seen.runtime == "go" else -9
        if peer.seen.error and not status:
            status = 1
        if status and status != -signal.SIGTERM and peer.seen.version:  # a pool dismisses its workers so
            statuses.append(status)
    return statuses
