"""Create a session, run it once and drop it."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

MODEL = str(Path(__file__).with_name("small.onnx"))


def setup(ctx: Any) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return options, ctx.providers


def step(state: Any) -> None:
    options, providers = state
    session = ort.InferenceSession(MODEL, options, providers=providers)
    session.run(None, {"x": np.ones((4, 256), np.float32)})
