"""Reads the code cells of a Jupyter notebook."""

import re
from pathlib import Path

import msgspec

from ortdiff.errors import InputError
from ortdiff.targets.python.documents.document import Block, Document
from ortdiff.text_files import read_text
from ortdiff.units import MIB

_MOST_BYTES = 256 * MIB  # its stored plots count too
_SOURCE_KEY = re.compile(r'(?<!\\)"source"\s*:\s*\[?\s*')


class _Cell(msgspec.Struct):
    cell_type: str
    source: str | list[str] = ""


class _Kernel(msgspec.Struct):
    language: str = "python"


class _Metadata(msgspec.Struct):
    kernelspec: _Kernel | None = None


class _Notebook(msgspec.Struct):
    cells: list[_Cell]
    metadata: _Metadata | None = None


def read_notebook(path: Path) -> Document:
    text = read_text(path, "TARGET", _MOST_BYTES)
    try:
        notebook = msgspec.json.decode(text, type=_Notebook)
    except (msgspec.DecodeError, RecursionError) as error:
        cause = "it is a web page; download the raw file" if text.lstrip().startswith("<") else error
        raise InputError(f"{path}: not a Jupyter notebook of format 4: {cause}") from error
    kernel = notebook.metadata.kernelspec if notebook.metadata else None
    if kernel and not kernel.language.lower().startswith("python"):
        raise InputError(f"{path}: it is a notebook in {kernel.language}, and only Python can be run")
    # Jupyter saves each line of a cell on a line of the file, so each cell can keep its place.
    starts = (text.count("\n", 0, key.end()) + 1 for key in _SOURCE_KEY.finditer(text))
    blocks = []
    for number, cell in enumerate(notebook.cells, start=1):
        line, code = next(starts, 0), "".join(cell.source).replace("\r\n", "\n")
        if cell.cell_type == "code" and code.strip():
            blocks.append(Block(line, code, number))
    if not blocks:
        raise InputError(f"{path}: it has no code")
    return Document(blocks)
