"""Takes two dumps of a program's managed heap, some iterations apart, in a temporary folder."""

import time
from functools import partial
from pathlib import Path

from ortdiff.measure.heaps import java, node
from ortdiff.measure.heaps.names import holder_of_growth
from ortdiff.measure.program.process import AgentProcess
from ortdiff.results.measurement import Holder
from ortdiff.system.processes.supervisor import Supervisor

OPTIONS = {"java": ("JAVA_TOOL_OPTIONS", java.OPTIONS), "javascript": ("NODE_OPTIONS", node.OPTIONS)}
_SNAPSHOT_S = 60


def find_holder(
    process: AgentProcess, supervisor: Supervisor, folder: Path, stops: tuple[int, int], leak_rate: float
) -> Holder | None:
    """Raises Halted, or OSError if a dump could not be made."""
    readers, positions = [], []
    for number, stop in enumerate(stops):
        process.go_to(stop)
        peer, path = max(process.hub.live, key=lambda peer: peer.iterations), folder / f"{number}.dump"
        if peer.seen.runtime == "java":
            java.dump(supervisor, peer.pid, path)
            readers.append(partial(java.weights_in, supervisor, path, java.packages_by_class(peer.pid)))
        else:
            _snapshot(process, folder / str(peer.pid), path)
            readers.append(partial(node.weights_in, path))
        positions.append(process.position)
    before, after = (read() for read in readers)
    return holder_of_growth(before, after, positions[1] - positions[0], leak_rate)


def _snapshot(process: AgentProcess, base: Path, path: Path) -> None:
    """Node takes it in its event loop, so the program must go on meanwhile."""
    (request := base.with_suffix(".wanted")).touch()
    deadline = time.monotonic() + _SNAPSHOT_S
    while request.exists() and time.monotonic() < deadline:
        process.go_to(process.position + 1)
    base.with_suffix(".snapshot").rename(path)
