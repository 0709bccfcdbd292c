"""Measures what several builds and settings cost: one process at a time, in turns."""

import statistics
from collections.abc import Sequence

from ortdiff.measure.trials import Trial, run_trial
from ortdiff.model.advice import Cost
from ortdiff.model.verdict import Verdict
from ortdiff.plan.cells import CellSpec
from ortdiff.results.model import Cell
from ortdiff.units import MIB
from ortdiff.verdict.axis import by_step
from ortdiff.workflows.runner import Runner

_ROUNDS = 3  # the first is long, for memory; the others add to the step time's spread
_SHORT_S, _LONG_S, _LONGEST_S = 0.15, 1.5, 12.0
_FEWEST_STEPS, _STEPS_TO_SETTLE = 4, 32
_MOST_GROWTH_BYTES = 256 * MIB


def measure_costs(runner: Runner, specs: Sequence[CellSpec], current: Cell) -> dict[str, list[Trial]]:
    """By cell id. All take the same iterations, so that their memory can be compared."""
    lengths = _lengths(current)
    trials: dict[str, list[Trial]] = {spec.id: [] for spec in specs}
    for number, length in enumerate(lengths, start=1):
        runner.observer.say(f"measuring memory and speed in use, round {number} of {len(lengths)}")
        for spec in specs:
            if not any(trial.failure for trial in trials[spec.id]):
                trials[spec.id].append(run_trial(spec, runner.site, length))
    return trials


def _lengths(current: Cell) -> list[int]:
    found = by_step(current)
    step_s = found.footprint and found.footprint.step_seconds
    if current.traces[0].outside or not step_s:  # a runtime takes as long to settle as it did then
        return [max(1, found.iterations // 2)] + [max(1, found.iterations // 8)] * (_ROUNDS - 1) * bool(
            step_s
        )
    most = min(found.iterations, _MOST_GROWTH_BYTES / (found.bytes_per_iteration or 1), _LONGEST_S / step_s)
    short = _SHORT_S / step_s
    long = short if found.verdict is Verdict.LEAK else max(_LONG_S / step_s, _STEPS_TO_SETTLE)
    return [max(_FEWEST_STEPS, int(min(steps, most))) for steps in (long, *[short] * (_ROUNDS - 1))]


def cost_of(trials: Sequence[Trial]) -> Cost | None:
    if not trials or trials[0].failure:
        return None
    steps = [trial.step_seconds for trial in trials if trial.step_seconds]
    return Cost(
        iterations=trials[0].iterations,
        steady_bytes=trials[0].steady_bytes,
        peak_bytes=trials[0].peak_bytes,
        step_seconds=statistics.median(steps) if steps else None,
        step_spread=(min(steps), max(steps)) if steps else None,
    )
