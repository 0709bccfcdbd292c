"""The words for a memory budget."""

from ortdiff.compare.budgets import Spending, Standing
from ortdiff.model.budget import Budget
from ortdiff.model.verdict import Verdict
from ortdiff.units import format_size


def name_of(budget: Budget) -> str:
    return f"{budget.level} within {format_size(budget.most_bytes)}"


def describe_spending(spending: Spending) -> str:
    cell, level, limit = spending.cell, spending.budget.level, format_size(spending.budget.most_bytes)
    if spending.size_bytes is None:
        return f"cannot tell, as there is no figure to hold against the {level} budget ({cell.verdict})."
    basis = "for the whole process tree, net of nothing"
    if spending.import_bytes:
        basis = f"net of the {format_size(spending.import_bytes)} that Python, numpy and ORT take on import"
    figure = f"{level} memory is {format_size(spending.size_bytes)}, {basis}"
    if spending.standing is Standing.UNKNOWN:
        doubt = "it leaks" if cell.verdict is Verdict.LEAK else f"it may still rise ({cell.verdict})"
        return f"cannot tell whether it keeps to {limit}, as {doubt}; so far, {figure}."
    return f"{'over' if spending.standing is Standing.OVER else 'within'} the budget of {limit}: {figure}."
