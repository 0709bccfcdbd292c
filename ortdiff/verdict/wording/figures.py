"""Lengths, rates and limits, as phrases. Each is along the axis that it is given with."""

import math

from ortdiff.model.facts import Container
from ortdiff.model.finding import Finding, Memory
from ortdiff.model.measurement import Loss
from ortdiff.model.recording import Axis, Stop
from ortdiff.units import format_rate, format_size

# What ended a run, and what would let it go on.
_ENDINGS = {
    Stop.TIME: ("the time limit", "raise --timeout"),
    Stop.MEMORY: ("the memory limit", "raise --max-memory"),
    Stop.GPU_MEMORY: ("the end of the GPU's memory", "use a larger GPU"),
    Stop.ENDED: ("its own end", "make it run longer"),
    Stop.ITERATIONS: ("the fixed length", "raise --iterations"),
    Stop.DURATION: ("the fixed length", "raise --duration"),
    Stop.DESCRIPTORS: ("the limit on descriptors", "raise it with ulimit -n"),
    Stop.THREADS: ("the limit on threads", "start fewer threads in a step"),
}
_FLAGS = {Stop.TIME: "--timeout", Stop.ITERATIONS: "--iterations", Stop.DURATION: "--duration"}


def ending_and_cure(found: Finding) -> tuple[str, str]:
    stop = found.stopped_by if found.stopped_by in _ENDINGS else Stop.TIME
    ending, cure = _ENDINGS[stop]
    if found.suggested_limit and stop in _FLAGS:
        cure = f"try about {_FLAGS[stop]} {found.suggested_limit:.0f}"
    return ending, cure


def length_of(found: Finding) -> str:
    if found.axis is Axis.SECOND:
        return f"{found.length:,.0f} s"
    return f"{found.length:,.0f} {found.axis}{'' if found.length == 1 else 's'}"


def per_unit(axis: Axis) -> str:
    return "an iteration" if axis is Axis.ITERATION else f"a {axis}"


def pace(byte_rate: float | None, axis: Axis) -> str:
    return f"{format_rate(byte_rate or 0)} {per_unit(axis)}"


def leak_size(leak: Finding) -> str:
    """In bytes and in whatever is counted: "210 KB and 1 thread an iteration"."""
    where = " of GPU memory" * (leak.memory is Memory.GPU)
    sizes = [format_rate(leak.byte_rate) + where] if leak.byte_rate else []
    if count := leak.count_rate:
        things = (leak.signal or "").removesuffix("s" * (f"{count:.2g}" == "1"))
        sizes.append(f"{float(f'{count:.2g}'):g} {things}")
    return f"{' and '.join(sizes)} {per_unit(leak.axis)}"


def handles_at(rate: float, kind: str) -> str:
    return (
        f"{rate:.3g} {kind} an iteration"
        if rate >= 0.5
        else f"one {kind} in every {1 / rate:,.0f} iterations"
    )


def rounded_up(byte_rate: float | None) -> str:
    """A limit must never claim more than was measured."""
    rate = max(byte_rate or 0, 1)
    unit = 10 ** max(0, int(math.log10(rate)) - 1)
    return format_rate(math.ceil(rate / unit) * unit)


def limit_of(found: Finding) -> str:
    return f"{rounded_up(found.byte_limit)} {per_unit(found.axis)}"


def under_limit(found: Finding) -> str:
    return f"under {limit_of(found)} over {length_of(found)}"


def will_fill(container: Container) -> str:
    size = format_size(container.bytes_when_full)
    return f"{container.name or 'a container'}, which is capped at {container.cap:,} entries, or about {size}"


def own_lists(*lists: Container) -> str:
    names, rate = " and ".join(each.name or "" for each in lists), sum(each.byte_rate for each in lists)
    noun = "lists" if len(lists) > 1 else "list"
    return f"the script's own {noun} of numbers ({names}, {format_rate(rate)} an iteration)"


def losses_found(few: Loss, many: Loss) -> str:
    first = f"{few.bytes:,} B after {few.iterations:,} iterations"
    return f"LeakSanitizer found {first} and {many.bytes:,} B after {many.iterations:,}"
