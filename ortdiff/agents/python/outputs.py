"""Saves a model's outputs, so that the parent can compare those of two builds."""

from __future__ import annotations

from typing import Any, Iterator


def save(outputs: list[Any], path: str) -> None:
    import numpy

    arrays = [numpy.asarray(leaf) for leaf in _leaves(outputs)]
    numpy.savez(path, *(array.astype(str) if array.dtype == object else array for array in arrays))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        value = [part for key in sorted(value) for part in (key, value[key])]
    if isinstance(value, list):
        for each in value:
            yield from _leaves(each)
    else:
        yield value
