"""C++, Node and Java programs, with one behaviour planted in each. See programs/."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from accuracy.generate import Case, Draw, chunk
from ortdiff.scenarios.models import build_model
from ortdiff.units import KIB

_PROGRAMS = Path(__file__).with_name("programs")
_VERSION = "1.22.0"  # which all three bindings have
_FILES = {"cpp": "planted.cc", "node": "planted.js", "java": "Planted.java"}
_SLOW_SHARE = 1 / 3


@dataclass(frozen=True)
class Kind:
    leaks: bool
    sizes: tuple[int, int] = (16, 16)
    most_entries: int = 0  # on slow steps, as many as come in 8 s
    is_malloc: bool = False  # so that its rate is known


_SMALL, _LARGE = (16, 4 * KIB), (2 * KIB, 16 * KIB)
_SHARED = {"flat": Kind(False), "random_batches": Kind(False), "session_churn": Kind(False)}
_KINDS = {
    "cpp": _SHARED
    | {name: Kind(True, _SMALL, is_malloc=True) for name in ("malloc", "threads_leak", "workers_leak")}
    | {name: Kind(True) for name in ("run_options", "input_value", "output_value")}
    | {name: Kind(False, _SMALL, 2000) for name in ("warm_up", "sawtooth")}
    | {
        "late_onset": Kind(True, _SMALL, 2000, is_malloc=True),
        "kept": Kind(True, _SMALL),
        "cache": Kind(False, _SMALL, 20_000),
        "threads": Kind(False),
        "workers": Kind(False),
    },
    "node": _SHARED
    | {name: Kind(True, _LARGE) for name in ("objects", "buffers")}
    | {name: Kind(False, _LARGE, 5000) for name in ("cache", "buffer_cache")}
    | {"outputs": Kind(True), "garbage": Kind(False, _LARGE)},
    "java": _SHARED
    | {name: Kind(True) for name in ("unclosed_tensor", "unclosed_result", "unclosed_options")}
    | {
        "objects": Kind(True, _SMALL),
        "buffers": Kind(True, _LARGE),
        "cache": Kind(False, _LARGE, 5000),
        "garbage": Kind(False, _LARGE),
    },
}


def language_cases(seed: int, folder: Path) -> list[Case]:
    shutil.copytree(_PROGRAMS, folder, dirs_exist_ok=True)
    (folder / "dense.onnx").write_bytes(build_model("dense.onnx"))
    return [_case(language, name, seed, folder) for language, kinds in _KINDS.items() for name in kinds]


def _case(language: str, name: str, seed: int, folder: Path) -> Case:
    kind, title = _KINDS[language][name], f"{language}_{name}_{seed}"
    draw = Draw(title, slow=False)
    sleep_ms = draw.between(10, 100) if draw.rng.random() < _SLOW_SHARE else 0
    most = min(kind.most_entries, 8000 // sleep_ms) if sleep_ms else kind.most_entries
    size, entries = draw.between(*kind.sizes), most and draw.between(most // 10, most)
    # A sawtooth must come round several times, or it is a cache that is still filling.
    entries = entries // 4 if name == "sawtooth" else entries
    return Case(
        title,
        f"{language}_{name}",
        kind.leaks,
        folder,
        true_rate=chunk(size) if kind.is_malloc else None,
        speed=language,
        version=_VERSION,
        arguments=tuple(map(str, (_FILES[language], "--", name, size, entries, 1000 * sleep_ms))),
    )
