"""The decision rule: the finding for one side of one recording, before any cross-check."""

from msgspec.structs import replace

from ortdiff.model.finding import Finding, Memory
from ortdiff.model.measurement import Limits
from ortdiff.model.reasons import Creeping, Grows, LevelledOff, Noisy, Note, Plain, Reason
from ortdiff.model.recording import Axis, Capability, Mark, Recording, Stop
from ortdiff.model.signals import Signal
from ortdiff.model.verdict import Verdict
from ortdiff.units import MIB
from ortdiff.verdict.estimate.evidence import Evidence, settled_level, weigh
from ortdiff.verdict.estimate.growth import Growth, State
from ortdiff.verdict.estimate.scales import FULL_RUN, HEAP_SCALE, rounded_rate, steps_in
from ortdiff.verdict.estimate.sides import Side
from ortdiff.verdict.estimate.trend import Trend, fit
from ortdiff.verdict.stop import FEWEST_STEPS_TO_STOP

_FEWEST_STEPS = 16  # in fewer, warm-up cannot be told from growth
_FEWEST_SECONDS = 5
_STEPS_TO_CLEAR, _SECONDS_TO_CLEAR = 900, 20  # a loop of 1,000 has its last checkpoint before its end
_BOUNDED_RISE_BYTES = 3.8 * MIB  # "about 4 MiB": 4 MB counts
_READ_SHARE = 0.9  # of the run: a signal whose readings stopped earlier cannot rule out a leak
# Of a heap leak. tracemalloc sees what was asked for: for the smallest objects, half of what they cost.
_PYTHON_SHARE = (0.4, 1.3)


def undecided(recording: Recording) -> Finding:
    """A finding that says only how long the recording is, and why it ended."""
    return Finding(
        verdict=Verdict.INCONCLUSIVE,
        axis=recording.axis,
        length=recording.length,
        stopped_by=recording.stopped_by,
    )


def decide(recording: Recording, side: Side, limits: Limits) -> Finding:
    base, evidence = undecided(recording), weigh(recording, side, limits.threshold_bytes)
    if _ended_too_soon(recording, evidence):
        is_watched = recording.can(Capability.WATCH_SESSIONS)
        return replace(base, reason=Plain.SCRIPT_ENDED_EARLY if is_watched else Plain.COMMAND_ENDED_EARLY)
    if evidence is None or (_steps(recording) < _FEWEST_STEPS and not side.is_exhausted(recording)):
        verdict = Verdict.TIMEOUT if recording.stopped_by is Stop.TIME else Verdict.INCONCLUSIVE
        return replace(base, verdict=verdict, reason=Plain.TOO_SHORT)
    if evidence.leaks:
        return _leak(replace(base, reason=Grows(limits.rate_per_s)), recording, side, evidence)
    for signal, growth in evidence.growths.items():
        series = recording.series[signal]
        if reason := _doubt(growth, recording):
            return replace(base, reason=reason, meter=series.meter, window=_window(growth.trend))
    if recording.stopped_by in side.own_limits:  # the samples missed whatever used it up
        return replace(base, reason=Plain.SUDDEN_LIMIT)
    return _no_leak(base, recording, evidence)


def _steps(recording: Recording) -> int:
    return steps_in(recording.length, recording.axis)


def _window(trend: Trend) -> tuple[float, float]:
    return trend.start, trend.end


def _ended_too_soon(recording: Recording, evidence: Evidence | None) -> bool:
    """Whether the target ended by itself, at a length that nobody chose for measuring."""
    if recording.stopped_by is not Stop.ENDED:
        return False
    if evidence is None:
        return True
    seconds, steps = recording.seconds[-1], _steps(recording)
    if recording.axis is Axis.SECOND:
        return seconds < _FEWEST_SECONDS
    is_long = evidence.leaks or steps >= _STEPS_TO_CLEAR or seconds >= _SECONDS_TO_CLEAR
    return steps < FEWEST_STEPS_TO_STOP or not is_long


def _doubt(growth: Growth, recording: Recording) -> Reason | None:
    """Why a signal that does not leak cannot be said to have stopped growing."""
    if growth.trend.end < _READ_SHARE * recording.length:
        return Plain.READINGS_STOPPED
    if growth.state is State.NOISY:  # over a short run, the limit would be too high to mean much
        return None if _steps(recording) >= FULL_RUN else Noisy(growth.limit)
    if growth.state is State.CREEPING:
        return Creeping(growth.trend.slope)
    return Plain.UNSETTLED if growth.state is State.UNSETTLED else None


def _no_leak(base: Finding, recording: Recording, evidence: Evidence) -> Finding:
    limit, rss_limit = (
        None if rate is None else rounded_rate(rate, recording.axis)
        for rate in (evidence.byte_limit, evidence.rss_byte_limit)
    )
    window = _window(next(iter(evidence.growths.values())).trend)
    found = replace(base, byte_limit=limit, rss_byte_limit=rss_limit, window=window)
    for signal in evidence.in_bytes:
        series = recording.series[signal]
        if (rise := settled_level(recording, signal) - series.values[0]) >= _BOUNDED_RISE_BYTES:
            reason = LevelledOff(series.meter, rise, limit, recording.length)
            return replace(found, verdict=Verdict.BOUNDED, reason=reason, meter=series.meter)
    return replace(found, verdict=Verdict.CLEAN, reason=Plain.NO_GROWTH)


def _leak(base: Finding, recording: Recording, side: Side, evidence: Evidence) -> Finding:
    found = replace(base, verdict=Verdict.LEAK)
    if signal := evidence.leaking_bytes:
        trend, meter = evidence.in_bytes[signal].trend, recording.series[signal].meter
        # Coarse readings, and a heap's jitter, make the rate less sure than a perfect line suggests.
        margin = max(trend.margin, max(meter.resolution, HEAP_SCALE.flat_rise) / trend.length)
        rate, low, high = (rounded_rate(trend.slope + off, recording.axis) for off in (0, -margin, margin))
        memory = side.memory or _which_memory(recording, signal, trend)
        found = replace(
            found, meter=meter, memory=memory, byte_rate=rate, interval=(low, high), window=_window(trend)
        )
    if signal := evidence.leaking_count:
        trend, meter = evidence.counts[signal].trend, recording.series[signal].meter
        found = replace(found, meter=meter, count_rate=float(f"{trend.slope:.4g}"), window=_window(trend))
    is_cut_short = recording.stopped_by is not Stop.EVIDENCE and _steps(recording) < FULL_RUN
    return found.with_caveat(Note.CUT_SHORT) if is_cut_short else found


def _which_memory(recording: Recording, signal: str, trend: Trend) -> Memory | None:
    def share(part: Signal) -> float:
        series = recording.series.get(part)
        fitted = fit(series.at, series.values, trend.start) if series else None
        return fitted.slope / trend.slope if fitted else 0.0

    if signal == Signal.HEAP:
        # Python objects are in the heap, so when in doubt "heap" is still true.
        low, high = _PYTHON_SHARE
        matches = [low <= rate / trend.slope <= high for rate in recording.facts.python_rates]
        return Memory.PYTHON_OBJECTS if matches and all(matches) and not trend.ever_falls else Memory.HEAP
    if signal != Signal.RSS:
        return None
    if share(Signal.RSS_CHILDREN) > 0.5:
        return Memory.CHILD_PROCESSES
    if share(Signal.RSS_FILE) + share(Signal.RSS_SHARED) > 0.5:
        return Memory.MAPPINGS
    if Signal.HEAP not in recording.series:
        return Memory.RESIDENT
    if share(Signal.HEAP) > 0.5:
        return Memory.HEAP
    # Growth larger than the whole heap cannot be pages of the heap being touched for the first time.
    heap = recording.values(Signal.HEAP)[-1] - recording.marks.get(Mark.IMPORTED, {}).get(Signal.HEAP, 0)
    return Memory.MAPPINGS if trend.slope * trend.end > heap else Memory.RESIDENT
