"""All that one command found: its cells, the transitions between them, and its answer."""

from enum import StrEnum
from functools import cached_property

from msgspec import Struct, field

from ortdiff.results.advice import Advice, Explanation, Remedy, Site
from ortdiff.results.build import Machine
from ortdiff.results.cell import Cell
from ortdiff.results.measurement import Limits

SCHEMA = 1


class WatchedProcess(Struct, frozen=True, kw_only=True):
    """One process of the tree. Its rates are fitted to the part of the watch that the verdict rests on."""

    pid: int
    name: str
    rss_bytes: int  # at its last sample
    rates_per_second: dict[str, float] = field(default_factory=dict)  # by signal, of those that rose


class Ceiling(Struct, frozen=True, kw_only=True):
    """The memory limit that the process would reach first."""

    limit_bytes: int
    left_bytes: int
    is_cgroup: bool  # and not the machine's memory


class Watched(Struct, frozen=True, kw_only=True):
    pid: int
    processes: tuple[WatchedProcess, ...] = ()
    library: str | None = None  # the file of the ORT that it had loaded
    ceiling: Ceiling | None = None
    next_command: str | None = None  # that would measure it from inside


class Listing(Struct, frozen=True, kw_only=True):
    """The text of a file that was run, without its secrets."""

    name: str
    text: str
    language: str | None = None
    is_whole: bool = True  # false if only its start is kept


class ModelSummary(Struct, frozen=True, kw_only=True):
    """Only the size is known of a model in ORT's own format."""

    name: str
    size_bytes: int  # with its external data
    opsets: dict[str, int] = field(default_factory=dict)  # by domain
    operators: dict[str, int] = field(default_factory=dict)  # how many nodes there are of each
    inputs: tuple[str, ...] = ()  # such as "ids: int64[batch, 128]"


class Level(StrEnum):
    PEAK = "peak"
    STEADY = "steady"


class Budget(Struct, frozen=True):
    level: Level
    most_bytes: int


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
    """A change between two builds of one column."""

    scenario: str
    provider: str
    kind: Change
    before: str  # a version
    after: str
    before_cell: str  # a cell's id
    after_cell: str
    skipped: tuple[str, ...] = ()  # the builds between them that gave no verdict
    unlike_machines: bool = False  # its sides ran on machines that differ
    repeated: bool = True  # false only where `report` has joined sides that were each measured once


class Scenario(Struct, frozen=True, kw_only=True):
    name: str
    sha256: str
    kind: str = "scenario"
    language: str | None = None  # of a command, where that can be told
    models: dict[str, str] = field(default_factory=dict)  # file name to SHA-256
    starts: int = 0  # in all its cells, and for advice or a trace
    listings: tuple[Listing, ...] = ()  # the code, with --include-source; each is cut at 65,536 characters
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
    schema: int = SCHEMA  # later releases add keys, so ignore those that you do not know
    cells: tuple[Cell, ...]
    transitions: tuple[Transition, ...] = ()
    conclusion: Conclusion | None = None  # of `verify`
    claim: Claim | None = None  # of `verify`
    advice: Advice | None = None  # of `advise`
    recommended_version: str | None = None  # of `advise`
    avoid_versions: tuple[str, ...] = ()  # of `advise`
    remedies: tuple[Remedy, ...] = ()  # of `advise`
    sites: tuple[Site, ...] | None = None  # of `explain`: what the build that leaks more has over the other
    explanations: tuple[Explanation, ...] = ()  # of `explain`, with the build that leaks most first
    budgets: tuple[Budget, ...] = ()  # of --fail-on
    watched: Watched | None = None  # of `watch`
    not_measured: tuple[str, ...] | None = None  # the builds that a search passed over
    releases: dict[str, tuple[str, ...]] = field(default_factory=dict)  # that each package had
    settled: bool = True  # false if the command could not answer its question
    complete: bool = True  # false until the command has finished
    notes: tuple[str, ...] = ()  # warnings, such as a column with two Pythons
    command: tuple[str, ...] = ()  # with its secrets as ***, as in every other text
    ortdiff_version: str = ""
    created: str = ""
    machine: Machine = Machine()
    scenarios: tuple[Scenario, ...] = ()  # the targets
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
