"""Takes ORT out of a target's loop, by answering as ORT did before. What still grows then is not ORT's."""

from __future__ import annotations

import copy
import functools
import os
import sys
import threading
import time
from types import FrameType
from typing import Any, Callable, NamedTuple

_MOST_MODELS = 16
_MOST_SHAPES = 8  # for each model and set of outputs; later shapes get the latest answer
_LEAST_SLEEP_S = 0.001
_MODEL = "_ortdiff_model"


class _Answer(NamedTuple):
    value: Any
    error: tuple[type[Exception], tuple[Any, ...]] | None  # the exception itself would hold the inputs
    seconds: float


class Replay:
    def __init__(self, ort: Any) -> None:
        """It must be made before anything else wraps the sessions, so that all of that still happens."""
        self.real_calls = 0  # of ORT's native code, other than its getters
        self._sessions: dict[object, _Answer] = {}
        self._answers: dict[object, dict[object, _Answer]] = {}
        self._folder = os.path.dirname(ort.__file__) + os.sep
        session_class = ort.InferenceSession
        session_class.__init__ = self._creating(session_class.__init__)
        session_class.run = self._running(session_class.run)
        threading.setprofile(self._on_event)
        sys.setprofile(self._on_event)

    def _on_event(self, frame: FrameType, event: str, called: Any) -> None:
        if event == "c_call":
            is_ort, name = str(called.__module__).startswith("onnxruntime"), called.__name__
        elif event == "call":
            is_ort, name = frame.f_code.co_filename.startswith(self._folder), frame.f_code.co_name
        else:
            return
        if is_ort and not name.startswith("get_"):
            self.real_calls += 1

    def _creating(self, create: Callable[..., None]) -> Any:
        @functools.wraps(create)
        def replayed(session: Any, model: Any, options: Any = None, **keywords: Any) -> None:
            key = hash(model) if isinstance(model, bytes) else str(model), repr(keywords)
            if key in self._sessions:
                _take_as_long_as(self._sessions[key])
                vars(session).update(self._sessions[key].value)
                return
            began = time.perf_counter()
            create(session, model, options, **keywords)
            if len(self._sessions) < _MOST_MODELS:
                setattr(session, _MODEL, key)
                self._sessions[key] = _Answer(dict(vars(session)), None, time.perf_counter() - began)

        return replayed

    def _running(self, run: Callable[..., Any]) -> Any:
        @functools.wraps(run)
        def replayed(session: Any, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
            if not hasattr(session, _MODEL):
                return run(session, output_names, input_feed, run_options)
            known = self._answers.setdefault((getattr(session, _MODEL), tuple(output_names or ())), {})
            shapes = tuple((name, getattr(each, "shape", type(each))) for name, each in input_feed.items())
            if shapes not in known and len(known) < _MOST_SHAPES:
                known[shapes] = _recorded(run, session, output_names, input_feed, run_options)
            answer = known.get(shapes) or list(known.values())[-1]
            _take_as_long_as(answer)
            if answer.error:
                raise answer.error[0](*answer.error[1])
            return copy.deepcopy(answer.value)  # so that a target that keeps its outputs still grows

        return replayed


def _recorded(run: Callable[..., Any], *arguments: Any) -> _Answer:
    """The second of two Runs is timed, since the first is far slower."""
    try:
        run(*arguments)
        began = time.perf_counter()
        return _Answer(copy.deepcopy(run(*arguments)), None, time.perf_counter() - began)
    except Exception as error:
        return _Answer(None, (type(error), error.args), 0)


def _take_as_long_as(answer: _Answer) -> None:
    """Or a leak that goes by the clock would seem to shrink."""
    if answer.seconds >= _LEAST_SLEEP_S:
        time.sleep(answer.seconds)
