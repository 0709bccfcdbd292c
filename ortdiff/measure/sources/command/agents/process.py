"""One recorded run of a command. It is sampled from outside until an agent in it has seen it use ORT."""

import contextlib
import time

from msgspec.structs import replace

from ortdiff.agents.excerpts import beginning
from ortdiff.agents.protocol import Attached, Inspected
from ortdiff.measure.schedule import next_segment
from ortdiff.measure.sources.base import Checkpoint, Halted, Process, Restarted, RunPlan
from ortdiff.measure.sources.command.agents.hub import Gone, Hub, Peer
from ortdiff.measure.sources.command.agents.pacing import LATE_S, Pacer, Stalled
from ortdiff.measure.sources.command.agents.readings import Readings, facts_of
from ortdiff.measure.sources.command.program import Program
from ortdiff.measure.sources.endings import own_output
from ortdiff.measure.sources.inspection import GrowingContainers, LostBlocks, joined
from ortdiff.model.facts import Facts
from ortdiff.model.recording import Axis, Capability, Mark, Recording, Role, Stop
from ortdiff.model.signals import ITERATIONS_OF, Sample, Signal
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.system.sampler import activity_of
from ortdiff.verdict.cross_checks.choose import is_growing

_SCAN_PERIOD_S = 0.5  # only lost blocks tell a native leak from a cache, so they are looked for early
_PRODUCTION_SEGMENTS = 8
_IDLE_S = 1.0
_UNCOLLECTED = ("go", "dotnet")
_WITH_ANY_AGENT = frozenset(
    [Capability.PAUSE, Capability.WATCH_SESSIONS, Capability.APPLY_SETTINGS, Capability.RUN_AGAIN]
)


class ProbedProcess(Process):
    def __init__(
        self,
        program: Program,
        outside: Process,
        hub: Hub,
        pacer: Pacer,
        plan: RunPlan,
        extra: set[Capability],
    ) -> None:
        """`extra` is what the source can do with an agent, beyond what any agent can."""
        self.hub = hub
        self.is_inside = self._has_stalled = False
        self.works_without_ort = False  # it stalled, and not because it has finished and rests
        self._program, self._outside, self._pacer, self._plan = program, outside, pacer, plan
        self._extra = extra
        self._readings, self._lost = Readings(), LostBlocks(_SCAN_PERIOD_S)
        self._containers: dict[Peer, GrowingContainers] = {}
        self._first: Sample | None = None
        self._began = self._checkpoint_s = self._own_s = 0.0
        self._iterations = self._counted = self._iterations_at_count = 0  # at the latest checkpoint
        program.on_watch = self._go_inside_if_begun

    def _go_inside_if_begun(self) -> None:
        if self.is_inside or not self._pacer.has_begun():
            return
        self.is_inside, self._began = True, time.monotonic()
        self._first = self._read(tidy=not self._plan.as_in_production)
        runtime, capabilities = self.facts.runtime, {*_WITH_ANY_AGENT, *self._extra}
        if Signal.HEAP in self._first:
            capabilities |= {Capability.TRIM} | (set() if runtime in _UNCOLLECTED else {Capability.COLLECT})
        capabilities |= {Capability.SEE_CONTAINERS} if runtime == "python" else set()
        raise Restarted(Axis.ITERATION, frozenset(capabilities))

    def set_up(self) -> Sample:
        return {Signal.RSS: 0, **({Signal.HEAP: 0} if self.is_inside else {})}

    def advance(self, so_far: Recording, seconds_left: float) -> Checkpoint:
        if not self.is_inside:
            return self._outside.advance(so_far, seconds_left)
        plan, began = self._plan, time.monotonic()
        tidy, ran_s = not plan.as_in_production and plan.role is not Role.UNTOUCHED, 0.0
        sample, self._first = self._first, None
        try:
            while not sample or self._position <= so_far.length:
                resumed_at = time.monotonic()
                self._pacer.run(*self._next_segment(so_far, seconds_left - (resumed_at - began)), tidy)
                ran_s += time.monotonic() - resumed_at
                sample = self._read(tidy)
                ran_s -= self._own_s
                self._pacer.note_progress()
        except Stalled:
            before = activity_of(self.pids())
            time.sleep(_IDLE_S)
            self._has_stalled, self.works_without_ort = (
                True,
                not activity_of(self.pids()).is_idle_since(before),
            )
            raise Halted(Stop.ENDED) from None
        sample[Signal.STEP_NS] = max(1, round(1e9 * ran_s / (self._position - so_far.length)))
        if tidy:
            sample |= self._look_for_holders(sample)
        self._program.note_libraries(anew=not so_far.at)
        return Checkpoint(self._position, sample, self._pacer.may_end(plan.iterations or 0))

    @property
    def _position(self) -> int:
        return self._counted if self._program.counts_lines else self._iterations

    @property
    def _deadline(self) -> float:
        return max(self._plan.deadline, time.monotonic()) + LATE_S

    def _next_segment(self, so_far: Recording, seconds_left: float) -> tuple[int, float]:
        plan, limits, done = self._plan, self._program.limits, self._position
        if plan.as_in_production:
            steps, seconds = max(1, (plan.iterations or 0) // _PRODUCTION_SEGMENTS), limits.timeout_s
        else:
            steps, seconds = next_segment(
                so_far, 1, limits.max_memory_bytes, seconds_left, self._checkpoint_s
            )
        steps = min(steps, max(1, plan.iterations - done)) if plan.iterations else steps
        if self._program.counts_lines:  # which the agents do not see
            steps = round(steps * self._iterations / done) if done else self._iterations
            steps = max(steps, (self._iterations - self._iterations_at_count) if done <= so_far.length else 0)
        return max(1, steps), max(0, seconds)

    def _read(self, tidy: bool, collect: bool = False, trim: bool = False) -> Sample:
        """Empty if every agent has gone. They all stay held until the next segment."""
        began = time.monotonic()
        answers = self.hub.ask_all(self._deadline, Attached.checkpoint, tidy or collect, tidy or trim)
        for peer, progress in answers.items():
            peer.iterations = progress.iterations
            self._check_providers(peer)
        sample = self._readings.join(answers, self.pids()) if any(p.iterations for p in answers) else {}
        self._own_s = max((progress.checkpoint_s for progress in answers.values()), default=0)
        self._checkpoint_s = time.monotonic() - began + self._own_s
        self._iterations, before, self._counted = self.hub.iterations, self._counted, self._pacer.counted()
        if self._counted > before:
            self._iterations_at_count = self._iterations
        return sample

    def _check_providers(self, peer: Peer) -> None:
        if error := peer.seen.provider_error:
            said = beginning(" ".join(error.split()), 400)
            reason = f"ORT refused the provider: {said.removesuffix('.')}."
        elif others := peer.seen.fell_back_to:
            reason = f"A session ran on {', '.join(others)}: ORT fell back to it."
        else:
            return
        raise Halted(Stop.FAILURE, Failure(Verdict.UNAVAILABLE, reason, self.output or None))

    def _look_for_holders(self, sample: Sample) -> Sample:
        live = self.hub.live
        pids = (
            list(self._readings.heaps) if all(peer.seen.allocator in ("glibc", None) for peer in live) else []
        )
        lost = self._lost.sample(pids, sample, time.monotonic() - self._began)
        for peer in (peer for peer in live if peer.is_python):
            heap = self._readings.heaps.get(peer.pid)
            own = lost | ({} if heap is None else {Signal.HEAP: heap})
            with contextlib.suppress(Gone):
                containers = self._containers.setdefault(peer, GrowingContainers(peer))
                containers.follow(self._position, own, self._deadline)
        return lost

    def pids(self) -> list[int]:
        return self._program.pids()

    def wait_for_gpu(self) -> list[str]:
        devices = []
        for peer in (peer for peer in self.hub.live if self.is_inside and peer.is_python):
            with contextlib.suppress(Gone):
                devices += peer.call(self._deadline, Inspected.wait_for_gpu)
        return list(dict.fromkeys(devices))

    def after_stop(self, recording: Recording) -> Recording:
        if not self.is_inside or self._plan.as_in_production:
            return recording
        if recording.role is Role.UNTOUCHED:
            for mark, collect in ((Mark.TRIMMED, False), (Mark.COLLECTED, True)):
                if sample := self._read(tidy=False, collect=collect, trim=True):
                    recording.marks[mark] = sample
        elif self._containers and is_growing(recording, self._program.limits):
            for containers in self._containers.values():
                with contextlib.suppress(Gone):
                    containers.count_at_end(recording, self._deadline)
        return recording

    def after_halt(self, recording: Recording) -> Recording:
        if not self.is_inside:
            return self._outside.after_halt(recording)
        if recording.stopped_by is Stop.ENDED:
            _keep_while_all_work(recording)
        if recording.stopped_by is Stop.TIME and (failure := self._program.failure_to_count()):
            return replace(recording, stopped_by=Stop.FAILURE, failure=failure)
        return recording

    @property
    def facts(self) -> Facts:
        crashes = self.hub.crashes + self._program.lines.crashes
        if not self.is_inside:
            has_ort = any(peer.seen.version for peer in self.hub.peers)
            return replace(
                self._outside.facts, crashes=crashes, served_no_run=has_ort and self._program.is_server
            )
        # A worker that was replaced holds nothing any more. Once all have ended, their last counts stand.
        live = [peer for peer in self._containers if not peer.is_gone] or self._containers
        found = (each for peer in live for each in self._containers[peer].found)
        return replace(
            facts_of(self.hub.peers, self._readings.heaps),
            containers=joined(found),
            served_no_run=self._has_stalled and self._program.is_server,
            crashes=crashes,
            announced_fallback=self._program.lines.fell_back,
            counts_runs=not self._program.counts_lines,
        )

    @property
    def output(self) -> str:
        return own_output(self._program.child)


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
