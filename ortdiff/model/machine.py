"""What is recorded of the machine that measured a cell."""

from msgspec import Struct
from msgspec.structs import replace


class Machine(Struct, frozen=True, kw_only=True):
    platform: str = ""
    os: str = ""
    architecture: str = ""
    cpu: str = ""
    cores: int = 0
    memory_bytes: int = 0
    libc: str = ""
    gpu: str = ""

    def is_like(self, other: "Machine") -> bool:
        """The cores count, since they set the threads of ORT and the arenas of malloc."""
        return replace(self, memory_bytes=0) == replace(other, memory_bytes=0)
