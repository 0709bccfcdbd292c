"""Lengths, rates and limits, as phrases. Each is along the axis that it is given with."""

import math
from collections.abc import Mapping

from ortdiff.results.facts import Unprobed
from ortdiff.results.finding import Finding, Memory
from ortdiff.results.measurement import IneffectiveSetting, Limits, NoEffect
from ortdiff.results.recording import Axis, Recording, Stop
from ortdiff.results.signals import HANDLES_OF
from ortdiff.units import format_rate

# What ended a run, and what would let it go on.
_ENDINGS = {
    Stop.TIME: ("the time limit", "--timeout"),
    Stop.ITERATIONS: ("the fixed length", "--iterations"),
    Stop.DURATION: ("the fixed length", "--duration"),
    Stop.MEMORY: ("the memory limit", "raise --max-memory"),
    Stop.GPU_MEMORY: ("the end of the GPU's memory", "use a larger GPU"),
    Stop.ENDED: ("its own end", "make it run longer"),
    Stop.DESCRIPTORS: ("the limit on descriptors", "raise it with ulimit -n"),
    Stop.THREADS: ("the limit on threads", "start fewer threads in a step"),
}
UNPROBED = {
    Unprobed.TURNED_OFF: "ORTDIFF_NO_PROBE is set",
    Unprobed.PLATFORM: "it needs Linux with glibc, on x86-64 or AArch64",
    Unprobed.NO_COMPILER: "there is no C compiler to build it: install cc, or ziglang beside ortdiff",
    Unprobed.BUILD_FAILED: "it did not compile here",
    Unprobed.NO_RUN_SEEN: "it saw no Run, as when ORT is linked statically",
    Unprobed.FEW_RUNS: "the program went on for long without a Run",
    Unprobed.FAILED_WITH_IT: "the program failed with it",
}
_NO_EFFECT = {
    NoEffect.OVERRIDDEN: "ORT overrode it",
    NoEffect.NO_ARENA: "a session has no arena",
    NoEffect.OTHER_ALLOCATOR: "the process uses {allocator}",
    NoEffect.NOT_GLIBC: "only glibc's malloc reads it",
    NoEffect.NO_SESSION: "no session was created in the measured process",
    NoEffect.NO_AGENT: "it cannot be set from outside",
    NoEffect.CPU_TAKES_NO_OPTIONS: "the CPU provider takes no options",
    NoEffect.UNKNOWN_KEY: "this build does not know the key",
}


def ending_and_cure(recording: Recording, limits: Limits, factor: float = 3) -> tuple[str, str]:
    """The cure is for a run that is `factor` times as long."""
    ending, cure = _ENDINGS.get(recording.stopped_by or Stop.TIME, _ENDINGS[Stop.TIME])
    if cure.startswith("--"):
        given = {"--iterations": limits.iterations, "--duration": limits.duration_s}.get(cure)
        cure = f"try about {cure} {_two_digits_up((given or limits.timeout_s) * factor):.0f}"
    return ending, cure


def _two_digits_up(number: float) -> float:
    unit = 10 ** max(0, int(math.log10(number)) - 1)
    return float(math.ceil(number / unit) * unit)


def length_of(run: Finding | Recording) -> str:
    if run.axis is Axis.SECOND:
        return f"{run.length:,.0f} s"
    return f"{run.length:,.0f} {run.axis}{'' if run.length == 1 else 's'}"


def per_unit(axis: Axis) -> str:
    return "an iteration" if axis is Axis.ITERATION else f"a {axis.unit}"


def pace(byte_rate: float | None, axis: Axis) -> str:
    return f"{format_rate(byte_rate or 0)} {per_unit(axis)}"


def leak_size(leak: Finding) -> str:
    """In bytes and in whatever is counted: "210 KB and 1 thread an iteration"."""
    where = " of GPU memory" if leak.memory is Memory.GPU else ""
    sizes = [format_rate(leak.byte_rate) + where] if leak.byte_rate else []
    if count := leak.count_rate:
        things = (
            (leak.signal or "").removeprefix(HANDLES_OF).removesuffix("s" if f"{count:.2g}" == "1" else "")
        )
        sizes.append(f"{float(f'{count:.2g}'):g} {things}")
    each = (
        ", or " + " and ".join(for_each_session(leak.handles_per_session)) if leak.handles_per_session else ""
    )
    return f"{' and '.join(sizes)} {per_unit(leak.axis)}{each}"


def for_each_session(handles: Mapping[str, int]) -> list[str]:
    return [f"{count} {kind} for each InferenceSession" for kind, count in handles.items()]


def handles_at(rate: float, kind: str) -> str:
    return (
        f"{rate:.3g} {kind} an iteration"
        if rate >= 0.5
        else f"one {kind} in every {1 / rate:,.0f} iterations"
    )


def rounded_up(byte_rate: float | None) -> str:
    """A limit must never claim more than was measured."""
    return format_rate(_two_digits_up(max(byte_rate or 0, 1)))


def under_limit(byte_limit: float | None, run: Finding | Recording) -> str:
    return f"under {rounded_up(byte_limit)} {per_unit(run.axis)} over {length_of(run)}"


def had_no_effect(setting: IneffectiveSetting) -> str:
    cause = f", as {_NO_EFFECT[setting.cause].format(allocator=setting.allocator)}" if setting.cause else ""
    return f"did not take effect{cause}"
