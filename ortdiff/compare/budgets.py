"""Holds each cell's memory against the budgets of `--fail-on`."""

from dataclasses import dataclass
from enum import Enum, auto

from ortdiff.model.budget import Budget, Level
from ortdiff.model.cell import Cell
from ortdiff.model.recording import Mark, Recording, Role
from ortdiff.model.result import Result
from ortdiff.model.signals import Signal
from ortdiff.model.verdict import Verdict
from ortdiff.verdict.footprint import measure_footprint

# The other cross-checks change a setting. An untouched run shows what the user's own process would hold.
_AS_THE_USER_RUNS_IT = (Role.MAIN, Role.UNTOUCHED)


class Standing(Enum):
    WITHIN = auto()
    OVER = auto()
    UNKNOWN = auto()  # there is no figure, or it may still rise


@dataclass(frozen=True)
class Spending:
    cell: Cell
    budget: Budget
    size_bytes: int | None = None
    import_bytes: int = 0  # the RSS of the bare import, which the size is net of

    @property
    def standing(self) -> Standing:
        if self.size_bytes is not None and self.size_bytes > self.budget.most_bytes:
            return Standing.OVER
        is_final = self.size_bytes is not None and self.cell.verdict.rules_out_leak
        return Standing.WITHIN if is_final else Standing.UNKNOWN


def spendings_in(result: Result) -> list[Spending]:
    return [_spending(cell, budget) for cell in result.cells for budget in result.budgets]


def _spending(cell: Cell, budget: Budget) -> Spending:
    """The largest figure of the cell's processes."""
    if cell.footprint is None or cell.verdict in (Verdict.UNAVAILABLE, Verdict.UNSUPPORTED):
        return Spending(cell, budget)
    figures = [
        (footprint.peak_bytes if budget.level is Level.PEAK else footprint.steady_bytes, _import_bytes(each))
        for each in cell.recordings
        if each.role in _AS_THE_USER_RUNS_IT and (footprint := measure_footprint(each))
    ]
    return Spending(cell, budget, *max(figures)) if figures else Spending(cell, budget)


def _import_bytes(recording: Recording) -> int:
    return recording.marks[Mark.IMPORTED].get(Signal.RSS, 0)
