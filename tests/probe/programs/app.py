"""A WSGI and an ASGI application, which keep KEEP bytes of each request."""

import os

import numpy as np
import onnxruntime as ort

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession("dense.onnx", options)
kept = []


def infer():
    session.run(None, {"x": np.ones((1, 128), np.float32)})
    if size := int(os.environ.get("KEEP", 0)):
        kept.append(os.urandom(size))


def wsgi(environ, start):
    infer()
    start("204 No Content", [])
    return []


async def asgi(scope, receive, send):
    if scope["type"] == "http":
        infer()
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})
