"""The curves of the HTML page: which signals of a process are drawn, their names, and their points."""

import math
import re
from collections.abc import Collection, Sequence
from itertools import zip_longest

from msgspec import Struct

from ortdiff.reports.sparkline import telling_recording
from ortdiff.reports.text import MOST_GROWTHS, printable
from ortdiff.results.advice import Cost
from ortdiff.results.cell import Cell
from ortdiff.results.finding import Kind
from ortdiff.results.ledger import USES, Use
from ortdiff.results.recording import Axis, Mark, Recording, Role, Series
from ortdiff.results.result import Result
from ortdiff.results.signals import MANAGED_HEAPS, METERS, Meter, Signal, Unit, meter_of
from ortdiff.results.verdict import Verdict
from ortdiff.verdict.gpu import gpu_signal
from ortdiff.verdict.parts import recycled_workers

_PAGE_NUMBERS = 32_000  # of about 8 characters each; the cells of a page share them
_FEWEST_NUMBERS, _MOST_NUMBERS = 100, 2_000  # of one cell
_ALWAYS_DRAWN = (Signal.HEAP, *MANAGED_HEAPS, Signal.RSS)
_NAMES: dict[str, str] = {
    Signal.HEAP: "live heap",
    Signal.GPU_DEVICE: "GPU memory (rise on the whole device)",
    Signal.GPU_UNOWNED: "GPU memory (of no process)",
}
_RSS_NAMES = {"Windows": "private bytes", "Darwin": "physical footprint"}
_CROSS_CHECKS = {
    Role.ARENA_OFF: "with the arena turned off",
    Role.PATTERN_OFF: "with memory patterns turned off",
    Role.GPU_ARENA_EXACT: "in which the GPU's arena grows only by what is asked",
    Role.UNTOUCHED: "without forced collections and trims",
    Role.MMAP_THRESHOLD: "with a fixed mmap threshold",
}


class Curve(Struct, frozen=True, kw_only=True, rename="camel"):
    name: str
    unit: Unit
    values: Sequence[int | None]  # None at a checkpoint where it was not read
    at_import: int = 0
    is_wanted: bool = True  # if not, it is drawn only beside a process that wants it
    is_growth: bool = False  # a part of the heap, counted from the first checkpoint


class Plot(Struct, frozen=True, kw_only=True, rename="camel"):
    """All the curves of one process, over the same checkpoints."""

    axis: str  # its unit
    axis_note: str = ""  # what an iteration is, or what the time is of
    at: Sequence[float]
    seconds: Sequence[float] = ()
    window: tuple[float, float] | None = None
    has_import: bool = False  # its memory was read after the bare import
    caption: str = ""
    curves: Sequence[Curve]


def plots_of(result: Result) -> list[Plot | None]:
    """One for each cell. A signal that gave any cell its verdict is in all, so that they can be compared."""
    signals = {signal for cell in result.cells for signal in _telling_signals(cell)}
    share = _PAGE_NUMBERS // (sum(bool(cell.recordings) for cell in result.cells) or 1)
    numbers = min(max(share, _FEWEST_NUMBERS), _MOST_NUMBERS)
    return [_plot_of_cell(result, cell, signals, numbers) for cell in result.cells]


def plot_of_cost(result: Result, cell: Cell, cost: Cost) -> Plot:
    """Of `cell`, or of a setting that was tried on it. An older result file has only the steady level."""
    steps, values = zip(
        *cost.rss_curve or [(x, cost.steady_bytes or 0) for x in (0, cost.iterations)], strict=True
    )
    name = ("steady " if not cost.rss_curve else "") + _name(result, cell, METERS[Signal.RSS])
    return Plot(
        axis=cell.axis.unit,
        axis_note=_axis_note(result, cell, cell.recordings[0]) if cell.recordings else "",
        at=[x / 1000 for x in steps] if cell.axis is Axis.SECOND else steps,
        caption="The curve is of a process left to itself, without forced collections and trims.",
        curves=[Curve(name=name, unit=Unit.BYTES, values=values)],
    )


def _telling_signals(cell: Cell) -> list[str]:
    grown = {each.what for each in cell.growths if not each.library}
    meters = (series.meter for each in cell.recordings[:1] for series in each.series.values())
    own = cell.signal and meter_of(cell.signal).title  # the GPU's meters share one
    others = [meter.signal for meter in meters if meter.title in grown - {own}]
    return [*filter(None, [cell.signal]), *([Signal.HANDLES] if cell.handles else []), *others]


def _growth_curves(cell: Cell, recording: Recording) -> dict[str, dict[float, int]]:
    """By name, the bytes at each of the ledger's readings. Growths that have the same sites share one."""
    ledger, curves = recording.facts.ledger, {}
    names: dict[tuple[str | None, Use | None, bool], list[str]] = {}
    for each in (each for each in cell.growths[:MOST_GROWTHS] if each.library):
        source = each.package or each.library or ""
        name = each.held_by or (
            each.what if each.what in USES else f"{each.kind} in {source.partition('.')[0]}"
        )
        names.setdefault((each.library, USES.get(each.what), each.kind is Kind.LOST), []).append(
            printable(name)
        )
    for (library, use, is_lost), labels in names.items() if ledger else ():
        assert ledger
        sites = [
            each for each in ledger.allocators if each.library == library and (is_lost or each.use is use)
        ]
        lost, live = (
            [sum(at) for at in zip_longest(*(getattr(s, n) for s in sites), fillvalue=0)]
            for n in ("lost", "live")
        )
        rest = (
            [whole - part for whole, part in zip(live, lost, strict=False)]
            if (library, None, True) in names
            else live
        )
        if values := lost if is_lost else rest or live:
            curves[" and ".join(dict.fromkeys(labels))] = dict(zip(ledger.at, values, strict=False))
    return curves


def _plot_of_cell(result: Result, cell: Cell, compared: Collection[str], numbers: int) -> Plot | None:
    if (recording := telling_recording(cell)) is None:
        return None
    wanted = [*_telling_signals(cell), gpu_signal(recording) or Signal.CUDA_DEVICE, *_ALWAYS_DRAWN]
    # A meter of sizes that reads only zero, as one for another kind of GPU does, has not seen the process.
    others = [s for s in sorted(compared) if meter_of(s).unit is Unit.COUNT or any(recording.values(s))]
    drawn: dict[str, Series] = {}  # by name; of several meters of the GPU, the first is drawn
    for series in filter(None, map(recording.series.get, [*wanted, *others])):
        drawn.setdefault(_name(result, cell, series.meter), series)
    growths = _growth_curves(cell, recording)
    kept = _checkpoints_to_keep(recording, drawn.values(), numbers // (len(drawn) + len(growths) + 2))
    imported = recording.marks.get(Mark.IMPORTED, {})
    # These verdicts are fitted to another process, or along each worker's own iterations.
    is_fitted_elsewhere = cell.verdict is Verdict.RETAINED or recycled_workers(recording)
    check = _CROSS_CHECKS.get(recording.role)
    return Plot(
        axis=recording.axis.unit,
        axis_note=_axis_note(result, cell, recording),
        at=[recording.at[i] for i in kept],
        seconds=[recording.seconds[i] for i in kept] if len(recording.seconds) == len(recording.at) else (),
        window=None if is_fitted_elsewhere else cell.fitted,
        has_import=bool(imported.get(Signal.RSS)),
        caption=f"The curves are of a run {check}." if check else "",
        curves=[
            Curve(
                name=name,
                unit=series.meter.unit,
                values=_values_at(series, [recording.at[i] for i in kept]),
                at_import=imported.get(series.meter.signal, 0) if series.meter.unit is Unit.BYTES else 0,
                is_wanted=series.meter.signal in wanted,
            )
            for name, series in drawn.items()
        ]
        + [
            Curve(
                name=name, unit=Unit.BYTES, values=[sizes.get(recording.at[i]) for i in kept], is_growth=True
            )
            for name, sizes in growths.items()
        ],
    )


def _checkpoints_to_keep(recording: Recording, drawn: Collection[Series], most: int) -> Sequence[int]:
    """Each curve keeps its ends, and its lowest and highest point in each stretch, so no peak is lost."""
    if len(recording.at) <= most:
        return range(len(recording.at))
    positions = set()
    for series in drawn:
        count = len(series.at)
        stride = math.ceil(count / max(1, most // (2 * len(drawn))))
        stretches = (range(first, min(first + stride, count)) for first in range(0, count, stride))
        picks = [pick(each, key=series.values.__getitem__) for each in stretches for pick in (min, max)]
        positions |= {series.at[i] for i in (0, *picks, count - 1)}
    return [i for i, position in enumerate(recording.at) if position in positions]


def _values_at(series: Series, positions: Sequence[float]) -> list[int | None]:
    return list(map(dict(zip(series.at, series.values, strict=True)).get, positions))


def _name(result: Result, cell: Cell, meter: Meter) -> str:
    if meter.signal == Signal.RSS:
        return _RSS_NAMES.get((cell.machine or result.machine).platform, "RSS")
    return _NAMES.get(meter.signal) or printable(re.sub(r"^The (number of )?", "", meter.title))


def _axis_note(result: Result, cell: Cell, recording: Recording) -> str:
    if recording.axis is Axis.SECOND:
        return "of watching" if result.watched else "of running"
    if recording.axis is Axis.ROUND:
        return "of load"
    kind = next((each.kind for each in result.scenarios if each.name == cell.scenario), None)
    if recording.facts.counts_requests:
        return "(requests)"
    if kind == "script" or recording.facts.counts_runs:
        return "(Runs and new sessions)"
    return {"command": "(counted in the output)", None: ""}.get(kind, "(steps)")
