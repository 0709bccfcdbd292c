"""One recorded run of a script."""

import contextlib
import os
import re
import sys
import time
from collections.abc import Callable
from statistics import median

from msgspec.structs import replace

from ortdiff.agents.protocol import Agent, ScriptState
from ortdiff.measure.sources.base import Halted, RunPlan
from ortdiff.measure.sources.command.load import listens
from ortdiff.measure.sources.inspection import LostBlocks
from ortdiff.measure.sources.script.outline import Outline
from ortdiff.measure.sources.script.phases import FEWEST_ITERATIONS, phases_of
from ortdiff.measure.sources.worker.process import WorkerProcess
from ortdiff.measure.sources.worker.worker import Worker
from ortdiff.model.facts import Facts, ScriptFacts
from ortdiff.model.recording import Recording, Role, Series, Stop
from ortdiff.model.signals import METERS, Sample, Signal
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.system.sampler import activity_of, mappings_of
from ortdiff.units import KIB
from ortdiff.verdict.stop import MIN_TIME_SHARE

_SCAN_PERIOD_S = 0.5  # many scripts end within seconds
_HURRIED_COST_FACTOR = 2  # while the heap falls, only lost blocks can show a leak
_FALL_BYTES = 256 * KIB
_SET_UP_ITERATIONS = 4  # a new site among the first few starts no phase worth the name
_SILENCE_S, _SERVING_S = 1.5, 4.0  # without a call of ORT, before a look at its children, and at its ports
_COSTLY_S, _FASTEST_GROWTH = 0.05, 3
_ANSWER_S = 10
_NO_RUN = "The script made no Run in the time; raise --timeout, or give a server after --, with --load."
_ARGPARSE = re.compile(r"^\S+: error: (.+)", re.MULTILINE)


class ScriptProcess(WorkerProcess):
    def __init__(self, worker: Worker, plan: RunPlan, outline: Outline, main: Recording | None) -> None:
        """`main` is the run that this one is a cross-check of."""
        super().__init__(worker, plan)
        self.state: ScriptState | None = None
        self.has_workers = False  # that run ORT, in processes of their own
        self._outline = outline
        phases = main.facts.script.phases if main and main.facts.script else ()
        self._least_length = phases[-1].first + FEWEST_ITERATIONS if len(phases) > 1 else 0
        self._is_finite = bool(main and main.stopped_by is Stop.ENDED)
        self._lost = LostBlocks(_SCAN_PERIOD_S, may_stop=True)
        self._origin = 0
        self._next_outlook = self._costliest_s = 0.0
        self._is_cut_short = False
        self._silence = (_SILENCE_S, activity_of([]))  # when to look next, and what was seen last

    def set_up(self) -> Sample:
        imported = super().set_up()
        self._connection.on_wait = self._while_silent
        return imported

    def _while_silent(self, seconds: float) -> None:
        due_s, before = self._silence
        if seconds < due_s:
            return
        pids = self.pids()
        children = [pid for pid in pids if pid != self._connection.pid]
        if (
            self._plan.role is Role.MAIN
            and sys.platform == "linux"
            and any("onnxruntime" in path for path in mappings_of(children))
        ):
            self.has_workers = not activity_of(children).is_idle_since(before)
        self._silence = seconds + _SILENCE_S, (activity := activity_of(pids))
        if self.has_workers:
            raise Halted(Stop.FAILURE, Failure(Verdict.ERROR, "The script runs ORT in other processes."))
        if seconds > _SERVING_S and activity.is_idle_since(before) and any(map(listens, pids)):
            reason = "The script waits for requests; give it as a command after --, with --load to send some."
            raise Halted(Stop.FAILURE, Failure(Verdict.TIMEOUT, reason, self.output or None))

    def _note_progress(self, so_far: Recording, sample: Sample) -> None:
        self._silence = _SILENCE_S, self._silence[1]
        if (origin := self._connection.seen.newest_site_at - 1) > max(self._origin, _SET_UP_ITERATIONS):
            self._origin = origin
            self._containers.restart(origin)
        if max(so_far.second_half(Signal.HEAP), default=0) > sample.get(Signal.HEAP, 0) + _FALL_BYTES:
            self._lost.cost_factor = _HURRIED_COST_FACTOR

    def _latest_part(self, recording: Recording) -> Recording:
        return recording.between(self._origin + 1, recording.length) if self._origin else recording

    def _next_segment(self, so_far: Recording, seconds_left: float) -> tuple[int, float]:
        part = self._latest_part(so_far)
        steps, seconds = super()._next_segment(part, seconds_left)
        self._costliest_s = max(self._checkpoint_s, 0.9 * self._costliest_s)
        if self._costliest_s > _COSTLY_S and part.at:  # as with much queued work; its end would never come
            seconds = max(seconds, min(self._costliest_s, seconds_left))
            step_s = min(part.second_half(Signal.STEP_NS)) / 1e9
            steps = max(steps, min(round(self._costliest_s / step_s), _FASTEST_GROWTH * round(part.length)))
        length = self._plan.iterations
        return max(1, min(steps, length - round(so_far.length))) if length else steps, seconds

    def should_stop(self, recording: Recording, rule: Callable[[Recording], Stop | None]) -> Stop | None:
        if self._plan.as_in_production:
            return rule(recording)
        part = self._latest_part(recording)
        if (stop := rule(part)) is not Stop.EVIDENCE:
            return stop
        if self._plan.role is not Role.MAIN:
            return stop if recording.length >= self._least_length else None
        return stop if self._may_cut_short(part) else None

    def _may_cut_short(self, part: Recording) -> bool:
        """A script that would end in time goes on to its end, as its next phase may be the one to leak."""
        if part.seconds[-1] < self._next_outlook:
            return False
        self._next_outlook = part.seconds[-1] * 1.25
        frames, outline = self._ask_for_state().frames, self._outline
        has_more, share = outline.has_more_after(frames), outline.share_done(frames, part.length)
        if outline.is_endless(frames):
            return True
        has_min_time = part.seconds[-1] >= MIN_TIME_SHARE * self._limits.timeout_s
        if share is None or (has_more and not has_min_time):  # the first steps are far slower than the rest
            return has_min_time and not has_more
        steps_s = part.length * median(part.second_half(Signal.STEP_NS)) / 1e9
        return steps_s * (1 / share - 1) > self._plan.deadline - time.monotonic()

    def _ask_for_state(self) -> ScriptState:
        self.state = self._connection.call(time.monotonic() + _ANSWER_S, Agent.script_state)
        return self.state

    def after_stop(self, recording: Recording) -> Recording:
        self._is_cut_short = True
        with contextlib.suppress(Halted):
            self._ask_for_state()
        return super().after_stop(replace(recording, facts=self.facts))

    def after_halt(self, recording: Recording) -> Recording:
        self._connection.on_wait = lambda seconds: None
        failure = recording.failure
        # Otherwise it is dead, or still busy with the request before.
        if recording.stopped_by is Stop.ENDED or (
            failure and failure.verdict is Verdict.ERROR and not self.has_workers
        ):
            with contextlib.suppress(Halted):
                self._ask_for_state()
        if recording.stopped_by is Stop.ENDED and self._lost.cost_factor == _HURRIED_COST_FACTOR:
            self._scan_at_the_end(recording)
        if recording.stopped_by is Stop.TIME and not recording.at:
            return replace(recording, failure=Failure(Verdict.TIMEOUT, _NO_RUN, self.output or None))
        if failure and "raised SystemExit" in failure.reason:
            recording = replace(recording, failure=self._in_its_own_words(failure))
        return super().after_halt(replace(recording, facts=self.facts))

    def _scan_at_the_end(self, recording: Recording) -> None:
        """Whatever was queued has drained by now. The point lies just past the last checkpoint."""
        pid, seen = self._connection.pid, self._connection.seen
        if not (
            pid
            and self.state
            and self.state.sites
            and seen.allocator == "glibc"
            and self._plan.role is Role.MAIN
        ):
            return
        position = max(site.last for site in self.state.sites)
        sample: Sample = {Signal.HEAP: -1, Signal.RSS: recording.values(Signal.RSS)[-1]}
        lost = self._lost.sample([pid], sample, 0, at_once=True).get(Signal.LOST)
        if lost is not None and position > recording.length:
            series = recording.series.setdefault(Signal.LOST, Series(METERS[Signal.LOST]))
            series.at.append(position)
            series.values.append(lost)

    def _in_its_own_words(self, failure: Failure) -> Failure:
        time.sleep(0.1)  # for its output, which comes by another pipe
        output, status = self.output, failure.reason.partition("SystemExit")[2].strip(":. ")
        if found := _ARGPARSE.search(output):
            reason = f"The script refused its arguments: {found[1].strip()}; give them after --."
        elif status.isdecimal():
            said = "".join(f": {line.strip().removesuffix('.')}" for line in output.strip().splitlines()[-1:])
            reason = f"The script exited with status {status}{said}."
        else:
            reason = f"The script exited: {status}."
        return replace(failure, reason=reason, traceback=output or None)

    @property
    def facts(self) -> Facts:
        facts, target = super().facts, self._worker.spec.target
        script = ScriptFacts(name=os.path.basename(target.original or target.path), is_finite=self._is_finite)
        if (state := self.state) is None:
            return replace(facts, script=script)
        script = replace(script, phases=phases_of(state.sites), lacks_input=state.lacks_input)
        if (self._is_cut_short or state.lacks_input) and state.frames:
            has_more = self._outline.has_more_after(state.frames)
            script = replace(script, stopped_at=state.frames[-1].line, has_more=has_more)
        if (facts.runs or 0) < FEWEST_ITERATIONS and not script.phases and any(state.first_bytes):
            session, run, outputs = [*state.first_bytes, 0, 0][:3]
            script = replace(
                script, session_bytes=session, arena_bytes=max(0, run - outputs), output_bytes=outputs
            )
        return replace(facts, script=script)
