"""The programs that the tests of the probe and the agents run, and the toolchains that they need."""

import shutil
from pathlib import Path

from ortdiff.scenarios.models import build_model

ROOT = Path(__file__).parents[1]


def lay_out(folder):
    for source in (ROOT / "scripts" / "accuracy" / "programs", ROOT / "tests" / "probe" / "programs"):
        shutil.copytree(source, folder, dirs_exist_ok=True)
    shutil.copy(ROOT / "docs" / "examples" / "load.py", folder)
    (folder / "dense.onnx").write_bytes(build_model("dense.onnx"))
