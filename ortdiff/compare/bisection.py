"""The search for where a column changes, as a pure function of what has been measured so far."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import pairwise
from typing import TypeVar

T = TypeVar("T")


def next_probes(
    families: Sequence[Hashable], known: Mapping[int, T | None], differ: Callable[[T, T], object]
) -> list[int]:
    """The positions to measure next; none once every change that was seen lies between neighbours.

    `families` has one entry for each build, in order, and is equal for the patches of one minor release.
    `known` is by position, and None for a build that was measured but gave no answer.
    """
    judged = sorted((i, value) for i, value in known.items() if value is not None)
    possible = [i for i in range(len(families)) if i not in known or known[i] is not None]
    if ends := sorted({*possible[:1], *possible[-1:]} - known.keys()):
        return ends
    if not judged:
        return []
    gaps = [(i, j) for (i, before), (j, after) in pairwise(judged) if differ(before, after)]
    # Equal ends do not prove a flat middle, and a slow drift between unequal ones leaves no edge to narrow.
    if not gaps or not differ(judged[0][1], judged[-1][1]):
        newest = {families[i]: i for i in possible}
        if sweep := [i for i in newest.values() if i not in known]:
            return sweep
    inside = ([k for k in range(i + 1, j) if k not in known] for i, j in gaps)
    return [candidates[len(candidates) // 2] for candidates in inside if candidates]
