"""The verdict of one measurement. Nothing changes it afterwards, and result files hold all that it reads."""

from collections.abc import Sequence

from msgspec.structs import replace

from ortdiff.model.facts import Phase
from ortdiff.model.finding import Finding
from ortdiff.model.measurement import Checks, Limits
from ortdiff.model.reasons import Note, Plain, Recycled
from ortdiff.model.recording import Capability, Recording, Role
from ortdiff.model.verdict import Verdict
from ortdiff.verdict.commands import with_agents_figures
from ortdiff.verdict.cross_checks import arena, gpu_arena, mmap_threshold, retention, shape_cache
from ortdiff.verdict.cross_checks.completeness import with_incomplete_checks
from ortdiff.verdict.cross_checks.exit_check import with_exit_check
from ortdiff.verdict.decide import undecided, unless_too_brief, with_suggestion
from ortdiff.verdict.footprint import measure_footprint
from ortdiff.verdict.gpu import join_sides, judge_gpu
from ortdiff.verdict.host import failure_of, judge_host
from ortdiff.verdict.parts import own_life, phases_to_judge, recycled_workers, same_part
from ortdiff.verdict.scripts import of_all_phases, with_script_facts
from ortdiff.verdict.validity import with_validity

_NO_CHECKS = Checks()


def judge(recordings: Sequence[Recording], limits: Limits, checks: Checks = _NO_CHECKS) -> Finding:
    """`recordings` are the main one and its cross-checks. There are none if a check failed beforehand."""
    by_role = {recording.role: recording for recording in recordings}
    main = by_role.get(Role.MAIN) or Recording()
    if failure := checks.failure or failure_of(main, limits):
        return undecided(main).failed(failure)
    if phases := phases_to_judge(main):
        findings = [_judge_part(_in_phase(by_role, phase), limits, checks) for phase in phases]
        found = of_all_phases(findings, phases, main)
    elif life := own_life(main):
        found = unless_too_brief(judge_host(life, limits), life).with_caveat(Recycled(recycled_workers(main)))
    else:
        found = _judge_part(by_role | {Role.MAIN: main}, limits, checks)
        if found.verdict.rules_out_leak and recycled_workers(main):  # each took its leak with it
            found = found.without_figures(Verdict.INCONCLUSIVE, Plain.SHORT_LIVES)
    if found.verdict.is_evidence and not main.can(Capability.TRIM):
        is_leak = found.verdict is Verdict.LEAK
        found = found.with_caveat(Note.LEAK_SEEN_FROM_OUTSIDE if is_leak else Note.LIMIT_SEEN_FROM_OUTSIDE)
    if found.was_judged and main.at:
        found = with_agents_figures(found, main, limits)
        found = found.with_caveat(main.facts.unprobed) if main.facts.unprobed else found
    if found.was_judged:
        found = with_script_facts(found, main)
    found = replace(found, footprint=measure_footprint(main))
    if found.was_judged or main.facts.served_no_run:
        found = with_validity(found, main, checks)
    if found.was_judged:
        found = with_exit_check(replace(found, caveats=found.caveats + checks.ineffective_settings), checks)
    if found.verdict is Verdict.INCONCLUSIVE and not found.suggested_limit:
        found = with_suggestion(found, limits)
    return found


def _in_phase(by_role: dict[Role, Recording], phase: Phase) -> dict[Role, Recording]:
    """An untouched run says what gives memory back at its end, which holds for no phase more than another."""
    parts = {
        role: each if role is Role.UNTOUCHED else same_part(each, phase) for role, each in by_role.items()
    }
    return {role: part for role, part in parts.items() if part}


def _judge_part(by_role: dict[Role, Recording], limits: Limits, checks: Checks) -> Finding:
    main = by_role[Role.MAIN]
    found = _with_cross_checks(judge_host(main, limits), main, by_role, limits)
    if found.was_judged:
        found = _with_gpu(found, main, by_role.get(Role.GPU_ARENA_EXACT), limits, checks)
    return with_incomplete_checks(found, by_role, limits, checks) if found.was_judged and main.at else found


def _with_cross_checks(
    found: Finding, main: Recording, by_role: dict[Role, Recording], limits: Limits
) -> Finding:
    if check := by_role.get(Role.PATTERN_OFF):
        found = shape_cache.with_pattern_off(found, main, judge_host(check, limits))
    if check := by_role.get(Role.ARENA_OFF):
        found = arena.with_arena_off(found, main, check, limits)
    if check := by_role.get(Role.MMAP_THRESHOLD):
        found = mmap_threshold.with_fixed_threshold(found, check, limits)
    if check := by_role.get(Role.UNTOUCHED):
        found = retention.with_untouched(found, check)
    return found


def _with_gpu(
    host: Finding, main: Recording, check: Recording | None, limits: Limits, checks: Checks
) -> Finding:
    gpu, recording = judge_gpu(main, limits), main
    if check:
        gpu, recording = gpu_arena.with_exact_arena(gpu, main, check, limits)
    return join_sides(host, gpu, recording, checks)
