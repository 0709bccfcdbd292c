"""The real onnxruntime-gpu wheels on the simulated device, and the counters that stand in front of it."""

import subprocess
import sys

import pytest

from ortdiff.builds import cuda_sim, probe
from ortdiff.reports.curves import plots_of
from ortdiff.results.file import load_result
from ortdiff.scenarios.models import build_model
from ortdiff.system.processes.supervisor import Supervisor
from programs import needs, write

pytestmark = [pytest.mark.linux, needs("cc")]
wheels = pytest.mark.wheels

SIMULATED = ("--providers", "cuda-sim")
SESSION = """
    import numpy
    s.kept, s.x = [], numpy.ones((8, 128), "float32")
    s.session = ort.InferenceSession("dense.onnx", providers=ctx.providers)
"""
OPERATORS = """
import numpy as np, onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

def model(operator, shape, *weights, **attributes):
    tensors = [numpy_helper.from_array(np.ones(each, "float32"), f"w{i}") for i, each in enumerate(weights)]
    node = helper.make_node(operator, ["x", *(each.name for each in tensors)], ["y"], **attributes)
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    graph = helper.make_graph([node], "g", [x], [helper.make_empty_tensor_value_info("y")], tensors)
    made = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    return made.SerializeToString(), {"x": np.ones(shape, "float32")}

MODELS = [
    model("RNN", (3, 2, 4), (1, 8, 4), (1, 8, 8), hidden_size=8),
    model("LSTM", (3, 2, 4), (1, 32, 4), (1, 32, 8), hidden_size=8),
    model("Conv", (1, 3, 8, 8), (4, 3, 3, 3)),
    model("ReduceMax", (3, 2, 4), axes=[0, 2]),
    model("NonZero", (3, 2)),
]
def setup(ctx): return ctx.providers
def step(providers):
    for made, feed in MODELS:
        session = ort.InferenceSession(made, providers=providers)
        session.disable_fallback()
        session.run(None, feed)
"""


@wheels
def test_the_cufft_leak_and_its_fix_show_with_no_gpu(cli):
    outcome = cli.run("cufft_plans.toml", "--iterations", 24, versions="1.23.2,1.24.1")
    broken, fixed = outcome.result["cells"]
    assert outcome.transitions == [("fixed", "1.23.2", "1.24.1")], (broken["reason"], fixed["reason"])
    assert broken["handles"] == {"cufftHandle": 2}
    assert "2 cufftHandle for each InferenceSession" in " ".join(outcome.out.split())
    assert broken["growths"][0]["where"].startswith("cufftCreate at libonnxruntime_providers_cuda.so+0x")
    assert fixed["gpu"]["peak_bytes"] >= 3 * 2 * 2**22 * 4  # the input, the spectrum and the output
    assert (fixed["simulated"], fixed["gpu"]["reading"], fixed["footprint"]["step_seconds"]) == (
        True,
        "simulated",
        None,
    )
    assert not any("nvidia" in each for each in fixed["build"]["packages"])
    leaking = plots_of(load_result(outcome.saved))[0].curves
    assert [(each.name, each.unit) for each in leaking[:2]] == [
        ("cufftHandle", "count"),
        ("GPU memory", "bytes"),
    ]
    for name in ("markdown", "html", "csv", "junit"):
        assert "simulated" in cli("report", outcome.saved, "--format", name).out, name


@wheels
@pytest.mark.parametrize("keeps", [True, False])
def test_device_tensors_that_are_kept_leak_at_their_size(cli, keeps):
    write({"dense.onnx": build_model("dense.onnx")})
    step = f"""
        tensor = ort.OrtValue.ortvalue_from_numpy(s.x, "cuda")
        assert tensor.numpy().all()
        s.session.run(None, dict(x=tensor))
        s.kept += [tensor] * {keeps}
    """
    cell = cli.run(cli.scenario(step, SESSION), *SIMULATED, "--iterations", 1500, versions="1.24.1").cell
    found = cell["verdict"], cell["memory"], cell["bytes_per_iteration"], cell["held_by"]
    assert found == (("leak", "gpu", 4096, "kept") if keeps else ("clean", None, None, None)), cell["reason"]


@wheels
def test_operators_of_each_library_leave_nothing_and_one_that_needs_values_is_named(cli):
    write({"operators.py": OPERATORS})
    cell = cli.run("operators.py", *SIMULATED, "--with", "onnx", "--iterations", 40, versions="1.24.1").cell
    assert (cell["verdict"], cell["placement"]["nodes_on_provider"]) == ("clean", 5), cell["reason"]
    assert "what follows NonZero did other work" in cell["reason"]


@wheels
def test_a_call_that_is_not_modelled_never_passes_though_its_error_is_ignored(cli):
    write({"dense.onnx": build_model("dense.onnx")})
    step = "s.session.run(None, dict(x=s.x)); import ctypes; ctypes.CDLL('libcuda.so.1').cuLinkComplete()"
    flags = (*SIMULATED, "--iterations", 20, "--fail-on", "leak")
    outcome = cli.run(cli.scenario(step, SESSION), *flags, versions="1.24.1")
    assert (outcome.code, outcome.cell["verdict"]) == (125, "unsupported")
    assert "cuLinkComplete" in outcome.cell["reason"]


@pytest.mark.parametrize("generation", [11, 13])
def test_the_device_builds_without_a_warning(generation):
    strict = ["-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-DGENERATION={generation}"]
    subprocess.run(["cc", *strict, *cuda_sim.SOURCES.glob("*.c")], check=True)


@wheels
def test_the_counters_follow_a_tail_call_and_dlsym_and_leave_rtld_next_alone(tmp_path):
    sources = {
        "runtime": "int cudaMalloc(long *out, long size) { return *out = size, 0; } int freed; "
        "int cudaFree(void *block) { return ++freed, 0; } int name(void) { return 1; }",
        "provider": "#define _GNU_SOURCE\n#include <dlfcn.h>\nint cudaFree(void *); "
        "int release(void *block) { return cudaFree(block); } int name(void) { return 2; } "
        'int next(void) { return 10 + ((int (*)(void))dlsym(RTLD_NEXT, "name"))(); }',
    }
    for name, text in sources.items():
        needed = [tmp_path / "runtime.so"] * (name == "provider")
        command = [
            "cc",
            "-O2",
            "-shared",
            "-fPIC",
            "-Wl,--no-as-needed",
            *needed,
            "-xc",
            "-",
            "-o",
            f"{name}.so",
        ]
        subprocess.run(command, input=text, text=True, check=True)
    program = """
from ctypes import *
counts, provider = CDLL(None).ortdiff_cuda_counts, CDLL("./provider.so")
counts.restype = c_char_p
for size in (100, 20): provider.cudaMalloc(byref(c_long()), size)
print(provider.release(100), c_int.in_dll(provider, "freed").value, provider.next(), counts().decode())
"""
    variables = {"LD_PRELOAD": str(probe.provide_probe(Supervisor(), counts_cuda=True))}
    output = subprocess.check_output([sys.executable, "-c", program], env=variables, text=True)
    assert output.startswith('0 1 11 "cuda_device":20,"cuda_peak":120,"cuda device cudaMalloc ')
