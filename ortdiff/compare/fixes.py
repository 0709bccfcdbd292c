"""Whether a build fixes the leak of another."""

import math

from msgspec.structs import replace

from ortdiff.compare.transitions import compare, limit_against, rules_out
from ortdiff.model.verdict import Verdict
from ortdiff.results.model import Cell, Change, Claim, Conclusion, Finding, Memory
from ortdiff.results.trace import Stop
from ortdiff.verdict.axis import by_step
from ortdiff.verdict.wording import each, pace, under_limit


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
                    Conclusion.INCONCLUSIVE, f"{cell.name} gave no evidence ({found.verdict}). {found.reason}"
                )
    runs = ([by_step(found) for found in (cell, *cell.repeats)] for cell in (broken, fixed))
    pairs = list(zip(*runs, strict=False))
    leak = f"{broken.name} leaks {_pace(broken)}"
    if fixed.verdict is Verdict.LEAK:
        if all(compare(before, after) is Change.IMPROVED for before, after in pairs):
            return answer(Conclusion.PARTIAL, f"{leak}; {fixed.name} leaks less, but still {_pace(fixed)}.")
        return answer(Conclusion.REFUTED, f"{leak}, and {fixed.name} still leaks {_pace(fixed)}.")
    if len(pairs) < 2 or not all(_is_as_long(a, b) and rules_out(a, b) for b, a in pairs):
        reason = (
            f"{leak}; {fixed.name} showed none, but its run was too short to rule that out; raise --timeout."
        )
        return answer(Conclusion.INCONCLUSIVE, reason)
    share = min(_ruled_out(before, after) for before, after in pairs)
    limit = (
        limit_against(fixed, broken) if broken.memory is Memory.GPU else pairs[0][1].limit_bytes_per_iteration
    )
    quiet = f"{fixed.name} does not ({under_limit(replace(pairs[0][1], limit_bytes_per_iteration=limit))})"
    return answer(Conclusion.CONFIRMED, f"{leak}; {quiet}, which rules out {share:.1%} of it.", share)


def _is_as_long(quiet: Finding, leak: Finding) -> bool:
    """A program that ends by itself does so at the same place, wherever its last sample fell."""
    return quiet.iterations >= leak.iterations * (0.9 if quiet.stopped_by is Stop.ENDED else 1)


def _pace(found: Finding) -> str:
    if count := found.count_per_iteration or found.count_per_second:
        return f"{count:.3g} {found.signal} {each(found)}"
    return pace(found, by_step(found).bytes_per_iteration)


def _ruled_out(leak: Finding, quiet: Finding) -> float:
    if leak.window is None:  # LeakSanitizer counts exactly
        return 1.0
    if leak.count_per_iteration:  # not one more in the second half of the run
        left = 2 / quiet.iterations / leak.count_per_iteration
    else:
        left = limit_against(quiet, leak) / (leak.bytes_per_iteration or 1)
    return math.floor(1000 * (1 - left)) / 1000
