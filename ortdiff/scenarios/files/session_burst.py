"""Create 100 sessions and drop them together."""

from pathlib import Path
from typing import Any

import onnxruntime as ort

MODEL = str(Path(__file__).with_name("dense.onnx"))


def setup(ctx: Any) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return options, ctx.providers


def step(state: Any) -> None:
    options, providers = state
    sessions = [ort.InferenceSession(MODEL, options, providers=providers) for _ in range(100)]
    del sessions
