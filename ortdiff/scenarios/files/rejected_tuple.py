"""Pass run() a tuple of arrays, which it refuses."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

MODEL = str(Path(__file__).with_name("sequence.onnx"))


def setup(ctx: Any) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(MODEL, options, providers=ctx.providers)


def step(session: Any) -> None:
    pair = (np.ones(4096, np.float32), np.ones(4096, np.float32))
    try:
        session.run(None, {"x": pair})
    except RuntimeError:
        return
    raise AssertionError("this release accepts a tuple")
