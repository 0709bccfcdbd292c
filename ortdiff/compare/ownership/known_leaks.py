"""The leaks of docs/atlas.md that a new one may turn out to be. They decide nothing."""

from collections.abc import Callable
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from ortdiff.compare.allocations import Party
from ortdiff.compare.ownership.clues import Clues
from ortdiff.model.build import Origin


class _Known(NamedTuple):
    scenario: str
    provider: str  # how its name starts
    versions: str
    summary: str
    is_like: Callable[[Clues], bool]


def _loses_python_objects(clues: Clues) -> bool:
    return clues.is_allocated_in(Party.PYTHON) and not clues.traced.types


def _makes_sessions(clues: Clues) -> bool:
    return (clues.cell.recordings[0].facts.sessions or 0) >= clues.cell.length / 4


_KNOWN = (
    _Known("string_inputs", "", "<1.21", "string inputs are never released", _loses_python_objects),
    _Known("session_churn", "openvino", "<1.24.1", "each session leaves memory behind", _makes_sessions),
    _Known(
        "node_runs",
        "",
        ">=1.17,<1.21",
        "onnxruntime-node loses an OrtMemoryInfo in each Run",
        lambda clues: clues.language == "javascript" and "OrtMemoryInfo" in clues.cell.handles,
    ),
)


def possible_match(clues: Clues) -> str | None:
    cell = clues.cell
    for known in _KNOWN if cell.build.source is Origin.INDEX else ():
        is_there = cell.provider.startswith(known.provider) and cell.version in SpecifierSet(known.versions)
        if is_there and known.is_like(clues):
            return f"{known.scenario} in the atlas, where {known.summary} ({known.versions})"
    return None
