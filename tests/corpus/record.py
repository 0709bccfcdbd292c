"""Records groups of the replay corpus: PYTHONPATH=scripts:tests python -m corpus.record GROUP..."""

import contextlib
import json
import lzma
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from accuracy.field import field_cases
from accuracy.generate import KINDS, generate
from accuracy.known import known_cases
from accuracy.languages import language_cases
from accuracy.script_shapes import script_cases
from bench_accuracy import busy_cores
from corpus import programs
from corpus.entries import FOLDER
from corpus.programs import Program


def _of_benchmark(cases):
    for case in cases:
        arguments = [case.path, "--versions", case.version, "--providers", case.provider]
        yield Program(case.name, case.leaks, arguments, case.true_rate)


def _of_commands(cases):
    for case in cases:
        arguments = ["--versions", case.version, *case.arguments]
        yield Program(case.name, case.leaks, arguments, case.true_rate, dict(case.variables), case.folder)


def _from_outside(make_cases):
    return lambda folder: (replace(each, variables={"ORTDIFF_NO_PROBE": "1"}) for each in make_cases(folder))


def _generated(seeds, slow, folder):
    return _of_benchmark(generate(kind, seed, slow, folder) for seed in seeds for kind in KINDS)


# What makes each group's cases, and how many run at a time. Slow steps mostly sleep.
GROUPS = {
    "fast": (partial(_generated, (200,), False), 1),
    "fast_busy": (partial(_generated, (203,), False), 3),
    "slow": (partial(_generated, (200,), True), 14),
    "slow_busy": (partial(_generated, (202,), True), 14),
    "field": (lambda folder: _of_commands(field_cases(folder, False, None)), 1),
    "known": (lambda folder: _of_benchmark(known_cases(folder)), 2),
    "scripts": (programs.scripts, 4),
    "commands": (_from_outside(programs.commands), 7),
    "servers": (_from_outside(programs.servers), 3),
    "node": (_from_outside(programs.node), 3),
    "hard_cases": (programs.hard_cases, 3),
    "model_shapes": (programs.model_shapes, 1),
    "languages": (lambda folder: _of_commands(language_cases(800, folder)), 3),
    "script_shapes": (lambda folder: _of_commands(script_cases(802, folder)), 2),
    "gpu": (programs.gpu, 1),
}


def record(program, folder):
    saved = folder / f"{program.name}.json"
    command = [sys.executable, "-m", "ortdiff", "run", "--fresh", "--json", saved, *program.arguments]
    env = os.environ | program.variables
    subprocess.run(
        list(map(str, command)), cwd=folder / program.folder, env=env, capture_output=True, check=False
    )
    result = json.loads(saved.read_text().replace(str(folder), "."))
    return {"name": program.name, "leaks": program.leaks, "true_rate": program.true_rate, "result": result}


def record_group(group):
    make_cases, jobs = GROUPS[group]
    load = busy_cores() if group.endswith("_busy") else contextlib.nullcontext()
    with tempfile.TemporaryDirectory() as name, load, ThreadPoolExecutor(jobs) as pool:
        entries = list(pool.map(partial(record, folder=Path(name)), list(make_cases(Path(name)))))
    FOLDER.mkdir(exist_ok=True)
    with lzma.open(FOLDER / f"{group}.jsonl.xz", "wt", encoding="utf-8") as file:
        file.writelines(json.dumps(entry, separators=(",", ":")) + "\n" for entry in entries)


if __name__ == "__main__":
    for group in sys.argv[1:]:
        record_group(group)
