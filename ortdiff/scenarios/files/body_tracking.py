"""Estimate joints in one camera frame after another.

The report used a C++ SDK with a model of its own, so this is an analogue: a clean result does not refute it.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

MODEL = str(Path(__file__).with_name("pose.onnx"))


def setup(ctx: Any) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(MODEL, options, providers=ctx.providers)


def step(session: Any) -> None:
    frame = np.full((1, 3, 128, 128), np.random.random(), np.float32)
    session.run(None, {"x": frame})
