"""A verdict with its figures. Every rate, limit, length and window is along the finding's own axis."""

from enum import StrEnum
from typing import Self

from msgspec import Struct, field
from msgspec.structs import replace

from ortdiff.model.reasons import Caveat, Message, Reason
from ortdiff.model.recording import Axis, Stop
from ortdiff.model.signals import Meter
from ortdiff.model.verdict import Failure, Verdict

ALL_HELD = 0.85  # as a share; a container is weighed no more exactly than this


class Memory(StrEnum):
    """Which memory grows."""

    HEAP = "heap"
    PYTHON_OBJECTS = "python_objects"
    NATIVE = "native"  # malloc's heap, in a program that also has a managed one
    JAVASCRIPT_HEAP = "javascript_heap"
    JAVA_HEAP = "java_heap"
    ARENA = "arena"
    MAPPINGS = "mappings"
    CHILD_PROCESSES = "child_processes"
    RESIDENT = "resident"
    GPU = "gpu"


class GpuReading(StrEnum):
    PROCESS = "process"
    DEVICE = "device"  # weaker: other programs move it too
    NONE = "none"


class Footprint(Struct, frozen=True, kw_only=True):
    """Memory net of the bare import, and speed."""

    steady_bytes: int
    peak_bytes: int
    after_teardown_bytes: int | None = None
    step_seconds: float | None = None
    step_drift: float | None = None  # 0.1: steps got 10% slower over the run


class GpuFigures(Struct, frozen=True, kw_only=True):
    """The device's side of a verdict."""

    reading: GpuReading
    verdict: Verdict
    byte_rate: float | None = None
    interval: tuple[float, float] | None = None
    byte_limit: float | None = None
    steady_bytes: int | None = None


class Worker(Struct, frozen=True, kw_only=True):
    """One of several processes of a command that ran ORT."""

    iterations: int
    heap_bytes: int  # at its last checkpoint
    bytes_per_iteration: float | None = None  # for each of its own, over the second half of them


_FIGURES = (
    "meter",
    "memory",
    "byte_rate",
    "interval",
    "count_rate",
    "byte_limit",
    "rss_byte_limit",
    "window",
    "gpu",
    "held_by",
    "held_share",
    "lost_limit_bytes_per_iteration",
    "projected_bytes",
    "evident_by",
)


class Finding(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    reason: Reason = Message("")
    caveats: tuple[Caveat, ...] = ()
    meter: Meter | None = None  # of the signal that grew
    memory: Memory | None = None
    axis: Axis = Axis.ITERATION
    length: float = 0
    window: tuple[float, float] | None = None  # the part of the run that the rate or the limit was fitted to
    byte_rate: float | None = None
    interval: tuple[float, float] | None = None  # of `byte_rate`
    count_rate: float | None = None  # of what `meter` counts
    byte_limit: float | None = None  # the rate that a leak would have had to stay under, to go unseen
    rss_byte_limit: float | None = None  # coarser, and the one that holds outside the heap
    stopped_by: Stop | None = None
    footprint: Footprint | None = None
    gpu: GpuFigures | None = None  # None where all the memory is the host's
    is_lost: bool = False  # no pointer reaches the blocks that leak
    held_by: str | None = None  # the Python container that grows
    held_share: float | None = None  # of a leak's rate, that the target's own containers explain
    lost_limit_bytes_per_iteration: float | None = None  # for blocks that nothing points to
    handles: dict[str, float] = field(default_factory=dict)  # how many of each type are left an iteration
    workers: tuple[Worker, ...] = ()
    iterations_per_second: float | None = None  # where an agent counted a command's iterations
    projected_bytes: int | None = None  # where a cache that was still filling will end
    evident_by: float | None = None  # the length by which the leak had begun, and stood out from the noise
    suggested_limit: float | None = None  # without a verdict: what to raise the limit that ended the run to
    one_time_bytes: int | None = None
    traceback: str | None = None
    missing_attribute: str | None = None

    @property
    def signal(self) -> str | None:
        return self.meter.signal if self.meter else None

    @property
    def was_judged(self) -> bool:
        """Whether the target ran and its samples were weighed, with or without an answer."""
        return self.verdict.is_evidence or self.verdict is Verdict.INCONCLUSIVE

    def with_caveat(self, caveat: Caveat) -> Self:
        return replace(self, caveats=(*self.caveats, caveat))

    def without_figures(self, verdict: Verdict, reason: Reason) -> Self:
        """Takes another verdict, to which the rates, limits and caveats so far do not apply."""
        return replace(
            self,
            verdict=verdict,
            reason=reason,
            caveats=(),
            handles={},
            is_lost=False,
            **dict.fromkeys(_FIGURES),
        )

    def failed(self, failure: Failure, reason: Reason | None = None) -> Self:
        """The reason is the failure's own message, unless another is given."""
        return replace(
            self.without_figures(failure.verdict, reason or Message(failure.reason)),
            traceback=failure.traceback,
            missing_attribute=failure.missing_attribute,
            footprint=None,
        )
