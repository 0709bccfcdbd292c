"""Whether there is an NVIDIA driver, and which GPUs a child may end up on."""

import contextlib
import ctypes
import os
import sys
from collections import Counter
from dataclasses import dataclass

from ortdiff.system.gpu.nvml import Gpu, NoNvml, connect

Capability = tuple[int, int]  # such as (7, 5)


@dataclass(frozen=True)
class Driver:
    fault: str | None = None  # why CUDA cannot run
    version: str = ""

    @property
    def major(self) -> int | None:
        first = self.version.partition(".")[0]
        return int(first) if first.isdigit() else None


def find_driver() -> Driver:
    nvml = connect()
    if isinstance(nvml, NoNvml):
        # Jetson, and containers without the "utility" capability, have CUDA and no NVML.
        runs_anyway = "Not Found" in str(nvml) and _has_cuda()
        return Driver(None if runs_anyway else f"This machine has no working NVIDIA driver ({nvml}).")
    if not nvml.gpus:
        return Driver("The NVIDIA driver reports no GPU.")
    if not visible_gpus():
        return Driver("CUDA_VISIBLE_DEVICES hides every GPU.")
    return Driver(version=nvml.driver_version)


def describe_gpus() -> str:
    """Such as "2 x NVIDIA H100, driver 580.65"; empty without any."""
    counts = Counter(gpu.name for gpu in visible_gpus())
    names = [f"{count} x {name}" if count > 1 else name for name, count in counts.items()]
    return ", ".join([*names, f"driver {find_driver().version}"]) if names else ""


def _has_cuda() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def visible_gpus() -> list[Gpu]:
    """NVML ignores CUDA_VISIBLE_DEVICES, and may number the devices otherwise than CUDA. In doubt: all."""
    nvml = connect()
    gpus = [] if isinstance(nvml, NoNvml) else nvml.gpus
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return gpus
    words = [word.strip() for word in chosen.split(",")]
    if not words[0] or words[0].startswith("-"):
        return []
    by_bus = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"

    def named(word: str) -> list[Gpu]:
        if word.isdigit():
            return [gpu for gpu in gpus if by_bus and gpu.index == int(word)] or gpus
        return [gpu for gpu in gpus if gpu.uuid.startswith(word)] or gpus

    uuids = {gpu.uuid for word in words if word for gpu in named(word)}
    return [gpu for gpu in gpus if gpu.uuid in uuids]


def compute_capabilities() -> list[Capability]:
    """Of the GPUs that a child may end up on, the oldest first. One that NVML cannot tell is left out."""
    found = []
    for gpu in visible_gpus():
        import pynvml

        with contextlib.suppress(pynvml.NVMLError):
            found.append(pynvml.nvmlDeviceGetCudaComputeCapability(gpu.handle))
    return sorted(found)
