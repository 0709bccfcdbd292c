"""What the agents add to a finding: unreleased handles, each worker's figures, and the pace."""

from msgspec.structs import replace

from ortdiff.model.finding import Finding, Worker
from ortdiff.model.measurement import Limits
from ortdiff.model.reasons import Note, Uncollected
from ortdiff.model.recording import Capability, Recording, Series
from ortdiff.model.signals import HANDLES_OF, HEAP_OF, ITERATIONS_OF, METERS, Signal
from ortdiff.model.verdict import Verdict
from ortdiff.verdict.estimate.growth import State, classify
from ortdiff.verdict.estimate.pace import iterations_per_second
from ortdiff.verdict.estimate.scales import scale_of
from ortdiff.verdict.estimate.trend import fit
from ortdiff.verdict.parts import part_of, phases_to_judge, recycled_workers


def with_agents_figures(found: Finding, main: Recording, limits: Limits) -> Finding:
    start = found.window[0] if found.window and found.verdict is Verdict.LEAK else 0
    part = next(
        (part_of(main, each) for each in phases_to_judge(main) if each.first <= start <= each.last), main
    )
    found = replace(found, iterations_per_second=iterations_per_second(main, limits), workers=_workers(part))
    if found.verdict is not Verdict.LEAK:
        return found
    if handles := _unreleased(part):
        found = replace(found, handles=handles).with_caveat(Note.HANDLES_UNRELEASED)
    if main.facts.runtime and main.can(Capability.TRIM) and not main.can(Capability.COLLECT):
        found = found.with_caveat(Uncollected(main.facts.runtime))
    is_per_worker = found.workers and found.signal != Signal.RSS and not recycled_workers(main)
    return found.with_caveat(Note.BY_WORKER) if is_per_worker else found


def _unreleased(main: Recording) -> dict[str, float]:
    scale, rates = scale_of(METERS[Signal.HANDLES], main, False), {}
    for name, series in main.series.items():
        growth = classify(series, scale) if name.startswith(HANDLES_OF) else None
        if growth and growth.state in (State.GROWING, State.CREEPING) and growth.trend.end == main.length:
            rates[name.removeprefix(HANDLES_OF)] = float(f"{growth.trend.rate:.3g}")
    return dict(sorted(rates.items(), key=lambda pair: -pair[1]))


def _workers(main: Recording) -> tuple[Worker, ...]:
    workers = []
    for name, heap in sorted(main.series.items(), key=lambda pair: (len(pair[0]), pair[0])):
        if name.startswith(HEAP_OF):
            own = dict(zip(main.values(ITERATIONS_OF + name.removeprefix(HEAP_OF)), heap.values, strict=True))
            if len(own) == 1:  # such as a master, which made a session before it forked
                continue
            trend = fit(Series(heap.meter, list(own), list(own.values())), (min(own) + max(own)) / 2)
            rate = round(trend.rate, 1) if trend else None
            workers.append(Worker(iterations=max(own), heap_bytes=heap.values[-1], bytes_per_iteration=rate))
    return tuple(workers) if len(workers) > 1 else ()
