"""Finds the versions of CUDA, cuDNN, TensorRT and the driver that a cell runs with."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path

from ortdiff.builds.cuda import PROVIDER_MARKS, cuda_generation, provider_library, stack_for
from ortdiff.builds.environments.import_check import TIMEOUT_S, Contents
from ortdiff.builds.providers.model import Need, Provider
from ortdiff.builds.providers.tensorrt import library_name
from ortdiff.system.gpu.driver import find_driver
from ortdiff.system.processes.supervisor import Supervisor

_SCRIPT = Path(__file__).with_name("print_versions.py")
# cuDNN 9 and TensorRT 10 took one more digit for the minor version.
_FIRST_WITH_WIDE_MINOR = {"cudnn": 90_000, "tensorrt": 100_000}


def nvidia_versions(
    provider: Provider, build: Contents, variables: Mapping[str, str], supervisor: Supervisor
) -> dict[str, str]:
    """By the field of `Build`. A library that cannot be loaded is left out."""
    libraries = [f"{key}={name}" for key, name in _libraries(provider, build).items()]
    output = supervisor.run(
        [sys.executable, "-I", "-S", str(_SCRIPT), *libraries], variables, TIMEOUT_S
    ).output
    numbers = re.findall(r"^(cuda|cudnn|tensorrt)=([1-9]\d*)\r?$", output, re.MULTILINE)
    driver = find_driver().version
    return {key: _spelled(key, int(number)) for key, number in numbers} | (
        {"driver": driver} if driver else {}
    )


def _libraries(provider: Provider, build: Contents) -> dict[str, str]:
    """The provider's own library is asked first, since the user's build may be for any CUDA."""
    stack, own = stack_for(build.version), provider_library(build.library)
    cuda = (cuda_generation(own, PROVIDER_MARKS) if own else None) or stack.cuda
    cudnn = stack.cudnn if cuda == stack.cuda else 8 if cuda == 11 else 9
    if sys.platform == "win32":
        names = {"cuda": f"cudart64_{110 if cuda == 11 else cuda}.dll", "cudnn": f"cudnn64_{cudnn}.dll"}
    else:
        names = {"cuda": f"libcudart.so.{'11.0' if cuda == 11 else cuda}", "cudnn": f"libcudnn.so.{cudnn}"}
    return names | ({"tensorrt": library_name(stack.tensorrt)} if Need.TENSORRT in provider.needs else {})


def _spelled(key: str, number: int) -> str:
    if key == "cuda":
        return f"{number // 1000}.{number % 1000 // 10}"
    major, rest = divmod(number, 10_000 if number >= _FIRST_WITH_WIDE_MINOR[key] else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"
