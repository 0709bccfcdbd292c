"""Puts the rule's answer into figures and words."""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ortdiff.results.finding import Finding, Growth, Kind, Memory, per
from ortdiff.results.ledger import Use
from ortdiff.results.recording import Axis, Capability, Recording, Stop
from ortdiff.results.signals import Signal
from ortdiff.results.verdict import Verdict
from ortdiff.units import GIB, MIB, format_duration, format_rate, format_size
from ortdiff.verdict.ledger import ledger_of
from ortdiff.verdict.rise import SHARP_LIMIT_BYTES, Rise, is_full_run, running_s
from ortdiff.verdict.rule import BOUNDED_BYTES, FEWEST_STEPS, Evidence, Row
from ortdiff.verdict.series import PAGED_IN
from ortdiff.verdict.trend import Shape
from ortdiff.verdict.wording import ending_and_cure, length_of, pace, per_unit, rounded_up, under_limit

_LEAST_MARGIN = 0.02  # of the rate: however straight the line, malloc's rounding moves it by this much
_BYTES_OVER_A_COUNT = MIB  # for each thread or descriptor, far more than one takes itself
_LONGER_LOOP = "give it more input, or put its work in a loop of 100 turns or more"
ENDED_TOO_SOON = "The command ended too soon to judge"
_MEMORY = {
    Memory.HEAP: "The heap",
    Memory.PYTHON_OBJECTS: "Python objects",
    Memory.NATIVE: "Native memory",
    Memory.ARENA: "Memory in ORT's arena",
    Memory.MAPPINGS: "Mappings outside the heap",
    Memory.CHILD_PROCESSES: "Child processes",
}
_DOUBTS = {
    Shape.STEADY: "was rising steadily{rate}, but by too little in all to call a leak,",
    Shape.BEGINNING: "was rising steadily{rate}, but not yet for long enough to call a leak,",
    Shape.RISING: "was rising{rate}, and had neither levelled off nor settled to a steady rate",
    Shape.NOISY: "varied enough to hide a leak{limit}",
    Shape.FALLING: "fell steadily, as when queued work drains, which could hide a leak,",
}


def bare(recording: Recording, verdict: Verdict = Verdict.INCONCLUSIVE, reason: str = "") -> Finding:
    """It says only how long the recording is, and why it ended."""
    by_time = recording.axis is Axis.SECOND
    return Finding(
        verdict=verdict,
        reason=reason,
        axis=recording.axis,
        iterations=0 if by_time else round(recording.length),
        length_seconds=recording.length if by_time else None,
        stopped_by=recording.stopped_by,
    )


def finding_of(evidence: Evidence) -> Finding:
    recording, row = evidence.recording, evidence.row
    if row is Row.TOO_SHORT:
        verdict = Verdict.TIMEOUT if recording.stopped_by is Stop.TIME else Verdict.INCONCLUSIVE
        return bare(recording, verdict, _too_short(evidence))
    found = replace(bare(recording, row.verdict), growths=_growths(evidence))
    if row is Row.LEAK:
        return _leak(found, evidence)
    ending, cure = ending_and_cure(recording, evidence.limits)
    if row is Row.RAN_OUT:
        return replace(
            found,
            reason=f"Nothing grew steadily in {length_of(found)}, but then {ending} was reached; {cure}.",
        )
    if row is not Row.IN_DOUBT:
        return _no_leak(found, evidence, row)
    if not (doubts := evidence.doubts):
        return replace(
            found, reason=f"No leak showed, but an arena could hide one, and {evidence.gap}; {cure}."
        )
    rise = doubts[0]
    figures = {
        "rate": f" at {pace(rise.rate, found.axis)}",
        "limit": f" of {rounded_up(rise.trend.limit)} {per_unit(found.axis)}",
    }
    seen = _DOUBTS.get(rise.trend.shape, "").format_map(
        dict.fromkeys(figures, "") if rise.is_count else figures
    )
    sentence = (
        f"{_subject(rise)} {seen} when {ending} came after {{length}}; "
        f"{{cure}}{', or a --threshold' * (not rise.is_count)}."
    )
    reason = (rise.doubt or sentence).format(length=length_of(found), cure=cure)
    return replace(found, reason=reason, signal=rise.meter.signal, window=_window(rise, found.axis))


def _subject(rise: Rise) -> str:
    return _MEMORY.get(rise.memory, rise.meter.title) if rise.memory else rise.meter.title


def _window(rise: Rise, axis: Axis) -> tuple[int, int]:
    return axis.stored(rise.trend.window[0]), axis.stored(rise.trend.window[1])


def _interval(rises: Sequence[Rise]) -> tuple[float, float]:
    rate = sum(rise.rate for rise in rises)
    margin = max(sum(rise.trend.margin for rise in rises), _LEAST_MARGIN * rate)
    return round(max(0, rate - margin), 1), round(rate + margin, 1)


def _growths(evidence: Evidence) -> tuple[Growth, ...]:
    """The sites of one library are one growth, where they are of one kind and have one holder."""
    groups: dict[tuple[object, ...], list[Rise]] = {}
    leaks, axis = evidence.leaks, evidence.recording.axis
    for rise in sorted(evidence.rises, key=lambda rise: -rise.rate):
        is_notable = rise.trend.shape in (Shape.RISING, Shape.EASING) and rise.rate > SHARP_LIMIT_BYTES
        if (
            is_notable
            or rise.is_steady
            or rise.trend.shape is Shape.BEGINNING
            or (rise.held_by and rise.is_growing)
        ):
            source = rise.held_by or rise.what or (rise.library, _subject(rise))
            groups.setdefault((rise.kind, rise in leaks, rise.is_count, source), []).append(rise)
    growths = (
        Growth(
            kind=first.kind,
            what=first.what or _subject(first),
            is_leak=first in leaks,
            is_ignored=first.is_named_by(evidence.limits.ignore),
            interval=None if first.is_count else _interval(group),
            library=first.library,
            package=first.holder_package or first.package,
            holder_package=first.holder_package,
            where=first.where,
            held_by=first.held_by,
            cap_bytes=_of_caps(group, "cap_bytes"),
            room_bytes=_of_caps(group, "room_bytes"),
            **per(axis, count=float(f"{first.rate:.4g}"))
            if first.is_count
            else per(axis, bytes=round(sum(rise.rate for rise in group), 1)),
        )
        for group in groups.values()
        for first in group[:1]
    )
    return tuple(
        sorted(
            growths,
            key=lambda each: (not each.is_leak, each.kind is Kind.CAPPED, -(each.byte_rate or math.inf)),
        )
    )


def _of_caps(group: Sequence[Rise], name: str) -> int | None:
    """The parts of a container each state its whole cap."""
    sizes = [size for rise in group if (size := getattr(rise, name))]
    return (sum if group[0].use is Use.NEW_SHAPE else max)(sizes) if sizes else None


def _leak(found: Finding, evidence: Evidence) -> Finding:
    recording, axis, leaks = evidence.recording, found.axis, evidence.leaks
    sizes, counts = ([rise for rise in leaks if rise.is_count is is_count] for is_count in (False, True))
    rate, until = sum(rise.rate for rise in sizes), f"to the end of {length_of(found)}"
    # Handles only say what the bytes are. So do the threads of whole sessions that are kept.
    counts = [
        rise
        for rise in counts
        if rate <= _BYTES_OVER_A_COUNT * rise.rate * (rise.meter.signal != Signal.HANDLES)
    ]
    by_memory = {
        rise.memory: sum(each.rate for each in sizes if each.memory is rise.memory) for rise in sizes
    }
    lead = counts[0] if counts else max(sizes, key=lambda rise: (by_memory[rise.memory], rise.rate))
    weighed = sum(rise.rate for rise in sizes if rise.is_weighed)
    holder = next(
        (
            each.held_by
            for each in found.growths
            if each.is_leak and each.held_by and 4 * (each.byte_rate or 0) >= rate
        ),
        None,
    )
    if not holder and (
        (counts and not lead.library) or lead.memory is Memory.MAPPINGS
    ):  # files, threads and mappings are not in the heap
        named = [each.name for each in recording.facts.containers if each.name and not each.cap]
        holder = named[0] if len(named) == 1 else None
    found = replace(
        found,
        signal=lead.meter.signal,
        memory=max(by_memory, key=by_memory.__getitem__, default=None),
        interval=_interval(sizes) if sizes else None,
        window=None if lead.trend.window == (0, 0) else _window(lead, axis),
        evident_by=None if counts else max(lead.trend.onset, min(FEWEST_STEPS, found.length)),
        is_lost=2 * sum(rise.rate for rise in sizes if rise.kind is Kind.LOST) > rate
        or (any(rise.kind is Kind.LOST for rise in sizes) and lead.memory is Memory.ARENA),
        held_by=holder,
        held_share=round(weighed / rate, 2)
        if weighed and not any(rise.held_by and not rise.is_weighed for rise in sizes)
        else None,
        lost_limit_bytes_per_iteration=_lost_limit(evidence),
        **per(axis, bytes=round(rate, 1) or None, count=float(f"{lead.rate:.4g}") if counts else None),
    )
    if counts:
        speed = (
            f"{lead.rate:.3g} {per_unit(axis)}"
            if lead.rate >= 0.5
            else f"one in every {1 / lead.rate:,.0f} {axis.unit}s"
        )
        sentence = f"{_subject(lead)} grew by {speed} {until}" + (
            f", and memory by {pace(rate, axis)}" if rate else ""
        )
    else:
        subject, margin = _subject(lead), math.ceil(100 * (_interval(sizes)[1] / rate - 1) - 0.1)
        if found.held_share == 1:
            subject = f"Nothing grew but what the program itself keeps: {subject.replace('The ', 'the ')}"
        sentence = f"{subject} grew by {pace(rate, axis)} (+/-{margin}%) {until}"
    found = replace(found, reason=f"{sentence}{_time_to_a_gib(found, evidence)}.")
    return found.with_caveats(*_on_a_leak(found, evidence), *_left_out(found))


def _time_to_a_gib(found: Finding, evidence: Evidence) -> str:
    """At the pace that was measured. A simulated device has none."""
    recording = evidence.recording
    seconds = running_s(recording, evidence.limits) if recording.seconds else 0
    if not (found.byte_rate and seconds) or Signal.CUDA_DEVICE in recording.series:
        return ""
    per_second = found.byte_rate * found.length / seconds
    return f": at the pace of this run, 1 GiB in {format_duration(GIB / per_second)}"


def _on_a_leak(found: Finding, evidence: Evidence) -> Iterator[str]:
    recording = evidence.recording
    if found.is_lost:
        yield "nothing points to the new blocks, so they are no cache"
    elif found.stopped_by is Stop.EVIDENCE and not is_full_run(recording):
        yield "a larger cache would look the same in a run of this length"
    elif not is_full_run(recording):
        yield (
            f"{ending_and_cure(recording, evidence.limits)[0]} came first, "
            "and a larger cache would look the same"
        )
    if found.held_by:
        share = (
            f", and the program's containers explain {found.held_share:.0%} of it" if found.held_share else ""
        )
        yield f"it is held by {found.held_by}{share}"
    yield from dict.fromkeys(
        rise.remark for rise in evidence.leaks if rise.remark and 4 * rise.rate >= (found.byte_rate or 0)
    )


def _left_out(found: Finding) -> Iterator[str]:
    """Only what the user's own code or flags left out, since reports list every growth."""
    for each in found.growths:
        if each.is_ignored:
            yield f"--ignore leaves out {each.held_by or each.package or each.library}"
        elif each.kind is Kind.CAPPED and each.held_by and found.verdict is not Verdict.BOUNDED:
            yield f"this leaves out {each.what}"


def _lost_limit(evidence: Evidence) -> float | None:
    """None without a ledger. It allows for the lost blocks that stale pointers hide."""
    ledger = ledger_of(evidence.recording)
    if ledger is None or evidence.is_gpu:
        return None
    is_scanned = ledger.scanned_at >= 0.75 * evidence.recording.length
    limits = (
        rise.trend.limit
        for rise in evidence.rises
        if rise.kind is Kind.LOST or not (is_scanned or rise.is_small is None)
    )
    return math.ceil(20 * (sum(limits) + 256 / evidence.recording.length)) / 10


def is_paging(found: Finding) -> bool:
    """Whether RSS is still rising by much, as the program goes through what it has mapped."""
    rate = sum(each.byte_rate or 0 for each in found.growths if each.what == PAGED_IN)
    return rate * found.length >= BOUNDED_BYTES


def _no_leak(found: Finding, evidence: Evidence, row: Row) -> Finding:
    recording, limit, rss_limit = evidence.recording, evidence.limit(), evidence.limit(of_rss=True)
    under, caps = (
        under_limit(limit, found),
        [
            each
            for each in found.growths
            if (each.kind is Kind.CAPPED and each.room_bytes is not None) or (each.held_by and each.cap_bytes)
        ],
    )
    risen, meter = evidence.risen
    allowed = sum(rise.rate for rise in evidence.counted if rise.is_steady)
    if row is Row.RETAINED:
        reason = f"{evidence.retained} grew by {under}."
    elif allowed:
        reason = f"Memory grew by {pace(allowed, found.axis)}, which --threshold allows: {under}."
    elif row is Row.BOUNDED and caps:
        size = "" if caps[0].held_by else f", which will end at about {format_size(caps[0].cap_bytes or 0)}"
        reason = f"The heap grew with {caps[0].what}{size}; other growth was {under}."
    elif row is Row.BOUNDED and is_paging(found):
        reason = f"Resident memory grew with {PAGED_IN}; other growth was {under}."
    elif row is Row.BOUNDED:
        reason = f"{meter.title} rose by {format_size(risen)}, then levelled off: {under}."
    elif limit is None:  # only counts were measured
        reason = f"No growth over {length_of(found)}."
    else:
        outside = f" (under {rounded_up(rss_limit)} outside the heap)" if (rss_limit or 0) > 2 * limit else ""
        reason = f"No growth: {under}{outside}."
    found = replace(
        found,
        reason=reason,
        signal={Row.RETAINED: Signal.RSS, Row.BOUNDED: Signal.HEAP if caps else meter.signal}.get(row),
        window=(found.axis.stored(recording.length / 2), found.axis.stored(recording.length)),
        held_by=next((each.held_by for each in caps), None),
        projected_bytes=sum(each.cap_bytes or 0 for each in caps) or None,
        rss_limit_bytes_per_iteration=None if found.axis is Axis.SECOND else rss_limit,
        lost_limit_bytes_per_iteration=_lost_limit(evidence),
        **per(found.axis, limit_bytes=limit),
    )
    remarks = (rise.remark for rise in evidence.capped if rise.remark and row is Row.BOUNDED)
    return found.with_caveats(*dict.fromkeys(remarks), *_left_out(found))


def _too_short(evidence: Evidence) -> str:
    recording, length = evidence.recording, length_of(evidence.recording)
    if recording.stopped_by is not Stop.ENDED:
        factor = 3 * max(1, FEWEST_STEPS / recording.length) if recording.at else 3
        ending, cure = ending_and_cure(recording, evidence.limits, factor)
        return f"Only {length} ran before {ending}, too few to judge; {cure}."
    if not recording.can(Capability.WATCH_SESSIONS):
        when = f"after {length}" if recording.at else "before any sample, or line for --count"
        return f"{ENDED_TOO_SOON}, {when}; make it run longer, as with {{iterations}}."
    if not recording.at:
        return "The program ended without a Run."
    series, ledger = recording.series.get(Signal.HEAP) or recording.series[Signal.RSS], recording.facts.ledger
    seen = f"The program ended after {length}, too soon to judge"
    if len(series.at) > 1:
        change = series.values[-1] - series.values[0]
        moved = f"{'rose' if change > 0 else 'fell'} by {format_size(abs(change))}" if change else "was flat"
        holders = " and ".join(each.name for each in recording.facts.containers if each.name)
        seen = (
            f"{series.meter.title} {moved} from iteration "
            f"{series.at[0]:,.0f} to the program's end after {length}"
        )
        seen += (f", as `{holders}` grew" if holders else "") + ", too soon to judge"
    if ledger and ledger.lost_at_end is not None:
        seen += (
            f"; {format_rate(ledger.lost_at_end) if ledger.lost_at_end else 'nothing'} was lost when it ended"
        )
    return f"{seen}; {_LONGER_LOOP}."
