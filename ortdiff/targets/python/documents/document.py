"""The code in a file that is not a plain script."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Block:
    line: int  # of the file, on which its code starts
    code: str
    cell: int | None = None  # its number among all the cells of a notebook


@dataclass(frozen=True)
class Document:
    blocks: list[Block]
    notes: tuple[str, ...] = ()  # on what was chosen for the user
    versions: tuple[str, ...] = ()  # of ORT, that it says it is about
