"""Measure ONNX Runtime memory leaks across releases and execution providers.

The names in `__all__` are the public API; every submodule is internal.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "Cell",
    "InputError",
    "Options",
    "OrtdiffError",
    "Result",
    "Transition",
    "Verdict",
    "advise",
    "bisect",
    "explain",
    "load_result",
    "render",
    "run",
    "verify",
]

if TYPE_CHECKING:
    from ortdiff.api import advise, bisect, explain, run, verify
    from ortdiff.errors import InputError, OrtdiffError
    from ortdiff.reports.formats import render
    from ortdiff.results.cell import Cell
    from ortdiff.results.file import load_result
    from ortdiff.results.result import Result, Transition
    from ortdiff.results.verdict import Verdict
    from ortdiff.targets.options import Options
else:
    # Loaded on first use, so that `ortdiff --help` does not wait for them.
    _HOMES = (
        "errors",
        "targets.options",
        "results.result",
        "results.verdict",
        "results.file",
        "reports.formats",
        "api",
    )

    def __getattr__(name: str) -> object:
        for home in _HOMES if name in __all__ else ():
            if found := getattr(importlib.import_module(f"ortdiff.{home}"), name, None):
                return found
        raise AttributeError(f"module 'ortdiff' has no attribute {name!r}")
