"""Takes one measurement from any source: its checks, its main run, and the cross-checks for that."""

import dataclasses
import time
from collections.abc import Callable, Collection
from functools import partial

from msgspec.structs import replace

from ortdiff.errors import OrtdiffError
from ortdiff.measure.recorder import OnProgress, Progress, record
from ortdiff.measure.source import Halted, RunPlan, Source
from ortdiff.results.finding import Finding
from ortdiff.results.measurement import Checks, Device, Limits
from ortdiff.results.recording import Recording, Role, Stop
from ortdiff.results.signals import Signal
from ortdiff.results.verdict import Failure, Verdict
from ortdiff.system.platforms import PLATFORM
from ortdiff.targets.limits import DEFAULT_TIMEOUT_S
from ortdiff.verdict.cross_checks import CAN_HIDE_A_LEAK, called_for, can_run, checked, is_near_peak
from ortdiff.verdict.finding import finding_of
from ortdiff.verdict.gpu import gpu_evidence, is_counted
from ortdiff.verdict.judge import failure_of, judge
from ortdiff.verdict.parts import parts_of
from ortdiff.verdict.rise import FULL_RUN
from ortdiff.verdict.rule import host_evidence
from ortdiff.verdict.stop import FEWEST_TO_STOP, Requirement, is_enough

StopRule = Callable[[Recording], Stop | None]

CHECK_MIN_TIME_SHARE = 1 / 3  # of the horizon
MAIN_SHARE = 2 / 3  # of the time limit, when cross-checks are waiting for the rest
OVERTIME_FACTOR = 3  # a build may be this much slower than the one whose length it must match
SHOW_EVERY_S = 4.0  # a provisional finding
UNTOUCHED_MEMORY_SHARE = 0.7  # of the memory limit: stop in time to see what a collection gives back
_EXIT_CHECK_ITERATIONS = 100  # of the long run, unless the user has fixed a length
_EXIT_CHECK_FACTOR = 10  # by which the short run is shorter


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
        rule = _main_rule(limits, source.horizon_share * limits.timeout_s, deadline, required, on_progress)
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
    parts = [] if failure_of(main, limits) else parts_of(main)
    wanted = dict.fromkeys(role for part in parts for role in called_for(host_evidence(part, limits)))
    roles = [role for role in wanted if can_run(role, main) and role not in inapplicable]
    roles.sort(key=lambda role: role not in CAN_HIDE_A_LEAK)  # with no answer from those, there is no verdict
    recordings = [main]
    for done, role in enumerate(roles):
        if (now := time.monotonic()) < deadline:
            make_rule = _untouched_rule if role is Role.UNTOUCHED else _cross_check_rule
            rule = make_rule(parts[-1], limits, CHECK_MIN_TIME_SHARE * source.horizon_share * budget_s)
            # A target that ends by itself must be stopped in time to see what gives its memory back.
            must_stop = role is Role.UNTOUCHED and main.stopped_by is Stop.ENDED
            length = round(main.length) if must_stop else limits.iterations
            shares = sum((each in CAN_HIDE_A_LEAK) == (role in CAN_HIDE_A_LEAK) for each in roles[done:])
            plan = RunPlan(role, now + (deadline - now) / shares, rule, earliest_end, length)
            recordings.append(record(source, plan, on_progress))
    return tuple(recordings)


def _main_rule(
    limits: Limits, horizon_s: float, deadline: float, required: Requirement, on_progress: OnProgress
) -> StopRule:
    show_at_s = SHOW_EVERY_S
    hand_over_at = deadline - (1 - MAIN_SHARE) * limits.timeout_s

    def should_stop(recording: Recording) -> Stop | None:
        nonlocal hand_over_at, show_at_s
        if recording.seconds[-1] >= show_at_s:
            show_at_s = recording.seconds[-1] + SHOW_EVERY_S
            if (so_far := finding_of(host_evidence(recording, limits))).verdict is Verdict.LEAK:
                on_progress(Progress(Role.MAIN, provisional=so_far))
        if limits.iterations or limits.duration_s:
            return None
        if time.monotonic() >= hand_over_at:
            hand_over_at = deadline
            if called_for(host_evidence(replace(recording, stopped_by=Stop.TIME), limits)):
                return Stop.TIME
        return Stop.EVIDENCE if is_enough(recording, limits, horizon_s, required) else None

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


def _cross_check_rule(main: Recording, limits: Limits, min_time_s: float) -> StopRule:
    """It need not outlast a cache, which the main run has done."""
    host, gpu = host_evidence(main, limits), gpu_evidence(main, limits)
    onset = max([FEWEST_TO_STOP, *(rise.trend.onset for rise in host.leaks)])

    def should_stop(check: Recording) -> Stop | None:
        is_on_gpu = check.role is Role.GPU_ARENA_EXACT
        is_coarse = is_on_gpu and not is_counted(check)  # so a shorter run shows too little
        is_long = (
            not is_coarse and check.length >= onset and check.seconds[-1] >= min(min_time_s, main.seconds[-1])
        )
        is_due = is_long or check.length >= min(main.length, FULL_RUN)
        return Stop.EVIDENCE if is_due and checked(gpu if is_on_gpu else host, check) else None

    return should_stop


def _untouched_rule(main: Recording, limits: Limits, min_time_s: float) -> StopRule:
    def should_stop(recording: Recording) -> Stop | None:
        if recording.values(Signal.RSS)[-1] >= UNTOUCHED_MEMORY_SHARE * limits.max_memory_bytes:
            return Stop.MEMORY
        progress = max(recording.length / main.length, recording.seconds[-1] / min_time_s)
        return Stop.EVIDENCE if progress >= 2 or (progress >= 1 and is_near_peak(recording)) else None

    return should_stop


def take_measurement(
    source: Source, required: Requirement, on_progress: OnProgress, exit_check: bool = False
) -> tuple[tuple[Recording, ...], Checks, Finding]:
    checks = source.check_before()
    checks = replace(checks, rss_includes_device=checks.device is not Device.HOST and PLATFORM.mixes_in_gpu())
    inapplicable = checks.inapplicable_cross_checks
    recordings = () if checks.failure else record_runs(source, required, on_progress, inapplicable)
    found = judge(recordings, source.limits, checks)
    # The later checks start processes, so each is told the verdict so far, and skips a cell that has failed.
    later: list[Callable[[Checks, Finding], Checks]] = [source.check_after, partial(_check_settings, source)]
    later += [partial(_check_exit, source)] if exit_check else []
    for check in later if recordings else ():
        if (updated := check(checks, found)) != checks:
            checks, found = updated, judge(recordings, source.limits, updated)
    return recordings, checks, found


def _check_settings(source: Source, checks: Checks, so_far: Finding) -> Checks:
    return (
        replace(checks, ineffective_settings=source.ineffective_settings()) if so_far.was_judged else checks
    )


def _check_exit(source: Source, checks: Checks, so_far: Finding) -> Checks:
    if not so_far.was_judged:
        return checks
    many = max(source.limits.iterations or _EXIT_CHECK_ITERATIONS, 2)
    try:
        losses = tuple(source.lost_at_exit(count) for count in (max(1, many // _EXIT_CHECK_FACTOR), many))
        return replace(checks, exit_losses=losses)
    except OrtdiffError as error:  # on a worker of a cluster, where nothing has looked for the sanitizer yet
        failure = Failure(Verdict.UNAVAILABLE, f"{error}.")
    except Halted as halted:
        failure = halted.failure or Failure(
            Verdict.TIMEOUT, "The exit check met a limit; lower --iterations."
        )
    return replace(checks, exit_check_failure=failure)
