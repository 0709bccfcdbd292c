"""Carries out each request of the protocol, for a scenario or a script."""

from __future__ import annotations

import ctypes
import gc
import queue
import random
import time
import types
from typing import Callable

from ..protocol import Agent, Allocations, Progress, Providers, Seen, SessionConfig
from . import outputs, plugin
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
        self._garbage_bytes = 0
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
            script = Script(
                path, script_arguments, Pace(rate_per_s), self._heap.fill_thread_cache, self._after_step
            )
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
        if collect:
            self._heap.fill_thread_cache()
        signals = self._heap.read()
        if collect:
            before = signals.get("heap", 0)
            gc.collect()
            signals = self._heap.read()
            self._garbage_bytes += max(0, before - signals.get("heap", 0))
        if trim:
            self._heap.trim()
        return {**signals, "garbage": self._garbage_bytes}

    def wait_for_gpu(self) -> list[str]:
        return self._cuda.wait_until_idle()

    def python_rates(self, steps: int, seconds: float) -> list[float]:
        import tracemalloc

        tracemalloc.start()
        marks = []
        # The first of four stretches is not counted: in it, traced objects replace those from before.
        for _ in range(4):
            self._target.advance(steps // 4, seconds / 4)
            gc.collect()
            marks.append((self._target.iterations, tracemalloc.get_traced_memory()[0]))
        tracemalloc.stop()
        return [(b[1] - a[1]) / (b[0] - a[0]) for a, b in zip(marks, marks[1:])]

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
