"""The trial import: loads ONNX Runtime and prints what it really is."""

from __future__ import annotations

import json
import platform
import re
import sys

import numpy
import numpy.random  # most scenarios use it; importing it here writes its bytecode once
import onnxruntime

MARKER = "ortdiff-describe "
_EXTENSION = "onnxruntime.capi.onnxruntime_pybind11_state"


def main() -> None:
    build_info = getattr(onnxruntime, "get_build_info", str)()
    commit = re.search(r"git-commit-id=([0-9a-f]+)", build_info)
    description = {
        "package": getattr(onnxruntime, "package_name", "") or "onnxruntime",
        "version": onnxruntime.__version__,
        "commit": commit[1] if commit else None,
        "library": getattr(sys.modules.get(_EXTENSION), "__file__", onnxruntime.__file__),
        "python": platform.python_version(),
        "numpy": numpy.__version__,
        "providers": onnxruntime.get_available_providers(),
    }
    sys.stdout.write(f"\n{MARKER}{json.dumps(description)}\n")
