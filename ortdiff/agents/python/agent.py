"""Carries out each request of the protocol, for a scenario or a script."""

from __future__ import annotations

import ctypes
import gc
import queue
import random
import sys
import time
import types
from array import array

from ..protocol import Agent, Allocations, Progress, Providers, ScriptState, SessionConfig
from . import outputs, plugin
from .calls import Calls
from .first_use import FirstUse
from .heap import clear_caches
from .inspector import Inspector
from .pace import Pace
from .placement import Profiler
from .scenario import Scenario
from .script import Script


class PythonAgent(Inspector, Agent):
    def __init__(self) -> None:
        super().__init__()
        self.target: Scenario | Script | None = None
        self.scripts: queue.SimpleQueue[Script | None] = queue.SimpleQueue()  # for the main thread to run

    def load(self, provider: str, config: SessionConfig, profile_folder: str | None) -> dict[str, int]:
        import numpy.random  # noqa: F401 (part of the bare import, since every scenario is seeded)
        import onnxruntime

        self._profiler = Profiler(profile_folder, onnxruntime) if profile_folder else None
        self._watch_sessions(onnxruntime, provider, config, self._profiler)
        gc.collect()
        # Freezing makes collections cheap. After setup(), it would keep cycles that the scenario drops alive.
        gc.freeze()
        return self.read_heap(collect=True, trim=True)

    def register_plugin(self, provider: str, module: str) -> None:
        import onnxruntime

        self._hook.add(plugin.register(onnxruntime, provider, module, self.seen))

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
            self._calls = Calls(lambda is_run, session: None)
            self._calls.watch(self._hook, onnxruntime.InferenceSession)
            context = types.SimpleNamespace(providers=providers, seed=seed, files=files)
            self._target = Scenario(path, context, Pace(rate_per_s), self._after_step)
            self.target = self._target
            self.seen.shape_sets = getattr(context, "shape_sets", None) if files else None
            self.seen.input_shapes = getattr(context, "input_shapes", []) if files else []
        else:
            script = Script(path, script_arguments, Pace(rate_per_s), self._after_step)
            self._first_use, self._calls = (
                FirstUse(self._heap, self._hook, onnxruntime.InferenceSession),
                script.calls,
            )
            self._hook.forced_providers = providers
            script.calls.watch(self._hook, onnxruntime.InferenceSession)
            self._target = self.target = script
            self.scripts.put(script)

    def advance(self, steps: int, seconds: float, tidy: bool) -> Progress:
        step_ns = self._target.advance(steps, seconds)
        began = time.perf_counter()
        signals = self.read_heap(collect=tidy, trim=tidy)
        if isinstance(self._target, Script):
            self.seen.newest_site_at = self._target.sites.newest_at
        self._calls.report_to(self.seen)
        signals.update(step_ns=step_ns, shapes=self._shapes.count())
        return Progress(self._target.iterations, signals, time.perf_counter() - began)

    def script_state(self) -> ScriptState:
        script = self._target
        assert isinstance(script, Script)
        self._calls.report_to(self.seen)
        self._rehearse("frames", script.frames)
        return ScriptState(
            script.sites.listed(),
            script.prompt or script.frames(),
            script.prompt is not None,
            self._first_use.sizes,
            any(name.startswith(("multiprocessing.popen_", "joblib.externals.loky")) for name in sys.modules),
        )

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
