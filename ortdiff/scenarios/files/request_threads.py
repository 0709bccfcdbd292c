"""Serve four requests at once from a pool of threads, each with a new tensor.

The report used Java,
so this is an analogue: a clean result does not refute it.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

MODEL = str(Path(__file__).with_name("mobilenet.onnx"))
THREADS = 4


def setup(ctx: Any) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(MODEL, options, providers=ctx.providers), ThreadPoolExecutor(THREADS)


def serve(session: Any) -> None:
    image = np.full((1, 3, 224, 224), np.random.random(), np.float32)
    session.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(image)})


def step(state: Any) -> None:
    session, pool = state
    list(pool.map(serve, [session] * THREADS))


def teardown(state: Any) -> None:
    state[1].shutdown()
