"""Grow the batch for 64 steps, then repeat; the arena follows."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

MODEL = str(Path(__file__).with_name("dense.onnx"))


def setup(ctx: Any) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(MODEL, options, providers=ctx.providers)
    return session, np.ones((8192, 128), np.float32), itertools.count()


def step(state: Any) -> None:
    session, data, counter = state
    session.run(None, {"x": data[: 128 * (next(counter) % 64 + 1)]})
