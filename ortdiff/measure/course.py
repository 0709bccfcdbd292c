"""How one trace is to be taken, and what takes it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from ortdiff.measure.gpu_watch import GPU_SIGNALS
from ortdiff.measure.schedule import thin
from ortdiff.plan.cells import CellSpec
from ortdiff.results.trace import Role, Sample, Stop, Trace

KEPT_OUTPUT_CHARS = 2000


@dataclass(frozen=True)
class Course:
    role: Role
    deadline: float  # on the monotonic clock
    should_stop: Callable[[Trace], Stop | None]
    earliest_end: int  # in iterations, unless a limit comes first
    iterations: int | None = None
    duration_s: float | None = None
    rate_per_s: float | None = None


class Driver(Protocol):
    """There is one for code that runs in our worker, and one for commands."""

    spec: CellSpec

    def record(self, course: Course) -> Trace: ...


def append(trace: Trace, iterations: int, seconds: float, sample: Sample) -> None:
    if not trace.at:
        trace.signals.update({signal: [] for signal in sample})
    trace.at.append(iterations)
    trace.seconds.append(round(seconds, 3))
    for signal in GPU_SIGNALS - sample.keys():  # an old figure in its place would read as no growth
        trace.signals.pop(signal, None)
    for signal, values in trace.signals.items():
        values.append(sample[signal] if signal in sample else values[-1])
    thin(trace)
