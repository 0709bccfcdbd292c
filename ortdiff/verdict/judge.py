"""One verdict from a main trace and its cross-checks."""

from collections.abc import Sequence

from msgspec.structs import replace

from ortdiff.model.verdict import Verdict
from ortdiff.results.model import Device, Finding, Limits
from ortdiff.results.trace import Role, Trace
from ortdiff.verdict import wording as reasons
from ortdiff.verdict.axis import by_second
from ortdiff.verdict.cross_checks import choose as cross_checks
from ortdiff.verdict.cross_checks import gpu
from ortdiff.verdict.decide import judge_trace
from ortdiff.verdict.footprint import measure_footprint


def judge(traces: Sequence[Trace], limits: Limits, device: Device = Device.HOST) -> Finding:
    by_role = {trace.role: trace for trace in traces}
    main = by_role[Role.MAIN]
    found = judge_trace(main, limits.threshold_bytes)
    if found.verdict is Verdict.LEAK:
        found = replace(found, reason=reasons.leak(found, limits.rate_per_s))
    if check := by_role.get(Role.PATTERN_OFF):
        found = cross_checks.with_pattern_off(found, main, judge_trace(check, limits.threshold_bytes))
    if check := by_role.get(Role.ARENA_OFF):
        shown = judge_trace(check, limits.threshold_bytes)
        found = cross_checks.with_arena_off(found, main, shown, limits.rate_per_s)
    if check := by_role.get(Role.UNTOUCHED):
        found = cross_checks.with_untouched(found, check)
    if found.verdict.is_evidence or found.verdict is Verdict.INCONCLUSIVE:
        side = gpu.judge_gpu(main, limits.threshold_bytes)
        if check := by_role.get(Role.GPU_ARENA_EXACT):
            side = gpu.with_exact_arena(side, check, limits.threshold_bytes)
        found = gpu.beside_host(found, side, device, limits.rate_per_s)
    if main.outside and found.verdict.rules_out_leak and gpu.wants_exact_arena(main, limits.threshold_bytes):
        found = replace(
            found, reason=reasons.add_clause(found.reason, "the GPU's arena grew, and may hide a leak")
        )
    if main.outside and found.verdict.is_evidence:
        found = replace(found, reason=reasons.from_outside(found))
    return by_second(replace(found, footprint=None if main.failure else measure_footprint(main)))
