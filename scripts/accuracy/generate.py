"""Draws scenarios from a seed. What each one does, and so its right answer, is known by construction."""

import math
import random
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ortdiff.scenarios.models import build_model
from ortdiff.units import KIB, MIB

Part = tuple[str, dict[str, int]]
_OUTPUT_OVERHEAD_BYTES = 512  # the array and OrtValue around a kept output, measured with the arena off


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    leaks: bool
    path: Path
    true_rate: float | None = None  # the bytes a step that the allocator hands out
    speed: str = "fast"  # fast, slow, outside, a language, or known for a case that is not generated
    version: str = "1.32.0"
    provider: str = "cpu"
    arguments: tuple[str, ...] = ()  # of `ortdiff run`, in place of the path, for a command
    owner: str = "user"  # of its leak


class Draw:
    """Sizes and periods. On slow steps the periods shrink, so that they span seconds and not hours."""

    def __init__(self, seed: str, slow: bool) -> None:
        self.rng = random.Random(seed)
        self.pause_s = round(0.03 * 33 ** self.rng.random(), 3) if slow else 0.0

    def between(self, low: float, high: float) -> int:
        return round(low * math.pow(high / low, self.rng.random()))

    def steps(self, most_if_fast: int, most_s_if_slow: float) -> int:
        """From the whole range half of the time, and otherwise from its hard upper end."""
        most = max(2, round(most_s_if_slow / self.pause_s)) if self.pause_s else most_if_fast
        return self.between(max(2, most / self.rng.choice([50, 1.5])), most)

    def leak_size(self, most: int = 64 * KIB) -> int:
        return 16 if self.rng.random() < 0.15 else self.between(16, most)


def chunk(size: int) -> int:
    """What glibc's malloc hands out for a request."""
    return max(32, (size + 8 + 15) & ~15)


Planted = tuple[list[Part], float | None]


def _malloc(draw: Draw, name: str = "malloc", beside: Callable[[Draw], Part] | None = None) -> Planted:
    # Sixty slow steps of 16 B are under a page in all, which neither RSS nor a noisy heap can show.
    is_masked = draw.pause_s and (beside or name == "grandchild")
    size = draw.between(4 * KIB, 64 * KIB) if is_masked else draw.leak_size()
    return [(name, {"size": size}), *([beside(draw)] if beside else [])], chunk(size)


def _python_objects(draw: Draw) -> Planted:
    size = draw.leak_size(16 * KIB)
    return [("python_objects", {"size": size})], chunk(sys.getsizeof(bytes(size))) + 8


def _raw_mmap(draw: Draw) -> Planted:
    size, every = 4096 * draw.between(1, 16), draw.rng.choice([1, draw.steps(100, 2)])
    return [("raw_mmap", {"size": size, "every": every, "shared": draw.rng.random() < 0.5})], size / every


def _inside_arena(draw: Draw) -> Planted:
    size, grown = 512 * draw.between(24, 64), draw.rng.choice([0, draw.between(8 * MIB, 64 * MIB)])
    return [("inside_arena", {"size": size, "grown_bytes": grown})], size + _OUTPUT_OVERHEAD_BYTES


def _bursts(draw: Draw) -> Planted:
    every = draw.steps(1100, 5)
    size = every * draw.between(16, 16 * KIB)
    return [("malloc", {"size": size, "every": every})], chunk(size) / every


def _late_onset(draw: Draw) -> Planted:
    every = draw.rng.choice([1, 1, draw.steps(1100, 5)])
    size = every * draw.leak_size(16 * KIB)
    return [("malloc", {"size": size, "every": every, "start": draw.steps(2000, 10)})], chunk(size) / every


def _sawtooth(draw: Draw) -> Part:
    period = draw.steps(1100, 5)
    return "sawtooth", {"size": math.ceil(draw.between(256 * KIB, 16 * MIB) / period), "period": period}


def _random_sizes(draw: Draw) -> Part:
    return "random_sizes", {"largest": draw.between(4 * KIB, MIB), "held": draw.between(1, 16)}


def _cache(name: str, most_s_if_slow: float) -> Callable[[Draw], Part]:
    return lambda d: (name, {"size": d.between(64, 16 * KIB), "entries": d.steps(5000, most_s_if_slow)})


def _lost_tree(draw: Draw) -> Planted:
    size, children = draw.between(32, 8 * KIB), draw.between(1, 4)
    return [("lost_tree", {"size": size, "children": children})], (1 + children) * chunk(size)


def _extra_reference(draw: Draw) -> Planted:
    size = draw.leak_size(16 * KIB)
    return [("extra_reference", {"size": size})], chunk(sys.getsizeof(bytes(size)))


def _capped(name: str) -> Callable[[Draw], Part]:
    """Thousands of entries at any speed, so that on slow steps the cache never fills in time."""
    return lambda d: (name, {"size": d.between(64, 16 * KIB), "entries": d.between(1000, 20_000)})


LEAKS: dict[str, Callable[[Draw], Planted]] = {
    "malloc": _malloc,
    "python_objects": _python_objects,
    "raw_mmap": _raw_mmap,
    "inside_arena": _inside_arena,
    "other_thread": lambda d: _malloc(d, "other_thread"),
    "grandchild": lambda d: _malloc(d, "grandchild"),
    "rare_bursts": _bursts,
    "late_onset": _late_onset,
    "under_sawtooth": lambda d: _malloc(d, beside=_sawtooth),
    "under_noise": lambda d: _malloc(d, beside=_random_sizes),
    "beside_capped_cache": lambda d: _malloc(d, beside=_capped("capped_deque")),
    "descriptors": lambda d: ([("descriptors", {"every": d.rng.choice([1, d.steps(1100, 5)])})], None),
    "threads": lambda d: ([("threads", {"every": d.steps(1100, 5)})], None),
}
NOT_LEAKS: dict[str, Callable[[Draw], Part]] = {
    "warm_up": lambda d: ("warm_up", {"size": d.between(256, 32 * KIB), "steps": d.steps(2000, 10)}),
    "bounded_cache": _cache("bounded_cache", 20),
    "slow_saturation": _cache("slow_saturation", 10),
    "capped_deque": _capped("capped_deque"),
    "capped_lru": _capped("capped_lru"),
    "capped_outputs": lambda d: (
        "capped_outputs",
        {"size": 512 * d.between(1, 16), "entries": d.between(1000, 20_000)},
    ),
    "sawtooth": _sawtooth,
    "random_sizes": _random_sizes,
    "random_batches": lambda d: ("random_batches", {"largest": d.between(8, 256)}),
    "late_step": lambda d: ("late_step", {"size": d.between(MIB, 64 * MIB), "at": d.steps(10_000, 25)}),
    "garbage_cycles": lambda d: (
        "garbage_cycles",
        {"size": d.between(256, 64 * KIB), "held": d.between(1, 500)},
    ),
    "thread_churn": lambda d: ("thread_churn", {"every": d.between(1, 20)}),
    "session_churn": lambda d: ("session_churn", {"every": d.between(1, 50)}),
    "malloc_retention": lambda d: (
        "malloc_retention",
        {"total": d.between(24 * MIB, 96 * MIB), "every": 2 if d.pause_s else d.between(500, 2000)},
    ),
}
# These kinds were written after the rule had been tuned, and it was not tuned on them.
LEAKS |= {
    "lost_tree": _lost_tree,
    "extra_reference": _extra_reference,
    "growing_dict": lambda d: ([("growing_dict", {"size": d.between(64, 16 * KIB)})], None),
}
NOT_LEAKS |= {
    "ring_buffer": lambda d: ("ring_buffer", {"size": d.between(64, 16 * KIB), "entries": d.steps(5000, 8)}),
    "object_pool": lambda d: ("object_pool", {"size": d.between(KIB, 256 * KIB), "most": d.between(2, 8)}),
    "rotating_log": lambda d: ("rotating_log", {"every": d.steps(1100, 5)}),
}
KINDS = (*LEAKS, *NOT_LEAKS)

_TEMPLATE = """from planted import Loop


def setup(ctx):
    return Loop(ctx.providers, {seed}, {pause_s}, {parts})


def step(loop):
    loop.step()
"""


def generate(kind: str, seed: int, slow: bool, folder: Path) -> Case:
    if not (folder / "planted.py").exists():
        shutil.copy(Path(__file__).with_name("planted.py"), folder)
        (folder / "dense.onnx").write_bytes(build_model("dense.onnx"))
    speed = "slow" if slow else "fast"
    name = f"{kind}_{speed}_{seed}"
    draw = Draw(name, slow)
    parts, rate = LEAKS[kind](draw) if kind in LEAKS else ([NOT_LEAKS[kind](draw)], None)
    if slow and kind == "garbage_cycles":  # the objects that it holds are a cache, which must scale too
        parts[0][1]["held"] = min(parts[0][1]["held"], draw.steps(500, 10))
    path = folder / f"{name}.py"
    path.write_text(_TEMPLATE.format(seed=seed, pause_s=draw.pause_s, parts=parts))
    return Case(name, kind, kind in LEAKS, path, rate, speed)
