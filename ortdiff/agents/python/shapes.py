"""Counts the distinct input shapes that sessions are run on."""

from __future__ import annotations

import functools
import math
from typing import Any, Callable, Iterable

SHAPE_SLOTS = 1 << 19


class ShapeCounter:
    """Estimates the number of distinct input shapes in constant memory (linear counting)."""

    def __init__(self) -> None:
        self._unseen = bytearray(b"\1") * SHAPE_SLOTS  # written now, so that it is resident from the start
        self._filled = 0

    def add(self, shapes: Iterable[tuple[int, ...]]) -> None:
        key = 0
        for shape in shapes:
            key = hash((key, shape))
        slot = (key >> 17) % SHAPE_SLOTS  # a tuple's low hash bits are poorly mixed
        self._filled += self._unseen[slot]
        self._unseen[slot] = 0

    def count(self) -> int:
        return round(-SHAPE_SLOTS * math.log(1 - min(self._filled, SHAPE_SLOTS - 1) / SHAPE_SLOTS))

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
            if isinstance(feed, dict):
                add_shapes(map(_shape_of, feed.values()))
            return run(session, *args, **kw)

        return counted

    def _around_bound_run(self, run: Callable[..., Any]) -> Any:
        @functools.wraps(run)
        def counted(session: Any, iobinding: Any, *args: Any, **kw: Any) -> Any:
            self.add(getattr(iobinding, "_input_shapes", {}).values())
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
