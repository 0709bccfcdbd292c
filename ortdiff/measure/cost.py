"""What a build or a setting costs in production: no collection, no trim, and the user's own allocator."""

import statistics
import time
from dataclasses import dataclass

from ortdiff.builds.recipe import BuildError
from ortdiff.measure.host import Host
from ortdiff.measure.recorder import record
from ortdiff.measure.source import RunPlan
from ortdiff.model.measurement import IneffectiveSetting
from ortdiff.model.recording import Axis, Recording, Role, Stop
from ortdiff.model.signals import Signal
from ortdiff.plan.cells import CellSpec


def steps_in(length: float, axis: Axis) -> int:
    """A cost is counted in iterations or rounds, and where there are none in milliseconds."""
    return round(1000 * length if axis is Axis.SECOND else length)


@dataclass(frozen=True)
class CostRun:
    """One process. If `failure` is set, the figures mean nothing."""

    steps: int = 0
    steady_bytes: int = 0
    peak_bytes: int = 0
    step_seconds: float | None = None
    rss_curve: tuple[tuple[int, int], ...] = ()
    failure: str | None = None
    ineffective: tuple[IneffectiveSetting, ...] = ()


def measure_cost(spec: CellSpec, host: Host, steps: int, like: Recording) -> CostRun:
    """On the axis of `like`, which a command may reach only at its first Run."""
    axis = like.axis

    def should_stop(recording: Recording) -> Stop | None:
        is_done = recording.axis is axis and steps_in(recording.length, axis) >= steps
        return Stop.ITERATIONS if is_done else None

    try:
        with host.source_for(spec) as source:
            source.measure_like(like)
            deadline = time.monotonic() + 2 * spec.limits.timeout_s
            plan = RunPlan(Role.MAIN, deadline, should_stop, iterations=steps, as_in_production=True)
            recording, ineffective = record(source, plan), source.ineffective_settings()
    except (BuildError, OSError) as error:
        return CostRun(failure=str(error))
    if recording.failure:
        return CostRun(failure=recording.failure.reason)
    if recording.stopped_by not in (Stop.ITERATIONS, Stop.ENDED) or not recording.at:
        return CostRun(failure=f"It stopped early ({recording.stopped_by}).")
    rss, step_ns = recording.values(Signal.RSS), recording.values(Signal.STEP_NS)
    positions = [steps_in(x, recording.axis) for x in recording.series[Signal.RSS].at]
    return CostRun(
        steps=steps_in(recording.length, recording.axis),
        steady_bytes=int(statistics.median(rss[len(rss) // 2 :])),
        peak_bytes=max(recording.values(Signal.RSS_PEAK) or rss),
        step_seconds=statistics.median(step_ns[len(step_ns) // 2 :]) / 1e9 if step_ns else None,
        rss_curve=tuple(zip(positions, rss, strict=True)),
        ineffective=ineffective,
    )
