"""Makes seeded, fresh inputs from a model's signature."""

from __future__ import annotations

import copy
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
_NAMES_OF_A_SAMPLE_RATE, _SAMPLE_RATE_HZ = ("sr", "sample_rate", "sampling_rate"), 16_000
_MOST_WHEN_VARIED = 64
_STRIDE = 2_147_483_647  # a prime, so that stepping by it visits every shape before any comes again


def element_of(kind: str) -> str:
    return str(re.findall(r"\w+", kind)[-1]).lower()


def is_packed(argument: Any) -> bool:
    return element_of(argument.type) in _PACKED


class Inputs:
    def __init__(
        self, session: Any, config: dict[str, Any], seed: int, recorded: list[dict[str, Any]]
    ) -> None:
        """Each of the `recorded` sets has the inputs of one run, or some of them."""
        self._seed, self._rng, self._ranges = seed, np.random.default_rng(seed), config["ranges"]
        self._recorded = recorded or [{}]
        self._labels: list[str] = config["labels"] or [""]
        self._types = {each.name: each.type for each in session.get_inputs()}
        declared = {**{each.name: each.shape for each in session.get_inputs()}, **config["sequence_shapes"]}
        self.declared = {
            name: [
                f"{name}.{i}" if size in (None, -1, "", "?") else size
                for i, size in enumerate(declared[name])
            ]
            for name in self._types
        }
        # The inputs that a set leaves out must match those that it has.
        self._matching = [self._sizes_in(arrays) for arrays in self._recorded]
        sizes = self._choose_sizes(config["dims"], vary=config["pattern"] == "shapes")
        left_out = {
            axis
            for arrays, matching in zip(self._recorded, self._matching)
            for name in self._types.keys() - arrays.keys()
            for entry in self.declared[name]
            for axis in _names_in(entry)
            if axis not in matching
        }
        self._sizes = {axis: span for axis, span in sizes.items() if axis in left_out}
        self._given = set(config["dims"])
        self._made_up_sets = math.prod(high - low + 1 for low, high in self._sizes.values())
        shapes = {tuple(sorted((name, a.shape) for name, a in arrays.items())) for arrays in self._recorded}
        self.shape_sets = self._made_up_sets * len(shapes)
        self._turn = 0
        if config["pattern"] == "shapes" and self.shape_sets == 1:
            raise ValueError(
                "--pattern shapes: no axis is left to vary; give one a range, as in --dim n=1..64"
            )

    def _sizes_in(self, arrays: dict[str, Any]) -> dict[str, int]:
        pairs = (pair for name, a in arrays.items() for pair in zip(self.declared.get(name, ()), a.shape))
        return {axis: size for axis, size in pairs if isinstance(axis, str)}

    def origin_of(self, feed: dict[str, Any]) -> tuple[str, set[str]]:
        """The file of the recorded set that is in a feed, if any, and the inputs that it gave."""
        return next(
            (label, set(arrays))
            for label, arrays in zip(self._labels, self._recorded)
            if all(_is_copy(feed[name], array) for name, array in arrays.items())
        )

    def open_axes(self) -> dict[str, int]:
        """Those that the user did not set, each with its least size."""
        return {axis: low for axis, (low, _) in self._sizes.items() if axis not in self._given}

    def place_of(self, axis: str) -> tuple[int, int]:
        """Its position in the first input that has it, and the rank of that input."""
        return next(
            (position, len(shape))
            for shape in self.declared.values()
            for position, entry in enumerate(shape)
            if axis in _names_in(entry)
        )

    def resized(self, least: dict[str, int]) -> Inputs:
        """Inputs that start anew at other sizes. An axis that varies keeps its number of sizes."""
        other = copy.copy(self)
        other._rng, other._turn, other._sizes = np.random.default_rng(self._seed), 0, dict(self._sizes)
        for axis, size in least.items():
            low, high = self._sizes[axis]
            other._sizes[axis] = size, size + high - low
        return other

    def most_elements(self) -> int:
        """Of the inputs whose size depends on an axis that is made up."""
        shapes = self._shapes_at(0, end=1).items()
        return sum(
            math.prod(shape) for name, shape in shapes if self._sizes.keys() & set(self.declared[name])
        )

    def describe(self) -> list[str]:
        """Each input with its shape, such as "ids [1, 8..256]"."""
        extremes = [self._shapes_at(number, end) for number in range(len(self._recorded)) for end in (0, 1)]

        def span(sizes: tuple[int, ...]) -> str:
            return "..".join(map(str, sorted({min(sizes), max(sizes)})))

        return [
            f"{name} [{', '.join(map(span, zip(*(shapes[name] for shapes in extremes))))}]"
            for name in self._types
        ]

    def _shapes_at(self, number: int, end: int) -> dict[str, list[int]]:
        """For one recorded set, with each axis that is made up at the low end (0) or the high end (1)."""
        arrays = self._recorded[number]
        sizes = {**{axis: span[end] for axis, span in self._sizes.items()}, **self._matching[number]}
        return {
            name: list(arrays[name].shape) if name in arrays else [_size_of(axis, sizes) for axis in shape]
            for name, shape in self.declared.items()
        }

    def rewind(self) -> None:
        """The same shapes again, with new values."""
        self._turn = 0

    def _choose_sizes(self, given: dict[str, Any], vary: bool) -> dict[str, tuple[int, int]]:
        sizes: dict[str, tuple[int, int]] = {}
        first_axes = set()
        for shape in self.declared.values():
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
        place, sizes = self._turn // len(self._recorded) * _STRIDE % self._made_up_sets, {}
        for name, (low, high) in self._sizes.items():
            place, offset = divmod(place, high - low + 1)
            sizes[name] = high - offset
        return sizes

    def make(self) -> dict[str, Any]:
        number = self._turn % len(self._recorded)
        sizes = {**self._next_sizes(), **self._matching[number]}
        self._turn += 1
        feed = {name: _fresh(value) for name, value in self._recorded[number].items()}
        for name, kind in self._types.items():
            if name not in feed:
                feed[name] = self._value(name, kind, [_size_of(axis, sizes) for axis in self.declared[name]])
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
        low, high = self._ranges.get(name) or _usual_values(name, shape)
        if dtype.kind in "iub":
            return np.asarray(rng.integers(int(low), int(high), shape, endpoint=True), dtype)
        return np.asarray(rng.random(shape, np.float32) * (high - low) + low, dtype)


def _usual_values(name: str, shape: list[int]) -> tuple[int, int]:
    if name.lower() in _NAMES_OF_A_SAMPLE_RATE and shape in ([], [1]):
        return _SAMPLE_RATE_HZ, _SAMPLE_RATE_HZ
    # 0 and 1 are valid as ids, token types and indices alike. A mask of zeros would divide by zero.
    return int("mask" in name.lower()), 1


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


def _is_copy(value: Any, array: Any) -> bool:
    return bool(np.array_equal(value, array, equal_nan=array.dtype.kind == "f"))
