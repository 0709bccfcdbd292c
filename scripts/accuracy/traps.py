"""Workloads on real ONNX Runtime sessions, each of which has fooled a simple detector.

Like planted.py, this runs in the environment under test. Each trap yields once after its setup.
"""

import collections
import ctypes
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

Steps = Iterator[None]
rng = random.Random(1)


def _open(model: str, providers: Any, threads: int = 1) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    return ort.InferenceSession(str(Path(__file__).with_name(model)), options, providers=providers)


def _rows(count: int) -> dict[str, Any]:
    return {"x": np.ones((count, 128), np.float32)}


def concurrent(providers: Any) -> Steps:
    session, pool = _open("dense.onnx", providers, threads=0), ThreadPoolExecutor(8)
    while True:
        yield
        counts = [rng.randint(1, 256) for _ in range(8)]
        list(pool.map(lambda count: session.run(None, _rows(count))[0].shape, counts))


def cycles(providers: Any) -> Steps:
    """Sessions in cycles pile up, because a large application makes full collections rare."""
    _application = [[i] for i in range(1_000_000)]
    kept: collections.deque[list[Any]] = collections.deque(maxlen=3)
    while True:
        yield
        kept.append([_open("small.onnx", providers)])
        kept[-1].append(kept[-1])
        _work = [[i] for i in range(3000)]
        del _work


def finite_shapes(providers: Any) -> Steps:
    session, data = _open("fan.onnx", providers), np.ones(1000, np.float32)
    while True:
        yield
        session.run(None, {"x": data[: rng.randint(1, 1000)]})


def inside_arena(providers: Any) -> Steps:
    session, kept = _open("dense.onnx", providers), []
    _large = [session.run(None, _rows(131072)) for _ in range(2)]
    del _large
    while True:
        yield
        kept.append(session.run(None, _rows(24))[0])


def noisy(providers: Any) -> Steps:
    session, malloc = _open("dense.onnx", providers), ctypes.CDLL(None).malloc
    malloc.restype = ctypes.c_void_p
    kept: collections.deque[bytearray] = collections.deque(maxlen=8)
    while True:
        yield
        session.run(None, _rows(1))
        kept.append(bytearray(rng.randrange(2_000_000)))
        ctypes.memset(malloc(12288), 1, 12288)


def _sentence(length: int) -> dict[str, Any]:
    ids = np.array([[rng.randrange(30522) for _ in range(length)]], np.int64)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def minilm_fixed(providers: Any) -> Steps:
    session = _open("minilm.onnx", providers)
    while True:
        yield
        session.run(None, _sentence(32))


def minilm_lengths(providers: Any) -> Steps:
    session = _open("minilm.onnx", providers)
    while True:
        yield
        session.run(None, _sentence(rng.randint(8, 256)))


def minilm_reloads(providers: Any) -> Steps:
    while True:
        yield
        session = _open("minilm.onnx", providers)
        for _ in range(12):
            session.run(None, _sentence(rng.randint(8, 128)))
        del session
