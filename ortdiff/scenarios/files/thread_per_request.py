"""Serve each request on a new thread, as Flask's and socketserver's threaded servers do."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

MODEL = str(Path(__file__).with_name("dense.onnx"))


def setup(ctx: Any) -> Any:
    return ort.InferenceSession(MODEL, providers=ctx.providers), {"x": np.ones((1, 128), np.float32)}


def step(state: Any) -> None:
    session, feed = state
    thread = threading.Thread(target=session.run, args=(None, feed))
    thread.start()
    thread.join()
