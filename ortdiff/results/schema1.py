"""The result file's format, as types. docs/results.md describes each key.

`Result`, `Cell` and `Transition` are also the public API, whose attributes are the keys of the file. So a
field here is never renamed or removed, and a new one has a default. The same holds for the small values that
are imported from `model`; a test compares them all with the shipped JSON Schema.
"""

import contextlib
from enum import StrEnum
from functools import cached_property

from msgspec import Struct, field
from msgspec.structs import force_setattr

from ortdiff.model.advice import Advice, Explanation, Owner, Remedy, Site
from ortdiff.model.budget import Budget
from ortdiff.model.build import Build, Origin
from ortdiff.model.cell import Settings, format_settings
from ortdiff.model.facts import Container, ScriptFacts, Unprobed
from ortdiff.model.finding import Footprint, GpuReading, Memory, Worker
from ortdiff.model.machine import Machine
from ortdiff.model.measurement import Checks, Limits, Loss, Placement
from ortdiff.model.recording import Capability, Role, Stop
from ortdiff.model.result import Claim, Conclusion, Scenario, Transition
from ortdiff.model.signals import Meter, Sample, Signal
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.model.watched import Watched

SCHEMA = 1


class Axis(StrEnum):
    ITERATION = "iteration"
    ROUND = "round"
    MILLISECOND = "millisecond"  # positions and windows are in milliseconds, but rates are per second


class Points(Struct, frozen=True):
    at: list[int]
    values: list[int]


class Trace(Struct, frozen=True, kw_only=True):
    """One recording."""

    role: Role = Role.MAIN
    attempt: int = 0  # 0 is the first measurement, and repeats count up
    axis: Axis = Axis.ITERATION
    outside: bool = False  # sampled with no help from the program: no heap, no collection, no trim
    capabilities: tuple[Capability, ...] | None = None  # where this is absent, `outside` stands for them
    at: list[int] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    signals: dict[str, list[int]] = field(default_factory=dict)  # each as long as `at`
    partial_signals: dict[str, Points] = field(default_factory=dict)  # those that missed a checkpoint
    meters: tuple[Meter, ...] = ()  # of the signals that are not built in
    marks: dict[str, Sample] = field(default_factory=dict)
    stopped_by: Stop | None = None
    failure: Failure | None = None
    ran_out: Failure | None = None  # the error with which a leak used up memory, descriptors or threads
    sessions: int | None = None
    heap_at_first_session: int | None = None
    arena_used: bool = False
    pattern_used: bool = False
    shape_sets: int | None = None
    input_shapes: tuple[str, ...] = ()
    python_rates: tuple[float, ...] = ()
    containers: tuple[Container, ...] = ()
    caught_error: Failure | None = None
    announced_fallback: bool = False
    was_idle: bool = False
    gpu_fault: str | None = None
    runs: int | None = None
    failed_runs: int = 0
    thread_error: Failure | None = None
    crashes: int = 0
    served_no_run: bool = False
    has_stalled: bool = False
    missed_python: bool = False
    unread_iterations: int = 0
    script: ScriptFacts | None = None
    ort_version: str | None = None
    providers: tuple[str, ...] = ()
    runtime: str | None = None
    counts_runs: bool = False
    unprobed: Unprobed | None = None
    output: str = ""

    @property
    def iterations(self) -> int:
        return self.at[-1] if self.at else 0


class Attempt(Struct, frozen=True, kw_only=True):
    """What one measurement was judged by, beside its traces."""

    limits: Limits | None = None
    checks: Checks | None = None


class GpuFinding(Struct, frozen=True, kw_only=True):
    reading: GpuReading
    verdict: Verdict
    bytes_per_iteration: float | None = None
    interval: tuple[float, float] | None = None
    limit_bytes_per_iteration: float | None = None
    bytes_per_second: float | None = None
    limit_bytes_per_second: float | None = None
    steady_bytes: int | None = None


class Finding(Struct, frozen=True, kw_only=True):
    """A verdict with its figures."""

    verdict: Verdict
    reason: str = ""
    signal: str | None = None
    memory: Memory | None = None
    bytes_per_iteration: float | None = None
    interval: tuple[float, float] | None = None
    count_per_iteration: float | None = None
    limit_bytes_per_iteration: float | None = None
    rss_limit_bytes_per_iteration: float | None = None
    axis: Axis = Axis.ITERATION
    # In place of the figures above, where nothing marks iterations. `interval` is then per second too.
    # Beside them, where an agent counted the iterations of a command.
    bytes_per_second: float | None = None
    count_per_second: float | None = None
    limit_bytes_per_second: float | None = None
    iterations: int = 0
    window: tuple[int, int] | None = None
    stopped_by: Stop | None = None
    footprint: Footprint | None = None
    gpu: GpuFinding | None = None
    held_by: str | None = None
    is_lost: bool = False
    held_share: float | None = None
    lost_limit_bytes_per_iteration: float | None = None
    handles: dict[str, float] = field(default_factory=dict)
    workers: tuple[Worker, ...] = ()
    iterations_per_second: float | None = None
    projected_bytes: int | None = None
    evident_by: float | None = None

    def __post_init__(self) -> None:
        # Programs get a built-in signal as a string enum, with `name` and `value`.
        with contextlib.suppress(ValueError):
            force_setattr(self, "signal", self.signal and Signal(self.signal))


class Cell(Finding, frozen=True, kw_only=True):
    """One scenario, measured on one build with one provider and one set of settings."""

    id: str
    scenario: str
    version: str
    provider: str
    build: Build
    label: str = ""
    settings: Settings = field(default_factory=dict)
    placement: Placement | None = None
    traceback: str | None = None
    missing_attribute: str | None = None
    owner: Owner | None = None
    install_failed: bool = False
    ineffective_settings: tuple[str, ...] = ()
    one_time_bytes: int | None = None
    exit_losses: tuple[Loss, ...] = ()
    repeats: tuple[Finding, ...] = ()
    traces: tuple[Trace, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    starts: int = 0
    seconds: float = 0.0
    machine: Machine | None = None
    variables: dict[str, str] | None = None

    @property
    def name(self) -> str:
        """The build as its row is headed."""
        return self.label or self.version

    @property
    def column(self) -> tuple[str, str, str, Origin]:
        return self.scenario, self.provider, format_settings(self.settings), self.build.source


class Result(Struct, frozen=True, kw_only=True, dict=True):
    schema: int = SCHEMA
    cells: tuple[Cell, ...]
    transitions: tuple[Transition, ...] = ()
    conclusion: Conclusion | None = None
    claim: Claim | None = None
    advice: Advice | None = None
    recommended_version: str | None = None
    avoid_versions: tuple[str, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    sites: tuple[Site, ...] | None = None
    explanations: tuple[Explanation, ...] = ()
    budgets: tuple[Budget, ...] = ()  # of --fail-on
    watched: Watched | None = None
    not_measured: tuple[str, ...] | None = None
    releases: dict[str, tuple[str, ...]] = field(default_factory=dict)
    settled: bool = True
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
        return next((edge for edge in self.transitions if edge.after_cell == cell_id), None)

    @cached_property
    def _cells(self) -> dict[str, Cell]:
        return {cell.id: cell for cell in self.cells}
