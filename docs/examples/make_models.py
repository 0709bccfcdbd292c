"""Writes the two small models that these examples run into the current folder."""

from pathlib import Path

from ortdiff.scenarios.models import build_model

for name in ("dense.onnx", "strings.onnx"):
    Path(name).write_bytes(build_model(name))
