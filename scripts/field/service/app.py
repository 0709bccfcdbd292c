import os
import time
import uuid

import numpy as np
import onnxruntime as ort
from fastapi import FastAPI
from pydantic import BaseModel
from tokenizers import Tokenizer

DIR = "../models/minilm"
tokenizer = Tokenizer.from_file(f"{DIR}/tokenizer.json")
tokenizer.enable_padding()
tokenizer.enable_truncation(256)
session = ort.InferenceSession(f"{DIR}/onnx/model_quantized.onnx", providers=["CPUExecutionProvider"])
app = FastAPI()
app.state.audit = []


class Request(BaseModel):
    texts: list[str]


@app.post("/embed")
def embed(request: Request):
    batch = tokenizer.encode_batch(request.texts)
    ids, mask = np.array([e.ids for e in batch]), np.array([e.attention_mask for e in batch])
    hidden = session.run(
        None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    )[0]
    if os.environ.get("AUDIT"):  # the planted leak
        app.state.audit.append({"id": uuid.uuid4().hex, "at": time.time(), "n": len(batch)})
    return {"vectors": ((hidden * mask[..., None]).sum(1) / mask.sum(1, keepdims=True)).tolist()}
