"""Progress on standard error: live on a terminal, and plain lines in a log."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from ortdiff.commands.observer import Observer
from ortdiff.measure.recorder import Progress as CellProgress
from ortdiff.reports.sparkline import ASCII, BLOCKS, curve
from ortdiff.reports.text import one_line, pace_of, rate_of
from ortdiff.results.cell import Cell
from ortdiff.results.recording import Axis, Recording, Role
from ortdiff.results.signals import Signal
from ortdiff.units import format_size

_CURVE_WIDTH = 24
_LOG_EVERY_S = 10


def _curve_of(so_far: Recording) -> str:
    rss, levels = (
        so_far.series[Signal.RSS],
        BLOCKS if sys.stderr.encoding.lower().startswith("utf") else ASCII,
    )
    return (
        f"RSS {format_size(rss.values[0])} {curve(rss, _CURVE_WIDTH, levels)} {format_size(rss.values[-1])}"
    )


class LogProgress(Observer):
    def __init__(self) -> None:
        self.result_path: Path | None = None
        self._queued = self._finished = 0
        self._lock = threading.Lock()
        self._provisional: dict[str, str] = {}  # by cell

    def say(self, message: str) -> None:
        with self._lock:
            sys.stderr.write(one_line(message) + "\n")
            sys.stderr.flush()

    def queued(self, count: int) -> None:
        self._queued += count

    def advanced(self, cell_id: str, progress: CellProgress) -> None:
        if found := progress.provisional:
            if cell_id not in self._provisional:
                self.say(f"{cell_id} grows by {pace_of(found)} so far; going on, to tell a leak from a cache")
            self._provisional[cell_id] = rate_of(found)

    def sampled(self, so_far: Recording) -> None:
        if len(so_far.at) == 1 or so_far.at[-1] // _LOG_EVERY_S > so_far.at[-2] // _LOG_EVERY_S:
            self.say(f"{so_far.length:,.0f} s: {_curve_of(so_far)}")

    def finished(self, cell: Cell, is_repeat: bool) -> None:
        self._provisional.pop(cell.id, None)
        self._finished += 1
        outcome = f"{cell.verdict} {rate_of(cell)}".strip()
        effort = (
            f" ({cell.length:,} iterations, {cell.seconds:.1f} s)"
            if cell.length and cell.axis is not Axis.SECOND
            else ""
        )
        self.say(f"[{self._finished}/{self._queued}] {cell.id}{' again' * is_repeat}: {outcome}{effort}")

    def saved(self, path: Path) -> None:
        self.result_path = path


class LiveProgress(LogProgress):
    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn
        from rich.table import Column

        super().__init__()
        self.display = Progress(
            SpinnerColumn(),
            # Wrapped in a narrow terminal, where rich would cut them off.
            TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold")),
            BarColumn(bar_width=12),
            TextColumn("{task.fields[status]}", markup=False, table_column=Column(overflow="fold")),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=5,
        )
        self._overall = self.display.add_task("preparing", total=None, status="")
        self._running: dict[str, TaskID] = {}

    def say(self, message: str) -> None:
        self.display.console.print(one_line(message), style="dim", markup=False, highlight=False, emoji=False)

    def queued(self, count: int) -> None:
        super().queued(count)
        self._show_overall()

    def advanced(self, cell_id: str, progress: CellProgress) -> None:
        if found := progress.provisional:
            self._provisional[cell_id] = rate_of(found)
        if progress.iterations is None:
            return
        if cell_id not in self._running:
            self._running[cell_id] = self.display.add_task(one_line(cell_id), total=None, status="")
        check = "" if progress.role is Role.MAIN else f" ({progress.role.replace('_', ' ')})"
        so_far = f", so far a leak of {self._provisional[cell_id]}" if cell_id in self._provisional else ""
        self.display.update(
            self._running[cell_id], status=f"{progress.iterations:,} iterations{check}{so_far}"
        )

    def sampled(self, so_far: Recording) -> None:
        self.display.update(self._overall, description="watching", status=_curve_of(so_far))

    def finished(self, cell: Cell, is_repeat: bool) -> None:
        if cell.id in self._running:
            self.display.remove_task(self._running.pop(cell.id))
        super().finished(cell, is_repeat)
        self._show_overall()

    def _show_overall(self) -> None:
        done, total = self._finished, self._queued
        self.display.update(
            self._overall, description="cells", completed=done, total=total, status=f"{done}/{total}"
        )


@contextlib.contextmanager
def showing_progress() -> Iterator[LogProgress]:
    is_live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    progress = LiveProgress() if is_live else LogProgress()
    try:
        with progress.display if isinstance(progress, LiveProgress) else contextlib.nullcontext():
            yield progress
    except KeyboardInterrupt:
        if progress.result_path:
            progress.say(f"The finished cells are saved in {progress.result_path}; the same command resumes.")
        raise
