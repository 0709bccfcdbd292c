"""Finds the code that can reach a container by name, and looks up names for that code without running any."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import sys
import types
from typing import Any, Iterator

from ..protocol import Scope
from .containers import attribute, container_at, frames_among, length_of, local_variables

_PLAIN = (dict, list, tuple, types.CellType, types.FrameType, types.GeneratorType, types.CoroutineType)


def scopes_at(address: int, dotted_names: list[str]) -> list[Scope]:
    container, found = container_at(address), []
    # The holders are the target's objects, which may raise anything or change meanwhile.
    with contextlib.suppress(Exception):
        for module, definition, own in [] if container is None else list(_namespaces(container)):
            variables = {**module, **own}
            values = {name: _value_of(name, variables) for name in dotted_names}
            names = [name for name, value in values.items() if value is container]
            twins = [name for name, value in values.items() if length_of(value) == length_of(container)]
            numbers = {name: value for name, value in values.items() if _is_a_length(value)}
            if type(file := module.get("__file__")) is str:
                found.append(Scope(os.path.abspath(file), definition, names, twins, numbers))
        return found
    return []


def _is_a_length(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= sys.maxsize


def _value_of(dotted_name: str, variables: dict[str, Any]) -> Any:
    first, *others = dotted_name.split(".")
    return functools.reduce(attribute, others, variables.get(first))


def _namespaces(container: Any) -> Iterator[tuple[dict[str, Any], str | None, dict[str, Any]]]:
    """A module's variables, the name of a class or a function in it, and that one's own variables."""
    holders: list[Any] = gc.get_referrers(container)
    tables = [each for each in holders if type(each) is dict and "__builtins__" not in each]
    owners = [each for each in (container, *holders, *_referrers(tables)) if type(each) not in _PLAIN]
    for owner in owners:
        for kind in (owner if issubclass(type(owner), type) else type(owner)).__mro__:
            is_python = not {*map(type, vars(kind).values())}.isdisjoint((types.FunctionType, classmethod))
            if module := is_python and sys.modules.get(kind.__module__):
                yield vars(module), kind.__name__, {"self": owner, "cls": owner}
    holders += _referrers(owners)
    yield from ((each, None, {}) for each in holders if type(each) is dict and "__builtins__" in each)
    for frame in frames_among(holders):
        variables = local_variables(frame)
        if not {*map(id, variables.values())}.isdisjoint(map(id, (container, *owners))):
            yield frame.f_globals, frame.f_code.co_name, variables
    closures = _referrers([each for each in holders if type(each) is types.CellType])
    for function in _referrers([each for each in closures if type(each) is tuple]):
        if type(function) is types.FunctionType:
            cells = zip(function.__code__.co_freevars, map(gc.get_referents, function.__closure__ or ()))
            yield (
                function.__globals__,
                function.__code__.co_name,
                {name: cell[0] for name, cell in cells if cell},
            )


def _referrers(objects: list[Any]) -> list[Any]:
    return gc.get_referrers(*objects) if objects else []
