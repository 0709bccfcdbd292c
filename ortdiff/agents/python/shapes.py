"""Counts the distinct input shapes that sessions are run on."""

from __future__ import annotations

import contextlib
import functools
import math
import weakref
from typing import Any, Callable, Iterable

from .probe import new_shape

SHAPE_SLOTS = 1 << 19
_MOST_NUMBERED = 64  # sessions
# The time of a shape's latest Run is one byte, on a logarithmic scale. A pause is two steps of that.
_STEPS_A_DOUBLING, _FIRST_RUNS, _NEVER = 8, 32, 0xFF


class _NewShape:
    """The ledger marks the blocks that are allocated meanwhile."""

    def __enter__(self) -> None:
        new_shape(1)

    def __exit__(self, *error: object) -> None:
        new_shape(0)


_NEW_SHAPE, _KNOWN_SHAPE = _NewShape(), contextlib.nullcontext()


class ShapeCounter:
    """Estimates the number of distinct input shapes in constant memory (linear counting).

    One that returns after a pause, as neither a constant nor an ever new one does, is a sign of a finite set.
    """

    def __init__(self) -> None:
        self._seen_at = bytearray(b"\xff") * SHAPE_SLOTS  # written now, so that it is resident from the start
        self._filled = self._runs = self._returned = 0
        self._sessions: list[Callable[[], object]] = [lambda: None] * _MOST_NUMBERED

    def _number_of(self, session: object) -> int:
        """The lowest that is free. By address, a session that replaces another would be new by chance."""
        for wanted in (session, None):
            for number, find in enumerate(self._sessions):
                if find() is wanted:
                    self._sessions[number] = weakref.ref(session)
                    return number
        return id(session)

    def add(self, session: object, shapes: Iterable[tuple[int, ...]]) -> bool:
        """Returns whether they are new to this session."""
        key = self._number_of(session)
        for shape in shapes:
            key = hash((key, shape))
        slot = (key >> 17) % SHAPE_SLOTS  # a tuple's low hash bits are poorly mixed
        self._runs += 1
        now = int(_STEPS_A_DOUBLING * math.log2(1 + self._runs / _FIRST_RUNS))
        before, self._seen_at[slot] = self._seen_at[slot], now
        self._filled += before == _NEVER
        self._returned += now - before > 1
        return before == _NEVER

    def signals(self) -> dict[str, int]:
        count = -SHAPE_SLOTS * math.log(1 - min(self._filled, SHAPE_SLOTS - 1) / SHAPE_SLOTS)
        return {"shapes": round(count), "shapes_returned": self._returned}

    def install(self, ort: Any) -> None:
        session_class = ort.InferenceSession
        for name in ("run", "run_with_ort_values"):
            if hasattr(session_class, name):
                setattr(session_class, name, self._around_run(getattr(session_class, name)))
        if binding_class := getattr(ort, "IOBinding", None):
            session_class.run_with_iobinding = self._around_bound_run(session_class.run_with_iobinding)
            for name in ("bind_cpu_input", "bind_ortvalue_input", "bind_input"):
                setattr(binding_class, name, _noting_shape(getattr(binding_class, name)))

    def _around_run(self, run: Callable[..., Any]) -> Any:
        add_shapes = self.add

        @functools.wraps(run)
        def counted(session: Any, *args: Any, **kw: Any) -> Any:
            feed = args[1] if len(args) > 1 else kw.get("input_feed") or kw.get("input_dict_ort_values")
            is_new = isinstance(feed, dict) and add_shapes(session, map(_shape_of, feed.values()))
            with _NEW_SHAPE if is_new else _KNOWN_SHAPE:
                return run(session, *args, **kw)

        return counted

    def _around_bound_run(self, run: Callable[..., Any]) -> Any:
        @functools.wraps(run)
        def counted(session: Any, iobinding: Any, *args: Any, **kw: Any) -> Any:
            is_new = self.add(session, getattr(iobinding, "_input_shapes", {}).values())
            with _NEW_SHAPE if is_new else _KNOWN_SHAPE:
                return run(session, iobinding, *args, **kw)

        return counted


def _shape_of(value: Any) -> tuple[int, ...]:
    shape = getattr(value, "shape", ())
    if type(shape) is tuple:
        return shape
    return tuple(shape()) if hasattr(value, "is_tensor") and callable(shape) and value.is_tensor() else ()


def _noting_shape(bind: Callable[..., None]) -> Any:
    @functools.wraps(bind)
    def noted(binding: Any, name: str, *args: Any, **kw: Any) -> None:
        bind(binding, name, *args, **kw)
        given = kw.get("shape", args[3] if len(args) > 3 else None)  # with a pointer, as to a tensor of torch
        shape = _shape_of(next(iter((*args, *kw.values())))) if given is None else tuple(given)
        vars(binding).setdefault("_input_shapes", {})[name] = shape

    return noted
