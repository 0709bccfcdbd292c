"""Obeys the parent: one JSON line in, one JSON line out, and idle in between while the parent samples."""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import faulthandler
import gc
import json
import os
import queue
import random
import sys
import threading
import time
import types
from typing import Any

from . import outputs, plugin
from .cuda import Cuda
from .failures import describe_failure
from .heap import Heap, clear_caches, disable_huge_pages
from .hook import SessionHook
from .pace import Pace
from .placement import Profiler
from .scenario import Scenario
from .script import Script, ScriptEnded, force_providers
from .settings import SessionSettings


class Worker:
    """Each public method is a command. Signals that it returns join the parent's own sample."""

    def __init__(self) -> None:
        self._heap = Heap()
        self._cuda = Cuda()
        self._garbage_bytes = 0
        self.scripts: queue.SimpleQueue[Script] = queue.SimpleQueue()  # for the main thread to run

    def load(self, provider: str, settings: dict[str, Any], profile_folder: str | None) -> dict[str, Any]:
        import numpy.random  # noqa: F401 (part of the bare import, since every scenario is seeded)
        import onnxruntime

        self._profiler = Profiler(profile_folder) if profile_folder else None
        self._hook = SessionHook(provider, self._heap, self._profiler)
        self._hook.install(onnxruntime)
        session_settings = SessionSettings(onnxruntime, settings)
        session_settings.install()
        self._hook.facts["unapplied"] = session_settings.unapplied
        self._after_step = self._heap.trim if settings.get("malloc_trim") else None
        gc.collect()
        # Makes collections cheap. Any later, and cyclic objects that the scenario replaces would never die.
        gc.freeze()
        return self.settle(collect=True, trim=True)

    def register_plugin(self, provider: str, module: str) -> dict[str, Any]:
        import onnxruntime

        plugin.register(onnxruntime, provider, module)
        return {}

    def wait_for_gpu(self) -> dict[str, Any]:
        return {"devices": self._cuda.wait_until_idle()}

    def setup(
        self,
        path: str,
        providers: list[Any],
        seed: int,
        rate_per_s: float | None,
        files: dict[str, str],
        script_arguments: list[str] | None,
    ) -> dict[str, Any]:
        import numpy
        import onnxruntime

        random.seed(seed)
        numpy.random.seed(seed)
        given = [tuple(entry) if isinstance(entry, list) else entry for entry in providers]
        self._scenario: Scenario | Script
        if script_arguments is None:
            context = types.SimpleNamespace(providers=given, seed=seed, files=files)
            self._scenario = Scenario(path, context, Pace(rate_per_s), self._after_step)
            self._hook.facts["shape_sets"] = getattr(context, "shape_sets", None) if files else None
        else:
            script = Script(
                path, script_arguments, Pace(rate_per_s), self._heap.fill_thread_cache, self._after_step
            )
            force_providers(onnxruntime, given)
            script.follow(onnxruntime.InferenceSession)
            self._scenario = script
            self.scripts.put(script)
        return {"facts": self._hook.facts}

    def advance(self, steps: int, seconds: float, settle: bool) -> dict[str, Any]:
        step_ns = self._scenario.advance(steps, seconds)
        began = time.perf_counter()
        reply = self.settle(collect=settle, trim=settle)
        if isinstance(self._scenario, Script):
            error = self._scenario.lasting_error()
            reply["facts"] = {**reply["facts"], "lasting_error": error and describe_failure(error)}
        reply["signals"].update(step_ns=step_ns, shapes=self._hook.shapes.count())
        return {**reply, "iterations": self._scenario.iterations, "checkpoint_s": time.perf_counter() - began}

    def settle(self, collect: bool, trim: bool) -> dict[str, Any]:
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
        return {"signals": {**signals, "garbage": self._garbage_bytes}, "facts": self._hook.facts}

    def trace_python(self, steps: int, seconds: float) -> dict[str, Any]:
        """How fast Python objects pile up, in three stretches. A first lets traced objects replace others."""
        import tracemalloc

        tracemalloc.start()
        marks = []
        for _ in range(4):
            self._scenario.advance(steps // 4, seconds / 4)
            gc.collect()
            marks.append((self._scenario.iterations, tracemalloc.get_traced_memory()[0]))
        tracemalloc.stop()
        return {"python_rates": [(b[1] - a[1]) / (b[0] - a[0]) for a, b in zip(marks, marks[1:])]}

    def placement(self) -> dict[str, Any]:
        assert self._profiler
        return {"nodes": self._profiler.nodes_by_provider()}

    def check_for_losses(self) -> dict[str, Any]:
        """Only with LeakSanitizer preloaded, which logs what it finds."""
        getattr(ctypes.CDLL(None), "__lsan_do_recoverable_leak_check")()
        return {}

    def save_outputs(self, path: str) -> dict[str, Any]:
        assert isinstance(self._scenario, Scenario)
        outputs.save(self._scenario.sample_outputs(), path)
        return {}

    def trace_allocations(self, steps: int, seconds: float, path: str) -> dict[str, Any]:
        from . import allocations

        return allocations.trace(self._scenario, steps, seconds, path)

    def teardown(self) -> dict[str, Any]:
        self._scenario.teardown()
        return self.settle(collect=True, trim=True)


def _open(handle: str, mode: str) -> Any:
    descriptor = int(handle)
    if sys.platform == "win32":
        import msvcrt

        descriptor = msvcrt.open_osfhandle(descriptor, 0)
    os.set_inheritable(descriptor, False)
    return open(descriptor, mode)


def main(commands_handle: str, replies_handle: str, target: str) -> None:
    commands, replies = _open(commands_handle, "rb"), _open(replies_handle, "wb")
    disable_huge_pages()
    faulthandler.enable()  # a crash then prints the Python line that it happened on
    worker = Worker()
    if target != "script":
        _obey(worker, commands, replies)
    # Not a threading.Thread, which the script would see among its own.
    _thread.start_new_thread(_obey, (worker, commands, replies))
    worker.scripts.get().run_on_this_thread()
    threading.Event().wait()


def _obey(worker: Worker, commands: Any, replies: Any) -> None:
    pid = os.getpid()
    try:
        for line in commands:
            name, arguments = json.loads(line)
            try:
                reply = getattr(worker, name)(**arguments)
            except ScriptEnded:
                reply = {"ended": True}
            except BaseException as error:  # sys.exit() in a scenario is its failure too
                reply = {"failure": describe_failure(error)}
            if os.getpid() != pid:  # the scenario forked, and the copy came back here
                break
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()
            replies.write(json.dumps({**reply, "pid": pid}).encode() + b"\n")
            replies.flush()
    except OSError:  # the scenario closed our descriptors
        os._exit(1)
    os._exit(0)
