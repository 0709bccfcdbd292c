"""Drives a scenario or a script through one worker process, and records its trace."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from ortdiff.builds.environments.cache import Environment
from ortdiff.measure.course import KEPT_OUTPUT_CHARS, Course, append
from ortdiff.measure.effects import providers_with
from ortdiff.measure.gpu_watch import GpuWatch
from ortdiff.measure.link import Halted, Link, Reply, check_limits, start_worker
from ortdiff.measure.schedule import next_segment
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.plan.cells import CellSpec
from ortdiff.plan.target import Kind
from ortdiff.providers.model import Provider
from ortdiff.results.model import Device, Settings
from ortdiff.results.trace import Role, Signal, Stop, Trace
from ortdiff.settings import ARENA, PATTERN, STRATEGY
from ortdiff.system.processes.supervisor import Supervisor
from ortdiff.verdict.cross_checks.gpu import is_filling_up, judge_gpu
from ortdiff.verdict.decide import judge_trace

_ROLE_SETTINGS: dict[Role, Settings] = {
    Role.ARENA_OFF: {ARENA: False},
    Role.PATTERN_OFF: {PATTERN: False},
}
GRACE_S = 1.0  # for the step that is under way when time runs out
AFTERMATH_S = 5.0  # for what follows the last checkpoint
# Enough to tell Python objects from the rest of the heap, if they leak in most steps.
_PYTHON_TRACING_STEPS = 400
_PYTHON_TRACING_S = 0.04


@dataclass
class WorkerDriver:
    supervisor: Supervisor
    environment: Environment
    spec: CellSpec
    variables: dict[str, str]
    device: Device
    on_progress: Callable[[Role, int], None]
    # From the latest main trace:
    facts: dict[str, Any] = field(default_factory=dict)
    last_new_model_at: int = 0
    lasting_error: dict[str, Any] | None = None  # that a script catches, again and again

    @contextlib.contextmanager
    def worker(self, variables: Mapping[str, str] | None = None) -> Iterator[Link]:
        env, spec = self.variables | dict(variables or {}), self.spec
        with start_worker(self.supervisor, self.environment.python, env, spec.target, spec.limits) as link:
            yield link

    def load(self, link: Link, deadline: float, role: Role, profile_folder: str | None = None) -> Reply:
        provider, settings = self.spec.provider, self.spec.settings | _ROLE_SETTINGS.get(role, {})
        return link.call(
            "load", deadline, provider=provider.ort_name, settings=settings, profile_folder=profile_folder
        )

    def set_up(self, link: Link, deadline: float, role: Role, rate_per_s: float | None = None) -> None:
        if self.spec.provider.plugin:
            _register_plugin(link, self.spec.provider, deadline)
        target, settings = self.spec.target, self.spec.settings
        if role is Role.GPU_ARENA_EXACT:  # here and not in load(), to leave the CPU's arena alone
            settings = settings | {STRATEGY: "kSameAsRequested"}
        link.call(
            "setup",
            deadline,
            path=target.path,
            providers=providers_with(
                settings, self.spec.provider.for_session(self.environment.contents.version)
            ),
            seed=self.spec.seed,
            rate_per_s=rate_per_s,
            files={os.path.basename(path): path for path in target.files},
            script_arguments=target.arguments if target.kind is Kind.SCRIPT else None,
        )
        check_providers(link, self.spec.provider.name)

    def record(self, course: Course) -> Trace:
        trace, gpu = Trace(role=course.role), GpuWatch(self.device, course.role)
        with self.worker() as link:
            try:
                trace.marks["imported"] = link.sample(self.load(link, course.deadline, course.role))
                self.set_up(link, course.deadline, course.role, course.rate_per_s)
                trace = replace(trace, stopped_by=self._loop(link, gpu, trace, course))
                gpu.mark_idle(link.pids, trace, self.spec.limits.threshold_bytes)
                trace = self._aftermath(link, trace)
            except Halted as halted:
                trace = self._halted(trace, halted)
        if course.role is Role.MAIN:
            self.facts = link.facts
        return replace(
            _with_facts(trace, link), gpu_fault=gpu.fault, output=link.child.output[-KEPT_OUTPUT_CHARS:]
        )

    def _loop(self, link: Link, gpu: GpuWatch, trace: Trace, course: Course) -> Stop:
        began = time.monotonic()
        finish = min(course.deadline, began + (course.duration_s or float("inf")))
        checkpoint_s = slowest_s = 0.0
        memory_limit = self.spec.limits.max_memory_bytes

        def wait_for_gpu() -> list[str]:
            return list(link.call("wait_for_gpu", course.deadline + AFTERMATH_S + 3 * slowest_s)["devices"])

        while True:
            sent = time.monotonic()
            steps, seconds = next_segment(
                trace, course.earliest_end, memory_limit, finish - sent, checkpoint_s
            )
            steps = min(steps, (course.iterations or 1 << 62) - trace.iterations)
            # An untouched run is tidied once, so that only what comes after the first step counts.
            settle = course.role is not Role.UNTOUCHED or not trace.at
            models = link.facts.get("models")
            deadline = course.deadline + GRACE_S + 3 * slowest_s
            reply = link.call("advance", deadline, steps=steps, seconds=seconds, settle=settle)
            check_providers(link, self.spec.provider.name)
            sample, now = link.sample(reply) | gpu.sample(link.pids, wait_for_gpu), time.monotonic()
            checkpoint_s = reply["checkpoint_s"]
            slowest_s = max(slowest_s, now - sent - seconds)
            append(trace, reply["iterations"], now - began, sample)
            if course.role is Role.MAIN and link.facts.get("models") != models:
                self.last_new_model_at = trace.iterations
            if course.role is Role.MAIN:
                self.lasting_error = link.facts.get("lasting_error")
            self.on_progress(course.role, trace.iterations)
            if course.role is not Role.UNTOUCHED:
                check_limits(sample, self.spec.limits)
            if is_filling_up(trace, self.spec.limits.threshold_bytes):
                return Stop.GPU_MEMORY
            if course.iterations and trace.iterations >= course.iterations:
                return Stop.ITERATIONS
            if stop := course.should_stop(_with_facts(trace, link)):
                return stop
            if now >= finish:
                return Stop.TIME if finish == course.deadline else Stop.DURATION

    def _aftermath(self, link: Link, trace: Trace) -> Trace:
        """The samples are in, so nothing here can disturb them."""
        deadline = time.monotonic() + AFTERMATH_S + 3 * trace.signals[Signal.STEP_NS][-1] / 1e9
        try:
            if trace.role is Role.UNTOUCHED:
                for mark, collect in (("trimmed", False), ("collected", True)):
                    trace.marks[mark] = link.sample(link.call("settle", deadline, collect=collect, trim=True))
            elif trace.role is Role.MAIN:
                trace = self._trace_python(link, trace, deadline)
                trace.marks["torn_down"] = link.sample(link.call("teardown", deadline))
        except Halted as halted:
            if halted.stop is Stop.FAILURE:
                return replace(trace, failure=halted.failure)
        return trace

    def _trace_python(self, link: Link, trace: Trace, deadline: float) -> Trace:
        found = judge_trace(trace, self.spec.limits.threshold_bytes)
        # With a fixed length, the scenario may have input for just that many steps.
        if (
            found.verdict is not Verdict.LEAK
            or found.signal is not Signal.HEAP
            or self.spec.limits.iterations
        ):
            return trace
        reply = link.call("trace_python", deadline, steps=_PYTHON_TRACING_STEPS, seconds=_PYTHON_TRACING_S)
        return replace(trace, python_rates=tuple(round(rate, 1) for rate in reply["python_rates"]))

    def _halted(self, trace: Trace, halted: Halted) -> Trace:
        trace = replace(trace, stopped_by=halted.stop)
        if halted.stop is Stop.TIME and not trace.at and self.spec.target.kind is Kind.SCRIPT:
            reason = (
                "The script made no run in its own process in the time; give a server after --, with --load,"
            )
            return replace(
                trace,
                failure=Failure(Verdict.TIMEOUT, f"{reason} and one whose children use ORT after -- too."),
            )
        if halted.stop is Stop.TIME and trace.at:  # the worker stops in time by itself, unless it is stuck
            reason = f"A step after iteration {trace.iterations:,} had not ended when time ran out"
            return replace(
                trace, failure=Failure(Verdict.TIMEOUT, f"{reason}; it hangs, or raise --timeout.")
            )
        # An error for want of memory, descriptors or threads is the end of a leak, if the trace shows one.
        ran_out = halted.stop is not Stop.FAILURE
        threshold = self.spec.limits.threshold_bytes
        sides = (judge_trace(trace, threshold), judge_gpu(trace, threshold).found)
        if ran_out and any(side.verdict is Verdict.LEAK for side in sides):
            return trace
        return replace(trace, failure=halted.failure)


def _register_plugin(link: Link, provider: Provider, deadline: float) -> None:
    try:
        link.call("register_plugin", deadline, provider=provider.ort_name, module=provider.plugin_module)
    except Halted as halted:
        if halted.failure is None or halted.failure.verdict is Verdict.CRASHED:
            raise
        cause = (halted.failure.traceback or halted.failure.reason).strip().splitlines()[-1]
        reason = f"This build cannot load {provider.plugin}: {cause.removesuffix('.')}."
        raise Halted(Stop.FAILURE, Failure(Verdict.UNAVAILABLE, reason, halted.failure.traceback)) from None


def check_providers(link: Link, provider: str) -> None:
    if others := link.facts.get("fell_back_to"):
        reason = f"A session ran on {', '.join(others)} and not on {provider}: ORT fell back to it"
        reason += ", or the scenario did not pass ctx.providers."
        raise Halted(Stop.FAILURE, Failure(Verdict.UNAVAILABLE, reason, link.child.output or None))


def _with_facts(trace: Trace, link: Link) -> Trace:
    return replace(
        trace,
        heap_at_first_session=link.facts.get("heap_at_first_session"),
        arena_used=link.facts.get("arena_used", False),
        pattern_used=link.facts.get("pattern_used", False),
        shape_sets=link.facts.get("shape_sets"),
    )
