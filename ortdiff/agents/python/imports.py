"""Calls back when the program imports a package, without importing it sooner."""

from __future__ import annotations

import importlib.util
import sys
from typing import Any, Callable


def after_import(name: str, callback: Callable[[Any], None]) -> None:
    sys.meta_path.insert(0, _Finder(name, callback))


class _Finder:
    def __init__(self, name: str, callback: Callable[[Any], None]) -> None:
        self._name, self._callback = name, callback
        self._is_searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_call_back(module: Any) -> None:
                execute(module)
                self._callback(module)

            spec.loader.exec_module = execute_and_call_back
        return spec
