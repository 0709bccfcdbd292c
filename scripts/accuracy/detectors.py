"""Runs each detector on a case as a whole command, and times it."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from accuracy.generate import Case
from ortdiff.builds.environments.cache import Environment, Environments
from ortdiff.builds.index.catalog import Catalog
from ortdiff.builds.providers.table import PROVIDERS
from ortdiff.builds.recipe import Recipe
from ortdiff.builds.requirements import Extra
from ortdiff.results.build import Origin
from ortdiff.results.file import load_result
from ortdiff.system.processes.supervisor import Supervisor

ORTDIFF = [sys.executable, "-m", "ortdiff"]
RIVAL_PACKAGES = (Extra("psleak==0.1.7"), Extra("psutil"))
RIVAL_TIMEOUT_S = 120  # twice ortdiff's own limit
# On fast steps psleak keeps its default; on slow ones it gets the 20 that it suggests for slow functions.
_STEPS = {"psleak": {"fast": 0, "slow": 20, "known": 0}, "rss": {"fast": 3000, "slow": 50, "known": 300}}


@dataclass(frozen=True)
class Answer:
    verdict: str
    seconds: float
    rate: float | None = None
    interval: tuple[float, float] | None = None
    owner: str | None = None


def ask_ortdiff(case: Case, folder: Path, command: str = "run") -> Answer:
    saved = folder / f"{case.name}.json"
    saved.unlink(missing_ok=True)
    flags = ["--versions", case.version, "--providers", case.provider, "--json", str(saved), "--fresh"]
    flags += [word for word in case.arguments if command == "run" or not word.startswith("--fail-on=")]
    began = time.perf_counter()
    subprocess.run(
        [*ORTDIFF, command, *flags, *(() if case.arguments else [str(case.path)])],
        cwd=folder / case.folder,
        env=os.environ
        | dict(case.variables)
        | ({"ORTDIFF_NO_PROBE": "1"} if case.speed == "outside" else {}),
        capture_output=True,
        check=False,
    )
    seconds = time.perf_counter() - began
    (cell,) = load_result(saved).cells
    return Answer(
        cell.verdict, seconds, cell.bytes_per_iteration, cell.interval, cell.owner_package or cell.owner
    )


@contextlib.contextmanager
def environment_of(
    version: str, provider: str = "cpu", extras: Sequence[Extra] = ()
) -> Iterator[Environment]:
    package = PROVIDERS[provider].package
    recipe = Recipe(
        source=Origin.INDEX, package=package, version=version, python="3.11", extras=tuple(extras)
    )
    with Environments(Supervisor(), Catalog(print), print, False).provide(recipe) as environment:
        yield environment


def rival_command(
    detector: str, environment: Environment, path: Path, provider: str, steps: int
) -> list[str]:
    providers = json.dumps(PROVIDERS[provider].for_session(environment.contents.version))
    script = str(Path(__file__).with_name("rivals.py"))
    return [str(environment.python), script, detector, str(path), providers, str(steps)]


def ask_rival(detector: str, case: Case) -> Answer:
    with environment_of(case.version, case.provider, RIVAL_PACKAGES) as environment:
        command = rival_command(detector, environment, case.path, case.provider, _STEPS[detector][case.speed])
        env = environment.variables()
        if detector == "rss":  # psleak asks for PYTHONMALLOC=malloc too; a plain script would not set it
            del env["PYTHONMALLOC"]
        began = time.perf_counter()
        try:
            output = subprocess.run(command, env=env, capture_output=True, timeout=RIVAL_TIMEOUT_S).stdout
            verdict = {b"leak": "leak", b"clean": "clean"}.get(b"".join(output.split()[-1:]), "error")
        except subprocess.TimeoutExpired:
            verdict = "timeout"
        return Answer(verdict, time.perf_counter() - began)
