"""Run an fp16 MobileNet-like model and a small fp32 one, with inputs and outputs bound on the device.

After microsoft/onnxruntime 21587 (DirectML NPU). Its slow leak needs a graph that DirectML fuses, as it does
the second one, and stops once any output is copied to the CPU. The report used C++, so this is an analogue:
a clean result does not refute it.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

MODELS = {
    str(Path(__file__).with_name("mobilenet_fp16.onnx")): np.ones((1, 3, 224, 224), np.float16),
    str(Path(__file__).with_name("residual.onnx")): np.ones((1, 3, 4, 4), np.float32),
}
DEVICES = {
    "DmlExecutionProvider": "dml",
    "CUDAExecutionProvider": "cuda",
    "TensorrtExecutionProvider": "cuda",
}


def setup(ctx: Any) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.enable_mem_pattern = False
    bound = []
    for model, image in MODELS.items():
        session = ort.InferenceSession(model, options, providers=ctx.providers)
        binding = session.io_binding()
        binding.bind_cpu_input("x", image)  # copied to the session's own device here, once
        binding.bind_output("y", DEVICES.get(session.get_providers()[0], "cpu"))
        bound.append((session, binding))
    return bound


def step(bound: Any) -> None:
    for session, binding in bound:
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
