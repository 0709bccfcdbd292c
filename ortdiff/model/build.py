"""What identifies a build of ONNX Runtime."""

from enum import StrEnum

from msgspec import Struct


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
    commit: str | None = None
    sha256: str | None = None
    python: str | None = None
    numpy: str | None = None
    plugin: str | None = None  # the package and version of a plugin provider
    # For a provider on an NVIDIA GPU, as the libraries give them:
    cuda: str | None = None
    cudnn: str | None = None
    tensorrt: str | None = None
    driver: str | None = None
    # Each as "name==version": the Python packages beside ORT, from an index, and from a folder, file or URL.
    packages: tuple[str, ...] = ()
    local_packages: tuple[str, ...] = ()
