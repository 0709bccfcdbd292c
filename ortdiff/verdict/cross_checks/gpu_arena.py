"""CUDA's arena doubles, so a leak inside it is a few ever rarer steps, and can pass for warm-up.

A run whose arena grows only by what is asked shows such a leak as a line.
"""

from ortdiff.model.finding import Finding
from ortdiff.model.measurement import Limits
from ortdiff.model.reasons import Note, Plain
from ortdiff.model.recording import Recording
from ortdiff.model.verdict import Verdict
from ortdiff.units import MIB
from ortdiff.verdict.estimate.scales import FULL_RUN
from ortdiff.verdict.estimate.sides import gpu_signals
from ortdiff.verdict.gpu import judge_gpu
from ortdiff.verdict.host import failure_of

_SMALLEST_BLOCK_BYTES = MIB  # of an arena


def may_hide_growth(main: Recording, limits: Limits) -> bool:
    rise = max((main.values(each)[-1] - main.values(each)[0] for each in gpu_signals(main)), default=0)
    return rise >= _SMALLEST_BLOCK_BYTES and judge_gpu(main, limits).verdict is not Verdict.LEAK


def with_exact_arena(
    found: Finding, main: Recording, check: Recording, limits: Limits
) -> tuple[Finding, Recording]:
    """The GPU's finding, and the recording that its figures come from."""
    shown = judge_gpu(check, limits)
    if failure_of(check, limits) or shown.verdict is not Verdict.LEAK:
        return found, main
    # A shorter run may only have caught the filling of what the main run saw level off.
    if check.length >= min(found.length, FULL_RUN) * 0.9 or not found.verdict.rules_out_leak:
        return shown.with_caveat(Note.MEASURED_WITH_EXACT_GPU_ARENA), check
    return found.without_figures(Verdict.INCONCLUSIVE, Plain.GPU_ARENA_MAY_HIDE), main
