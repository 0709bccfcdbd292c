"""Reads the corpus. Each line of a file is one case: its name, its right answer, and its result file."""

import functools
import json
import lzma
from dataclasses import dataclass
from pathlib import Path

import msgspec

import ortdiff

FOLDER = Path(__file__).parents[1] / "data" / "corpus"
GROUPS = sorted(path.name.removesuffix(".jsonl.xz") for path in FOLDER.glob("*.jsonl.xz"))


@dataclass(frozen=True)
class Entry:
    name: str
    leaks: bool
    true_rate: float | None  # bytes an iteration, where a size was planted
    result: ortdiff.Result  # of one cell, with the verdict that it got when it was recorded


@functools.cache
def entries_of(group):
    with lzma.open(FOLDER / f"{group}.jsonl.xz") as lines:
        return [msgspec.convert(json.loads(line), Entry) for line in lines]
