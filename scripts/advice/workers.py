"""A pool of threads, each of which prepares its own request."""

import random
from concurrent.futures import ThreadPoolExecutor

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


def handle(number):
    pages = [bytes([number % 256]) * 60_000 for _ in range(500)]
    last[number % 8] = bytes(60_000) + pages[-1][:1]
    del pages
    embed(session, 1, 32)


session, last = ort.InferenceSession("models/minilm/onnx/model_quantized.onnx", session_options), {}
pools = [ThreadPoolExecutor(1) for _ in range(8)]
for number in range(600):
    pools[number % 8].submit(handle, number).result()
