"""Weighs what each variable and field keeps alive in a heap, and finds the one that grows."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ortdiff.results.measurement import Holder

# A library's collection is filled by whoever has it, so its own fields are not named.
COLLECTION = re.compile(r"(Map|map|Cache|List|Set|Queue|Deque|Table|Array)(\$|$)")
_LONGEST_PATH = 12
_MOST = 2 / 3  # of the most that any name gained


class Name(NamedTuple):
    text: str
    package: str | None = None


Edges = Callable[[int], Iterable[tuple[Name | None, int]]]


@dataclass
class Weights:
    bytes: Counter[Name] = field(default_factory=Counter)  # of all that is first reached through the name
    objects: Counter[Name] = field(default_factory=Counter)  # that it refers to itself
    depths: dict[Name, int] = field(default_factory=dict)  # on the heaviest path through it


def weigh(root: int, edges_of: Edges, size_of: Callable[[int], int]) -> Weights:
    """Each object counts for the names along its shortest path from the root."""
    weights, seen = Weights(), {root}
    by_path: Counter[tuple[Name, ...]] = Counter()
    queue: deque[tuple[int, tuple[Name, ...]]] = deque([(root, ())])
    while queue:
        node, path = queue.popleft()
        by_path[path] += size_of(node)
        for name, child in edges_of(node):
            if child not in seen:
                seen.add(child)
                if name and name not in path and len(path) < _LONGEST_PATH:
                    weights.objects[name] += 1
                    queue.append((child, (*path, name)))
                else:
                    queue.append((child, path))
    for path, size in reversed(by_path.most_common()):
        weights.depths |= {name: depth for depth, name in enumerate(path)}
        weights.bytes.update(dict.fromkeys(path, size))
    return weights


def holder_of_growth(before: Weights, after: Weights, iterations: int, leak_rate: float) -> Holder | None:
    """The innermost name that has most of the growth. The fields of the new entries are not holders.

    What gains far more than the leak is a cache, which the longer run has seen level off.
    """
    gains = {
        name: gain
        for name, gain in (after.bytes - before.bytes).items()
        if after.objects[name] == before.objects[name] and gain <= 2 * leak_rate * iterations
    }
    most = max(gains.values(), default=0)
    name = max(
        (n for n, gain in gains.items() if gain >= _MOST * most), key=after.depths.__getitem__, default=None
    )
    return name and Holder(name.text, name.package, gains[name] / max(1, iterations))
