"""What one process did: a series for each signal, with its stop cause and its facts."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct, field
from msgspec.structs import replace

from ortdiff.results.facts import Facts
from ortdiff.results.signals import ITERATIONS_OF, Meter, Sample, meter_of
from ortdiff.results.verdict import Failure


class Axis(StrEnum):
    """What positions, lengths and rates are counted in."""

    ITERATION = "iteration"
    ROUND = "round"  # of load on a server
    SECOND = "millisecond"  # where nothing marks iterations. Files give positions so, but rates per second.

    @property
    def unit(self) -> str:
        return self.name.lower()

    def stored(self, position: float) -> int:
        return round(1000 * position if self is Axis.SECOND else position)

    def restored(self, position: int) -> float:
        return position / 1000 if self is Axis.SECOND else position


class Role(StrEnum):
    """Why a process was run. All but the first are cross-checks."""

    MAIN = "main"
    ARENA_OFF = "arena_off"
    PATTERN_OFF = "pattern_off"
    GPU_ARENA_EXACT = "gpu_arena_exact"  # CUDA's arena grows by what is asked, and does not double
    UNTOUCHED = "untouched"  # no collection and no trim, as in the user's own program
    MMAP_THRESHOLD = "mmap_threshold"  # fixed, so that glibc gives back the large blocks that are freed


class Capability(StrEnum):
    """What a source can do to its target."""

    PAUSE = "pause"  # the target rests from one checkpoint until it is told to go on
    COLLECT = "collect"  # force a garbage collection
    TRIM = "trim"  # make the allocator give its free pages back
    WATCH_SESSIONS = "watch_sessions"  # see each session and each Run
    APPLY_SETTINGS = "apply_settings"  # change the options of each session
    SET_GPU_ARENA = "set_gpu_arena"  # choose how the arena on the GPU grows
    SEE_CONTAINERS = "see_containers"  # and so read a cache's cap
    SET_MALLOC = "set_malloc"  # through glibc's environment variables
    RUN_AGAIN = "run_again"


class Mark(StrEnum):
    """The moments outside the loop at which a single sample is taken."""

    IMPORTED = "imported"  # before the target has done anything
    IDLE = "idle"  # after a rest at the end of the loop, whose length is under "rested_ms"
    TORN_DOWN = "torn_down"
    TRIMMED = "trimmed"  # at the end of an untouched run
    COLLECTED = "collected"  # after that, and a garbage collection


class Stop(StrEnum):
    EVIDENCE = "evidence"
    ITERATIONS = "iterations"
    DURATION = "duration"
    TIME = "time"
    MEMORY = "memory"
    GPU_MEMORY = "gpu_memory"
    DESCRIPTORS = "descriptors"
    THREADS = "threads"
    ENDED = "ended"  # the script or the command, by itself
    FAILURE = "failure"


class Series(Struct, frozen=True):
    """The readings of one signal. A checkpoint at which it could not be read has no point."""

    meter: Meter
    at: list[float] = field(default_factory=list)
    values: list[int] = field(default_factory=list)

    def since(self, start: float) -> list[int]:
        return self.values[bisect_left(self.at, start) :]

    def point_from(self, position: float) -> tuple[float, int]:
        """The first point at or after a position, or else the last."""
        index = min(bisect_left(self.at, position), len(self.at) - 1)
        return self.at[index], self.values[index]


class Recording(Struct, frozen=True, kw_only=True):
    role: Role = Role.MAIN
    axis: Axis = Axis.ITERATION
    capabilities: frozenset[Capability] = frozenset()
    at: list[float] = field(default_factory=list)  # the position of each checkpoint on the axis
    seconds: list[float] = field(default_factory=list)  # and its time
    series: dict[str, Series] = field(default_factory=dict)  # by signal; none is empty
    marks: dict[str, Sample] = field(default_factory=dict)
    stopped_by: Stop | None = None
    failure: Failure | None = None
    facts: Facts = Facts()
    output: str = ""

    @property
    def length(self) -> float:
        return self.at[-1] if self.at else 0

    @property
    def worker_count(self) -> int:
        """How many of its processes were taking steps at its end."""
        counts = (
            each.since(self.length / 2)
            for name, each in self.series.items()
            if name.startswith(ITERATIONS_OF)
        )
        return sum(len(set(each)) > 1 for each in counts) or 1

    @property
    def has_run_out(self) -> bool:
        """Of something on the host."""
        return self.stopped_by in (Stop.MEMORY, Stop.DESCRIPTORS, Stop.THREADS)

    @property
    def has_used_anything_up(self) -> bool:
        return self.has_run_out or self.stopped_by is Stop.GPU_MEMORY

    @property
    def is_whole_loop(self) -> bool:
        """Whether the target ended by itself, and was read exactly at each checkpoint until then."""
        return self.stopped_by is Stop.ENDED and self.can(Capability.COLLECT)

    def can(self, capability: Capability) -> bool:
        return capability in self.capabilities

    def values(self, signal: str) -> list[int]:
        """Empty if the signal was never read."""
        return self.series[signal].values if signal in self.series else []

    def second_half(self, signal: str) -> list[int]:
        return self.series[signal].since(self.length / 2) if signal in self.series else []

    def is_complete(self, signal: str) -> bool:
        """Whether the signal was read at every checkpoint."""
        return 0 < len(self.values(signal)) == len(self.at)

    def add(self, position: float, seconds: float, sample: Sample, meters: Mapping[str, Meter]) -> None:
        """Appends a checkpoint. `meters` describes the signals that are not built in."""
        self.at.append(position)
        self.seconds.append(round(seconds, 3))
        for signal, value in sample.items():
            if signal not in self.series:
                self.series[signal] = Series(meters.get(signal) or meter_of(signal))
            self.series[signal].at.append(position)
            self.series[signal].values.append(value)

    def between(self, first: float, last: float) -> "Recording":
        """The checkpoints from one position to another, counted afresh from the first."""
        shift = first - 1

        def within(at: list[float]) -> slice:
            return slice(bisect_left(at, first), bisect_right(at, last))

        parts = {name: (each, within(each.at)) for name, each in self.series.items()}
        seconds = self.seconds[within(self.at)]
        return replace(
            self,
            at=[x - shift for x in self.at[within(self.at)]],
            seconds=[each - seconds[0] for each in seconds],
            facts=replace(
                self.facts, ledger=self.facts.ledger and self.facts.ledger.between(first, last, shift)
            ),
            series={
                name: Series(each.meter, [x - shift for x in each.at[part]], each.values[part])
                for name, (each, part) in parts.items()
                if each.at[part]
            },
        )

    def remove(self, index: int) -> None:
        """Removes a checkpoint, with its readings."""
        position = self.at.pop(index)
        del self.seconds[index]
        for signal, series in list(self.series.items()):
            point = bisect_left(series.at, position)
            if point < len(series.at) and series.at[point] == position:
                del series.at[point], series.values[point]
            if not series.at:
                del self.series[signal]
