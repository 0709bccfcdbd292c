"""Carries out each request of the protocol, for a scenario or a script."""

from __future__ import annotations

import ctypes
import gc
import queue
import random
import time
import types
from array import array
from typing import Callable

from ..protocol import Agent, Allocations, ContainerSize, Emptied, Progress, Providers, Seen, SessionConfig
from . import containers, outputs, plugin
from .cuda import Cuda
from .failures import describe_failure
from .heap import Heap, clear_caches
from .hook import NewSession, SessionHook
from .pace import Pace
from .placement import Profiler
from .scenario import Scenario
from .script import Script
from .sessions import SessionWatcher
from .settings import SessionSettings
from .shapes import ShapeCounter


class PythonAgent(Agent):
    def __init__(self) -> None:
        self._heap = Heap()
        self._cuda = Cuda()
        self._shapes = ShapeCounter()
        self._garbage_bytes = self._own_bytes = 0
        self._has_counted = False
        self.seen = Seen(allocator=self._heap.allocator)
        self.scripts: queue.SimpleQueue[Script] = queue.SimpleQueue()  # for the main thread to run

    def load(self, provider: str, config: SessionConfig, profile_folder: str | None) -> dict[str, int]:
        import numpy.random  # noqa: F401 (part of the bare import, since every scenario is seeded)
        import onnxruntime

        self._profiler = Profiler(profile_folder, onnxruntime) if profile_folder else None
        watcher = SessionWatcher(provider, self._heap, self._profiler, self.seen)
        self._hook = SessionHook(onnxruntime, watcher.check_provider)
        self._hook.add(watcher.around_session)
        self._shapes.install(onnxruntime)
        self._settings = SessionSettings(onnxruntime, config)
        if self._settings.changes_sessions:
            self._hook.add(self._apply_settings)
        self._after_step = self._heap.trim if config["trim_after_step"] else None
        gc.collect()
        # Freezing makes collections cheap. After setup(), it would keep cycles that the scenario drops alive.
        gc.freeze()
        return self.read_heap(collect=True, trim=True)

    def _apply_settings(self, new: NewSession, create: Callable[[], None]) -> None:
        new.options = self._settings.configured(new.options)
        create()
        self._settings.read_back(new.session)
        self.seen.overridden, self.seen.lacked_arena = self._settings.overridden, self._settings.lacked_arena

    def register_plugin(self, provider: str, module: str) -> None:
        import onnxruntime

        self._hook.add(plugin.register(onnxruntime, provider, module))

    def set_up(
        self,
        path: str,
        providers: Providers,
        seed: int,
        rate_per_s: float | None,
        files: dict[str, str],
        script_arguments: list[str] | None,
    ) -> None:
        import numpy
        import onnxruntime

        random.seed(seed)
        numpy.random.seed(seed)
        # JSON has turned each pair into a list, which ORT does not take.
        providers = [entry if isinstance(entry, str) else (entry[0], entry[1]) for entry in providers]
        self._target: Scenario | Script
        if script_arguments is None:
            context = types.SimpleNamespace(providers=providers, seed=seed, files=files)
            self._target = Scenario(path, context, Pace(rate_per_s), self._after_step)
            self.seen.shape_sets = getattr(context, "shape_sets", None) if files else None
        else:
            script = Script(path, script_arguments, Pace(rate_per_s), self._after_step)
            self._hook.forced_providers = providers
            self._hook.add(script.around_session)
            script.count_runs(onnxruntime.InferenceSession)
            self._target = script
            self.scripts.put(script)

    def advance(self, steps: int, seconds: float, tidy: bool) -> Progress:
        step_ns = self._target.advance(steps, seconds)
        began = time.perf_counter()
        signals = self.read_heap(collect=tidy, trim=tidy)
        if isinstance(self._target, Script):
            error = self._target.lasting_error()
            self.seen.caught_error = describe_failure(error) if error else None
        signals.update(step_ns=step_ns, shapes=self._shapes.count())
        return Progress(self._target.iterations, signals, time.perf_counter() - began)

    def read_heap(self, collect: bool, trim: bool) -> dict[str, int]:
        clear_caches()
        signals = self._heap.read()
        if collect:
            before = signals.get("heap", 0)
            gc.collect()
            signals = self._heap.read()
            self._garbage_bytes += max(0, before - signals.get("heap", 0))
        mapped = self._heap.mapped_beside(signals)
        if trim:
            self._heap.trim()
        if signals:  # as free space, so that the two still add up to what malloc has mapped
            signals = {
                "heap": signals["heap"] - self._own_bytes,
                "heap_free": signals["heap_free"] + self._own_bytes,
            }
        return {**signals, **mapped, "garbage": self._garbage_bytes}

    def wait_for_gpu(self) -> list[str]:
        return self._cuda.wait_until_idle()

    def python_rates(self, steps: int, seconds: float) -> list[float]:
        import tracemalloc

        done, traced = array("q", [0] * 4), array("q", [0] * 4)  # made now, so that they are not traced
        tracemalloc.start()
        # The first of four stretches is not counted: in it, traced objects replace those from before.
        for i in range(4):
            self._target.advance(steps // 4, seconds / 4)
            clear_caches()
            gc.collect()
            done[i], traced[i] = self._target.iterations, tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return [(traced[i] - traced[i - 1]) / (done[i] - done[i - 1]) for i in range(1, 4)]

    def container_sizes(self) -> list[ContainerSize]:
        if not self._has_counted:
            self._has_counted = True
            self._leave_out_of_heap(containers.sizes)
        return containers.sizes()

    def container_name(self, address: int) -> str | None:
        self._leave_out_of_heap(lambda: containers.name_at(address))
        return containers.name_at(address)

    def _leave_out_of_heap(self, call: Callable[[], object]) -> None:
        """A first call leaves memory behind, such as frame objects, which is not the target's growth."""
        before = self.read_heap(collect=True, trim=False).get("heap", 0)
        call()
        left = self.read_heap(collect=True, trim=False).get("heap", 0) - before
        self._own_bytes += left

    def empty_container(self, address: int, least_entries: int) -> Emptied | None:
        before = self.read_heap(collect=True, trim=False).get("heap")
        entries = containers.empty(address, least_entries)
        after = self.read_heap(collect=True, trim=False).get("heap")
        return Emptied(entries, max(0, before - after)) if entries and before and after else None

    def nodes_by_provider(self) -> list[dict[str, int]]:
        assert self._profiler
        return self._profiler.nodes_by_provider()

    def check_for_losses(self) -> None:
        getattr(ctypes.CDLL(None), "__lsan_do_recoverable_leak_check")()

    def save_outputs(self, path: str) -> None:
        assert isinstance(self._target, Scenario)
        outputs.save(self._target.sample_outputs(), path)

    def trace_allocations(self, steps: int, seconds: float, path: str) -> Allocations:
        from . import allocations

        return allocations.trace(self._target, steps, seconds, path)

    def tear_down(self) -> dict[str, int]:
        self._target.teardown()
        return self.read_heap(collect=True, trim=True)
