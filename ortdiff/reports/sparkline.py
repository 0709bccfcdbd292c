"""A cell's memory over its run, in a few characters."""

from ortdiff.results.cell import Cell
from ortdiff.results.finding import Memory
from ortdiff.results.recording import Recording, Role, Series
from ortdiff.results.signals import Signal
from ortdiff.results.verdict import Verdict
from ortdiff.units import MIB

BLOCKS = "▁▂▃▄▅▆▇█"
ASCII = "_.-=*#"
_FULL_HEIGHT_BYTES = 4 * MIB  # without a leak; scaling jitter to full height would draw one


def telling_recording(cell: Cell) -> Recording | None:
    """The recording that shows what the verdict says, which may be a cross-check."""
    drawable = [recording for recording in cell.recordings if len(recording.at) > 1]
    if cell.verdict is Verdict.RETAINED:
        matching = [recording for recording in drawable if recording.role is Role.UNTOUCHED]
    else:
        matching = [
            each for each in drawable if cell.length in (0, each.length) and each.role is not Role.UNTOUCHED
        ]
        if cell.memory is Memory.GPU:  # that cross-check is only made where the main run saw no leak
            matching.sort(key=lambda recording: recording.role is not Role.GPU_ARENA_EXACT)
    return next(iter(matching or drawable), None)


def sparkline(cell: Cell, width: int, levels: str = BLOCKS) -> str:
    recording = telling_recording(cell)
    if recording is None:
        return ""
    series = recording.series.get(cell.signal or Signal.HEAP) or recording.series.get(Signal.RSS)
    return curve(series, width, levels, cell.verdict is Verdict.LEAK) if series else ""


def curve(series: Series, width: int, levels: str = BLOCKS, is_leak: bool = False) -> str:
    picks = [series.point_from(series.at[-1] * i / (width - 1))[1] for i in range(width)]
    height = max(max(picks) - min(picks), 1 if is_leak else _FULL_HEIGHT_BYTES)
    return "".join(levels[round((value - min(picks)) / height * (len(levels) - 1))] for value in picks)
