"""The source for commands and servers."""

import contextlib
import os
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ortdiff.builds.environments.cache import Environment
from ortdiff.builds.probe import provide_probe
from ortdiff.compare.allocations import growing_mappings
from ortdiff.locks import held
from ortdiff.measure.recorder import record
from ortdiff.measure.sources.base import UNTRACEABLE, Halted, Process, RunPlan
from ortdiff.measure.sources.cell_source import CellSource
from ortdiff.measure.sources.command.agents.hub import Hub
from ortdiff.measure.sources.command.agents.pacing import LoadPacer, LoopPacer
from ortdiff.measure.sources.command.agents.process import ProbedProcess
from ortdiff.measure.sources.command.agents.tracing import Tracer
from ortdiff.measure.sources.command.agents.variables import with_agents, with_small_heaps
from ortdiff.measure.sources.command.exit_check import lost_by
from ortdiff.measure.sources.command.libraries import allocator_among, with_libraries
from ortdiff.measure.sources.command.load import Load, Rounds
from ortdiff.measure.sources.command.output import OutputWatcher
from ortdiff.measure.sources.command.outside import CommandProcess, ServerProcess
from ortdiff.measure.sources.command.program import Program
from ortdiff.measure.sources.command.workspace import Workspace, free_port
from ortdiff.measure.starter import Starter
from ortdiff.model.advice import Explanation
from ortdiff.model.cell import Cell
from ortdiff.model.facts import Facts, Unprobed
from ortdiff.model.finding import Finding, Memory
from ortdiff.model.measurement import Checks, Device, Library, Loss
from ortdiff.model.recording import Axis, Capability, Recording, Role, Stop
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.plan.cells import CellSpec
from ortdiff.providers.table import CUDA
from ortdiff.settings.apply import MALLOC_CHANGES, variables_of
from ortdiff.settings.effect import Observed
from ortdiff.settings.table import setting_named
from ortdiff.system.platforms.interface import Launch
from ortdiff.system.sampler import mappings_of

OFF_SWITCH = "ORTDIFF_NO_PROBE"
_FEWEST_ITERATIONS = 5  # with fewer, a program that ran for long is better judged by the second
_LONG_RUN_S = 5
_UNTRACED_HEAPS = {
    Memory.JAVASCRIPT_HEAP: "It is in the JavaScript heap; v8.writeHeapSnapshot() shows what holds it.",
    Memory.JAVA_HEAP: "It is in the Java heap; 'jcmd PID GC.class_histogram' shows which objects pile up.",
}


class CommandSource(CellSource):
    def __init__(
        self,
        starter: Starter,
        environment: Environment,
        spec: CellSpec,
        device: Device,
        workspace: Workspace,
    ) -> None:
        super().__init__(starter, environment, spec, device)
        assert spec.target.command
        command = self._command = spec.target.command
        # These hold until an agent has seen the command use ORT. A server rests between rounds of load.
        self.axis = Axis.ITERATION if command.count else Axis.ROUND if command.load else Axis.SECOND
        abilities = {
            Capability.RUN_AGAIN: True,
            Capability.PAUSE: command.load,
            Capability.SET_MALLOC: sys.platform == "linux"
            and not {"LD_PRELOAD", "MALLOC_MMAP_THRESHOLD_"} & workspace.variables.keys(),
        }
        self.capabilities = frozenset(name for name, is_able in abilities.items() if is_able)
        self._workspace = workspace
        self._without_agents = Unprobed.TURNED_OFF if os.environ.get(OFF_SWITCH) else None
        if sys.platform != "linux":
            self._without_agents = Unprobed.PLATFORM
        self._traces = False
        self._latest: tuple[Program, Process] | None = None
        self._main: tuple[Program, Facts] | None = None

    def _launch(self, words: Sequence[str], variables: dict[str, str], port: int) -> Launch:
        return Launch(self._workspace.fill(words, port=port), variables, self._workspace.folder)

    @contextlib.contextmanager
    def start(self, plan: RunPlan) -> Iterator[Process]:
        command, port, plain = self._command, free_port(), self._workspace.variables
        ready = self._workspace.fill([command.ready], port=port)[0] if command.ready else None
        url = ready if ready and re.match("https?://", ready) else None
        lines = OutputWatcher(None if command.load else command.count, None if url else ready)
        variables = plain | variables_of(MALLOC_CHANGES.get(plan.role, {}))
        with contextlib.ExitStack() as stack:
            # Servers with a fixed port take turns, or the load would reach another build's server.
            if command.load and not command.mentions("port"):
                stack.enter_context(held("server.lock", self.supervisor.check))
            hub, why = None, self._without_agents
            if why is None:
                hub = stack.enter_context(contextlib.closing(Hub()))
                probe = provide_probe(self.supervisor, self._traces)
                library, why = (probe, Unprobed.NO_RUN_SEEN) if isinstance(probe, Path) else (None, probe)
                version = self.environment.contents.version
                variables = with_agents(variables, self.spec, version, plan, hub.name, library)
            if "ORTDIFF_PROBE" not in variables and not plan.as_in_production:
                variables = with_small_heaps(variables)
            start = stack.enter_context(
                self.starter.start(self._launch(command.words, variables, port), lines.feed)
            )
            program, rounds = Program(start.child, command, lines, self.limits, plan.deadline), None
            if hub:
                start.release = hub.release
            if command.load:
                launch = self._launch(command.load, plain | start.variables, port)
                load = Load(partial(self.supervisor.launch, launch), command.count, url)
                rounds = stack.enter_context(contextlib.closing(Rounds(program, load)))
            process = self._process(program, rounds, hub, why, plan)
            self._latest = program, process
            yield process
            start.may_finish = not command.load and time.monotonic() < plan.deadline
        if plan.role is Role.MAIN:
            self._main, self.observed = (program, process.facts), _observed(program, process)

    def _process(
        self, program: Program, rounds: Rounds | None, hub: Hub | None, why: Unprobed, plan: RunPlan
    ) -> Process:
        is_counted = self._command.count or self._command.mentions("iterations")
        most_s = self.limits.stall_s if self.limits.iterations and not is_counted else None
        outside = ServerProcess(program, why, rounds) if rounds else CommandProcess(program, why, most_s)
        if hub is None:
            return outside
        hub.tree, provider = program.pids, self.spec.provider
        pacer = LoadPacer(program, hub, rounds) if rounds else LoopPacer(program, hub)
        extra = {Capability.SET_GPU_ARENA} if CUDA in (provider.ort_name, *provider.then) else set()
        return ProbedProcess(program, outside, hub, pacer, plan, extra)

    def record_main(self, record: Callable[[bool], Recording]) -> Recording:
        main = record(False)
        return record(True) if self._falls_back_after(main) else main

    def _falls_back_after(self, main: Recording) -> bool:
        """An agent must never be why a program fails, nor hide what it does between rare calls of ORT."""
        assert self._latest
        program, process = self._latest
        if not isinstance(process, ProbedProcess):
            return False
        iterations, run_s = process.hub.iterations, time.monotonic() - program.began
        is_brief = main.stopped_by is Stop.ENDED and iterations < _FEWEST_ITERATIONS and run_s > _LONG_RUN_S
        has_failed = main.failure and main.failure.verdict is not Verdict.UNAVAILABLE
        if not process.is_inside:
            self._without_agents = main.facts.unprobed  # so that its cross-checks are on the same axis
            has_failed = has_failed and main.failure and main.failure.verdict is not Verdict.TIMEOUT
        # Without an agent there would be no settings, which may be what made it fail.
        if not all(setting_named(name).is_set_from_outside for name in self.spec.settings):
            return False
        if process.is_inside and (process.works_without_ort or is_brief) and not program.is_server:
            self._without_agents = Unprobed.FEW_RUNS
        elif has_failed and main.stopped_by is Stop.FAILURE:
            self._without_agents = Unprobed.FAILED_WITH_IT
        else:
            return False
        return True

    def measure_like(self, main: Recording) -> None:
        self._without_agents = main.facts.unprobed

    def check_after(self, checks: Checks, so_far: Finding) -> Checks:
        assert self._main
        (program, facts), provider = self._main, self.spec.provider
        build = Path(self.environment.contents.library).resolve().parent
        checks = with_libraries(checks, program.libraries, self.spec, build, self._workspace.folder)
        if (
            facts.unprobed
            and so_far.was_judged
            and (":" in provider.name or (provider.options and not provider.device_option))
        ):
            reason = (
                f"The options of {provider.name} cannot be set in a command that is measured from outside."
            )
            return replace(checks, failure=Failure(Verdict.UNAVAILABLE, reason))
        wanted, found = (_release(text) for text in (self.spec.recipe.version, facts.ort_version or ""))
        if wanted and found and wanted != found and checks.library is Library.BINDING:
            return replace(checks, library=Library.OTHER, library_name=f"libonnxruntime {facts.ort_version}")
        return checks

    def lost_at_exit(self, iterations: int) -> Loss:
        words = self._workspace.fill(self._command.words, iterations=iterations, port=free_port())
        return Loss(iterations, *lost_by(self.starter, self._workspace, words, self.limits.timeout_s))

    def explain(self, cell: Cell) -> Explanation:
        main, deadline = cell.recordings[0], time.monotonic() + self.limits.timeout_s
        self.measure_like(main)
        if main.facts.unprobed:
            return self._growing_mappings(cell, deadline)
        if cell.memory in _UNTRACED_HEAPS:
            return Explanation(cell=cell.id, gap=_UNTRACED_HEAPS[cell.memory])
        self._traces = "LD_PRELOAD" not in self._workspace.variables  # it calls glibc's malloc by name
        with tempfile.TemporaryDirectory(prefix="ortdiff-") as folder:
            tracer = Tracer(cell, Path(folder), self.supervisor, self._command.language)

            def should_stop(recording: Recording) -> Stop | None:
                process = self._latest and self._latest[1]
                is_done = (
                    isinstance(process, ProbedProcess)
                    and process.is_inside
                    and tracer.step(process.hub, recording)
                )
                return Stop.EVIDENCE if is_done else None

            role = Role.ARENA_OFF if cell.memory is Memory.ARENA else Role.MAIN
            recording = record(self, RunPlan(role, deadline + 2 * self.limits.timeout_s, should_stop))
        if recording.stopped_by is not Stop.EVIDENCE:
            raise Halted(recording.stopped_by or Stop.FAILURE, recording.failure)
        return tracer.explanation()

    def _growing_mappings(self, cell: Cell, deadline: float) -> Explanation:
        """From outside, all that can be had is which mappings grow over the middle half of a run."""
        marks: list[tuple[float, Counter[str]]] = []

        def should_stop(recording: Recording) -> Stop | None:
            if self._latest and recording.length >= cell.length * (0.25, 0.75)[len(marks)]:
                marks.append((recording.length, mappings_of(self._latest[0].pids())))
            return Stop.EVIDENCE if len(marks) == 2 else None

        record(self, RunPlan(Role.MAIN, deadline, should_stop))
        return Explanation(
            cell=cell.id, mappings=growing_mappings(*marks) if len(marks) == 2 else {}, gap=UNTRACEABLE
        )


def _release(version: str) -> tuple[str, ...]:
    """Only the major and the minor: a package's patch release may ship the library of the one before."""
    found = re.match(r"(\d+)\.(\d+)", version)
    return found.groups() if found else ()


def _observed(program: Program, process: Process) -> Observed:
    allocator = allocator_among(program.libraries)
    if not (isinstance(process, ProbedProcess) and process.is_inside):
        return Observed(allocator, had_agent=False)
    seen = [peer.seen for peer in process.hub.peers]
    overridden = tuple({name for each in seen for name in each.overridden})
    return Observed(
        allocator, process.facts.sessions or 0, overridden, any(each.lacked_arena for each in seen)
    )
