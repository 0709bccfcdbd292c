"""Asks what holds the heaps of a program's processes: lost blocks, or Python's containers."""

import contextlib
import math
import time
from collections.abc import Mapping

from ortdiff.measure.program.hub import Gone, Hub, Peer
from ortdiff.measure.program.inspection import GrowingContainers, LostBlocks, joined
from ortdiff.measure.program.pacing import LATE_S
from ortdiff.measure.program.watched import Program
from ortdiff.measure.source import RunPlan
from ortdiff.model.facts import Container
from ortdiff.model.recording import Recording, Role, Series
from ortdiff.model.signals import METERS, Sample, Signal
from ortdiff.plan.target import Kind
from ortdiff.units import KIB
from ortdiff.verdict.stop import scan_period_s

_SCAN_PERIOD_S = 0.5  # many programs end within seconds, and only lost blocks tell a native leak from a cache
_HURRIED_COST_FACTOR = 2  # while the heap falls, only lost blocks can show a leak
_FALL_BYTES = 256 * KIB


class Holders:
    def __init__(self, program: Program, hub: Hub, plan: RunPlan) -> None:
        self._hub, self._plan, target = hub, plan, program.target
        period_s = scan_period_s(program.limits) if target.takes_steps else _SCAN_PERIOD_S
        self._lost = LostBlocks(period_s, may_stop=not target.command)
        self._followed: dict[Peer, GrowingContainers] = {}
        self._origin, self._is_script = 0, target.kind is Kind.SCRIPT
        self._began: float | None = None
        self._last_scan: tuple[int, int] | None = None  # its position, and the bytes
        hub.on_ending = self._scan_at_the_end

    @property
    def containers(self) -> tuple[Container, ...]:
        # A worker that was replaced holds nothing any more. Once all have ended, their last counts stand.
        live = [peer for peer in self._followed if not peer.is_gone] or self._followed
        return joined(each for peer in live for each in self._followed[peer].found)

    def look(
        self, so_far: Recording, sample: Sample, heaps: Mapping[int, int], position: int, origin: int
    ) -> Sample:
        """At a checkpoint. `heaps` are by pid, and the latest phase began after `origin`."""
        live, now = self._hub.live, time.monotonic()
        self._began = self._began or now
        if max(so_far.second_half(Signal.HEAP), default=0) > sample.get(Signal.HEAP, 0) + _FALL_BYTES:
            self._lost.cost_factor = _HURRIED_COST_FACTOR
        # A run of a fixed length cannot wait for the two scans that show a leak beside a capped cache.
        length = self._plan.iterations or math.inf
        is_halfway = so_far.length < length / 2 <= position
        lost = self._scan(heaps, sample, position >= length)
        for peer in (peer for peer in live if peer.is_python and peer.seen.status is None):
            followed = self._followed.setdefault(peer, GrowingContainers(peer, self._is_script))
            if origin > self._origin:
                followed.restart(origin)
            own = {Signal.HEAP.value: heaps[peer.pid]} if peer.pid in heaps else {}
            with contextlib.suppress(Gone):
                followed.follow(position, lost | own, max(self._plan.deadline, now) + LATE_S, is_halfway)
        self._origin = origin
        return lost or (self._scan(heaps, sample, True) if is_halfway else {})

    def _scan(self, heaps: Mapping[int, int], sample: Sample, is_needed: bool) -> Sample:
        pids = list(heaps) if all(peer.seen.allocator in ("glibc", None) for peer in self._hub.live) else []
        at_once = is_needed and any(each.cap for each in self.containers)
        return self._lost.sample(pids, sample, time.monotonic() - (self._began or 0), at_once)

    def count(self, recording: Recording, deadline: float) -> bool:
        """Brings the containers up to date. Returns whether that showed a cap that was not known."""
        shows_a_cap = False
        for followed in self._followed.values():
            with contextlib.suppress(Gone):
                shows_a_cap |= followed.count_at_end(recording, deadline)
        return shows_a_cap

    def _scan_at_the_end(self, peer: Peer) -> None:
        """Whatever was queued has drained by now."""
        is_alone = peer.iterations == self._hub.iterations and peer.seen.allocator == "glibc"
        if is_alone and self._lost.cost_factor == _HURRIED_COST_FACTOR and self._plan.role is Role.MAIN:
            found = self._lost.sample([peer.pid], {Signal.HEAP: -1, Signal.RSS: 0}, 0, at_once=True)
            self._last_scan = (peer.iterations, found[Signal.LOST]) if found else None

    def add_last_scan(self, recording: Recording) -> None:
        """The point lies just past the last checkpoint."""
        if self._last_scan and self._last_scan[0] > recording.length:
            series = recording.series.setdefault(Signal.LOST, Series(METERS[Signal.LOST]))
            series.at.append(self._last_scan[0])
            series.values.append(self._last_scan[1])
