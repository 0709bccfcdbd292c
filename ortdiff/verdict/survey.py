"""All that may grow on the host in one recording."""

from dataclasses import replace

from ortdiff.results.finding import Kind, Memory
from ortdiff.results.measurement import Limits
from ortdiff.results.recording import Axis, Recording
from ortdiff.results.signals import Signal
from ortdiff.units import KIB
from ortdiff.verdict.cuda import counted_rises
from ortdiff.verdict.holders import with_containers, with_plans
from ortdiff.verdict.ledger import LEAST_RATE, heap_rises, ledger_of
from ortdiff.verdict.rise import Rise
from ortdiff.verdict.series import has_own_heap, plain_rises, resident_rises
from ortdiff.verdict.trend import Shape

_SMALLEST_HANDLE_BYTES = 8
_MUCH_BYTES = 256 * KIB  # reachable growth under LEAST_RATE is a leak only once it adds up to this


def raw_rises(recording: Recording) -> list[Rise]:
    """Before anything is given to a holder."""
    ledger = ledger_of(recording)
    rises = [*(heap_rises(ledger, recording) if ledger else ()), *plain_rises(recording, bool(ledger))]
    if has_own_heap(recording):
        rises = [
            replace(rise, memory=Memory.NATIVE) if rise.memory is Memory.HEAP else rise for rise in rises
        ]
    return [*rises, *resident_rises(recording, rises), *counted_rises(recording, of_bytes=False)]


def survey(recording: Recording, limits: Limits, rises: list[Rise] | None = None) -> list[Rise]:
    rises = raw_rises(recording) if rises is None else rises
    rises = with_containers(with_plans(rises, recording, limits), recording, limits)
    heaps = sum(rise.trend.limit for rise in rises if not rise.is_count and rise.meter.signal != Signal.RSS)
    # A container's table counts with its entries.
    held = {rise.held_by for rise in rises if rise.held_by and not _is_slight(rise, heaps, recording)}
    return [
        rise.at(rise.rate, Shape.LEVEL)
        if rise.held_by not in held and _is_slight(rise, heaps, recording)
        else rise
        for rise in rises
    ]


def _is_slight(rise: Rise, heaps: float, recording: Recording) -> bool:
    if rise.is_count:  # a count can rise with no leak: an OrtEnv is only counted, and ORT takes some over
        return rise.meter.signal == Signal.HANDLES and 0 < heaps < _SMALLEST_HANDLE_BYTES * rise.rate
    if recording.axis is Axis.SECOND or not rise.is_growing or rise.kind is Kind.CAPPED:
        return False
    is_counted_exactly = rise.kind is Kind.LOST or rise.memory is Memory.MAPPINGS
    return rise.rate < 1 or (
        rise.rate < LEAST_RATE and rise.trend.rise < _MUCH_BYTES and not is_counted_exactly
    )
