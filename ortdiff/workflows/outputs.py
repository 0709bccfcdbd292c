"""Gets the outputs of a model or a script on several builds, from the same inputs."""

import json
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ortdiff.builds.recipe import BuildError
from ortdiff.compare.outputs import compare_outputs
from ortdiff.measure.host import Host
from ortdiff.measure.sources.base import Halted
from ortdiff.measure.sources.endings import WATCH_S
from ortdiff.plan.cells import CellSpec
from ortdiff.plan.target import Kind
from ortdiff.providers.readiness import set_up
from ortdiff.settings.apply import providers_with
from ortdiff.system.platforms.interface import Launch
from ortdiff.system.processes.launch import worker_command

Outputs = list[Any] | None  # None where they could not be had


def outputs_of(specs: Sequence[CellSpec], host: Host) -> list[Outputs]:
    """The first of `specs` is the build that the others are to be compared with."""
    if len(specs) > 1 and specs[0].target.kind is Kind.MODEL:
        return [_of_model(spec, host) for spec in specs]
    if len(specs) > 1 and specs[0].target.kind is Kind.SCRIPT:
        with tempfile.TemporaryDirectory(prefix="ortdiff-") as folder:
            first = _of_script(specs[0], host, Path(folder))
            again = first and _of_script(specs[0], host, Path(folder))
            # A script that disagrees with itself, as with random weights, would have any release blamed.
            if first and again and compare_outputs(first, again)[0]:
                return [first, *(_of_script(spec, host, Path(folder)) for spec in specs[1:])]
    return [None] * len(specs)


def _of_model(spec: CellSpec, host: Host) -> Outputs:
    try:
        with host.source_for(spec) as source:
            return source.sample_outputs()
    except (BuildError, OSError, Halted):
        return None


def _of_script(spec: CellSpec, host: Host, folder: Path) -> Outputs:
    """The first call for a folder leaves the script's inputs in it, and later ones use those."""
    import numpy

    target, saved = spec.target, folder / "outputs.npz"
    done = folder / "outputs.npz.done"
    for path in (saved, done):
        path.unlink(missing_ok=True)
    try:
        with host.source_for(spec) as source:
            environment, version = source.environment, source.environment.contents.version
            setup = set_up(spec.provider, version)
            providers = json.dumps(providers_with(spec.settings, spec.provider.for_session(version)))
            arguments = (str(folder / "inputs.pickle"), str(saved), providers, str(spec.seed), target.path)
            launch = Launch(
                worker_command(environment.python, "first_runs", *arguments, *target.arguments),
                environment.variables(setup.library_folders) | setup.variables,
                Path(target.folder) if target.folder else None,
            )
            deadline = time.monotonic() + (spec.limits.stall_s or spec.limits.timeout_s)
            with source.starter.start(launch) as start:
                while start.child.wait(WATCH_S) is None and not done.exists() and time.monotonic() < deadline:
                    pass
                start.may_finish = done.exists()
        with numpy.load(saved) as arrays:
            return list(arrays.values())
    except (BuildError, OSError):
        return None
