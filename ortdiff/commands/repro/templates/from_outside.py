"""Builds and starts a program that uses ONNX Runtime, and shows how its memory grows.

    python repro.py [SECONDS]

README.md says what to install. The program's output goes to build/output.txt. Its memory is read from
outside, so garbage and freed memory that the allocator holds on to count too.
"""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
import shlex
import shutil
import socket
import sys
import time
from pathlib import Path
from typing import Any

import psutil

BUILD: list[Any] = []  # the steps, each with the folder that it runs in
COMMAND: list[str] = []
LOAD: list[str] = []  # is run again and again, if the program is a server
STDIN = ""  # the file that COMMAND reads; without one, its input is empty
FOLDER = "scenario"  # to run in
PATHS: list[str] = []  # of the project's own Python modules
OWN_VARIABLES: dict[str, str] = {}
READ_GPU = False
SECONDS = 10

programs = importlib.import_module("repro_program")

HERE = Path(__file__).resolve().parent
OUTPUT = HERE / "build" / "output.txt"
MOST_GROWTH_BYTES = 2**30
START_SECONDS = 120  # for a server
DEFAULT_VARIABLES = {
    "ORT_DISABLE_TELEMETRY": "1",
    "GLIBC_TUNABLES": "glibc.rtld.execstack=2",  # lets glibc 2.41+ load the oldest builds
    # Small young heaps, or garbage would rise in a line for as long as there is room for it.
    "JAVA_TOOL_OPTIONS": "-Xmn16m",
    "NODE_OPTIONS": "--max-semi-space-size=2",
    "GOGC": "5",
}
NO_CUDA_DOWNLOAD = {"ONNXRUNTIME_NODE_INSTALL": "skip", "ONNXRUNTIME_NODE_INSTALL_CUDA": "skip"}


def library() -> Path:
    """libonnxruntime from ORT_ROOT or from the installed wheel, under the names that a linker looks for."""
    package = importlib.util.find_spec("onnxruntime")
    root = os.environ.get("ORT_ROOT") or (package and os.path.dirname(package.origin or ""))
    found = sorted(Path(root).resolve().glob("**/libonnxruntime.*")) if root else []
    if not found:
        sys.exit("There is no libonnxruntime: install requirements.txt, or set ORT_ROOT to a release.")
    links = {path.name: path for path in found[-1].parent.glob("libonnxruntime*")}
    links.update(dict.fromkeys(["libonnxruntime.so", "libonnxruntime.so.1"], found[-1]))
    for name, path in links.items():
        (HERE / "build" / name).unlink(missing_ok=True)
        (HERE / "build" / name).symlink_to(path)
    return HERE / "build" / found[-1].name


def variables() -> dict[str, str]:
    found = {**DEFAULT_VARIABLES, **({} if READ_GPU else NO_CUDA_DOWNLOAD), **os.environ, **OWN_VARIABLES}
    first = {
        "PATH": [Path(sys.executable).parent],
        "PYTHONPATH": [HERE / folder for folder in PATHS],
        "LD_LIBRARY_PATH": [HERE / "build", *Path(sys.prefix).glob("lib/*/site-packages/nvidia/*/lib")],
    }
    for name, folders in first.items():
        found[name] = os.pathsep.join(filter(None, [*map(str, folders), found.get(name)]))
    return found


def start(words: list[str], folder: str, port: int, output: Any = None, stdin: str = "") -> psutil.Popen:
    values = {"here": HERE, "python": sys.executable, "port": port}
    values.update({"ort_lib": library()} if any("{ort_lib}" in word for word in words) else {})
    words = [re.sub(r"\{(\w+)\}", lambda name: str(values.get(name[1], name[0])), word) for word in words]
    env = variables()
    if not os.path.dirname(words[0]):
        words[0] = shutil.which(words[0], path=env["PATH"]) or sys.exit(f"{words[0]} is not installed.")
    started: psutil.Popen = programs.start(
        words, stdin, cwd=HERE / folder, env=env, stdout=output, stderr=output
    )
    return started


def read_memory(program: psutil.Popen) -> dict[str, int]:
    reading = {"RSS": 0, "descriptors": 0, "threads": 0}
    for process in programs.tree_of(program):
        with contextlib.suppress(psutil.Error):
            reading["RSS"] += process.memory_info().rss
            reading["descriptors"] += getattr(process, "num_handles" if os.name == "nt" else "num_fds")()
            reading["threads"] += process.num_threads()
    if READ_GPU:
        import pynvml

        pynvml.nvmlInit()
        gpus = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        reading["GPU (all programs)"] = sum(pynvml.nvmlDeviceGetMemoryInfo(each).used for each in gpus)
    return reading


def run(words: list[str], folder: str, port: int, output: Any = None) -> bool:
    """Whether it succeeded."""
    step = start(words, folder, port, output)
    try:
        return bool(step.wait() == 0)
    except KeyboardInterrupt:
        programs.stop(step)
        raise


def fail(what: str) -> None:
    sys.exit(f"{OUTPUT.read_text(errors='replace')[-2000:]}\n{what}")


def watch(
    program: psutil.Popen, seconds: float, port: int, output: Any
) -> list[tuple[float, dict[str, int]]]:
    """Until time is up, the program ends, or it has grown by a GiB."""
    deadline = time.monotonic() + START_SECONDS
    while LOAD and not run(LOAD, FOLDER, port, output):
        if program.poll() is not None or time.monotonic() > deadline:
            fail("The load never succeeded.")
        time.sleep(0.5)
    readings: list[tuple[float, dict[str, int]]] = []
    began, shown, load = time.monotonic(), 0, None
    try:
        while (now := time.monotonic() - began) < seconds and program.poll() is None:
            if LOAD and (load is None or load.poll() == 0):
                load = start(LOAD, FOLDER, port, output)
            elif load and load.poll():
                fail("The load failed.")
            readings.append((now, reading := read_memory(program)))
            if now >= shown * seconds / 10:
                shown += 1
                print(f"{now:7.1f} s:", ", ".join(f"{name} {value:,}" for name, value in reading.items()))
            if reading["RSS"] - readings[len(readings) // 2][1]["RSS"] > MOST_GROWTH_BYTES / 2:
                break
            time.sleep(0.02)
    finally:
        if load:
            programs.stop(load)
    if program.poll():
        fail(f"The program ended with status {program.poll()}.")
    # A program that has ended gave its memory back in its last moments.
    return readings if program.poll() is None else readings[: len(readings) * 9 // 10]


def print_growth(readings: list[tuple[float, dict[str, int]]]) -> None:
    """From the lowest reading of the third quarter to that of the fourth, which leaves garbage out."""
    if not (quarter := len(readings) // 4):
        sys.exit("The program ended too soon to show growth.")
    third, fourth = readings[-2 * quarter : -quarter], readings[-quarter:]
    print("Growth a second over the second half, with memory in bytes:")
    for name in readings[0][1]:
        low, high = (min(reading[name] for _, reading in part) for part in (third, fourth))
        print(f"  {name}: {(high - low) / (fourth[0][0] - third[0][0]):,.3f}".rstrip("0").rstrip("."))


def main() -> None:
    OUTPUT.parent.mkdir(exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    for folder, words in BUILD:
        print("+", shlex.join(words), flush=True)
        if not run(words, folder, port):
            sys.exit("The build failed.")
    print("+", shlex.join(COMMAND), flush=True)
    with OUTPUT.open("wb") as output:
        program = start(COMMAND, FOLDER, port, output, STDIN)
        try:
            readings = watch(program, float(sys.argv[1]) if len(sys.argv) > 1 else SECONDS, port, output)
        finally:
            programs.stop(program)
    print_growth(readings)


if __name__ == "__main__":
    main()
