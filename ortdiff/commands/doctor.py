"""`ortdiff doctor`: what can run on this machine, and the cure for what cannot. It downloads no build."""

import os
import platform
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.version import Version

from ortdiff.builds.compatibility import BASE_PACKAGE, OLDEST_RELEASE, PYTHONS
from ortdiff.builds.environments import conda
from ortdiff.builds.environments.interpreters import Interpreters
from ortdiff.builds.environments.uv import Uv
from ortdiff.builds.environments.virtualenv import Virtualenv
from ortdiff.builds.index.catalog import Catalog
from ortdiff.builds.providers.model import Need, Provider
from ortdiff.builds.providers.readiness import find_obstacle, set_up, vulkan_cure
from ortdiff.builds.providers.table import PROVIDERS
from ortdiff.builds.providers.vulkan import find_vulkan
from ortdiff.builds.recipe import BuildError, Recipe
from ortdiff.builds.toolchains import find_compiler, lacking_among
from ortdiff.errors import OrtdiffError
from ortdiff.results.build import Origin
from ortdiff.results.measurement import Device
from ortdiff.storage import cache_dir
from ortdiff.system.gpu.driver import describe_gpus, visible_gpus
from ortdiff.system.gpu.drm import DEVICE_FOLDERS
from ortdiff.system.gpu.nvml import NoNvml, connect
from ortdiff.system.gpu.wddm import connect_wddm
from ortdiff.system.machine import describe_machine
from ortdiff.system.processes.supervisor import Supervisor
from ortdiff.units import GIB, format_size

_ROOM_BYTES = 5 * GIB  # every CPU release, or one GPU release
_INDEX_CURE = "Check the network, and pip's index settings ('pip config list')."


@dataclass(frozen=True)
class Check:
    subject: str
    is_well: bool
    finding: str
    cure: str | None = None


def examine() -> Iterator[Check]:
    machine, catalog = describe_machine(), Catalog(lambda _: None)
    size = f"{machine.cores} cores, {format_size(machine.memory_bytes)}"
    yield Check(
        "machine", True, ", ".join(filter(None, [machine.os, machine.architecture, machine.libc, size]))
    )
    yield _python(catalog)
    yield (cache := _cache())
    if not (cache.is_well or cache.cure):  # the other checks use it
        return
    yield _index(catalog)
    yield from _toolchains()
    yield _gpu()
    meters = _device_meters()
    yield Check("other GPUs", bool(meters), ", ".join(meters) or "no meter for their memory")
    yield from (_provider(provider, catalog) for provider in PROVIDERS.values())


def _python(catalog: Catalog) -> Check:
    best, supervisor = PYTHONS[0], Supervisor()
    try:
        interpreters = Interpreters(Virtualenv(supervisor), Uv(supervisor, catalog.config), may_download=True)
        found = interpreters.find(best)
    except OrtdiffError:
        found = None
    if found:
        return Check("python", True, f"{best}, which has wheels of every release")
    finding = f"{platform.python_version()}, and no {best}, the only one with wheels of every release"
    return Check("python", False, finding, f"Install Python {best}, or let ortdiff download it when needed.")


def _cache() -> Check:
    try:
        folder = cache_dir("envs")
    except OrtdiffError as error:
        return Check("cache", False, str(error))
    free = shutil.disk_usage(folder).free
    cure = None if free >= _ROOM_BYTES else "Run 'ortdiff envs --prune', or set ORTDIFF_CACHE to move it."
    return Check("cache", cure is None, f"{folder.parent}, {format_size(free)} free", cure)


def _index(catalog: Catalog) -> Check:
    try:
        catalog.releases(BASE_PACKAGE, max_age_s=0)
        catalog.check_reachable(BASE_PACKAGE)
    except OrtdiffError as error:
        return Check("index", False, f"{error}; cached builds still run", _INDEX_CURE)
    return Check("index", True, "reachable")


def _toolchains() -> Iterator[Check]:
    try:
        compiler = find_compiler("cpp")[0]
    except BuildError as error:
        yield Check("C, C++", False, "no compiler", str(error))
    else:
        cure = None if conda.find_conda() else "Install micromamba, which fetches ORT's headers."
        yield Check("C, C++", cure is None, compiler + (", but no micromamba or conda" if cure else ""), cure)
    for subject, programs in (("Node", ("node", "npm")), ("Java", ("java", "javac", "mvn"))):
        cure = lacking_among(programs)
        yield Check(subject, cure is None, ("needs " if cure else "") + ", ".join(programs), cure)


def _gpu() -> Check:
    nvml, gpus = connect(), visible_gpus()
    if isinstance(nvml, NoNvml) or not gpus:
        return Check("NVML", False, "no NVIDIA GPU can be read")
    readings = [nvml.read(gpu) for gpu in gpus]
    if all(found.by_pid is not None and all(found.by_pid.values()) for found in readings):
        return Check("NVML", True, describe_gpus())
    if all(found.used is not None for found in readings):
        finding = f"{describe_gpus()}; only the device's total can be read, which is weaker evidence"
        return Check(
            "NVML", True, finding, "Keep other programs off the GPU; in a container, use --pid=host."
        )
    fault = next((found.fault for found in readings if found.fault), "no figures")
    cure = "Pass --host-only to judge host memory alone."
    return Check("NVML", False, f"{describe_gpus()}; its memory cannot be read ({fault})", cure)


def _device_meters() -> list[str]:
    """For a provider other than CUDA's. Whether one sees that provider's memory, only a run shows."""
    found = {
        "NVML's graphics processes": sys.platform == "linux" and visible_gpus(),
        "DRM fdinfo": any(map(os.path.isdir, DEVICE_FOLDERS)),
        "WDDM's video memory": connect_wddm(),
    }
    return [name for name, is_there in found.items() if is_there]


def _provider(provider: Provider, catalog: Catalog) -> Check:
    if obstacle := find_obstacle(provider, None):
        return Check(provider.name, False, obstacle.reason.partition(";")[0].removesuffix("."), obstacle.cure)
    try:
        releases = catalog.releases(provider.package)
    except OrtdiffError:
        return Check(provider.name, False, f"the releases of {provider.package} are not known", _INDEX_CURE)
    fitting = (
        Version(v) for v, wheels in releases.items() if any(w.fits(p) for w in wheels for p in PYTHONS)
    )
    first = max(OLDEST_RELEASE, Version(provider.since))
    versions = [str(v) for v in sorted(fitting) if v >= first and not v.is_prerelease]
    if not versions:
        cure = "Build a wheel, and give its path to --versions."
        return Check(provider.name, False, f"{provider.package} has no wheel for this platform", cure)
    obstacles = {
        version: find_obstacle(
            provider, Recipe(source=Origin.INDEX, package=provider.package, version=version)
        )
        for version in versions
    }
    runnable, last = (
        [v for v in versions if not obstacles[v]],
        obstacles[versions[-1]] or obstacles[versions[0]],
    )
    if last and not runnable:
        return Check(provider.name, False, last.reason.removesuffix("."), last.cure)
    finding = f"{provider.package} {runnable[0]} to {runnable[-1]}{_remark(provider, runnable[-1])}"
    if last:
        return Check(provider.name, True, finding, f"For the rest: {last.reason} {last.cure}")
    return Check(provider.name, True, finding, _doubt(provider))


def _remark(provider: Provider, version: str) -> str:
    device = set_up(provider, version).device
    if device is Device.OTHER:
        return "" if _device_meters() else "; host memory only"
    if device is Device.SIMULATED:
        return "; on a simulated device"
    return "; on software Vulkan" if Need.VULKAN in provider.needs else ""


def _doubt(provider: Provider) -> str | None:
    """ORT rejects old software drivers, such as Debian 12's, and only a session shows it."""
    vulkan = find_vulkan() if Need.VULKAN in provider.needs and sys.platform == "linux" else None
    is_systems = vulkan and vulkan.manifest and vulkan.is_software and vulkan.manifest.is_relative_to("/usr")
    return (
        f"If its cells fall back to the CPU, the driver is too old. {vulkan_cure()}" if is_systems else None
    )
