"""What the target's own Python containers explain of its growth. One with a cap makes that growth bounded."""

from msgspec.structs import replace

from ortdiff.model.facts import Container
from ortdiff.model.finding import Finding, Memory
from ortdiff.model.measurement import Limits
from ortdiff.model.reasons import CapsGrowth, Grows, Noisy, Note, Unsettled, Unweighed
from ortdiff.model.recording import Recording, Stop
from ortdiff.model.signals import METERS, Signal
from ortdiff.model.verdict import Verdict
from ortdiff.verdict.decide import with_suggestion
from ortdiff.verdict.estimate import rss
from ortdiff.verdict.estimate.evidence import Evidence, weigh
from ortdiff.verdict.estimate.growth import State
from ortdiff.verdict.estimate.lost import lost_rate_since
from ortdiff.verdict.estimate.pace import threshold_of
from ortdiff.verdict.estimate.sides import HOST_LIMITS, host_side
from ortdiff.verdict.leak import with_doubt_of_a_cache

# An entry's size is an average, and a table that doubles makes the heap rise unevenly.
_SIZE_ERROR = 0.25
_HOLDER_SHARE = (0.25, 2)  # of the growth; a container that gains far more is filling only for the moment
_LEAST_RATE = 12
_EVEN, _FEWEST_ADDED = (0.9, 1.1), 32


def with_containers(found: Finding, recording: Recording, limits: Limits) -> Finding:
    containers = recording.facts.containers
    is_growing = found.verdict in (Verdict.LEAK, Verdict.INCONCLUSIVE) and found.meter
    if found.verdict.rules_out_leak and (
        logs := [each for each in containers if each.cap and each.holds_numbers]
    ):
        return replace(found, held_by=logs[0].name).with_caveat(CapsGrowth(logs[0], tuple(logs[1:])))
    if not (containers and is_growing):
        return found
    evidence = weigh(recording, host_side(recording), threshold_of(recording, limits))
    capped = [each for each in containers if each.cap and each.byte_rate]
    if evidence and capped and Signal.HEAP in evidence.in_bytes:
        found = _net_of_caps(found, recording, evidence, capped, limits)
    if found.verdict is Verdict.INCONCLUSIVE and isinstance(found.reason, Noisy | Unsettled):
        found = _under_the_noise(found, recording, limits)
    if found.verdict is not Verdict.LEAK:
        return found
    # Only lost blocks can show a leak beside a cache of unknown weight that is still filling.
    filling = [each for each in containers if each.holds_native and each.entries < (each.cap or 0)]
    if filling and not (
        found.count_rate or Note.IS_LOST in found.caveats or recording.stopped_by in HOST_LIMITS
    ):
        unsure = found.without_figures(Verdict.INCONCLUSIVE, Unweighed(filling[0]))
        return with_suggestion(unsure, limits, 2 * (filling[0].cap or 0) / filling[0].entries)
    own = [each for each in containers if each.name and not each.cap]
    held = 0 if any(each.holds_native for each in own) else sum(each.byte_rate for each in own)
    if found.byte_rate and found.signal == Signal.HEAP and held:
        found = replace(found, held_share=round(min(1, held / found.byte_rate), 2))
    holder = _holder(found, own)
    if holder and holder.holds_outputs and (found.held_share or 0) < _HOLDER_SHARE[0]:
        found = replace(found, held_share=None)
    return replace(found, held_by=holder.name).with_caveat(Note.IS_HELD) if holder else found


def with_logs_capped(recording: Recording) -> Recording:
    """A list of numbers, such as readings or timings, ends where the script that fills it does."""
    script = recording.facts.script
    if not (script and (script.is_finite or recording.stopped_by is Stop.ENDED)):
        return recording
    containers = recording.facts.containers
    capped = (
        replace(each, cap=each.entries) if each.holds_numbers and each.name else each for each in containers
    )
    return replace(recording, facts=replace(recording.facts, containers=tuple(capped)))


def _under_the_noise(found: Finding, recording: Recording, limits: Limits) -> Finding:
    """A container's own count has none of the heap's noise. It must have gained evenly throughout."""
    even = [each for each in recording.facts.containers if each.name and not each.cap and _is_even(each)]
    rate = sum(each.byte_rate for each in even)
    if found.signal != Signal.HEAP or rate <= max(_LEAST_RATE, threshold_of(recording, limits)):
        return found
    leak = replace(
        found.without_figures(Verdict.LEAK, Grows(limits.rate_per_s)),
        meter=METERS[Signal.HEAP],
        memory=Memory.HEAP,
        byte_rate=round(rate, 1),
        interval=(round((1 - _SIZE_ERROR) * rate, 1), round((1 + _SIZE_ERROR) * rate, 1)),
        window=even[0].window,
        suggested_limit=None,
    )
    return with_doubt_of_a_cache(leak, recording)


def _is_even(container: Container) -> bool:
    start, end = container.window
    pace, overall = container.added / (end - start), container.entries / end
    return start <= end / 2 and container.added >= _FEWEST_ADDED and _EVEN[0] <= pace / overall <= _EVEN[1]


def _holder(leak: Finding, containers: list[Container]) -> Container | None:
    named = [each for each in containers if each.name]
    low, high = (share * (leak.byte_rate or 0) for share in _HOLDER_SHARE)
    if holders := [each for each in named if each.byte_rate and low <= each.byte_rate <= high]:
        return max(holders, key=lambda each: each.byte_rate)
    # Files, threads and mappings are not in the heap.
    is_outside = leak.count_rate or leak.memory is Memory.MAPPINGS
    unweighed = [
        each
        for each in named
        if is_outside or each.holds_native or each.holds_outputs or each.bytes_per_entry is None
    ]
    return unweighed[0] if len(unweighed) == 1 and Note.IS_LOST not in leak.caveats else None


def _net_of_caps(
    found: Finding, recording: Recording, evidence: Evidence, capped: list[Container], limits: Limits
) -> Finding:
    largest, explained = max(capped, key=lambda each: each.byte_rate), sum(each.byte_rate for each in capped)
    capping = CapsGrowth(largest, tuple(each for each in capped if each is not largest))
    heap = recording.series[Signal.HEAP]
    (first_at, first), (last_at, last) = map(heap.point_from, largest.window)
    rest = (last - first) / (last_at - first_at) - explained if last_at > first_at else 0
    error = _SIZE_ERROR * explained + min(evidence.in_bytes[Signal.HEAP].trend.margin, explained)
    others = sum(each.byte_rate for each in recording.facts.containers if not each.cap)
    proven = max(others, lost_rate_since(recording, recording.length / 2))
    if found.verdict is Verdict.LEAK and (found.byte_rate or explained) < explained / 2:
        return found  # the cache is full by now, and this is what went on behind it
    if explained < _HOLDER_SHARE[0] * rest:
        return _less(found, explained) if found.signal == Signal.HEAP else found
    if rest <= error and proven < max(_LEAST_RATE, threshold_of(recording, limits)):
        if not _is_only_the_heap(recording, evidence, explained):
            return found
        limit = round(max(max(rest, 0) + error, threshold_of(recording, limits)), 1)
        return replace(
            found.without_figures(Verdict.BOUNDED, capping),
            meter=METERS[Signal.HEAP],
            window=largest.window,
            byte_limit=limit,
            rss_byte_limit=max(limit, round(evidence.rss_byte_limit or 0, 1)),
            held_by=largest.name,
            projected_bytes=round(sum(each.bytes_when_full for each in capped)),
        )
    if found.verdict is not Verdict.LEAK or found.signal != Signal.HEAP:
        return found
    rate, margin = (rest, error) if rest > max(error, proven) else (proven, _SIZE_ERROR * proven)
    interval = round(rate - margin, 1), round(rate + margin, 1)
    return replace(found, byte_rate=round(rate, 1), interval=interval, evident_by=None).with_caveat(capping)


def _less(leak: Finding, byte_rate: float) -> Finding:
    """Leaves a small cache out of a leak's rate, though not out of the top of its interval."""
    if not (leak.byte_rate and leak.interval) or byte_rate > _HOLDER_SHARE[0] * leak.byte_rate:
        return leak
    low, high = leak.interval
    return replace(
        leak, byte_rate=round(leak.byte_rate - byte_rate, 1), interval=(round(low - byte_rate, 1), high)
    )


def _is_only_the_heap(recording: Recording, evidence: Evidence, explained: float) -> bool:
    """Whether every other signal has stopped, or only follows the heap."""
    for signal, growth in evidence.growths.items():
        follows = (
            signal == Signal.RSS
            and growth.trend.rate <= 2 * explained
            and not rss.grows_outside_the_heap(recording)
        )
        if growth.state in (State.GROWING, State.CREEPING, State.UNSETTLED) and not (
            signal == Signal.HEAP or follows
        ):
            return False
    return True
