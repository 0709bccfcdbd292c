"""`--export-repro`: a folder that shows one cell's growth with no ortdiff installed."""

import contextlib
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from ortdiff.errors import InputError
from ortdiff.model.build import Origin
from ortdiff.model.cell import Cell, Settings
from ortdiff.model.finding import GpuReading, Memory
from ortdiff.model.result import Result
from ortdiff.model.verdict import Verdict
from ortdiff.plan.cells import CellSpec
from ortdiff.plan.inputs import files_of
from ortdiff.plan.outputs import writable_file
from ortdiff.privacy import without_credentials
from ortdiff.settings.apply import providers_with, session_config, variables_of
from ortdiff.settings.table import ARENA
from ortdiff.units import GIB

_SCRIPT = Path(__file__).with_name("repro_script.py")
_SESSION_SETTINGS = Path(__file__).parent.parent / "agents" / "python" / "settings.py"
_MARK = "# Written by ortdiff --export-repro.\n"
_MOST_SECONDS = 20
_MOST_GROWTH_BYTES = GIB


def repro_folder(given: str | Path) -> Path:
    """Checked before measuring. An earlier export may be replaced, but nobody's own files."""
    folder = Path(given).expanduser()
    if not os.path.exists(folder):
        return writable_file(folder, "--export-repro")
    if not folder.is_dir():
        raise InputError(f"--export-repro: {given} is a file; name a new or empty folder")
    script = writable_file(folder / "repro.py", "--export-repro")
    if any(folder.iterdir()) and not (script.is_file() and _MARK.encode() in script.read_bytes()):
        raise InputError(f"--export-repro: {given} has other files in it; name a new or empty folder")
    return folder


def cell_to_reproduce(result: Result) -> Cell | None:
    """The worst growth, and for a leak the build beside its transition."""
    ranks = (Verdict.CLEAN, Verdict.BOUNDED, Verdict.RETAINED, Verdict.LEAK)
    sides = {cell_id for edge in result.transitions for cell_id in (edge.before_cell, edge.after_cell)}
    return max(
        (cell for cell in result.cells if cell.verdict.is_evidence),
        key=lambda cell: (ranks.index(cell.verdict), cell.id in sides, cell.byte_rate or 0),
        default=None,
    )


def export_repro(folder: Path, spec: CellSpec, cell: Cell, models: Sequence[str]) -> list[str]:
    """Returns the files written, relative to the folder."""
    sources = {Path("scenario", name): path for name, path in files_of(spec.target, models).items()}
    if _settings(spec, cell):
        sources[Path("session_settings.py")] = _SESSION_SETTINGS
    pins = _pins(spec, cell, sources)
    for name, path in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(shutil.SameFileError):
            shutil.copyfile(path, folder / name)
    (folder / "requirements.txt").write_text("\n".join(pins) + "\n", encoding="utf-8")
    (folder / "repro.py").write_text(_script(spec, cell), encoding="utf-8")
    return ["repro.py", "requirements.txt", *map(str, sources)]


def _settings(spec: CellSpec, cell: Cell) -> Settings:
    return spec.settings | ({ARENA: False} if cell.memory is Memory.ARENA else {})


def _script(spec: CellSpec, cell: Cell) -> str:
    step_s = (cell.footprint and cell.footprint.step_seconds) or 1e-6
    most = min(_MOST_SECONDS / step_s, _MOST_GROWTH_BYTES / (cell.byte_rate or 1))
    constants: dict[str, object] = {
        "SCENARIO": Path(spec.target.path).name,
        "PROVIDERS": providers_with(spec.settings, spec.provider.for_session(cell.version)),
        "PLUGIN": spec.provider.plugin_module or "",
        "OWN_VARIABLES": dict(spec.provider.variables) | variables_of(spec.settings),
        "READ_GPU": bool(cell.gpu and cell.gpu.reading is not GpuReading.NONE),
        "SETTINGS": dict(session_config(settings)) if (settings := _settings(spec, cell)) else {},
        "ITERATIONS": max(10, int(min(cell.length, most)) // 10 * 10),
        "SEED": spec.seed,
        "TIDY": cell.verdict is not Verdict.RETAINED,
    }

    def fill(line: re.Match[str]) -> str:
        return line[1] + repr(constants[line[2]]) + (line[3] or "")

    template = _SCRIPT.read_text(encoding="utf-8")
    return _MARK + re.sub(
        rf"^(({'|'.join(constants)})\b[^=]*= ).*?(  #.*)?$", fill, template, flags=re.MULTILINE
    )


def _pins(spec: CellSpec, cell: Cell, sources: dict[Path, Path]) -> list[str]:
    """Adds the local wheels that the pins name to `sources`."""
    from ortdiff.builds.index.listing import local_path

    def bundled(path: Path) -> str:
        sources[Path(path.name)] = path
        return f"./{path.name}"

    recipe, build = spec.recipe, cell.build
    ort = f"{build.package}=={cell.version}"
    if recipe.source is Origin.WHEEL:
        ort = bundled(Path(recipe.path or ""))
    elif recipe.source is not Origin.INDEX:
        ort += f"  # measured on a build from {recipe.source}, commit {build.commit or 'unknown'}"
    pins = [f"# Measured on Python {build.python}.", ort, f"numpy=={build.numpy}", "psutil"]
    pins += [text for text in recipe.libraries if text != spec.provider.plugin]
    pins += [build.plugin.replace(" ", "==")] if build.plugin else []
    pins += ["nvidia-ml-py"] if cell.gpu and cell.gpu.reading is not GpuReading.NONE else []
    for extra in recipe.extras:
        if extra.content_hash:
            path = local_path(extra.requirement)
            pins.append(bundled(path) if path.is_file() else f"# and the local project {path.name}")
        elif not extra.is_constraint:
            pins.append(without_credentials(extra.requirement))
    return pins
