"""Compile a model to bytes with ModelCompiler.

That API takes no list of providers.
"""

from pathlib import Path
from typing import Any

import onnxruntime as ort

MODEL = str(Path(__file__).with_name("dense.onnx"))


def setup(ctx: Any) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return options


def step(options: Any) -> None:
    ort.ModelCompiler(options, MODEL).compile_to_bytes()
