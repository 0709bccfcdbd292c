"""Whether this machine can run a provider, known before anything is downloaded, and what it then needs."""

import functools
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from ortdiff.builds.cuda import stack_for
from ortdiff.builds.recipe import Recipe
from ortdiff.model.build import Origin
from ortdiff.model.measurement import Device
from ortdiff.providers.model import Need, Provider
from ortdiff.providers.tensorrt import find_tensorrt, library_name
from ortdiff.providers.vulkan import find_vulkan, own_prefix
from ortdiff.system.gpu.driver import find_driver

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
        return Obstacle(driver.fault, cure)
    if recipe and recipe.source is Origin.INDEX:  # any other build may be for another CUDA
        stack = stack_for(recipe.version)
        if driver.major and driver.major < stack.oldest_driver:
            reason = f"This release uses CUDA {stack.cuda}, which needs NVIDIA driver {stack.oldest_driver}"
            cure = "Update the driver, or pass --force if a compatibility package is installed."
            return Obstacle(f"{reason} or later; this machine has {driver.version}.", cure)
    return None


def _tensorrt(recipe: Recipe | None) -> Obstacle | None:
    if recipe and (
        recipe.source is not Origin.INDEX or any("tensorrt" in e.requirement.lower() for e in recipe.extras)
    ):
        return None  # it may bring its own
    majors = [stack_for(recipe.version).tensorrt] if recipe else [10, 8]
    if any(_find_tensorrt(major) is not None for major in majors):
        return None
    return Obstacle(
        f"TensorRT {majors[0]} is not on this machine (no {library_name(majors[0])}).",
        "Install it from NVIDIA, and set TENSORRT_HOME if it is an unpacked archive.",
    )


def _vulkan(recipe: Recipe | None) -> Obstacle | None:
    if sys.platform != "linux" or find_vulkan():  # elsewhere WebGPU uses Direct3D or Metal
        return None
    return Obstacle("This machine has no Vulkan driver; 'ortdiff doctor' says how to get one.", vulkan_cure())


def vulkan_cure() -> str:
    install = f"micromamba create -p {shlex.quote(str(own_prefix()))} -c conda-forge"
    return f"Install the GPU's driver, or a software one: {install} mesa-lavapipe libvulkan-loader"


def set_up(provider: Provider, version: str) -> Setup:
    device, variables, folders = provider.device, dict(provider.variables), []
    chosen = provider.options_for(version).get(provider.device_option or "", "CPU")
    if not chosen.upper().startswith("CPU"):
        device = Device.UNMEASURED
    if Need.TENSORRT in provider.needs:
        folders += _find_tensorrt(stack_for(version).tensorrt) or []
    if Need.VULKAN in provider.needs and sys.platform == "linux" and (vulkan := find_vulkan()):
        device = Device.HOST if vulkan.is_software else device
        variables |= vulkan.variables()
        folders += vulkan.library_folders()
    return Setup(device, variables, folders)
