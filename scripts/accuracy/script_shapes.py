"""Scripts in the shapes that people post, around a loop of 5 to 100,000 turns that may leak."""

import textwrap
from pathlib import Path

from accuracy.generate import Case, Draw, chunk
from ortdiff.scenarios.models import build_model
from ortdiff.units import KIB

_HEAD = """\
import asyncio, ctypes, multiprocessing, os, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import onnxruntime as ort

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
kept, took = [], []
N = {turns}

def load():
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession("dense.onnx", options, providers=["CPUExecutionProvider"])

def plain(session):
    return session.run(None, dict(x=np.random.rand(1, 128).astype(np.float32)))

{decorator}def work(session):
    began = time.time()
    plain(session)
    {planted}
    {logged}

"""
_LOOP = "for i in range(N):\n    work(session)\n"
_CONTROL = "for i in range({control}):\n    plain(session)\n"
# Each with the most turns that it is given.
_SHAPES = {
    "loop": ("session = load()\n" + _LOOP, 100_000),
    "counter": ("session, i = load(), 0\nwhile i < N:\n    work(session)\n    i += 1\n", 100_000),
    "comprehension": ("session = load()\nprint(sum(1 for _ in range(N) if not work(session)))\n", 100_000),
    "control_first": ("session = load()\n" + _CONTROL + "session = load()\n" + _LOOP, 30_000),
    "control_last": ("session = load()\n" + _LOOP + "session = load()\n" + _CONTROL, 30_000),
    "in_main": (
        "def main():\n    session = load()\n"
        + textwrap.indent(_LOOP, "    ")
        + "if __name__ == '__main__':\n    main()\n",
        100_000,
    ),
    "sessions": ("for i in range(N):\n    work(load())\n", 1000),
    "pauses": ("session = load()\n" + _LOOP + "input('Done.')\n", 100_000),
    "queue": (
        "session = load()\nwith ThreadPoolExecutor(4) as pool:\n"
        "    print(sum(1 for _ in pool.map(lambda i: work(session), range(N))))\n",
        30_000,
    ),
    "bursts": (
        "async def main(session):\n    for _ in range(max(1, N // 20)):\n"
        "        await asyncio.gather(*(asyncio.to_thread(work, session) for _ in range(min(N, 20))))\n"
        "asyncio.run(main(load()))\n",
        30_000,
    ),
    "workers": (
        "def serve():\n    session = load()\n"
        + textwrap.indent(_LOOP, "    ")
        + "if __name__ == '__main__':\n"
        "    jobs = [multiprocessing.get_context({start!r}).Process(target=serve) for _ in range(2)]\n"
        "    [job.start() for job in jobs]\n    [job.join() for job in jobs]\n",
        30_000,
    ),
}
_LEAKS = ("ctypes.memset(libc.malloc({size}), 1, {size})", "kept.append(os.urandom({size}))")
_HARMLESS = ("pass", "kept[:] = kept[-2:] + [os.urandom({size})]", "os.urandom({size})")
_MOST_GROWTH_BYTES = 100_000 * KIB


def script_cases(seed: int, folder: Path) -> list[Case]:
    (folder / "dense.onnx").write_bytes(build_model("dense.onnx"))
    return [_case(shape, leaks, seed, folder) for shape in _SHAPES for leaks in (True, False)]


def _case(shape: str, leaks: bool, seed: int, folder: Path) -> Case:
    name = f"{shape}_{'leak' if leaks else 'twin'}_{seed}"
    draw, (body, most) = Draw(name, slow=False), _SHAPES[shape]
    turns, rng = draw.between(5, most), draw.rng
    size = draw.between(64, min(256 * KIB, _MOST_GROWTH_BYTES // turns))
    planted = rng.choice(_LEAKS if leaks else _HARMLESS)
    text = (_HEAD + body).format(
        turns=turns,
        control=draw.between(5, 20_000),
        start=rng.choice(["fork", "spawn"]),
        decorator="@profile\n" * (shape != "workers" and rng.random() < 0.2),
        planted=planted.format(size=size),
        logged="took.append(time.time() - began)" if rng.random() < 0.3 else "pass",
    )
    (path := folder / f"{name}.py").write_text(text)
    rate = chunk(size) / (2 if shape == "sessions" else 1) if planted == _LEAKS[0] else None
    return Case(name, shape, leaks, path, rate, speed="scripts", version="1.22.0", arguments=(str(path),))
