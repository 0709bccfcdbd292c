"""Works out, by reading alone, how much of the heap some entries of a container keep alive.

An object counts once every reference to it is known to come from one that counts, so what the entries share
with the rest of the program is left out. Only methods that are written in C are called.
"""

from __future__ import annotations

import builtins
import collections
import gc
import sys
import types
from typing import Any, Iterable, Sequence

from ..protocol import SMALL_BLOCK_BYTES, Weight

_MOST_OBJECTS = 10_000  # after which no further entry is begun
_MOST_PARTS = 1000  # of one object; of more, a sample stands for them all
_OUTPUT_BYTES = 230  # the OrtValue and the tensor behind an array that ORT returned
_HAS_MANAGED_DICT, _IS_HEAP_TYPE, _IS_COLLECTED = 1 << 4, 1 << 9, 1 << 14  # flags of a type
_SHARED = (type, types.ModuleType, types.CodeType)
_PLAIN_MODULES = {"array", "collections", "datetime", "decimal", "functools", "numpy", "re", "types"}


def block_bytes(size: int) -> int:
    """What malloc takes for that many."""
    return max(32, (size + 23) // 16 * 16)


class Scales:
    """Weighs several containers in turn. What they share counts for the last of them."""

    def __init__(self, containers: Iterable[int], outputs_are_in_arena: bool) -> None:
        self._containers, self._outputs_are_in_arena = set(containers), outputs_are_in_arena
        self._objects: dict[int, Any] = {0: object()}  # all else is by address, so as to add no references
        self._own_references = sys.getrefcount(self._objects[0])
        self._known: collections.Counter[int] = collections.Counter()  # references to each
        self._counted: set[int] = set()
        self._bytes, self._small_bytes, self._holds_native, self._holds_outputs = 0, 0, False, False

    def addresses(self, objects: Sequence[Any]) -> list[int]:
        """The caller must let go of the objects before it weighs them."""
        self._objects.update(zip(map(id, objects), objects))
        return list(map(id, objects))

    def weigh(self, entries: list[list[int]], slot_bytes: float, link_bytes: int) -> Weight:
        """Each entry lists an object once for each reference that the container has to it."""
        self._bytes = self._small_bytes = taken = 0
        self._holds_native = self._holds_outputs = False
        before, earlier, held = len(self._counted), set(self._known), set(self._containers)
        # The first entry tells how many the search for cycles has room for.
        for is_first in (True, False):
            room = 1 if is_first else _MOST_OBJECTS // max(1, len(self._counted) - before)
            while taken < min(len(entries), room) and len(self._counted) < before + _MOST_OBJECTS:
                self._release([(address, 1) for address in entries[taken]])
                taken += 1
            self._release_cycles([at for at in self._known if at not in earlier], held)
        whole, small = (
            round(link_bytes + each / max(1, taken), 1) for each in (self._bytes, self._small_bytes)
        )
        return Weight(slot_bytes + whole, small, self._holds_native, self._holds_outputs)

    def _references(self, address: int) -> int:
        return sys.getrefcount(self._objects[address]) - self._own_references

    def _release(self, references: list[tuple[int, int]]) -> None:
        """Each is an address, and how many like it it stands for."""
        while references:
            address, times = references.pop()
            self._known[address] += 1
            if address not in self._counted and self._known[address] == self._references(address):
                parts, stride = self._parts(address)
                self._count(address, len(parts), times)
                references += [(part, times * stride) for part in parts]

    def _release_cycles(self, suspects: list[int], held: set[int]) -> None:
        """As the garbage collector does: what no reference from outside leads to belongs to the entries.

        It adds the rest to `held`, and does not search those again.
        """
        inside = self._known.copy()
        graph: dict[int, list[int]] = {}
        most = len(suspects) + _MOST_OBJECTS
        for at in suspects:
            if not (at in graph or at in self._counted or at in held) and len(graph) < most:
                graph[at] = self._parts(at)[0]
                inside.update(graph[at])
                suspects += graph[at]
        reached = [at for at in graph if inside[at] != self._references(at)]
        for at in reached:
            if at in graph:
                held.add(at)
                reached += graph.pop(at)
        for at, parts in graph.items():
            self._count(at, len(parts), 1)

    def _parts(self, address: int) -> tuple[list[int], int]:
        """Those that it refers to, or every so many of them."""
        thing = self._objects[address]
        if issubclass(type(thing), _SHARED) or (type(thing) is dict and "__builtins__" in thing):
            parts = []
        elif type(thing) is dict:  # the collector skips keys that are strings
            parts = [*thing, *thing.values()]
        elif array := _as_array(thing):
            owns_objects = array("dtype").kind == "O" and array("flags").owndata
            parts = [array("base"), *(array("flat") if owns_objects else ())]
        else:
            parts = gc.get_referents(thing)
        stride = len(parts) // _MOST_PARTS + 1
        return self.addresses(parts[::stride]), stride

    def _count(self, address: int, parts: int, times: int) -> None:
        self._counted.add(address)
        thing = self._objects[address]
        kind = type(thing)
        native: Any = next(each for each in kind.__mro__ if _is_written_in_c(each))
        size = int(native.__sizeof__(thing)) + 16 * bool(kind.__flags__ & _IS_COLLECTED)
        blocks = [size]
        if kind.__flags__ & _HAS_MANAGED_DICT:  # its attributes are in a block of their own
            blocks = [size + 16, 16 + 8 * parts]
        if array := _as_array(thing):  # and so are an array's shape and its data
            data = array("nbytes") * array("flags").owndata
            blocks = [size - data - 16 * array("ndim"), 16 * array("ndim"), data]
            if type(array("base")).__name__ == "PyCapsule":
                self._holds_outputs |= self._outputs_are_in_arena
                blocks += [_OUTPUT_BYTES, 0 if self._outputs_are_in_arena else array("nbytes")]
        for block in map(block_bytes, filter(None, blocks)):
            self._bytes += times * block
            self._small_bytes += times * block * (block <= SMALL_BLOCK_BYTES)
        self._holds_native |= not _is_plain(native)


def _is_written_in_c(kind: type) -> bool:
    return not kind.__flags__ & _IS_HEAP_TYPE or type(vars(kind).get("__new__")) is types.BuiltinFunctionType


def _is_plain(kind: type) -> bool:
    """Whether its instances tell their whole size. An extension's type may claim to be a built-in one."""
    if kind.__module__ != "builtins":
        return kind.__module__ in _PLAIN_MODULES or kind.__module__.startswith("_")
    name = kind.__name__
    return bool(kind.__flags__ & _IS_COLLECTED) or name in vars(builtins) or name == "PyCapsule"


def _as_array(thing: Any) -> Any:
    """None unless it is a numpy array. Otherwise a reader of numpy's own attributes, and not a subclass's."""
    array = getattr(sys.modules.get("numpy"), "ndarray", None)
    if array is None or not issubclass(type(thing), array):
        return None
    return lambda name: vars(array)[name].__get__(thing)
