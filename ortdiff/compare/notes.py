"""What a reader must know to trust a matrix, beyond its verdicts and transitions."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ortdiff.compare.transitions import Edge, columns_of
from ortdiff.results.cell import Cell

_SIMULATED = (
    "cuda-sim is ORT's own CUDA provider on a simulated device. It says nothing of outputs, of time, "
    "or of the memory that NVIDIA's libraries take for themselves."
)
_MOST_INPUTS_SHOWN = 6  # a language model can have a hundred, and the result file lists them all


def notes_on(cells: Sequence[Cell], doubtful: Sequence[Edge]) -> tuple[str, ...]:
    notes = [note for column in columns_of(cells) for note in _unequal_conditions(column)]
    notes += [_SIMULATED] if any(cell.simulated for cell in cells) else []
    notes += _likely_typos(cells)
    notes += _input_shapes(cells)
    notes += (f"The rows are releases of {c.build.package}, on {c.build.ort}." for c in cells if c.build.ort)
    if others := dict.fromkeys(f"{c.name} with {c.build.headers}'s" for c in cells if c.build.headers):
        notes.append(
            f"Some builds were compiled with another release's headers, which are half of the C++ binding: "
            f"{', '.join(others)}."
        )
    if len({replace(cell.machine, memory_bytes=0) for cell in cells if cell.machine}) > 1:
        notes.append("These cells come from unlike machines; the result file describes that of each.")
    notes += [
        f"{edge.after.scenario} on {edge.after.provider}: {edge.before.name} and {edge.after.name} differed "
        f"({edge.kind}), but no second measurement established it."
        for edge in doubtful
    ]
    return tuple(dict.fromkeys(notes))


def _unequal_conditions(column: Sequence[Cell]) -> Iterator[str]:
    ran = [cell for cell in column if cell.variables is not None]
    if names := sorted({name for cell in ran for name in cell.variables_unlike(ran[0])}):
        yield f"Cells on {ran[0].provider} that ran with different {', '.join(names)} are not compared."
    for what in ("Python", "numpy", "CUDA", "cuDNN", "TensorRT"):
        builds: dict[str, list[str]] = {}
        for cell in column:
            if version := getattr(cell.build, what.lower()):
                builds.setdefault(version, []).append(cell.name)
        if len(builds) > 1:
            groups = "; ".join(f"{version} for {', '.join(names)}" for version, names in builds.items())
            varied = column[0].build.package if column[0].build.ort else "ORT"
            yield f"{what} differs on {column[0].provider}, so {varied} is not all that changes: {groups}."


def _likely_typos(cells: Sequence[Cell]) -> Iterator[str]:
    lacking: dict[str, set[str | None]] = {}
    for cell in (cell for cell in cells if cell.recordings):
        lacking.setdefault(cell.scenario, set()).add(cell.missing_attribute)
    for scenario, missing in lacking.items():
        if len(missing) == 1 and (name := missing.pop()):
            yield f"{scenario}: no build tried has '{name}'; is it a typo, or newer than all of them?"


def _input_shapes(cells: Sequence[Cell]) -> Iterator[str]:
    builds: dict[str, dict[tuple[str, ...], list[str]]] = {}  # by scenario, and then by shapes
    for cell in (cell for cell in cells if cell.was_judged and cell.recordings):
        if shapes := cell.recordings[0].facts.input_shapes:
            builds.setdefault(cell.scenario, {}).setdefault(shapes, []).append(cell.name)
    for scenario, groups in builds.items():
        for shapes, names in groups.items():
            more = len(shapes) - _MOST_INPUTS_SHOWN
            listed = ", ".join(shapes[:_MOST_INPUTS_SHOWN]) + (f", and {more} more" if more > 0 else "")
            where = f" on {', '.join(dict.fromkeys(names))}" if len(groups) > 1 else ""
            yield f"{scenario}: the input shapes{where} were {listed}."
        if len(groups) > 1:
            yield f"{scenario}: the builds took different sizes, so ORT is not all that changes; set --dim."
