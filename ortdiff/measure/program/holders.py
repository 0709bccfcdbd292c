"""Decides when to read a program's ledgers, to scan for lost blocks, and to count Python's containers."""

import contextlib
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from ortdiff.measure.program.containers import COST_FACTOR, GrowingContainers, joined
from ortdiff.measure.program.hub import Gone, Hub, Peer
from ortdiff.measure.program.pacing import LATE_S
from ortdiff.measure.program.phases import FEWEST_ITERATIONS
from ortdiff.measure.program.watched import Program
from ortdiff.measure.source import RunPlan
from ortdiff.results.facts import Container
from ortdiff.results.ledger import Ledger
from ortdiff.system.ledger.header import header_of
from ortdiff.targets.target import Kind
from ortdiff.verdict.ledger import needs_a_scan

if TYPE_CHECKING:
    from ortdiff.measure.program.accounts import Accounts

_EPOCH_GROWTH = 1.06  # so that no length of the run need be known in advance
_FIRST_SCAN_S, _SCAN_GROWTH = 0.5, 1.3


class Holders:
    def __init__(self, program: Program, hub: Hub, plan: RunPlan) -> None:
        self._hub, self._plan, self._target = hub, plan, program.target
        self._accounts: Accounts | None = None
        self._followed: dict[Peer, GrowingContainers] = {}
        self._heaps: Mapping[int, int] = {}
        self._origin = self._most_heap = 0
        self._began = self._scan_due = 0.0
        hub.on_ending = self._scan_at_the_end

    def close(self) -> None:
        if self._accounts:
            self._accounts.close()

    @property
    def ledger(self) -> Ledger | None:
        return self._accounts.ledger if self._accounts else None

    @property
    def containers(self) -> tuple[Container, ...]:
        # A worker that was replaced holds nothing any more. Once all have ended, their last counts stand.
        live = [peer for peer in self._followed if not peer.is_gone]
        peers = live if any(peer.iterations for peer in live) else self._followed
        return joined(each for peer in peers for each in self._followed[peer].found)

    @property
    def kept_across_phases(self) -> str | None:
        return next(filter(None, (each.kept_across_phases for each in self._followed.values())), None)

    def look(self, heaps: Mapping[int, int], position: int, origin: int) -> None:
        """At a checkpoint. `heaps` are by pid, and the latest phase began after `origin`."""
        now, self._heaps = time.monotonic(), heaps
        if not self._began:
            self._began, self._scan_due = now, now + _FIRST_SCAN_S
            if any(map(header_of, heaps)):
                from ortdiff.measure.program.accounts import Accounts

                self._accounts = Accounts()
        scans = False
        ledger, heap = self.ledger, sum(heaps.values())
        epoch_began = max([origin, *ledger.at[-1:]]) if ledger else 0
        # A fast leak that begins late may end the run within one epoch.
        if ledger and (
            position - origin >= _EPOCH_GROWTH * (epoch_began - origin)
            or heap >= _EPOCH_GROWTH * self._most_heap
        ):
            self._most_heap = max(self._most_heap, heap)
            self._read(position, scans := now >= self._scan_due and needs_a_scan(ledger))
        for peer in (peer for peer in self._hub.live if peer.is_python and peer.seen.status is None):
            followed = self._followed.setdefault(
                peer, GrowingContainers(peer, self._target.kind in (Kind.SCRIPT, Kind.COMMAND))
            )
            if origin > self._origin:
                followed.restart(origin)
            with contextlib.suppress(Gone):
                followed.follow(position, heaps.get(peer.pid), max(self._plan.deadline, now) + LATE_S, scans)
        self._origin = origin

    def look_closely(
        self, position: float, deadline: float, counts: bool, cleans_up: Callable[[], object]
    ) -> None:
        """Brings the ledger up to date, and with `counts` the containers, before a verdict rests on them."""
        if (ledger := self.ledger) and ledger.at and ledger.scanned_at < position:
            scans = needs_a_scan(ledger)
            if scans or ledger.at[-1] < position:
                cleans_up()  # the agent's own work since the checkpoint has left garbage
                self._read(position, scans)
        for followed in self._followed.values() if counts else ():
            with contextlib.suppress(Gone):
                followed.count_at_end(position, deadline)

    def _read(self, position: float, scans: bool) -> None:
        assert self._accounts
        began, pythons = time.monotonic(), {peer.pid for peer in self._hub.live if peer.is_python}
        self._accounts.read(
            self._heaps.keys(), position, pythons if scans else None, not self._target.command
        )
        if scans:
            now = time.monotonic()
            self._scan_due = max(
                now + COST_FACTOR * (now - began), self._began + _SCAN_GROWTH * (now - self._began)
            )

    def _scan_at_the_end(self, peer: Peer) -> None:
        """A program in C has dropped its own pointers by now, so that tells only what a brief one lost."""
        is_brief = self._hub.iterations < FEWEST_ITERATIONS
        accounts = self._accounts if peer.iterations == self._hub.iterations else None
        if accounts and (is_brief or (peer.is_python and needs_a_scan(accounts.ledger))):
            accounts.scan_at_the_end(peer.pid, peer.is_python, is_brief)
