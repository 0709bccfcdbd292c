"""Whether a meter passed, from the cells of its planted leak and its clean loop."""

from dataclasses import dataclass
from enum import StrEnum

from msgspec.structs import replace

from ortdiff.commands.self_test.plants import Plant
from ortdiff.results.cell import Cell
from ortdiff.results.measurement import Device
from ortdiff.results.signals import METERS, Signal
from ortdiff.results.verdict import Verdict
from ortdiff.verdict.gpu import gpu_signal
from ortdiff.verdict.judge import judge
from ortdiff.verdict.series import floor_of

_TOLERANCE = 0.15  # of the rate; malloc's header alone adds 6% to the planted block
_NO_DEVICE = "Absent: "  # the exception that the scenario raises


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
    if plant.device is Device.NVIDIA:
        leak, clean = (_by_one_meter(cell, Signal.CUDA_DEVICE in plant.signals) for cell in (leak, clean))
    is_seen = leak.verdict is Verdict.LEAK and leak.signal in plant.signals
    rate = (leak.count_rate if plant.is_count else leak.byte_rate) if is_seen else None
    remarks = []
    if rate is None or abs(rate / plant.rate - 1) > _TOLERANCE:
        remarks += [f"The planted leak was '{leak.verdict}': {leak.reason}", *_readings(plant, leak)]
    if not clean.verdict.rules_out_leak:
        remarks += [f"The clean loop was '{clean.verdict}': {clean.reason}", *_readings(plant, clean)]
    if remarks:
        return Outcome(plant, Grade.FAILED, tuple(remarks), leak, clean, rate)
    return Outcome(plant, Grade.PASSED, (), leak, clean, rate, _smallest_rate(plant, clean))


def _by_one_meter(cell: Cell, is_counters: bool) -> Cell:
    """The counters and the driver see the same memory, so each is judged without the other."""
    limits, checks = cell.attempts[0].limits, cell.attempts[0].checks
    if not (cell.was_judged and limits and checks):
        return cell
    main, other = cell.recordings[0], "gpu" if is_counters else "cuda"
    series = {name: each for name, each in main.series.items() if not name.startswith(other)}
    checks = replace(checks, device=Device.SIMULATED) if is_counters else checks
    return cell.with_finding(judge([replace(main, series=series)], limits, checks))


def _why_absent(plant: Plant, leak: Cell) -> str | None:
    reason = leak.reason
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


def _smallest_rate(plant: Plant, clean: Cell) -> float | None:
    """The limit that the clean loop states for this meter."""
    if plant.is_count:
        return floor_of(METERS[Signal.DESCRIPTORS]) / (0.75 * clean.length)
    limit = clean.rss_byte_limit if Signal.RSS in plant.signals else clean.byte_limit
    limit = clean.gpu.byte_limit if clean.gpu and plant.device is not Device.HOST else limit
    return limit and max(1, limit)  # less is never a leak
