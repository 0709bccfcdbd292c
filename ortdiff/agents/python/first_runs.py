"""Runs a script as far as its first Runs and saves their outputs, so that two builds can be compared.

A script makes its own inputs, and may make others each time. So the first process saves them, and later
ones put those in the place of their own.
"""

from __future__ import annotations

import copy
import functools
import json
import os
import pickle
import random
import runpy
import sys
import threading
from typing import Any, Callable

import numpy
import onnxruntime

from . import outputs
from .hook import SessionHook

RUNS = 3


class FirstRuns:
    def __init__(self, inputs_path: str, outputs_path: str) -> None:
        self._inputs_path, self._outputs_path = inputs_path, outputs_path
        self._replays = os.path.exists(inputs_path)
        self._feeds: list[dict[str, Any]] = []
        self._outputs: list[Any] = []
        self._lock, self._pid = threading.Lock(), os.getpid()
        if self._replays:
            with open(inputs_path, "rb") as file:
                self._feeds = pickle.load(file)

    def around(self, run: Callable[..., Any]) -> Any:
        @functools.wraps(run)
        def compared(session: Any, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
            if os.getpid() != self._pid:
                return run(session, output_names, input_feed, run_options)
            with self._lock:
                feed = self._feeds[len(self._outputs)] if self._replays else input_feed
                if feed.keys() != input_feed.keys():  # it took another way, and so cannot be compared
                    os._exit(1)
                result = run(session, output_names, feed, run_options)
                self._outputs.append(copy.deepcopy(result))
                if not self._replays:
                    self._feeds.append(copy.deepcopy(dict(feed)))
                if len(self._outputs) == (len(self._feeds) if self._replays else RUNS):
                    self.save_and_exit()
            return result

        return compared

    def save_and_exit(self) -> None:
        if os.getpid() == self._pid and self._outputs and len(self._outputs) == len(self._feeds):
            if not self._replays:
                with open(self._inputs_path, "wb") as file:
                    pickle.dump(self._feeds, file)
            outputs.save(self._outputs, self._outputs_path)
        os._exit(0)


def main(inputs_path: str, outputs_path: str, providers: str, seed: str, *script: str) -> None:
    """`providers` is JSON, and `script` is the script's path and its arguments."""
    first, session_class = FirstRuns(inputs_path, outputs_path), onnxruntime.InferenceSession
    hook = SessionHook(onnxruntime, lambda session: None)
    hook.forced_providers = [e if isinstance(e, str) else (e[0], e[1]) for e in json.loads(providers)]
    session_class.run = first.around(session_class.run)
    random.seed(int(seed))
    numpy.random.seed(int(seed))
    sys.argv[:] = script
    sys.path.insert(0, os.path.dirname(script[0]))
    try:
        runpy.run_path(script[0], run_name="__main__")
        threading._shutdown()  # type: ignore[attr-defined]  # waits for its threads, as an exit would
    finally:
        first.save_and_exit()
