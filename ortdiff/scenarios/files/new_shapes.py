"""Give one session a new input length at every step.

The session stores a memory plan for each length. The input is a view of one buffer, so it costs nothing.
"""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

MODEL = str(Path(__file__).with_name("fan.onnx"))


def setup(ctx: Any) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(MODEL, options, providers=ctx.providers)
    return session, np.ones(1 << 20, np.float32), itertools.count()


def step(state: Any) -> None:
    session, data, counter = state
    session.run(None, {"x": data[: next(counter) % len(data) + 1]})
