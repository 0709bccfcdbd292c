"""Chooses a worker for each cell. Pure, so that the rules can be tested without a cluster."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from ortdiff.model.machine import Machine


@dataclass
class Worker:
    address: str
    machine: Machine
    slots: int
    running: int = 0
    obstacles: dict[Hashable, str | None] = field(default_factory=dict)  # by what a cell needs


class Placer:
    """A column stays on machines like the one that got its first cell, for as long as there are any."""

    def __init__(self) -> None:
        self._homes: dict[Hashable, Machine] = {}

    def choose(self, column: Hashable, able: Sequence[Worker]) -> Worker | None:
        """None if the cell must wait."""
        home = self._homes.get(column)
        alike = [worker for worker in able if home and worker.machine.is_like(home)]
        free = [worker for worker in alike or able if worker.running < worker.slots]
        chosen = min(free, key=lambda worker: worker.running / worker.slots, default=None)
        if chosen and not alike:
            self._homes[column] = chosen.machine
        return chosen
