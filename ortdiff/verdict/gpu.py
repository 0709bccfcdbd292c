"""The GPU's side of one recording, and how it joins the host's."""

from bisect import bisect_left

from msgspec.structs import replace

from ortdiff.model.finding import Finding, GpuFigures, GpuReading
from ortdiff.model.measurement import Checks, Device, Limits
from ortdiff.model.reasons import GpuUnreadable, Note, OtherSide, Plain
from ortdiff.model.recording import Mark, Recording, Stop
from ortdiff.model.signals import GPU_OF_THE_TREE, Signal
from ortdiff.model.verdict import Verdict
from ortdiff.units import MIB
from ortdiff.verdict.decide import decide, undecided
from ortdiff.verdict.estimate.evidence import settled_level, weigh
from ortdiff.verdict.estimate.pace import threshold_of
from ortdiff.verdict.estimate.sides import gpu_side, gpu_signal, gpu_signals

# Growth that keeps this much of its pace while the target rests is another program's.
_OTHER_PROGRAMS_SHARE = 0.5
_SPARE_BYTES = 256 * MIB
_READINGS = {Signal.GPU_DEVICE: GpuReading.DEVICE, None: GpuReading.NONE}
_FROM_BEST_TO_WORST = (Verdict.CLEAN, Verdict.BOUNDED, Verdict.RETAINED, Verdict.INCONCLUSIVE, Verdict.LEAK)


def judge_gpu(recording: Recording, limits: Limits) -> Finding:
    signal = gpu_signal(recording)
    if signal is None:
        return replace(undecided(recording), reason=GpuUnreadable(recording.facts.gpu_fault))
    found = decide(recording, gpu_side(recording, *gpu_signals(recording)), limits)
    found = replace(found, meter=found.meter or recording.series[signal].meter)
    # A few samples are the host's matter to report; the GPU's side then just has no answer.
    if found.verdict is Verdict.TIMEOUT:
        return replace(found, verdict=Verdict.INCONCLUSIVE)
    if found.verdict is Verdict.LEAK and signal is Signal.GPU_DEVICE and _grew_at_rest(recording, signal):
        return _in_doubt(found, Plain.GPU_GREW_AT_REST)
    unowned_grows = found.verdict.rules_out_leak and _unowned_grows(recording, limits)
    if unowned_grows and not _grew_at_rest(recording, Signal.GPU_UNOWNED):
        return _in_doubt(found, Plain.GPU_UNOWNED_GREW)
    return found


def _in_doubt(found: Finding, reason: Plain) -> Finding:
    return replace(
        found.without_figures(Verdict.INCONCLUSIVE, reason), meter=found.meter, window=found.window
    )


def _unowned_grows(recording: Recording, limits: Limits) -> bool:
    if gpu_signal(recording) is not Signal.GPU or not recording.is_complete(Signal.GPU_UNOWNED):
        return False
    evidence = weigh(recording, gpu_side(recording, Signal.GPU_UNOWNED), threshold_of(recording, limits))
    return bool(evidence and evidence.leaks)


def _grew_at_rest(recording: Recording, signal: Signal) -> bool:
    mark, values, seconds = recording.marks.get(Mark.IDLE, {}), recording.values(signal), recording.seconds
    if signal not in mark:
        return False
    first = bisect_left(seconds, seconds[-1] / 4)
    per_s = (values[-1] - values[first]) / max(seconds[-1] - seconds[first], 1e-3)
    rise = mark[signal] - values[-1]
    return rise > 0 and rise >= _OTHER_PROGRAMS_SHARE * per_s * mark["rested_ms"] / 1000


def needs_a_rest(recording: Recording, limits: Limits) -> bool:
    """Whether the verdict would depend on growth that may be another program's."""
    by_device = gpu_signal(recording) is Signal.GPU_DEVICE
    return (by_device and judge_gpu(recording, limits).verdict is Verdict.LEAK) or _unowned_grows(
        recording, limits
    )


def is_filling_up(recording: Recording, limits: Limits) -> bool:
    """Once the device is full ORT fails or falls back to the CPU, so a leak is stopped before that."""
    free = recording.values(Signal.GPU_FREE)
    if len(free) < 2 or free[-1] > _SPARE_BYTES + 3 * (free[-2] - free[-1]):
        return False
    return judge_gpu(replace(recording, stopped_by=Stop.GPU_MEMORY), limits).verdict is Verdict.LEAK


def join_sides(host: Finding, gpu: Finding, recording: Recording, checks: Checks) -> Finding:
    """The worse side gives the verdict, and the other a caveat. `recording` is the one that `gpu` is from."""
    signal, device = gpu_signal(recording), checks.device
    was_seen = any(any(recording.values(each)) for each in GPU_OF_THE_TREE)
    if device is Device.UNMEASURED or (device is Device.OTHER and not was_seen):
        unmeasured = GpuFigures(reading=GpuReading.NONE, verdict=Verdict.INCONCLUSIVE)
        note = Note.DEVICE_IN_RSS if checks.rss_includes_device else Note.DEVICE_NOT_MEASURED
        return replace(host, gpu=unmeasured).with_caveat(note)
    if device is Device.HOST and not was_seen:
        return host
    if _rank(gpu) <= _rank(host):
        found = host.with_caveat(OtherSide(gpu, is_gpu=True) if signal else Note.GPU_UNREADABLE)
    else:
        found = gpu.with_caveat(OtherSide(host, is_gpu=False))
        if gpu.verdict.rules_out_leak:  # a cell's limits are always the host's
            found = replace(
                host, verdict=gpu.verdict, meter=gpu.meter, reason=gpu.reason, caveats=found.caveats
            )
    if signal is Signal.GPU_DEVICE:
        found = found.with_caveat(Note.WHOLE_DEVICE)
    if checks.rss_includes_device and host.verdict is not Verdict.CLEAN:
        found = found.with_caveat(Note.DEVICE_IN_RSS)
    figures = GpuFigures(
        reading=_READINGS.get(signal, GpuReading.PROCESS),
        verdict=gpu.verdict,
        byte_rate=gpu.byte_rate,
        interval=gpu.interval,
        byte_limit=gpu.byte_limit,
        steady_bytes=max(0, settled_level(recording, signal)) if signal else None,
    )
    return replace(found, gpu=figures)


def _rank(found: Finding) -> tuple[int, float]:
    return _FROM_BEST_TO_WORST.index(found.verdict), found.byte_rate or 0
