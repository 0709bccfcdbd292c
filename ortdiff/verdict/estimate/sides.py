"""The host and the GPU are judged by the same rule. This is all that differs between them."""

from dataclasses import dataclass

from ortdiff.model.finding import Memory
from ortdiff.model.recording import Recording, Series, Stop
from ortdiff.model.signals import GPU_OF_THE_TREE, METERS, Signal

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


def gpu_side(recording: Recording, *signals: str) -> Side:
    return Side([recording.series[each] for each in signals], (Stop.GPU_MEMORY,), (Stop.MEMORY,), Memory.GPU)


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


def gpu_signal(recording: Recording) -> Signal | None:
    """Of those, the one that rose most, or else the largest."""

    def weight(signal: Signal) -> tuple[int, int]:
        values = recording.values(signal)
        return values[-1] - values[0], values[-1]

    return max(gpu_signals(recording), key=weight, default=None)
