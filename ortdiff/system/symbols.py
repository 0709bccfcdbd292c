"""Names the function and the line at an address in a library, with binutils' addr2line."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ortdiff.results.advice import Frame
from ortdiff.system.platforms.interface import Launch
from ortdiff.system.processes.supervisor import Supervisor

_TIMEOUT_S = 120
_LINE = re.compile(r"(.+):([1-9]\d*)( \(discriminator \d+\))?")

Place = tuple[str, int]  # a file, and an address in it


def frames_at(supervisor: Supervisor, places: Iterable[Place]) -> dict[Place, list[Frame]]:
    """Several frames for a place in inlined code, the innermost first."""
    addresses: dict[str, list[int]] = defaultdict(list)
    for path, address in places:
        addresses[path].append(address)
    frames = {}
    for path, wanted in addresses.items():
        named = dict(_look_up(supervisor, path, wanted)) if _has_symbols(path) else {}
        for address in wanted:
            pairs = named.get(address) or [("??", "")]
            frames[path, address] = [_frame(path, address, *pair) for pair in pairs]
    return frames


def _frame(path: str, address: int, function: str, line: str) -> Frame:
    found = _LINE.fullmatch(line)
    name = f"+{address:#x}" if function == "??" else function
    return Frame(os.path.basename(path), name, found[1] if found else None, int(found[2]) if found else None)


def _has_symbols(path: str) -> bool:
    """In a stripped library, addr2line gives the nearest exported name, which is some other function's."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with open(path, "rb") as file:
            return bool(shutil.which("addr2line") and ELFFile(file).has_section(".symtab"))
    except (OSError, ELFError):
        return False


def _look_up(
    supervisor: Supervisor, path: str, addresses: list[int]
) -> Iterator[tuple[int, list[tuple[str, str]]]]:
    chunks: list[bytes] = []
    command = ["addr2line", "--addresses", "--functions", "--inlines", "--demangle", "-e", path]
    with supervisor.launch(Launch([*command, *map(hex, addresses)], os.environ), chunks.append) as child:
        child.wait(_TIMEOUT_S)
    _, *parts = re.split(r"^(0x[0-9a-f]+)\n", b"".join(chunks).decode(errors="replace"), flags=re.MULTILINE)
    for address, text in zip(parts[::2], parts[1::2], strict=True):
        lines = [line for line in text.splitlines() if not line.startswith("addr2line:")]
        yield int(address, 16), list(zip(lines[::2], lines[1::2], strict=False))
