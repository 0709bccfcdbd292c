"""Whether a meter passed, from the cells of its planted leak and its clean loop."""

import math
from dataclasses import dataclass
from enum import StrEnum

from msgspec.structs import replace

from ortdiff.model.cell import Cell
from ortdiff.model.measurement import Checks, Device
from ortdiff.model.recording import Recording, Series
from ortdiff.model.signals import Signal
from ortdiff.model.verdict import Verdict
from ortdiff.verdict.estimate.sides import gpu_signal
from ortdiff.verdict.judge import judge
from ortdiff.verdict.wording import describe
from ortdiff.workflows.self_test.plants import Plant

_TOLERANCE = 0.15  # of the rate; malloc's header alone adds 6% to the planted block
_NO_DEVICE = "Absent: "  # the exception that the scenario raises
_SMALLEST_SHARE, _HALVINGS = 1e-4, 10  # of the search, which then ends within 1%


class Grade(StrEnum):
    PASSED = "passed"
    FAILED = "FAILED"
    ABSENT = "absent"


@dataclass(frozen=True)
class Outcome:
    """Rates are for a step."""

    plant: Plant
    grade: Grade
    remarks: tuple[str, ...] = ()  # why it is absent, or what went wrong
    leak: Cell | None = None
    clean: Cell | None = None
    read_rate: float | None = None
    smallest_rate: float | None = None


def grade(plant: Plant, leak: Cell, clean: Cell) -> Outcome:
    if why := _why_absent(plant, leak):
        return Outcome(plant, Grade.ABSENT, (why,))
    is_seen = leak.verdict is Verdict.LEAK and leak.signal in plant.signals
    rate = (leak.count_rate if plant.is_count else leak.byte_rate) if is_seen else None
    remarks = []
    if rate is None or abs(rate / plant.rate - 1) > _TOLERANCE:
        remarks += [f"The planted leak was '{leak.verdict}': {describe(leak)}", *_readings(plant, leak)]
    if not clean.verdict.rules_out_leak:
        remarks += [f"The clean loop was '{clean.verdict}': {describe(clean)}", *_readings(plant, clean)]
    if remarks:
        return Outcome(plant, Grade.FAILED, tuple(remarks), leak, clean, rate)
    return Outcome(plant, Grade.PASSED, (), leak, clean, rate, plant.rate * _smallest_share(leak, clean))


def _why_absent(plant: Plant, leak: Cell) -> str | None:
    reason = describe(leak)
    if leak.verdict is Verdict.ERROR and _NO_DEVICE in reason:
        return reason.partition(_NO_DEVICE)[2]
    if not leak.was_judged:
        return None
    main = leak.recordings[0]
    if plant.device is not Device.HOST:
        if any(any(main.values(signal)) for signal in plant.signals) or gpu_signal(main):
            return None
        fault = main.facts.gpu_fault
        return f"Its memory cannot be read ({fault})" if fault else "No meter gives a figure for it"
    if plant.resource and not main.values(plant.signals[0]):
        return "This platform gives no figure for it"
    return None


def _readings(plant: Plant, cell: Cell) -> list[str]:
    """The raw figures, for a report of the failure."""
    series = cell.recordings[0].series if cell.recordings else {}
    ends = (
        f"{signal} went from {series[signal].values[0]:,} to {series[signal].values[-1]:,}"
        for signal in dict.fromkeys((*plant.signals, Signal.RSS))
        if signal in series
    )
    return [", ".join(ends)] if series else []


def _smallest_share(leak: Cell, clean: Cell) -> float:
    """The least share of the planted growth that is judged a leak, on top of the clean loop's own noise."""
    measurement, low, high = clean.measurements[0], _SMALLEST_SHARE, 1.0
    assert measurement.limits
    for _ in range(_HALVINGS):
        share = math.sqrt(low * high)
        mixed = _with_growth(measurement.recordings[0], leak.recordings[0], share)
        found = judge([mixed], measurement.limits, measurement.checks or Checks())
        is_seen = found.verdict is Verdict.LEAK and found.signal == leak.signal
        low, high = (low, share) if is_seen else (share, high)
    return high


def _with_growth(clean: Recording, leak: Recording, share: float) -> Recording:
    def grown(name: str, series: Series) -> Series:
        if name not in leak.series:
            return series
        (start, first), (end, last) = (leak.series[name].point_from(leak.length * x) for x in (0.5, 1))
        rate, step = share * (last - first) / max(end - start, 1), series.meter.resolution
        values = [y + int(rate * x / step) * step for x, y in zip(series.at, series.values, strict=True)]
        return Series(series.meter, series.at, values)

    return replace(clean, series={name: grown(name, series) for name, series in clean.series.items()})
