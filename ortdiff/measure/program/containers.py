"""Follows the Python containers that grow."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from msgspec.structs import replace

from ortdiff.agents.protocol import ContainerSize, PythonAgent, Weight
from ortdiff.measure.program.hub import Peer
from ortdiff.measure.program.written_caps import written_cap
from ortdiff.results.facts import Container
from ortdiff.system.ledger.libraries import package_of
from ortdiff.verdict.rule import FEWEST_STEPS_TO_END

COST_FACTOR = 8  # the target runs at least this many times as long as looking at it takes
_CHEAP_S = 0.02  # a count that takes less is never put off
_SLOW_S = 0.5  # of CPU time, so that a busy machine hides no container
_SAME_HEAP_BYTES = 100  # a count stirs the heap's pages, so it waits until the heap has moved by more
_FIRST_COUNT_AT = 4  # iterations
_OLDEST = 4  # a count says nothing of a run that is this many times as long
_MOST_FOLLOWED = 4
_FEWEST_WEIGHED = 32  # entries; of more, the newest quarter, as the latest growth is judged too


@dataclass
class _History:
    """Of a container that has not shrunk since it was first seen."""

    cap: int | None
    first_entries: int
    may_be_another: bool = False  # those have changed
    counts: list[tuple[float, int]] = field(default_factory=list)  # a position, and its entries there
    number_bytes: int | None = None
    name: str | None = None
    package: str | None = None
    is_named: bool = False
    written_cap: int | None = None  # which its code is seen to keep to
    weight: Weight | None = None
    weighed_at: int = 0  # entries

    @property
    def best_cap(self) -> int | None:
        """Code that checks before it adds keeps one entry more. With still more, its check does not work."""
        entries, written = self.counts[-1][1], self.written_cap
        return max(written, entries) if written and entries <= written + 1 else self.cap

    @property
    def keeps_rising(self) -> bool:
        return len(self.counts) > 2 and all(a[1] < b[1] for a, b in pairwise(self.counts))

    @property
    def has_only_jumped(self) -> bool:
        """As when a new object takes the address of a smaller one."""
        sizes = [entries for _, entries in self.counts]
        return len(set(sizes)) == 2 and (sizes[-2] == sizes[-1] or self.may_be_another)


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
        self._by_phase: dict[
            int, list[int]
        ] = {}  # the entries of each, for as long as every phase has added some
        self.kept_across_phases: str | None = None

    @property
    def found(self) -> tuple[Container, ...]:
        return tuple((self._earlier | self._growing).values())

    def restart(self, origin: float) -> None:
        """A new phase begins after this position. What grew in the one before is kept."""
        self._earlier |= self._growing
        ends = {at: [*self._by_phase.get(at, ()), each.counts[-1][1]] for at, each in self._histories.items()}
        self._by_phase = {at: counts for at, counts in ends.items() if counts == sorted(set(counts))}
        self._origin = self._position = origin
        self._histories, self._growing, self._heap = {}, {}, None

    def follow(self, position: float, heap: int | None, deadline: float, is_wanted: bool) -> None:
        length, counted = position - self._origin, self._position - self._origin
        self._growing = {
            at: each
            for at, each in self._growing.items()
            if _OLDEST * (each.window[1] - self._origin) >= length
        }
        has_doubled = length >= max(2 * counted, _FIRST_COUNT_AT)
        # A slow count is put off, but a program must not end with a verdict and no count to go by.
        may_wait = self._is_slow and counted >= FEWEST_STEPS_TO_END and length <= _OLDEST * counted
        at_once = has_doubled and self._may_end_soon and not may_wait
        if at_once or ((has_doubled or is_wanted) and time.monotonic() >= self._not_before):
            self._count(position, heap, deadline)

    def _count(self, position: float, heap: int | None, deadline: float) -> None:
        began = time.monotonic()
        if heap is None or self._heap is None or abs(heap - self._heap) > _SAME_HEAP_BYTES:
            self._heap = heap
            listed, cpu_s = self._peer.call(deadline, PythonAgent.container_sizes)
            sizes, self._is_slow = {size.address: size for size in listed}, cpu_s > _SLOW_S
            self._histories = dict(self._continued(sizes, position))
            for address, counts in self._by_phase.items():
                if counts[1:] and address in sizes and sizes[address].entries > counts[-1]:
                    self.kept_across_phases = self.kept_across_phases or self._name(address, deadline)
        self._position = position
        growing = self._fastest(position, deadline)
        wait_s = COST_FACTOR * (time.monotonic() - began - _CHEAP_S)
        self._growing = self._weighed(growing, deadline, 1.25 if heap is None else 2)
        self._not_before = time.monotonic() + wait_s

    def _continued(self, sizes: dict[int, ContainerSize], position: float) -> Iterator[tuple[int, _History]]:
        """A list that is copied at each step has a new address, and is known by its first entries."""
        old, firsts = self._histories, {at: size.first_entries for at, size in sizes.items()}
        same = {at for at, each in old.items() if firsts.get(at) == each.first_entries}
        left = {each.first_entries: at for at, each in old.items() if each.first_entries and at not in same}
        copies = {
            at: old.pop(left.pop(first)) for at, first in firsts.items() if first in left and at not in same
        }
        for at, size in sizes.items():
            history = copies.get(at) or old.get(at)
            if not history or history.counts[-1][1] > size.entries:
                history = _History(size.cap, size.first_entries)
            elif history.first_entries != size.first_entries:
                history.may_be_another = True
            history.counts = [*history.counts[-15:], (position, size.entries)]
            history.cap, history.first_entries = size.cap, size.first_entries
            history.number_bytes = size.number_bytes
            yield at, history

    def _fastest(self, position: float, deadline: float) -> dict[int, Container]:
        """Of those that gained entries in the second half of the run."""
        growing, middle = {}, (self._origin + position) / 2
        for address, history in self._histories.items():
            earlier = [count for count in history.counts if count[0] <= middle] or history.counts[:1]
            (since, before), (_, entries) = earlier[-1], history.counts[-1]
            # Two counts can rise by chance, in a list that fills and is emptied in turn.
            is_steady = len(history.counts) > 2 or history.cap or entries - before >= 0.9 * (position - since)
            if entries > before and is_steady and (history.cap or not history.has_only_jumped):
                growing[address] = Container(
                    entries=entries,
                    added=entries - before,
                    window=(since, position),
                    cap=history.cap,
                    bytes_per_entry=history.number_bytes,
                    small_bytes_per_entry=history.number_bytes and history.number_bytes - 8,
                    holds_numbers=history.number_bytes is not None,
                )
        fastest = sorted(growing, key=lambda address: -growing[address].added)[:_MOST_FOLLOWED]
        if self._is_slow:  # finding a name then takes seconds
            fastest = [address for address in fastest if self._histories[address].keeps_rising]
        named = {
            at: replace(growing[at], name=self._name(at, deadline), package=each.package, cap=each.best_cap)
            for at in fastest
            for each in [self._histories[at]]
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
            if found := self._peer.call(deadline, PythonAgent.container_name, address):
                history.name, history.package = (
                    found.text,
                    package_of(found.class_file or found.variable_file),
                )
            if history.cap is None:
                history.written_cap = written_cap(
                    lambda names: self._peer.call(deadline, PythonAgent.container_scopes, address, names)
                )
            history.is_named = True
        return history.name

    def count_at_end(self, position: float, deadline: float) -> None:
        if position > self._position:
            self._count(position, None, deadline)

    def _weighed(self, growing: dict[int, Container], deadline: float, factor: float) -> dict[int, Container]:
        """That is slow, so it is done again only once a container has grown by this factor."""
        if any(each.entries >= factor * self._histories[at].weighed_at for at, each in growing.items()):
            # Those with a cap go first, so that what they share with another container counts as that one's.
            order = sorted(growing, key=lambda at: not growing[at].cap)
            wanted = [
                (at, min(growing[at].added, max(_FEWEST_WEIGHED, growing[at].entries // 4))) for at in order
            ]
            weights = self._peer.call(deadline, PythonAgent.container_weights, wanted)
            for (at, _), weight in zip(wanted, weights, strict=True):
                self._histories[at].weight, self._histories[at].weighed_at = weight, growing[at].entries
        return {
            at: replace(
                each,
                bytes_per_entry=weight.heap_bytes,
                small_bytes_per_entry=weight.small_bytes,
                holds_native=weight.holds_native,
                holds_outputs=weight.holds_outputs,
            )
            if (weight := self._histories[at].weight)
            else each
            for at, each in growing.items()
        }


def joined(containers: Iterable[Container]) -> tuple[Container, ...]:
    """Those of one name count as one: the tables of one cache, or its copies in several processes."""
    by_name: dict[object, list[Container]] = {}
    for each in containers:
        by_name.setdefault((each.name or id(each), bool(each.cap)), []).append(each)
    return tuple(_as_one(parts) if parts[1:] else parts[0] for parts in by_name.values())


def _as_one(parts: list[Container]) -> Container:
    """It has the entries of the fastest, which take the bytes of all."""
    lead = max(parts, key=lambda each: each.entry_rate)
    whole = sum(each.byte_rate for each in parts) / lead.entry_rate
    small = sum((each.small_bytes_per_entry or 0) * each.entry_rate for each in parts) / lead.entry_rate
    return replace(
        lead,
        cap=round(sum(each.bytes_when_full for each in parts) / whole) if lead.cap and whole else lead.cap,
        bytes_per_entry=whole or None,
        small_bytes_per_entry=small,
        holds_numbers=all(each.holds_numbers for each in parts),
        holds_native=any(each.holds_native for each in parts),
        holds_outputs=any(each.holds_outputs for each in parts),
    )
