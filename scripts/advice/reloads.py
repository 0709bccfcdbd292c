"""A service that reloads MiniLM now and then."""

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


for _ in range(30):
    session = ort.InferenceSession("models/minilm/onnx/model_quantized.onnx", session_options)
    for _ in range(12):
        embed(session, 1, random.randint(8, 128))
