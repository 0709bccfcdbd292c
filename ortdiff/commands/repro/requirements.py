"""The Python packages that an export needs."""

from pathlib import Path

from ortdiff.builds.cuda import stack_for
from ortdiff.builds.recipe import Recipe
from ortdiff.commands.repro.folder import Folder
from ortdiff.results.build import Origin
from ortdiff.results.cell import Cell
from ortdiff.results.signals import Signal
from ortdiff.verdict.gpu import gpu_signal


def local_code(recipe: Recipe) -> list[Path]:
    """The folders and the archives among the user's packages."""
    from ortdiff.builds.index.listing import local_path  # slow to import

    return [local_path(extra.requirement) for extra in recipe.extras if extra.content_hash]


def reads_gpu(cell: Cell) -> bool:
    """Whether the cell was read through NVML, or would be on a real GPU. The repro can do that too."""
    by_nvml = Signal.GPU, Signal.GPU_GRAPHICS, Signal.GPU_DEVICE
    return cell.simulated or gpu_signal(cell.recordings[0]) in by_nvml


def is_complete(cell: Cell) -> bool:
    """Whether the list has every package. An environment of the user's has many that have no bearing."""
    return bool(cell.build.packages) and cell.build.source is not Origin.ENVIRONMENT


def write_requirements(folder: Folder, recipe: Recipe, cell: Cell) -> None:
    """Local wheels are copied. A local folder is not listed: it may pin another ORT than the measured one."""

    def bundled(path: Path) -> str:
        folder.copy(path, Path(path.name))
        return f"./{path.name}"

    build, lines = cell.build, []
    if build.python:
        ort = f"{recipe.package if build.ort else build.package}=={recipe.version}"
        if recipe.source is Origin.WHEEL:
            ort = bundled(Path(recipe.path or ""))
        elif recipe.source is not Origin.INDEX:
            ort += f"  # measured on a build from {recipe.source}, commit {build.commit or 'unknown'}"
        asked = [each.requirement for each in recipe.extras if not (each.content_hash or each.is_constraint)]
        lines += [f"# Measured on Python {build.python}.", ort]
        if is_complete(cell):
            lines += [*build.packages, *(text for text in asked if "://" in text)]
        else:
            lines += [f"numpy=={build.numpy}", *recipe.libraries, *asked]
            lines += [build.plugin.replace(" ", "==")] if build.plugin else []
        lines += stack_for(recipe.version).requirements if cell.simulated else ()
        lines += [bundled(path) for path in local_code(recipe) if path.is_file()]
    for name in ("psutil", *(["nvidia-ml-py"] if reads_gpu(cell) else [])):
        lines += [] if any(line.startswith(f"{name}==") for line in lines) else [name]
    text, place = "\n".join(dict.fromkeys(lines)) + "\n", Path("requirements.txt")
    folder.write(place, shown := folder.secrets.hidden_in_file(text))
    folder.note_marks(place, text, shown)
