"""The stopping rule: whether the evidence so far is enough. The recorder asks it as it measures."""

import math
from dataclasses import dataclass

from ortdiff.model.measurement import Limits
from ortdiff.model.recording import Axis, Capability, Recording
from ortdiff.model.signals import Signal
from ortdiff.verdict.estimate import rss
from ortdiff.verdict.estimate.evidence import Evidence, is_proven_lost, weigh
from ortdiff.verdict.estimate.growth import State
from ortdiff.verdict.estimate.lost import nothing_piles_up
from ortdiff.verdict.estimate.pace import running_s, threshold_of
from ortdiff.verdict.estimate.scales import FULL_RUN, is_full_run
from ortdiff.verdict.estimate.sides import gpu_side, gpu_signals, host_side

# Of the time limit. By default it outlasts a leak that starts after 10 s and then comes every 5 s.
MIN_TIME_SHARE = 17 / 60
_RUNNING_SHARE = 0.9  # of that time, which the target must have spent in its own steps
_SCANS_IN_MIN_TIME = 8
_LONGEST_SCAN_PERIOD_S = 2.125
# Iterations, and the seconds that they must have taken, that outlast a warm-up and a late start. The second
# half of 6,000 holds two bursts of a leak that starts at 2,000 and comes every 1,100; slower steps get fewer.
_LONG_ENOUGH = ((FULL_RUN, 0), (6_000, 2), (3_500, 10))
FEWEST_TO_STOP = 20
_SHARP_MARGIN = 0.05  # of the rate
_SAME_RATE = 1.25  # as a factor
_LEAST_SECONDS_TO_COMPARE = 1
_LEAST_SECONDS_OF_A_COMMAND = (
    2  # a native loop is full within a tenth of a second, before any timer has fired
)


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


def scan_period_s(limits: Limits) -> float:
    """How often the rule wants a reading of the lost blocks."""
    return min(_LONGEST_SCAN_PERIOD_S, MIN_TIME_SHARE * limits.timeout_s / _SCANS_IN_MIN_TIME)


def is_enough(
    recording: Recording, limits: Limits, min_time_s: float, required: Requirement, trusts_caps: bool = True
) -> bool:
    """Once the run has taken `min_time_s`, a less sharp answer will do."""
    length, seconds = recording.length, recording.seconds[-1]
    if length < required.length or (length < FEWEST_TO_STOP and recording.axis is not Axis.SECOND):
        return False
    has_min_time = seconds >= min_time_s and running_s(recording, limits) >= _RUNNING_SHARE * min_time_s
    # Unless collections are forced, a runtime such as Node's takes seconds to size its heap at any speed.
    is_exact = recording.can(Capability.COLLECT)
    is_exact &= (
        seconds >= _LEAST_SECONDS_OF_A_COMMAND or not recording.facts.ort_version or bool(required.length)
    )
    is_long = has_min_time or (is_exact and any(length >= n and seconds >= s for n, s in _LONG_ENOUGH))
    compares = bool(required.byte_rates) and (is_long or (is_exact and seconds >= _LEAST_SECONDS_TO_COMPARE))
    if not (is_long or compares) or not (
        host := weigh(recording, host_side(recording), threshold_of(recording, limits))
    ):
        return False
    gpu = weigh(recording, gpu_side(recording, *gpu_signals(recording)), threshold_of(recording, limits))
    sides = [host, gpu] if gpu else [host]
    if has_min_time and trusts_caps and _only_a_capped_cache_grows(recording, sides):
        return True
    if any(side.leaks for side in sides):
        # A leak beside a cache shows only in the scans, or once the cache has been full for a while.
        if not has_min_time and any(each.cap for each in recording.facts.containers):
            return False
        is_lost = is_proven_lost(recording, host)
        if compares and (is_lost or required.may_match) and any(_matches(side, required) for side in sides):
            return True
        is_settled = all(_is_sharp(side) if side.leaks else side.is_all(State.FLAT) for side in sides)
        # Where no cap can be read, a fast loop has the time to outlast a far larger cache.
        outlasts = is_full_run(recording) and (has_min_time or recording.can(Capability.SEE_CONTAINERS))
        return is_long and (has_min_time or is_settled) and (is_lost or outlasts)
    if not _is_within(host, gpu, required) or (host.heap_is_partial and not has_min_time):
        return False
    states = _acceptable(recording) if has_min_time else [State.FLAT]
    return all(side.is_all(*states, *([State.QUIET] if compares else [])) for side in sides)


def _is_within(host: Evidence, gpu: Evidence | None, required: Requirement) -> bool:
    pairs = [(host.byte_limit, required.byte_limit), (host.rss_byte_limit, required.rss_byte_limit)]
    pairs += [(gpu.byte_limit, required.gpu_byte_limit)] if gpu else []
    return all((limit or 0) <= wanted for limit, wanted in pairs)


def _matches(side: Evidence, required: Requirement) -> bool:
    rate = side.byte_leak.trend.rate if side.byte_leak and _is_sharp(side) else 0
    return any(known / _SAME_RATE <= rate <= known * _SAME_RATE for known in required.byte_rates)


def _only_a_capped_cache_grows(recording: Recording, sides: list[Evidence]) -> bool:
    """Whether the cache explains all of the heap's growth is left to the caller."""
    containers = recording.facts.containers
    if (
        not containers
        or not all(each.entries < (each.cap or 0) for each in containers)
        or rss.grows_outside_the_heap(recording)
    ):
        return False
    others = (
        growth
        for side in sides
        for name, growth in side.growths.items()
        if name not in (Signal.HEAP, Signal.RSS)
    )
    return all(growth.state in (State.FLAT, State.QUIET) for growth in others)


def _acceptable(recording: Recording) -> list[State]:
    """Small movement is accepted unless something piles up, and noise only if nothing does."""
    is_fresh = Signal.LOST not in recording.series or recording.series[Signal.LOST].at[-1] == recording.length
    clear = nothing_piles_up(recording) if is_fresh else False
    return [State.FLAT, *([State.QUIET] if clear is not False else []), *([State.NOISY] if clear else [])]


def _is_sharp(side: Evidence) -> bool:
    if side.byte_leak is None:  # handles take memory, which is worth waiting to see
        return not (side.count_leak and side.count_leak.signal == Signal.HANDLES)
    trend = side.byte_leak.trend
    # A leak that grows in ever larger steps, as a dict does, never gets a narrower interval.
    if trend.end >= 4 * FULL_RUN and trend.only_rises:
        return True
    is_straight = max(trend.margin, trend.rate - trend.late_rate) <= _SHARP_MARGIN * trend.rate
    others = (growth for growth in side.in_bytes.values() if growth.state is State.CREEPING)
    return is_straight and all(growth.trend.rate <= 2 * trend.rate for growth in others)
