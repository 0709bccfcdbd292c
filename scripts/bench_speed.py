"""The speed and memory targets. See docs/benchmarks.md. Run it on an otherwise idle machine."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import psutil

from accuracy.detectors import ORTDIFF, environment_of, rival_command
from ortdiff.builds.compatibility import NUMPY_BY_PYTHON
from ortdiff.results.file import load_result
from ortdiff.scenarios.builtin import lay_out
from ortdiff.scenarios.models import build_model
from ortdiff.system.machine import usable_cores

SCENARIO = "string_inputs"
THREE = ["1.19.2", "1.20.1", "1.21.0"]
_ASV_BENCHMARK = """import runpy, types

def peakmem_steps():
    scenario = runpy.run_path({path!r})
    state = scenario["setup"](types.SimpleNamespace(providers=["CPUExecutionProvider"]))
    for _ in range(12_000):
        scenario["step"](state)
"""


def timed(command: Sequence[str], cwd: Path | None = None, **variables: str) -> float:
    began = time.perf_counter()
    subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, check=True)
    return time.perf_counter() - began


def start_up(folder: Path, arguments: argparse.Namespace) -> None:
    print(f"--help: {median(timed([*ORTDIFF, '--help']) for _ in range(15)):.3f} s, the median of 15")


def warm_matrix(folder: Path, arguments: argparse.Namespace) -> None:
    saved = folder / "matrix.json"
    command = [*ORTDIFF, "run", SCENARIO, "--versions", "all", "--json", str(saved)]
    timed(command)
    ratios = []
    for _ in range(3):
        ours = timed(command)
        cells = load_result(saved).cells
        children = []
        for cell in cells:
            with environment_of(cell.version) as environment:
                for trace in cell.traces:
                    bare = rival_command("bare", environment, lay_out(SCENARIO), "cpu", trace.iterations)
                    children.append((bare, environment.variables()))
        began = time.perf_counter()
        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(lambda child: subprocess.check_output(child[0], env=child[1]), children))
        bare_s = time.perf_counter() - began
        ratios.append(ours / bare_s)
        print(
            f"{len(cells)} releases, warm: {ours:.1f} s; the same iterations in bare children: {bare_s:.1f} s"
        )
    print(f"median ratio: {median(ratios):.2f}")


def cold_start(folder: Path, arguments: argparse.Namespace) -> None:
    command = [*ORTDIFF, "run", SCENARIO, "--versions", ",".join(THREE)]
    ours = median(timed(command, ORTDIFF_CACHE=str(folder / f"cache{i}")) for i in range(3))
    project = folder / "asv"
    (project / "benchmarks").mkdir(parents=True)
    (project / "benchmarks" / "__init__.py").touch()
    (project / "benchmarks" / "steps.py").write_text(_ASV_BENCHMARK.format(path=str(lay_out(SCENARIO))))
    config = {
        "version": 1,
        "project": "steps",
        "repo": ".",
        "branches": ["HEAD"],
        "environment_type": "virtualenv",
        "matrix": {"req": {"onnxruntime": THREE, "numpy": [NUMPY_BY_PYTHON["3.11"]]}},
        **{f"{step}_command": [] for step in ("build", "install", "uninstall")},
    }
    (project / "asv.conf.json").write_text(json.dumps(config))
    asv = [sys.executable, "-m", "asv"]
    identity = ["-c", "user.name=ortdiff", "-c", "user.email=ortdiff@example.invalid"]
    for step in (["git", "init"], ["git", *identity, "commit", "--allow-empty", "-m", "empty"]):
        timed(step, project)
    timed([*asv, "machine", "--yes"], project, HOME=str(folder))
    run = [*asv, "run", "--quick", "--parallel", str(usable_cores()), "HEAD^!"]
    theirs = timed(run, project, HOME=str(folder), ORT_DISABLE_TELEMETRY="1")
    print(
        f"three releases, cold: {ours:.1f} s, the median of 3; asv: {theirs:.1f} s; ratio {ours / theirs:.2f}"
    )


def soak(folder: Path, arguments: argparse.Namespace) -> None:
    """A noisy scenario, because those get the most checkpoints."""
    scenario = folder / "noisy.py"
    step = "state[0] = bytes(random.randrange(1 << 20))"
    scenario.write_text(f"import random\ndef setup(ctx): return [0]\ndef step(state): {step}\n")
    flags = ["--versions", "latest", "--duration", str(arguments.soak_seconds), "--rate", "1000"]
    command = [*ORTDIFF, "run", str(scenario), *flags, "--json", str(folder / "soak.json")]
    readings = []
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as parent:
        while parent.poll() is None:
            readings.append(parent.memory_info().rss / 1e6)
            time.sleep(1)
    quarters = ", ".join(f"{readings[len(readings) * i // 4 - 3]:.1f}" for i in range(1, 5))
    samples = len(load_result(folder / "soak.json").cells[0].traces[0].at)
    print(f"parent RSS by quarter: {quarters} MB; most {max(readings):.1f} MB; {samples} samples kept")


def probe_cost(folder: Path, arguments: argparse.Namespace) -> None:
    """A short Run shows the cost itself, which is smaller than the scatter of a long one."""
    (folder / "dense.onnx").write_bytes(build_model("dense.onnx"))
    program, saved = Path(__file__).with_name("accuracy") / "programs" / "timed.cc", folder / "timed.json"
    command = [
        *ORTDIFF,
        "run",
        str(program),
        "--versions",
        "1.22.0",
        "--duration",
        "30",
        "--json",
        str(saved),
    ]
    for rows in ("1", "3000"):
        times: dict[str, list[int]] = {"": [], "1": []}
        for off in list(times) * 5:
            subprocess.run(
                [*command, "--", rows],
                cwd=folder,
                env=os.environ | {"ORTDIFF_NO_PROBE": off},
                capture_output=True,
            )
            times[off].append(int(load_result(saved).cells[0].traces[0].output))
        probed, plain = (median(each) / 1000 for each in times.values())
        print(f"a Run of {rows} rows: {plain:.1f} us, and {probed:.1f} us with the probe; the median of 5")


PARTS: dict[str, Callable[[Path, argparse.Namespace], None]] = {
    "help": start_up,
    "warm": warm_matrix,
    "cold": cold_start,
    "soak": soak,
    "probe": probe_cost,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--soak-seconds", type=int, default=1200)
    arguments = parser.parse_args()
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](Path(folder), arguments)


if __name__ == "__main__":
    main()
