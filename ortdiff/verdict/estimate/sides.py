"""The host and the GPU are judged by the same rule. This is all that differs between them."""

from dataclasses import dataclass

from ortdiff.model.finding import Memory
from ortdiff.model.recording import Recording, Series, Stop
from ortdiff.model.signals import METERS, Signal

HOST_LIMITS = (Stop.MEMORY, Stop.DESCRIPTORS, Stop.THREADS)


@dataclass(frozen=True)
class Side:
    """Series of one recording that get one verdict together."""

    series: list[Series]
    own_limits: tuple[Stop, ...]  # the stops that mean that this side ran out of something
    other_limits: tuple[
        Stop, ...
    ] = ()  # those that end a leak on this side too, though it may not be the cause
    memory: Memory | None = None  # where that is the same for all its series

    def is_exhausted(self, recording: Recording) -> bool:
        return recording.stopped_by in (*self.own_limits, *self.other_limits)


def host_side(recording: Recording) -> Side:
    """The built-in signals come first, in the order of their table."""
    names = dict.fromkeys([*METERS, *recording.series])
    series = (recording.series[name] for name in names if name in recording.series)
    return Side([each for each in series if each.meter.is_judged], HOST_LIMITS)


def gpu_side(recording: Recording, signal: str) -> Side:
    return Side([recording.series[signal]], (Stop.GPU_MEMORY,), (Stop.MEMORY,), Memory.GPU)


def gpu_signal(recording: Recording) -> Signal | None:
    """The process's own figure if NVML gives one, or else the device's.

    One failed reading rules a figure out. So does a zero for the process, since a CUDA context takes memory.
    """
    if recording.is_complete(Signal.GPU) and all(recording.second_half(Signal.GPU)):
        return Signal.GPU
    return Signal.GPU_DEVICE if recording.is_complete(Signal.GPU_DEVICE) else None
