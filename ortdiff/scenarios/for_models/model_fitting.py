"""For inputs that a model has rejected: finds sizes that it takes, or else the input that is at fault."""

from __future__ import annotations

import itertools
import re
import textwrap
import time
from typing import Any, Callable, Dict, Iterator, Optional

import numpy as np
from model_inputs import Inputs

# Runs the model, and returns what ORT said if it refused.
Trial = Callable[[Dict[str, Any]], Optional[str]]

_USUAL_SIZES = (16, 32, 80, 128, 224, 256, 320, 384, 416, 512, 640, 768, 1024, 3000, 16000)
_MOST_ELEMENTS = 1 << 22  # of all the inputs of a trial; it admits a colour image of 1024 x 1024
_SEARCH_S = 15  # a quarter of a cell's default time
_MOST_SINGLED_OUT = 6  # axes, which are each tried large while the others are 1
_MOST_CAUSE = 150  # characters
_CPP_PLACE = re.compile(r"\S+\.(?:cc|h|cu):\d+ (?:.*?\)(?: const)?(?: \[with .*?\])? |\w+ )?")


def fit_sizes(inputs: Inputs, trial: Trial, said: str) -> Inputs | None:
    """The inputs at the first sizes that work, of which the smaller are tried first."""
    original, deadline = inputs.open_axes(), time.monotonic() + _SEARCH_S
    # ORT's message often has the size that the model wanted, as in "broadcast 8 by 77".
    named = [int(number) for number in re.findall(r"\b\d{1,5}\b", cause_of(said))]
    tried = [original]
    sizes_to_try = dict.fromkeys([*_USUAL_SIZES, *(size for size in named if size > 1), 1])
    layouts = [sizes for size in sizes_to_try for sizes in _layouts(inputs, original, size)]
    # An axis of 1 is broadcast to any size, so it often runs, but does little of the model's work.
    inner = [axis for axis in original if inputs.place_of(axis)[0]] or original
    for sizes in sorted(layouts, key=lambda sizes: all(sizes[axis] <= 1 for axis in inner)):
        if sizes not in tried and time.monotonic() < deadline:
            tried.append(sizes)
            other = inputs.resized(sizes)
            if other.most_elements() <= _MOST_ELEMENTS and trial(other.make()) is None:
                return inputs.resized(sizes)
    return None


def _layouts(inputs: Inputs, original: dict[str, int], size: int) -> Iterator[dict[str, int]]:
    """Which axes are long cannot be read from a signature, so the usual arrangements are tried."""
    places = {axis: inputs.place_of(axis) for axis in original}
    inner = {axis for axis, (position, _) in places.items() if position}
    channels = {axis for axis, (position, rank) in places.items() if position == 1 and rank >= 4}
    last = {axis for axis, (position, rank) in places.items() if position == rank - 1}
    last_of_images = {axis for axis in last if places[axis][1] >= 4}
    arrangements = [
        ({axis for axis in inner - channels if axis in last or places[axis][1] >= 4}, channels),
        (inner - channels, channels),
        (inner - channels, set()),  # one channel
        (inner - last_of_images, last_of_images),  # channels last
        (inner, set()),
        (set(original), set()),
    ]
    arrangements += [({axis}, channels - {axis}) for axis in list(original)[:_MOST_SINGLED_OUT]]
    # A language model's cache is empty at its first step, and its mask is then as long as its input.
    no_past = {axis: 0 for axis in original if "past" in axis.lower() and axis in inner}
    for (long, colours), past in itertools.product(arrangements, [{}, no_past]):
        yield {**{axis: size if axis in long else 3 if axis in colours else 1 for axis in original}, **past}


def advice_on(inputs: Inputs, feed: dict[str, Any], trial: Trial, said: str) -> str:
    """A sentence that names the flag to set. The input at fault is the one whose change changes the error."""
    label, recorded = inputs.origin_of(feed)
    made = {name: value for name, value in feed.items() if name not in recorded}
    deadline, suspects = time.monotonic() + _SEARCH_S, []
    for flag, changed in _changes(inputs, made):
        if time.monotonic() < deadline and (now := trial({**feed, **changed})) != said:
            suspects.append((now is not None, flag))
    is_cured = any(not still_fails for still_fails, _ in suspects)
    flags = dict.fromkeys(flag for still_fails, flag in suspects if still_fails != is_cured)
    if flags:
        first = list(flags)[:2]
        others = [each for each in ("--dim", "--range", "--inputs") if each not in " ".join(first)]
        cure = f"set {' or '.join(first)}, or else try {' or '.join(others)}"
    elif label:
        cure = f"check {label}, or give other --inputs"
    else:
        cure = "set sizes with --dim NAME=N, values with --range INPUT=A..B, or give --inputs FILE.npz"
    shapes = ", ".join(
        f"{name} {list(np.shape(value))}" for name, value in feed.items() if hasattr(value, "ndim")
    )
    return f"{cure}. On {textwrap.shorten(shapes, 80, placeholder=' ...')}, ORT said: {cause_of(said)}"


def _changes(inputs: Inputs, made: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    arrays = {name: value for name, value in made.items() if isinstance(value, np.ndarray)}
    axes = dict.fromkeys(axis for name in arrays for axis in inputs.declared[name] if isinstance(axis, str))
    for axis in (axis for axis in axes if "+" not in axis):
        holders = {name: array for name, array in arrays.items() if axis in inputs.declared[name]}
        # Repeating what is there keeps the values, so that an error about them stays the same.
        yield (
            f"--dim {axis}=N (for {next(iter(holders))})",
            {
                name: np.tile(array, [1 + (each == axis) for each in inputs.declared[name]])
                for name, array in holders.items()
            },
        )
    for name, array in arrays.items():
        for fill in (0, 1) if array.dtype.kind != "O" else ():
            yield f"--range {name}=A..B", {name: np.full_like(array, fill)}


def cause_of(said: str) -> str:
    """ORT puts a status, each enclosing node, and a place in its C++ before the cause."""
    operators = re.findall(r"while running (\w+) node", said)
    cause = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", said.rpartition("Status Message: ")[2])
    cause = _CPP_PLACE.sub("", cause, count=1).rpartition(" was false. ")[2] or cause
    return textwrap.shorten(cause.rstrip(". \n"), _MOST_CAUSE, placeholder=" ...") + (
        f" (in {operators[-1]})" if operators else ""
    )
