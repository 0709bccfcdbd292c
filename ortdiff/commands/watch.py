"""`ortdiff watch`: whether a process that is already running leaks."""

import sys
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from msgspec.structs import asdict, replace

from ortdiff import __version__
from ortdiff.commands.observer import Observer
from ortdiff.measure.host import this_machine
from ortdiff.measure.recorder import record
from ortdiff.measure.running.doubts import doubt_about
from ortdiff.measure.running.loaded import Loaded, loaded_in
from ortdiff.measure.running.next_command import next_command
from ortdiff.measure.running.source import RunningSource
from ortdiff.measure.running.tree import OF_EACH, RunningTree
from ortdiff.measure.source import RunPlan
from ortdiff.results.build import Build, Origin
from ortdiff.results.cell import Cell
from ortdiff.results.file import default_result_path, replaceable, save_result
from ortdiff.results.measurement import Attempt, Checks, Library, Limits
from ortdiff.results.recording import Recording, Role, Series, Stop
from ortdiff.results.redaction.secrets import Secrets
from ortdiff.results.result import Result, Watched, WatchedProcess
from ortdiff.results.sharing import fit_to_save
from ortdiff.results.signals import Signal
from ortdiff.results.trace import Trace
from ortdiff.results.verdict import Verdict
from ortdiff.system.machine import ceiling_of
from ortdiff.targets.writable import writable_file
from ortdiff.units import KIB, format_duration, parse_seconds
from ortdiff.verdict.judge import judge
from ortdiff.verdict.stop import Requirement, is_enough
from ortdiff.verdict.trend import Shape, trend_of

LONGEST_S = 600.0  # without --duration
MIN_TIME_S = 45.0  # before evidence can end it: no cross-check can tell a warm-up from a leak here
_LOOK_EVERY_S = 3.0
_LOOKS_AT_A_LEAK = 3  # noise that is judged often will at times line up once
_LEAST_RISE_BYTES = 64 * KIB  # for a size to be listed as rising


def watch(
    pid: int, duration: str | None, json: str | None, observer: Observer, is_interrupted: Callable[[], bool]
) -> Result:
    duration_s = LONGEST_S if duration is None else parse_seconds(duration, "--duration")
    limits = Limits(timeout_s=2 * duration_s, max_memory_bytes=sys.maxsize, duration_s=duration_s)
    tree = RunningTree(pid)
    path = (
        default_result_path(f"pid_{pid}") if json is None else replaceable(writable_file(json, "--json", ()))
    )
    session = _Watch(tree, limits, observer)
    observer.say(
        f"watching {session.name} for up to {format_duration(duration_s)}; Ctrl-C ends it with a verdict"
    )
    main = session.record(is_interrupted, ends_on_evidence=duration is None)
    result = Result(
        cells=(session.cell(main),),
        watched=replace(session.watched, processes=tuple(_processes(main, tree))),
        notes=tuple(_notes(tree, main, is_interrupted())),
        command=("ortdiff", "watch", str(pid), *(["--duration", duration] if duration else [])),
        ortdiff_version=__version__,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        machine=this_machine(),
        limits=limits,
    )
    result = fit_to_save(result, Secrets())
    save_result(result, path)
    observer.saved(path)
    return result


class _Watch:
    def __init__(self, tree: RunningTree, limits: Limits, observer: Observer) -> None:
        self._tree, self._limits, self._observer = tree, limits, observer
        self.name = f"{tree.names[tree.root.pid]} (PID {tree.root.pid})"
        self._loaded, self.watched = Loaded(), Watched(pid=tree.root.pid)
        self._leaks_in_a_row = 0
        self._look()

    def _look(self) -> None:
        """Now and then, since ORT may be loaded late, and nothing can be read once the process has ended."""
        self._looked_at = time.monotonic()
        if self._loaded.library is None:
            loaded = loaded_in({pid: self._tree.names[pid] for pid in self._tree.pids})
            self._loaded = loaded if loaded.is_known or not self._loaded.is_known else self._loaded
        if command := next_command(self._tree.root, self._loaded):
            library = self._loaded.library
            self.watched = replace(
                self.watched, library=str(library) if library else None, next_command=command
            )
        if self._tree.root.is_running():
            self.watched = replace(self.watched, ceiling=ceiling_of(self.watched.pid))

    def record(self, is_interrupted: Callable[[], bool], ends_on_evidence: bool) -> Recording:
        """The longest stretch in which no process of the tree ended."""

        def should_stop(so_far: Recording) -> Stop | None:
            self._observer.sampled(so_far)
            if is_interrupted():
                return Stop.DURATION
            if time.monotonic() - self._looked_at < _LOOK_EVERY_S:
                return None
            self._look()
            return Stop.EVIDENCE if ends_on_evidence and self._has_answer(so_far) else None

        source, end = (
            RunningSource(self._tree, self._limits),
            time.monotonic() + (self._limits.duration_s or 0),
        )
        longest = None
        while True:
            left_s = max(end - time.monotonic(), 0.001)
            stretch = record(source, RunPlan(Role.MAIN, end + 1, should_stop, duration_s=left_s))
            if longest is None or stretch.length > longest.length or stretch.stopped_by is Stop.EVIDENCE:
                longest = stretch
            if stretch.stopped_by is not Stop.ENDED or self._tree.has_ended:
                return longest
            self._observer.say("a worker has ended or been replaced, so the curve starts again")

    def _has_answer(self, so_far: Recording) -> bool:
        """No length of time is known to outlast a cache, so a leak need only hold for several looks."""
        verdict = self.cell(so_far).verdict
        self._leaks_in_a_row = self._leaks_in_a_row + 1 if verdict is Verdict.LEAK else 0
        if verdict is Verdict.LEAK:
            return so_far.length >= MIN_TIME_S and self._leaks_in_a_row >= _LOOKS_AT_A_LEAK
        return verdict.rules_out_leak and is_enough(so_far, self._limits, MIN_TIME_S, Requirement())

    def cell(self, main: Recording) -> Cell:
        loaded, limits = self._loaded, self._limits
        checks = Checks(
            library=Library.NONE if loaded.is_known and not loaded.library else Library.THIS_BUILD
        )
        checks = replace(checks, failure=doubt_about(judge([main], limits, checks), main, self._tree, loaded))
        label = "" if loaded.version else "no ORT" if checks.library is Library.NONE else "unknown ORT"
        provider = "gpu" if Signal.GPU in main.series else "cpu"
        return Cell(
            id=f"{self.name}/{loaded.version or label}/{provider}",
            scenario=self.name,
            version=loaded.version or "0",
            label=label,
            provider=provider,
            build=Build(package="onnxruntime", source=Origin.ENVIRONMENT),
            traces=(Trace.of(main),),
            attempts=(Attempt(limits=limits, checks=checks),),
            seconds=round(main.length, 2),
            **asdict(judge([main], limits, checks)),
        )


def _processes(main: Recording, tree: RunningTree) -> Iterator[WatchedProcess]:
    pids = [pid for pid in tree.names if f"{Signal.RSS}.{pid}" in main.series]
    for pid, suffix in ({pid: f".{pid}" for pid in pids} or {tree.root.pid: ""}).items():
        series = {
            str(signal): main.series[signal + suffix] for signal in OF_EACH if signal + suffix in main.series
        }
        rates = {signal: rate for signal, each in series.items() if (rate := _rise_rate(each))}
        if series:
            rss_bytes = series[Signal.RSS].values[-1]
            yield WatchedProcess(pid=pid, name=tree.names[pid], rss_bytes=rss_bytes, rates_per_second=rates)


def _rise_rate(series: Series) -> float:
    """It is 0 unless the rise is clear of the noise."""
    is_count = series.meter.signal.startswith((Signal.THREADS, Signal.DESCRIPTORS))
    trend = trend_of(series.at, series.values, 0 if is_count else _LEAST_RISE_BYTES)
    return round(trend.rate, 3) if trend and trend.shape is not Shape.LEVEL else 0


def _notes(tree: RunningTree, main: Recording, was_interrupted: bool) -> Iterator[str]:
    if tree.has_ended:
        yield "The process ended while it was watched; what had been sampled is kept."
    if was_interrupted:
        yield "The watch was interrupted, and is judged on what had been sampled."
    if count := tree.workers_ended:
        yield (
            f"{count} of its workers ended meanwhile, so only the longest stretch without that was kept and "
            f"judged ({main.length:,.0f} s)."
        )
    if main.at and not main.is_complete(Signal.DESCRIPTORS):
        yield "Its descriptors could not be counted; watch as its user, or as root."
