"""The exit codes, and which one a result earns."""

from collections.abc import Collection
from enum import IntEnum

from ortdiff.errors import unknown
from ortdiff.model.result import Change, Conclusion, Result
from ortdiff.model.verdict import Verdict


class Exit(IntEnum):
    DONE = 0
    MATCHED = 1
    BAD_INPUT = 2
    CANNOT_TELL = 125  # what `git bisect run` takes as "skip"
    INTERRUPTED = 130


_FAIL_ON = (Verdict.LEAK, Verdict.RETAINED, Verdict.BOUNDED, *Change)
_NO_ANSWER = (Verdict.INCONCLUSIVE, Verdict.CRASHED, Verdict.TIMEOUT, Verdict.ERROR)


def parse_fail_on(given: Collection[str]) -> set[str]:
    words = {word.strip().lower().replace("-", "_") for text in given for word in text.split(",")}
    for word in words - set(_FAIL_ON):
        raise unknown("--fail-on", "verdict or transition", word, _FAIL_ON)
    return words


def exit_code(result: Result, fail_on: Collection[str] = ()) -> Exit:
    verdicts = {cell.verdict for cell in result.cells}
    if any(word in fail_on for word in (*verdicts, *(edge.kind for edge in result.transitions))):
        return Exit.MATCHED
    if result.conclusion in (Conclusion.REFUTED, Conclusion.PARTIAL):
        return Exit.MATCHED
    if not result.settled:
        return Exit.CANNOT_TELL
    if not any(verdict.is_evidence for verdict in verdicts) or any(c.install_failed for c in result.cells):
        return Exit.CANNOT_TELL
    is_blocked = any(cell.conflicts is not None for cell in result.cells)
    return Exit.CANNOT_TELL if fail_on and (is_blocked or not verdicts.isdisjoint(_NO_ANSWER)) else Exit.DONE
