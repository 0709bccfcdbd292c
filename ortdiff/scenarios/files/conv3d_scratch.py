"""Run a batched 3-D Conv on two threads, which needs scratch space."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

MODEL = str(Path(__file__).with_name("conv3d.onnx"))


def setup(ctx: Any) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    return ort.InferenceSession(MODEL, options, providers=ctx.providers), np.ones(
        (2, 8, 48, 48, 48), np.float32
    )


def step(state: Any) -> None:
    session, data = state
    session.run(None, {"x": data})
