"""What a build or a setting costs in use: no collection, no trim, and the user's own allocator."""

import contextlib
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ortdiff.builds.recipe import BuildError
from ortdiff.measure.command_driver import CommandDriver
from ortdiff.measure.course import Course
from ortdiff.measure.driver import WorkerDriver
from ortdiff.measure.effects import ineffective_settings
from ortdiff.measure.link import Halted, Link
from ortdiff.measure.site import Site
from ortdiff.plan.cells import CellSpec
from ortdiff.results.trace import Role, Sample, Signal, Stop, Trace

_SEGMENTS = 8


@dataclass(frozen=True)
class Trial:
    """One process. If `failure` is set, the figures mean nothing."""

    iterations: int = 0
    steady_bytes: int = 0
    peak_bytes: int = 0
    step_seconds: float | None = None
    failure: str | None = None
    ineffective: dict[str, str] = field(default_factory=dict)


def run_trial(spec: CellSpec, site: Site, iterations: int) -> Trial:
    """`iterations` is along the cell's own axis."""
    try:
        with site.driving(spec) as (driver, environment):
            if isinstance(driver, CommandDriver):
                done, samples = _of_command(driver, iterations)
            else:
                done, samples = _of_worker(driver, iterations)
            ineffective = ineffective_settings(spec, Path(environment.contents.library), driver.facts)
    except (BuildError, OSError) as error:
        return Trial(failure=str(error))
    except Halted as halted:
        return Trial(
            failure=halted.failure.reason if halted.failure else f"It stopped early ({halted.stop})."
        )
    late = samples[len(samples) // 2 :]
    steps = [sample[Signal.STEP_NS] / 1e9 for sample in late if Signal.STEP_NS in sample]
    return Trial(
        iterations=done,
        steady_bytes=int(statistics.median(sample[Signal.RSS] for sample in late)),
        peak_bytes=max(sample.get(Signal.RSS_PEAK, sample[Signal.RSS]) for sample in samples),
        step_seconds=statistics.median(steps) if steps else None,
        ineffective=ineffective,
    )


@contextlib.contextmanager
def _as_used(driver: WorkerDriver, deadline: float) -> Iterator[Link]:
    with driver.worker({"PYTHONMALLOC": os.environ.get("PYTHONMALLOC", "default")}) as link:
        driver.load(link, deadline, Role.MAIN)
        driver.set_up(link, deadline, Role.MAIN)
        yield link
        driver.facts = link.facts


def _of_worker(driver: WorkerDriver, iterations: int) -> tuple[int, list[Sample]]:
    timeout_s, done, samples = driver.spec.limits.timeout_s, 0, []
    deadline = time.monotonic() + 2 * timeout_s
    with _as_used(driver, deadline) as link:
        while done < iterations:
            steps = min(max(1, iterations // _SEGMENTS), iterations - done)
            reply = link.call("advance", deadline, steps=steps, seconds=timeout_s, settle=False)
            done = reply["iterations"]
            samples.append(link.sample(reply))
    return done, samples


def _of_command(driver: CommandDriver, length: int) -> tuple[int, list[Sample]]:
    def should_stop(trace: Trace) -> Stop | None:
        return Stop.ITERATIONS if trace.iterations >= length else None

    trace = driver.record(
        Course(Role.MAIN, time.monotonic() + 2 * driver.spec.limits.timeout_s, should_stop, 1)
    )
    if trace.failure or trace.stopped_by not in (Stop.ITERATIONS, Stop.ENDED) or not trace.at:
        raise Halted(trace.stopped_by or Stop.FAILURE, trace.failure)
    return trace.iterations, [
        {name: each[i] for name, each in trace.signals.items()} for i in range(len(trace.at))
    ]


def sample_outputs(spec: CellSpec, site: Site) -> list[Any] | None:
    """A model's outputs on its first seeded inputs, as arrays. None if they cannot be had."""
    import numpy

    deadline = time.monotonic() + spec.limits.timeout_s
    with contextlib.suppress(BuildError, OSError, Halted), contextlib.ExitStack() as stack:
        driver, _ = stack.enter_context(site.driving(spec))
        assert isinstance(driver, WorkerDriver)
        path = os.path.join(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="ortdiff-")), "outputs.npz"
        )
        stack.enter_context(_as_used(driver, deadline)).call("save_outputs", deadline, path=path)
        with numpy.load(path) as saved:
            return list(saved.values()) or None
    return None
