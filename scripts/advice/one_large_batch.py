"""Short requests, after one large batch."""

import random

import numpy as np
import onnxruntime as ort

random.seed(1)
session_options, run_options = ort.SessionOptions(), ort.RunOptions()
# set-up


def embed(session, batch, length):
    ids = np.full((batch, length), 1000)
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    session.run(None, feed, run_options)
    # after each step


session = ort.InferenceSession("models/minilm/onnx/model_quantized.onnx", session_options)
for number in range(1500):
    embed(session, *((8, 384) if number == 5 else (1, 32)))
