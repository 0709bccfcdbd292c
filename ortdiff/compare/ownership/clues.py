"""What was measured about one leak, in the terms that decide whose it is."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from ortdiff.agents.names import is_allocator_library
from ortdiff.builds.compatibility import ORT_PACKAGES
from ortdiff.compare.allocations import Party, by_library, party_of
from ortdiff.compare.transitions import RATE_FACTOR, rules_out
from ortdiff.results.advice import Explanation
from ortdiff.results.cell import Cell
from ortdiff.results.finding import Growth, Kind
from ortdiff.results.signals import Signal
from ortdiff.results.verdict import Verdict

MOST = 1 - 1 / RATE_FACTOR  # of a leak: whoever has this share of it is its owner
ORTS_OWN = (Party.ONNXRUNTIME, Party.PROVIDER, Party.BINDING)
_NO_THIRD_PARTY = re.compile(
    "|".join([*ORT_PACKAGES, "numpy", "cffi", "onnxruntime-(node|ep-.*)", "nvidia-.*", "ort(-sys)?"])
)
# Each of these can hold far more of ORT's memory than its stand-in does when Runs are replayed.
_HOLDERS_OF_ORTS_MEMORY = {"InferenceSession", "IOBinding", "OrtValue", "SparseTensor", "ndarray"}


class Outcome(Enum):
    """What became of a leak when one thing was changed."""

    GONE = auto()  # or cut to a third
    STAYS = auto()
    UNCLEAR = auto()


def outcome_in(other: Cell | None, leak: Cell) -> Outcome:
    if other is None or other.axis is not leak.axis:
        return Outcome.UNCLEAR
    if other.verdict is not Verdict.LEAK:
        is_gone = any(rules_out(found, leak) for found in (other, *other.repeats))
        return Outcome.GONE if is_gone else Outcome.UNCLEAR
    if leak.count_rate:
        share = (other.count_rate or 0) / leak.count_rate if other.signal == leak.signal else 0
    else:
        share = (other.byte_rate or 0) / (leak.byte_rate or 1)
    return Outcome.STAYS if share >= MOST else Outcome.GONE if share <= 1 - MOST else Outcome.UNCLEAR


@dataclass(frozen=True)
class Clues:
    """Only `explain` has a trace and a replay."""

    cell: Cell
    traced: Explanation
    language: str | None  # of the program
    other: Cell | None = None  # the same target on another build
    replayed: Cell | None = None  # with ORT's first answers in place of its later ones
    on_cpu: Cell | None = None  # with the CPU provider in place of the cell's

    @property
    def leaks(self) -> list[Growth]:
        return [each for each in self.cell.growths if each.is_leak]

    @property
    def holder(self) -> Growth | None:
        """The largest growth in a container, if containers hold most of the leak."""
        held = [each for each in self.leaks if each.held_by]
        return held[0] if held and self.has_most(held) else None

    def has_most(self, growths: Iterable[Growth]) -> bool:
        return sum(each.byte_rate or 0 for each in growths) >= MOST * (self.cell.byte_rate or math.inf)

    def third_party(self, package: str | None) -> str | None:
        """None for the user's own packages, for ORT's, and for those that allocate for their callers."""
        build = self.cell.build
        own = {each.partition("==")[0] for each in build.local_packages} - {build.package}
        return None if package in own or _NO_THIRD_PARTY.fullmatch(package or "numpy") else package

    @property
    def differs_by_build(self) -> bool:
        return outcome_in(self.other, self.cell) is Outcome.GONE

    @property
    def keeps_orts_objects(self) -> bool:
        return bool(_HOLDERS_OF_ORTS_MEMORY & self.traced.types.keys())

    @property
    def replay_still_called_ort(self) -> bool:
        """As I/O binding does, which is not replayed. So does a process that the agent is not in."""
        recordings = self.replayed.recordings if self.replayed else []
        calls = recordings[0].second_half(Signal.ORT_CALLS) if recordings else []
        return not calls or calls[-1] > calls[0]

    @cached_property
    def _packages(self) -> dict[str | None, str | None]:
        """By library."""
        ledger = self.cell.recordings[0].facts.ledger if self.cell.recordings else None
        return {each.library: each.package for each in (ledger.allocators if ledger else ())}

    def package_of(self, library: str) -> str | None:
        is_orts = party_of(library) in (Party.PROVIDER, Party.BINDING)
        return None if is_orts else self.third_party(self._packages.get(library))

    def party_of(self, library: str) -> Party:
        return Party.PACKAGE if self.package_of(library) else party_of(library)

    @cached_property
    def libraries(self) -> Counter[str]:
        """The rate in each, by the trace or else by the ledger. Empty unless half of the leak is placed."""
        if (self.traced.share or 0) >= 1 / 2:
            return by_library(self.traced.sites)
        rates: Counter[str] = Counter()
        for each in self.leaks:
            if each.library and not is_allocator_library(each.library):
                rates[each.library] += round(each.byte_rate or 0) if self.cell.byte_rate else 1
        return rates if 2 * rates.total() >= (self.cell.byte_rate or 0) else Counter()

    def is_allocated_in(self, *parties: Party) -> bool:
        own = sum(rate for library, rate in self.libraries.items() if self.party_of(library) in parties)
        placed = self.libraries.total()  # a short trace also has what comes and goes
        return 2 * own > placed and own >= MOST * min(placed, self.cell.byte_rate or placed)

    @property
    def allocating_package(self) -> str | None:
        """Whose library allocates the leak, unless objects that could be keeping those blocks pile up too."""
        if not self.is_allocated_in(Party.PACKAGE) or self.traced.types:
            return None
        # A lost object can keep only lost blocks.
        kinds = {each.kind for each in self.leaks if self.package_of(each.library or "")} | {Kind.REACHABLE}
        objects = (
            each for each in self.leaks if party_of(each.library or "node") in (Party.PYTHON, Party.RUNTIME)
        )
        has_counted_objects = self.language == "python" and self.traced.sites
        if not has_counted_objects and any(each.kind in kinds for each in objects):
            return None
        return next(filter(None, (self.package_of(library) for library, _ in self.libraries.most_common())))

    @property
    def calling_package(self) -> str | None:
        """Whose Python or Rust code calls for most of the traced memory."""
        rates: Counter[str | None] = Counter()
        for site in self.traced.sites:
            rates[self.third_party(site.package)] += round(site.bytes_per_iteration)
        return rates.most_common(1)[0][0] if rates else None

    @property
    def may_lose_objects(self) -> list[str]:
        """Python code cannot lose an object, but any extension that is given one can."""
        are_lost = self.cell.is_lost and self.is_allocated_in(Party.PYTHON)
        return list(filter(self.third_party, self.traced.extensions)) if are_lost else []

    @property
    def is_allocated_outside_ort(self) -> bool:
        return self.is_allocated_in(*(party for party in Party if party not in ORTS_OWN))
