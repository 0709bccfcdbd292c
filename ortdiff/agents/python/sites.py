"""Notes from where in its main file a program ticks, and when, so that its phases can be told apart."""

from __future__ import annotations

import sys
from _thread import get_ident
from types import FrameType
from typing import Any

from ..protocol import RUN, Frame, Site
from .containers import local_variables

_MOST_SITES = 64  # so that the table cannot itself look like a leak
_MOST_GENERATIONS = 4
_LONG_USE = 20  # runs of one session at one place


class _Entry:
    def __init__(self, site: Site, birth: int) -> None:
        self.site = site
        self.last = self.calls = self.streak = 0
        self.oldest = self.newest = self.current = birth


class Sites:
    def __init__(self) -> None:
        self.newest_at, self._main_thread = 1, get_ident()
        self.main_file: str | None = None
        self._entries: list[_Entry] = []
        self._latest: dict[tuple[int, ...], _Entry] = {}

    def find_main_file(self) -> str | None:
        self.main_file = getattr(sys.modules.get("__main__"), "__file__", None) or self.main_file
        return self.main_file

    def _in_main_file(self, frame: FrameType | None) -> list[FrameType]:
        """From this frame outwards, but with the outermost first."""
        main_file, frames = self.find_main_file(), []
        while frame:
            if frame.f_code.co_filename == main_file:
                frames.append(frame)
            frame = frame.f_back
        return frames[::-1]

    def note(self, kind: int, session: Any, iteration: int, count: int) -> bool:
        """Call it on the thread that ticks. Returns whether the site is new."""
        frames = self._in_main_file(sys._getframe(1))
        if session is None and not frames:  # a call of the C API, which our own thread has heard of
            frames = self._in_main_file(sys._current_frames().get(self._main_thread))
        lines = [frame.f_lineno for frame in frames]
        birth = 0 if session is None else vars(session).setdefault("_ortdiff_birth", iteration)
        entry, known = self._latest.get((kind, *lines)), len(self._entries)
        takes_over = entry and kind == RUN and birth != entry.current and entry.streak >= _LONG_USE
        generation = entry.site.generation + 1 if entry else 0
        if (entry is None or takes_over) and generation < _MOST_GENERATIONS and known < _MOST_SITES:
            self.newest_at = iteration - count + 1
            site = Site(lines, generation, kind, self.newest_at, 0, 0, [])
            entry = self._latest[(kind, *lines)] = _Entry(site, birth)
            self._entries.append(entry)
        if entry:
            entry.streak = entry.streak + 1 if birth == entry.current else 1
            entry.last, entry.calls, entry.current = iteration, entry.calls + count, birth
            entry.oldest, entry.newest = min(entry.oldest, birth), max(entry.newest, birth)
        return len(self._entries) > known

    def listed(self) -> list[Site]:
        return [
            e.site._replace(last=e.last, calls=e.calls, births=[e.oldest, e.newest]) for e in self._entries
        ]

    def frames_of(self, *threads: int | None) -> list[Frame]:
        stacks = [self._in_main_file(sys._current_frames().get(thread or 0)) for thread in threads]
        return [
            Frame(
                frame.f_lineno,
                {
                    name: value
                    for name, value in {**frame.f_globals, **local_variables(frame)}.items()
                    if type(value) is int and abs(value) < 2**63
                },
            )
            for frame in dict.fromkeys(frame for stack in stacks for frame in stack)
        ]
