"""The exit codes, and which one a result earns."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum

from ortdiff.compare.budgets import BudgetStatus, budget_uses
from ortdiff.compare.gate import shortfalls
from ortdiff.errors import InputError, unknown
from ortdiff.results.result import Budget, Change, Conclusion, Level, Result
from ortdiff.results.verdict import Verdict
from ortdiff.units import parse_size


class Exit(IntEnum):
    DONE = 0
    MATCHED = 1
    BAD_INPUT = 2
    CANNOT_TELL = 125  # what `git bisect run` takes as "skip"
    INTERRUPTED = 130


_FAIL_ON = (Verdict.LEAK, Verdict.RETAINED, Verdict.BOUNDED, *Change)


@dataclass(frozen=True)
class FailOn:
    words: frozenset[str] = frozenset()  # verdicts and kinds of transition
    budgets: tuple[Budget, ...] = ()


def parse_fail_on(given: Collection[str]) -> FailOn:
    items = [word.strip().lower() for text in given for word in text.split(",")]
    budgets = {item: _parse_budget(item) for item in items if item.startswith(tuple(Level)) or ">" in item}
    words = frozenset(item.replace("-", "_") for item in items if item not in budgets)
    for word in words - set(_FAIL_ON):
        raise unknown("--fail-on", "verdict or transition", word, _FAIL_ON)
    return FailOn(words, tuple(dict.fromkeys(budgets.values())))


def _parse_budget(text: str) -> Budget:
    level, sign, size = (part.strip() for part in text.partition(">"))
    if not sign or level not in tuple(Level):  # without quotes, a shell takes the rest for a file to write
        raise InputError(f"--fail-on: expected 'peak>500MiB' or 'steady>300MiB', in quotes, not {text!r}")
    return Budget(Level(level), parse_size(size, "--fail-on"))


def exit_code(result: Result, fail_on: Collection[str] = ()) -> Exit:
    verdicts = {cell.verdict for cell in result.cells}
    if any(word in fail_on for word in (*verdicts, *(edge.kind for edge in result.transitions))):
        return Exit.MATCHED
    statuses = {use.status for use in budget_uses(result)}
    if BudgetStatus.OVER in statuses or result.conclusion in (Conclusion.REFUTED, Conclusion.PARTIAL):
        return Exit.MATCHED
    if not result.settled or BudgetStatus.UNKNOWN in statuses:
        return Exit.CANNOT_TELL
    if not any(verdict.is_evidence for verdict in verdicts) or any(c.install_failed for c in result.cells):
        return Exit.CANNOT_TELL
    return Exit.CANNOT_TELL if (fail_on or result.budgets) and any(shortfalls(result)) else Exit.DONE
