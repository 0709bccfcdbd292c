"""Tells a failure that no release can cure, and so would be the same in every cell."""

import re
from collections.abc import Sequence

from ortdiff.results.cell import Cell
from ortdiff.results.verdict import Verdict

# What each says, and what to try.
_CAUSES = (
    (r"which the environment lacks", ""),  # its reason has the flags
    (r"No module named '(?!onnxruntime\b)(\w+)", "Try --with {0}, or -r with your requirements file."),
    (r"Cannot find (?:module|package) '([^']+)'", "Add {0} to a package.json beside the program."),
    (
        r"No such file|NO_?SUCH_?FILE|File doesn't exist|FileNotFound|NoSuchFile|ENOENT|not found$",
        "A relative path is taken from the folder in which ortdiff was started.",
    ),
    (
        r"does not compile|Maven could not build",
        "Mend it, or build it your own way with --prepare and a command after --.",
    ),
    (r"refused its arguments", ""),
    (r"was not found in the package registry", "Check the names after --with, and pip's indexes."),
)


def common_cause(cells: Sequence[Cell]) -> str | None:
    """A note for the report, if two of the cells, on different builds, failed in the same such way."""
    seen: dict[tuple[str, str], Cell] = {}
    for cell in (each for each in cells if each.verdict is Verdict.ERROR):
        for pattern, cure in _CAUSES:
            if found := re.search(pattern, f"{cell.reason}\n{cell.traceback or ''}", re.MULTILINE):
                first = seen.setdefault((found[0], re.sub(r"\S*/|[\d.]+", "", cell.reason)), cell)
                if first.name != cell.name:
                    alike = f"{cell.scenario} fails alike on {first.name} and {cell.name}"
                    hint = cure.format(*found.groups())
                    return f"{alike}, so the rest was not run. {cell.reason} {hint}".strip()
                break
    return None
