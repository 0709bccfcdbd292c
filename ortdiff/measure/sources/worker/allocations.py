"""Finds where growth is allocated, in a process of its own, so that tracing never touches a verdict."""

import os
import tempfile
import time
from contextlib import AbstractContextManager

from ortdiff.agents.protocol import Agent
from ortdiff.compare.allocations import growing_mappings, growing_sites, growing_types
from ortdiff.measure.sources.worker.worker import Worker
from ortdiff.model.advice import Explanation
from ortdiff.model.cell import Cell
from ortdiff.model.finding import Memory
from ortdiff.system.sampler import mappings_of
from ortdiff.units import MIB

_STEPS, _SECONDS = 400, 3.0  # the most in the short stretch
_LONG_FACTOR = 3
_MOST_GROWTH_BYTES = 64 * MIB  # in the short stretch
_TIMEOUT_FACTOR = 10  # tracing makes a new session a hundred times slower


def trace_growth(new_worker: AbstractContextManager[Worker], cell: Cell) -> Explanation:
    most_steps = _MOST_GROWTH_BYTES / (cell.byte_rate or 1)
    steps = max(4, int(min(_STEPS, cell.length // 10, most_steps)))
    warm_up = int(min(cell.window[0] if cell.window else steps, most_steps))
    with tempfile.TemporaryDirectory(prefix="ortdiff-") as folder, new_worker as worker:
        connection, deadline = (
            worker.connection,
            time.monotonic() + _TIMEOUT_FACTOR * worker.spec.limits.timeout_s,
        )
        worker.load(deadline)
        worker.set_up(deadline)
        # Mappings first, before the tracer adds its own.
        marks = [
            (worker.advance(deadline, count, _SECONDS, tidy=True).iterations, mappings_of(connection.pids()))
            for count in [max(steps, warm_up // 2)] * 2
        ]
        short = connection.call(
            deadline, Agent.trace_allocations, steps, _SECONDS, os.path.join(folder, "short")
        )
        steps, seconds = _LONG_FACTOR * short.steps, _TIMEOUT_FACTOR * _SECONDS
        long = connection.call(
            deadline, Agent.trace_allocations, steps, seconds, os.path.join(folder, "long")
        )
    sites = growing_sites(short, long)
    rate = None if cell.memory is Memory.GPU else cell.byte_rate
    return Explanation(
        cell=cell.id,
        sites=sites,
        share=round(sum(site.bytes_per_iteration for site in sites) / rate, 3) if rate else None,
        types=growing_types(short, long),
        mappings=growing_mappings(*marks),
    )
