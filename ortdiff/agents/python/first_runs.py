"""Saves the outputs of a script's first Runs, so that two builds can be compared.

A script makes its own inputs, and may make others each time. So the first process saves them, and later
ones run those too. The script itself always gets the answers to its own inputs.
"""

from __future__ import annotations

import atexit
import copy
import functools
import os
import pickle
import threading
from typing import Any, Callable

from . import outputs

RUNS = 3


class FirstRuns:
    def __init__(self, session_class: Any, outputs_path: str) -> None:
        session_class.run, inputs_path = self._around(session_class.run), f"{outputs_path}.inputs"
        atexit.register(self.save)
        self._inputs_path, self._outputs_path = inputs_path, outputs_path
        self._replays = os.path.exists(inputs_path)
        self._feeds: list[dict[str, Any]] = []
        self._outputs: list[Any] = []
        self._lock, self._pid, self._is_done = threading.Lock(), os.getpid(), False
        if self._replays:
            with open(inputs_path, "rb") as file:
                self._feeds = pickle.load(file)

    def _around(self, run: Callable[..., Any]) -> Any:
        @functools.wraps(run)
        def compared(session: Any, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
            result = run(session, output_names, input_feed, run_options)
            with self._lock:
                if os.getpid() == self._pid and not self._is_done:
                    try:
                        self._note(lambda feed: run(session, output_names, feed), input_feed, result)
                    except Exception:  # it took another way, and so cannot be compared
                        self._outputs.clear()
                        self.save()
            return result

        return compared

    def _note(self, run: Callable[[Any], Any], feed: Any, result: Any) -> None:
        if not self._replays:
            self._feeds.append(copy.deepcopy(dict(feed)))
        self._outputs.append(run(self._feeds[len(self._outputs)]) if self._replays else copy.deepcopy(result))
        if len(self._outputs) == (len(self._feeds) if self._replays else RUNS):
            self.save()

    def save(self) -> None:
        if os.getpid() != self._pid or self._is_done:
            return
        self._is_done = True
        if self._outputs and len(self._outputs) == len(self._feeds):
            if not self._replays:
                with open(self._inputs_path, "wb") as file:
                    pickle.dump(self._feeds, file)
            outputs.save(self._outputs, self._outputs_path)
