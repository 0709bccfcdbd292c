"""The compute capabilities of the GPUs, which decide the CUDA, cuDNN and TensorRT that can run on them."""

import contextlib

from ortdiff.system.gpu.driver import visible_gpus

Capability = tuple[int, int]  # such as (7, 5)


def compute_capabilities() -> list[Capability]:
    """Of the GPUs that a child may end up on, the oldest first. One that NVML cannot tell is left out."""
    found = []
    for gpu in visible_gpus():
        import pynvml

        with contextlib.suppress(pynvml.NVMLError):
            found.append(pynvml.nvmlDeviceGetCudaComputeCapability(gpu.handle))
    return sorted(found)
