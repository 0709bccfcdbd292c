"""Finds where growth is allocated, in a process of its own, so that tracing never touches a verdict."""

import os
import tempfile
import time
from collections import Counter

from ortdiff.builds.recipe import BuildError
from ortdiff.compare.allocations import Stretch, growing_mappings, growing_sites, growing_types
from ortdiff.measure.command_driver import CommandDriver
from ortdiff.measure.course import Course
from ortdiff.measure.driver import WorkerDriver
from ortdiff.measure.link import Halted
from ortdiff.measure.sampler import mappings_of
from ortdiff.measure.site import Site
from ortdiff.model.advice import Explanation
from ortdiff.plan.cells import CellSpec
from ortdiff.privacy import scrubbed
from ortdiff.results.model import Cell, Memory
from ortdiff.results.trace import Axis, Role, Stop, Trace
from ortdiff.units import MIB
from ortdiff.verdict.axis import by_step

_STEPS, _SECONDS = 400, 3.0  # the most in the short stretch
_LONG_FACTOR = 3
_MOST_GROWTH_BYTES = 64 * MIB  # in the short stretch
_TIMEOUT_FACTOR = 10  # tracing makes a new session a hundred times slower


def explain_cell(spec: CellSpec, cell: Cell, site: Site) -> Explanation:
    try:
        with site.driving(spec) as (driver, _):
            if isinstance(driver, CommandDriver):
                return _from_outside(driver, cell)
            return _in_worker(driver, cell)
    except BuildError as error:
        gap = str(error)
    except Halted as halted:
        gap = (
            halted.failure.reason if halted.failure else f"The traced process stopped early ({halted.stop})."
        )
    if "No module named 'memray'" in gap:
        gap = "Install memray in that environment, to trace it."
    return Explanation(cell=cell.id, gap=scrubbed(gap))


def _in_worker(driver: WorkerDriver, cell: Cell) -> Explanation:
    role = Role.ARENA_OFF if cell.memory is Memory.ARENA else Role.MAIN
    deadline = time.monotonic() + _TIMEOUT_FACTOR * driver.spec.limits.timeout_s
    steps = max(
        4, int(min(_STEPS, cell.iterations // 10, _MOST_GROWTH_BYTES / (cell.bytes_per_iteration or 1)))
    )
    warm_up = min(
        cell.window[0] if cell.window else steps, _MOST_GROWTH_BYTES / (cell.bytes_per_iteration or 1)
    )
    with tempfile.TemporaryDirectory(prefix="ortdiff-") as folder, driver.worker() as link:
        driver.load(link, deadline, role)
        driver.set_up(link, deadline, role)
        # Mappings first, before the tracer adds its own.
        marks = []
        for count in (max(steps, int(warm_up)), _LONG_FACTOR * steps):
            done = link.call("advance", deadline, steps=count, seconds=_SECONDS, settle=True)["iterations"]
            marks.append((done, mappings_of(link.pids())))
        stretches: list[Stretch] = []
        for name in ("short", "long"):
            seconds = _TIMEOUT_FACTOR * _SECONDS if stretches else _SECONDS
            count = _LONG_FACTOR * stretches[0].steps if stretches else steps
            path = os.path.join(folder, name)
            reply = link.call("trace_allocations", deadline, steps=count, seconds=seconds, path=path)
            stretches.append(Stretch(reply["steps"], reply["sites"], reply["types"]))
    sites, rate = growing_sites(*stretches), cell.bytes_per_iteration
    on_host = rate and cell.memory is not Memory.GPU
    return Explanation(
        cell=cell.id,
        sites=sites,
        share=round(sum(site.bytes_per_iteration for site in sites) / rate, 3) if rate and on_host else None,
        types=growing_types(*stretches),
        mappings=growing_mappings(*marks),
    )


def _from_outside(driver: CommandDriver, cell: Cell) -> Explanation:
    marks: list[tuple[int, Counter[str]]] = []
    length = by_step(cell).iterations

    def should_stop(trace: Trace) -> Stop | None:
        if trace.iterations >= length * (0.25, 0.75)[len(marks)]:
            marks.append((trace.iterations, mappings_of(driver.pids())))
        return Stop.EVIDENCE if len(marks) == 2 else None

    driver.record(Course(Role.MAIN, time.monotonic() + driver.spec.limits.timeout_s, should_stop, 1))
    rates = growing_mappings(*marks) if len(marks) == 2 else {}
    scale = 1000 if cell.axis is Axis.MILLISECOND else 1
    gap = "Allocations are traced only in a scenario, a model or a script."
    return Explanation(cell=cell.id, mappings={name: scale * rate for name, rate in rates.items()}, gap=gap)
