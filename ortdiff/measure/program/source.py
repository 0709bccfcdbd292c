"""Starts the program of one cell, with its agents, as often as its verdict needs."""

import contextlib
import os
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ortdiff.builds.environments.cache import Environment
from ortdiff.builds.probe import provide_probe
from ortdiff.builds.providers.model import CPU
from ortdiff.builds.providers.table import CUDA, inapplicable_cross_checks
from ortdiff.builds.recipe import BuildError
from ortdiff.compare.allocations import growing_mappings
from ortdiff.measure.heaps import dumps
from ortdiff.measure.program.endings import OutputWatcher
from ortdiff.measure.program.engines import BUILD_S, EngineCache
from ortdiff.measure.program.hub import Gone, Hub
from ortdiff.measure.program.libraries import allocator_among, with_libraries
from ortdiff.measure.program.load import Load, Rounds
from ortdiff.measure.program.outside import CommandProcess, ServerProcess
from ortdiff.measure.program.pacing import LoadPacer, LoopPacer, Stalled
from ortdiff.measure.program.placement import FIRST_STEPS, MORE_CALLS, with_placement
from ortdiff.measure.program.process import IN_PYTHON, AgentProcess
from ortdiff.measure.program.sanitizer import lost_by, lost_in_python, sanitizer_log
from ortdiff.measure.program.starter import Starter
from ortdiff.measure.program.tracing import Tracer
from ortdiff.measure.program.watched import Program
from ortdiff.measure.recorder import record
from ortdiff.measure.source import Halted, Process, RunPlan, Source
from ortdiff.results.advice import Explanation
from ortdiff.results.cell import Cell
from ortdiff.results.facts import Unprobed
from ortdiff.results.finding import Finding, Memory
from ortdiff.results.finding import Kind as GrowthKind
from ortdiff.results.measurement import Checks, Device, Holder, IneffectiveSetting, Library, Loss
from ortdiff.results.recording import Axis, Capability, Recording, Role, Stop
from ortdiff.results.verdict import Failure, Verdict
from ortdiff.settings.apply import MALLOC_CHANGES, variables_of
from ortdiff.settings.effect import Observed, ineffective_settings
from ortdiff.settings.table import setting_named
from ortdiff.storage import file_sha256, held
from ortdiff.system.sampler import mappings_of
from ortdiff.targets.cells import CellSpec
from ortdiff.targets.launch.variables import Agents, with_agents, with_small_heaps
from ortdiff.targets.launch.workspace import Workspace, free_port
from ortdiff.targets.target import Command, Kind
from ortdiff.verdict.judge import judge

OFF_SWITCH = "ORTDIFF_NO_PROBE"
UNMODELLED = "ORTDIFF_UNMODELLED"  # a file, to which the simulated device adds each such call
# A bare model has no timer to wait for, and with no arithmetic it gets as many steps in far less time.
_SIMULATED_MODELS_HORIZON = 1 / 30
_TRACING_FACTOR = 10  # of the time limit; tracing makes a new session a hundred times slower
_UNTRACEABLE = "Allocations are traced only in a program that has an agent or the probe in it."
_BETWEEN_DUMPS_S = 2.0


class ProgramSource(Source):
    def __init__(
        self,
        starter: Starter,
        environment: Environment,
        spec: CellSpec,
        device: Device,
        workspace: Workspace,
        engines: EngineCache | None,
    ) -> None:
        super().__init__(spec.limits, device)
        self.starter, self.supervisor = starter, starter.supervisor
        self.environment, self.spec = environment, spec
        command = self._command = spec.target.command or Command(words=())
        has_gpu_arena = CUDA in (spec.provider.ort_name, *spec.provider.then)
        self._extra = frozenset([Capability.SET_GPU_ARENA] if has_gpu_arena else [])
        # These hold until an agent has seen the program tick. A server rests between rounds of load.
        self.axis = Axis.ITERATION if command.count else Axis.ROUND if command.load else Axis.SECOND
        abilities = {
            Capability.RUN_AGAIN: True,
            Capability.PAUSE: command.load,
            Capability.SET_MALLOC: sys.platform == "linux"
            and not {"LD_PRELOAD", "MALLOC_MMAP_THRESHOLD_"} & workspace.variables.keys(),
        }
        self.capabilities = frozenset(name for name, is_able in abilities.items() if is_able)
        self.may_end_at_any_time = not spec.target.takes_steps
        if spec.target.kind is Kind.MODEL and spec.provider.is_simulated:
            self.horizon_share = _SIMULATED_MODELS_HORIZON
        if spec.target.takes_steps:
            self.axis, self.capabilities = Axis.ITERATION, IN_PYTHON | self._extra
        self._workspace, self._engines = workspace, engines
        self._without_agents = Unprobed.TURNED_OFF if os.environ.get(OFF_SWITCH) and command.words else None
        self._traces = False
        self._main: Recording | None = None
        self._latest: tuple[Program, Process] | None = None
        self._measured: tuple[Program, Process] | None = None  # in the latest main run

    @contextlib.contextmanager
    def start(
        self, plan: RunPlan, more: Mapping[str, str] | None = None, profile_folder: str | None = None
    ) -> Iterator[Process]:
        """`more` are variables, for a start that is not recorded."""
        command, workspace, port, target = self._command, self._workspace, free_port(), self.spec.target
        ready = workspace.fill([command.ready], port=port)[0] if command.ready else None
        url = ready if ready and re.match("https?://", ready) else None
        lines = OutputWatcher(None if command.load else command.count, None if url else ready)
        with contextlib.ExitStack() as stack:
            cache = stack.enter_context(self._engines.copied()) if self._engines else {}
            variables = workspace.variables | variables_of(MALLOC_CHANGES.get(plan.role, {}))
            variables |= {**cache, **(more or {})}
            # Servers with a fixed port take turns, or the load would reach another build's server.
            if command.load and not command.mentions("port"):
                stack.enter_context(held("server.lock", self.supervisor.check))
            hub, why, library = None, self._without_agents, None
            if why is None:
                hub = stack.enter_context(contextlib.closing(Hub()))
                is_off = os.environ.get(OFF_SWITCH) or "LSAN_OPTIONS" in (more or {})
                counts_cuda = (
                    self.device in (Device.NVIDIA, Device.SIMULATED) or self.spec.provider.is_simulated
                )
                probe = (
                    Unprobed.TURNED_OFF
                    if is_off
                    else provide_probe(self.supervisor, self._traces, counts_cuda)
                )
                library, why = (probe, Unprobed.NO_RUN_SEEN) if isinstance(probe, Path) else (None, probe)
                is_judged = not plan.as_in_production
                agents = Agents(
                    hub.port,
                    hub.token,
                    library,
                    plan.role,
                    is_judged,
                    plan.rate_per_s,
                    profile_folder,
                    plan.is_traced,
                )
                variables = with_agents(variables, self.spec, self.environment.contents.version, agents)
            if library and not (plan.as_in_production or plan.is_traced or plan.role is Role.UNTOUCHED):
                variables["ORTDIFF_LEDGER"] = "1"
            if not (library or plan.as_in_production):
                variables = with_small_heaps(variables)
            launch = workspace.launch(command.words, variables, port=port)
            start = stack.enter_context(self.starter.start(launch, lines.feed))
            program = Program(start.child, self.spec, hub, lines, plan.limits or self.limits, plan.deadline)
            rounds = None
            if command.load:
                launch = workspace.launch(command.load, workspace.variables | start.variables, port=port)
                load = Load(partial(self.supervisor.launch, launch), command.count, url)
                rounds = stack.enter_context(contextlib.closing(Rounds(program, load)))
            is_counted = command.count or command.mentions("iterations")
            most_s = self.limits.stall_s if self.limits.iterations and not is_counted else None
            process: Process = (
                ServerProcess(program, why, rounds) if rounds else CommandProcess(program, why, most_s)
            )
            if hub:
                start.release = hub.release
                pacer = LoadPacer(program, hub, rounds) if rounds else LoopPacer(program, hub)
                process = AgentProcess(
                    program, process, hub, pacer, plan, self._main, self._extra, bool(library)
                )
                stack.callback(process.close)
            self._latest = program, process
            yield process
            first = hub and not target.command and hub.first
            start.is_ending = bool(
                first and (first.seen.error or first.seen.prompt or (target.takes_steps and first.is_held))
            )
            start.may_finish = not (command.load or target.takes_steps) and time.monotonic() < plan.deadline
        if plan.role is Role.MAIN and more is None:
            self._measured = program, process

    @contextlib.contextmanager
    def _unrecorded(
        self, more: Mapping[str, str], profile_folder: str | None = None, extra_s: float = 0
    ) -> Iterator[AgentProcess]:
        limits = replace(self.limits, timeout_s=self.limits.timeout_s + extra_s, stall_s=None)
        plan = RunPlan(Role.MAIN, time.monotonic() + limits.timeout_s, lambda _: None, limits=limits)
        self._without_agents = None
        with self.start(plan, more, profile_folder) as process:
            assert isinstance(process, AgentProcess)
            yield process

    def record_main(self, record: Callable[[bool], Recording]) -> Recording:
        main = record(False)
        self._main = main = record(True) if self._falls_back_after(main) else main
        assert self._measured
        if isinstance(process := self._measured[1], AgentProcess):
            self.model_paths = [path for peer in process.hub.peers for path in peer.seen.model_paths]
        return main

    def _falls_back_after(self, main: Recording) -> bool:
        """An agent must never be why a program fails, nor hide what it does between rare calls of ORT."""
        assert self._latest
        (program, process), spec = self._latest, self.spec
        # Without an agent there would be no settings, which may be what made it fail, and no provider.
        needs_agent = not all(setting_named(name).is_set_from_outside for name in spec.settings)
        needs_agent |= not spec.target.command and (spec.target.takes_steps or spec.provider.ort_name != CPU)
        if not isinstance(process, AgentProcess) or needs_agent:
            return False
        failure = main.failure if main.stopped_by is Stop.FAILURE and spec.target.command else None
        has_raised = process.hub.first and process.hub.first.seen.error
        excused = (Verdict.UNAVAILABLE, *(() if process.is_inside else (Verdict.TIMEOUT,)))
        if process.works_without_ort and not program.is_server and not failure:
            is_leak = judge([main], self.limits).verdict is Verdict.LEAK
            self._without_agents = None if is_leak else Unprobed.FEW_RUNS
        elif failure and failure.verdict not in excused and not has_raised:
            self._without_agents = Unprobed.FAILED_WITH_IT
        return self._without_agents is not None

    def measure_like(self, main: Recording) -> None:
        self._main = main
        if main.facts.unprobed in (Unprobed.FEW_RUNS, Unprobed.FAILED_WITH_IT):
            self._without_agents = main.facts.unprobed

    def check_before(self) -> Checks:
        provider, target = self.spec.provider, self.spec.target
        checks = Checks(
            device=self.device,
            is_simulated=provider.is_simulated,
            provider=None if provider.ort_name == CPU else provider.name,
            inapplicable_cross_checks=inapplicable_cross_checks(provider),
        )
        if target.command:
            return checks
        if not provider.plugin and provider.ort_name not in self.environment.contents.providers:
            reason = f"This build has no {provider.ort_name}."
            return replace(checks, failure=Failure(Verdict.UNAVAILABLE, reason))
        if self._engines:  # the process that checks the placement builds them, and is given the time for it
            checks = self._with_placement(checks, FIRST_STEPS, self._engines.to_fill(), BUILD_S)
            if not (checks.placement and checks.placement.nodes_on_provider):
                self._engines.clear()
        # Only after its main run is it known whether a script ends, and so should be left to.
        elif checks.provider and target.takes_steps:
            return self._with_placement(checks, FIRST_STEPS, {})
        return checks

    def _with_placement(
        self, checks: Checks, steps: int, more: Mapping[str, str], extra_s: float = 0
    ) -> Checks:
        if not self.spec.target.takes_steps:
            steps = min(steps + MORE_CALLS, round(self._main.length)) if self._main else steps
        with (
            tempfile.TemporaryDirectory(prefix="ortdiff-") as folder,
            self._unrecorded(more, folder, extra_s) as process,
        ):
            return with_placement(checks, process, self.spec.provider, steps)

    def check_after(self, checks: Checks, so_far: Finding) -> Checks:
        assert self._measured
        (program, process), target = self._measured, self.spec.target
        if target.command:
            checks = self._with_library(checks, program, so_far)
            return checks if checks.failure else replace(checks, holder=self._holder_of(so_far))
        is_same = False
        with contextlib.suppress(OSError):
            is_same = file_sha256(Path(target.path)) == target.sha256
        if not is_same:  # cells of two different scenarios would make a false transition
            reason = "The scenario file changed while ortdiff was running."
            return replace(checks, failure=Failure(Verdict.ERROR, reason))
        steps = process.last_new_model_at if isinstance(process, AgentProcess) else 0
        if checks.provider and so_far.was_judged and (checks.placement is None or steps > FIRST_STEPS):
            return self._with_placement(checks, steps + FIRST_STEPS, {})
        return checks

    def _holder_of(self, found: Finding) -> Holder | None:
        """In Java and Node. It takes a process of its own, since a dump disturbs the heap."""
        assert self._main
        runtime = self._main.facts.runtime or ""
        is_kept = any(each.is_leak and each.kind is GrowthKind.REACHABLE for each in found.growths)
        if not (runtime in dumps.OPTIONS and is_kept and found.fitted):
            return None
        name, options = dumps.OPTIONS[runtime]
        steps = max(2, round(found.length * min(1 / 4, _BETWEEN_DUMPS_S / self._main.seconds[-1])))
        # A leak that was steady over only the later part of the run may have begun late.
        first = steps if found.fitted[0] < found.length / 3 else round(found.fitted[0])
        with (
            tempfile.TemporaryDirectory(prefix="ortdiff-") as folder,
            contextlib.suppress(Halted, Stalled, Gone, OSError, ValueError, BuildError),
        ):
            more = {name: f"{self._workspace.variables.get(name, '')} {options}", "ORTDIFF_SNAPSHOTS": folder}
            with self._unrecorded(more) as process:
                return dumps.find_holder(
                    process, self.supervisor, Path(folder), (first, first + steps), found.byte_rate or 0
                )
        return None

    def _with_library(self, checks: Checks, program: Program, so_far: Finding) -> Checks:
        assert self._main
        facts, provider = self._main.facts, self.spec.provider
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
        used = {name.lower() for name in facts.providers}
        if checks.provider and facts.runs and provider.ort_name.lower() not in used:
            reason = f"No session was given {provider.name}, though the program made Runs."
            return replace(checks, failure=Failure(Verdict.UNAVAILABLE, reason))
        wanted, found = (_release(text) for text in (self.spec.recipe.version, facts.ort_version or ""))
        if wanted and found and wanted != found and checks.library is Library.BINDING:
            return replace(checks, library=Library.OTHER, library_name=f"libonnxruntime {facts.ort_version}")
        return checks

    def pids(self) -> list[int]:
        """Of the latest start."""
        return self._latest[0].pids() if self._latest else []

    def unmodelled_calls(self) -> list[str]:
        path = self._workspace.variables.get(UNMODELLED) if self.spec.provider.is_simulated else None
        return sorted(set(Path(path).read_text().split())) if path else []

    def ineffective_settings(self) -> tuple[IneffectiveSetting, ...]:
        folder, observed = Path(self.environment.contents.library).parent, _observed(*self._measured or ())
        return ineffective_settings(self.spec.settings, self.spec.provider, folder, observed)

    def lost_at_exit(self, iterations: int) -> Loss:
        if self._command.words:
            words = self._workspace.fill(self._command.words, iterations=iterations, port=free_port())
            return Loss(iterations, *lost_by(self.starter, self._workspace, words, self.limits.timeout_s))
        with sanitizer_log() as log, self._unrecorded(log.variables) as process, contextlib.suppress(Gone):
            return lost_in_python(process, log, iterations)
        raise Halted(Stop.ENDED)

    def save_outputs(self, path: Path) -> None:
        """A model's on its first seeded inputs, or those of a script's first Runs, if it gets that far."""
        with self._unrecorded({"ORTDIFF_OUTPUTS": str(path)}) as process, contextlib.suppress(Halted):
            process.set_up()
            while not path.exists() and process.position < MORE_CALLS:
                process.go_to(process.position + 1)

    def explain(self, cell: Cell) -> Explanation:
        """Finds where the cell's growth is allocated, in a process of its own. Raises Halted."""
        main, deadline = cell.recordings[0], time.monotonic() + self.limits.timeout_s
        self.measure_like(main)
        if main.facts.unprobed:
            return self._growing_mappings(cell, deadline)
        if cell.memory in (Memory.JAVASCRIPT_HEAP, Memory.JAVA_HEAP) and not cell.handles:
            return Explanation(cell=cell.id, gap="Allocations in a managed heap are not traced.")
        # The tracing probe calls glibc's malloc by name, and Python has a tracer of its own.
        self._traces = not ("LD_PRELOAD" in self._workspace.variables or main.can(Capability.SEE_CONTAINERS))
        with tempfile.TemporaryDirectory(prefix="ortdiff-") as folder:
            tracer = Tracer(cell, Path(folder), self.supervisor, self._command.language)

            def should_stop(recording: Recording) -> Stop | None:
                process = self._latest and self._latest[1]
                hub = process.hub if isinstance(process, AgentProcess) and process.is_inside else None
                return Stop.EVIDENCE if hub and tracer.step(hub, recording) else None

            role = Role.ARENA_OFF if cell.memory is Memory.ARENA else Role.MAIN
            recording = record(
                self,
                RunPlan(
                    role, deadline + _TRACING_FACTOR * self.limits.timeout_s, should_stop, is_traced=True
                ),
            )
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
            cell=cell.id, mappings=growing_mappings(*marks) if len(marks) == 2 else {}, gap=_UNTRACEABLE
        )


def _release(version: str) -> tuple[str, ...]:
    """Only the major and the minor: a package's patch release may ship the library of the one before."""
    found = re.match(r"(\d+)\.(\d+)", version)
    return found.groups() if found else ()


def _observed(program: Program | None = None, process: Process | None = None) -> Observed:
    allocator = allocator_among(program.libraries) if program else None
    if not (isinstance(process, AgentProcess) and process.is_inside):
        return Observed(allocator, had_agent=False)
    seen = [peer.seen for peer in process.hub.peers]
    overridden = tuple({name for each in seen for name in each.overridden})
    allocator = next((each.allocator for each in seen), allocator)
    return Observed(
        allocator, process.facts.sessions or 0, overridden, any(each.lacked_arena for each in seen)
    )
