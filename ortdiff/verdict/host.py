"""The host's side of one recording."""

from ortdiff.model.finding import Finding
from ortdiff.model.measurement import Limits
from ortdiff.model.recording import Recording
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.verdict.containers import with_containers, with_logs_capped
from ortdiff.verdict.decide import decide, undecided
from ortdiff.verdict.estimate.sides import HOST_LIMITS, host_side
from ortdiff.verdict.gpu import judge_gpu


def judge_host(recording: Recording, limits: Limits) -> Finding:
    if failure := failure_of(recording, limits):
        return undecided(recording).failed(failure)
    recording = with_logs_capped(recording)
    return with_containers(decide(recording, host_side(recording), limits), recording, limits)


def failure_of(recording: Recording, limits: Limits) -> Failure | None:
    """Running out of memory, descriptors or threads is no failure if the samples show the leak behind it."""
    if recording.failure and recording.stopped_by in HOST_LIMITS:
        sides = decide(recording, host_side(recording), limits), judge_gpu(recording, limits)
        if any(found.verdict is Verdict.LEAK for found in sides):
            return None
    return recording.failure
