"""Serve each request on a new thread, from a session with enable_cuda_graph (CUDA only)."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

MODEL = str(Path(__file__).with_name("dense.onnx"))


def setup(ctx: Any) -> Any:
    name, options = (first, {}) if isinstance(first := ctx.providers[0], str) else first
    tensors = [ort.OrtValue.ortvalue_from_numpy(np.ones((1, 128), np.float32), "cuda") for _ in "xy"]
    session = ort.InferenceSession(MODEL, providers=[(name, {**options, "enable_cuda_graph": "1"})])
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", tensors[0])
    binding.bind_ortvalue_output("y", tensors[1])
    return session, binding, tensors


def step(state: Any) -> None:
    session, binding, _tensors = state
    thread = threading.Thread(target=session.run_with_iobinding, args=(binding,))
    thread.start()
    thread.join()
