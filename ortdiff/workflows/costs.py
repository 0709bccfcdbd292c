"""Measures what several builds and settings cost: one process at a time, in turns."""

import statistics
from collections.abc import Sequence

from ortdiff.measure.cost import CostRun, measure_cost, steps_in
from ortdiff.model.advice import Cost
from ortdiff.model.cell import Cell
from ortdiff.model.recording import Capability
from ortdiff.model.verdict import Verdict
from ortdiff.plan.cells import CellSpec
from ortdiff.units import MIB
from ortdiff.workflows.runner import Runner

_ROUNDS = 3  # the first is long, for memory; the others add to the step time's spread
_SHORT_S, _LONG_S, _LONGEST_S = 0.15, 1.5, 12.0
_FEWEST_STEPS, _STEPS_TO_SETTLE = 4, 32
_MOST_GROWTH_BYTES = 256 * MIB


def measure_costs(runner: Runner, specs: Sequence[CellSpec], current: Cell) -> dict[str, list[CostRun]]:
    """By cell id. All take the same iterations, so that their memory can be compared."""
    lengths = _lengths(current)
    runs: dict[str, list[CostRun]] = {spec.id: [] for spec in specs}
    for number, length in enumerate(lengths, start=1):
        runner.observer.say(f"measuring memory and speed in use, round {number} of {len(lengths)}")
        for spec in specs:
            if not any(run.failure for run in runs[spec.id]):
                runs[spec.id].append(measure_cost(spec, runner.host, length, current.recordings[0]))
    return runs


def _lengths(current: Cell) -> list[int]:
    steps_taken, step_s = (
        steps_in(current.length, current.axis),
        current.footprint and current.footprint.step_seconds,
    )
    # Without forced collections, a runtime takes as long to settle as it did when it was judged.
    if not (step_s and current.recordings[0].can(Capability.COLLECT)):
        return [max(1, steps_taken // 2)] + [max(1, steps_taken // 8)] * (_ROUNDS - 1 if step_s else 0)
    most = min(steps_taken, _MOST_GROWTH_BYTES / (current.byte_rate or 1), _LONGEST_S / step_s)
    short = _SHORT_S / step_s
    long = short if current.verdict is Verdict.LEAK else max(_LONG_S / step_s, _STEPS_TO_SETTLE)
    return [max(_FEWEST_STEPS, int(min(steps, most))) for steps in (long, *[short] * (_ROUNDS - 1))]


def cost_of(runs: Sequence[CostRun]) -> Cost | None:
    if not runs or runs[0].failure:
        return None
    steps = [run.step_seconds for run in runs if run.step_seconds]
    return Cost(
        iterations=runs[0].steps,
        steady_bytes=runs[0].steady_bytes,
        peak_bytes=runs[0].peak_bytes,
        step_seconds=statistics.median(steps) if steps else None,
        step_spread=(min(steps), max(steps)) if steps else None,
        rss_curve=runs[0].rss_curve,
    )
