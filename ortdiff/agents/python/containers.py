"""Finds the target's Python containers: how full each is, what the user calls it, and what it holds."""

from __future__ import annotations

import _thread
import collections
import contextlib
import functools
import gc
import heapq
import inspect
import io
import itertools
import numbers
import operator
import os
import sys
import sysconfig
import types
from typing import Any, Iterable, Iterator

from ..protocol import TEST_RUNNER, ContainerName, ContainerSize, Weight
from .weights import Scales, block_bytes

_LRU_CACHE: Any = type(functools.lru_cache(print))
_KINDS = (list, collections.OrderedDict, dict, set, collections.deque, bytearray, _LRU_CACHE)
_KNOWN_CLASSES = (
    ("queue", "Queue"), ("asyncio", "Queue"), ("cachetools", "Cache"), ("logging.handlers", "MemoryHandler"),
    ("weakref", "WeakKeyDictionary"), ("weakref", "WeakValueDictionary"), ("weakref", "WeakSet"),
)  # fmt: skip
_MOST_LISTED = 5000
_MOST_WEIGHED = 4000  # entries
_LINK_BYTES = 64  # of an entry of an lru_cache that has a cap
_NODE_BYTES = 32  # of an entry of an OrderedDict
_PENDING_CHARS = 8192  # that a text file holds back, as a list of what was written
_DEEPEST_NAME = 3
_FIRST_ENTRIES = 3  # one alone may be a shared constant, or a new object at an old address
_LONGEST_ROW, _LONGEST_LABEL, _SLOT_BYTES = 8, 40, 8
_UNSHARED_REFERENCES = 3  # the frame's, our variable's and the argument's
_WAYS_TO_FILL = ("__setitem__", "__setattr__", "append", "put")
_OUR_FOLDER = os.path.dirname(__file__)


def _tracked() -> list[Any]:
    """What the collector tracks, with the parts of each tuple in its place. Clear it after use.

    A thread that is building a tuple fails if we refer to it. So this is one call, which keeps the GIL.
    """
    everything: list[Any] = []
    kept: list[Any] = []
    tuples, others = (
        itertools.compress(everything, map(test, map(type, everything), itertools.repeat(tuple)))
        for test in (operator.is_, operator.is_not)
    )
    steps = (
        functools.partial(
            everything.extend, itertools.chain.from_iterable(itertools.starmap(gc.get_objects, [()]))
        ),
        functools.partial(kept.extend, itertools.chain(others, _parts_of(tuples))),
        everything.clear,
    )
    list(map(operator.methodcaller("__call__"), steps))
    return kept


def _parts_of(objects: Iterable[Any]) -> Iterator[Any]:
    return itertools.chain.from_iterable(map(gc.get_referents, objects))


def _containers(tracked: list[Any]) -> dict[int, Any]:
    """Those made since the imports were frozen. It clears `tracked`.

    The collector does not track a dict of plain values.
    """
    variables = (value for frame in _running_frames() for value in local_variables(frame).values())
    everything = itertools.chain(
        tracked, _parts_of(each for each in tracked if each is not tracked), variables
    )
    found = {id(each): each for each in everything if issubclass(type(each), _KINDS)}
    tracked.clear()
    found.pop(id(sys.modules), None)
    # An lru_cache is listed as a whole, with its cap, in place of its own dict.
    for cache in [each for each in found.values() if type(each) is _LRU_CACHE]:
        for part in gc.get_referents(cache):
            if type(part) is dict:
                found.pop(id(part), None)
    return found


def _caps_and_weak_tables(tracked: list[Any]) -> tuple[dict[int, int], set[int]]:
    """By address: the caps that their owners put on some containers, and those that keep nothing alive."""
    files = [each for each in (sys.stdout, sys.stderr, *tracked) if type(each) is io.TextIOWrapper]
    written = (each for each in _parts_of(files) if type(each) is list and each)
    caps = {id(each): _PENDING_CHARS * len(each) // max(1, sum(map(len, each))) + 1 for each in written}
    weak = set()
    for module, state in _known_instances(tracked):
        if module == "weakref":
            weak.add(id(state.get("data")))
        else:
            caps.update(_caps_in(module, state))
    return caps, weak


def _known_instances(tracked: list[Any]) -> list[tuple[str, dict[str, Any]]]:
    """The module of each one's class, and its attributes."""
    bases = [(module, getattr(sys.modules.get(module), name, None)) for module, name in _KNOWN_CLASSES]
    kinds = dict(zip(map(id, map(type, tracked)), map(type, tracked)))
    modules = {
        at: module
        for module, base in bases
        for at, kind in kinds.items()
        if isinstance(base, type) and type.__subclasscheck__(base, kind) and kind.__dictoffset__
    }
    instances = itertools.compress(tracked, map(modules.__contains__, map(id, map(type, tracked))))
    return [(modules[id(type(each))], object.__getattribute__(each, "__dict__").copy()) for each in instances]


def _caps_in(module: str, state: dict[str, Any]) -> Iterator[tuple[int, int]]:
    """By address. What a subclass keeps beside its base's own containers has no cap."""
    with contextlib.suppress(ArithmeticError, AttributeError, KeyError, TypeError):
        if module == "cachetools":  # whose `maxsize` may be in bytes, or infinite
            cap = round(state["_Cache__maxsize"] * len(state["_Cache__data"]) / state["_Cache__currsize"])
            yield from ((id(part), cap) for name, part in state.items() if "Cache__" in name)
            yield from ((id(link.keys), cap) for link in list(state["_LFUCache__links"].values()))
        elif module == "logging.handlers":  # which without a target never empties its buffer
            if state["target"] is not None:
                yield id(state["buffer"]), round(state["capacity"])
        elif (cap := round(state["_maxsize" if module == "asyncio" else "maxsize"])) > 0:
            yield id(state["_queue" if module == "asyncio" else "queue"]), cap


def _kind_of(container: Any) -> Any:
    """Only the built-in type's methods are called: a subclass's own might do anything."""
    return next(kind for kind in _KINDS if issubclass(type(container), kind))


def length_of(thing: Any) -> int | None:
    return _size_of(thing).entries if issubclass(type(thing), _KINDS) else None


def _size_of(container: Any) -> ContainerSize:
    if type(container) is _LRU_CACHE:
        info = container.cache_info()
        return ContainerSize(id(container), info.currsize, info.maxsize, None)
    kind = _kind_of(container)
    entries, cap = kind.__len__(container), container.maxlen if kind is collections.deque else None
    each = _number_bytes(list.__getitem__(container, -1)) if kind is list and entries > 1 else None
    return ContainerSize(id(container), entries, cap, None if each is None else each + _SLOT_BYTES)


def _number_bytes(entry: Any, is_row: bool = True) -> int | None:
    """What a number, or a short row of numbers and labels, takes of the heap. None for anything else."""
    kind = type(entry)
    if kind in (tuple, list, dict) and is_row and 0 < len(entry) <= _LONGEST_ROW:
        values = entry.values() if kind is dict else entry
        others = (each for each in values if not (type(each) is str and len(each) <= _LONGEST_LABEL))
        parts = [_number_bytes(each, False) for each in others]
        if None in parts or not parts:
            return None
    elif issubclass(kind, numbers.Number):
        parts = []
    else:
        return None
    is_shared = kind is bool or (kind is int and -5 <= entry <= 256)
    return sum(filter(None, parts)) + (0 if is_shared else block_bytes(sys.getsizeof(entry)))


def sizes() -> list[ContainerSize]:
    tracked = _tracked()
    caps, weak = _caps_and_weak_tables(tracked)
    containers = _containers(tracked)
    found = (size for size in map(_size_of, containers.values()) if size.entries and size.address not in weak)
    found = (size._replace(cap=caps.get(size.address, size.cap)) for size in found)
    largest = heapq.nlargest(_MOST_LISTED, found, key=lambda size: size.entries)
    return [size._replace(first_entries=_first_entries(containers[size.address])) for size in largest]


def _first_entries(container: Any) -> int:
    """In one call, so that no other thread changes it meanwhile."""
    walks = (kind.__iter__ for kind in (list, dict, collections.deque) if issubclass(type(container), kind))
    walk: Any = next(walks, None)
    entries = itertools.islice(itertools.chain.from_iterable(map(walk, [container])), _FIRST_ENTRIES)
    return hash(tuple(map(id, entries))) if walk else 0


def weights(wanted: list[tuple[int, int]], outputs_are_in_arena: bool) -> list[Weight | None]:
    """`wanted` has each container's address, and how many of its newest entries to go by."""
    found = _containers(_tracked())
    containers = [found.get(address) for address, _ in wanted]
    del found
    scales = Scales((address for address, _ in wanted), outputs_are_in_arena)
    answers: list[Weight | None] = [None] * len(wanted)
    for number, (container, (_, count)) in enumerate(zip(containers, wanted)):
        with contextlib.suppress(RuntimeError, ZeroDivisionError):  # another thread is changing it
            if container is not None:
                answers[number] = scales.weigh(*_sample(container, min(count, _MOST_WEIGHED), scales))
    return answers


def _sample(container: Any, count: int, scales: Scales) -> tuple[list[list[int]], float, int]:
    """Its newest entries, and what each takes of the container itself: in its table, and as a link."""
    entries: Iterator[Any]
    kind, extra = _kind_of(container), 0
    if kind is _LRU_CACHE:
        cache, parts = container, gc.get_referents(container)
        container = next(each for each in parts if type(each) is dict and "__wrapped__" not in each)
        kind, extra = dict, _LINK_BYTES * (cache.cache_info().maxsize is not None)
    if extra:  # the cache lists the key and the result of each link, beside types
        types_of_its_own = {
            id(_LRU_CACHE),
            *(id(type(link)) for link in itertools.islice(container.values(), 1)),
        }
        parts = [each for each in parts if id(each) not in types_of_its_own][: 2 * len(container)]
        entries = zip(parts[-2::-2], parts[-2::-2], parts[::-2])
    elif kind is collections.OrderedDict:  # which refers to each key twice
        entries = ((key, key, value) for key, value in reversed(dict.items(container)))
    elif kind is dict:
        entries = reversed(dict.items(container))
    else:
        entries = zip(
            () if kind is bytearray else (set.__iter__ if kind is set else kind.__reversed__)(container)
        )
    # A variable may still refer to the newest, which would then count as shared.
    sample = list(itertools.islice(entries, kind.__len__(container) > 1, count + 1))[:count]
    if issubclass(kind, dict) and _are_links(container, [entry[-1] for entry in sample[:2]]):
        link = type(sample[0][-1])
        extra += block_bytes(object.__sizeof__(sample[0][-1]) + 16)
        sample = [
            (*entry[:-1], *(part for part in gc.get_referents(entry[-1]) if type(part) is not link))
            for entry in sample
        ]
    node = _NODE_BYTES * (kind is collections.OrderedDict)
    slot = round(kind.__sizeof__(container) / kind.__len__(container), 1)
    return list(map(scales.addresses, sample)), slot - node, extra + (node and block_bytes(node))


def _are_links(table: dict[Any, Any], values: list[Any]) -> bool:
    """Of a doubly linked list through the table. Their neighbours would make them seem shared."""
    neighbours = [
        [id(part) for part in gc.get_referents(each) if type(part) is type(each)] for each in values
    ]
    if list(map(len, neighbours)) != [2, 2] or values[0] is values[1]:
        return False
    return not set(neighbours[0]).isdisjoint(map(id, dict.values(table)))


def container_at(address: int) -> Any:
    return _containers(_tracked()).get(address)


def name_at(address: int) -> ContainerName | None:
    container = container_at(address)
    # The holders are the target's objects, which may raise anything or change meanwhile.
    with contextlib.suppress(Exception):
        if type(container) is _LRU_CACHE:
            name = getattr(container, "__qualname__", "lru_cache").rpartition("<locals>.")[2]
            return ContainerName(name, _file_of(container))
        return None if container is None else _name_of(container, _DEEPEST_NAME)
    return None


def _file_of(definition: object) -> str:
    return getattr(sys.modules.get(getattr(definition, "__module__", "")), "__file__", None) or ""


def _name_of(thing: object, depth: int) -> ContainerName | None:
    """A global or an attribute before a local variable, and any of them before an item of something else."""
    holders = gc.get_referrers(thing)
    attributes = (_as_attribute(thing, holder, depth) for holder in holders)
    variables = (
        ContainerName(name, frame.f_code.co_filename)
        for frame in frames_among(holders)
        if (name := _key_of(thing, local_variables(frame)))
    )
    items = (_as_item(thing, holder, depth) for holder in holders if depth and holder is not holders)
    return next(filter(None, itertools.chain(attributes, variables, items)), None)


def frames_among(holders: list[Any]) -> list[types.FrameType]:
    """Those of suspended generators and coroutines, and then all that are running."""
    frames = [getattr(each, "gi_frame", None) for each in holders if type(each) is types.GeneratorType]
    frames += [each.cr_frame for each in holders if type(each) is types.CoroutineType]
    return [*filter(None, frames), *_running_frames()]


def _as_attribute(thing: object, holder: Any, depth: int) -> ContainerName | None:
    if type(holder) is dict:
        name = _key_of(thing, holder)
        if name is None or "__builtins__" in holder:
            return ContainerName(name, holder.get("__file__") or "") if name else None
        owner = next((each for each in gc.get_referrers(holder) if attribute(each, name) is thing), None)
    else:
        slots = (name for kind in type(holder).__mro__ for name in vars(kind).get("__slots__", ()))
        names = itertools.chain(
            (inspect.getattr_static(holder, "__dict__", None) and vars(holder)) or (), slots
        )
        owner, name = holder, next((name for name in names if attribute(holder, name) is thing), None)
    if owner is None or name is None:
        return None
    kind = owner if isinstance(owner, type) else type(owner)
    path = _file_of(kind)
    if kind.__module__.partition(".")[0] in ("_pytest", "pluggy"):
        return ContainerName(TEST_RUNNER, _file_of(sys.modules["_pytest.main"].Session))
    if kind is types.SimpleNamespace or kind.__module__.startswith(__package__):
        return ContainerName(name.lstrip("_") if kind is not types.SimpleNamespace else name, "")
    # The user knows a Queue or a Logger by their own name for it, and not by its insides.
    is_of_a_package = path.startswith(sysconfig.get_path("purelib"))
    is_of_a_library = is_of_a_package or path.startswith(sysconfig.get_path("stdlib"))
    found = is_of_a_library and depth and _name_of(owner, depth - 1)
    if not found:
        found = ContainerName(f"{kind.__name__}.{name}", "")
    elif _is_namespace(type(thing)):
        return found._replace(text=f"{found.text}.{name}")
    elif type(thing) is list and depth < _DEEPEST_NAME:  # an index follows, as in `log.handlers[0]`
        found = found._replace(text=f"{found.text}.{name}")
    else:
        found = found._replace(is_namespace=type(thing) is dict and _is_namespace(kind))
    return found._replace(class_file=path if _is_private(kind, name) else "") if is_of_a_package else found


def _is_namespace(kind: type) -> bool:
    """Whether it keeps any attribute that it is given in a dict of its own, as FastAPI's `app.state` does."""
    return {"__getattr__", "__setattr__"} <= vars(kind).keys()


def _is_in_the_code(name: object) -> bool:
    functions = (each.__code__ for each in _tracked() if type(each) is types.FunctionType)
    codes = itertools.chain((frame.f_code for frame in _running_frames()), functions)
    return type(name) is str and any(name in code.co_names for code in codes)


def _is_private(kind: type, name: str) -> bool:
    """Whether the class's own code uses the attribute, and the class is no collection for others to fill."""
    members = [member for each in kind.__mro__[:-1] for member in vars(each).items()]
    methods = (value for _, value in members if type(value) is types.FunctionType)
    is_used = any(name in method.__code__.co_names for method in methods)
    return is_used and not any(key in _WAYS_TO_FILL for key, _ in members)


def attribute(owner: object, name: str) -> object:
    """None if there is none. It runs no code of the target's, such as a property."""
    found = inspect.getattr_static(owner, name, None)
    if type(found) is types.MemberDescriptorType and not isinstance(owner, type):  # a slot
        found = getattr(owner, name, None)
    return found


def _as_item(thing: object, holder: Any, depth: int) -> ContainerName | None:
    if not issubclass(type(holder), (dict, list, tuple)):
        return None
    items = dict.items(holder) if isinstance(holder, dict) else enumerate(holder)
    keys = [key for key, value in items if value is thing]
    outer = _name_of(holder, depth - 1) if keys else None
    if outer is None or outer.text == TEST_RUNNER:
        return outer
    # A key is the user's data, and may be a secret, unless the code has it as a name.
    item = "[...]" if isinstance(holder, dict) else f"[{keys[0]}]"
    item = f".{keys[0]}" if outer.is_namespace and _is_in_the_code(keys[0]) else item
    return outer._replace(text=outer.text + item, is_namespace=False)


def _key_of(thing: object, variables: dict[Any, Any]) -> str | None:
    return next(
        (name for name, value in list(variables.items()) if value is thing and type(name) is str), None
    )


def _running_frames() -> Iterator[types.FrameType]:
    """Of the other threads: a script's own, while ours answers this request."""
    for thread, innermost in sys._current_frames().items():
        frame: types.FrameType | None = None if thread == _thread.get_ident() else innermost
        while frame:
            yield frame
            frame = frame.f_back


def local_variables(frame: types.FrameType) -> dict[str, Any]:
    """The local variables of one of the target's functions."""
    if (
        not frame.f_code.co_flags & inspect.CO_OPTIMIZED
        or os.path.dirname(frame.f_code.co_filename) == _OUR_FOLDER
    ):
        return {}
    snapshot = frame.f_locals
    variables = dict(snapshot)
    # Before Python 3.13 the frame keeps this copy, with all its values. locals() returns the same one.
    if type(snapshot) is dict and sys.getrefcount(snapshot) <= _UNSHARED_REFERENCES:
        for name in (*frame.f_code.co_varnames, *frame.f_code.co_cellvars, *frame.f_code.co_freevars):
            snapshot.pop(name, None)
    return variables
