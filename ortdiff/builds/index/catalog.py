"""The releases of each package, from the configured indexes, cached on disk."""

import contextlib
import threading
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from ortdiff.builds.index.pip_config import PipConfig, as_url, read_pip_config
from ortdiff.builds.index.wheels import Wheel
from ortdiff.errors import OrtdiffError
from ortdiff.results.redaction import without_credentials
from ortdiff.storage import cache_dir, short_hash, write_atomically

NIGHTLY_INDEX = "https://aiinfra.pkgs.visualstudio.com/PublicPackages/_packaging/ORT-Nightly/pypi/simple/"
FRESH_FOR_S = 24 * 3600  # releases come weeks apart

Releases = dict[str, list[Wheel]]  # by version


class Catalog:
    def __init__(self, warn: Callable[[str], None], nightly_index: str | None = None) -> None:
        self.config: PipConfig = read_pip_config()
        self.nightly_index = as_url(nightly_index or NIGHTLY_INDEX)
        self.warn = warn
        self._known: dict[tuple[str, bool], Releases] = {}
        self._asked: set[tuple[str, bool]] = set()
        self._unreachable: dict[str, OrtdiffError] = {}
        self._lock = threading.Lock()

    def releases(self, package: str, *, nightly: bool = False, max_age_s: float = FRESH_FOR_S) -> Releases:
        """The index is asked at most once, and only if the cached list is older than `max_age_s`."""
        key = package, nightly
        with self._lock:
            path = self._cache_path(package, nightly)
            if key in self._asked:
                if key not in self._known:
                    raise self._unreachable[package]
                return self._known[key]
            if _age_s(path) < max_age_s and (cached := self._known.get(key) or _read(path)) is not None:
                self._known[key] = cached
            else:
                self._asked.add(key)
                self._known[key] = self._refresh(package, nightly, path)
            return self._known[key]

    def check_reachable(self, package: str) -> None:
        """Raises if an index could not be read, which means that the package's list may be out of date."""
        if package in self._unreachable:
            raise self._unreachable[package]

    def _pages(self, package: str, nightly: bool) -> list[str]:
        indexes = [self.nightly_index] if nightly else [self.config.index, *self.config.extra_indexes]
        pages = [f"{index.rstrip('/')}/{package}/" for index in indexes if index]
        return pages if nightly else [*pages, *self.config.find_links]

    def _list(self, page: str, package: str) -> Releases:
        from ortdiff.builds.index.listing import list_wheels

        releases: Releases = {}
        for wheel in list_wheels(page, package, self.config):
            releases.setdefault(wheel.version, []).append(wheel)
        return releases

    def _cache_path(self, package: str, nightly: bool) -> Path:
        pages = without_credentials(" ".join(self._pages(package, nightly)))
        kind = "nightly" if nightly else "stable"
        return cache_dir("index") / f"{as_file_name(package)}.{kind}.{short_hash(pages.encode())}.json"

    def _refresh(self, package: str, nightly: bool, path: Path) -> Releases:
        releases: Releases = {}
        errors = []
        for page in self._pages(package, nightly):
            try:
                for version, wheels in self._list(page, package).items():
                    releases.setdefault(version, []).extend(wheels)
            except OrtdiffError as error:
                errors.append(error)
        if not errors:
            with contextlib.suppress(OSError):
                write_atomically(path, msgspec.json.encode(releases))
            return releases
        self._unreachable[package] = errors[0]
        # Fall back on a cached list from any index, which is enough to find the cached environments.
        # Never do so for nightlies, because an old nightly would be reported as the newest.
        others = sorted(path.parent.glob(f"{as_file_name(package)}.stable.*.json"), key=_age_s)
        lists = (_read(candidate) for candidate in ([] if nightly else [path, *others]))
        releases = next((cached for cached in lists if cached), {}) | releases
        if not releases:
            raise errors[0]
        self.warn(f"{errors[0]}; going on with the releases of {package} that are already known")
        return releases


def as_file_name(package: str) -> str:
    """A Maven package has a colon, which Windows refuses and which would split a class path."""
    return package.replace(":", ".")


def _age_s(path: Path) -> float:
    try:
        return max(0.0, time.time() - path.stat().st_mtime)
    except OSError:
        return float("inf")


def _read(path: Path) -> Releases | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Releases)
    except (OSError, msgspec.DecodeError, UnicodeError):
        return None
