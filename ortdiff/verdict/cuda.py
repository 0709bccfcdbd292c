"""What grows by the counters in front of NVIDIA's libraries. Each caller is judged by itself."""

from collections.abc import Iterator
from dataclasses import replace

from ortdiff.results.finding import Kind, Memory
from ortdiff.results.recording import Recording
from ortdiff.results.signals import CUDA_SITE, HANDLES_OF, METERS, Meter, Signal, meter_of
from ortdiff.units import KIB
from ortdiff.verdict.holders import on_the_gpu, shapes_in_all
from ortdiff.verdict.rise import Rise
from ortdiff.verdict.trend import trend_of

_FEWEST_HANDLES = 4
_SIZES = {"device": METERS[Signal.CUDA_DEVICE], "pinned": Meter("cuda_pinned", "Pinned memory")}


def counted_rises(recording: Recording, of_bytes: bool) -> Iterator[Rise]:
    """Of device and pinned memory, or else of handles."""
    shapes = (recording.values(Signal.SHAPES) or [0])[-1]
    # A session's first Run always has new shapes, and what it leaves behind is no cache of that session's.
    varies_shapes = shapes > 2 * (recording.facts.sessions or 0)
    sites: dict[tuple[str, str, str, bool], list[int]] = {}
    for name, series in recording.series.items():
        if name.startswith(CUDA_SITE):
            kind, call, where, is_new = name.removeprefix(CUDA_SITE).split()
            if of_bytes != (kind in _SIZES):
                continue
            read = dict(zip(series.at, series.values, strict=True))  # a zero is not reported
            key = kind, call, where, is_new == "1" and varies_shapes
            before = sites.get(key, [0] * len(recording.at))
            sites[key] = [total + read.get(x, 0) for total, x in zip(before, recording.at, strict=True)]
    floor, step = (KIB, 0) if of_bytes else (_FEWEST_HANDLES, 1)
    for (kind, call, where, is_for_shapes), values in sites.items():
        trend = trend_of(recording.at, values, floor, step=step, has_run_out=recording.has_used_anything_up)
        if trend:
            meter = _SIZES.get(kind) or meter_of(HANDLES_OF + kind)
            rise = Rise(
                trend=trend,
                meter=meter,
                kind=Kind.REACHABLE if of_bytes else Kind.HANDLES,
                memory=Memory.GPU if of_bytes else None,
                what=meter.title,
                library=where.rpartition("+")[0] or None,
                where=f"{call} at {where}",
            )
            if of_bytes:
                yield rise
            else:
                yield _for_shapes(rise, recording) if is_for_shapes else on_the_gpu(rise, recording)


def _for_shapes(rise: Rise, recording: Recording) -> Rise:
    if shapes_in_all(recording) is None:
        return replace(rise, remark="they are kept for each new input shape")
    return replace(rise, kind=Kind.CAPPED, what=f"{rise.meter.title}, kept for each input shape")
