"""The agent in each Python of the target. It answers the hub on a thread of its own."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import faulthandler
import json
import os
import signal
import sys
from _thread import get_ident, start_new_thread
from typing import Any

from ..protocol import RUN, SESSION, Allocations, Config, Frame, Progress, PythonAgent, Reply, TracedStack
from . import plugin
from .calls import Calls
from .channel import Channel
from .failures import describe_failure, place_of_prompt
from .first_use import FirstUse
from .gate import Gate
from .heap import disable_huge_pages
from .imports import after_import
from .inspector import Inspector
from .leaving import interrupt_endless_wait, watch_exits
from .placement import Profiler
from .probe import Probe, cuda_counts, requests
from .sites import Sites

_WITHOUT_REPLY = ("resume", "release")


class Agent(Inspector, PythonAgent):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.takes_steps = True  # a scenario does, until it is told to end
        self._calls = Calls(self._on_call)
        self._settled_heap: int | None = None
        self._was_handed_ticks = False
        self._connect()
        self._probe = Probe(self._on_native_calls)
        after_import("onnxruntime", self._on_import)
        watch_exits(self._on_exit)
        atexit.register(self._at_the_end)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._on_fork)

    def _on_import(self, ort: Any) -> None:
        config = self.config
        self._profiler = Profiler(folder, ort) if (folder := config["profile_folder"]) else None
        self._watch_sessions(ort, config["provider"], config["session"], self._profiler)
        state = sys.modules.get("onnxruntime.capi._pybind_state")
        if config["exact_gpu_arena"] and state and hasattr(state, "set_arena_extend_strategy"):
            state.set_arena_extend_strategy(state.ArenaExtendStrategy.kSameAsRequested)
        if config["plugin"]:
            self._hook.add(plugin.wrapper_for(ort, config["provider"], config["plugin"], self.seen))
        if not config["counts_steps"]:
            self._hook.forced_providers = config["providers"] or None
            self.seen.first_bytes = FirstUse(self._heap, self._hook, ort.InferenceSession).sizes
            self._calls.watch_others(ort, lambda: self.gate.tick_other())
        self._calls.watch(self._hook, ort.InferenceSession)

    def _on_call(self, is_run: bool, session: Any) -> None:
        if not self.config["counts_steps"]:
            self.tick(RUN if is_run else SESSION, session)

    def _on_native_calls(self) -> None:
        """A package such as onnxruntime-genai calls the C API itself."""
        is_main = self._was_handed_ticks = get_ident() == self._main_thread
        for kind, count in () if self.config["counts_steps"] else self._probe.take_ticks():
            (self.gate.tick if is_main else self.gate.count)(kind, None, count)

    def tick(self, kind: int = RUN, session: Any = None) -> None:
        if self.config["session"]["trim_after_step"]:
            self._heap.trim()
        self.gate.tick(kind, session)

    def _on_fork(self) -> None:
        self._channel.close()
        self._calls.reset()
        self._connect()

    def _connect(self) -> None:
        config, self._main_thread, self._sites = self.config, get_ident(), Sites()
        self._channel = channel = Channel(config["port"], config["token"])
        sites = None if config["counts_steps"] else self._sites
        self.gate = Gate(lambda: channel.send("held"), config["holds"], sites, config["rate_per_s"])
        start_new_thread(self._serve, (channel,))  # not a threading.Thread, which the program would see

    def _serve(self, channel: Channel) -> None:
        self.gate.inside.add(get_ident())  # a collection may run the program's finalizers here
        if sys.platform != "win32":  # signals are for the program's threads
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            for line in channel.lines():
                self._answer(channel, *json.loads(line))
        finally:
            if not self.gate.is_released:
                self.release(False)

    def _answer(self, channel: Channel, name: str, args: list[Any], keywords: dict[str, Any]) -> None:
        try:
            value, error = getattr(self, name)(*args, **keywords), None
        except Exception as raised:
            value, error = None, describe_failure(raised)
        if name not in _WITHOUT_REPLY:
            channel.send(self._with_seen(Reply(value, error, self.seen)))

    def _with_seen(self, message: object) -> str:
        self.seen.iterations, self.seen.requests = self.gate.iterations, requests()
        self.seen.sites, self.seen.main_file = self._sites.listed(), self._sites.main_file
        self._calls.report_to(self.seen)
        return json.dumps(message, default=vars)

    def note_failure(self, error: BaseException) -> None:
        """Of the main thread."""
        self.seen.prompt = place_of_prompt(error, self._sites.find_main_file())
        self.seen.error = None if self.seen.prompt else describe_failure(error)
        self._channel.send(f"seen {self._with_seen(self.seen)}")

    def _on_exit(self, status: int) -> None:
        self.seen.status = self.seen.status or status
        self._channel.send(f"seen {self._with_seen(self.seen)}")

    def _at_the_end(self) -> None:
        """Its variables are still alive, and whatever it had queued has drained."""
        if isinstance(error := getattr(sys, "last_value", None), Exception) and not self.seen.error:
            self.note_failure(error)
        self._on_exit(0)
        if self.gate.iterations:
            self.gate.pause()

    def resume(self, steps: int, milliseconds: int, cleans_up: bool) -> None:
        self.gate.resume(steps, milliseconds)

    def release(self, is_interrupted: bool) -> None:
        self.gate.is_released, self.takes_steps = True, False
        self.gate.resume()
        if is_interrupted or self.seen.error or self.seen.prompt:
            interrupt_endless_wait(self._main_thread, lambda: self.gate.iterations)

    def tear_down(self) -> None:
        self.takes_steps = False

    def is_in_a_call(self) -> bool:
        if not self._was_handed_ticks:  # the main thread may be waiting for another, or in a long call
            self._on_native_calls()
        self._was_handed_ticks = False
        return self._calls.in_flight > 0

    def checkpoint(self, collect: bool, trim: bool) -> Progress:
        self.gate.hold(lambda: self._calls.in_flight and not self.config["counts_steps"])
        signals = self.read_heap(collect=False, trim=trim and not collect)
        if not collect:
            self._collector.forget()
        # A collection can be slow, and an idle process needs none.
        if collect and signals.get("heap", -1) != self._settled_heap:
            signals = self.read_heap(collect=True, trim=trim)
            self._settled_heap = signals.get("heap")
        elif collect and trim:
            self._heap.trim()
        return Progress({**signals, **self._shapes.signals(), **cuda_counts()}, self.gate.busy_s, 0)

    def frames(self) -> list[Frame]:
        self._warm_up("frames", lambda: self._sites.frames_of(self._main_thread, self.gate.held_thread))
        return self._sites.frames_of(self._main_thread, self.gate.held_thread)

    def nodes_by_provider(self) -> list[dict[str, list[str]]]:
        return self._profiler.nodes_by_provider() if self.seen.version and self._profiler else []

    def check_for_losses(self) -> None:
        getattr(ctypes.CDLL(None), "__lsan_do_recoverable_leak_check")()

    def start_tracing(self, path: str) -> None:
        from .allocations import Tracing

        self._tracing = Tracing(path, self.gate.iterations)

    def traced_blocks(self) -> list[TracedStack]:
        return []

    def traced_allocations(self) -> Allocations:
        return self._tracing.stop(self.gate.iterations)


_started: list[Agent] = []


def start() -> Agent | None:
    """Returns this process's agent, if it is to have one."""
    if not _started and (text := os.environ.get("ORTDIFF_AGENT")):
        config = json.loads(text)
        # JSON has turned each pair into a list, which ORT does not take.
        config["providers"] = [each if isinstance(each, str) else tuple(each) for each in config["providers"]]
        if config["no_huge_pages"]:
            disable_huge_pages()
        if config["is_traced"]:
            from .allocations import expose_ctypes_malloc

            expose_ctypes_malloc()
        with contextlib.suppress(Exception):  # as without a stderr
            faulthandler.enable()  # a crash then prints the Python line that it happened on
        if sys.platform == "win32":  # where ortdiff can only send Ctrl-Break
            signal.signal(signal.SIGBREAK, signal.default_int_handler)
        _started.append(Agent(config))
    return _started[0] if _started else None
