"""The words for what `watch` saw."""

from collections.abc import Iterator

from ortdiff.results.cell import Cell
from ortdiff.results.recording import Axis
from ortdiff.results.result import Ceiling, Watched, WatchedProcess
from ortdiff.results.signals import Signal
from ortdiff.results.verdict import Verdict
from ortdiff.units import format_duration, format_size
from ortdiff.verdict.wording import pace

_MOST_PROCESSES = 12
_LEAST_SHARE = 0.1  # of a process's growth, for a kind of memory to be named


def processes_of(watched: Watched) -> Iterator[str]:
    """Those that grow fastest come first."""
    ranked = sorted(
        watched.processes, key=lambda p: (-p.rates_per_second.get(Signal.RSS, 0), not p.rates_per_second)
    )
    for each in ranked[:_MOST_PROCESSES]:
        rising = "; ".join(_rising(each)) or "nothing rises"
        yield f"{each.name} (PID {each.pid}), RSS {format_size(each.rss_bytes)}: {rising}."
    if more := ranked[_MOST_PROCESSES:]:
        yield f"The result file has {len(more)} more."


def _rising(process: WatchedProcess) -> Iterator[str]:
    rates = process.rates_per_second
    rss = rates.get(Signal.RSS, 0)
    private = rates.get(Signal.RSS_ANON, 0)
    sizes = {"the heap and other private memory": private, "mapped files and shared memory": rss - private}
    for name, rate in (sizes if private or rss else {}).items():
        if rate > _LEAST_SHARE * rss:
            yield f"{name} +{pace(rate, Axis.SECOND)}"
    if on_gpu := rates.get(Signal.GPU):
        yield f"GPU memory +{pace(on_gpu, Axis.SECOND)}"
    yield from (
        f"{name} +{rates[name]:.2g} a second"
        for name in (Signal.THREADS, Signal.DESCRIPTORS)
        if rates.get(name)
    )


def library_of(watched: Watched, cell: Cell) -> str:
    if watched.library:
        return f"{'Its release cannot be told' if cell.label else cell.version}: {watched.library}"
    if cell.label == "no ORT":
        return "None was seen; it may be linked statically, or loaded in another process."
    return "Its libraries could not be read; watch as its user, or as root."


def time_left(ceiling: Ceiling, watched: Watched, cell: Cell) -> str:
    limit, left = format_size(ceiling.limit_bytes), format_size(ceiling.left_bytes)
    room = f"{left} is left of its cgroup's limit of {limit}"
    room = (
        room
        if ceiling.is_cgroup
        else f"No cgroup limit was found, and {left} is left of the machine's {limit}"
    )
    rate = sum(each.rates_per_second.get(Signal.RSS, 0) for each in watched.processes)
    if cell.verdict is Verdict.LEAK and cell.signal == Signal.RSS:
        rate = cell.byte_rate or 0
    if cell.verdict.rules_out_leak or not rate:
        return f"{room}."
    return f"{room}: about {format_duration(ceiling.left_bytes / rate)}, if it goes on at this rate."


def caution_on(watched: Watched) -> str:
    caution = "From outside, a leak, a filling cache and freed memory that malloc keeps can look alike."
    if not watched.next_command:
        return f"{caution} 'ortdiff run -- COMMAND' starts a copy of a program, and tells them apart."
    load = " LOAD is a command that sends a round of requests, and the copy needs a port of its own."
    caution += " Run this in its folder to measure a copy from inside."
    return caution + load * (" LOAD " in watched.next_command)
