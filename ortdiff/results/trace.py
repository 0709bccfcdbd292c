"""A recording as a result holds it."""

from typing import Self

from msgspec import Struct, field
from msgspec.structs import asdict

from ortdiff.results.facts import Facts
from ortdiff.results.recording import Axis, Capability, Recording, Role, Series, Stop
from ortdiff.results.signals import Meter, Sample, meter_of
from ortdiff.results.verdict import Failure


class Points(Struct, frozen=True):
    at: list[int]
    values: list[int]


class Trace(Facts, frozen=True, kw_only=True):
    """One recording."""

    role: Role = Role.MAIN  # the main run, or which cross-check
    attempt: int = 0  # 0 is the first measurement, and repeats count up
    axis: Axis = Axis.ITERATION
    outside: bool = False  # sampled with no help from the program: no heap, no collection, no trim
    capabilities: tuple[Capability, ...] | None = None  # where this is absent, `outside` stands for them
    at: list[int] = field(default_factory=list)  # the position of each checkpoint
    seconds: list[float] = field(default_factory=list)
    signals: dict[str, list[int]] = field(default_factory=dict)  # each as long as `at`
    partial_signals: dict[str, Points] = field(default_factory=dict)  # those that missed a checkpoint
    meters: tuple[Meter, ...] = ()  # of the signals that are not built in
    marks: dict[str, Sample] = field(default_factory=dict)
    stopped_by: Stop | None = None
    failure: Failure | None = None
    ran_out: Failure | None = None  # the error with which a leak used up memory, descriptors or threads
    python_rates: tuple[float, ...] = ()  # only in older result files
    output: str = ""  # the end of the target's

    @property
    def iterations(self) -> int:
        return self.at[-1] if self.at else 0

    @classmethod
    def of(cls, recording: Recording, leaks: bool = False) -> Self:
        axis, series = recording.axis, recording.series
        ran_out = leaks and recording.has_run_out
        return cls(
            **asdict(recording.facts),
            role=recording.role,
            axis=axis,
            outside=not recording.can(Capability.TRIM),
            capabilities=tuple(sorted(recording.capabilities)),
            at=list(map(axis.stored, recording.at)),
            seconds=recording.seconds,
            signals={str(name): each.values for name, each in series.items() if recording.is_complete(name)},
            partial_signals={
                str(name): Points(list(map(axis.stored, each.at)), each.values)
                for name, each in series.items()
                if not recording.is_complete(name)
            },
            meters=tuple(each.meter for name, each in series.items() if each.meter != meter_of(name)),
            marks=recording.marks,
            stopped_by=recording.stopped_by,
            failure=None if ran_out else recording.failure,
            ran_out=recording.failure if ran_out else None,
            output=recording.output,
        )

    def as_recording(self) -> Recording:
        meters, restored = {meter.signal: meter for meter in self.meters}, self.axis.restored
        complete = {name: Points(self.at, values) for name, values in self.signals.items()}
        implied = [Capability.RUN_AGAIN] if self.outside else list(Capability)
        return Recording(
            role=self.role,
            axis=self.axis,
            capabilities=frozenset(implied if self.capabilities is None else self.capabilities),
            at=list(map(restored, self.at)),
            seconds=self.seconds,
            series={
                name: Series(meters.get(name) or meter_of(name), list(map(restored, each.at)), each.values)
                for name, each in (complete | self.partial_signals).items()
                if each.at
            },
            marks=self.marks,
            stopped_by=self.stopped_by,
            failure=self.failure or self.ran_out,
            facts=Facts(**{name: getattr(self, name) for name in Facts.__struct_fields__}),
            output=self.output,
        )
