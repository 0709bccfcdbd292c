"""The one sampling loop. It drives any source from checkpoint to checkpoint, and makes its recording."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from ortdiff.agents.excerpts import ending
from ortdiff.measure.gpu_watch import GpuWatch
from ortdiff.measure.program.endings import check_limits
from ortdiff.measure.schedule import thin
from ortdiff.measure.source import Halted, Process, Restarted, RunPlan, Source
from ortdiff.results.finding import Finding
from ortdiff.results.recording import Axis, Capability, Mark, Recording, Role, Stop
from ortdiff.verdict.gpu import is_filling_up, needs_a_rest

_KEPT_OUTPUT_CHARS = 2000


@dataclass(frozen=True)
class Progress:
    role: Role
    iterations: int | None = None
    provisional: Finding | None = None  # a leak that the run is going on to confirm


OnProgress = Callable[[Progress], None]


def record(source: Source, plan: RunPlan, on_progress: OnProgress = lambda progress: None) -> Recording:
    """Whatever happens to the target comes back as the recording's stop cause and failure."""
    recording = Recording(role=plan.role, axis=source.axis, capabilities=source.capabilities)
    gpu = GpuWatch(source.device, plan)
    with source.start(plan) as process:
        try:
            recording.marks[Mark.IMPORTED] = process.set_up()
            try:
                stop = _sample_until_stop(source, process, gpu, plan, recording, on_progress)
            except Restarted as anew:
                recording = Recording(role=plan.role, axis=anew.axis, capabilities=anew.capabilities)
                recording.marks[Mark.IMPORTED] = process.set_up()
                stop = _sample_until_stop(source, process, gpu, plan, recording, on_progress)
            recording = replace(recording, stopped_by=stop, facts=process.facts)
            if recording.can(Capability.PAUSE) and needs_a_rest(recording):
                recording.marks[Mark.IDLE] = gpu.sample_after_rest(process, recording.seconds[-1])
            recording = process.after_stop(recording)
        except Halted as halted:
            recording = replace(
                recording, stopped_by=halted.stop, failure=halted.failure, facts=process.facts
            )
            recording = process.after_halt(recording)
        facts = replace(process.facts, gpu_fault=gpu.fault)
        return replace(recording, facts=facts, output=ending(process.output, _KEPT_OUTPUT_CHARS))


def _sample_until_stop(
    source: Source,
    process: Process,
    gpu: GpuWatch,
    plan: RunPlan,
    recording: Recording,
    on_progress: OnProgress,
) -> Stop:
    meters, counts_steps = {meter.signal: meter for meter in source.meters}, recording.axis is not Axis.SECOND
    began = time.monotonic()
    finish = min(plan.deadline, began + (plan.duration_s or math.inf))
    while True:
        checkpoint = process.advance(recording, finish - time.monotonic())
        sample, now = checkpoint.sample | gpu.sample(process, checkpoint.sample), time.monotonic()
        recording.add(checkpoint.position, now - began, sample, meters)
        thin(recording)
        on_progress(Progress(plan.role, round(recording.length) if counts_steps else 0))
        if (
            plan.role is not Role.UNTOUCHED
        ):  # that run stops itself in time to see what a collection gives back
            check_limits(sample, source.limits)
        if is_filling_up(recording, source.limits):
            return Stop.GPU_MEMORY
        if (
            plan.iterations
            and counts_steps
            and recording.length >= plan.iterations
            and checkpoint.may_be_last
        ):
            return Stop.ITERATIONS
        if stop := process.should_stop(replace(recording, facts=process.facts), plan.should_stop):
            return stop
        if now >= finish:
            return Stop.TIME if finish == plan.deadline else Stop.DURATION
