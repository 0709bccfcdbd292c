"""Cells, transitions and results. docs/results.md describes each field as saved."""

from enum import StrEnum
from functools import cached_property
from typing import TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from ortdiff.model.advice import Advice, Explanation, Remedy, Site
from ortdiff.model.build import Build, Origin
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.results.trace import Axis, Signal, Stop, Trace

SCHEMA = 1

Settings = dict[str, bool | int | str]


class Memory(StrEnum):
    """Which memory grows."""

    HEAP = "heap"
    PYTHON_OBJECTS = "python_objects"
    ARENA = "arena"
    MAPPINGS = "mappings"
    CHILD_PROCESSES = "child_processes"
    RESIDENT = "resident"
    GPU = "gpu"


class Device(StrEnum):
    """Where a provider keeps its tensors."""

    HOST = "host"
    NVIDIA = "nvidia"
    UNMEASURED = "unmeasured"


class GpuReading(StrEnum):
    PROCESS = "process"
    DEVICE = "device"  # weaker: other programs move it too
    NONE = "none"


class GpuFinding(Struct, frozen=True, kw_only=True):
    """The device's side of a verdict."""

    reading: GpuReading
    verdict: Verdict
    bytes_per_iteration: float | None = None
    interval: tuple[float, float] | None = None
    limit_bytes_per_iteration: float | None = None
    bytes_per_second: float | None = None
    limit_bytes_per_second: float | None = None
    steady_bytes: int | None = None


class Machine(Struct, frozen=True, kw_only=True):
    platform: str = ""
    os: str = ""
    architecture: str = ""
    cpu: str = ""
    cores: int = 0
    memory_bytes: int = 0
    libc: str = ""
    gpu: str = ""

    def is_like(self, other: "Machine") -> bool:
        """The cores count, since they set the threads of ORT and the arenas of malloc."""
        return replace(self, memory_bytes=0) == replace(other, memory_bytes=0)


class Footprint(Struct, frozen=True, kw_only=True):
    """Memory net of the bare import, and speed."""

    steady_bytes: int
    peak_bytes: int
    after_teardown_bytes: int | None = None
    step_seconds: float | None = None
    step_drift: float | None = None  # 0.1: steps got 10% slower over the run


class Placement(Struct, frozen=True, kw_only=True):
    """Where the nodes ran, for a provider other than the CPU."""

    checked: bool
    nodes_on_provider: int = 0
    nodes_elsewhere: int = 0


class Loss(Struct, frozen=True):
    """What LeakSanitizer found unreachable after a run."""

    iterations: int
    bytes: int
    blocks: int


class Finding(Struct, frozen=True, kw_only=True):
    """A verdict with its figures."""

    verdict: Verdict
    reason: str = ""
    signal: Signal | None = None
    memory: Memory | None = None
    bytes_per_iteration: float | None = None
    interval: tuple[float, float] | None = None
    count_per_iteration: float | None = None  # descriptors or threads, as `signal` says
    limit_bytes_per_iteration: float | None = None
    rss_limit_bytes_per_iteration: float | None = None  # coarser, and the one that holds outside the heap
    axis: Axis = Axis.ITERATION
    # In place of the figures above, where nothing marks iterations. `interval` is then per second too.
    bytes_per_second: float | None = None
    count_per_second: float | None = None
    limit_bytes_per_second: float | None = None
    iterations: int = 0
    window: tuple[int, int] | None = None  # the iterations that the rate or the limit was fitted to
    stopped_by: Stop | None = None
    footprint: Footprint | None = None
    gpu: GpuFinding | None = None  # None where all the memory is the host's


_F = TypeVar("_F", bound=Finding)


class Cell(Finding, frozen=True, kw_only=True):
    """One scenario, measured on one build with one provider and one set of settings."""

    id: str
    scenario: str
    version: str
    provider: str
    build: Build
    label: str = ""  # names a wheel or an environment, whose version may not be unique
    settings: Settings = field(default_factory=dict)
    placement: Placement | None = None
    traceback: str | None = None
    missing_attribute: str | None = None
    install_failed: bool = False
    ineffective_settings: tuple[str, ...] = ()
    one_time_bytes: int | None = None
    exit_losses: tuple[Loss, ...] = ()
    repeats: tuple[Finding, ...] = ()
    traces: tuple[Trace, ...] = ()
    seconds: float = 0.0
    machine: Machine | None = None  # if it may not be the result's

    @property
    def name(self) -> str:
        """The build as its row is headed."""
        return self.label or self.version

    @property
    def column(self) -> tuple[str, str, str, Origin]:
        return self.scenario, self.provider, format_settings(self.settings), self.build.source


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
    models: dict[str, str] = field(default_factory=dict)  # file name to SHA-256


class Limits(Struct, frozen=True, kw_only=True):
    """How long and how far one cell may go."""

    timeout_s: float
    max_memory_bytes: int
    iterations: int | None = None
    duration_s: float | None = None
    rate_per_s: float | None = None
    threshold_bytes: int = 0
    stall_s: float | None = None  # ends a hang, where a fixed length has made the time limit a long one


class Conclusion(StrEnum):
    CONFIRMED = "confirmed"
    PARTIAL = "partial"
    REFUTED = "refuted"
    NOT_REPRODUCED = "not_reproduced"
    INCONCLUSIVE = "inconclusive"


class Claim(Struct, frozen=True, kw_only=True):
    """The fix that `verify` checked."""

    broken_cell: str
    fixed_cell: str | None  # None if the leak was not reproduced, and so that build was never run
    reason: str
    ruled_out_share: float | None = None
    first_fixed_release: str | None = None
    release_finding: str | None = None  # what --find-release came to, in a sentence


class Result(Struct, frozen=True, kw_only=True, dict=True):
    schema: int = SCHEMA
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
    not_measured: tuple[str, ...] | None = None  # the builds that a search passed over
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

    @cached_property
    def _cells(self) -> dict[str, Cell]:
        return {cell.id: cell for cell in self.cells}

    @cached_property
    def _transitions(self) -> dict[str, Transition]:
        return {edge.after_cell: edge for edge in self.transitions}


def without_figures(found: _F, verdict: Verdict, reason: str) -> _F:
    """The same finding or cell, with a verdict that is no evidence and so has no rate and no limit."""
    figures = ("signal", "memory", "bytes_per_iteration", "interval", "count_per_iteration", "window")
    limits: tuple[str, ...] = ("limit_bytes_per_iteration", "rss_limit_bytes_per_iteration", "gpu")
    limits += ("bytes_per_second", "count_per_second", "limit_bytes_per_second")
    return replace(found, verdict=verdict, reason=reason, **dict.fromkeys(figures + limits))


def failed(cell: Cell, failure: Failure) -> Cell:
    cell = without_figures(cell, failure.verdict, failure.reason)
    return replace(
        cell, traceback=failure.traceback, missing_attribute=failure.missing_attribute, footprint=None
    )


def format_settings(settings: Settings) -> str:
    return ",".join(
        f"{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in sorted(settings.items())
    )
