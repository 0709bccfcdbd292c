"""Chooses a worker for each cell. Pure, so that the rules can be tested without a cluster."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from ortdiff.model.machine import Machine


@dataclass
class Worker:
    address: str
    machine: Machine
    slots: int
    variables: dict[str, str] = field(default_factory=dict)  # that steer its cells' allocator or threads
    running: int = 0
    obstacles: dict[Hashable, str | None] = field(default_factory=dict)  # by what a cell needs


class Placer:
    """A column stays on workers like the one that got its first cell, for as long as there are any."""

    def __init__(self) -> None:
        self._homes: dict[Hashable, Worker] = {}

    def choose(self, column: Hashable, able: Sequence[Worker]) -> Worker | None:
        """None if the cell must wait."""
        home = self._homes.get(column)
        # Other variables rule out a comparison, where another machine only weakens it.
        comparable = [worker for worker in able if home and worker.variables == home.variables]
        alike = [worker for worker in comparable if home and worker.machine.is_like(home.machine)]
        free = [worker for worker in alike or comparable or able if worker.running < worker.slots]
        chosen = min(free, key=lambda worker: worker.running / worker.slots, default=None)
        if chosen and not alike:
            self._homes[column] = chosen
        return chosen
