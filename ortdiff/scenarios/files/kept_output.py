"""Keep a 512-byte output of each dropped session.

The outputs are kept on purpose, so about 0.7 KB a step is expected. Any more is their sessions' arenas.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

MODEL = str(Path(__file__).with_name("dense.onnx"))


def setup(ctx: Any) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return options, ctx.providers, []


def step(state: Any) -> None:
    options, providers, outputs = state
    session = ort.InferenceSession(MODEL, options, providers=providers)
    outputs.append(session.run(None, {"x": np.ones((1, 128), np.float32)})[0])
