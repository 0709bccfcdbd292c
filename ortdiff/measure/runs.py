"""Shares a cell's time between its main run and the cross-checks that the main run calls for."""

import dataclasses
import time
from collections.abc import Callable

from msgspec.structs import replace

from ortdiff.measure.recorder import OnProgress, record
from ortdiff.measure.sources.base import RunPlan, Source
from ortdiff.model.measurement import Limits
from ortdiff.model.recording import Recording, Role, Stop
from ortdiff.model.signals import Signal
from ortdiff.model.verdict import Verdict
from ortdiff.plan.limits import DEFAULT_TIMEOUT_S
from ortdiff.verdict.cross_checks import choose, retention
from ortdiff.verdict.estimate.scales import FULL_RUN, steps_in
from ortdiff.verdict.host import judge_host
from ortdiff.verdict.stop import Requirement, is_enough

StopRule = Callable[[Recording], Stop | None]

# Shares of the time limit.
PATIENCE_SHARE = 1 / 3  # after this, slow or noisy steps get a less sharp answer
CHECK_PATIENCE_SHARE = 1 / 12
MAIN_SHARE = 3 / 4  # when cross-checks are waiting for the rest
OVERTIME_FACTOR = 3  # a build may be this much slower than the one whose length it must match
LOOK_EVERY = 1.04  # judging costs milliseconds, so only judge again once the run is this much longer
UNTOUCHED_MEMORY_SHARE = 0.7  # of the memory limit: stop in time to see what a collection gives back


def record_runs(source: Source, required: Requirement, on_progress: OnProgress) -> tuple[Recording, ...]:
    """The main recording, and then its cross-checks."""
    limits = source.limits
    deadline = time.monotonic() + limits.timeout_s
    earliest_end = 1 if source.may_end_at_any_time else limits.iterations or FULL_RUN
    rule = _main_rule(limits, deadline, required)
    plan = RunPlan(
        Role.MAIN, deadline, rule, earliest_end, limits.iterations, limits.duration_s, limits.rate_per_s
    )
    main = record(source, _with_overtime(plan, limits, required) if required.overtime else plan, on_progress)
    # A fixed length stretches the time limit for the main run, not for the cross-checks.
    budget_s = DEFAULT_TIMEOUT_S if limits.stall_s else limits.timeout_s
    left_s = min(deadline - time.monotonic(), budget_s)
    deadline = time.monotonic() + (max(left_s, (1 - MAIN_SHARE) * budget_s) if required.overtime else left_s)
    roles = [
        role
        for role in choose.called_for(main, limits)
        if choose.can_run(role, main) and (role is not Role.GPU_ARENA_EXACT or source.has_gpu_arena)
    ]
    recordings = [main]
    for done, role in enumerate(roles):
        if (now := time.monotonic()) < deadline:
            make_rule = _untouched_rule if role is Role.UNTOUCHED else _cross_check_rule
            rule = make_rule(main, limits, CHECK_PATIENCE_SHARE * budget_s)
            plan = RunPlan(
                role, now + (deadline - now) / (len(roles) - done), rule, earliest_end, limits.iterations
            )
            recordings.append(record(source, plan, on_progress))
    return tuple(recordings)


def _main_rule(limits: Limits, deadline: float, required: Requirement) -> StopRule:
    on_evidence = _evidence_rule(limits, PATIENCE_SHARE * limits.timeout_s, required)
    hand_over_at = deadline - (1 - MAIN_SHARE) * limits.timeout_s

    def should_stop(recording: Recording) -> Stop | None:
        nonlocal hand_over_at
        if limits.iterations or limits.duration_s:
            return None
        if time.monotonic() >= hand_over_at:
            hand_over_at = deadline
            if choose.called_for(replace(recording, stopped_by=Stop.TIME), limits):
                return Stop.TIME
        return on_evidence(recording)

    return should_stop


def _with_overtime(plan: RunPlan, limits: Limits, required: Requirement) -> RunPlan:
    """Only a much later deadline can end this run before it has the required length."""

    def should_stop(recording: Recording) -> Stop | None:
        if recording.length < required.length:
            return None
        if limits.duration_s and recording.seconds[-1] >= limits.duration_s:
            return Stop.DURATION
        return plan.should_stop(recording) or (Stop.TIME if time.monotonic() >= plan.deadline else None)

    deadline = plan.deadline + (OVERTIME_FACTOR - 1) * limits.timeout_s
    return dataclasses.replace(plan, deadline=deadline, duration_s=None, should_stop=should_stop)


def _evidence_rule(limits: Limits, patience_s: float, required: Requirement) -> StopRule:
    next_look = 0.0

    def should_stop(recording: Recording) -> Stop | None:
        nonlocal next_look
        steps = steps_in(recording.length, recording.axis)
        if steps < next_look:
            return None
        next_look = min(steps * LOOK_EVERY, FULL_RUN) if steps < FULL_RUN else steps * LOOK_EVERY
        return Stop.EVIDENCE if is_enough(recording, limits.threshold_bytes, patience_s, required) else None

    return should_stop


def _cross_check_rule(main: Recording, limits: Limits, patience_s: float) -> StopRule:
    on_evidence = _evidence_rule(limits, patience_s, Requirement())
    main_leaks = judge_host(main, limits).verdict is Verdict.LEAK

    def should_stop(recording: Recording) -> Stop | None:
        # Once it is as long as the main run, or only a rate is wanted of it, waiting longer adds nothing.
        if recording.seconds[-1] >= patience_s and (main_leaks or recording.length >= main.length):
            return on_evidence(recording) or Stop.TIME
        return on_evidence(recording)

    return should_stop


def _untouched_rule(main: Recording, limits: Limits, patience_s: float) -> StopRule:
    def should_stop(recording: Recording) -> Stop | None:
        if recording.values(Signal.RSS)[-1] >= UNTOUCHED_MEMORY_SHARE * limits.max_memory_bytes:
            return Stop.MEMORY
        progress = max(recording.length / main.length, recording.seconds[-1] / patience_s)
        return (
            Stop.EVIDENCE if progress >= 2 or (progress >= 1 and retention.is_near_peak(recording)) else None
        )

    return should_stop
