"""`--shard 2/4`: one of several parts of a matrix, which `ortdiff report` joins again."""

import re
from collections.abc import Sequence
from typing import TypeVar

from ortdiff.errors import InputError

T = TypeVar("T")


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", text)
    if not (found and 1 <= int(found[1]) <= int(found[2])):
        raise InputError(f"--shard: expected a part and their number, from 1, such as 2/4, but got {text!r}")
    return int(found[1]), int(found[2])


def share_of(cells: Sequence[T], part: int, parts: int) -> Sequence[T]:
    """Neighbours stay together, so that most transitions have both sides on one machine."""
    return cells[-(-len(cells) * (part - 1) // parts) : -(-len(cells) * part // parts)]
