"""The CUDA, cuDNN and TensorRT that each release of onnxruntime-gpu was built for.

The wheels' metadata cannot be used for this. Before 1.21.0 it names none of these libraries, and in
1.27.0 it names packages that do not exist.
"""

import zipfile
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

_PARTS = ("cuda-runtime", "cuda-nvrtc", "cublas", "cufft", "curand")


@dataclass(frozen=True)
class CudaStack:
    since: str
    cuda: int
    cudnn: int
    tensorrt: int
    oldest_driver: int
    requirements: tuple[str, ...]


_CUDA_11 = (*(f"nvidia-{part}-cu11" for part in _PARTS), "nvidia-cudnn-cu11<9")
_CUDA_12 = (*(f"nvidia-{part}-cu12" for part in (*_PARTS, "nvjitlink")), "nvidia-cudnn-cu12~=9.0")
# These packages have no "-cu13" suffix, so without a version limit they would move on to CUDA 14.
_CUDA_13 = (
    *(f"nvidia-{part}~=13.0" for part in ("cuda-runtime", "cuda-nvrtc", "cublas", "nvjitlink")),
    "nvidia-cufft~=12.0",
    "nvidia-curand~=10.0",
    "nvidia-cudnn-cu13~=9.0",
)
_STACKS = (
    CudaStack("0", cuda=11, cudnn=8, tensorrt=8, oldest_driver=450, requirements=_CUDA_11),
    CudaStack("1.18", cuda=11, cudnn=8, tensorrt=10, oldest_driver=450, requirements=_CUDA_11),
    CudaStack("1.19", cuda=12, cudnn=9, tensorrt=10, oldest_driver=525, requirements=_CUDA_12),
    CudaStack("1.27", cuda=13, cudnn=9, tensorrt=10, oldest_driver=580, requirements=_CUDA_13),
)


def stack_for(version: str) -> CudaStack:
    release = Version(Version(version).base_version)
    return [stack for stack in _STACKS if Version(stack.since) <= release][-1]


def ships_cuda(wheel: Path) -> bool:
    with zipfile.ZipFile(wheel) as archive:
        return any("onnxruntime_providers_cuda" in name for name in archive.namelist())
