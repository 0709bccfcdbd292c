"""Looks for what holds a growing heap: blocks that nothing points to, and Python containers that grow."""

import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from msgspec.structs import replace

from ortdiff.agents.protocol import PythonAgent, Weight
from ortdiff.measure.program.hub import Peer
from ortdiff.model.facts import Container
from ortdiff.model.recording import Recording
from ortdiff.model.signals import Sample, Signal
from ortdiff.units import GIB

_COST_FACTOR = 8  # the target runs at least this many times as long as looking at it takes
_SCAN_SHARE = 1 / 8  # of the time so far, between two scans
_LARGEST_SCAN_BYTES = 2 * GIB
_CHEAP_S = 0.02  # a count that takes less is never put off
_SLOW_S = 0.5
_SAME_HEAP_BYTES = 100  # a count stirs the heap's pages, so it waits until the heap has moved by more
_FIRST_COUNT_AT = 4  # iterations
_MOST_FOLLOWED = 4


class LostBlocks:
    """Scans the heap every so often. A scan takes a tenth of a second, so a quick run ends without any."""

    def __init__(self, period_s: float, may_stop: bool = False) -> None:
        self._may_stop = may_stop
        self.cost_factor = _COST_FACTOR
        self._period_s = period_s
        self._due_s = period_s
        self._began_s = self._cost_s = 0.0  # of the latest scan
        self._latest: tuple[int, Sample] | None = (
            None  # the heap's size at the latest scan, and what it found
        )

    def sample(self, pids: Sequence[int], sample: Sample, seconds: float, at_once: bool = False) -> Sample:
        """`pids` are the processes whose heaps the sample adds up, or none unless all have glibc's malloc."""
        heap, is_due = (
            sample.get(Signal.HEAP),
            at_once or seconds >= max(self._due_s, self._began_s + self.cost_factor * self._cost_s),
        )
        if (
            not (sys.platform == "linux" and pids and heap and is_due)
            or sample[Signal.RSS] > _LARGEST_SCAN_BYTES
        ):
            return {}
        from ortdiff.system.heap_scan.lost import lost_bytes

        began = time.thread_time()
        if (
            self._latest is None or self._latest[0] != heap
        ):  # a heap of exactly the same size has lost nothing
            lost = [size for pid in pids if (size := lost_bytes(pid, self._may_stop)) is not None]
            self._latest = (heap, {Signal.LOST: sum(lost)}) if len(lost) == len(pids) else None
        wait_s = max(self._period_s, _SCAN_SHARE * self._due_s)
        self._due_s = max(self._due_s + wait_s, seconds)
        self._began_s, self._cost_s = seconds, time.thread_time() - began
        return self._latest[1] if self._latest else {}


@dataclass
class _History:
    """Of a container that has not shrunk since it was first seen."""

    cap: int | None
    counts: list[tuple[float, int]] = field(default_factory=list)  # a position, and its entries there
    number_bytes: int | None = None
    name: str | None = None
    is_named: bool = False
    weight: Weight | None = None
    weighed_at: int = 0  # entries

    @property
    def keeps_rising(self) -> bool:
        return len(self.counts) > 2 and all(a[1] < b[1] for a, b in pairwise(self.counts))


class GrowingContainers:
    """Counts the entries of the target's containers, whenever the heap has changed and the run has grown."""

    def __init__(self, peer: Peer, may_end_soon: bool) -> None:
        self._peer, self._may_end_soon = peer, may_end_soon
        self._histories: dict[int, _History] = {}  # by address
        self._position: float = 0
        self._heap: int | None = None
        self._not_before, self._is_slow = 0.0, False
        self._growing: dict[int, Container] = {}
        self._earlier: dict[int, Container] = {}
        self._origin: float = 0

    @property
    def found(self) -> tuple[Container, ...]:
        return tuple((self._earlier | self._growing).values())

    def restart(self, origin: float) -> None:
        """A new phase begins after this position. What grew in the one before is kept."""
        self._earlier |= self._growing
        self._origin = self._position = origin
        self._histories, self._growing, self._heap = {}, {}, None

    def follow(self, position: float, sample: Sample, deadline: float, at_once: bool = False) -> None:
        # What was last counted in the first quarter of the run says nothing of its end.
        middle = (self._origin + position) / 2
        self._growing = {
            at: each for at, each in self._growing.items() if 2 * each.window[1] - self._origin >= middle
        }
        has_doubled = position - self._origin >= max(2 * (self._position - self._origin), _FIRST_COUNT_AT)
        at_once |= has_doubled and self._may_end_soon and not self._is_slow
        if at_once or ((has_doubled or Signal.LOST in sample) and time.monotonic() >= self._not_before):
            self._count(position, sample.get(Signal.HEAP), deadline)

    def _count(self, position: float, heap: int | None, deadline: float) -> None:
        began = time.monotonic()
        if heap is None or self._heap is None or abs(heap - self._heap) > _SAME_HEAP_BYTES:
            self._heap = heap
            sizes = {size.address: size for size in self._peer.call(deadline, PythonAgent.container_sizes)}
            self._histories = {
                address: old
                if (old := self._histories.get(address)) and old.counts[-1][1] <= size.entries
                else _History(size.cap)
                for address, size in sizes.items()
            }
            for address, history in self._histories.items():
                history.counts = [*history.counts[-15:], (position, sizes[address].entries)]
                history.number_bytes = sizes[address].number_bytes
        self._position, self._is_slow = position, time.monotonic() - began > _SLOW_S
        growing = self._fastest(position, deadline)
        wait_s = _COST_FACTOR * (time.monotonic() - began - _CHEAP_S)
        self._growing = self._weighed(growing, deadline)
        self._not_before = time.monotonic() + wait_s

    def _fastest(self, position: float, deadline: float) -> dict[int, Container]:
        """Of those that gained entries in the second half of the run."""
        growing, middle = {}, (self._origin + position) / 2
        for address, history in self._histories.items():
            earlier = [count for count in history.counts if count[0] <= middle] or history.counts[:1]
            (since, before), (_, entries) = earlier[-1], history.counts[-1]
            # Two counts can rise by chance, in a list that fills and is emptied in turn.
            is_steady = len(history.counts) > 2 or history.cap or entries - before >= 0.9 * (position - since)
            if entries > before and is_steady:
                growing[address] = Container(
                    entries=entries,
                    added=entries - before,
                    window=(since, position),
                    cap=history.cap,
                    bytes_per_entry=history.number_bytes,
                    holds_numbers=history.number_bytes is not None,
                )
        fastest = sorted(growing, key=lambda address: -growing[address].added)[:_MOST_FOLLOWED]
        if self._is_slow:  # finding a name then takes seconds
            fastest = [address for address in fastest if self._histories[address].keeps_rising]
        named = {
            address: replace(growing[address], name=self._name(address, deadline)) for address in fastest
        }
        # A new object can take the address of a smaller one, so a young one must be named, and keep rising.
        return {
            address: each
            for address, each in named.items()
            if each.window[0] <= middle or (each.name and (each.cap or self._histories[address].keeps_rising))
        }

    def _name(self, address: int, deadline: float) -> str | None:
        """Asked while the target runs, since a script's local variables are gone once it has ended."""
        history = self._histories[address]
        if not history.is_named:
            history.name = self._peer.call(deadline, PythonAgent.container_name, address)
            history.is_named = True
        return history.name

    def count_at_end(self, recording: Recording, deadline: float) -> bool:
        """Returns whether that showed a cap that was not known, which may call for a longer run."""
        known = {at for at, each in self._growing.items() if each.cap}
        if recording.length > self._position:
            self._count(recording.length, None, deadline)
        return any(each.cap and at not in known for at, each in self._growing.items())

    def _weighed(self, growing: dict[int, Container], deadline: float) -> dict[int, Container]:
        """That is slow, so it is done again only once a container has doubled."""
        if any(each.entries >= 2 * self._histories[at].weighed_at for at, each in growing.items()):
            # Those with a cap go first, so that what they share with another container counts as that one's.
            wanted = [(at, growing[at].added) for at in sorted(growing, key=lambda at: not growing[at].cap)]
            weights = self._peer.call(deadline, PythonAgent.container_weights, wanted)
            for (at, _), weight in zip(wanted, weights, strict=True):
                self._histories[at].weight, self._histories[at].weighed_at = weight, growing[at].entries
        return {
            at: replace(
                each,
                bytes_per_entry=weight.heap_bytes,
                holds_native=weight.holds_native,
                holds_outputs=weight.holds_outputs,
            )
            if (weight := self._histories[at].weight)
            else each
            for at, each in growing.items()
        }


def joined(containers: Iterable[Container]) -> tuple[Container, ...]:
    """Those of one name in several processes count as one."""
    by_name: dict[object, Container] = {}
    for each in containers:
        if (other := by_name.setdefault((each.name or id(each), bool(each.cap)), each)) is not each:
            scale = (other.window[1] - other.window[0]) / (each.window[1] - each.window[0])
            by_name[each.name, bool(each.cap)] = replace(
                other,
                entries=other.entries + each.entries,
                added=other.added + round(each.added * scale),
                cap=other.cap and other.cap + (each.cap or 0),
            )
    return tuple(by_name.values())
