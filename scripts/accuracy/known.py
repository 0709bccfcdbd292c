"""Real behaviour of real releases, where the right answer is known from upstream reports and long runs."""

import shutil
from pathlib import Path

from accuracy.generate import Case
from ortdiff.scenarios.builtin import lay_out
from ortdiff.scenarios.models import build_model

# Scenario, release, provider, and whether it leaks.
_BUILT_IN = (
    ("string_inputs", "1.20.1", "cpu", True),
    ("string_inputs", "1.21.0", "cpu", False),
    ("kept_output", "1.18.1", "cpu", True),
    ("kept_output", "1.19.0", "cpu", True),
    ("session_churn", "1.23.0", "openvino", True),
    ("session_churn", "1.24.1", "openvino", False),
    ("session_churn", "1.22.0", "cpu", False),
    ("churn_beside_live", "1.32.0", "cpu", False),
    ("new_shapes", "1.22.0", "cpu", True),
    ("rejected_tuple", "1.32.0", "cpu", True),
    ("compile_to_bytes", "1.32.0", "cpu", True),
    ("session_burst", "1.22.1", "cpu", False),
    ("arena_plateau", "1.32.0", "cpu", False),
    ("run_loop", "1.32.0", "cpu", False),
    ("conv3d_scratch", "1.23.2", "cpu", False),
)
# Trap, release, and the bytes a step that it plants.
_TRAPS = (
    ("concurrent", "1.32.0", None),
    ("cycles", "1.32.0", None),
    ("finite_shapes", "1.32.0", None),
    ("inside_arena", "1.32.0", 12288),
    ("noisy", "1.32.0", 12304),
    ("minilm_fixed", "1.32.0", None),
    ("minilm_lengths", "1.32.0", None),
    ("minilm_reloads", "1.17.3", None),
)
_TEMPLATE = """import traps


def setup(ctx):
    steps = traps.{trap}(ctx.providers)
    next(steps)
    return steps


def step(steps):
    next(steps)
"""


def write_trap(trap: str, folder: Path) -> Path:
    if not (folder / "traps.py").exists():
        shutil.copy(Path(__file__).with_name("traps.py"), folder)
        for model in ("dense.onnx", "small.onnx", "fan.onnx"):
            (folder / model).write_bytes(build_model(model))
    if trap.startswith("minilm") and not (folder / "minilm.onnx").exists():
        from huggingface_hub import hf_hub_download

        downloaded = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
        shutil.copy(downloaded, folder / "minilm.onnx")
    path = folder / f"trap_{trap}.py"
    path.write_text(_TEMPLATE.format(trap=trap))
    return path


def known_cases(folder: Path) -> list[Case]:
    cases = [
        Case(f"{name}_{version}_{provider}", name, leaks, lay_out(name), None, "known", version, provider)
        for name, version, provider, leaks in _BUILT_IN
    ]
    return cases + [
        Case(f"trap_{trap}", trap, rate is not None, write_trap(trap, folder), rate, "known", version)
        for trap, version, rate in _TRAPS
    ]
