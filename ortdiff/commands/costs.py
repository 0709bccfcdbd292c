"""Tries builds and settings for `advise`: what each costs, one process at a time, and what it computes."""

import statistics
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ortdiff.builds.recipe import BuildError
from ortdiff.commands.runner import Runner
from ortdiff.compare.advice.remedies import saves
from ortdiff.compare.agreement import compare_outputs
from ortdiff.measure.cost import CostRun, measure_cost
from ortdiff.measure.host import Host
from ortdiff.results.advice import Cost
from ortdiff.results.cell import Cell
from ortdiff.results.verdict import Verdict
from ortdiff.targets.cells import CellSpec
from ortdiff.targets.target import Kind
from ortdiff.units import MIB

_ROUNDS = 2
_SHORT_S, _LONG_S = 0.3, 12.0
_LONGEST_SHARE = 3 / 4  # of the time limit, for a peak that keeps rising
_FEWEST_STEPS = 4
_MOST_GROWTH_BYTES = 256 * MIB
Outputs = list[Any] | None  # None where they could not be had


def measure_costs(
    runner: Runner, builds: Sequence[CellSpec], remedies: Sequence[CellSpec], current: Cell
) -> dict[str, list[CostRun]]:
    """By cell id. The first build is the current one, and all take as many iterations as it needs.

    A remedy for size is measured again only if it saved any.
    """
    leaks = current.verdict is Verdict.LEAK
    length, most_s = _length(current), 0 if leaks else _LONGEST_SHARE * runner.request.limits.timeout_s
    runs: dict[str, list[CostRun]] = {spec.id: [] for spec in (*builds, *remedies)}
    for number in range(_ROUNDS):
        runner.observer.say(f"measuring memory and speed in use, round {number + 1} of {_ROUNDS}")
        for spec in (*builds, *remedies):
            base, own = cost_of(runs[current.id]), cost_of(runs[spec.id])
            if not number or (own and (spec in builds or leaks or (base and saves(base, own)))):
                run = measure_cost(spec, runner.host, length, current.recordings[0], most_s)
                runs[spec.id].append(run)
                length, most_s = run.steps if most_s and run.steps else length, 0
    return runs


def _length(current: Cell) -> int:
    """The least. Of a leak, only the speed is wanted."""
    steps, step_s = current.axis.stored(current.length), current.footprint and current.footprint.step_seconds
    if not step_s:
        return max(1, steps // 2)
    most_s = _SHORT_S if current.verdict is Verdict.LEAK else _LONG_S
    return max(_FEWEST_STEPS, int(min(steps, _MOST_GROWTH_BYTES / (current.byte_rate or 1), most_s / step_s)))


def cost_of(runs: Sequence[CostRun], leaks: bool = False) -> Cost | None:
    """The mean of the processes."""
    if not runs or any(run.failure for run in runs):
        return None
    steps = [run.step_seconds for run in runs if run.step_seconds]
    return Cost(
        iterations=runs[0].steps,
        steady_bytes=None if leaks else sum(run.steady_bytes for run in runs) // len(runs),
        peak_bytes=sum(run.peak_bytes for run in runs) // len(runs),
        step_seconds=statistics.fmean(steps) if steps else None,
        step_spread=(min(steps), max(steps)) if steps else None,
        rss_curve=runs[0].rss_curve,
    )


def outputs_of(specs: Sequence[CellSpec], host: Host) -> list[Outputs]:
    """The first of `specs` is the build that the others are to be compared with."""
    kind = specs[0].target.kind
    if len(specs) > 1 and kind in (Kind.MODEL, Kind.SCRIPT) and not specs[0].provider.is_simulated:
        with tempfile.TemporaryDirectory(prefix="ortdiff-") as folder:
            of = partial(_outputs, host=host, saved=Path(folder, "outputs.npz"))
            first = of(specs[0])
            # A script that disagrees with itself, as with random weights, would have any release blamed.
            again = first and (of(specs[0]) if kind is Kind.SCRIPT else first)
            if first and again and compare_outputs(first, again)[0]:
                return [first, *map(of, specs[1:])]
    return [None] * len(specs)


def _outputs(spec: CellSpec, host: Host, saved: Path) -> Outputs:
    """The first call leaves a script's inputs beside `saved`, and later ones use those."""
    import numpy

    saved.unlink(missing_ok=True)
    try:
        with host.source_for(spec) as source:
            source.save_outputs(saved)
        with numpy.load(saved) as arrays:
            return list(arrays.values())
    except (BuildError, OSError):
        return None
