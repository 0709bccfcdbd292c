"""The cross-checks: each is a fresh process with one thing changed. They add growths, or relabel them."""

from collections.abc import Sequence
from dataclasses import replace

from ortdiff.results.finding import Kind, Memory
from ortdiff.results.ledger import Use
from ortdiff.results.recording import Capability, Mark, Recording, Role
from ortdiff.results.signals import MANAGED_HEAPS, Signal
from ortdiff.units import MIB, format_size
from ortdiff.verdict.footprint import settled_level
from ortdiff.verdict.gpu import gpu_evidence, gpu_signals, is_counted
from ortdiff.verdict.ledger import RUNTIME, ledger_of
from ortdiff.verdict.rise import FULL_RUN, Rise, is_full_run
from ortdiff.verdict.rule import RETAINED_BYTES, Evidence, host_evidence
from ortdiff.verdict.survey import raw_rises, survey
from ortdiff.verdict.trend import Shape
from ortdiff.verdict.wording import pace

_NEEDS = {
    Role.UNTOUCHED: Capability.TRIM,
    Role.MMAP_THRESHOLD: Capability.SET_MALLOC,
    Role.PATTERN_OFF: Capability.APPLY_SETTINGS,
    Role.ARENA_OFF: Capability.APPLY_SETTINGS,
    Role.GPU_ARENA_EXACT: Capability.SET_GPU_ARENA,
}
CAN_HIDE_A_LEAK = (Role.ARENA_OFF, Role.GPU_ARENA_EXACT)
_ROOM_BYTES = 2.5 * MIB  # an arena's first region is 1 MiB, which a fast leak soon outgrows
_SAME_SHARE, _SAME_BYTES = 0.1, 64  # two rates are the same within this; the arena's smallest block is 256 B
_FEWEST_SHAPES = 8


def can_run(role: Role, main: Recording) -> bool:
    return main.can(Capability.RUN_AGAIN) and main.can(_NEEDS[role])


def called_for(host: Evidence) -> list[Role]:
    """Whether or not the recording's source is able to run them."""
    main, leaks = host.recording, host.leaks
    if host.is_too_short:
        return []
    # RSS can exceed live memory only by what malloc holds free, and by uncollected garbage.
    spare = max(main.values(Signal.HEAP_FREE), default=0) + (main.values(Signal.GARBAGE) or [0])[-1]
    shapes, heap = main.second_half(Signal.SHAPES) or [0], _heap_rate(host.rises)
    # Tensors that are kept in the free space of the GPU's arena show only as their objects on the host.
    on_gpu = _on_gpu(main)
    may_hide = on_gpu[-1] - on_gpu[0] >= MIB or (is_counted(main) and heap)
    wanted = {
        Role.UNTOUCHED: host.row.verdict.rules_out_leak and spare >= 0.75 * RETAINED_BYTES,
        Role.PATTERN_OFF: heap
        and main.facts.pattern_used
        and shapes[-1] - shapes[0] >= _FEWEST_SHAPES
        and not ledger_of(main),
        Role.ARENA_OFF: _arena_may_hide_growth(host),
        Role.MMAP_THRESHOLD: _byte_rate(leaks)
        and main.can(Capability.SET_MALLOC)
        and not main.can(Capability.TRIM),
        Role.GPU_ARENA_EXACT: may_hide and not gpu_evidence(main, host.limits).leaks,
    }
    return [role for role, is_wanted in wanted.items() if is_wanted]


def _on_gpu(recording: Recording) -> list[int]:
    """By the meter that rose most."""
    series = (recording.values(each) for each in (*gpu_signals(recording), Signal.CUDA_DEVICE))
    return max(filter(None, series), key=lambda values: values[-1] - values[0], default=[0])


def _byte_rate(rises: list[Rise]) -> float:
    return sum(rise.rate for rise in rises if not rise.is_count)


def _may_be_orts(rise: Rise) -> bool:
    return rise.library is None or "onnxruntime" in rise.library


def _may_be_tensors(rise: Rise) -> bool:
    """Not ORT's plans, nor a runtime's own heap and compiler, which grow faster in a short, young run."""
    is_the_runtimes = rise.meter.signal in MANAGED_HEAPS or RUNTIME.match(rise.library or "")
    return rise.use is not Use.NEW_SHAPE and not is_the_runtimes


def _heap_rate(rises: Sequence[Rise]) -> float:
    """Of all that grows there, but for the arena's own regions and the plans for each shape."""
    heap = (rise for rise in rises if rise.meter.signal == Signal.HEAP and rise.is_growing)
    return sum(rise.rate for rise in heap if rise.use is not Use.NEW_SHAPE and rise.kind is not Kind.CAPPED)


def _arena_may_hide_growth(host: Evidence) -> bool:
    main = host.recording
    heap, at_first_session = main.series.get(Signal.HEAP), main.facts.heap_at_first_session
    if not main.facts.arena_used or main.is_complete(Signal.ARENA):  # ORT's own count hides nothing
        return False
    if not heap or at_first_session is None or any(each.holds_outputs for each in main.facts.containers):
        return True
    # Even a small arena has room for a short run's leak, whose tensors then pile up in ORT's own blocks.
    in_ort = (rise for rise in host.leaks if rise.use is not Use.NEW_SHAPE)
    if not is_full_run(main) and any(_may_be_orts(rise) and rise.rate >= _SAME_BYTES for rise in in_ort):
        return True
    # It leaks already, and a tensor that piled up in the arena would leave ORT's blocks beside it too.
    growing = [rise for rise in host.counted if rise.is_growing and rise.use is not Use.NEW_SHAPE]
    if (
        host.leaks
        and ledger_of(main)
        and not any(_may_be_orts(rise) and rise.rate >= _SAME_BYTES for rise in growing)
    ):
        return False
    # An arena does not shrink, so it is at most the lowest late heap, less what came before or has piled up.
    piled = _heap_rate(host.rises) * main.length
    room = min(heap.since(0.75 * heap.at[-1])) - piled - at_first_session
    if ledger := ledger_of(main):  # which has seen its regions since the first step
        regions = (each.live[-1] for each in ledger.allocators if each.use is Use.REGION)
        room = min(room, heap.values[0] - at_first_session + sum(regions))
    return room >= max(_ROOM_BYTES * main.worker_count, _SAME_SHARE * piled)


def checked(evidence: Evidence, check: Recording) -> Evidence | None:
    """The evidence of the main run, with what a cross-check adds. None if that has no answer."""
    if check.role is Role.UNTOUCHED:
        return _with_untouched(evidence, check)
    shown = (gpu_evidence if evidence.is_gpu else host_evidence)(check, evidence.limits)
    if shown.is_too_short or (check.failure and not (check.has_run_out and shown.leaks)):
        return None
    return {Role.PATTERN_OFF: _with_pattern_off, Role.MMAP_THRESHOLD: _with_fixed_threshold}.get(
        check.role, _with_open_arena
    )(evidence, shown)


def _with_open_arena(evidence: Evidence, shown: Evidence) -> Evidence | None:
    """A leak can hide in an arena's free space. With the arena off, or exact, it shows at its true rate."""
    main, check = evidence.recording, shown.recording
    shown = replace(shown, rises=list(filter(_may_be_tensors, shown.rises)))
    # What the arena would have held now comes from ORT's own calls of malloc.
    if not any(rise.held_by or _may_be_orts(rise) for rise in (*shown.leaks, *shown.doubts)):
        # The outputs in a capped container can be weighed there.
        heavier = [rise for rise in shown.capped if rise.held_by]
        others = [
            rise for rise in evidence.rises if not (rise.kind is Kind.CAPPED and rise.held_by and heavier)
        ]
        return replace(evidence, rises=[*others, *heavier])
    is_lost = any(rise.kind is Kind.LOST for rise in shown.leaks)
    is_sure = _byte_rate(shown.leaks) and (
        evidence.leaks
        or is_lost
        or (is_counted(check) and evidence.is_gpu and evidence.doubts)
        or check.length >= 0.9 * min(main.length, FULL_RUN)
    )
    if not (evidence.is_gpu or (is_sure and evidence.doubts and not evidence.leaks)):
        # A cache may be filling there that the longer main run saw level off, so the same steps are compared.
        own = _heap_rate(raw_rises(main.between(1, check.length) if check.length < main.length else main))
        if _heap_rate(raw_rises(check)) - own <= _SAME_SHARE * own + _SAME_BYTES:
            return evidence
    if not is_sure:
        return None
    # An exact arena also grows with each larger request, and as streams split it. A leak could not have
    # hidden in less room than it takes, nor in a level arena that is smaller than the exact one.
    room, exact = (_on_gpu(each)[-1] for each in (main, check))
    is_too_large = _byte_rate(shown.leaks) * main.length / 2 > room or (exact > room and not evidence.doubts)
    if evidence.is_gpu and is_too_large:
        return evidence
    largest = next(rise for rise in shown.leaks if not rise.is_count)
    hidden = largest.at(_byte_rate(shown.leaks) - _byte_rate(list(filter(_may_be_tensors, evidence.leaks))))
    remark = (
        "measured with arena_extend_strategy=kSameAsRequested"
        if evidence.is_gpu
        else "measured with the arena off, since its free space hides this growth"
    )
    hidden = replace(
        hidden, memory=Memory.GPU if evidence.is_gpu else Memory.ARENA, remark=remark, is_weighed=False
    )
    rest = (rise for rise in evidence.rises if not (evidence.is_gpu and rise in evidence.doubts))  # the arena
    return replace(evidence, rises=[*rest, hidden]) if hidden.rate > 0 else evidence


def _with_pattern_off(evidence: Evidence, shown: Evidence) -> Evidence | None:
    """Without a ledger, growth that stops there is known to be ORT's plans for each shape."""
    if not shown.row.verdict.rules_out_leak:
        return evidence if shown.leaks else None
    main = evidence.recording
    rises = [
        replace(rise, use=Use.NEW_SHAPE) if rise.meter.signal == Signal.HEAP else rise
        for rise in raw_rises(main)
    ]
    rest = [rise for rise in shown.rises if rise.meter.signal == Signal.HEAP]
    return replace(evidence, rises=[*survey(main, evidence.limits, rises), *rest])


def _with_fixed_threshold(evidence: Evidence, shown: Evidence) -> Evidence | None:
    """From outside, what malloc keeps looks like a leak. With a fixed threshold it keeps no large block."""
    leak = next((rise for rise in evidence.leaks if not rise.is_count), None)
    if leak is None or shown.leaks:
        remark = "it goes on with MALLOC_MMAP_THRESHOLD_ set, so it is not what malloc keeps"
        return replace(
            evidence,
            rises=[replace(rise, remark=remark) if rise is leak else rise for rise in evidence.rises],
        )
    rest = [rise for rise in shown.rises if rise.meter.signal == Signal.RSS]
    is_sharp = 2 * sum(rise.trend.limit for rise in rest) <= leak.rate
    if shown.doubts or not is_sharp or shown.recording.length < leak.trend.onset:
        return None
    kept = (
        f"RSS grew by {pace(leak.rate, evidence.recording.axis)}, but that is freed memory which malloc keeps"
    )
    rises = [
        *(rise for rise in evidence.rises if rise is not leak),
        *(rise.at(rise.rate, Shape.LEVEL) for rise in rest),
    ]
    return replace(evidence, rises=rises, retained=f"{kept}: with MALLOC_MMAP_THRESHOLD_=131072 it")


def _with_untouched(evidence: Evidence, check: Recording) -> Evidence | None:
    """Our own collections and trims hide what a program would hold. An untouched run has neither."""
    if not {Mark.TRIMMED, Mark.COLLECTED} <= check.marks.keys():
        return None
    trimmed, collected = check.marks[Mark.TRIMMED], check.marks[Mark.COLLECTED]
    given_back = check.values(Signal.RSS)[-1] - collected[Signal.RSS]
    if given_back < RETAINED_BYTES:
        return evidence
    collection_gave = trimmed[Signal.RSS] - collected[Signal.RSS]
    # Malloc goes on holding the pages of garbage that Python collected by itself, so look at the heap too.
    garbage = max(check.values(Signal.HEAP), default=0) - collected.get(Signal.HEAP, 0)
    by_collection = collection_gave > given_back / 2 or (
        collection_gave >= RETAINED_BYTES / 4 and garbage > given_back / 2
    )
    remedy = "a garbage collection" if by_collection else "malloc_trim"
    held = f"RSS rose {format_size(given_back)} beyond live memory, and {remedy} gives it back"
    return replace(evidence, retained=f"{held}; live memory")


def is_near_peak(untouched: Recording) -> bool:
    """Garbage comes and goes, so an untouched run should be ended when much of it is there."""
    heap = untouched.values(Signal.HEAP) or untouched.values(Signal.RSS)
    is_high = heap[-1] - min(heap) >= 0.75 * (max(heap) - min(heap)) - RETAINED_BYTES / 4
    return is_high and heap[-1] >= settled_level(untouched, Signal.HEAP)
