"""Runs ortdiff as its users do, and writes the scenarios that tests give it."""

import json
import os
import subprocess
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from forked import COMMAND, run_ortdiff
from ortdiff.results.file import load_result
from ortdiff.scenarios.models import build_model
from ortdiff.verdict.judge import judge

RELEASE = "1.22.0"  # for tests where any release will do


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
        code, out, err = run_ortdiff(list(map(str, arguments)), os.environ | variables)
        print(out[:3000], err[-3000:])  # which pytest shows if the test fails
        assert "internal failure" not in err
        return Outcome(code, out, err, self.saved)

    def measure(self, command, *arguments, **variables):
        self.saved.unlink(missing_ok=True)
        outcome = self(command, "--json", self.saved, *arguments, **variables)
        if self.saved.exists():
            assert_is_judged_alike_again(load_result(self.saved))
        return outcome

    def run(self, target, *arguments, versions=RELEASE, **variables):
        return self.measure("run", *filter(None, [target]), "--versions", versions, *arguments, **variables)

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


def assert_is_judged_alike_again(stored):
    """A result file holds all that its verdicts were drawn from."""
    for cell in stored.cells:
        if cell.verdict.is_evidence:
            recordings = [trace.as_recording() for trace in cell.traces if trace.attempt == 0]
            found = judge(recordings, cell.attempts[0].limits, cell.attempts[0].checks)
            assert (found.verdict, found.byte_rate) == (cell.verdict, cell.byte_rate)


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
    options = ort.SessionOptions()
    options.add_session_config_entry('session.intra_op.allow_spinning', '0')  # other tests need the cores
    return ort.InferenceSession(str(HERE / model), options, providers=providers)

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
