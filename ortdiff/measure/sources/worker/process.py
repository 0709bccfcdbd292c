"""One recorded run of a worker, which pauses at each checkpoint."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from ortdiff.agents.protocol import Agent
from ortdiff.measure.schedule import next_segment
from ortdiff.measure.sources.base import Checkpoint, Halted, Process, RunPlan
from ortdiff.measure.sources.inspection import GrowingContainers, LostBlocks
from ortdiff.measure.sources.messages import thread_failure
from ortdiff.measure.sources.worker.connection import failure_from
from ortdiff.measure.sources.worker.worker import Worker
from ortdiff.model.facts import Facts
from ortdiff.model.recording import Mark, Recording, Role, Stop
from ortdiff.model.signals import Sample, Signal
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.verdict.cross_checks.choose import is_growing, wants_python_rates
from ortdiff.verdict.stop import scan_period_s

_GRACE_S = 1.0  # for the step that is under way when time runs out
_WRAP_UP_S = 5.0  # for what follows the last checkpoint
_PRODUCTION_SEGMENTS = 8
# Enough to tell Python objects from the rest of the heap, if they leak in most steps.
_PYTHON_TRACING_STEPS, _PYTHON_TRACING_S = 400, 0.04


class WorkerProcess(Process):
    def __init__(self, worker: Worker, plan: RunPlan) -> None:
        self._worker, self._connection, self._limits, self._plan = (
            worker,
            worker.connection,
            worker.spec.limits,
            plan,
        )
        self._checkpoint_s = 0.0
        self._slowest_s = 0.0  # the most that a reply has come later than was asked
        self._python_rates: tuple[float, ...] = ()
        self._lost = LostBlocks(scan_period_s(self._limits), may_stop=True)
        self._containers = GrowingContainers(self._connection)
        self._began = 0.0
        self.last_new_model_at = 0  # the iteration by which it had loaded every model that it uses

    def set_up(self) -> Sample:
        imported = self._worker.load(self._plan.deadline)
        self._worker.set_up(self._plan.deadline, self._plan.rate_per_s)
        self._began = time.monotonic()
        return imported

    def advance(self, so_far: Recording, seconds_left: float) -> Checkpoint:
        plan, sent, models = self._plan, time.monotonic(), self._connection.seen.models
        steps, seconds = self._next_segment(so_far, seconds_left)
        # An untouched run is tidied once, so that only what comes after its first step counts.
        tidy = not plan.as_in_production and (plan.role is not Role.UNTOUCHED or not so_far.at)
        progress = self._worker.advance(plan.deadline + _GRACE_S + 3 * self._slowest_s, steps, seconds, tidy)
        self._worker.check_providers()
        sample, seen = self._connection.sample(progress.signals), self._connection.seen
        self._checkpoint_s = progress.checkpoint_s
        self._slowest_s = max(self._slowest_s, time.monotonic() - sent - seconds)
        if seen.models != models:
            self.last_new_model_at = progress.iterations
        self._note_progress(so_far, sample)
        if tidy and plan.role is not Role.UNTOUCHED:
            if so_far.length < (plan.iterations or 0) / 2 <= progress.iterations:
                self._containers.follow(progress.iterations, sample, self._late_deadline, at_once=True)
            at_once = self._needs_a_scan(so_far.length, progress.iterations)
            pids = [self._connection.pid] if self._connection.pid and seen.allocator == "glibc" else []
            sample |= self._lost.sample(pids, sample, time.monotonic() - self._began, at_once)
            self._containers.follow(progress.iterations, sample, self._late_deadline)
        return Checkpoint(progress.iterations, sample)

    def _note_progress(self, so_far: Recording, sample: Sample) -> None:
        """Before the heap is looked into."""

    def _needs_a_scan(self, before: float, now: float) -> bool:
        """A run of a fixed length cannot wait for the two scans that show a leak beside a capped cache."""
        length = self._plan.iterations
        if not (length and any(each.cap for each in self._containers.found)):
            return False
        return before < length / 2 <= now or now >= length

    @property
    def _late_deadline(self) -> float:
        """For a request that follows a checkpoint, which may have been the last."""
        return self._plan.deadline + _WRAP_UP_S + 3 * self._slowest_s

    def _next_segment(self, so_far: Recording, seconds_left: float) -> tuple[int, float]:
        plan = self._plan
        if plan.as_in_production:
            steps, seconds = max(1, (plan.iterations or 0) // _PRODUCTION_SEGMENTS), self._limits.timeout_s
        else:
            most_bytes = self._limits.max_memory_bytes
            steps, seconds = next_segment(
                so_far, plan.earliest_end, most_bytes, seconds_left, self._checkpoint_s
            )
        return min(steps, plan.iterations - round(so_far.length)) if plan.iterations else steps, seconds

    def should_stop(self, recording: Recording, rule: Callable[[Recording], Stop | None]) -> Stop | None:
        stop = rule(recording)
        looks = stop is Stop.EVIDENCE and self._plan.role is Role.MAIN and is_growing(recording, self._limits)
        return None if looks and self._containers.count_at_end(recording, self._late_deadline) else stop

    def pids(self) -> list[int]:
        return self._connection.pids()

    def wait_for_gpu(self) -> list[str]:
        return self._connection.call(self._late_deadline, Agent.wait_for_gpu)

    def after_stop(self, recording: Recording) -> Recording:
        """The samples are all in, so nothing here can disturb them."""
        connection = self._connection
        deadline = time.monotonic() + _WRAP_UP_S + 3 * recording.values(Signal.STEP_NS)[-1] / 1e9
        try:
            if recording.role is Role.UNTOUCHED:
                for mark, collect in ((Mark.TRIMMED, False), (Mark.COLLECTED, True)):
                    signals = connection.call(deadline, Agent.read_heap, collect=collect, trim=True)
                    recording.marks[mark] = connection.sample(signals)
            elif not self._plan.as_in_production:
                self._look_inside(recording, deadline)
        except Halted as halted:
            if halted.stop is Stop.FAILURE:
                return replace(recording, failure=halted.failure)
        return recording

    def _look_inside(self, recording: Recording, deadline: float) -> None:
        connection, is_main = self._connection, recording.role is Role.MAIN
        grows = is_growing(recording, self._limits)
        if grows:
            self._containers.count_at_end(recording, deadline)
        if is_main and grows and wants_python_rates(recording, self._limits):
            rates = connection.call(deadline, Agent.python_rates, _PYTHON_TRACING_STEPS, _PYTHON_TRACING_S)
            self._python_rates = tuple(round(rate, 1) for rate in rates)
        if is_main:
            recording.marks[Mark.TORN_DOWN] = connection.sample(connection.call(deadline, Agent.tear_down))

    def after_halt(self, recording: Recording) -> Recording:
        """A worker stops in time by itself, so one that missed its deadline was stuck."""
        if recording.stopped_by is not Stop.TIME or not recording.at:
            return recording
        reason = f"A step after iteration {recording.length:,} had not ended when time ran out"
        return replace(
            recording, failure=Failure(Verdict.TIMEOUT, f"{reason}; it hangs, or raise --timeout.")
        )

    @property
    def facts(self) -> Facts:
        seen = self._connection.seen
        return Facts(
            sessions=seen.sessions,
            heap_at_first_session=seen.heap_at_first_session,
            arena_used=seen.arena_used,
            pattern_used=seen.pattern_used,
            shape_sets=seen.shape_sets,
            input_shapes=tuple(seen.input_shapes),
            python_rates=self._python_rates,
            containers=self._containers.found,
            caught_error=seen.caught_error and failure_from(seen.caught_error),
            runs=seen.runs - seen.failed_runs,
            failed_runs=seen.failed_runs,
            thread_error=seen.thread_error and thread_failure(seen.thread_error),
        )

    @property
    def output(self) -> str:
        return self._connection.child.output
