"""Follows a program through its phases, and tells whether it may be stopped before its end."""

import contextlib
import os
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import cache, partial
from statistics import median

from msgspec.structs import replace

from ortdiff.agents.protocol import Frame, PythonAgent
from ortdiff.measure.program.hub import Gone, Hub, Peer
from ortdiff.measure.program.outline import Outline
from ortdiff.measure.program.pacing import LATE_S
from ortdiff.measure.program.phases import FEWEST_ITERATIONS, joint_phases, phases_of
from ortdiff.measure.program.watched import Program
from ortdiff.measure.source import RunPlan
from ortdiff.results.facts import Facts, ScriptFacts
from ortdiff.results.recording import Recording
from ortdiff.results.signals import Signal
from ortdiff.verdict.rise import HORIZON_SHARE
from ortdiff.verdict.rule import host_evidence

_SET_UP_ITERATIONS = 4  # a new site among the first few starts no phase worth the name


class Course:
    def __init__(self, program: Program, hub: Hub, plan: RunPlan) -> None:
        self.origin = 0  # the position after which its latest phase began
        self._program, self._hub, self._plan = program, hub, plan
        self._counts: dict[
            Peer, list[tuple[int, int]]
        ] = {}  # its iterations and the position, at each checkpoint
        self._stopped_at: int | None = None
        self._has_more = False
        self._next_look_s = 0.0
        self._outline: Callable[[str], Outline] = cache(Outline)

    def note_checkpoint(self, position: int) -> None:
        for peer in (peer for peer in self._hub.peers if peer.iterations):
            counts = self._counts.setdefault(peer, [(0, 0)])
            newest = max((site.first for site in peer.seen.sites), default=0)
            if newest > max(counts[-1][0], _SET_UP_ITERATIONS + 1):
                self.origin = max(self.origin, position - (peer.iterations - newest) - 1)
            if peer.iterations > counts[-1][0]:
                counts.append((peer.iterations, position))

    def latest_part(self, recording: Recording) -> Recording:
        return recording.between(self.origin + 1, recording.length) if self.origin else recording

    def _places(self) -> list[tuple[Peer, Outline, list[Frame]]]:
        """Where each Python is in its main file. The busiest comes first."""
        places = []
        for peer in sorted(self._hub.live, key=lambda peer: -peer.iterations):
            with contextlib.suppress(Gone, OSError, SyntaxError, ValueError):  # as with a main file in a zip
                if peer.is_python and (frames := peer.call(time.monotonic() + LATE_S, PythonAgent.frames)):
                    places.append((peer, self._outline(peer.seen.main_file or ""), frames))
        return places

    def has_more_to_come(self, is_busy: bool) -> bool:
        return any(
            not outline.is_endless(frames) and (is_busy or outline.has_more_after(frames))
            for _, outline, frames in self._places()
        )

    def may_cut_short(self, part: Recording, position: float) -> bool:
        """A program that would end in time goes on to its end, as its next phase may be the one to leak."""
        if part.seconds[-1] < self._next_look_s:
            return False
        self._next_look_s, limits = part.seconds[-1] * 1.1, self._program.limits
        has_min_time = part.seconds[-1] >= HORIZON_SHARE * limits.timeout_s
        is_repeat = self._plan.compares_from is not None and position >= self._plan.compares_from
        if not (places := self._places()):  # only time can show whether another loop follows
            return has_min_time or is_repeat or bool(host_evidence(part, limits).leaks)
        peer, outline, frames = places[0]
        if outline.is_endless(frames):
            return True
        has_more = any(each.has_more_after(frames) for _, each, frames in places)
        share = outline.share_done(frames, min(part.length, peer.iterations))
        if share is None or (has_more and not has_min_time):  # the first steps are far slower than the rest
            return (has_min_time or is_repeat) and not has_more
        steps_s = part.length * median(part.second_half(Signal.STEP_NS)) / 1e9
        return steps_s * (1 / share - 1) > self._plan.deadline - time.monotonic()

    def note_stop(self) -> None:
        if places := self._places():
            _, outline, frames = places[0]
            self._stopped_at, is_endless = outline.place_of(frames), outline.is_endless(frames)
            self._has_more = not is_endless and any(each.has_more_after(frames) for _, each, frames in places)

    def _position(self, peer: Peer, iteration: int, is_first: bool) -> int:
        counts = self._counts.get(peer, [(0, 0)])
        index = bisect_left(counts, (iteration,)) if is_first else bisect_right(counts, (iteration + 1,)) - 1
        return counts[min(index, len(counts) - 1)][1]

    def facts(self, facts: Facts, is_finite: bool) -> ScriptFacts:
        target, first = self._program.target, self._hub.first
        users = [peer for peer in self._hub.peers if peer.iterations]
        file = target.original or next(
            (peer.seen.main_file for peer in self._hub.peers if peer.seen.main_file), ""
        )
        script = ScriptFacts(
            name=os.path.basename(file or ("" if target.command else target.path)), is_finite=is_finite
        )
        script = replace(script, has_workers=any(peer is not first for peer in users))
        if len(users) == 1:
            script = replace(script, phases=phases_of(users[0].seen.sites))
        else:
            workers = [(peer.seen.sites, partial(self._position, peer)) for peer in users]
            script = replace(script, phases=joint_phases(workers))
        if first and (prompt := first.seen.prompt):
            has_more = self._outline(first.seen.main_file or "").has_more_after(prompt)
            script = replace(script, stopped_at=prompt[-1].line, has_more=has_more, lacks_input=True)
        else:
            script = replace(script, stopped_at=self._stopped_at, has_more=self._has_more)
        if len(users) == 1 and not script.phases and (facts.runs or 0) < FEWEST_ITERATIONS:
            session, run, outputs = [*users[0].seen.first_bytes, 0, 0, 0][:3]
            script = replace(
                script, session_bytes=session, arena_bytes=max(0, run - outputs), output_bytes=outputs
            )
        return script
