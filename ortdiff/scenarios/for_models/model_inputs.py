"""Makes seeded, fresh inputs from a model's signature."""

from __future__ import annotations

import ctypes
import math
import re
from typing import Any

import numpy as np
import onnxruntime as ort

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}
# The element types that numpy lacks: ONNX's number for each, and its bits.
_PACKED = {
    "bfloat16": (16, 16), "float8e4m3fn": (17, 8), "float8e4m3fnuz": (18, 8), "float8e5m2": (19, 8),
    "float8e5m2fnuz": (20, 8), "uint4": (21, 4), "int4": (22, 4), "float4e2m1": (23, 4),
    "float8e8m0": (24, 8), "uint2": (25, 2), "int2": (26, 2),
}  # fmt: skip
_SMALL_FINITE_BITS = 0x3F  # in each byte of any of those
_SEQUENCE_LENGTH = 2
# Small, since more steps make a sharper verdict.
_BATCH, _CHANNELS, _LENGTH, _SIDE = 1, 3, 8, 64
_MOST_WHEN_VARIED = 64
_STRIDE = 2_147_483_647  # a prime, so that stepping by it visits every shape before any comes again


def element_of(kind: str) -> str:
    return str(re.findall(r"\w+", kind)[-1]).lower()


def is_packed(argument: Any) -> bool:
    return element_of(argument.type) in _PACKED


class Inputs:
    def __init__(self, session: Any, config: dict[str, Any], seed: int, recorded: dict[str, Any]) -> None:
        self._rng, self._ranges, self._recorded = np.random.default_rng(seed), config["ranges"], recorded
        self._types = {each.name: each.type for each in session.get_inputs() if each.name not in recorded}
        declared = {**{each.name: each.shape for each in session.get_inputs()}, **config["sequence_shapes"]}
        self._shapes = {
            name: [
                f"{name}.{i}" if size in (None, -1, "", "?") else size
                for i, size in enumerate(declared[name])
            ]
            for name in self._types
        }
        self._sizes = self._choose_sizes(config["dims"], vary=config["pattern"] == "shapes")
        for name, array in recorded.items():  # the inputs that are left must match these
            shared = [pair for pair in zip(declared.get(name, ()), array.shape) if pair[0] in self._sizes]
            self._sizes.update({axis: (size, size) for axis, size in shared})
        self.shape_sets = math.prod(high - low + 1 for low, high in self._sizes.values())
        self._turn = 0
        if config["pattern"] == "shapes" and self.shape_sets == 1:
            raise ValueError(
                "--pattern shapes: no axis is left to vary; give one a range, as in --dim n=1..64"
            )

    def rewind(self) -> None:
        """The same shapes again, with new values."""
        self._turn = 0

    def _choose_sizes(self, given: dict[str, Any], vary: bool) -> dict[str, tuple[int, int]]:
        sizes: dict[str, tuple[int, int]] = {}
        first_axes = set()
        for shape in self._shapes.values():
            for i, axis in enumerate(shape):
                for name in _names_in(axis):
                    size = _BATCH if i == 0 else _LENGTH if len(shape) < 4 else _CHANNELS if i == 1 else _SIDE
                    sizes.setdefault(name, (size, size))
                    first_axes |= {name} if i == 0 else set()
        if unknown := sorted(given.keys() - sizes.keys()):
            raise ValueError(
                f"--dim: the model has no axis {unknown[0]!r}; it has {', '.join(sizes) or 'none'}"
            )
        if vary and all(low == high for low, high in given.values()):
            free = [name for name in sizes if name not in given and sizes[name][0] != _CHANNELS]
            for name in [name for name in free if name not in first_axes] or free:
                sizes[name] = sizes[name][0], sizes[name][0] + _MOST_WHEN_VARIED - 1
        return {**sizes, **{name: (low, high) for name, (low, high) in given.items()}}

    def _next_sizes(self) -> dict[str, int]:
        """The largest first, so that the arena is at its full size from the start."""
        place, sizes = self._turn * _STRIDE % self.shape_sets, {}
        self._turn += 1
        for name, (low, high) in self._sizes.items():
            place, offset = divmod(place, high - low + 1)
            sizes[name] = high - offset
        return sizes

    def make(self) -> dict[str, Any]:
        sizes = self._next_sizes()
        feed = {name: _fresh(value) for name, value in self._recorded.items()}
        for name, kind in self._types.items():
            feed[name] = self._value(name, kind, [_size_of(axis, sizes) for axis in self._shapes[name]])
        return feed

    def _value(self, name: str, kind: str, shape: list[int]) -> Any:
        container, _, inner = kind[:-1].partition("(")
        if container == "optional":
            return self._value(name, inner, shape)
        if container == "seq":
            return [self._value(name, inner, shape) for _ in range(_SEQUENCE_LENGTH)]
        if container == "map":
            keys = [f"key{i}" if inner.startswith("string") else i for i in range(_LENGTH)]
            return dict(zip(keys, self._tensor(name, element_of(inner), [_LENGTH]).tolist()))
        return self._tensor(name, element_of(kind), shape)

    def _tensor(self, name: str, element: str, shape: list[int]) -> Any:
        rng, count = self._rng, math.prod(shape)
        if element in _PACKED:
            number, bits = _PACKED[element]
            value = ort.OrtValue.ortvalue_from_shape_and_type(shape, number)
            content = rng.integers(0, _SMALL_FINITE_BITS, math.ceil(count * bits / 8), np.uint8).tobytes()
            ctypes.memmove(value.data_ptr(), content, len(content))
            return value
        if element == "string":
            return np.array([rng.bytes(16).hex() for _ in range(count)], object).reshape(shape)
        dtype = np.dtype(_DTYPES.get(element, element))
        # 0 and 1 are valid as ids, token types and indices alike. A mask of zeros would divide by zero.
        low, high = self._ranges.get(name) or (int("mask" in name.lower()), 1)
        if dtype.kind in "iub":
            return np.asarray(rng.integers(int(low), int(high), shape, endpoint=True), dtype)
        return np.asarray(rng.random(shape, np.float32) * (high - low) + low, dtype)


def _names_in(axis: int | str) -> list[str]:
    """An axis can be a sum, such as "past_length + 1"."""
    terms = [term.strip() for term in str(axis).split("+")]
    return [term for term in terms if not term.isdigit()]


def _size_of(axis: int | str, sizes: dict[str, int]) -> int:
    if isinstance(axis, int):
        return axis
    return sum(sizes[term] if term in sizes else int(term) for term in map(str.strip, axis.split("+")))


def _fresh(array: Any) -> Any:
    """A leaked reference to the same object would cost nothing, and so not be seen."""
    return array.astype(object) if array.dtype.kind == "U" else array.copy()
