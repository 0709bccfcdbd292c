"""All that one command found: its cells, the transitions between them, and its answer."""

from enum import StrEnum
from functools import cached_property

from msgspec import Struct, field

from ortdiff.model.advice import Advice, Explanation, Remedy, Site
from ortdiff.model.budget import Budget
from ortdiff.model.cell import Cell
from ortdiff.model.machine import Machine
from ortdiff.model.measurement import Limits
from ortdiff.model.subject import Listing, ModelSummary
from ortdiff.model.watched import Watched


class Change(StrEnum):
    APPEARED = "appeared"
    FIXED = "fixed"
    WORSENED = "worsened"
    IMPROVED = "improved"
    FOOTPRINT_UP = "footprint_up"
    FOOTPRINT_DOWN = "footprint_down"

    @property
    def is_footprint(self) -> bool:
        return self in (Change.FOOTPRINT_UP, Change.FOOTPRINT_DOWN)


class Transition(Struct, frozen=True, kw_only=True):
    scenario: str
    provider: str
    kind: Change
    before: str
    after: str
    before_cell: str
    after_cell: str
    skipped: tuple[str, ...] = ()
    unlike_machines: bool = False
    repeated: bool = True  # false only where `report` has joined sides that were each measured once


class Scenario(Struct, frozen=True, kw_only=True):
    name: str
    sha256: str
    kind: str = "scenario"
    language: str | None = None  # of a command, where that can be told
    models: dict[str, str] = field(default_factory=dict)  # file name to SHA-256
    starts: int = 0  # in all its cells, and for advice or a trace
    listings: tuple[Listing, ...] = ()
    model_summaries: tuple[ModelSummary, ...] = ()


class Conclusion(StrEnum):
    CONFIRMED = "confirmed"
    PARTIAL = "partial"
    REFUTED = "refuted"
    NOT_REPRODUCED = "not_reproduced"
    INCONCLUSIVE = "inconclusive"

    @property
    def is_an_answer(self) -> bool:
        return self not in (Conclusion.NOT_REPRODUCED, Conclusion.INCONCLUSIVE)


class Claim(Struct, frozen=True, kw_only=True):
    """The fix that `verify` checked."""

    broken_cell: str
    fixed_cell: str | None  # None if the leak was not reproduced, and so that build was never run
    reason: str
    ruled_out_share: float | None = None
    first_fixed_release: str | None = None
    release_finding: str | None = None  # what --find-release came to, in a sentence


class Result(Struct, frozen=True, kw_only=True, dict=True):
    cells: tuple[Cell, ...]
    transitions: tuple[Transition, ...] = ()
    conclusion: Conclusion | None = None
    claim: Claim | None = None
    # Of `advise`:
    advice: Advice | None = None
    recommended_version: str | None = None
    avoid_versions: tuple[str, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    # Of `explain`, with the build that leaks most first:
    sites: tuple[Site, ...] | None = None
    explanations: tuple[Explanation, ...] = ()
    budgets: tuple[Budget, ...] = ()  # of --fail-on
    watched: Watched | None = None
    not_measured: tuple[str, ...] | None = None  # the builds that a search passed over
    releases: dict[str, tuple[str, ...]] = field(default_factory=dict)  # that each package had
    settled: bool = True  # false if the command could not answer its question
    complete: bool = True
    notes: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    ortdiff_version: str = ""
    created: str = ""
    machine: Machine = Machine()
    scenarios: tuple[Scenario, ...] = ()
    limits: Limits | None = None
    seed: int = 0
    shard: tuple[int, int] | None = None
    child_environment: dict[str, str] = field(default_factory=dict)

    def cell(self, cell_id: str) -> Cell:
        return self._cells[cell_id]

    def transition_into(self, cell_id: str) -> Transition | None:
        return self._transitions.get(cell_id)

    def versions_beside(self, cell: Cell) -> set[str]:
        """Those that have a cell with the same scenario, provider and settings."""
        return self._versions[cell.column[:3]]

    @cached_property
    def _versions(self) -> dict[tuple[str, str, str], set[str]]:
        versions: dict[tuple[str, str, str], set[str]] = {}
        for cell in self.cells:
            versions.setdefault(cell.column[:3], set()).add(cell.version)
        return versions

    @cached_property
    def _cells(self) -> dict[str, Cell]:
        return {cell.id: cell for cell in self.cells}

    @cached_property
    def _transitions(self) -> dict[str, Transition]:
        return {edge.after_cell: edge for edge in self.transitions}
