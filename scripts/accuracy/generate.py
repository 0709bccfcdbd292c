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
    speed: str = "fast"  # fast, slow, outside, a language, or the set of a case that is not generated
    version: str = "1.32.0"
    provider: str = "cpu"
    arguments: tuple[str, ...] = ()  # of `ortdiff run`, in place of the path, for a command
    owner: str = "user"  # of its leak, or the package that is
    folder: str = "."  # where ortdiff starts, below the benchmark's own
    variables: tuple[tuple[str, str], ...] = ()  # added to ortdiff's environment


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
# Several things grow at once in these, and the bounds are of kinds that the rule does not know.
_UNKNOWN_BOUNDS: dict[str, Callable[[Draw], Part]] = {
    "native_ring": lambda d: ("native_ring", {"size": d.between(64, 16 * KIB), "entries": d.steps(5000, 20)}),
    "random_slots": lambda d: (
        "random_slots",
        {"largest": d.between(64, 16 * KIB), "slots": d.steps(2000, 8)},
    ),
    "expiring": lambda d: ("expiring", {"size": d.between(64, 16 * KIB), "age": d.steps(3000, 12)}),
    "draining_queue": lambda d: ("draining_queue", {"size": d.between(64, 4 * KIB), "entries": 20_000}),
}
NOT_LEAKS |= _UNKNOWN_BOUNDS
_MIXED = (
    *_UNKNOWN_BOUNDS.values(),
    _sawtooth,
    _random_sizes,
    _capped("capped_lru"),
    NOT_LEAKS["slow_saturation"],
)


def _among_others(draw: Draw) -> Planted:
    size = draw.leak_size(KIB)
    return [("malloc", {"size": size}), *(other(draw) for other in draw.rng.sample(_MIXED, 3))], chunk(size)


def _two_leaks(draw: Draw) -> Planted:
    (first, rate), (second, more) = _malloc(draw), _python_objects(draw)
    return first + second, (rate or 0) + (more or 0)


LEAKS |= {
    "among_others": _among_others,
    "two_leaks": _two_leaks,
    "lost_cycle": lambda d: ([("lost_cycle", {"size": (size := d.between(32, 4 * KIB))})], 2 * chunk(size)),
    "growing_buffer": lambda d: ([("growing_buffer", {"size": (size := d.between(64, 16 * KIB))})], size),
}
KINDS = (*LEAKS, *NOT_LEAKS, "several_bounded")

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
    bounded = [NOT_LEAKS[kind]] if kind in NOT_LEAKS else [] if kind in LEAKS else draw.rng.sample(_MIXED, 3)
    parts, rate = LEAKS[kind](draw) if kind in LEAKS else ([each(draw) for each in bounded], None)
    if slow and kind == "garbage_cycles":  # the objects that it holds are a cache, which must scale too
        parts[0][1]["held"] = min(parts[0][1]["held"], draw.steps(500, 10))
    path = folder / f"{name}.py"
    path.write_text(_TEMPLATE.format(seed=seed, pause_s=draw.pause_s, parts=parts))
    return Case(name, kind, kind in LEAKS, path, rate, speed)
