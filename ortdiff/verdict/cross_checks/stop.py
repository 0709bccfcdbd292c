"""When a cross-check has its answer. It need not outlast a cache, which the main run has done."""

from ortdiff.model.finding import Finding
from ortdiff.model.measurement import Limits
from ortdiff.model.recording import Recording, Role
from ortdiff.model.verdict import Verdict
from ortdiff.verdict.cross_checks import mmap_threshold
from ortdiff.verdict.cross_checks.arena import grows_no_faster
from ortdiff.verdict.estimate.scales import FULL_RUN
from ortdiff.verdict.gpu import judge_gpu
from ortdiff.verdict.host import judge_host
from ortdiff.verdict.stop import FEWEST_TO_STOP

_SHARP_FACTOR = 1.12  # the top of a rate's interval, over the rate


def has_answer(check: Recording, main: Recording, found: Finding, limits: Limits, min_time_s: float) -> bool:
    """`found` is the host's finding for the main recording."""
    is_as_long = check.length >= min(main.length, FULL_RUN)
    is_past_onset = check.length >= max(found.evident_by or 0, FEWEST_TO_STOP)
    if not (is_as_long or (is_past_onset and check.seconds[-1] >= min(min_time_s, main.seconds[-1]))):
        return False
    if check.role is Role.GPU_ARENA_EXACT:  # the GPU's steps are coarse, so a shorter run shows too little
        return is_as_long and judge_gpu(check, limits).verdict.is_evidence
    if check.role is Role.ARENA_OFF and grows_no_faster(check, main):
        return True
    shown = judge_host(check, limits)
    if shown.verdict is not Verdict.LEAK and check.role is Role.MMAP_THRESHOLD:
        return mmap_threshold.limit_if_gone(check, found, limits) is not None
    if shown.verdict is not Verdict.LEAK:
        return shown.verdict.rules_out_leak
    # Growth that the main run did not call a leak must go on for as long as that run did.
    is_sharp = max(shown.interval or [0]) <= _SHARP_FACTOR * (shown.byte_rate or 0)
    return is_as_long or (found.verdict is Verdict.LEAK and is_sharp)
