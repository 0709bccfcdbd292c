"""Run one session on fresh strings.

A release that leaks keeps a reference to each string. Reusing one string would hide that.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

MODEL = str(Path(__file__).with_name("strings.onnx"))


def setup(ctx: Any) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(MODEL, options, providers=ctx.providers)


def step(session: Any) -> None:
    words = np.array([os.urandom(20).hex() for _ in range(32)], dtype=object)
    session.run(None, {"x": words})
