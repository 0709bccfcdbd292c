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


class Build(Struct, frozen=True, kw_only=True):
    package: str
    source: Origin
    commit: str | None = None
    sha256: str | None = None
    python: str | None = None
    numpy: str | None = None
    plugin: str | None = None  # the package and version of a plugin provider
