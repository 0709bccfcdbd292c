"""What runs on a Dask worker. Each command of a client gets a host of its own there."""

import threading
from dataclasses import dataclass

from msgspec.structs import replace

from ortdiff import __version__
from ortdiff.builds.environments.cache import Environments
from ortdiff.builds.index.catalog import Catalog
from ortdiff.builds.resolve import Resolver
from ortdiff.cluster.file_transfer import Manifest, unpack
from ortdiff.cluster.variables import own_variables
from ortdiff.errors import OrtdiffError
from ortdiff.measure.cell import Measured, measure_cell
from ortdiff.measure.host import Host, obstacle_to, this_machine
from ortdiff.results.build import Machine
from ortdiff.results.sharing import without_secrets
from ortdiff.system.processes.launch import tuning_among
from ortdiff.system.processes.supervisor import Cancelled, Supervisor
from ortdiff.targets.cells import CellSpec
from ortdiff.verdict.stop import Requirement

_HOSTS: dict[str, Host] = {}
_LOCK = threading.Lock()


@dataclass(frozen=True)
class ClientOptions:
    """Of one command."""

    id: str
    python_downloads: bool
    nightly_index: str | None
    variables: dict[str, str]  # the client's, which outrank the worker's own


def describe() -> tuple[str, Machine]:
    return __version__, this_machine()


def tuning(options: ClientOptions) -> dict[str, str]:
    return tuning_among(own_variables() | options.variables)


def obstacles(specs: list[CellSpec]) -> list[str | None]:
    return [obstacle.reason if obstacle else None for obstacle in map(obstacle_to, specs)]


def measure(options: ClientOptions, spec: CellSpec, manifest: Manifest, required: Requirement) -> Measured:
    with _LOCK:
        if options.id not in _HOSTS:
            catalog = Catalog(_ignore, options.nightly_index)
            environments = Environments(Supervisor(), catalog, _ignore, options.python_downloads)
            _HOSTS[options.id] = Host(environments, own_variables() | options.variables)
        host = _HOSTS[options.id]
    spec, origins = unpack(spec, manifest)
    spec = replace(spec, recipe=Resolver(host.environments, [spec.recipe.package]).fitted(spec.recipe))
    try:
        measured = measure_cell(spec, host, required, _ignore)
    except Cancelled:  # Dask would take what is not an Exception for the end of the worker
        raise OrtdiffError("cancelled") from None
    cell = replace(without_secrets(measured.cell), machine=this_machine())
    return Measured(cell, [origins[path] for path in measured.model_paths if path in origins])


def close(options: ClientOptions) -> None:
    with _LOCK:
        host = _HOSTS.pop(options.id, None)
    if host:
        host.supervisor.cancel()
        host.close()


def _ignore(*_: object) -> None:
    pass
