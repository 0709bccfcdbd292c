"""Clears the executable-stack flag that some wheels set by accident, and that glibc 2.41+ refuses to load."""

import shutil
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile


def clear_executable_stacks(folder: Path) -> None:
    """Patches the libraries whatever the version of glibc, so that they still load after a system upgrade."""
    for library in folder.rglob("*.so*"):
        if library.is_file() and (patch := _stack_patch(library)):
            offset, header = patch
            # Patch a copy: the file is a hard link, shared with uv's cache and with other environments.
            copy = library.with_name(library.name + ".patched")
            shutil.copy(library, copy)
            with copy.open("r+b") as file:
                file.seek(offset)
                file.write(header)
            copy.replace(library)


def _stack_patch(library: Path) -> tuple[int, bytes] | None:
    """Returns the file offset of the stack's program header, and that header without the execute flag.

    Returns None if the file does not ask for an executable stack, or is not valid ELF.
    """
    with library.open("rb") as file:
        try:
            elf = ELFFile(file)
            for number, segment in enumerate(elf.iter_segments()):
                if segment["p_type"] == "PT_GNU_STACK" and segment["p_flags"] & P_FLAGS.PF_X:
                    segment.header["p_flags"] &= ~P_FLAGS.PF_X
                    offset = elf["e_phoff"] + number * elf["e_phentsize"]
                    return offset, elf.structs.Elf_Phdr.build(segment.header)
        except ELFError:
            return None
    return None
