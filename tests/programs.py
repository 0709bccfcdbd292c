"""Helps to test targets that are several files, or that need a toolchain."""

import ctypes.util
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from ortdiff.settings.apply import find_allocator
from ortdiff.settings.table import ALLOCATORS

NODE = ("1.21.0", "1.22.0")  # the releases of onnxruntime-node that tests share
JAVA = "1.20.0"


def _lacking(tools):
    """Of programs, allocators and LeakSanitizer."""
    libraries = dict.fromkeys(ALLOCATORS, find_allocator) | {"lsan": ctypes.util.find_library}
    return " and ".join(name for name in tools if not libraries.get(name, shutil.which)(name))


def needs(*tools):
    missing = _lacking(tools)
    return pytest.mark.skipif(bool(missing), reason=f"needs {missing}")


def require(*tools):
    """As `needs`, for a fixture or a helper."""
    if missing := _lacking(tools):
        pytest.skip(f"needs {missing}")


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def tree_of(folder):
    """The content of each file, less those that the test's own calls make."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "result.json")
    return {path: path.read_bytes() for path in files}


def only_on_path(*programs):
    folder = Path(tempfile.mkdtemp(dir=os.curdir)).absolute()
    for program in programs:
        (folder / program).symlink_to(shutil.which(program))
    return {"PATH": str(folder)}


def reported(outcome):
    """For each cell, what its program printed after "saw". A program that fails has its output stored."""
    outputs = (f"{cell['reason']}\n{cell['traceback']}" for cell in outcome.result["cells"])
    return [found[1] if (found := re.search(r"^saw (.*)", text, re.MULTILINE)) else text for text in outputs]
