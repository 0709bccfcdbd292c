"""Whether the rule's answer is final, so that the run can stop."""

import math
from dataclasses import dataclass

from ortdiff.results.finding import Kind
from ortdiff.results.measurement import Limits
from ortdiff.results.recording import Axis, Capability, Recording
from ortdiff.results.signals import Signal
from ortdiff.verdict.gpu import gpu_evidence
from ortdiff.verdict.rise import FULL_RUN, SHARP_LIMIT_BYTES, is_full_run, running_s
from ortdiff.verdict.rule import Row, host_evidence
from ortdiff.verdict.trend import Shape

FEWEST_TO_STOP = 20
_SHARP_MARGIN = 0.05  # of the rate
_SAME_RATE = 1.25  # as a factor
_LEAST_SECONDS = 2  # a command's native loop is full in a tenth of a second, before any timer has fired


@dataclass(frozen=True)
class Requirement:
    """What a run must reach, along its axis, to be compared with a leak that another cell showed."""

    length: float = 0
    byte_limit: float = math.inf
    rss_byte_limit: float = math.inf
    gpu_byte_limit: float = math.inf
    byte_rates: tuple[float, ...] = ()  # of such leaks: it is enough to show one of them, or to rule all out
    may_match: bool = False  # showing one is enough even without lost blocks, as no new cap can explain it
    start: float = 0  # a position in the phase that leaked
    overtime: bool = False  # the run may go past the time limit to reach `length`


def is_enough(recording: Recording, limits: Limits, horizon_s: float, required: Requirement) -> bool:
    length, seconds = recording.length, recording.seconds[-1]
    if length < required.length or (length < FEWEST_TO_STOP and recording.axis is not Axis.SECOND):
        return False
    is_late = min(seconds, running_s(recording, limits) / 0.95) >= horizon_s
    # Unless collections are forced, a runtime such as Node's takes seconds to size its heap at any speed.
    is_exact = recording.can(Capability.COLLECT) and (
        seconds >= _LEAST_SECONDS or not recording.facts.ort_version
    )
    compares = bool(required.byte_rates) and (
        is_late or (recording.can(Capability.COLLECT) and seconds >= _LEAST_SECONDS / 2)
    )
    # Blocks may be lost in a warm-up too, but that is over sooner than a cache is full.
    is_warm = is_late or (is_exact and length >= FULL_RUN / 4)
    if not (is_warm or compares):
        return False
    host, gpu = host_evidence(recording, limits), gpu_evidence(recording, limits)
    sides = [host, gpu] if gpu.rises else [host]
    if leaks := [rise for side in sides for rise in side.leaks]:
        rate, margin = (
            sum(getattr(rise.trend, name) for rise in leaks if not rise.is_count)
            for name in ("rate", "margin")
        )
        is_sharp = margin <= _SHARP_MARGIN * rate
        is_lost = 2 * sum(rise.rate for rise in leaks if rise.kind is Kind.LOST) > rate > 0
        # Nothing can still hold NVIDIA's handles if no memory grows with them.
        is_lost |= not rate and all(rise.library for rise in leaks)
        if (
            compares
            and is_sharp
            and (is_lost or required.may_match)
            and any(known / _SAME_RATE <= rate <= known * _SAME_RATE for known in required.byte_rates)
        ):
            return True
        # Where no cap can be read, a fast loop has the time to outlast a far larger cache.
        outlasts = is_full_run(recording) and (
            is_late or (is_exact and recording.can(Capability.SEE_CONTAINERS))
        )
        is_settled = is_sharp and not any(
            rise.trend.shape is Shape.BEGINNING for side in sides for rise in side.doubts
        )
        return ((is_lost and is_warm) or outlasts) and (is_late or is_settled or length >= 4 * FULL_RUN)
    needed = (
        host.threshold or SHARP_LIMIT_BYTES
        if limits.needs_sharp_limit and recording.axis is not Axis.SECOND
        else math.inf
    )
    wanted = (
        (host.limit(), min(needed + 0.1, required.byte_limit)),
        (host.limit(True), required.rss_byte_limit),
        (gpu.rises and gpu.limit(), required.gpu_byte_limit),
    )
    return (
        (is_late or compares or (is_full_run(recording) and Signal.HEAP in recording.series))
        and all(side.row in (Row.BOUNDED, Row.CLEAN) for side in sides)
        and all((limit or 0) <= most for limit, most in wanted)
        # One late loss may be the first of many.
        and not any(rise.kind is Kind.LOST and rise.trend.shape is Shape.EASING for rise in host.counted)
    )
