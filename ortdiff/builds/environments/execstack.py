"""Clears the executable-stack flag that some wheels set by accident, and that glibc 2.41+ refuses to load."""

import shutil
import struct
from pathlib import Path

PT_GNU_STACK = 0x6474E551
PF_X = 1
_ELF64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"


def clear_executable_stacks(folder: Path) -> None:
    """Done on every glibc, so that an environment survives an upgrade of the system."""
    for library in folder.rglob("*.so*"):
        if library.is_file() and (offset := executable_stack_flag(library)) is not None:
            # Patch a copy: the file is a hard link, shared with uv's cache and with other environments.
            copy = library.with_name(library.name + ".patched")
            shutil.copy(library, copy)
            with copy.open("r+b") as file:
                file.seek(offset)
                flags = file.read(1)[0]
                file.seek(offset)
                file.write(bytes([flags & ~PF_X]))
            copy.replace(library)


def executable_stack_flag(library: Path) -> int | None:
    """The file offset of the stack's flags, if they ask for it to be executable."""
    with library.open("rb") as file:
        header = file.read(64)
        if len(header) < 64 or not header.startswith(_ELF64_LITTLE_ENDIAN):
            return None
        (table,) = struct.unpack_from("<Q", header, 32)
        entry_size, entries = struct.unpack_from("<HH", header, 54)
        for offset in (table + entry_size * i for i in range(entries)):
            file.seek(offset)
            kind, flags = struct.unpack("<II", file.read(8).ljust(8, b"\0"))
            if kind == PT_GNU_STACK and flags & PF_X:
                return int(offset) + 4
    return None
