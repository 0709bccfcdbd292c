"""A cell's memory over its run, in a few characters."""

from bisect import bisect_left

from ortdiff.model.verdict import Verdict
from ortdiff.results.model import Cell, Memory
from ortdiff.results.trace import Role, Signal, Trace
from ortdiff.units import MIB

BLOCKS = "▁▂▃▄▅▆▇█"
ASCII = "_.-=*#"
_FULL_HEIGHT_BYTES = 4 * MIB  # without a leak; scaling jitter to full height would draw one


def telling_trace(cell: Cell) -> Trace | None:
    """The trace that shows what the verdict says, which may be a cross-check."""
    drawable = [trace for trace in cell.traces if len(trace.at) > 1]
    if cell.verdict is Verdict.RETAINED:
        matching = [trace for trace in drawable if trace.role is Role.UNTOUCHED]
    else:
        matching = [
            t for t in drawable if cell.iterations in (0, t.iterations) and t.role is not Role.UNTOUCHED
        ]
        if cell.memory is Memory.GPU:  # that cross-check is only made where the main run saw no leak
            matching.sort(key=lambda trace: trace.role is not Role.GPU_ARENA_EXACT)
    return next(iter(matching or drawable), None)


def sparkline(cell: Cell, width: int, levels: str = BLOCKS) -> str:
    trace = telling_trace(cell)
    if trace is None:
        return ""
    values = trace.signals.get(cell.signal or Signal.HEAP) or trace.signals.get(Signal.RSS)
    if not values:
        return ""
    picks = [values[bisect_left(trace.at, trace.iterations * i / (width - 1))] for i in range(width)]
    height = max(max(picks) - min(picks), 1 if cell.verdict is Verdict.LEAK else _FULL_HEIGHT_BYTES)
    return "".join(levels[round((value - min(picks)) / height * (len(levels) - 1))] for value in picks)
