"""Shares a cell's time between its main trace and the cross-checks that the main trace calls for."""

import dataclasses
import time
from collections.abc import Callable

from msgspec.structs import replace

from ortdiff.measure.course import Course, Driver
from ortdiff.model.verdict import Verdict
from ortdiff.plan.limits import DEFAULT_TIMEOUT_S
from ortdiff.plan.target import Kind
from ortdiff.providers.table import CUDA
from ortdiff.results.model import Limits
from ortdiff.results.trace import Role, Signal, Stop, Trace
from ortdiff.verdict.cross_checks import choose as cross_checks
from ortdiff.verdict.cross_checks import gpu
from ortdiff.verdict.decide import judge_trace
from ortdiff.verdict.estimate.growth import FULL_RUN
from ortdiff.verdict.stop import Demand, is_enough

# Shares of the time limit.
PATIENCE_SHARE = 1 / 3  # after this, slow or noisy steps get a less sharp answer
CHECK_PATIENCE_SHARE = 1 / 12
MAIN_SHARE = 3 / 4  # when cross-checks are waiting for the rest
OVERTIME_FACTOR = 3  # a build may be this much slower than the one whose iterations it must match
LOOK_EVERY = 1.04  # judging costs milliseconds, so only judge again once the run is this much longer
UNTOUCHED_MEMORY_SHARE = 0.7  # of the memory limit: stop in time to see what a collection gives back


def take_traces(driver: Driver, demand: Demand) -> list[Trace]:
    limits = driver.spec.limits
    deadline = time.monotonic() + limits.timeout_s
    course = _main_course(limits, deadline, demand)
    if driver.spec.target.kind is Kind.SCRIPT:  # it may end at any time, so no checkpoint can be spared
        course = dataclasses.replace(course, earliest_end=1)
    main = driver.record(_with_overtime(course, limits, demand) if demand.overtime else course)
    traces = [main]
    # A fixed length stretches the time limit for the main trace, not for the cross-checks.
    budget_s = DEFAULT_TIMEOUT_S if limits.stall_s else limits.timeout_s
    left_s = min(deadline - time.monotonic(), budget_s)
    deadline = time.monotonic() + (max(left_s, (1 - MAIN_SHARE) * budget_s) if demand.overtime else left_s)
    roles = cross_checks.wanted(main, judge_trace(main, limits.threshold_bytes))
    on_cuda = CUDA in (driver.spec.provider.ort_name, *driver.spec.provider.then)
    if on_cuda and not (main.failure or main.outside) and gpu.wants_exact_arena(main, limits.threshold_bytes):
        roles.append(Role.GPU_ARENA_EXACT)
    for waiting, role in zip(range(len(roles), 0, -1), roles, strict=True):
        now = time.monotonic()
        if now < deadline:
            course = _check_course(role, main, limits, now + (deadline - now) / waiting, budget_s)
            early = 1 if driver.spec.target.kind is Kind.SCRIPT else course.earliest_end
            traces.append(driver.record(dataclasses.replace(course, earliest_end=early)))
    return traces


def _main_course(limits: Limits, deadline: float, demand: Demand) -> Course:
    enough = _sequential(limits, PATIENCE_SHARE * limits.timeout_s, demand)
    hand_over_at = deadline - (1 - MAIN_SHARE) * limits.timeout_s

    def should_stop(trace: Trace) -> Stop | None:
        nonlocal hand_over_at
        if limits.iterations or limits.duration_s:
            return None
        if time.monotonic() >= hand_over_at:
            hand_over_at = deadline
            so_far = judge_trace(replace(trace, stopped_by=Stop.TIME), limits.threshold_bytes)
            if cross_checks.wanted(trace, so_far) or gpu.wants_exact_arena(trace, limits.threshold_bytes):
                return Stop.TIME
        return enough(trace)

    return Course(
        role=Role.MAIN,
        deadline=deadline,
        should_stop=should_stop,
        earliest_end=limits.iterations or FULL_RUN,
        iterations=limits.iterations,
        duration_s=limits.duration_s,
        rate_per_s=limits.rate_per_s,
    )


def _with_overtime(course: Course, limits: Limits, demand: Demand) -> Course:
    """Nothing but a much later deadline ends this course before it has the iterations demanded."""

    def should_stop(trace: Trace) -> Stop | None:
        if trace.iterations < demand.iterations:
            return None
        if limits.duration_s and trace.seconds[-1] >= limits.duration_s:
            return Stop.DURATION
        return course.should_stop(trace) or (Stop.TIME if time.monotonic() >= course.deadline else None)

    deadline = course.deadline + (OVERTIME_FACTOR - 1) * limits.timeout_s
    return dataclasses.replace(course, deadline=deadline, duration_s=None, should_stop=should_stop)


def _check_course(role: Role, main: Trace, limits: Limits, deadline: float, budget_s: float) -> Course:
    patience_s = CHECK_PATIENCE_SHARE * budget_s
    if role is Role.UNTOUCHED:
        should_stop = _untouched(main, limits, patience_s)
    else:
        should_stop = _settings_check(role, main, limits, patience_s)
    return Course(role, deadline, should_stop, limits.iterations or FULL_RUN, limits.iterations)


def _sequential(limits: Limits, patience_s: float, demand: Demand) -> Callable[[Trace], Stop | None]:
    next_look = 0.0

    def should_stop(trace: Trace) -> Stop | None:
        nonlocal next_look
        if trace.iterations < next_look:
            return None
        next_look = trace.iterations * LOOK_EVERY
        if trace.iterations < FULL_RUN:
            next_look = min(next_look, FULL_RUN)
        return Stop.EVIDENCE if is_enough(trace, limits.threshold_bytes, patience_s, demand) else None

    return should_stop


def _settings_check(
    role: Role, main: Trace, limits: Limits, patience_s: float
) -> Callable[[Trace], Stop | None]:
    enough = _sequential(limits, patience_s, Demand())
    main_leaks = judge_trace(main, limits.threshold_bytes).verdict is Verdict.LEAK

    def should_stop(trace: Trace) -> Stop | None:
        # Once it is as long as the main run, or only a rate is wanted of it, waiting longer adds nothing.
        if trace.seconds[-1] >= patience_s and (main_leaks or trace.iterations >= main.iterations):
            return enough(trace) or Stop.TIME
        return enough(trace)

    return should_stop


def _untouched(main: Trace, limits: Limits, patience_s: float) -> Callable[[Trace], Stop | None]:
    def should_stop(trace: Trace) -> Stop | None:
        if trace.signals[Signal.RSS][-1] >= UNTOUCHED_MEMORY_SHARE * limits.max_memory_bytes:
            return Stop.MEMORY
        progress = max(trace.iterations / main.iterations, trace.seconds[-1] / patience_s)
        if progress >= 2 or (progress >= 1 and cross_checks.is_near_peak(trace)):
            return Stop.EVIDENCE
        return None

    return should_stop
