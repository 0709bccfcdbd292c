"""The finding for one side of one recording, before any cross-check."""

import math

from msgspec.structs import replace

from ortdiff.model.finding import Finding
from ortdiff.model.measurement import Limits
from ortdiff.model.reasons import (
    Creeping,
    EndedEarly,
    LevelledOff,
    Noisy,
    Plain,
    Reason,
    UnderThreshold,
    Unsettled,
)
from ortdiff.model.recording import Axis, Capability, Recording, Stop
from ortdiff.model.signals import METERS, Signal
from ortdiff.model.verdict import Verdict
from ortdiff.units import KIB, MIB
from ortdiff.verdict.estimate.evidence import Evidence, settled_level, weigh
from ortdiff.verdict.estimate.growth import Growth, State
from ortdiff.verdict.estimate.lost import loses_blocks, lost_limit, nothing_piles_up
from ortdiff.verdict.estimate.pace import threshold_of
from ortdiff.verdict.estimate.scales import is_full_run, is_whole_loop
from ortdiff.verdict.estimate.sides import Side
from ortdiff.verdict.leak import as_leak

_FEWEST_STEPS = 12  # in fewer, warm-up cannot be told from growth
# For a target that ends by itself, at a length that nobody chose for measuring.
_FEWEST_SECONDS, FEWEST_STEPS_TO_END = 5, 64
_STEPS_TO_CLEAR, _SECONDS_TO_CLEAR = 900, 20  # a loop of 1,000 has its last checkpoint before its end
_BOUNDED_RISE_BYTES = 3.8 * MIB  # "about 4 MiB": 4 MB counts
_WARM_UP_BYTES, _EVEN_WARM_UP_BYTES = MIB, 4 * KIB
_FALL_BYTES = 16 * KIB
_READ_SHARE = 0.9  # of the run: a signal whose readings stopped earlier cannot rule out a leak
_SHARP_LIMIT_BYTES = 100  # noise that could hide no more than this a step needs no other evidence
_FIXED_BAND_BYTES = 640
_LONGER = 3  # times as long, where nothing tells how long a run would need to be


def undecided(recording: Recording) -> Finding:
    """A finding that says only how long the recording is, and why it ended."""
    return Finding(
        verdict=Verdict.INCONCLUSIVE,
        axis=recording.axis,
        length=recording.length,
        stopped_by=recording.stopped_by,
    )


def decide(recording: Recording, side: Side, limits: Limits) -> Finding:
    base, evidence = undecided(recording), weigh(recording, side, threshold_of(recording, limits))
    if _ended_too_soon(recording, evidence):
        return replace(base, reason=_seen_before_the_end(recording))
    is_short = recording.axis is not Axis.SECOND and recording.length < _FEWEST_STEPS
    is_short &= not is_whole_loop(recording)
    if evidence is None or (is_short and not side.is_exhausted(recording)):
        verdict = Verdict.TIMEOUT if recording.stopped_by is Stop.TIME else Verdict.INCONCLUSIVE
        factor = _LONGER * _FEWEST_STEPS / recording.length if is_short and recording.at else _LONGER
        return with_suggestion(replace(base, verdict=verdict, reason=Plain.TOO_SHORT), limits, factor)
    if evidence.leaks:
        return as_leak(base, recording, side, evidence, limits)
    for signal, growth in evidence.growths.items():
        if reason := _doubt(growth, recording):
            trend, meter = growth.trend, recording.series[signal].meter
            factor = 1.5 * growth.needed_rise / trend.rise if growth.state is State.CREEPING else _LONGER
            found = replace(base, reason=reason, meter=meter, window=(trend.start, trend.end))
            return with_suggestion(found, limits, factor)
    if Signal.HEAP in evidence.in_bytes and loses_blocks(recording) and not limits.threshold_bytes:
        return with_suggestion(replace(base, reason=Plain.LOSES_BLOCKS, meter=METERS[Signal.HEAP]), limits)
    if _falls(evidence) and not nothing_piles_up(recording):
        return with_suggestion(replace(base, reason=Plain.FALLING, meter=METERS[Signal.HEAP]), limits)
    if recording.stopped_by in side.own_limits:  # the samples missed whatever used it up
        return replace(base, reason=Plain.SUDDEN_LIMIT)
    return _no_leak(base, recording, evidence, limits)


def with_suggestion(found: Finding, limits: Limits, factor: float = _LONGER) -> Finding:
    """Adds the figure to raise the limit that ended the run to, for a run that is `factor` times as long."""
    given = {Stop.ITERATIONS: limits.iterations, Stop.DURATION: limits.duration_s}
    limit = given.get(found.stopped_by or Stop.TIME) or limits.timeout_s
    wanted = limit * max(2, factor)
    unit = 10 ** max(0, int(math.log10(wanted)) - 1)
    return replace(found, suggested_limit=math.ceil(wanted / unit) * unit)


def unless_too_brief(found: Finding, part: Recording) -> Finding:
    """A few turns rule out a leak only if they were very even."""
    is_brief = is_whole_loop(part) and part.length < FEWEST_STEPS_TO_END
    is_coarse = found.verdict.rules_out_leak and (found.byte_limit or 0) > _SHARP_LIMIT_BYTES
    if is_brief and (is_coarse or isinstance(found.reason, Noisy | Unsettled | Creeping)):
        return found.without_figures(Verdict.INCONCLUSIVE, _seen_before_the_end(part))
    return found


def _seen_before_the_end(recording: Recording) -> Reason:
    if not recording.can(Capability.WATCH_SESSIONS):
        return Plain.COMMAND_ENDED_EARLY
    series = recording.series.get(Signal.HEAP) or recording.series.get(Signal.RSS)
    if series is None or len(series.at) < 2:
        return Plain.SCRIPT_ENDED_EARLY
    return EndedEarly(series.meter, series.at[0], series.values[-1] - series.values[0])


def _ended_too_soon(recording: Recording, evidence: Evidence | None) -> bool:
    if recording.stopped_by is not Stop.ENDED:
        return False
    if evidence is None:
        return True
    seconds, length = recording.seconds[-1], recording.length
    if recording.axis is Axis.SECOND:
        return seconds < _FEWEST_SECONDS
    if is_whole_loop(recording):
        return length < FEWEST_STEPS_TO_END and evidence.leaks and not _is_beyond_warm_up(evidence, recording)
    is_long = evidence.leaks or length >= _STEPS_TO_CLEAR or seconds >= _SECONDS_TO_CLEAR
    return length < FEWEST_STEPS_TO_END or not is_long


def _is_beyond_warm_up(evidence: Evidence, recording: Recording) -> bool:
    """In a few steps, small growth is a leak only if it is of things that can be counted, or exactly even."""
    if evidence.count_leak or evidence.byte_leak is None:
        return True
    trend = evidence.byte_leak.trend
    script = recording.facts.script
    is_interpreted = recording.facts.runtime or (script and script.name)  # and warms up for dozens of steps
    is_even = trend.noise <= trend.rate / 2 and (trend.rise >= _EVEN_WARM_UP_BYTES or not is_interpreted)
    return trend.rise >= _WARM_UP_BYTES or is_even


def _falls(evidence: Evidence) -> bool:
    """As while work that was queued up front drains, which would hide any slower leak."""
    heap = evidence.in_bytes.get(Signal.HEAP)
    if heap is None or max(heap.trend.thirds) >= 0:
        return False
    return -heap.trend.rate > 3 * heap.trend.margin and -heap.trend.rise > _FALL_BYTES


def _doubt(growth: Growth, recording: Recording) -> Reason | None:
    """Why a signal that does not leak cannot be said to have stopped growing."""
    if growth.trend.end < _READ_SHARE * recording.length:
        return Plain.READINGS_STOPPED
    if growth.state is State.NOISY:
        by_time = recording.axis is Axis.SECOND
        is_long = recording.length >= _SECONDS_TO_CLEAR if by_time else is_full_run(recording)
        is_sharp = growth.limit <= _SHARP_LIMIT_BYTES and growth.trend.noise > _SHARP_LIMIT_BYTES
        # Memory that only switches between the same levels hides nothing.
        is_fixed = growth.trend.band_shift <= min(_FIXED_BAND_BYTES, growth.trend.noise / 100)
        return None if is_long or is_sharp or is_fixed or nothing_piles_up(recording) else Noisy(growth.limit)
    if growth.state is State.CREEPING:
        return Creeping(growth.trend.rate)
    if growth.may_be_warm_up and nothing_piles_up(recording) is not False:
        return None
    return Unsettled(growth.trend.spread) if growth.state is State.UNSETTLED else None


def _no_leak(base: Finding, recording: Recording, evidence: Evidence, limits: Limits) -> Finding:
    limit, rss_limit = (rate and round(rate, 1) for rate in (evidence.byte_limit, evidence.rss_byte_limit))
    tail = next(iter(evidence.growths.values())).trend
    found = replace(base, byte_limit=limit, rss_byte_limit=rss_limit, window=(tail.start, tail.end))
    if Signal.HEAP in evidence.in_bytes:
        found = replace(found, lost_limit_bytes_per_iteration=lost_limit(recording))
    for signal, growth in evidence.in_bytes.items():
        trend, meter = growth.trend, recording.series[signal].meter
        if (
            threshold_of(recording, limits)
            and trend.rate > max(3 * trend.margin, 1)
            and trend.rise > 4 * meter.resolution
        ):
            return replace(found, verdict=Verdict.CLEAN, meter=meter, reason=UnderThreshold(trend.rate))
    for signal, growth in evidence.in_bytes.items():
        series = recording.series[signal]
        level = series.values[-1] if growth.trend.only_rises else settled_level(recording, signal)
        if (rise := level - series.values[0]) >= _BOUNDED_RISE_BYTES:
            reason = LevelledOff(series.meter, rise, limit, recording.length)
            return replace(found, verdict=Verdict.BOUNDED, reason=reason, meter=series.meter)
    return replace(found, verdict=Verdict.CLEAN, reason=Plain.NO_GROWTH)
