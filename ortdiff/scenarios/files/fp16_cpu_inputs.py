"""Run an fp16 MobileNet-like model with its input on the CPU.

After microsoft/onnxruntime 21587 (DirectML NPU). The report used C++, so this is an analogue: a clean
result does not refute it.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

MODEL = str(Path(__file__).with_name("mobilenet_fp16.onnx"))


def setup(ctx: Any) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.enable_mem_pattern = False
    image = np.ones((1, 3, 224, 224), np.float16)
    return ort.InferenceSession(MODEL, options, providers=ctx.providers), image


def step(state: Any) -> None:
    session, image = state
    session.run(None, {"x": image})
