"""The source for scripts. One that gives too little evidence is run again, with its loops lengthened."""

import math
import time
from collections.abc import Callable, Iterator
from functools import cached_property

from msgspec.structs import replace

from ortdiff.agents.protocol import Repeat, Site
from ortdiff.measure.sources.base import RunPlan
from ortdiff.measure.sources.script.outline import Outline
from ortdiff.measure.sources.script.phases import FEWEST_ITERATIONS, groups_of, phase_of
from ortdiff.measure.sources.script.process import ScriptProcess
from ortdiff.measure.sources.worker.source import WorkerSource
from ortdiff.measure.sources.worker.worker import Worker
from ortdiff.model.facts import Repeated
from ortdiff.model.recording import Recording, Role, Stop
from ortdiff.model.signals import Signal
from ortdiff.system.processes.launch import NO_FAST_BINS
from ortdiff.units import MIB
from ortdiff.verdict.estimate.scales import FULL_RUN
from ortdiff.verdict.host import judge_host
from ortdiff.verdict.parts import part_of

_LONG_ITERATIONS, _LONG_S = 2500, 8.0  # a loop that reaches either, and has a verdict, is left as it is
_LENGTHENED_SHARE = 8 / 60  # of the time limit, for all its loops together
_LEAST_PASSES = 3  # so that what the first one fills has levelled off in the second half
_MOST_GROWTH_BYTES = 256 * MIB


class ScriptSource(WorkerSource):
    may_end_at_any_time = True
    has_workers = False  # then it is to be measured as a command
    _tunables = NO_FAST_BINS
    _main: Recording | None = None
    _latest: ScriptProcess

    @cached_property
    def _outline(self) -> Outline:
        return Outline(self.spec.target.path)

    def _process(self, worker: Worker, plan: RunPlan) -> ScriptProcess:
        process = ScriptProcess(worker, plan, self._outline, self._main)
        if plan.role is Role.MAIN:
            self._latest = process
        return process

    def record_main(self, record: Callable[[bool], Recording]) -> Recording:
        began, main = time.monotonic(), record(False)
        state, took_s = self._latest.state, time.monotonic() - began
        left_to_others = bool(state and state.used_processes and (main.facts.runs or 0) < FEWEST_ITERATIONS)
        self.has_workers = self._latest.has_workers or (left_to_others and not main.failure)
        is_free = not (self.limits.iterations or self.limits.duration_s or self.has_workers)
        if state and is_free and main.stopped_by is Stop.ENDED and took_s < self.limits.timeout_s / 2:
            main = self._lengthened(main, state.sites, record)
        self.measure_like(main)
        return main

    def _lengthened(
        self, main: Recording, sites: list[Site], record: Callable[[bool], Recording]
    ) -> Recording:
        """The run as it was, unless a longer one gets through all of its phases."""
        wanted = dict(self._repeats_for(main, sites))
        if not wanted:
            return main
        seconds = _LENGTHENED_SHARE * self.limits.timeout_s / len(wanted)
        self._main, self._repeats = main, [repeat._replace(seconds=seconds) for repeat in wanted]
        longer, written = record(False), main.facts.script
        state, script = self._latest.state, longer.facts.script
        assert written
        assert script
        reached = {phase.lines for phase in script.phases}
        if longer.failure or state is None or longer.length < 1.5 * main.length:
            return main
        if not all(phase.lines in reached for phase in written.phases):
            return main
        repeated = (
            Repeated(line=each.line, column=each.column, passes=passes, iterations_as_written=length)
            for (each, length), passes in zip(wanted.items(), state.passes, strict=True)
        )
        script = replace(written, phases=script.phases, repeated=tuple(repeated))
        return replace(longer, facts=replace(longer.facts, script=script))

    def _repeats_for(self, main: Recording, sites: list[Site]) -> Iterator[tuple[Repeat, int]]:
        """Each with the iterations that it makes as written."""
        groups = groups_of(sites) or [[site] for site in sites[-1:]]
        loops = [group for group in groups if max(site.calls for site in group) > 1]
        groups = loops or groups[-1:]
        stacks = [max(group, key=lambda site: (site.calls, site.is_run)) for group in groups]
        choices = [self._outline.repeatable(site.lines, site.main_lines) for site in stacks]
        chosen = set()
        for group, options in zip(groups, choices, strict=True):
            # The outermost loop of its own, or else the innermost that it shares with another phase.
            own = [each for each in options if sum(each in others for others in choices) == 1]
            statement, phase = next(iter(own or options[-1:]), None), phase_of(group)
            length = phase.last - phase.first + 1
            passes = self._passes_for(part_of(main, phase), length)
            if statement and statement not in chosen and passes:
                chosen.add(statement)
                least = min(passes, max(_LEAST_PASSES, math.ceil(2 * FEWEST_ITERATIONS / length)))
                yield Repeat(statement.lineno, statement.col_offset, least, passes, 0), length

    def _passes_for(self, part: Recording, length: int) -> int:
        """0 if it is long enough, or would take too much memory."""
        is_long = length >= _LONG_ITERATIONS or (part.seconds or [0])[-1] >= _LONG_S
        if is_long and judge_host(part, self.limits).verdict.is_evidence:
            return 0
        heap = part.values(Signal.HEAP) or part.values(Signal.RSS) or [0]
        growth = max(1, heap[-1] - heap[0])
        if _LEAST_PASSES * growth > self.limits.max_memory_bytes / 2:
            return 0
        return max(_LEAST_PASSES, min(math.ceil(1.1 * FULL_RUN / length), _MOST_GROWTH_BYTES // growth))

    def measure_like(self, main: Recording) -> None:
        self._main, repeated = main, main.facts.script.repeated if main.facts.script else ()
        self._repeats = [Repeat(each.line, each.column, each.passes, each.passes, 0) for each in repeated]
