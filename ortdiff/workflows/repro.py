"""`--export-repro`: a folder that shows one cell's growth with no ortdiff installed."""

import ast
import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from ortdiff.errors import InputError
from ortdiff.measure.effects import providers_with, variables_of
from ortdiff.plan.cells import CellSpec
from ortdiff.plan.outputs import writable_file
from ortdiff.plan.settings import ARENA
from ortdiff.results.model import Cell, GpuReading, Memory, Result, Settings, Source
from ortdiff.results.privacy import without_credentials
from ortdiff.results.trace import Verdict
from ortdiff.units import GIB

_SCRIPT = Path(__file__).with_name("repro_script.py")
_SESSION_SETTINGS = Path(__file__).parent.parent / "worker" / "settings.py"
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
        key=lambda cell: (ranks.index(cell.verdict), cell.id in sides, cell.bytes_per_iteration or 0),
        default=None,
    )


def export_repro(folder: Path, spec: CellSpec, cell: Cell, models: Sequence[str]) -> list[str]:
    """Returns the files written, relative to the folder."""
    scenario = Path(spec.target.path)
    sources = {
        Path("scenario", name): path
        for name, path in _inputs(scenario, [*models, *spec.target.files]).items()
    }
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
    most = min(_MOST_SECONDS / step_s, _MOST_GROWTH_BYTES / (cell.bytes_per_iteration or 1))
    constants = {
        "SCENARIO": Path(spec.target.path).name,
        "PROVIDERS": providers_with(spec.settings, spec.provider.for_session(cell.version)),
        "PLUGIN": spec.provider.plugin_module or "",
        "OWN_VARIABLES": dict(spec.provider.variables) | variables_of(spec.settings),
        "READ_GPU": bool(cell.gpu and cell.gpu.reading is not GpuReading.NONE),
        "SETTINGS": _settings(spec, cell),
        "ITERATIONS": max(10, int(min(cell.iterations, most)) // 10 * 10),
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
    from ortdiff.builds.index import local_path

    def bundled(path: Path) -> str:
        sources[Path(path.name)] = path
        return f"./{path.name}"

    recipe, build = spec.recipe, cell.build
    ort = f"{build.package}=={cell.version}"
    if recipe.source is Source.WHEEL:
        ort = bundled(Path(recipe.path or ""))
    elif recipe.source is not Source.INDEX:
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


def _inputs(scenario: Path, models: Sequence[str]) -> dict[Path, Path]:
    """By their names in the export: the scenario, what it imports or names beside it, and its models."""
    home, found = scenario.parent, [scenario]
    for path in found:
        if path.suffix == ".py":
            found += [each for each in dict.fromkeys(_mentioned(path, home)) if each not in found]
    for model in map(Path, models):
        # External weights are by custom named after their model: model.onnx.data, model.onnx_data.
        found += [
            model,
            *(f for f in model.parent.iterdir() if f.name.startswith(model.name) and f.is_file()),
        ]
    return {path.relative_to(home) if path.is_relative_to(home) else Path(path.name): path for path in found}


def _mentioned(source: Path, home: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(source.read_bytes())
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        modules += [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
        for name in (module.partition(".")[0] for module in modules):
            yield from home.glob(f"{name}.py")
            yield from home.glob(f"{name}/**/*.py")
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            path = Path(os.path.normpath(home / node.value))
            # A hidden file, such as .env, is more likely a secret than an input.
            if path.is_relative_to(home) and os.path.isfile(path) and not path.name.startswith("."):
                yield path
