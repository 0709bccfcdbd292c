"""The sequential rule: whether the evidence so far is enough."""

from dataclasses import dataclass

from ortdiff.results.trace import Trace
from ortdiff.verdict.estimate.evidence import Evidence, gpu_signal, weigh, weigh_gpu
from ortdiff.verdict.estimate.growth import FULL_RUN, State

# A leak that grows in ever larger steps, as a dict does, never gets a narrower interval.
LONG_RUN = 4 * FULL_RUN
# Iterations, and the seconds that they must have taken, after which no growth means no leak. The second
# half of 6,000 holds two bursts of a leak that starts at 2,000 and comes every 1,100; slower steps get fewer.
_ENOUGH_WITHOUT_GROWTH = ((FULL_RUN, 0), (6_000, 2), (3_500, 10))
FEWEST_ITERATIONS_WHEN_PATIENT = 64


@dataclass(frozen=True)
class Demand:
    """What a second measurement must reach, to be compared with a leak that another cell showed."""

    iterations: int = 0
    limit_bytes: float = float("inf")
    rss_limit_bytes: float = float("inf")
    gpu_limit_bytes: float = float("inf")
    overtime: bool = False  # the time limit waits for the iterations


def is_enough(trace: Trace, threshold_bytes: float, patience_s: float, demand: Demand) -> bool:
    """After `patience_s`, a less sharp answer will do."""
    iterations, seconds = trace.iterations, trace.seconds[-1]
    patient = seconds >= patience_s and iterations >= FEWEST_ITERATIONS_WHEN_PATIENT
    # A runtime such as Node's or Java's takes seconds to size its heap, however fast its steps are.
    long_enough = patient or (
        not trace.outside and any(iterations >= n and seconds >= s for n, s in _ENOUGH_WITHOUT_GROWTH)
    )
    if not long_enough or iterations < demand.iterations:
        return False
    evidence = weigh(trace, threshold_bytes)
    if evidence is None:
        return False
    signal = gpu_signal(trace)
    gpu = weigh_gpu(trace, signal, threshold_bytes) if signal else None
    if gpu and gpu.state.leaks:
        return iterations >= FULL_RUN and (patient or gpu.state is State.EXACT)
    accepted = {State.FLAT, State.QUIET} if patient else {State.FLAT}
    gpu_has_stopped = gpu is None or (gpu.state in accepted and gpu.limit <= demand.gpu_limit_bytes)
    if evidence.leaking_bytes or evidence.leaking_count:
        return iterations >= FULL_RUN and (patient or (_rate_is_settled(evidence) and gpu_has_stopped))
    return (
        all(growth.state in accepted for growth in evidence.signals.values())
        and gpu_has_stopped
        and (patient or not evidence.heap_is_partial)
        and evidence.limit_bytes <= demand.limit_bytes
        and evidence.rss_limit_bytes <= demand.rss_limit_bytes
    )


def _rate_is_settled(evidence: Evidence) -> bool:
    signal = evidence.leaking_bytes
    if signal is None:
        return True
    leader = evidence.in_bytes[signal]
    if evidence.iterations >= LONG_RUN and leader.trend.only_rises:
        return True
    is_largest = all(evidence.least_rate(other) <= leader.trend.high for other in evidence.in_bytes)
    return leader.state is State.EXACT and is_largest
