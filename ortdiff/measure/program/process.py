"""One recorded run of a program. It is sampled from outside until an agent in it has ticked."""

import contextlib
import time
from collections.abc import Callable

from msgspec.structs import replace

from ortdiff.agents.protocol import Agent, PythonAgent
from ortdiff.measure.program.course import Course
from ortdiff.measure.program.endings import own_output
from ortdiff.measure.program.holders import Holders
from ortdiff.measure.program.hub import Gone, Hub
from ortdiff.measure.program.load import listens
from ortdiff.measure.program.pacing import LATE_S, LoopPacer, Pacer, Stalled
from ortdiff.measure.program.phases import FEWEST_ITERATIONS
from ortdiff.measure.program.readings import Readings, facts_of, lost_workers, provider_failure
from ortdiff.measure.program.watched import Program
from ortdiff.measure.schedule import next_segment, spaced_for_cost
from ortdiff.measure.source import Checkpoint, Halted, Process, Restarted, RunPlan
from ortdiff.results.facts import Facts
from ortdiff.results.recording import Axis, Capability, Mark, Recording, Role, Stop
from ortdiff.results.signals import ITERATIONS_OF, Sample, Signal
from ortdiff.results.verdict import Failure, Verdict
from ortdiff.system.processes.supervisor import describe_exit
from ortdiff.system.sampler import activity_of
from ortdiff.targets.target import Kind
from ortdiff.units import MIB
from ortdiff.verdict.judge import is_growing
from ortdiff.verdict.parts import recycled_workers

_PRODUCTION_SEGMENTS = 8
_IDLE_S, _SERVING_S, _LONG_S = 1.0, 2.0, 5.0
_GROWTH_WITHOUT_ORT_BYTES = 16 * MIB
_IS_A_SERVER = "The script waits for requests; give it as a command after --, with --load to send some."
_UNCOLLECTED = ("go", "dotnet")
_WITH_ANY_AGENT = frozenset(
    [Capability.PAUSE, Capability.WATCH_SESSIONS, Capability.APPLY_SETTINGS, Capability.RUN_AGAIN]
)
IN_PYTHON = _WITH_ANY_AGENT | {Capability.COLLECT, Capability.TRIM, Capability.SEE_CONTAINERS}


class AgentProcess(Process):
    def __init__(
        self,
        program: Program,
        outside: Process,
        hub: Hub,
        pacer: Pacer,
        plan: RunPlan,
        main: Recording | None,
        extra: frozenset[Capability],
        has_probe: bool,
    ) -> None:
        """`main` is the run that this is a cross-check of, and `extra` what only this source can do."""
        self.program, self.hub, self.pacer = program, hub, pacer
        self.is_inside = program.target.takes_steps
        self.works_without_ort = False  # for long, and not because it has finished and rests
        self.last_new_model_at = 0  # the iteration by which it had loaded every model that it uses
        self._outside, self._plan, self._main = outside, plan, main
        self._extra, self._has_probe = extra, has_probe
        self._readings, self._holders = Readings(), Holders(program, hub, plan)
        has_phases = not (program.target.takes_steps or program.is_server or program.counts_lines)
        self._course = Course(program, hub, plan) if has_phases else None
        self._imported: Sample | None = None
        self._first: Sample | None = None
        self._counts_requests = False
        self._has_stalled = False
        self._read_at = self._checkpoint_s = self._costliest_s = self._own_s = self._busy_s = 0.0
        # At the latest checkpoint:
        self._iterations = self._counted = self._iterations_at_count = self._models = 0
        self._resting = time.monotonic(), activity_of([])
        pacer.has_more_to_come, hub.on_wait = self._has_more_to_come, program.check_limits

    def set_up(self) -> Sample:
        """A program of ortdiff's own rests once it has imported ORT."""
        if self._imported is None and not self.program.target.command:
            assert isinstance(self.pacer, LoopPacer)
            self.pacer.wait_until_held(0)
            self._imported = self.read(cleans_up=True, even_unused=True)
        self.program.on_watch = self._go_inside_if_begun
        return self._imported or {Signal.RSS: 0, **({Signal.HEAP: 0} if self.is_inside else {})}

    def _go_inside_if_begun(self) -> None:
        if self.is_inside:
            return
        if not self.pacer.has_begun():
            self._check_for_a_server()
            return
        self.is_inside = True
        self._first = self.read(cleans_up=not self._plan.as_in_production)
        runtime, capabilities = facts_of(self.hub.peers, {}).runtime, set(_WITH_ANY_AGENT)
        if Signal.HEAP in self._first:
            capabilities |= {Capability.TRIM} | (set() if runtime in _UNCOLLECTED else {Capability.COLLECT})
        in_python = any(peer.is_python and peer.iterations for peer in self.hub.peers)
        raise Restarted(Axis.ITERATION, self._extra | (IN_PYTHON if in_python else capabilities))

    def _check_for_a_server(self) -> None:
        since, before = self._resting
        if self.program.target.kind is Kind.SCRIPT and time.monotonic() > since + _SERVING_S:
            self._resting = time.monotonic(), activity_of(self.pids())
            if self._resting[1].is_idle_since(before) and any(map(listens, self.pids())):
                raise Halted(Stop.FAILURE, Failure(Verdict.TIMEOUT, _IS_A_SERVER, self.output or None))

    def _is_busy(self) -> bool:
        before = activity_of(self.pids())
        time.sleep(_IDLE_S)
        return not activity_of(self.pids()).is_idle_since(before)

    def _has_more_to_come(self) -> bool:
        if self.program.target.takes_steps:
            return True
        is_busy = self._is_busy()
        self._check_for_a_server()
        has_more = bool(self._course and self._course.has_more_to_come(is_busy))
        self.works_without_ort = is_busy and not has_more
        return has_more

    def advance(self, so_far: Recording, seconds_left: float) -> Checkpoint:
        if not self.is_inside:
            if self.hub.first and self._imported and not (so_far.at or self.hub.iterations):
                self.hub.first.resume(1)
            return self._outside.advance(so_far, seconds_left)
        plan, began, ran_s = self._plan, time.monotonic(), 0.0
        # An untouched run is cleaned up once, so that only what comes after its first step counts.
        cleans_up = not plan.as_in_production and (plan.role is not Role.UNTOUCHED or not so_far.at)
        sample, self._first = self._first, None
        try:
            while not sample or self.position <= so_far.length:
                resumed_at = time.monotonic()
                self.pacer.run(*self._next_segment(so_far, seconds_left - (resumed_at - began)), cleans_up)
                waited_s = time.monotonic() - resumed_at
                sample = self.read(cleans_up)
                ran_s += self._busy_s or waited_s - self._own_s
                self.pacer.note_progress()
        except Stalled:
            self._has_stalled = True
            raise Halted(Stop.ENDED) from None
        sample[Signal.STEP_NS] = max(1, round(1e9 * ran_s / (self.position - so_far.length)))
        if self._course:
            self._course.note_checkpoint(self.position)
        if cleans_up and plan.role is not Role.UNTOUCHED and not plan.is_traced:
            self._holders.look(
                self._readings.heaps, self.position, self._course.origin if self._course else 0
            )
        self.program.note_libraries(anew=not so_far.at)
        return Checkpoint(self.position, sample, self.pacer.may_end(plan.iterations or 0))

    @property
    def position(self) -> int:
        return self._counted if self.program.counts_lines or self._counts_requests else self._iterations

    @property
    def deadline(self) -> float:
        """For a request that follows a checkpoint, which may have been the last."""
        return max(self._plan.deadline, time.monotonic()) + LATE_S

    def _next_segment(self, so_far: Recording, seconds_left: float) -> tuple[int, float]:
        plan, limits, done = self._plan, self.program.limits, self.position
        if plan.as_in_production:
            steps, seconds = max(1, plan.earliest_end // _PRODUCTION_SEGMENTS), seconds_left
            steps = min(steps, plan.earliest_end - done) if done < plan.earliest_end else steps
        else:
            part = self._course.latest_part(so_far) if self._course else so_far
            steps, seconds = next_segment(
                part,
                plan.earliest_end,
                limits.max_memory_bytes,
                seconds_left,
                self._checkpoint_s,
                bool(self._holders.ledger) and not recycled_workers(so_far),  # whose heaps' totals are judged
            )
            self._costliest_s = max(self._checkpoint_s, 0.9 * self._costliest_s)
            if self.program.target.kind is Kind.SCRIPT and len(self.hub.peers) == 1:
                steps, seconds = spaced_for_cost(part, steps, seconds, self._costliest_s, seconds_left)
        steps = min(steps, max(1, plan.iterations - done)) if plan.iterations else steps
        if self.program.counts_lines or self._counts_requests:  # the agents hold at a number of Runs
            steps = round(steps * self._iterations / done) if done else self._iterations
            steps = max(steps, (self._iterations - self._iterations_at_count) if done <= so_far.length else 0)
        return max(1, steps), max(0, seconds)

    def read(
        self, cleans_up: bool, collect: bool = False, trim: bool = False, even_unused: bool = False
    ) -> Sample:
        """Empty if every agent that ticked has gone. They all stay held until the next segment."""
        began = time.monotonic()
        answers = self.hub.ask_all(self.deadline, Agent.checkpoint, cleans_up or collect, cleans_up or trim)
        if failure := provider_failure(answers, self.program):
            raise Halted(Stop.FAILURE, failure)
        users = [progress for peer, progress in answers.items() if peer.iterations]
        sample = self._readings.join(answers, self.pids()) if users or even_unused else {}
        self._busy_s = users[0].busy_s if len(users) == 1 else 0
        self._own_s = max((progress.checkpoint_s for progress in answers.values()), default=0)
        self._read_at, self.program.peak_bytes = time.monotonic(), 0
        self._checkpoint_s = self._read_at - began + self._own_s
        requests = sum(peer.seen.requests for peer in self.hub.peers if peer.iterations)
        self._counts_requests |= bool(requests and not self._iterations and not self.program.counts_lines)
        self._iterations, before = self.hub.iterations, self._counted
        self._counted = requests if self._counts_requests else self.pacer.counted()
        if self._counted > before:
            self._iterations_at_count = self._iterations
        if (models := sum(peer.seen.models for peer in answers)) != self._models:
            self._models, self.last_new_model_at = models, self._iterations
        return sample if sample.get(Signal.RSS) else {}

    def pids(self) -> list[int]:
        return self.program.pids()

    def wait_for_gpu(self) -> list[str]:
        devices = []
        for peer in (peer for peer in self.hub.live if self.is_inside and peer.is_python):
            with contextlib.suppress(Gone):
                devices += peer.call(self.deadline, PythonAgent.wait_for_gpu)
        return list(dict.fromkeys(devices))

    def should_stop(self, recording: Recording, rule: Callable[[Recording], Stop | None]) -> Stop | None:
        course = self._course if self.is_inside and not self._plan.as_in_production else None
        part = course.latest_part(recording) if course else recording
        if (stop := rule(part)) is not Stop.EVIDENCE or not self.is_inside:
            return stop
        command = self.program.target.command
        if self._main:  # a cross-check must get as far as the last phase
            phases = self._main.facts.script.phases if self._main.facts.script else ()
            if phases[1:] and recording.length < phases[-1].first + FEWEST_ITERATIONS:
                return None
            if recording.role in (Role.MAIN, Role.UNTOUCHED) or self._plan.is_traced:  # they have no verdict
                return stop
        elif course and not (
            (command and command.mentions("iterations")) or course.may_cut_short(part, self.position)
        ):
            return None
        self._look_closely(recording)
        recording = replace(recording, facts=self.facts)
        return rule(course.latest_part(recording) if course else recording)

    def _look_closely(self, recording: Recording) -> None:
        grows = is_growing(recording, self.program.limits)
        self._holders.look_closely(recording.length, self.deadline, grows, lambda: self.read(cleans_up=True))

    def close(self) -> None:
        self._holders.close()

    def after_stop(self, recording: Recording) -> Recording:
        """The samples are all in, so nothing here can disturb them."""
        if not self.is_inside or self._plan.as_in_production:
            return recording
        try:
            if self._course:
                self._course.note_stop()
            if recording.role is Role.UNTOUCHED:
                for mark, collect in ((Mark.TRIMMED, False), (Mark.COLLECTED, True)):
                    if sample := self.read(cleans_up=False, collect=collect, trim=True):
                        recording.marks[mark] = sample
            else:
                self._look_inside(recording)
        except Halted as halted:
            if halted.stop is Stop.FAILURE and self.program.target.takes_steps:
                return replace(recording, failure=halted.failure)
        return recording

    def _look_inside(self, recording: Recording) -> None:
        self._look_closely(recording)
        if self.hub.first and self.program.target.takes_steps and self._main is None:
            self.program.deadline = self.deadline
            with contextlib.suppress(Gone):
                recording.marks[Mark.TORN_DOWN] = self.tear_down()

    def go_to(self, position: int) -> None:
        """Without recording it, and for at most half of the time limit."""
        self.is_inside, until = True, time.monotonic() + self.program.limits.timeout_s / 2
        while self.position < position and (seconds := until - time.monotonic()) > 0:
            self.pacer.run(position - self.position, seconds, False)
            self.read(cleans_up=False)

    def tear_down(self) -> Sample:
        """Of a scenario."""
        assert self.hub.first
        self.hub.first.call(self.deadline, PythonAgent.tear_down)
        self.pacer.run(1, 0, False)
        return self.read(cleans_up=True)

    def after_halt(self, recording: Recording) -> Recording:
        program, stop = self.program, recording.stopped_by
        if failure := provider_failure(self.hub.peers, program):  # which may be why it failed
            return replace(recording, stopped_by=Stop.FAILURE, failure=failure)
        if not self.is_inside:
            has_loaded_ort = any(peer.seen.version for peer in self.hub.peers) and not program.is_server
            if has_loaded_ort and recording.axis is Axis.SECOND and recording.length < _LONG_S:
                nothing = Recording(role=recording.role, capabilities=IN_PYTHON, marks=recording.marks)
                self.is_inside = True
                return replace(nothing, stopped_by=stop, failure=recording.failure)
            return self._outside.after_halt(recording)
        rise = program.peak_bytes - (recording.values(Signal.RSS) or [0])[-1]
        if time.monotonic() > self._read_at + _LONG_S and not program.target.takes_steps:
            self.works_without_ort |= self.position < FEWEST_ITERATIONS or rise > _GROWTH_WITHOUT_ORT_BYTES
        if stop is Stop.ENDED:
            _keep_while_all_work(recording)
        if stop is not Stop.TIME or program.is_server:
            return recording
        if failure := program.failure_to_count():
            return replace(recording, stopped_by=Stop.FAILURE, failure=failure)
        reason = f"A step after iteration {recording.length:,} had not ended when time ran out"
        hang = Failure(Verdict.TIMEOUT, f"{reason}; it hangs, or raise --timeout.")
        return replace(recording, failure=hang) if recording.at and self.pacer.has_hung() else recording

    @property
    def facts(self) -> Facts:
        program, hub = self.program, self.hub
        facts = facts_of(hub.peers, self._readings.heaps) if self.is_inside else self._outside.facts
        is_root = not program.target.command or program.child.tree.status()  # whose failure is the cell's
        lost = lost_workers(hub, self._has_probe, hub.first if is_root else None)
        crashes = max(program.lines.crashes, sum(status < 0 for status in lost))
        facts = replace(facts, crashes=crashes, missed_python=program.missed_python)
        if lost and not facts.thread_error:
            death = Failure(Verdict.ERROR, f"A worker {describe_exit(max(lost))}.", self.output or None)
            facts = replace(facts, thread_error=death if max(lost) > 0 else None)
        if not self.is_inside:
            return replace(facts, served_no_run=program.is_server and any(p.seen.version for p in hub.peers))
        is_finite = bool(self._main and self._main.stopped_by is Stop.ENDED)
        unread = (peer for peer in hub.peers if peer.is_gone and self._readings.times_read[peer] < 2)
        facts = replace(
            facts,
            containers=self._holders.containers,
            ledger=self._holders.ledger,
            kept_across_phases=self._holders.kept_across_phases,
            counts_requests=self._counts_requests,
            script=self._course.facts(facts, is_finite) if self._course else None,
            has_stalled=self._has_stalled,
            served_no_run=self._has_stalled and program.is_server,
            unread_iterations=sum(peer.iterations for peer in unread),
        )
        if not program.target.command:
            return replace(facts, ort_version=None, runtime=None)
        return replace(
            facts, announced_fallback=program.lines.fell_back, counts_runs=not program.counts_lines
        )

    @property
    def output(self) -> str:
        return own_output(self.program.child)


def _keep_while_all_work(recording: Recording) -> None:
    """Workers start and end one by one, and each brings its memory or takes it away."""
    lives = [each.at for name, each in recording.series.items() if name.startswith(ITERATIONS_OF)]
    first, last = (
        max((at[0] for at in lives), default=0),
        min((at[-1] for at in lives), default=recording.length),
    )
    if last - first < recording.length / 2:
        return
    while recording.length > last:
        recording.remove(-1)
    while recording.at and recording.at[0] < first:
        recording.remove(0)
