"""What a build or a setting costs in production: no collection, no trim, and the user's own allocator."""

import random
import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from ortdiff.builds.recipe import BuildError
from ortdiff.measure.host import Host
from ortdiff.measure.recorder import record
from ortdiff.measure.source import RunPlan
from ortdiff.results.measurement import IneffectiveSetting
from ortdiff.results.recording import Recording, Role, Stop
from ortdiff.results.signals import Signal
from ortdiff.system.sampler import sample_tree
from ortdiff.targets.cells import CellSpec

_SAME_LEVEL = 1.05
_GAP_S = 0.005, 0.015  # between two samples of RSS
_SLOWEST = 4  # times the time limit, since a remedy can make each step several times slower


@dataclass(frozen=True)
class CostRun:
    """One process. If `failure` is set, the figures mean nothing."""

    steps: int = 0  # iterations or rounds, and where there are none milliseconds
    steady_bytes: int = 0
    peak_bytes: int = 0
    step_seconds: float | None = None
    rss_curve: tuple[tuple[int, int], ...] = ()
    failure: str | None = None
    ineffective: tuple[IneffectiveSetting, ...] = ()


class LevelSampler(threading.Thread):
    """Samples RSS at random moments. Checkpoints, or a fixed interval, would meet each step at one point."""

    def __init__(self, pids: Callable[[], list[int]]) -> None:
        super().__init__(daemon=True)
        self._pids, self.done = pids, threading.Event()
        self.levels: list[int] = []

    def run(self) -> None:
        while not self.done.wait(random.uniform(*_GAP_S)):
            self.levels.append(sample_tree(self._pids())[Signal.RSS])


def has_settled(recording: Recording) -> bool:
    """For two thirds of the run. While RSS wanders, a peak that has held so far may only be luck."""
    late = [
        series.since(recording.length / 3)
        for signal, series in recording.series.items()
        if signal in (Signal.RSS, Signal.RSS_PEAK)
    ]
    return all(max(values) <= _SAME_LEVEL * min(values) for values in late if values)


def measure_cost(spec: CellSpec, host: Host, steps: int, like: Recording, most_s: float = 0) -> CostRun:
    """On the axis of `like`, which a command may reach only at its first Run.

    It goes past `steps`, for up to `most_s` in all, until its memory has settled.
    """
    axis, sampler, taken = like.axis, LevelSampler(lambda: source.pids()), 0

    def should_stop(recording: Recording) -> Stop | None:
        nonlocal taken
        if sampler.ident is None:
            sampler.start()
        taken = len(sampler.levels)  # so neither the set-up counts, nor the exit
        is_done = recording.axis is axis and axis.stored(recording.length) >= steps
        is_done = is_done and (recording.seconds[-1] >= most_s or has_settled(recording))
        return Stop.ITERATIONS if is_done else None

    try:
        with host.source_for(spec) as source:
            source.measure_like(like)
            deadline = time.monotonic() + _SLOWEST * spec.limits.timeout_s
            plan = RunPlan(Role.MAIN, deadline, should_stop, earliest_end=steps, as_in_production=True)
            recording, ineffective = record(source, plan), source.ineffective_settings()
    except (BuildError, OSError) as error:
        return CostRun(failure=str(error))
    finally:
        sampler.done.set()
    if recording.failure:
        return CostRun(failure=recording.failure.reason)
    if recording.stopped_by not in (Stop.ITERATIONS, Stop.ENDED) or not recording.at:
        return CostRun(failure=f"It stopped early ({recording.stopped_by}).")
    rss, levels = recording.values(Signal.RSS), sampler.levels[:taken]
    step_ns = [] if spec.provider.is_simulated else recording.values(Signal.STEP_NS)[1:]
    counts = [b - a for a, b in pairwise(recording.at)]
    positions = [recording.axis.stored(x) for x in recording.series[Signal.RSS].at]
    return CostRun(
        steps=recording.axis.stored(recording.length),
        steady_bytes=int(statistics.median(levels or rss)),
        peak_bytes=max(*recording.values(Signal.RSS_PEAK), *rss, *levels, 0),
        step_seconds=statistics.fmean(step_ns, counts) / 1e9 if step_ns else None,
        rss_curve=tuple(zip(positions, rss, strict=True)),
        ineffective=ineffective,
    )
