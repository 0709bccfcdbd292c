"""The one sentence that goes with each verdict."""

import math

from ortdiff.analysis.growth import Growth, State
from ortdiff.analysis.stopping import FULL_RUN
from ortdiff.results.model import Finding, Memory
from ortdiff.results.trace import Signal, Stop
from ortdiff.units import GIB, format_duration, format_rate, format_size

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
    Stop.ITERATIONS: ("the fixed length", "raise --iterations"),
    Stop.DURATION: ("the fixed length", "raise --duration"),
    Stop.DESCRIPTORS: ("the limit on descriptors", "raise it with ulimit -n"),
    Stop.THREADS: ("the limit on threads", "start fewer threads in a step"),
}


def _ending(found: Finding) -> tuple[str, str]:
    return _ENDING[found.stopped_by if found.stopped_by in _ENDING else Stop.TIME]


def _run(found: Finding) -> str:
    return f"{found.iterations:,} iteration{'' if found.iterations == 1 else 's'}"


def _limit(rate: float | None) -> str:
    """Rounded up: a limit must never claim more than was measured."""
    rate = max(rate or 0, 1)
    unit = 10 ** max(0, int(math.log10(rate)) - 1)
    return format_rate(math.ceil(rate / unit) * unit)


def add_clause(reason: str, clause: str) -> str:
    return f"{reason.removesuffix('.')}; {clause}."


def leak(found: Finding, rate_per_s: float | None = None) -> str:
    rate = found.bytes_per_iteration
    if count := found.count_per_iteration:
        pace = f"{count:.3g} an iteration" if count >= 0.5 else f"one in every {1 / count:,.0f} iterations"
        text = f"{_SIGNAL[found.signal or Signal.THREADS]} grew by {pace} to the end of {_run(found)}"
        text += f", and memory by {format_rate(rate)} an iteration" if rate else ""
    else:
        rate = rate or 1
        margin = max(1, math.ceil(100 * (max(found.interval or [rate]) - rate) / rate))
        text = f"{_MEMORY[found.memory or Memory.RESIDENT]} grew by {format_rate(rate)} an iteration"
        text += f" (+/-{margin}%) to the end of {_run(found)}"
    if rate:
        per_s = rate_per_s or TYPICAL_RATE_PER_S
        text += f": at {per_s:g} runs a second, 1 GiB in {format_duration(GIB / rate / per_s)}"
    if found.stopped_by is not Stop.EVIDENCE and found.iterations < FULL_RUN:
        text += f"; {_ending(found)[0]} came first, and a larger cache would look the same"
    return text + "."


def limit_of(found: Finding) -> str:
    return _limit(found.limit_bytes_per_iteration)


def under_limit(found: Finding) -> str:
    return f"under {limit_of(found)} an iteration over {_run(found)}"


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
    return f"Only {_run(found)} ran before {limit}, too few to judge; {cure}."


def sudden(found: Finding) -> str:
    limit, cure = _ending(found)
    return f"Nothing grew steadily in {_run(found)}, but then {limit} was reached; {cure}."


def unsettled(found: Finding, growth: Growth) -> str:
    limit, cure = _ending(found)
    behaviour = "had neither levelled off nor settled to a steady rate"
    in_bytes = found.signal not in (Signal.THREADS, Signal.DESCRIPTORS)
    if growth.state is State.CREEPING:
        pace = f" at {format_rate(growth.trend.slope)} an iteration" * in_bytes
        behaviour = f"was rising steadily{pace}, but by too little in all to call a leak,"
    elif growth.state is State.NOISY:
        behaviour = "varied enough to hide a leak" + f" of {_limit(growth.limit)} an iteration" * in_bytes
    if in_bytes and growth.state is not State.UNSETTLED:
        cure += " or --threshold"
    what = _SIGNAL[found.signal or Signal.HEAP]
    return f"{what} {behaviour} when {limit} came after {_run(found)}; {cure}."
