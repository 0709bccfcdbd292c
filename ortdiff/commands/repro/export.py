"""Puts an export together, and tells the user and its reader what is in it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ortdiff.builds.environments.cache import Environments
from ortdiff.builds.providers.model import CPU
from ortdiff.builds.recipe import BuildError
from ortdiff.commands.repro.command import set_up_command
from ortdiff.commands.repro.folder import Folder, replacing
from ortdiff.commands.repro.layout import Layout
from ortdiff.commands.repro.python import set_up_python
from ortdiff.commands.repro.requirements import is_complete, local_code, reads_gpu, write_requirements
from ortdiff.errors import InputError
from ortdiff.results.build import Binding
from ortdiff.results.cell import Cell
from ortdiff.results.redaction.folders import portable
from ortdiff.results.redaction.secrets import Secrets
from ortdiff.results.result import Result
from ortdiff.results.verdict import Verdict
from ortdiff.settings.apply import variables_of
from ortdiff.settings.table import ALLOCATOR
from ortdiff.targets.cells import CellSpec
from ortdiff.targets.target import Kind

_TEMPLATES = Path(__file__).with_name("templates")
_MARK = "# Written by ortdiff --export-repro.\n"
_HELPER = "repro_program.py"
_MOST_NAMED = 12  # of the files that were written
_TOOLS = {Binding.NODE: "Node and npm", Binding.JAVA: "a JDK and Maven"}


def cell_to_reproduce(result: Result) -> Cell | None:
    """The worst growth, and for a leak the build beside its transition."""
    ranks = (Verdict.CLEAN, Verdict.BOUNDED, Verdict.RETAINED, Verdict.LEAK)
    sides = {cell_id for edge in result.transitions for cell_id in (edge.before_cell, edge.after_cell)}
    return max(
        (cell for cell in result.cells if cell.verdict.is_evidence),
        key=lambda cell: (ranks.index(cell.verdict), cell.id in sides, cell.byte_rate or 0),
        default=None,
    )


def export_repro(
    path: Path,
    spec: CellSpec,
    cell: Cell,
    models: Sequence[str],
    secrets: Secrets,
    environments: Environments,
) -> list[str]:
    """Returns what to tell the user. A failure is only told, so that the reports are still written."""
    projects = [each for each in local_code(spec.recipe) if each.is_dir()]
    try:
        with replacing(path) as written:
            layout = Layout(spec.target, models, projects, path)
            folder = Folder(path, secrets, layout.renamed, written)
            remarks = _write(folder, layout, spec, cell, projects, environments)
    except (OSError, BuildError, InputError) as error:
        return [f"--export-repro: {path} is incomplete: {error}"]
    return [
        f"wrote {_listed(list(folder.written))} in {path}, to reproduce {secrets.hidden(cell.id)}",
        *remarks,
    ]


def _write(
    folder: Folder,
    layout: Layout,
    spec: CellSpec,
    cell: Cell,
    projects: Sequence[Path],
    environments: Environments,
) -> list[str]:
    """Returns the remarks of its README."""
    # The repro measures a script that leaves its work to other processes as it does a command.
    script = cell.recordings[0].facts.script
    has_workers = spec.target.kind is Kind.SCRIPT and (script is None or script.has_workers)
    is_command = has_workers or spec.target.kind is Kind.COMMAND
    write_requirements(folder, spec.recipe, cell)
    for place, source in layout.files.items():
        folder.copy(source, place)
    places = [layout.place_of(each) for each in projects]
    constants = {
        "STDIN": layout.place_of(Path(spec.target.stdin)).as_posix() if spec.target.stdin else "",
        "FOLDER": layout.folder.as_posix(),
        "PATHS": [
            each.as_posix() for top in places for each in (top / "src", top) if (folder.path / each).is_dir()
        ],
        "OWN_VARIABLES": dict(spec.provider.variables) | variables_of(spec.settings),
        "READ_GPU": reads_gpu(cell),
    }
    if is_command:
        own = set_up_command(folder, layout, spec, cell, environments)
    else:
        own = set_up_python(folder, layout, spec, cell)
    _write_program(folder, layout, "from_outside.py" if is_command else "in_process.py", constants | own)
    remarks = [*_remarks(folder, layout), *(_limits_of_a_command(spec) if is_command else ())]
    remarks += (
        ["It was measured on a simulated device, and repro.py needs a real GPU."] if cell.simulated else []
    )
    folder.write(Path("README.md"), _readme(folder, spec, cell, places, remarks))
    return remarks


def _write_program(folder: Folder, layout: Layout, template: str, constants: Mapping[str, object]) -> None:
    renamed, text = layout.renamed, (_TEMPLATES / template).read_text(encoding="utf-8")

    def shown(value: Any, hides: bool) -> Any:
        if isinstance(value, tuple) and all(isinstance(word, str) for word in value):  # a command
            words = ["=".join(renamed.get(part, part) for part in word.split("=")) for word in value]
            words[:1] = [f"./{words[0]}"] if value and value[0] in renamed else words[:1]
            return [portable(word) for word in folder.secrets.hidden_in_command(words)] if hides else words
        return [shown(each, hides) for each in value] if isinstance(value, list) and value else value

    def program(hides: bool) -> str:
        def fill(line: re.Match[str]) -> str:
            return line[1] + repr(shown(constants[line[2]], hides)) + (line[3] or "")

        return _MARK + re.sub(rf"(?m)^(({'|'.join(constants)})\b[^=]*= ).*?(  #.*)?$", fill, text)

    safe = folder.secrets.hidden_in_file(program(hides=True), "python")
    folder.write(Path("repro.py"), safe)
    folder.write(Path(_HELPER), (_TEMPLATES / _HELPER).read_text(encoding="utf-8"))
    folder.note_marks(Path("repro.py"), program(hides=False), safe)


def _remarks(folder: Folder, layout: Layout) -> Iterator[str]:
    for reason in dict.fromkeys(layout.left_out.values()):
        names = (layout.place_of(path).as_posix() for path, why in layout.left_out.items() if why == reason)
        yield folder.secrets.hidden_in_file(f"Left out, since {reason}: {', '.join(names)}.")
    if folder.to_fill_in:
        places = (
            f"{place.as_posix()}:{','.join(map(str, lines[:9]))}"
            for place, lines in folder.to_fill_in.items()
        )
        yield f"To fill in, where *** stands for a secret and .../ for a private folder: {', '.join(places)}."
    if folder.not_searched:
        yield f"Not searched for secrets, being binary or very large: {_listed(folder.not_searched)}."


def _limits_of_a_command(spec: CellSpec) -> Iterator[str]:
    if spec.provider.ort_name != CPU or spec.settings.keys() - variables_of(spec.settings).keys() - {
        ALLOCATOR
    }:
        yield "repro.py sets no provider and no session options: the program must choose them itself."


def _listed(places: Sequence[Path]) -> str:
    names = list(
        dict.fromkeys("include/" if each.parts[0] == "include" else each.as_posix() for each in places)
    )
    more = f" and {len(names) - _MOST_NAMED:,} more files" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _readme(
    folder: Folder, spec: CellSpec, cell: Cell, projects: Sequence[Path], remarks: Sequence[str]
) -> str:
    command, python = spec.target.command, ".".join((cell.build.python or "3").split(".")[:2])
    steps = [
        f"python{python} -m venv venv",
        f"venv/bin/pip install {'--no-deps ' * is_complete(cell)}-r requirements.txt",
        "venv/bin/python repro.py",
    ]
    notes = [f"It needs {_TOOLS[command.binding]}."] if command and command.binding else []
    if command and command.needs_library and not command.binding and not cell.build.python:
        notes.append(f"Set ORT_ROOT to an unpacked release of ONNX Runtime {cell.version}.")
    notes += [
        f"If {each.as_posix()} has extensions or entry points, first run: "
        f"venv/bin/pip install --no-deps ./{each.as_posix()}"
        for each in projects
    ]
    found = folder.shareable(f"{cell.id}: {cell.verdict}. {cell.reason}")
    blocks = [
        f"# Memory under {cell.build.package} {cell.version}",
        f"This was measured:\n\n    {' '.join(found.split())}",
        "To see the memory grow, run in this folder:\n\n" + "\n".join(f"    {step}" for step in steps),
        *(note.replace("***", "`***`") for note in (*notes, *remarks)),
    ]
    return "\n\n".join(blocks) + "\n"
