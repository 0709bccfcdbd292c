"""A cross-check that was called for and gave no answer never counts as passed."""

from collections.abc import Mapping

from ortdiff.model.finding import Finding
from ortdiff.model.measurement import Checks, Limits
from ortdiff.model.reasons import CheckInapplicable, CheckIncomplete, Note
from ortdiff.model.recording import Mark, Recording, Role
from ortdiff.model.verdict import Verdict
from ortdiff.verdict.cross_checks import arena, choose, mmap_threshold
from ortdiff.verdict.decide import undecided, with_suggestion
from ortdiff.verdict.gpu import judge_gpu
from ortdiff.verdict.host import failure_of, judge_host

_CAN_HIDE_A_LEAK = (Role.ARENA_OFF, Role.GPU_ARENA_EXACT)


def with_incomplete_checks(
    found: Finding, by_role: Mapping[Role, Recording], limits: Limits, checks: Checks
) -> Finding:
    main = by_role[Role.MAIN]
    for role in choose.called_for(main, limits):
        is_needed = role in _CAN_HIDE_A_LEAK and found.verdict.rules_out_leak
        if role in checks.inapplicable_cross_checks:
            why = CheckInapplicable(role, checks.provider or "this provider")
            found = found.without_figures(Verdict.INCONCLUSIVE, why) if is_needed else found.with_caveat(why)
        elif not choose.can_run(role, main):
            if role is Role.GPU_ARENA_EXACT and found.verdict.rules_out_leak:
                found = found.with_caveat(Note.GPU_ARENA_UNCHECKED)
        elif gap := gap_in(role, by_role.get(role), main, limits):
            if is_needed:
                found = with_suggestion(found.without_figures(Verdict.INCONCLUSIVE, gap), limits)
            else:
                found = found.with_caveat(gap)
    return found


def gap_in(role: Role, check: Recording | None, main: Recording, limits: Limits) -> CheckIncomplete | None:
    """None if the check has an answer."""
    if check is None:
        return CheckIncomplete(role, None)
    if failure := failure_of(check, limits):
        return CheckIncomplete(role, undecided(check).failed(failure))
    if role is Role.UNTOUCHED:
        return None if Mark.COLLECTED in check.marks else CheckIncomplete(role, undecided(check))
    outcome = (judge_gpu if role is Role.GPU_ARENA_EXACT else judge_host)(check, limits)
    if role is Role.MMAP_THRESHOLD and outcome.verdict is not Verdict.LEAK:
        limit = mmap_threshold.limit_if_gone(check, judge_host(main, limits), limits)
        return None if limit is not None else CheckIncomplete(role, outcome)
    is_same = role is Role.ARENA_OFF and outcome.meter and arena.grows_no_faster(check, main)
    return None if outcome.verdict.is_evidence or is_same else CheckIncomplete(role, outcome)
