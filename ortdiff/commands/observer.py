"""How a workflow tells of its progress. Methods may be called from any thread."""

from pathlib import Path

from ortdiff.measure.recorder import Progress
from ortdiff.results.cell import Cell
from ortdiff.results.recording import Recording


class Observer:
    """Ignores everything; the command line overrides what it shows."""

    def say(self, message: str) -> None: ...

    def queued(self, count: int) -> None: ...

    def advanced(self, cell_id: str, progress: Progress) -> None: ...

    def sampled(self, so_far: Recording) -> None:
        """Of a process that is being watched."""

    def finished(self, cell: Cell, is_repeat: bool) -> None: ...

    def saved(self, path: Path) -> None: ...
