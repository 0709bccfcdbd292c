"""Gets the outputs of a model or a script on several builds, from the same inputs."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ortdiff.builds.recipe import BuildError
from ortdiff.compare.outputs import compare_outputs
from ortdiff.measure.host import Host
from ortdiff.plan.cells import CellSpec
from ortdiff.plan.target import Kind

Outputs = list[Any] | None  # None where they could not be had


def outputs_of(specs: Sequence[CellSpec], host: Host) -> list[Outputs]:
    """The first of `specs` is the build that the others are to be compared with."""
    kind = specs[0].target.kind
    if len(specs) > 1 and kind in (Kind.MODEL, Kind.SCRIPT):
        with tempfile.TemporaryDirectory(prefix="ortdiff-") as folder:
            of = partial(_outputs, host=host, saved=Path(folder, "outputs.npz"))
            first = of(specs[0])
            # A script that disagrees with itself, as with random weights, would have any release blamed.
            again = first and (of(specs[0]) if kind is Kind.SCRIPT else first)
            if first and again and compare_outputs(first, again)[0]:
                return [first, *map(of, specs[1:])]
    return [None] * len(specs)


def _outputs(spec: CellSpec, host: Host, saved: Path) -> Outputs:
    """The first call leaves a script's inputs beside `saved`, and later ones use those."""
    import numpy

    saved.unlink(missing_ok=True)
    try:
        with host.source_for(spec) as source:
            source.save_outputs(saved)
        with numpy.load(saved) as arrays:
            return list(arrays.values())
    except (BuildError, OSError):
        return None
