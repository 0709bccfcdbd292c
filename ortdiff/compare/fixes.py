"""Whether a build fixes the leak of another."""

import math
from collections.abc import Sequence

from packaging.version import Version

from ortdiff.compare.transitions import (
    METRICS,
    Edge,
    compare,
    find_edges,
    limit_against,
    on_the_rest,
    rules_out,
)
from ortdiff.results.cell import Cell
from ortdiff.results.finding import Finding, Memory
from ortdiff.results.result import Change, Claim, Conclusion
from ortdiff.results.verdict import Verdict
from ortdiff.verdict.wording import pace, per_unit, under_limit


def conclude(broken: Cell, fixed: Cell | None) -> tuple[Conclusion, Claim]:
    """Any answer but "cannot tell" needs each build to have shown the same in two processes."""

    def answer(conclusion: Conclusion, reason: str, share: float | None = None) -> tuple[Conclusion, Claim]:
        claim = Claim(
            broken_cell=broken.id,
            fixed_cell=fixed.id if fixed else None,
            reason=reason,
            ruled_out_share=share,
        )
        return conclusion, claim

    if fixed is None:
        reason = f"No leak showed on {broken.name} ({broken.verdict}), so there is no fix to check."
        return answer(Conclusion.NOT_REPRODUCED, reason)
    for cell in (broken, fixed):
        for found in (cell, *cell.repeats):
            if not found.verdict.is_evidence:
                return answer(
                    Conclusion.INCONCLUSIVE,
                    f"{cell.name} gave no evidence ({found.verdict}). {found.reason}",
                )
    if names := broken.variables_unlike(fixed):
        return answer(Conclusion.INCONCLUSIVE, f"The builds ran with different values of {', '.join(names)}.")
    pairs = list(map(on_the_rest, (broken, *broken.repeats), (fixed, *fixed.repeats)))
    leak = f"{broken.name} leaks {_pace(broken)}"
    if pairs[0][1].verdict is Verdict.LEAK or pairs[0][0].verdict is not Verdict.LEAK:
        if all(compare(before, after) is Change.IMPROVED for before, after in pairs):
            return answer(Conclusion.PARTIAL, f"{leak}; {fixed.name} leaks less, but still {_pace(fixed)}.")
        return answer(Conclusion.REFUTED, f"{leak}, and {fixed.name} still leaks {_pace(fixed)}.")
    if len(pairs) < 2 or not all(rules_out(a, b) for b, a in pairs):
        reason = (
            f"{leak}; {fixed.name} showed none, but its run was too short to rule that out; raise --timeout."
        )
        return answer(Conclusion.INCONCLUSIVE, reason)
    share = min(_ruled_out(before, after) for before, after in pairs)
    is_other = broken.memory is Memory.GPU or broken.is_lost
    limit = limit_against(fixed, broken) if is_other else pairs[0][1].byte_limit
    quiet = f"{fixed.name} does not ({under_limit(limit, fixed)})"
    quiet += (
        ", "
        f"beside {f'what the program keeps in {fixed.held_by}' if fixed.held_by else 'a leak that both have'}"
        if fixed.verdict is Verdict.LEAK
        else ""
    )
    return answer(Conclusion.CONFIRMED, f"{leak}; {quiet}, which rules out {share:.1%} of it.", share)


def _pace(found: Finding) -> str:
    if count := found.count_rate:
        return f"{count:.3g} {found.signal} {per_unit(found.axis)}"
    return pace(found.byte_rate, found.axis)


def _ruled_out(leak: Finding, quiet: Finding) -> float:
    if leak.window is None:  # LeakSanitizer counts exactly
        return 1.0
    if leak.count_rate:  # not one more in the second half of the run
        left = 2 / quiet.length / leak.count_rate
    else:
        left = limit_against(quiet, leak) / (leak.byte_rate or 1)
    return math.floor(1000 * (1 - left)) / 1000


def edges_of_claim(cells: Sequence[Cell]) -> list[Edge]:
    """A downgrade that cures a leak is a confirmed claim, but no release "fixed" anything."""
    edges = find_edges(cells, METRICS["leak"])
    return [edge for edge in edges if Version(edge.before.version) <= Version(edge.after.version)]
