"""Commands and servers, which are sampled from outside. Their right answers are known by construction."""

import shutil
from pathlib import Path

from accuracy.generate import Case, Draw
from ortdiff.scenarios.models import build_model
from ortdiff.units import KIB

_EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
_STEP_S = 0.01
_LOOP = f"""
import collections, itertools, os, sys, time
import numpy as np
import onnxruntime as ort

size, entries = map(int, sys.argv[1:])
options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession("dense.onnx", options)
kept = collections.deque(maxlen=entries or None)
for n in itertools.count(1):
    session.run(None, dict(x=np.ones((1, 128), np.float32)))
    kept.append(os.urandom(size)) if size else None
    print("done", n)
    time.sleep({_STEP_S})
"""
_LOAD = ("--load", "{python} load.py {port}", "--ready", "http://127.0.0.1:{port}/")


def outside_cases(seed: int, folder: Path) -> list[Case]:
    shutil.copytree(_EXAMPLES, folder, dirs_exist_ok=True)
    (folder / "dense.onnx").write_bytes(build_model("dense.onnx"))
    (folder / "loop.py").write_text(_LOOP)
    draw, cases = Draw(f"outside_{seed}", slow=False), []

    def add(kind: str, leaks: bool, *words: object) -> None:
        name = f"{kind}_{seed}"
        cases.append(Case(name, kind, leaks, folder, speed="outside", arguments=tuple(map(str, words))))

    for axis, flags in (("timed", ()), ("counted", ("--count", r"done (\d+)"))):
        loop = (*flags, "--", "{python}", "loop.py")
        add(f"{axis}_leak", True, *loop, draw.between(KIB, 64 * KIB), 0)
        add(f"{axis}_flat", False, *loop, 0, 0)
        add(
            f"{axis}_cache", False, *loop, draw.between(4 * KIB, 64 * KIB), int(draw.between(5, 30) / _STEP_S)
        )
    server = (*_LOAD, "--", "{python}", "server.py", "dense.onnx", "{port}")
    add("server_leak", True, *server, draw.between(2 * KIB, 32 * KIB))
    add("server_flat", False, *server)
    return cases
