"""A verdict with its figures, as the result file and the public API have them. See docs/reference.md.

A field is never renamed or removed, and a new one has a default; a test compares them with the JSON Schema.
"""

import contextlib
from enum import StrEnum
from typing import Any, Self

from msgspec import Struct, field
from msgspec.structs import force_setattr, replace

from ortdiff.results.recording import Axis, Stop
from ortdiff.results.signals import Signal
from ortdiff.results.verdict import Verdict


class Kind(StrEnum):
    LOST = "lost"  # no pointer reaches it
    HANDLES = "handles"  # of ORT's C API, or descriptors or threads, that are not released
    REACHABLE = "reachable"
    CAPPED = "capped"  # it has an end, and so is no leak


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
    SIMULATED = "simulated"
    NONE = "none"


class Footprint(Struct, frozen=True, kw_only=True):
    """Memory net of the bare import, and speed."""

    steady_bytes: int  # the larger of RSS and the live heap, as a median over the second half
    peak_bytes: int  # the most that the process tree held
    after_teardown_bytes: int | None = None
    step_seconds: float | None = None
    step_drift: float | None = None  # 0.1: steps got 10% slower over the run


class Rated(Struct, frozen=True, kw_only=True):
    """The figures per second stand in for the others where nothing marks iterations.

    They stand beside them where an agent counted the iterations of a command.
    """

    bytes_per_iteration: float | None = None  # of a cell: the sum of all that leaks
    bytes_per_second: float | None = None  # in its place where nothing marks iterations
    interval: tuple[float, float] | None = None  # how far the readings stray from that rate

    @property
    def byte_rate(self) -> float | None:
        """Along its own axis, as are the other properties."""
        return self.bytes_per_iteration or self.bytes_per_second


class Limited(Rated, frozen=True, kw_only=True):
    """The limit is the rate that a leak would have had to stay under, to go unseen."""

    limit_bytes_per_iteration: float | None = None  # without a leak: the rate that one would stay under
    limit_bytes_per_second: float | None = None

    @property
    def byte_limit(self) -> float | None:
        return self.limit_bytes_per_iteration or self.limit_bytes_per_second


def per(axis: Axis, **rates: float | None) -> dict[str, Any]:
    """The fields for some rates along an axis: `bytes` becomes `bytes_per_iteration`."""
    return {
        f"{name}_per_{'second' if axis is Axis.SECOND else 'iteration'}": rate for name, rate in rates.items()
    }


class Growth(Rated, frozen=True, kw_only=True):
    """One thing that grows."""

    kind: Kind
    what: str  # such as "The heap"
    is_leak: bool = False  # it counts towards the verdict `leak`
    is_ignored: bool = False  # by --ignore
    count_per_iteration: float | None = None  # of handles, descriptors or threads
    count_per_second: float | None = None
    library: str | None = None  # the file whose code called malloc
    package: str | None = None  # that file's Python distribution or npm package
    where: str | None = None  # the largest caller, as libapp.so+0x2d38c
    held_by: str | None = None  # the container, with [...] for a key of a dict
    holder_package: str | None = None  # if the holder is a package's own, and not the program's
    cap_bytes: int | None = None  # what it will hold when it is full
    room_bytes: int | None = None  # the part of that which is yet to come


class GpuFinding(Limited, frozen=True, kw_only=True):
    """The device's side of a verdict."""

    reading: GpuReading
    verdict: Verdict
    steady_bytes: int | None = None
    peak_bytes: int | None = None  # where the counters stood in front of CUDA


class Worker(Struct, frozen=True, kw_only=True):
    """One of several processes of a command that ran ORT."""

    iterations: int
    heap_bytes: int  # at its last checkpoint
    bytes_per_iteration: float | None = None  # for each of its own, over the second half of them


class Finding(Limited, frozen=True, kw_only=True):
    """A verdict with its figures. Its own rate is that of all that leaks."""

    verdict: Verdict
    reason: str = ""
    growths: tuple[Growth, ...] = ()  # the worst first
    signal: str | None = None  # what grew most, such as heap, rss, threads or handles.cufftHandle
    memory: Memory | None = None
    count_per_iteration: float | None = None  # of what that signal counts
    count_per_second: float | None = None
    rss_limit_bytes_per_iteration: float | None = None  # coarser, and the one that holds outside the heap
    lost_limit_bytes_per_iteration: float | None = None  # for blocks that nothing points to
    axis: Axis = Axis.ITERATION  # what the run is counted in
    iterations: int = 0
    length_seconds: float | None = None  # in place of `iterations`, on the axis of time
    window: tuple[int, int] | None = None  # the part of the run that the rate or the limit was fitted to
    stopped_by: Stop | None = None
    footprint: Footprint | None = None
    gpu: GpuFinding | None = None  # None where all the memory is the host's
    is_lost: bool = False  # no pointer reaches most of what leaks
    held_by: str | None = None  # the container that grows
    held_share: float | None = None  # of a leak's rate, that the target's own containers explain
    handles: dict[str, float] = field(default_factory=dict)  # how many of each type are left an iteration
    handles_per_session: dict[str, int] = field(default_factory=dict)  # in a loop of sessions
    workers: tuple[Worker, ...] = ()  # where several processes ran ORT
    iterations_per_second: float | None = None  # where an agent counted a command's iterations
    projected_bytes: int | None = None  # where the caches that were still filling will end
    evident_by: float | None = None  # the length by which the leak had begun, and stood out from the noise
    one_time_bytes: int | None = None  # of --exit-check: lost once, and so harmless
    traceback: str | None = None
    missing_attribute: str | None = None  # that this release's Python API lacks

    def __post_init__(self) -> None:
        # Programs get a built-in signal as a string enum, with `name` and `value`.
        with contextlib.suppress(ValueError):
            force_setattr(self, "signal", self.signal and Signal(self.signal))

    @property
    def count_rate(self) -> float | None:
        return self.count_per_iteration or self.count_per_second

    @property
    def rss_byte_limit(self) -> float | None:
        return self.rss_limit_bytes_per_iteration or self.byte_limit

    @property
    def fitted(self) -> tuple[float, float] | None:
        """The window."""
        return self.window and (self.axis.restored(self.window[0]), self.axis.restored(self.window[1]))

    @property
    def length(self) -> float:
        return self.iterations or self.length_seconds or (self.fitted or [0])[-1]

    @property
    def was_judged(self) -> bool:
        """Whether the target ran and its samples were weighed, with or without an answer."""
        return self.verdict.is_evidence or self.verdict is Verdict.INCONCLUSIVE

    def with_caveats(self, *clauses: str) -> Self:
        return (
            replace(self, reason="; ".join([self.reason.removesuffix("."), *clauses]) + ".")
            if clauses
            else self
        )

    def overruled(self, verdict: Verdict, reason: str) -> "Finding":
        """Another verdict on the same run, to which its rates and limits do not apply."""
        names = ("axis", "iterations", "length_seconds", "stopped_by", "footprint")
        return Finding(verdict=verdict, reason=reason, **{name: getattr(self, name) for name in names})
