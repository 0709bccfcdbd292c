"""Run one session on the same input."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

MODEL = str(Path(__file__).with_name("small.onnx"))


def setup(ctx: Any) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(MODEL, options, providers=ctx.providers), np.ones((4, 256), np.float32)


def step(state: Any) -> None:
    session, data = state
    session.run(None, {"x": data})
