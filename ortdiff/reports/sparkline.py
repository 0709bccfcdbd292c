"""A cell's memory over its run, in a few characters."""

from bisect import bisect_left

from ortdiff.results.model import Cell
from ortdiff.results.trace import Role, Signal, Verdict
from ortdiff.units import MIB

BLOCKS = "▁▂▃▄▅▆▇█"
ASCII = "_.-=*#"
_FULL_HEIGHT_BYTES = 4 * MIB  # without a leak; scaling jitter to full height would draw one


def sparkline(cell: Cell, width: int, levels: str = BLOCKS) -> str:
    role = Role.UNTOUCHED if cell.verdict is Verdict.RETAINED else Role.MAIN
    role = Role.ARENA_OFF if cell.memory == "arena" else role
    trace = next((trace for trace in cell.traces if trace.role is role and len(trace.at) > 1), None)
    if trace is None:
        return ""
    values = trace.signals.get(cell.signal or Signal.HEAP) or trace.signals.get(Signal.RSS)
    if not values:
        return ""
    picks = [values[bisect_left(trace.at, trace.iterations * i / (width - 1))] for i in range(width)]
    height = max(max(picks) - min(picks), 1 if cell.verdict is Verdict.LEAK else _FULL_HEIGHT_BYTES)
    return "".join(levels[round((value - min(picks)) / height * (len(levels) - 1))] for value in picks)
