"""Create a session, run Rfft and Irfft on 32 MiB, and drop it (CUDA only).

After the report that microsoft/onnxruntime 26098 fixed: each session left its cuFFT plans on the GPU.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

MODEL = str(Path(__file__).with_name("fft.onnx"))


def setup(ctx: Any) -> Any:
    return ctx.providers, np.random.random((2, 2**22)).astype(np.float32)


def step(state: Any) -> None:
    providers, signal = state
    ort.InferenceSession(MODEL, providers=providers).run(None, {"x": signal})
