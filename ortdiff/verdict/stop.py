"""The stopping rule: whether the evidence so far is enough. The recorder asks it as it measures."""

import math
from dataclasses import dataclass

from ortdiff.model.recording import Capability, Recording
from ortdiff.verdict.estimate.evidence import Evidence, weigh
from ortdiff.verdict.estimate.growth import State
from ortdiff.verdict.estimate.scales import FULL_RUN, steps_in
from ortdiff.verdict.estimate.sides import gpu_side, gpu_signal, host_side

# A leak that grows in ever larger steps, as a dict does, never gets a narrower interval.
LONG_RUN = 4 * FULL_RUN
# Steps, and the seconds that they must have taken, after which no growth means no leak. The second half
# of 6,000 holds two bursts of a leak that starts at 2,000 and comes every 1,100; slower steps get fewer.
_ENOUGH_WITHOUT_GROWTH = ((FULL_RUN, 0), (6_000, 2), (3_500, 10))
FEWEST_STEPS_TO_STOP = 64


@dataclass(frozen=True)
class Requirement:
    """What a run must reach, along its axis, to be compared with a leak that another cell showed."""

    length: float = 0
    byte_limit: float = math.inf
    rss_byte_limit: float = math.inf
    gpu_byte_limit: float = math.inf
    overtime: bool = False  # the run may go past the time limit to reach `length`


def is_enough(recording: Recording, threshold_bytes: float, patience_s: float, required: Requirement) -> bool:
    """Once the run has taken `patience_s`, a less sharp answer will do."""
    steps, seconds = steps_in(recording.length, recording.axis), recording.seconds[-1]
    settles_for_less = seconds >= patience_s and steps >= FEWEST_STEPS_TO_STOP
    # Unless collections are forced, a runtime such as Node's takes seconds to size its heap at any speed.
    long_enough = settles_for_less or (
        recording.can(Capability.COLLECT)
        and any(steps >= n and seconds >= s for n, s in _ENOUGH_WITHOUT_GROWTH)
    )
    if not long_enough or recording.length < required.length:
        return False
    host = weigh(recording, host_side(recording), threshold_bytes)
    if host is None:
        return False
    signal = gpu_signal(recording)
    gpu = weigh(recording, gpu_side(recording, signal), threshold_bytes) if signal else None
    if gpu and gpu.leaks:
        return steps >= FULL_RUN and (settles_for_less or _all_in(gpu, {State.EXACT}))
    stopped = {State.FLAT, State.QUIET} if settles_for_less else {State.FLAT}
    gpu_has_stopped = gpu is None or (
        _all_in(gpu, stopped) and (gpu.byte_limit or 0) <= required.gpu_byte_limit
    )
    if host.leaks:
        return steps >= FULL_RUN and (settles_for_less or (_rate_is_settled(host, steps) and gpu_has_stopped))
    return (
        _all_in(host, stopped)
        and gpu_has_stopped
        and (settles_for_less or not host.heap_is_partial)
        and (host.byte_limit or 0) <= required.byte_limit
        and (host.rss_byte_limit or 0) <= required.rss_byte_limit
    )


def _all_in(evidence: Evidence, states: set[State]) -> bool:
    return all(growth.state in states for growth in evidence.growths.values())


def _rate_is_settled(evidence: Evidence, steps: int) -> bool:
    signal = evidence.leaking_bytes
    if signal is None:
        return True
    leader = evidence.in_bytes[signal]
    if steps >= LONG_RUN and leader.trend.only_rises:
        return True
    is_largest = all(evidence.least_rate(other) <= leader.trend.high for other in evidence.in_bytes)
    return leader.state is State.EXACT and is_largest
