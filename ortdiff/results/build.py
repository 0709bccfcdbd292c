"""What identifies a build of ONNX Runtime, and the machine that measured it."""

from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace


class Origin(StrEnum):
    INDEX = "index"
    NIGHTLY = "nightly"
    WHEEL = "wheel"
    ENVIRONMENT = "environment"
    CONDA = "conda"
    FOLDER = "folder"


class Binding(StrEnum):
    """A way to use ORT that has releases of its own, on a registry of its own."""

    NODE = "Node"
    JAVA = "Java"


class Build(Struct, frozen=True, kw_only=True):
    package: str
    source: Origin
    ort: str | None = None  # the build that was held, where `package` is the one of --package
    commit: str | None = None  # ORT reports none before 1.17
    sha256: str | None = None  # of the wheel, or else of the library
    headers: str | None = None  # the release whose headers it was compiled against, if that is another
    python: str | None = None
    numpy: str | None = None
    plugin: str | None = None  # the package and version of a plugin provider
    cuda: str | None = None  # on an NVIDIA GPU, as are `cudnn`, `tensorrt` and `driver`
    cudnn: str | None = None
    tensorrt: str | None = None
    driver: str | None = None
    packages: tuple[str, ...] = ()  # the other Python packages from an index, as name==version
    local_packages: tuple[str, ...] = ()  # those from a folder, a file or a URL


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
