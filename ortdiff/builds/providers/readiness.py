"""Whether this machine can run a provider, known before anything is downloaded, and what it then needs."""

import functools
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from ortdiff.builds.cuda import stack_for
from ortdiff.builds.providers.model import Need, Provider
from ortdiff.builds.providers.tensorrt import find_tensorrt, library_name
from ortdiff.builds.providers.vulkan import find_vulkan, own_prefix
from ortdiff.builds.recipe import Recipe
from ortdiff.results.build import Origin
from ortdiff.results.measurement import Device
from ortdiff.system.gpu.driver import Capability, compute_capabilities, find_driver

_PLATFORM_NAMES = {"linux": "Linux", "win32": "Windows", "darwin": "macOS"}
_find_tensorrt = functools.cache(find_tensorrt)


@dataclass(frozen=True)
class Obstacle:
    reason: str
    cure: str


@dataclass(frozen=True)
class Setup:
    """How a provider runs on this machine."""

    device: Device
    variables: dict[str, str] = field(default_factory=dict)
    library_folders: list[Path] = field(default_factory=list)


def find_obstacle(provider: Provider, recipe: Recipe | None) -> Obstacle | None:
    """Without a recipe, only what stands in the way of every release."""
    if provider.platforms and sys.platform not in provider.platforms:
        names = " or ".join(_PLATFORM_NAMES[each] for each in provider.platforms)
        return Obstacle(f"{provider.title} runs only on {names}.", f"Run it on {names}.")
    if recipe and Version(Version(recipe.version).base_version) < Version(provider.since):
        return Obstacle(f"{provider.name} needs ORT {provider.since} or later.", "Choose a later release.")
    checks = {Need.NVIDIA_DRIVER: _nvidia_driver, Need.TENSORRT: _tensorrt, Need.VULKAN: _vulkan}
    return next(filter(None, (checks[need](recipe) for need in provider.needs)), None)


def _nvidia_driver(recipe: Recipe | None) -> Obstacle | None:
    driver = find_driver()
    if driver.fault:
        cure = (
            "Install NVIDIA's driver, give a container the GPU (--gpus all), and check CUDA_VISIBLE_DEVICES."
        )
        instead = (
            " The provider cuda-sim runs ORT's CUDA provider on a simulated device."
            if sys.platform == "linux"
            else ""
        )
        return Obstacle(driver.fault + instead, cure)
    if recipe and recipe.source is Origin.INDEX:  # any other build may be for another CUDA
        stack = stack_for(recipe.version)
        if driver.major and driver.major < stack.oldest_driver:
            reason = f"This release uses CUDA {stack.cuda}, which needs NVIDIA driver {stack.oldest_driver}"
            cure = "Update the driver, or pass --force if a compatibility package is installed."
            return Obstacle(f"{reason} or later; this machine has {driver.version}.", cure)
        if lack := _too_old_for(stack.oldest_gpu):
            return Obstacle(
                f"This release uses CUDA {stack.cuda}, which {lack}.", "Choose an earlier release."
            )
    return None


def _too_old_for(oldest: Capability) -> str | None:
    newest = max(compute_capabilities(), default=oldest)
    needed, found = (".".join(map(str, each)) for each in (oldest, newest))
    return (
        f"needs a GPU of compute capability {needed}; this machine's has {found}" if newest < oldest else None
    )


def _tensorrt(recipe: Recipe | None) -> Obstacle | None:
    if recipe and (
        recipe.source is not Origin.INDEX or any("tensorrt" in e.requirement.lower() for e in recipe.extras)
    ):
        return None  # it may bring its own
    stack = stack_for(recipe.version) if recipe else None
    major, cuda = (stack.tensorrt, stack.cuda) if stack else (10, None)
    found = _find_tensorrt(major, cuda) or (None if stack else _find_tensorrt(8, None))
    cure = "Install it from NVIDIA, and set TENSORRT_HOME if it is an unpacked archive."
    if found is None:
        return Obstacle(f"TensorRT {major} is not on this machine (no {library_name(major)}).", cure)
    if cuda and found.cuda not in (cuda, None):
        reason = (
            f"This release needs TensorRT {major} for CUDA {cuda}; this machine's is for CUDA {found.cuda}."
        )
        return Obstacle(reason, cure)
    if lack := _too_old_for(found.oldest_gpu):
        cure = "Set TENSORRT_HOME to an earlier TensorRT, or choose a release that uses one."
        return Obstacle(f"The TensorRT {found.release[0]} on this machine {lack}.", cure)
    return None


def _vulkan(recipe: Recipe | None) -> Obstacle | None:
    if sys.platform != "linux" or find_vulkan():  # elsewhere WebGPU uses Direct3D or Metal
        return None
    return Obstacle("This machine has no Vulkan driver; 'ortdiff doctor' says how to get one.", vulkan_cure())


def vulkan_cure() -> str:
    install = f"micromamba create -p {shlex.quote(str(own_prefix()))} -c conda-forge"
    return f"Install the GPU's driver, or a software one: {install} mesa-lavapipe libvulkan-loader"


def set_up(provider: Provider, version: str) -> Setup:
    device, variables = provider.device, dict(provider.variables)
    folders: list[Path] = []
    chosen = provider.options_for(version).get(provider.device_option or "", "CPU")
    if not chosen.upper().startswith("CPU"):
        device = Device.OTHER
    if Need.TENSORRT in provider.needs:
        stack = stack_for(version)
        tensorrt = _find_tensorrt(stack.tensorrt, stack.cuda)
        folders += tensorrt.folders if tensorrt else ()
    if Need.VULKAN in provider.needs and sys.platform == "linux" and (vulkan := find_vulkan()):
        device = Device.HOST if vulkan.is_software else device
        variables |= vulkan.variables()
        folders += vulkan.library_folders()
    return Setup(device, variables, folders)
