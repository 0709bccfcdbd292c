"""Reads the packages that a notebook's `pip install` lines ask for. The lines themselves are never run."""

import contextlib
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from ortdiff.builds.requirements import Extra, parse_requirement, read_requirements
from ortdiff.errors import InputError
from ortdiff.targets.python.imports import is_well_known

_PIP_INSTALL = re.compile(r"\bpip[\d.]*\s+(?:-\S+\s+)*install\s(.*?)(?=&&|\|\||[;|]|\s\d?>|\s#|$)")
_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links")
_TAKE_A_VALUE = (
    *_INDEX_OPTIONS,
    *("-r", "--requirement", "-c", "--constraint", "-t", "--target", "--prefix", "--root", "--python"),
    *("--no-binary", "--only-binary", "--progress-bar", "--upgrade-strategy", "--trusted-host", "--proxy"),
    *("--timeout", "--default-timeout", "--retries", "--cache-dir", "--root-user-action", "--platform"),
)


def is_pip_line(line: str) -> bool:
    return re.search(r"\bpip[\d.]*\s", line) is not None


def packages_in(line: str, folder: Path) -> Iterator[Extra]:
    """All but ORT. What cannot be read is left out: a module that is then missing is reported as such."""
    for install in _PIP_INSTALL.finditer(line):
        with contextlib.suppress(ValueError):
            yield from _packages(shlex.split(install[1]), folder)


def _packages(words: list[str], folder: Path) -> Iterator[Extra]:
    # A name that is meant for another index may be a stranger's on ours.
    has_own_index = any(word.partition("=")[0] in _INDEX_OPTIONS for word in words)
    for before, word in zip(["", *words], words, strict=False):
        found: list[Extra] = []
        with contextlib.suppress(InputError):
            if before in ("-r", "--requirement"):
                found = [each for each in read_requirements(folder / word, "pip install") if not each.is_ort]
            elif not (word.startswith("-") or before in _TAKE_A_VALUE or re.search(r"/.*onnxruntime", word)):
                found = [parse_requirement(word, "pip install", folder)]
        # A bare "numpy" chooses no version, and so must not free the one that a column holds equal.
        wanted = (extra for extra in found if extra.requirement != "numpy")
        yield from (extra for extra in wanted if not has_own_index or is_well_known(extra))
