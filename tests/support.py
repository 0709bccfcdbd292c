"""Runs ortdiff as its users do, and writes the scenarios that tests give it."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from ortdiff.scenarios.models import build_model

RELEASE = "1.22.0"  # for tests where any release will do
COMMAND = [sys.executable, "-m", "ortdiff"]


@dataclass
class Outcome:
    code: int
    out: str
    err: str
    saved: Path

    @property
    def result(self):
        assert self.saved.exists(), self.err
        return json.loads(self.saved.read_text())

    @property
    def cell(self):
        cells = self.result["cells"]
        assert len(cells) == 1, self.err
        return cells[0]

    @property
    def verdicts(self):
        return [cell["verdict"] for cell in self.result["cells"]]

    @property
    def transitions(self):
        return [(edge["kind"], edge["before"], edge["after"]) for edge in self.result["transitions"]]


class Cli:
    def __init__(self, folder):
        self.folder = folder
        self.saved = folder / "result.json"

    def __call__(self, *arguments, **variables):
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            env=os.environ | {"PYTHONIOENCODING": "utf-8"} | variables,
            capture_output=True,
            encoding="utf-8",
            timeout=900,
        )
        assert "internal failure" not in done.stderr
        return Outcome(done.returncode, done.stdout, done.stderr, self.saved)

    def measure(self, command, *arguments, **variables):
        self.saved.unlink(missing_ok=True)
        return self(command, "--json", self.saved, *arguments, **variables)

    def run(self, target, *arguments, versions=RELEASE, **variables):
        return self.measure("run", *filter(None, [target]), "--versions", versions, *arguments, **variables)

    def lacks_a_verdict(self):
        cells = json.loads(self.saved.read_text())["cells"] if self.saved.exists() else []
        return any(cell["verdict"] in ("inconclusive", "timeout") for cell in cells)

    def start(self, *arguments):
        command = [*COMMAND, *map(str, arguments), "--json", str(self.saved)]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def scenario(self, step, setup="pass", name="case"):
        """`step` and `setup` are bodies. Both see `s`, whose `n` counts the steps."""
        for model in ("dense.onnx", "strings.onnx"):
            (self.folder / model).write_bytes(build_model(model))
        path = self.folder / f"{name}.py"
        path.write_text(_SCENARIO.format(setup=_body(setup), step=_body(step)))
        return path


def _body(text):
    return textwrap.indent(textwrap.dedent(text).strip(), "    ")


_SCENARIO = """
import ctypes, os, signal, subprocess, sys, threading, time, types
from pathlib import Path
import numpy as np
import onnxruntime as ort

HERE = Path(__file__).parent
libc = ctypes.CDLL('ucrtbase' if os.name == 'nt' else None)
libc.malloc.restype = ctypes.c_void_p

def lose(size):
    ctypes.memset(libc.malloc(size), 1, size)

def load(model, providers):
    return ort.InferenceSession(str(HERE / model), providers=providers)

def setup(ctx):
    s = types.SimpleNamespace(n=0, providers=ctx.providers)
{setup}
    return s

def step(s):
    s.n += 1
{step}
"""


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
