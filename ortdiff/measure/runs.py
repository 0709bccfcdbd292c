"""Shares a cell's time between its main run and the cross-checks that the main run calls for."""

import dataclasses
import time
from collections.abc import Callable, Collection

from msgspec.structs import replace

from ortdiff.measure.recorder import OnProgress, Progress, record
from ortdiff.measure.source import RunPlan, Source
from ortdiff.model.measurement import Limits
from ortdiff.model.recording import Recording, Role, Stop
from ortdiff.model.signals import Signal
from ortdiff.model.verdict import Verdict
from ortdiff.plan.limits import DEFAULT_TIMEOUT_S
from ortdiff.verdict.cross_checks import arena, choose, retention
from ortdiff.verdict.cross_checks.stop import has_answer
from ortdiff.verdict.estimate.scales import FULL_RUN
from ortdiff.verdict.host import judge_host
from ortdiff.verdict.parts import parts_of
from ortdiff.verdict.stop import MIN_TIME_SHARE, Requirement, is_enough

StopRule = Callable[[Recording], Stop | None]

# Shares of the time limit.
CHECK_MIN_TIME_SHARE = 1 / 12
MAIN_SHARE = 2 / 3  # when cross-checks are waiting for the rest
OVERTIME_FACTOR = 3  # a build may be this much slower than the one whose length it must match
LOOK_EVERY = 1.04  # judging costs milliseconds, so only judge again once the run is this much longer
SHOW_EVERY_S = 4.0  # a provisional finding
UNTOUCHED_MEMORY_SHARE = 0.7  # of the memory limit: stop in time to see what a collection gives back


def record_runs(
    source: Source, required: Requirement, on_progress: OnProgress, inapplicable: Collection[Role] = ()
) -> tuple[Recording, ...]:
    """The main recording, and then its cross-checks."""
    limits = source.limits
    deadline = time.monotonic() + limits.timeout_s
    earliest_end = 1 if source.may_end_at_any_time else limits.iterations or FULL_RUN
    if required.byte_rates:  # it may end as soon as it can be compared
        earliest_end = min(earliest_end, max(1, round(required.length)))

    def record_main(afresh: bool) -> Recording:
        nonlocal deadline
        deadline = time.monotonic() + limits.timeout_s if afresh else deadline
        rule = _main_rule(limits, deadline, required, on_progress)
        plan = RunPlan(
            Role.MAIN,
            deadline,
            rule,
            earliest_end,
            limits.iterations,
            limits.duration_s,
            limits.rate_per_s,
            compares_from=required.start if required.length else None,
        )
        return record(
            source, _with_overtime(plan, limits, required) if required.overtime else plan, on_progress
        )

    main = source.record_main(record_main)
    # A fixed length stretches the time limit for the main run, not for the cross-checks.
    budget_s = DEFAULT_TIMEOUT_S if limits.stall_s else limits.timeout_s
    left_s = min(deadline - time.monotonic(), budget_s)
    deadline = time.monotonic() + (max(left_s, (1 - MAIN_SHARE) * budget_s) if required.overtime else left_s)
    parts = parts_of(main)
    wanted = dict.fromkeys(role for part in parts for role in choose.called_for(part, limits))
    roles = [role for role in wanted if choose.can_run(role, main) and role not in inapplicable]
    recordings = [main]
    for done, role in enumerate(roles):
        if (now := time.monotonic()) < deadline:
            make_rule = _untouched_rule if role is Role.UNTOUCHED else _cross_check_rule
            rule = make_rule(parts[-1], limits, CHECK_MIN_TIME_SHARE * budget_s)
            # A target that ends by itself must be stopped in time to see what gives its memory back.
            must_stop = role is Role.UNTOUCHED and main.stopped_by is Stop.ENDED
            length = round(main.length) if must_stop else limits.iterations
            plan = RunPlan(role, now + (deadline - now) / (len(roles) - done), rule, earliest_end, length)
            recordings.append(record(source, plan, on_progress))
    return tuple(recordings)


def _is_explained(so_far: Recording, limits: Limits) -> bool:
    """Whether a container with a cap accounts for the growth."""
    # Outputs lie in the arena, where only the cross-check can weigh them.
    return judge_host(so_far, limits).verdict.rules_out_leak or arena.may_keep_outputs(so_far)


def _main_rule(limits: Limits, deadline: float, required: Requirement, on_progress: OnProgress) -> StopRule:
    def is_done(so_far: Recording) -> bool:
        min_time_s = MIN_TIME_SHARE * limits.timeout_s
        return is_enough(so_far, limits, min_time_s, required) and (
            is_enough(so_far, limits, min_time_s, required, trusts_caps=False)
            or _is_explained(so_far, limits)
        )

    on_evidence = _now_and_then(is_done)
    show_at_s = SHOW_EVERY_S
    hand_over_at = deadline - (1 - MAIN_SHARE) * limits.timeout_s

    def should_stop(recording: Recording) -> Stop | None:
        nonlocal hand_over_at, show_at_s
        if recording.seconds[-1] >= show_at_s:
            show_at_s = recording.seconds[-1] * LOOK_EVERY + SHOW_EVERY_S
            if (so_far := judge_host(recording, limits)).verdict is Verdict.LEAK:
                on_progress(Progress(Role.MAIN, provisional=so_far))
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


def _now_and_then(is_done: Callable[[Recording], bool]) -> StopRule:
    """Asks only once the run has grown a little, has just become a full one, or has a new scan."""
    next_look = 0.0

    def should_stop(recording: Recording) -> Stop | None:
        nonlocal next_look
        length, lost = recording.length, recording.series.get(Signal.LOST)
        if length < next_look and not (lost and lost.at[-1] == length):
            return None
        next_look = min(length * LOOK_EVERY, FULL_RUN) if length < FULL_RUN else length * LOOK_EVERY
        return Stop.EVIDENCE if is_done(recording) else None

    return should_stop


def _cross_check_rule(main: Recording, limits: Limits, min_time_s: float) -> StopRule:
    found = judge_host(main, limits)
    return _now_and_then(lambda check: has_answer(check, main, found, limits, min_time_s))


def _untouched_rule(main: Recording, limits: Limits, min_time_s: float) -> StopRule:
    def should_stop(recording: Recording) -> Stop | None:
        if recording.values(Signal.RSS)[-1] >= UNTOUCHED_MEMORY_SHARE * limits.max_memory_bytes:
            return Stop.MEMORY
        progress = max(recording.length / main.length, recording.seconds[-1] / min_time_s)
        return (
            Stop.EVIDENCE if progress >= 2 or (progress >= 1 and retention.is_near_peak(recording)) else None
        )

    return should_stop
