"""The GPU's side of one recording. It is judged by the same rule as the host's."""

from dataclasses import replace

from msgspec import structs

from ortdiff.results.finding import Memory
from ortdiff.results.measurement import Limits
from ortdiff.results.recording import Mark, Recording, Stop
from ortdiff.results.signals import GPU_OF_THE_TREE, Signal
from ortdiff.units import MIB
from ortdiff.verdict.cuda import counted_rises
from ortdiff.verdict.holders import on_the_gpu
from ortdiff.verdict.rise import Rise
from ortdiff.verdict.rule import Evidence
from ortdiff.verdict.series import rise_of
from ortdiff.verdict.trend import Shape

_OTHER_PROGRAMS_SHARE = 0.5  # growth that keeps this much of its pace while the target rests is not its own
_SAME_RATE = 1.25  # as a factor
_SPARE_BYTES = 256 * MIB
_GREW_AT_REST = (
    "The GPU's memory grew even while the scenario rested, and NVML gave no figure for its process; "
    "stop the other programs on that GPU."
)
_UNOWNED_GREW = (
    "GPU memory that NVML gives to no process grew with the scenario, as managed memory does; "
    "look for it with the CUDA profiler."
)


def gpu_signals(recording: Recording) -> list[Signal]:
    """The process's own figures, from each meter that has seen it, or else the device's.

    One failed reading rules them out. A zero rules out CUDA's, since a context takes memory.
    """
    own = [signal for signal in GPU_OF_THE_TREE if any(recording.values(signal))]
    is_whole = all(map(recording.is_complete, own))
    own = [signal for signal in own if signal is not Signal.GPU or all(recording.second_half(signal))]
    if own and is_whole:
        return own
    return [Signal.GPU_DEVICE] if recording.is_complete(Signal.GPU_DEVICE) else []


def is_counted(recording: Recording) -> bool:
    return bool(recording.second_half(Signal.CUDA_DEVICE))


def gpu_signal(recording: Recording) -> Signal | None:
    """Of those, the one that rose most, or else the largest."""

    def weight(signal: Signal) -> tuple[int, int]:
        values = recording.values(signal)
        return values[-1] - values[0], values[-1]

    return max(gpu_signals(recording), key=weight, default=None)


def _rises(recording: Recording, *signals: Signal) -> list[Rise]:
    return [
        replace(rise, memory=Memory.GPU)
        for each in signals
        for rise in rise_of(recording.series[each], recording)
    ]


def _not_its_own(recording: Recording) -> list[Rise]:
    """Steady growth that may be another program's."""
    signal = gpu_signal(recording)
    shared = Signal.GPU_UNOWNED if signal is Signal.GPU else signal
    is_read = shared in (Signal.GPU_UNOWNED, Signal.GPU_DEVICE) and recording.is_complete(shared)
    return [rise for rise in _rises(recording, shared) if rise.is_steady] if shared and is_read else []


def needs_a_rest(recording: Recording) -> bool:
    return bool(_not_its_own(recording))


def _grew_at_rest(recording: Recording, rise: Rise) -> bool:
    mark, signal = recording.marks.get(Mark.IDLE, {}), rise.meter.signal
    per_ms = rise.rate * recording.length / max(1000 * recording.seconds[-1], 1)
    return (
        signal in mark
        and mark[signal] - recording.values(signal)[-1] >= _OTHER_PROGRAMS_SHARE * per_ms * mark["rested_ms"]
    )


def gpu_evidence(recording: Recording, limits: Limits) -> Evidence:
    """Two meters may show the same memory, so only the one that shows most counts."""
    signals = gpu_signals(recording)
    rises = sorted(
        _rises(recording, *signals), key=lambda rise: (rise.is_steady, rise.is_growing, rise.trend.limit)
    )[-1:]
    for rise in _not_its_own(recording):
        is_unowned = rise.meter.signal == Signal.GPU_UNOWNED
        if is_unowned != _grew_at_rest(recording, rise):
            doubt = replace(
                rise.at(rise.rate, Shape.RISING), doubt=_UNOWNED_GREW if is_unowned else _GREW_AT_REST
            )
            rises = [*rises, doubt] if is_unowned else [doubt]
    if is_counted(recording):
        counted = list(counted_rises(recording, of_bytes=True))
        # The driver's figure adds what NVIDIA's libraries take for themselves.
        known = sum(
            rise.rate for rise in counted if rise.is_steady and rise.meter.signal == Signal.CUDA_DEVICE
        )
        rest = (
            rise.at(rise.rate - known) for rise in rises if not known or rise.trend.rate > _SAME_RATE * known
        )
        rises = [*(counted or _rises(recording, Signal.CUDA_DEVICE)), *rest]
    return Evidence(recording, limits, [on_the_gpu(rise, recording) for rise in rises], is_gpu=True)


def is_filling_up(recording: Recording, limits: Limits) -> bool:
    """Once the device is full ORT fails or falls back to the CPU, so a leak is stopped before that."""
    free = recording.values(Signal.GPU_FREE)
    if len(free) < 2 or free[-1] > _SPARE_BYTES + 3 * (free[-2] - free[-1]):
        return False
    return bool(gpu_evidence(structs.replace(recording, stopped_by=Stop.GPU_MEMORY), limits).leaks)
