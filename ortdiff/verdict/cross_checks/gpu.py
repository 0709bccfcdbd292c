"""Judges GPU memory, and puts that beside the host's verdict."""

import dataclasses

from msgspec.structs import replace

from ortdiff.model.verdict import Verdict
from ortdiff.results.model import Device, Finding, GpuFinding, GpuReading, Memory, without_figures
from ortdiff.results.trace import Signal, Stop, Trace
from ortdiff.units import MIB
from ortdiff.verdict import wording as reasons
from ortdiff.verdict.decide import BOUNDED_RISE_BYTES, FEWEST_ITERATIONS, ended_too_soon, has_stopped
from ortdiff.verdict.estimate.evidence import gpu_signal, settled_level, weigh_gpu
from ortdiff.verdict.estimate.growth import FULL_RUN, GPU_SCALE, Growth

IDLE_MARK = "idle"
IDLE_SHARE = 0.25  # of the run, for which the worker then rests, to see whether the device grows without it
_STRANGERS_SHARE = 0.5  # growth at this much of its pace while the worker rests is another program's
_SPARE_BYTES = 256 * MIB
_WEAKER = "the GPU's figure is the whole device's, which is weaker evidence: NVML gave none for the process"
NOT_MEASURED = GpuFinding(reading=GpuReading.NONE, verdict=Verdict.INCONCLUSIVE)


@dataclasses.dataclass(frozen=True)
class Side:
    """What the GPU's signal of one trace shows."""

    found: Finding
    reading: GpuReading
    steady_bytes: int | None = None
    method: str | None = None  # if it is from a cross-check


def judge_gpu(trace: Trace, threshold_bytes: float) -> Side:
    base = Finding(
        verdict=Verdict.INCONCLUSIVE,
        axis=trace.axis,
        iterations=trace.iterations,
        stopped_by=trace.stopped_by,
    )
    signal = gpu_signal(trace)
    if signal is None:
        cause = f" ({trace.gpu_fault})" if trace.gpu_fault else ""
        reason = f"GPU memory could not be read{cause}; pass --host-only to judge the host's alone."
        return Side(replace(base, reason=reason), GpuReading.NONE)
    found = _judge_signal(replace(base, signal=signal), trace, signal, threshold_bytes)
    reading = GpuReading.PROCESS if signal is Signal.GPU else GpuReading.DEVICE
    return Side(found, reading, max(0, settled_level(trace, signal) or 0))


def _judge_signal(base: Finding, trace: Trace, signal: Signal, threshold_bytes: float) -> Finding:
    growth = weigh_gpu(trace, signal, threshold_bytes)
    if ended_too_soon(trace, leaks=bool(growth and growth.state.leaks)):
        return replace(base, reason=reasons.ended_early(base, trace.outside))
    ran_out = trace.stopped_by in (Stop.MEMORY, Stop.GPU_MEMORY)
    if growth is None or (trace.iterations < FEWEST_ITERATIONS and not ran_out):
        return replace(base, reason=reasons.too_short(base))
    trend = growth.trend
    found = replace(base, window=(trend.start, trend.end))
    if growth.state.leaks:
        if signal is Signal.GPU_DEVICE and _grew_while_idle(trace, signal):
            reason = "The GPU's memory grew even while the scenario rested, and NVML gave no figure for its"
            return replace(found, reason=f"{reason} process; stop the other programs on that GPU.")
        return _leak(found, growth)
    if not has_stopped(growth, trace):
        return replace(found, reason=reasons.unsettled(found, growth))
    if _unowned_grows(trace, threshold_bytes) and not _grew_while_idle(trace, Signal.GPU_UNOWNED):
        reason = "GPU memory that NVML gives to no process grew with the scenario, as managed memory does"
        return replace(found, reason=f"{reason}; look for it with the CUDA profiler.")
    rise = (settled_level(trace, signal) or 0) - trace.signals[signal][0]
    found = replace(found, limit_bytes_per_iteration=round(growth.limit, 1))
    if rise >= BOUNDED_RISE_BYTES:
        return replace(found, verdict=Verdict.BOUNDED, reason=reasons.bounded(found, rise))
    return replace(found, verdict=Verdict.CLEAN, reason=reasons.clean(found))


def _leak(found: Finding, growth: Growth) -> Finding:
    slope = growth.trend.slope
    margin = max(growth.trend.margin, GPU_SCALE.flat_rise / 2 / growth.trend.length)
    return replace(
        found,
        verdict=Verdict.LEAK,
        memory=Memory.GPU,
        bytes_per_iteration=round(slope, 1),
        interval=(round(slope - margin, 1), round(slope + margin, 1)),
    )


def _unowned_grows(trace: Trace, threshold_bytes: float) -> bool:
    if gpu_signal(trace) is not Signal.GPU or Signal.GPU_UNOWNED not in trace.signals:
        return False
    growth = weigh_gpu(trace, Signal.GPU_UNOWNED, threshold_bytes)
    return bool(growth and growth.state.leaks)


def wants_idle_mark(trace: Trace, threshold_bytes: float) -> bool:
    """Whether the verdict would rest on growth that may be another program's."""
    side = judge_gpu(trace, threshold_bytes)
    by_device = side.reading is GpuReading.DEVICE and side.found.verdict is Verdict.LEAK
    return by_device or _unowned_grows(trace, threshold_bytes)


def _grew_while_idle(trace: Trace, signal: Signal) -> bool:
    mark, values = trace.marks.get(IDLE_MARK, {}), trace.signals[signal]
    if signal not in mark:
        return False
    middle = next(i for i, seconds in enumerate(trace.seconds) if seconds >= trace.seconds[-1] / 4)
    per_s = (values[-1] - values[middle]) / max(trace.seconds[-1] - trace.seconds[middle], 1e-3)
    rise = mark[signal] - values[-1]
    return rise > 0 and rise >= _STRANGERS_SHARE * per_s * mark["rested_ms"] / 1000


def is_filling_up(trace: Trace, threshold_bytes: float) -> bool:
    """Once the device is full ORT fails or falls back to the CPU, so a leak is stopped before that."""
    free = trace.signals.get(Signal.GPU_FREE, [])
    if len(free) < 2 or free[-1] > _SPARE_BYTES + 3 * (free[-2] - free[-1]):
        return False
    stopped = replace(trace, stopped_by=Stop.GPU_MEMORY)
    return judge_gpu(stopped, threshold_bytes).found.verdict is Verdict.LEAK


def wants_exact_arena(main: Trace, threshold_bytes: float) -> bool:
    """CUDA's arena doubles, so a leak inside it is a few ever rarer steps, and can pass for warm-up."""
    side = judge_gpu(main, threshold_bytes)
    if side.found.signal is None or side.found.verdict is Verdict.LEAK:
        return False
    values = main.signals[side.found.signal]
    return values[-1] > values[0]


def with_exact_arena(side: Side, check: Trace, threshold_bytes: float) -> Side:
    shown = judge_gpu(check, threshold_bytes)
    # A shorter run may only have caught the filling of what the main run saw level off.
    long_enough = check.iterations >= min(side.found.iterations, FULL_RUN) * 0.9
    if check.failure and side.found.verdict.rules_out_leak:
        reason = f"GPU memory rose, and the run that looks inside its arena failed: {check.failure.reason}"
        return dataclasses.replace(side, found=without_figures(side.found, Verdict.INCONCLUSIVE, reason))
    if check.failure or shown.found.verdict is not Verdict.LEAK:
        return side
    if long_enough or not side.found.verdict.rules_out_leak:
        return dataclasses.replace(shown, method="measured with arena_extend_strategy=kSameAsRequested")
    reason = (
        "With an arena that grows only by what is asked, GPU memory grew in a shorter run; raise --timeout."
    )
    return dataclasses.replace(side, found=without_figures(side.found, Verdict.INCONCLUSIVE, reason))


def beside_host(host: Finding, side: Side, device: Device, rate_per_s: float | None) -> Finding:
    """The worse side gives the verdict, and the other a clause."""
    gpu = side.found
    if device is Device.UNMEASURED:
        clause = "this is host memory, and the device's is not measured"
        return replace(host, gpu=NOT_MEASURED, reason=reasons.add_clause(host.reason, clause))
    if device is Device.HOST and side.reading is not GpuReading.PROCESS:
        return host
    if gpu.verdict is Verdict.LEAK:
        reason = reasons.leak(gpu, rate_per_s)
        gpu = replace(gpu, reason=reasons.add_clause(reason, side.method) if side.method else reason)
    if _speaks_first(gpu, host):
        found = replace(gpu, reason=reasons.add_clause(gpu.reason, f"host memory {_briefly(host)}"))
        if gpu.verdict.rules_out_leak:
            found = replace(host, verdict=gpu.verdict, signal=gpu.signal, reason=found.reason)
    else:
        clause = "could not be read" if side.reading is GpuReading.NONE else _briefly(gpu)
        found = replace(host, reason=reasons.add_clause(host.reason, f"GPU memory {clause}"))
    if side.reading is GpuReading.DEVICE:
        found = replace(found, reason=reasons.add_clause(found.reason, _WEAKER))
    figures = GpuFinding(
        reading=side.reading,
        verdict=gpu.verdict,
        bytes_per_iteration=gpu.bytes_per_iteration,
        interval=gpu.interval,
        limit_bytes_per_iteration=gpu.limit_bytes_per_iteration,
        steady_bytes=side.steady_bytes,
    )
    return replace(found, gpu=figures)


def _speaks_first(gpu: Finding, host: Finding) -> bool:
    order = (Verdict.CLEAN, Verdict.BOUNDED, Verdict.RETAINED, Verdict.INCONCLUSIVE, Verdict.LEAK)
    gpu_rank, host_rank = ((order.index(f.verdict), f.bytes_per_iteration or 0) for f in (gpu, host))
    return gpu_rank > host_rank


def _briefly(found: Finding) -> str:
    if found.verdict.rules_out_leak:
        return f"grew by under {reasons.limit_of(found)}"
    if found.verdict is not Verdict.LEAK:
        return "had not settled"
    rate = found.bytes_per_iteration
    return f"leaks {reasons.pace(found, rate)}" if rate else f"holds ever more {found.signal}"
