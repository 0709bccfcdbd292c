"""Traces a short and a long stretch of a program through its agents, for `explain`."""

import contextlib
import os
import re
import time
from collections import Counter
from pathlib import Path

from ortdiff.agents.protocol import Agent, Allocations, PythonAgent, TracedStack
from ortdiff.compare.allocations import growing_mappings, growing_sites, growing_types
from ortdiff.compare.handles import Stack, block_site, handle_sites
from ortdiff.measure.heaps.java import packages_by_class
from ortdiff.measure.program.hub import Gone, Hub, Peer
from ortdiff.results.advice import Explanation
from ortdiff.results.cell import Cell
from ortdiff.results.finding import Memory
from ortdiff.results.recording import Recording
from ortdiff.results.signals import Signal
from ortdiff.system.ledger.libraries import package_of
from ortdiff.system.processes.supervisor import Supervisor
from ortdiff.system.sampler import mappings_of
from ortdiff.system.symbols import frames_at
from ortdiff.units import MIB

_STEPS, _SECONDS = 400, 3.0  # the most in the short stretch
_FEWEST_STEPS, _LONG_FACTOR = 4, 3
_MOST_WARM_UP = 5000
_MOST_GROWTH_BYTES = 64 * MIB  # in the short stretch
_LARGEST_STACKS = 400  # finding names is slow, and the rest are a few bytes
_ANSWER_S = 120
_EXTENSION_MODULE = re.compile(r"\.(cpython-[^.]*|abi3)\.so$")


class Tracer:
    def __init__(self, cell: Cell, folder: Path, supervisor: Supervisor, language: str | None) -> None:
        self._cell, self._folder, self._supervisor = cell, folder, supervisor
        self._language = cell.recordings[0].facts.runtime or language
        most_steps = _MOST_GROWTH_BYTES / (cell.byte_rate or 1)
        self._steps = max(_FEWEST_STEPS, int(min(_STEPS, cell.length // 10, most_steps)))
        start = cell.fitted[0] if cell.fitted else self._steps
        has_phases = (script := cell.recordings[0].facts.script) and script.phases[1:]
        self._warm_up = start if has_phases else min(start, most_steps, _MOST_WARM_UP)
        self._mappings: list[tuple[float, Counter[str]]] = []  # before the tracer adds its own
        self._since: tuple[float, float] | None = None  # the position and the time, where a stretch began
        self._traced: list[Peer] = []
        self._stretches: list[tuple[Allocations, list[Stack]]] = []

    def step(self, hub: Hub, recording: Recording) -> bool:
        """Call it at each checkpoint, until it returns True."""
        position, now = recording.length, time.monotonic()
        if self._since is None:
            if position >= self._warm_up * (1 + len(self._mappings)) / 2:
                self._mappings.append((position, mappings_of({peer.pid for peer in hub.live})))
            if len(self._mappings) < 2:
                return False
        if self._since:
            steps, factor = round(position - self._since[0]), _LONG_FACTOR if self._stretches else 1
            is_late = now - self._since[1] >= _SECONDS and steps >= _FEWEST_STEPS and not self._stretches
            if steps < factor * self._steps and not is_late:
                return False
            self._stretches.append(self._collect(steps))
            self._steps = steps
        if len(self._stretches) < 2:
            self._start(hub)
            self._since = position, time.monotonic()
        return len(self._stretches) == 2

    def _start(self, hub: Hub) -> None:
        self._traced = hub.live
        for number, peer in enumerate(self._traced):
            path = str(self._folder / f"{len(self._stretches)}-{number}")
            with contextlib.suppress(Gone):
                peer.call(time.monotonic() + _ANSWER_S, Agent.start_tracing, path)

    def _collect(self, steps: int) -> tuple[Allocations, list[Stack]]:
        sites, stacks = [], []
        types: Counter[str] = Counter()
        for peer in self._traced:
            with contextlib.suppress(Gone, OSError):
                if peer.is_python:
                    found = peer.call(time.monotonic() + _ANSWER_S, PythonAgent.traced_allocations)
                    sites += found.sites
                    types.update(found.types)
                else:
                    stacks += self._named(
                        peer.call(time.monotonic() + _ANSWER_S, Agent.traced_blocks), peer.pid
                    )
        sites += [block_site(stack) for stack in stacks if not stack.traced.handle_type]
        return Allocations(steps, sites, dict(types)), [stack for stack in stacks if stack.traced.handle_type]

    def _named(self, stacks: list[TracedStack], pid: int) -> list[Stack]:
        program, folder = (os.readlink(f"/proc/{pid}/{link}") for link in ("exe", "cwd"))
        stacks = sorted(stacks, key=lambda each: (not each.handle_type, -each.bytes))[:_LARGEST_STACKS]
        places = [
            [
                (os.path.join(folder, file or program), address)
                for file, address in each.frames
                if file is not None
            ]
            for each in stacks
        ]
        named = frames_at(self._supervisor, {place for each in places for place in each})
        packages = packages_by_class(pid)
        return [
            Stack(each, [frame for place in own for frame in named[place]], packages)
            for each, own in zip(stacks, places, strict=True)
        ]

    def explanation(self) -> Explanation:
        (short, few), (long, many) = self._stretches
        rate = self._cell.memory is not Memory.GPU and self._cell.byte_rate
        sites = growing_sites(short, long, package_of, self._cell)
        modules = filter(_EXTENSION_MODULE.search, self._mappings[-1][1] if self._cell.is_lost else ())
        return Explanation(
            cell=self._cell.id,
            sites=sites,
            handles=handle_sites(few, many, long.steps - short.steps, self._language),
            share=round(sum(site.bytes_per_iteration for site in sites) / rate, 3) if rate else None,
            types=growing_types(short, long),
            # They were read in the warm-up, and say nothing more of a leak in the heap.
            mappings={} if self._cell.signal == Signal.HEAP else growing_mappings(*self._mappings),
            extensions=tuple(sorted(set(filter(None, map(package_of, modules))))),
        )
