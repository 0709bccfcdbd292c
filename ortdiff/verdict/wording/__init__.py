"""Puts a finding into words. No other code makes a finding's sentence, and none reads it."""

from ortdiff.model.finding import Finding
from ortdiff.verdict.wording.caveats import word_caveat
from ortdiff.verdict.wording.reasons import word_reason


def describe(found: Finding) -> str:
    """One sentence: the reason, and then a clause for each caveat."""
    reason = word_reason(found, describe)
    clauses = [word_caveat(caveat, found) for caveat in found.caveats]
    return "; ".join([reason.removesuffix("."), *clauses]) + "." if clauses else reason


def describe_as_clause(found: Finding) -> str:
    """The same, to stand inside another sentence."""
    return describe(found).removesuffix(".")
