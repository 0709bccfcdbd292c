"""Which cross-checks a main recording calls for. Each is a fresh process with one thing changed."""

from ortdiff.model.measurement import Limits
from ortdiff.model.recording import Capability, Recording, Role
from ortdiff.model.signals import Signal
from ortdiff.model.verdict import Verdict
from ortdiff.verdict.cross_checks import arena, gpu_arena, mmap_threshold, retention, shape_cache
from ortdiff.verdict.host import failure_of, judge_host
from ortdiff.verdict.parts import parts_of

_NEEDS = {
    Role.UNTOUCHED: Capability.TRIM,
    Role.MMAP_THRESHOLD: Capability.SET_MALLOC,
    Role.PATTERN_OFF: Capability.APPLY_SETTINGS,
    Role.ARENA_OFF: Capability.APPLY_SETTINGS,
    Role.GPU_ARENA_EXACT: Capability.SET_GPU_ARENA,
}


def called_for(main: Recording, limits: Limits) -> list[Role]:
    """Whether or not the recording's source is able to run them."""
    if failure_of(main, limits):
        return []
    found, roles = judge_host(main, limits), []
    if found.verdict.is_evidence or found.meter:
        if found.verdict.rules_out_leak and retention.is_possible(main):
            roles.append(Role.UNTOUCHED)
        if not found.verdict.rules_out_leak and shape_cache.is_filling(main):
            roles.append(Role.PATTERN_OFF)
        if arena.may_hide_growth(main, found):
            roles.append(Role.ARENA_OFF)
    if mmap_threshold.may_be_retention(main, found):
        roles.append(Role.MMAP_THRESHOLD)
    if gpu_arena.may_hide_growth(main, limits):
        roles.append(Role.GPU_ARENA_EXACT)
    return roles


def can_run(role: Role, main: Recording) -> bool:
    return main.can(Capability.RUN_AGAIN) and main.can(_NEEDS[role])


def is_growing(recording: Recording, limits: Limits) -> bool:
    """Whether the host's memory may still be growing, so that it is worth asking what holds it."""
    findings = (judge_host(part, limits) for part in parts_of(recording))
    return any(found.was_judged and (found.held_by or not found.verdict.rules_out_leak) for found in findings)


def wants_python_rates(main: Recording, limits: Limits) -> bool:
    """Whether a few more steps under tracemalloc could tell that a leak is of Python objects."""
    if limits.iterations:  # the scenario may have input for just that many steps
        return False
    found = judge_host(main, limits)
    return found.verdict is Verdict.LEAK and found.signal == Signal.HEAP
