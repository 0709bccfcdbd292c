"""The releases of the bindings, which are cached as those of the Python packages are."""

import os
import shutil
from collections.abc import Callable

from ortdiff.builds.bindings import maven, npm
from ortdiff.builds.compatibility import binding_of
from ortdiff.builds.index.catalog import FRESH_FOR_S, Catalog, Releases
from ortdiff.errors import OrtdiffError
from ortdiff.results.build import Binding
from ortdiff.storage import short_hash
from ortdiff.system.processes.supervisor import Supervisor

_CLIENTS = {Binding.NODE: npm, Binding.JAVA: maven}
_VARIABLES = ("npm_config_registry", "maven_args", "maven_opts")


def has_client(binding: Binding) -> bool:
    return shutil.which(_CLIENTS[binding].PROGRAM) is not None


class BindingCatalog(Catalog):
    """A binding's releases have no wheels. Python packages are still looked up on their index."""

    def __init__(self, warn: Callable[[str], None], supervisor: Supervisor) -> None:
        super().__init__(warn)
        self._supervisor = supervisor

    def _pages(self, package: str, nightly: bool) -> list[str]:
        """Only npm or Maven knows the registry's address, so a hash of their settings stands for it."""
        if (binding := binding_of(package)) is None:
            return super()._pages(package, nightly)
        files = [path for path in _CLIENTS[binding].settings_files() if os.path.isfile(path)]
        variables = sorted(item for item in os.environ.items() if item[0].lower() in _VARIABLES)
        return [short_hash(repr([variables, [(path, path.stat().st_mtime_ns) for path in files]]).encode())]

    def _list(self, page: str, package: str) -> Releases:
        if (binding := binding_of(package)) is None:
            return super()._list(page, package)
        client = _CLIENTS[binding]
        if not has_client(binding):
            raise OrtdiffError(f"there is no {client.PROGRAM} on PATH")
        return {version: [] for version in client.list_versions(self._supervisor, package)}

    def releases(self, package: str, *, nightly: bool = False, max_age_s: float = FRESH_FOR_S) -> Releases:
        """Without npm or Maven there are none, but for those of a cached list."""
        try:
            return super().releases(package, nightly=nightly, max_age_s=max_age_s)
        except OrtdiffError:
            if (binding := binding_of(package)) and not has_client(binding):
                return {}
            raise
