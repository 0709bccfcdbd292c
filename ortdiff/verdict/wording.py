"""The one sentence that goes with each verdict."""

import math

from ortdiff.model.verdict import Verdict
from ortdiff.results.model import Finding, Memory
from ortdiff.results.trace import Axis, Signal, Stop
from ortdiff.units import GIB, format_duration, format_rate, format_size
from ortdiff.verdict.estimate.growth import FULL_RUN, Growth, State

TYPICAL_RATE_PER_S = 30  # a camera's frame rate, or a modest server's

_MEMORY = {
    Memory.HEAP: "The heap",
    Memory.PYTHON_OBJECTS: "Python objects",
    Memory.ARENA: "Memory in ORT's arena",
    Memory.MAPPINGS: "Mappings outside the heap",
    Memory.CHILD_PROCESSES: "Child processes",
    Memory.RESIDENT: "Resident memory",
    Memory.GPU: "GPU memory",
}
_SIGNAL = {
    Signal.HEAP: "The heap",
    Signal.RSS: "Resident memory",
    Signal.GPU: "GPU memory",
    Signal.GPU_DEVICE: "GPU memory",
    Signal.THREADS: "The number of threads",
    Signal.DESCRIPTORS: "The number of descriptors",
}
_ENDING = {
    Stop.TIME: ("the time limit", "raise --timeout"),
    Stop.MEMORY: ("the memory limit", "raise --max-memory"),
    Stop.GPU_MEMORY: ("the end of the GPU's memory", "use a larger GPU"),
    Stop.ENDED: ("its own end", "make it run longer"),
    Stop.ITERATIONS: ("the fixed length", "raise --iterations"),
    Stop.DURATION: ("the fixed length", "raise --duration"),
    Stop.DESCRIPTORS: ("the limit on descriptors", "raise it with ulimit -n"),
    Stop.THREADS: ("the limit on threads", "start fewer threads in a step"),
}


def _ending(found: Finding) -> tuple[str, str]:
    return _ENDING[found.stopped_by if found.stopped_by in _ENDING else Stop.TIME]


def length_of(found: Finding) -> str:
    if found.axis is Axis.MILLISECOND:
        return f"{found.iterations / 1000:,.0f} s"
    return f"{found.iterations:,} {found.axis}{'' if found.iterations == 1 else 's'}"


def each(found: Finding) -> str:
    return {Axis.ITERATION: "an iteration", Axis.ROUND: "a round", Axis.MILLISECOND: "a second"}[found.axis]


def _scaled(found: Finding, rate: float | None) -> float:
    return (rate or 0) * (1000 if found.axis is Axis.MILLISECOND else 1)


def pace(found: Finding, rate: float | None) -> str:
    """`rate` is along the finding's own axis."""
    return f"{format_rate(_scaled(found, rate))} {each(found)}"


def _limit(rate: float | None) -> str:
    """Rounded up: a limit must never claim more than was measured."""
    rate = max(rate or 0, 1)
    unit = 10 ** max(0, int(math.log10(rate)) - 1)
    return format_rate(math.ceil(rate / unit) * unit)


def add_clause(reason: str, clause: str) -> str:
    return f"{reason.removesuffix('.')}; {clause}."


def leak(found: Finding, rate_per_s: float | None = None) -> str:
    rate = found.bytes_per_iteration
    if count := _scaled(found, found.count_per_iteration):
        unit = each(found).split()[1]
        speed = f"{count:.3g} {each(found)}" if count >= 0.5 else f"one in every {1 / count:,.0f} {unit}s"
        text = f"{_SIGNAL[found.signal or Signal.THREADS]} grew by {speed} to the end of {length_of(found)}"
        text += f", and memory by {pace(found, rate)}" if rate else ""
    else:
        rate = rate or 1
        margin = max(1, math.ceil(100 * (max(found.interval or [rate]) - rate) / rate))
        text = f"{_MEMORY[found.memory or Memory.RESIDENT]} grew by {pace(found, rate)}"
        text += f" (+/-{margin}%) to the end of {length_of(found)}"
    if rate and found.axis is Axis.ITERATION:
        per_s = rate_per_s or TYPICAL_RATE_PER_S
        text += f": at {per_s:g} runs a second, 1 GiB in {format_duration(GIB / rate / per_s)}"
    elif rate:
        by_clock = found.axis is Axis.MILLISECOND
        text += (
            f": 1 GiB in {format_duration(GIB / rate / 1000) if by_clock else f'{GIB / rate:,.0f} rounds'}"
        )
    if found.stopped_by is not Stop.EVIDENCE and found.iterations < FULL_RUN:
        text += f"; {_ending(found)[0]} came first, and a larger cache would look the same"
    return text + "."


def limit_of(found: Finding) -> str:
    return f"{_limit(_scaled(found, found.limit_bytes_per_iteration))} {each(found)}"


def under_limit(found: Finding) -> str:
    return f"under {limit_of(found)} over {length_of(found)}"


def from_outside(found: Finding) -> str:
    if found.verdict is Verdict.LEAK:
        return add_clause(found.reason, "seen from outside, where memory that an allocator keeps counts too")
    return add_clause(found.reason, "seen from outside, so nothing finer is claimed")


def ended_early(found: Finding, outside: bool) -> str:
    if outside:
        length = f"after {length_of(found)}" if found.iterations else "before any sample, or line for --count"
        return f"The command ended too soon to judge, {length}; make it run longer, as with {{iterations}}."
    if not found.iterations:
        return "The script never called ORT in its own process; to measure its children, give it after --."
    return f"The script ended after {length_of(found)}, too soon to judge; make its loop longer, or endless."


def clean(found: Finding) -> str:
    rss_limit = found.rss_limit_bytes_per_iteration or 0
    coarser = rss_limit > 2 * (found.limit_bytes_per_iteration or 0)
    outside = f" (under {_limit(rss_limit)} outside the heap)" if coarser else ""
    return f"No growth: {under_limit(found)}{outside}."


def bounded(found: Finding, rise_bytes: float) -> str:
    what = _SIGNAL[found.signal or Signal.HEAP]
    return f"{what} rose by {format_size(rise_bytes)}, then levelled off: {under_limit(found)}."


def retained(found: Finding, size_bytes: float, by_collection: bool) -> str:
    cure = "a garbage collection" if by_collection else "malloc_trim"
    held = f"RSS rose {format_size(size_bytes)} beyond live memory, and {cure} gives it back"
    return f"{held}; live memory grew by {under_limit(found)}."


def too_short(found: Finding) -> str:
    limit, cure = _ending(found)
    return f"Only {length_of(found)} ran before {limit}, too few to judge; {cure}."


def sudden(found: Finding) -> str:
    limit, cure = _ending(found)
    return f"Nothing grew steadily in {length_of(found)}, but then {limit} was reached; {cure}."


def unsettled(found: Finding, growth: Growth) -> str:
    limit, cure = _ending(found)
    behaviour = "had neither levelled off nor settled to a steady rate"
    in_bytes = found.signal not in (Signal.THREADS, Signal.DESCRIPTORS)
    if growth.state is State.CREEPING:
        speed = f" at {pace(found, growth.trend.slope)}" * in_bytes
        behaviour = f"was rising steadily{speed}, but by too little in all to call a leak,"
    elif growth.state is State.NOISY:
        behaviour = (
            "varied enough to hide a leak"
            + f" of {_limit(_scaled(found, growth.limit))} {each(found)}" * in_bytes
        )
    if in_bytes and growth.state is not State.UNSETTLED:
        cure += " or --threshold"
    what = _SIGNAL[found.signal or Signal.HEAP]
    return f"{what} {behaviour} when {limit} came after {length_of(found)}; {cure}."
