"""`ortdiff envs`: list and prune the cached environments."""

import shutil
import time
from dataclasses import dataclass

from packaging.version import Version

from ortdiff.builds.environments.store import Manifest, all_entries, disk_bytes
from ortdiff.builds.environments.uv import CACHE_FOLDER, Uv
from ortdiff.builds.index.pip_config import PipConfig
from ortdiff.storage import cache_dir
from ortdiff.system.processes.supervisor import Supervisor


@dataclass(frozen=True)
class CachedEnvironment:
    name: str
    manifest: Manifest | None  # None while it is being built, or if that was cut short
    size_bytes: int
    last_used: float | None


@dataclass(frozen=True)
class Pruned:
    removed: int
    in_use: int
    freed_bytes: int


def list_environments() -> list[CachedEnvironment]:
    found = [
        CachedEnvironment(entry.folder.name, entry.manifest(), disk_bytes(entry.folder), entry.last_used())
        for entry in all_entries()
    ]
    return sorted(found, key=_order)


def _order(environment: CachedEnvironment) -> tuple[bool, str, Version]:
    manifest = environment.manifest
    return (False, manifest.package, Version(manifest.version)) if manifest else (True, "", Version("0"))


def total_bytes() -> int:
    """Less than the sum of the sizes, because environments share their files."""
    return disk_bytes(cache_dir("envs"), cache_dir(CACHE_FOLDER))


def prune_environments(unused_for_s: float) -> Pruned:
    before = total_bytes()
    old = [entry for entry in all_entries() if time.time() - (entry.last_used() or 0) >= unused_for_s]
    removed = sum(entry.discard_unless_in_use() for entry in old)
    if not all_entries():  # no cell is running, here or for a cluster
        for name in ("transfers", "projects"):  # ORTDIFF_CACHE may name a folder where the user has these too
            for folder in cache_dir(name).glob("[0-9a-f]" * 16):
                shutil.rmtree(folder, ignore_errors=True)
        shutil.rmtree(cache_dir("transfers/files"), ignore_errors=True)
    if removed or not all_entries():
        # uv's cache holds a hard link to every file, so nothing is freed until that goes too.
        Uv(Supervisor(), PipConfig()).run("cache", "clean")
    return Pruned(removed, len(old) - removed, max(0, before - total_bytes()))
