"""What was measured about one leak, in the terms that decide whose it is."""

from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto

from ortdiff.compare.allocations import Party, party_of
from ortdiff.compare.transitions import RATE_FACTOR, rules_out
from ortdiff.model.advice import Explanation
from ortdiff.model.cell import Cell
from ortdiff.model.signals import Signal
from ortdiff.model.verdict import Verdict

MOST = 1 - 1 / RATE_FACTOR  # of a leak: whoever has this share of it is its owner
ORTS_OWN = (Party.ONNXRUNTIME, Party.PROVIDER, Party.BINDING)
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
    cell: Cell
    traced: Explanation
    language: str | None  # of the program
    other: Cell | None = None  # the same target on another build
    replayed: Cell | None = None  # with ORT's first answers in place of its later ones
    on_cpu: Cell | None = None  # with the CPU provider in place of the cell's

    @property
    def is_held(self) -> bool:
        """By a container that the target has a name for. Threads and mappings cannot be weighed."""
        share = self.cell.held_share
        return bool(self.cell.held_by) and share is not None and share >= MOST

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

    def is_allocated_in(self, *parties: Party) -> bool:
        rates: Counter[Party] = Counter()
        for site in self.traced.sites:
            rates[party_of(site.library)] += round(site.bytes_per_iteration)
        own = sum(rates[party] for party in parties)
        return own > 0 and own >= MOST * rates.total() and (self.traced.share or 0) >= 1 / 2

    @property
    def is_allocated_outside_ort(self) -> bool:
        return self.is_allocated_in(*(party for party in Party if party not in ORTS_OWN))
