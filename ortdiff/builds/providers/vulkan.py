"""Finds the Vulkan driver that WebGPU runs on under Linux: a GPU's, or Mesa's software one."""

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from ortdiff.storage import cache_dir, cache_root, short_hash

_CHOSEN_BY = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES")
_SYSTEM_PREFIXES = ("/etc", "/usr/local/share", "/usr/share")
_SOFTWARE = re.compile(r"lvp|lavapipe|swiftshader")
_LOADER = "libvulkan.so.1"


@dataclass(frozen=True)
class Vulkan:
    is_software: bool  # its memory is then the process's own
    manifest: Path | None = None  # of a driver that the loader would not find by itself

    def variables(self) -> dict[str, str]:
        return {"VK_ICD_FILENAMES": str(self.manifest)} if self.manifest else {}

    def library_folders(self) -> list[Path]:
        """A folder with the driver's loader alone: the rest of its prefix would shadow the system's."""
        prefix = self.manifest.parents[3] if self.manifest and len(self.manifest.parents) > 3 else None
        if prefix is None or not (loader := prefix / "lib" / _LOADER).exists():
            return []
        folder = cache_dir(f"loaders/{short_hash(bytes(loader))}")
        with contextlib.suppress(FileExistsError):
            (folder / _LOADER).symlink_to(loader)
        return [folder]


def own_prefix() -> Path:
    """Where `ortdiff doctor` tells users to install a software driver."""
    return cache_root() / "vulkan"


def find_vulkan() -> Vulkan | None:
    if chosen := next(filter(None, map(os.environ.get, _CHOSEN_BY)), None):
        paths = [Path(path).absolute() for path in chosen.split(os.pathsep) if os.path.exists(path)]
        if not paths:
            return None
        return Vulkan(all(map(_is_software, paths)), paths[0] if len(paths) == 1 else None)
    system = [path for prefix in _SYSTEM_PREFIXES for path in _manifests(Path(prefix))]
    if _has_gpu() and not all(map(_is_software, system)):
        return Vulkan(is_software=False)
    prefixes = [own_prefix(), *map(Path, filter(None, [os.environ.get("CONDA_PREFIX")]))]
    candidates = [*(path for prefix in prefixes for path in _manifests(prefix / "share")), *system]
    software = next(filter(_is_software, candidates), None)
    return Vulkan(True, software) if software else None


def _manifests(prefix: Path) -> list[Path]:
    return sorted(prefix.glob("vulkan/icd.d/*.json"), key=lambda path: "686" in path.name)


def _is_software(manifest: Path) -> bool:
    return bool(_SOFTWARE.search(manifest.name))


def _has_gpu() -> bool:
    return any(any(Path("/dev").glob(pattern)) for pattern in ("dri/renderD*", "nvidia[0-9]*", "dxg"))
