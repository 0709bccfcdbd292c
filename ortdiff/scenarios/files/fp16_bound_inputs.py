"""Run an fp16 MobileNet-like model with its input bound on the device.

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
    session = ort.InferenceSession(MODEL, options, providers=ctx.providers)
    binding, image = session.io_binding(), np.ones((1, 3, 224, 224), np.float16)
    binding.bind_cpu_input("x", image)  # copied to the session's own device here, once
    binding.bind_output("y")
    return session, binding, image


def step(state: Any) -> None:
    session, binding, _image = state
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
