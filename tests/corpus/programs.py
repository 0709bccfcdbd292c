"""The corpus's cases that the accuracy benchmark lacks: scripts, commands, servers, Node and a GPU."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path

from accuracy.known import write_trap
from fake_gpu import compile_standins, fake_gpu_ort
from ortdiff.scenarios.models import build_model
from ortdiff.units import MIB

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


@dataclass(frozen=True)
class Program:
    name: str
    leaks: bool
    arguments: list  # of `ortdiff run`
    true_rate: float | None = None  # bytes an iteration, or a round
    variables: dict = field(default_factory=dict)
    folder: str = ""


_LOOP = """
import collections, os, sys, time
import numpy as np
import onnxruntime as ort

size, entries, steps = map(int, sys.argv[1:])
session = ort.InferenceSession("dense.onnx")
kept = collections.deque(maxlen=entries or None)
for i in range(1, steps + 1):
    session.run(None, {"x": np.ones((1, 128), np.float32)})
    if size:
        kept.append(os.urandom(size))
    print("frame", i)
    time.sleep(0.001)
"""
_GPU_SCENARIO = """
import ctypes, time
import onnxruntime as ort

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p

def setup(ctx):
    return dict(n=0, session=ort.InferenceSession("model", providers=ctx.providers))

def step(state):
    n = state["n"] = state["n"] + 1
    exact = state["session"].options.get("CUDAExecutionProvider", {{}}).get("arena_extend_strategy")
    {step}
"""
_ENDLESS = 10**9


def _lay_out(folder):
    shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True)
    (folder / "loop.py").write_text(_LOOP)
    for model in ("dense.onnx", "strings.onnx"):
        (folder / model).write_bytes(build_model(model))


def scripts(folder):
    _lay_out(folder)
    for version, leaks in (("1.20.1", True), ("1.21.0", False)):
        yield Program(
            f"strings_{version}", leaks, ["strings_loop.py", "--versions", version, "--", "strings.onnx"]
        )
    for name, size, entries, steps in (
        ("leak", 3000, 0, _ENDLESS),
        ("flat", 0, 0, _ENDLESS),
        ("cache", 8000, 1000, _ENDLESS),
        ("leak_that_ends", 20_000, 0, 1000),
        ("flat_that_ends", 0, 0, 1000),
        ("ten_steps", 0, 0, 10),
    ):
        arguments = ["loop.py", "--versions", "1.22.0", "--", size, entries, steps]
        yield Program(name, bool(size and not entries), arguments)


def commands(folder):
    _lay_out(folder)
    for axis, flags in (("counted", ["--count", r"frame (\d+)"]), ("timed", [])):
        for name, size, entries, steps in (
            ("leak", 20_000, 0, _ENDLESS),
            ("small_leak", 1000, 0, _ENDLESS),
            ("flat", 0, 0, _ENDLESS),
            ("cache", 20_000, 2000, _ENDLESS),
            ("leak_that_ends", 20_000, 0, 8000),
            ("flat_that_ends", 0, 0, 8000),
            ("ends_at_once", 0, 0, 20),
        ):
            arguments = ["--versions", "1.22.0", *flags, "--", "python", "loop.py", size, entries, steps]
            leaks = bool(size and not entries)
            yield Program(f"{axis}_{name}", leaks, arguments, size if leaks and flags else None)


def servers(folder):
    _lay_out(folder)
    load = [
        "--versions",
        "1.22.0",
        "--load",
        "{python} load.py {port}",
        "--ready",
        "http://127.0.0.1:{port}/",
    ]
    for axis, flags, requests in (("rounds", [], 50), ("requests", ["--count", "status"], 1)):
        for size in (0, 4000, 20_000):
            command = ["--", "{python}", "server.py", "dense.onnx", "{port}", *([size] if size else [])]
            yield Program(f"{axis}_{size}", bool(size), [*load, *flags, *command], size * requests or None)


def node(folder):
    """On 1.22.0, whose binding has no leak of its own."""
    _lay_out(folder)
    install = ["--versions", "1.22.0", "--prepare", "npm install --ignore-scripts onnxruntime-node@{version}"]
    for axis, flags in (("counted", ["--count", r"done (\d+)"]), ("timed", [])):
        for size in (0, 500, 5000):
            command = ["--", "node", "run_loop.js", "dense.onnx", *([size] if size else [])]
            yield Program(f"{axis}_{size}", bool(size), [*install, *flags, *command])


def gpu(folder):
    """Against the stand-in NVML, in each of the ways that it can report."""
    libraries, wheel = compile_standins(folder), fake_gpu_ort(folder / "wheels")
    leak, flat = "ort.hold(n * ort.MIB)", "time.sleep(0.004)"
    doubling = "ort.hold(n * ort.MIB // 2 if exact else 1 << (n * ort.MIB // 2 - 1).bit_length())"
    modes = ("", "mig", "no_totals", "greedy_here", "wddm", "host_pids", "wddm,greedy_here", "wddm,no_totals")
    cases = [(f"leak_{mode or 'process'}", leak, mode, MIB, 400) for mode in modes]
    cases += [(f"flat_{mode or 'process'}", flat, mode, None, 400) for mode in modes]
    cases += [
        ("small_leak", "ort.hold(n * 3000)", "", 3000, None),
        ("fills_up", "ort.hold(n * 68 * ort.MIB)", "small", 68 * MIB, None),
        ("cache", "ort.hold(min(n, 50) * ort.MIB)", "", None, 400),
        ("inside_arena", doubling, "", MIB / 2, 512),
        ("managed", "ort.hold(0, managed=n * ort.MIB)", "", MIB, 400),
        ("lost", "ort.hold(0, managed=n > 300)", "lost", None, 400),
        ("host_leak", "ctypes.memset(libc.malloc(12_000), 1, 12_000)", "", 12_016, 400),
    ]
    for name, step, mode, rate, iterations in cases:
        name = name.replace(",", "_")
        (folder / f"{name}.py").write_text(_GPU_SCENARIO.format(step=step))
        arguments = [f"{name}.py", "--versions", wheel, "--providers", "cuda"]
        variables = {"LD_LIBRARY_PATH": str(libraries), "GPU_STATE": str(folder), "GPU_MODE": mode}
        length = ["--iterations", iterations] if iterations else []
        yield Program(name, rate is not None, [*arguments, *length], rate, variables)


_KEPT_OUTPUTS = """
import time
import numpy as np
import onnxruntime as ort

kept = []

def setup(ctx):
    session = ort.InferenceSession("dense.onnx", providers=ctx.providers)
    for _ in range(2):
        session.run(None, {"x": np.ones((40_000, 128), np.float32)})
    return session

def step(session):
    kept.append(session.run(None, {"x": np.ones((4, 128), np.float32)})[0])
    time.sleep(0.3)
"""
_BY_THE_CLOCK = """
import collections, os, sys, time
import onnxruntime

size, entries = map(int, sys.argv[1:])
kept = collections.deque(maxlen=entries or None)
while True:
    kept.append(os.urandom(size))
    sum(range(50_000))
    time.sleep(0.1)
"""
_BURSTS = """
import asyncio, os
import numpy as np
import onnxruntime as ort

session = ort.InferenceSession("strings.onnx")

async def handle():
    words = np.array([os.urandom(20).hex() for _ in range(32)], dtype=object)
    return await asyncio.to_thread(session.run, None, {"x": words})

async def main():
    for _ in range(200):
        await asyncio.gather(*(handle() for _ in range(50)))

asyncio.run(main())
"""


def hard_cases(folder):
    """Each is of a kind that is easy to get wrong."""
    _lay_out(folder)
    for name, text in (("outputs", _KEPT_OUTPUTS), ("clock", _BY_THE_CLOCK), ("bursts", _BURSTS)):
        (folder / f"{name}.py").write_text(text)
    latest, command = ["--versions", "1.32.0"], ["--", "python", "clock.py"]
    yield Program("slow_drip_by_the_second", True, [*latest, "--duration", 150, *command, 200, 0])
    yield Program("cache_that_fills_in_27_s", False, [*latest, *command, 100_000, 270])
    yield Program("outputs_inside_a_grown_arena", True, ["outputs.py", *latest], 2560)
    yield Program(
        "growth_under_the_threshold", False, ["string_inputs", "--versions", "1.20.1", "--threshold", "10KB"]
    )
    openvino = ["session_churn", "--providers", "openvino", "--versions", "1.23.0", "--iterations"]
    for iterations in (80, 230):
        yield Program(f"openvino_over_{iterations}_steps", True, [*openvino, iterations], 11_000)
    for version, leaks in (("1.20.1", True), ("1.21.0", False)):
        yield Program(f"asyncio_bursts_{version}", leaks, ["bursts.py", "--versions", version])
    # The arena doubles once, and the steps of the run that looks inside it are too slow to judge.
    (folder / "gpu.py").write_text(
        _GPU_SCENARIO.format(step="ort.hold(min(n, 9) * 9 * ort.MIB); time.sleep(2 if exact else 0.002)")
    )
    variables = {"LD_LIBRARY_PATH": str(compile_standins(folder)), "GPU_STATE": str(folder)}
    on_gpu = ["gpu.py", "--versions", fake_gpu_ort(folder / "wheels"), "--providers", "cuda", "--timeout", 15]
    yield Program("gpu_arena_check_times_out", False, on_gpu, None, variables)


def model_shapes(folder):
    write_trap("minilm_fixed", folder)
    sizes = ["--dim", "batch_size=1..8", "--dim", "sequence_length=8..128", "--range", "input_ids=0..30521"]
    yield Program("minilm_on_968_shapes", False, ["minilm.onnx", "--versions", "1.32.0", *sizes])
