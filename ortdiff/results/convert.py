"""Converts between the in-memory model and the types of the result file."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict

from ortdiff.model.cell import Cell
from ortdiff.model.facts import Facts
from ortdiff.model.finding import Finding, GpuFigures
from ortdiff.model.measurement import Limits, Measurement
from ortdiff.model.reasons import Message
from ortdiff.model.recording import Axis, Capability, Recording, Series
from ortdiff.model.result import Result
from ortdiff.model.signals import Meter, meter_of
from ortdiff.model.verdict import Verdict
from ortdiff.results import schema1
from ortdiff.verdict.estimate.sides import HOST_LIMITS
from ortdiff.verdict.wording import describe

_S = TypeVar("_S", bound=Struct)
_SAVED_AXES = {
    Axis.ITERATION: schema1.Axis.ITERATION,
    Axis.ROUND: schema1.Axis.ROUND,
    Axis.SECOND: schema1.Axis.MILLISECOND,
}
_AXES = {saved: axis for axis, saved in _SAVED_AXES.items()}


def _copied(source: Struct, kind: type[_S], **others: Any) -> _S:
    """A `kind` with the fields of `source` that it has too, except where `others` gives them."""
    shared = {name: value for name, value in asdict(source).items() if name in kind.__struct_fields__}
    return kind(**shared | others)


def _rate_keys(axis: Axis) -> dict[str, str]:
    """The file's key for each rate of the model. On the time axis, the two limits are one."""
    unit = "second" if axis is Axis.SECOND else "iteration"
    return {
        "byte_rate": f"bytes_per_{unit}",
        "byte_limit": f"limit_bytes_per_{unit}",
        "count_rate": f"count_per_{unit}",
        "rss_byte_limit": "limit_bytes_per_second"
        if axis is Axis.SECOND
        else "rss_limit_bytes_per_iteration",
    }


def to_saved(result: Result) -> schema1.Result:
    return _copied(result, schema1.Result, cells=tuple(map(saved_cell, result.cells)))


def saved_cell(cell: Cell) -> schema1.Cell:
    return _copied(
        cell,
        schema1.Cell,
        **asdict(saved_finding(cell)),
        repeats=tuple(map(saved_finding, cell.repeats)),
        traces=tuple(
            _trace(recording, attempt, (cell, *cell.repeats)[attempt])
            for attempt, measurement in enumerate(cell.measurements)
            for recording in measurement.recordings
        ),
        attempts=tuple(_copied(measurement, schema1.Attempt) for measurement in cell.measurements),
    )


def saved_finding(found: Finding) -> schema1.Finding:
    def rates(of: Finding | GpuFigures) -> dict[str, float | None]:
        scales = {found.axis: 1.0} | ({Axis.SECOND: pace} if (pace := found.iterations_per_second) else {})
        return {
            key: rate if rate is None or axis is found.axis else round(rate * scale, 1)
            for axis, scale in scales.items()
            for name, key in reversed(_rate_keys(axis).items())
            if hasattr(of, name)
            for rate in [getattr(of, name)]
        }

    return _copied(
        found,
        schema1.Finding,
        **rates(found),
        reason=describe(found),
        signal=found.signal,
        axis=_SAVED_AXES[found.axis],
        iterations=0 if found.axis is Axis.SECOND else round(found.length),
        window=found.window and tuple(_saved_positions(found.window, found.axis)),
        gpu=found.gpu and _copied(found.gpu, schema1.GpuFinding, **rates(found.gpu)),
    )


def _trace(recording: Recording, attempt: int, found: Finding) -> schema1.Trace:
    axis, series = recording.axis, recording.series
    ended_a_leak = found.verdict is Verdict.LEAK and recording.stopped_by in HOST_LIMITS
    return _copied(
        recording,
        schema1.Trace,
        **asdict(recording.facts),
        attempt=attempt,
        failure=None if ended_a_leak else recording.failure,
        ran_out=recording.failure if ended_a_leak else None,
        axis=_SAVED_AXES[axis],
        outside=not recording.can(Capability.TRIM),
        capabilities=tuple(sorted(recording.capabilities)),
        at=_saved_positions(recording.at, axis),
        signals={str(name): each.values for name, each in series.items() if recording.is_complete(name)},
        partial_signals={
            str(name): schema1.Points(_saved_positions(each.at, axis), each.values)
            for name, each in series.items()
            if not recording.is_complete(name)
        },
        meters=tuple(each.meter for name, each in series.items() if each.meter != meter_of(name)),
    )


def _saved_positions(positions: Sequence[float], axis: Axis) -> list[int]:
    return [round(1000 * x) for x in positions] if axis is Axis.SECOND else list(map(round, positions))


def _positions(saved: Sequence[int], axis: Axis) -> list[float]:
    return [x / 1000 for x in saved] if axis is Axis.SECOND else list(saved)


def from_saved(result: schema1.Result) -> Result:
    # A joined result has no command, and only the limits of its first file.
    limits = result.limits if result.command else None
    return _copied(result, Result, cells=tuple(cell_from_saved(cell, limits) for cell in result.cells))


def cell_from_saved(cell: schema1.Cell, limits: Limits | None) -> Cell:
    """`limits` are those of its result, for a file that does not store them with each attempt."""
    attempts = cell.attempts or [schema1.Attempt(limits=limits)] * (1 + len(cell.repeats))
    meters = {meter.signal: meter for trace in cell.traces for meter in trace.meters}
    measurements = tuple(
        _copied(
            attempt,
            Measurement,
            recordings=tuple(_recording(trace, meters) for trace in cell.traces if trace.attempt == number),
        )
        for number, attempt in enumerate(attempts)
    )
    return _copied(
        cell,
        Cell,
        **asdict(_finding(cell, meters)),
        repeats=tuple(_finding(repeat, meters) for repeat in cell.repeats),
        measurements=measurements,
    )


def _finding(saved: schema1.Finding, meters: Mapping[str, Meter]) -> Finding:
    axis = _AXES[saved.axis]
    window = saved.window and tuple(_positions(saved.window, axis))

    def rates(of: schema1.Finding | schema1.GpuFinding, kind: type[Struct]) -> dict[str, float | None]:
        keys = _rate_keys(axis)
        return {name: getattr(of, keys[name]) for name in kind.__struct_fields__ if name in keys}

    return _copied(
        saved,
        Finding,
        **rates(saved, Finding),
        reason=Message(saved.reason),
        meter=saved.signal and (meters.get(saved.signal) or meter_of(saved.signal)),
        axis=axis,
        # The file has no key for a length in seconds, but every window ends where its run does.
        length=window[1] if axis is Axis.SECOND and window else saved.iterations,
        window=window,
        gpu=saved.gpu and _copied(saved.gpu, GpuFigures, **rates(saved.gpu, GpuFigures)),
    )


def _recording(trace: schema1.Trace, meters: Mapping[str, Meter]) -> Recording:
    axis = _AXES[trace.axis]
    complete = {name: schema1.Points(trace.at, values) for name, values in trace.signals.items()}
    implied = [Capability.RUN_AGAIN] if trace.outside else list(Capability)
    return _copied(
        trace,
        Recording,
        axis=axis,
        capabilities=frozenset(implied if trace.capabilities is None else trace.capabilities),
        at=_positions(trace.at, axis),
        series={
            name: Series(meters.get(name) or meter_of(name), _positions(points.at, axis), points.values)
            for name, points in (complete | trace.partial_signals).items()
            if points.at
        },
        failure=trace.failure or trace.ran_out,
        facts=_copied(trace, Facts),
    )
