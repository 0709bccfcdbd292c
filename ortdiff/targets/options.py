"""What a user can ask for, as given: by flags, by a matrix file, or through the Python API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options that all measuring commands share. Each is the flag of the same name.

    One that is left unset comes from the matrix file, if the target is one, and then from the defaults.
    """

    settings: Mapping[str, bool | int | str | Sequence[bool | int | str]] = field(default_factory=dict)
    with_packages: Sequence[str] = ()
    requirements: Sequence[str | Path] = ()
    project: str | Path | None = None
    package: str | None = None
    ort: str | Path | None = None
    arguments: Sequence[str] = ()
    stdin: str | Path | None = None
    block: str | None = None
    pattern: str | Sequence[str] = ()
    dim: Sequence[str] = ()
    range: Sequence[str] = ()
    inputs: str | Path | Sequence[str | Path] | None = None
    prepare: str | Sequence[str] = ()
    count: str | None = None
    load: str | None = None
    ready: str | None = None
    exit_check: bool = False
    timeout: float | str | None = None
    max_memory: int | str | None = None
    iterations: int | str | None = None
    duration: float | str | None = None
    rate: float | str | None = None
    threshold: int | str | None = None
    ignore: str | Sequence[str] = ()
    seed: int = 0
    jobs: int | None = None
    shard: str | None = None
    scheduler: str | None = None
    json: str | Path | None = None
    export_repro: str | Path | None = None
    reports: Sequence[str | Path] = ()  # of --output: the caller writes them, and they must be no input
    include_source: bool = False
    fresh: bool = False
    force: bool = False
    host_only: bool = False
    cuda_wheels: bool = True
    python_downloads: bool = True
    nightly_index: str | None = None
