"""The source for commands and servers."""

import contextlib
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from ortdiff.builds.environments.cache import Environment
from ortdiff.compare.allocations import growing_mappings
from ortdiff.locks import held
from ortdiff.measure.recorder import record
from ortdiff.measure.sources.base import UNTRACEABLE, Halted, Process, RunPlan
from ortdiff.measure.sources.cell_source import CellSource
from ortdiff.measure.sources.command.libraries import allocator_among, with_libraries
from ortdiff.measure.sources.command.output import OutputWatcher
from ortdiff.measure.sources.command.process import CommandProcess, OutsideProcess
from ortdiff.measure.sources.command.server import Load, ServerProcess
from ortdiff.measure.sources.command.workspace import Workspace, free_port
from ortdiff.measure.sources.endings import unexpected_end
from ortdiff.measure.sources.sanitizer import lost_in, sanitizer_log
from ortdiff.model.advice import Explanation
from ortdiff.model.cell import Cell
from ortdiff.model.finding import Finding
from ortdiff.model.measurement import Checks, Device, Loss
from ortdiff.model.recording import Axis, Capability, Recording, Role, Stop
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.plan.cells import CellSpec
from ortdiff.settings.effect import Observed
from ortdiff.system.processes.supervisor import Child, OnOutput, Supervisor
from ortdiff.system.sampler import mappings_of


class CommandSource(CellSource):
    def __init__(
        self,
        supervisor: Supervisor,
        environment: Environment,
        spec: CellSpec,
        device: Device,
        workspace: Workspace,
    ) -> None:
        super().__init__(supervisor, environment, spec, device)
        assert spec.target.command
        command = self._command = spec.target.command
        self.axis = Axis.ITERATION if command.count else Axis.ROUND if command.load else Axis.SECOND
        # A server rests between rounds of load.
        self.capabilities = frozenset([Capability.RUN_AGAIN, *([Capability.PAUSE] if command.load else [])])
        self._workspace = workspace
        self._latest: OutsideProcess | None = None

    def _spawn(self, words: Sequence[str], port: int, on_output: OnOutput) -> AbstractContextManager[Child]:
        workspace = self._workspace
        return self.supervisor.start(
            workspace.fill(words, port=port), workspace.variables, (), workspace.folder, on_output
        )

    @contextlib.contextmanager
    def start(self, plan: RunPlan) -> Iterator[Process]:
        command, port = self._command, free_port()
        ready = self._workspace.fill([command.ready], port=port)[0] if command.ready else None
        url = ready if ready and re.match("https?://", ready) else None
        lines = OutputWatcher(None if command.load else command.count, None if url else ready)
        with contextlib.ExitStack() as stack:
            # Servers with a fixed port take turns, or the load would reach another build's server.
            if command.load and not command.mentions("port"):
                stack.enter_context(held("server.lock", self.supervisor.check))
            child = stack.enter_context(self._spawn(command.words, port, lines.feed))
            if command.load:
                load = Load(partial(self._spawn, command.load, port), command.count, url)
                self._latest = ServerProcess(child, lines, self.limits, plan.deadline, load)
            else:
                self._latest = CommandProcess(child, lines, self.limits, plan.deadline, bool(command.count))
            yield self._latest
        self.observed = Observed(allocator_among(self._latest.libraries))

    def check_after(self, checks: Checks, so_far: Finding) -> Checks:
        assert self._latest
        build = Path(self.environment.contents.library).resolve().parent
        return with_libraries(checks, self._latest.libraries, self.spec, build, self._workspace.folder)

    def lost_at_exit(self, iterations: int) -> Loss:
        with sanitizer_log() as log:
            child, status = self._run_to_its_end(iterations, log.variables)
            text = log.take()
            if "ASan runtime does not come first" in text + child.output:  # it was built with a sanitizer
                del log.variables["LD_PRELOAD"]
                child, status = self._run_to_its_end(iterations, log.variables)
                text = log.take()
        if status is None:
            reason = f"{iterations} iterations under LeakSanitizer did not end in time; raise --timeout."
            raise Halted(Stop.FAILURE, Failure(Verdict.TIMEOUT, reason))
        if status != 0:
            raise unexpected_end(child)
        return Loss(iterations, *lost_in(text))

    def _run_to_its_end(self, iterations: int, variables: dict[str, str]) -> tuple[Child, int | None]:
        workspace = self._workspace
        words = workspace.fill(self._command.words, iterations=iterations, port=free_port())
        with self.supervisor.start(words, workspace.variables | variables, (), workspace.folder) as child:
            return child, child.wait(self.limits.timeout_s)

    def explain(self, cell: Cell) -> Explanation:
        """From outside, all that can be had is which mappings grow over the middle half of a run."""
        marks: list[tuple[float, Counter[str]]] = []

        def should_stop(recording: Recording) -> Stop | None:
            if self._latest and recording.length >= cell.length * (0.25, 0.75)[len(marks)]:
                marks.append((recording.length, mappings_of(self._latest.pids())))
            return Stop.EVIDENCE if len(marks) == 2 else None

        record(self, RunPlan(Role.MAIN, time.monotonic() + self.limits.timeout_s, should_stop))
        return Explanation(
            cell=cell.id, mappings=growing_mappings(*marks) if len(marks) == 2 else {}, gap=UNTRACEABLE
        )
