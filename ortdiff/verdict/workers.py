"""What the agents add to a finding: unreleased handles, each worker's figures, and the pace."""

from statistics import linear_regression
from typing import TypeVar

from msgspec.structs import replace

from ortdiff.results.finding import Finding, Rated, Worker
from ortdiff.results.measurement import Limits
from ortdiff.results.recording import Recording
from ortdiff.results.signals import HANDLES_OF, HEAP_OF, ITERATIONS_OF, Signal
from ortdiff.results.verdict import Verdict
from ortdiff.units import format_rate
from ortdiff.verdict.parts import part_of, phases_to_judge, recycled_workers
from ortdiff.verdict.rise import iterations_per_second
from ortdiff.verdict.trend import Shape, trend_of
from ortdiff.verdict.wording import for_each_session, handles_at

_R = TypeVar("_R", bound=Rated)


def with_agents_figures(found: Finding, main: Recording, limits: Limits, is_timed: bool) -> Finding:
    start = found.window[0] if found.window and found.verdict is Verdict.LEAK else 0
    part = next(
        (part_of(main, each) for each in phases_to_judge(main) if each.first <= start <= each.last), main
    )
    found = replace(found, workers=_workers(part))
    if is_timed and (pace := iterations_per_second(main, limits)):
        found = replace(
            _per_second(found, pace),
            iterations_per_second=pace,
            gpu=found.gpu and _per_second(found.gpu, pace),
            growths=tuple(_per_second(each, pace) for each in found.growths),
        )
    if found.verdict is not Verdict.LEAK:
        return found
    if handles := _unreleased(part):
        by_session = _per_session(handles, part)
        others = (handles_at(rate, name) for name, rate in handles.items() if name not in by_session)
        found = replace(found, handles=handles, handles_per_session=by_session).with_caveats(
            f"it leaves {' and '.join([*for_each_session(by_session), *others])} unreleased"
        )
    if not found.workers or found.signal == Signal.RSS or recycled_workers(main):
        return found
    rates = (
        "too few" if (rate := each.bytes_per_iteration) is None else format_rate(max(0, rate))
        for each in found.workers
    )
    return found.with_caveats(f"in its processes, for each of their own iterations: {', '.join(rates)}")


def _per_session(handles: dict[str, float], part: Recording) -> dict[str, int]:
    """Those of which each new session leaves a whole number."""
    sessions = part.series.get(Signal.SESSIONS)
    trend = sessions and trend_of(sessions.at, sessions.values, 2, step=1)
    if not (trend and trend.shape is Shape.STEADY):
        return {}
    ratios = {name: rate / trend.rate for name, rate in handles.items()}
    return {
        name: round(each) for name, each in ratios.items() if each > 0.9 and abs(each - round(each)) < 0.1
    }


def _per_second(rated: _R, pace: float) -> _R:
    fields = {
        name: getattr(rated, name.replace("second", "iteration"), None)
        for name in rated.__struct_fields__
        if name.endswith(("bytes_per_second", "count_per_second"))
    }
    return replace(rated, **{name: rate and round(rate * pace, 1) for name, rate in fields.items()})


def _unreleased(main: Recording) -> dict[str, float]:
    rates = {}
    for name, series in main.series.items():
        trend = trend_of(series.at, series.values, 2, step=1) if name.startswith(HANDLES_OF) else None
        if trend and trend.shape is Shape.STEADY and trend.window[1] == main.length:
            rates[name.removeprefix(HANDLES_OF)] = float(f"{trend.rate:.3g}")
    return dict(sorted(rates.items(), key=lambda pair: -pair[1]))


def _workers(main: Recording) -> tuple[Worker, ...]:
    workers = []
    for name, heap in sorted(main.series.items(), key=lambda pair: (len(pair[0]), pair[0])):
        if name.startswith(HEAP_OF):
            own = dict(zip(main.values(ITERATIONS_OF + name.removeprefix(HEAP_OF)), heap.values, strict=True))
            late = {x: y for x, y in own.items() if 2 * x >= min(own) + max(own)}
            rate = (
                round(linear_regression(list(late), list(late.values())).slope, 1) if len(late) > 3 else None
            )
            if len(own) > 1:  # and so not a master, which made a session before it forked
                workers.append(
                    Worker(iterations=max(own), heap_bytes=heap.values[-1], bytes_per_iteration=rate)
                )
    return tuple(workers) if len(workers) > 1 else ()
