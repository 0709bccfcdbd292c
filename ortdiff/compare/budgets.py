"""Holds each cell's memory against the budgets of `--fail-on`."""

from dataclasses import dataclass
from enum import Enum, auto

from ortdiff.results.cell import Cell
from ortdiff.results.recording import Mark, Recording, Role
from ortdiff.results.result import Budget, Level, Result
from ortdiff.results.signals import Signal
from ortdiff.results.verdict import Verdict
from ortdiff.verdict.footprint import measure_footprint

# The other cross-checks change a setting. An untouched run shows what the user's own process would hold.
_AS_THE_USER_RUNS_IT = (Role.MAIN, Role.UNTOUCHED)


class BudgetStatus(Enum):
    WITHIN = auto()
    OVER = auto()
    UNKNOWN = auto()  # there is no figure, or it may still rise


@dataclass(frozen=True)
class BudgetUse:
    cell: Cell
    budget: Budget
    size_bytes: int | None = None
    import_bytes: int = 0  # the RSS of the bare import, which the size is net of

    @property
    def status(self) -> BudgetStatus:
        if self.size_bytes is not None and self.size_bytes > self.budget.most_bytes:
            return BudgetStatus.OVER
        is_final = self.size_bytes is not None and self.cell.verdict.rules_out_leak
        return BudgetStatus.WITHIN if is_final else BudgetStatus.UNKNOWN


def budget_uses(result: Result) -> list[BudgetUse]:
    return [_use_of(cell, budget) for cell in result.cells for budget in result.budgets]


def _use_of(cell: Cell, budget: Budget) -> BudgetUse:
    """The largest figure of the cell's processes."""
    if cell.footprint is None or cell.verdict in (Verdict.UNAVAILABLE, Verdict.UNSUPPORTED):
        return BudgetUse(cell, budget)
    to_come = sum(each.room_bytes or 0 for each in cell.growths)  # in the caches that were still filling
    figures = [
        (
            to_come + (footprint.peak_bytes if budget.level is Level.PEAK else footprint.steady_bytes),
            _import_bytes(each),
        )
        for each in cell.recordings
        if each.role in _AS_THE_USER_RUNS_IT and (footprint := measure_footprint(each))
    ]
    return BudgetUse(cell, budget, *max(figures)) if figures else BudgetUse(cell, budget)


def _import_bytes(recording: Recording) -> int:
    return recording.marks[Mark.IMPORTED].get(Signal.RSS, 0)
