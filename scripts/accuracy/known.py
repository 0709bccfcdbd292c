"""Real behaviour of real releases, where the right answer is known from upstream reports and long runs."""

import shutil
from pathlib import Path

from accuracy.generate import Case
from ortdiff.scenarios.builtin import lay_out
from ortdiff.scenarios.models import build_model

# Scenario, release, provider, and whose its leak is, if it has one.
_BUILT_IN = (
    ("string_inputs", "1.20.1", "cpu", "onnxruntime"),
    ("string_inputs", "1.21.0", "cpu", ""),
    ("kept_output", "1.18.1", "cpu", "user"),
    ("kept_output", "1.19.0", "cpu", "user"),
    ("session_churn", "1.23.0", "openvino", "provider"),
    ("session_churn", "1.24.1", "openvino", ""),
    ("session_churn", "1.22.0", "cpu", ""),
    ("churn_beside_live", "1.32.0", "cpu", ""),
    ("new_shapes", "1.22.0", "cpu", "onnxruntime"),
    ("rejected_tuple", "1.32.0", "cpu", "onnxruntime"),
    ("compile_to_bytes", "1.32.0", "cpu", "onnxruntime"),
    ("session_burst", "1.22.1", "cpu", ""),
    ("arena_plateau", "1.32.0", "cpu", ""),
    ("run_loop", "1.32.0", "cpu", ""),
    ("conv3d_scratch", "1.23.2", "cpu", ""),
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
        Case(
            f"{name}_{version}_{provider}",
            name,
            bool(owner),
            lay_out(name),
            None,
            "known",
            version,
            provider,
            owner=owner,
        )
        for name, version, provider, owner in _BUILT_IN
    ]
    return cases + [
        Case(f"trap_{trap}", trap, rate is not None, write_trap(trap, folder), rate, "known", version)
        for trap, version, rate in _TRAPS
    ]
