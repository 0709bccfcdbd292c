"""The conditions of a measurement, under the headings of ONNX Runtime's issue form."""

import itertools
import re
import shlex
from collections.abc import Iterable, Sequence

from ortdiff.builds.providers.table import PROVIDERS
from ortdiff.reports.text import describe_build
from ortdiff.results.build import Origin
from ortdiff.results.cell import Cell
from ortdiff.results.redaction.folders import CUT
from ortdiff.results.redaction.secrets import HIDDEN
from ortdiff.results.result import Result
from ortdiff.results.verdict import Verdict

_ARCHITECTURES = {"x86_64": "X64", "amd64": "X64", "aarch64": "ARM64", "arm64": "ARM64"}
_APIS: dict[str | None, str] = {
    "python": "Python", "c": "C", "cpp": "C++", "csharp": "C#", "java": "Java", "javascript": "JavaScript",
    "go": "Other (Go)", "rust": "Other (Rust)",
}  # fmt: skip
_MARKS = {
    HIDDEN: (re.compile(r"(?<![*/])\*{3}(?![*/])"), "a secret"),  # and not the border of a comment
    CUT: (re.compile(re.escape(CUT)), "a private folder"),
}
_INSTALLATIONS = {
    Origin.INDEX: "Released Package",
    Origin.NIGHTLY: "Nightly Package",
    Origin.WHEEL: "Local wheel",
    Origin.ENVIRONMENT: "Existing environment",
    Origin.CONDA: "conda-forge",
    Origin.FOLDER: "Local library",
}


def conditions_of(result: Result) -> list[tuple[str, str]]:
    ran = [cell for cell in result.cells if cell.recordings or cell.build.python] or result.cells
    machines = list(dict.fromkeys(cell.machine or result.machine for cell in ran)) or [result.machine]
    models = (f"{name} sha256 {sha256}" for each in result.scenarios for name, sha256 in each.models.items())
    apis = (_APIS.get(each.language) if each.kind == "command" else "Python" for each in result.scenarios)
    variables = (f"{name}={value}" for cell in ran for name, value in (cell.variables or {}).items())
    rows = [
        ("Platform", _listed({"Darwin": "Mac"}.get(m.platform, m.platform) for m in machines)),
        ("OS Version", _listed(m.os for m in machines)),
        ("ONNX Runtime Installation", _listed(_INSTALLATIONS[cell.build.source] for cell in ran)),
        ("ONNX Runtime Version or Commit ID", _listed(map(describe_build, key_cells(result)))),
        ("ONNX Runtime API", _listed(api or "Other (a command)" for api in apis) or "Python"),
        (
            "Architecture",
            _listed(_ARCHITECTURES.get(m.architecture.lower(), m.architecture) for m in machines),
        ),
        ("Execution Provider", _listed(_title(cell.provider) for cell in ran)),
        ("Execution Provider Library Version", _listed(map(_nvidia_libraries, key_cells(result)))),
        ("Loaded by the command", _listed(map(_loaded_by, key_cells(result)))),
        ("CPU", _listed(m.cpu and f"{m.cpu}, {m.cores} cores" for m in machines)),
        ("GPU", _listed(m.gpu for m in machines)),
        ("libc", _listed(m.libc for m in machines)),
        ("Python", _listed(cell.build.python for cell in ran)),
        ("numpy", _listed(cell.build.numpy for cell in ran)),
        ("Scenario", _listed(f"{each.name} sha256 {each.sha256}" for each in result.scenarios)),
        ("Model", _listed(models)),
        ("Seed", str(result.seed)),
        ("Variables set", _listed(f"{name}={value}" for name, value in result.child_environment.items())),
        ("Allocator and thread variables", _listed(variables)),
        ("Measured by", result.ortdiff_version and f"ortdiff {result.ortdiff_version}, {result.created}"),
    ]
    return [(name, value) for name, value in rows if value]


def _nvidia_libraries(cell: Cell) -> str:
    versions = {name: getattr(cell.build, name.lower()) for name in ("CUDA", "cuDNN", "TensorRT", "driver")}
    return ", ".join(f"{name} {version}" for name, version in versions.items() if version)


def _loaded_by(cell: Cell) -> str | None:
    facts = cell.recordings[0].facts if cell.recordings else None
    return (
        f"{facts.ort_version} with {' and '.join(facts.providers)}" if facts and facts.ort_version else None
    )


def key_cells(result: Result) -> list[Cell]:
    """The two sides of each finding; failing that, the newest leak or the newest build."""
    ids = {cell_id for edge in result.transitions for cell_id in (edge.before_cell, edge.after_cell)}
    if result.claim:
        ids |= {result.claim.broken_cell, result.claim.fixed_cell or ""}
    sides = [cell for cell in result.cells if cell.id in ids]
    leaking = [cell for cell in result.cells if cell.verdict is Verdict.LEAK]
    judged = [cell for cell in result.cells if cell.verdict.is_evidence]
    return sides or list(leaking or judged or result.cells)[-1:]


def packages_of(result: Result) -> list[str]:
    """As lines of a requirements file: what all builds had, and then what each had beside that."""
    builds: dict[tuple[str, ...], list[str]] = {}
    is_mixed = len({(cell.scenario, cell.provider) for cell in result.cells}) > 1
    for cell in result.cells:
        local = (f"{each}  # not from an index" for each in cell.build.local_packages)
        if packages := tuple(sorted((*cell.build.packages, *local))):
            name = f"{cell.name} ({cell.scenario} on {cell.provider})" if is_mixed else cell.name
            builds.setdefault(packages, []).append(name)
    common = [line for line in next(iter(builds), ()) if all(line in packages for packages in builds)]
    lines = ["# Beside every build of ONNX Runtime", *common] if common else []
    for packages, names in builds.items():
        if own := [line for line in packages if line not in common]:
            lines += [f"# Beside {', '.join(dict.fromkeys(names))}", *own]
    return lines


def command_of(result: Result) -> str:
    """Tomorrow's `nightly` is another build, so it names the one that was measured."""
    exact = ",".join(
        dict.fromkeys(cell.version for cell in result.cells if cell.build.source is Origin.NIGHTLY)
    )
    words = list(result.command)
    for i, flag in enumerate(itertools.takewhile("--".__ne__, words[:-1]) if exact else ()):
        if flag in ("--versions", "--broken", "--fixed", "--current"):
            words[i + 1] = re.sub(r"(?<![^,])nightly(?![^,])", exact, words[i + 1], flags=re.IGNORECASE)
    return shlex.join(words)


def what_to_fill_in(texts: Sequence[str], as_code: str = "{}") -> str | None:
    meanings = [
        f"{as_code.format(mark)} stands for {meaning}"
        for mark, (pattern, meaning) in _MARKS.items()
        if any(map(pattern.search, texts))
    ]
    return f"Fill in your own where {', and where '.join(meanings)}." if meanings else None


def _title(name: str) -> str:
    provider = PROVIDERS.get(name)
    return name if provider is None else provider.title + (f" ({name})" if "-" in name else "")


def _listed(values: Iterable[str | None]) -> str:
    return "; ".join(dict.fromkeys(filter(None, values)))
