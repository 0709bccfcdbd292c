"""The CUDA, cuDNN and TensorRT that each release of onnxruntime-gpu was built for.

The wheels' metadata cannot be used for this. Before 1.21.0 it names none of these libraries, and in
1.27.0 it names packages that do not exist.
"""

import functools
import mmap
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

_PARTS = ("cuda-runtime", "cuda-nvrtc", "cublas", "cufft", "curand")
TURING = (7, 5)  # the oldest compute capability that CUDA 13, and cuDNN from 9.11 on, can run on
_CUDNN_BEFORE_TURING = "nvidia-cudnn-cu12<9.11"
# What comes just before the CUDA generation, in a library's bytes. TensorRT links CUDA statically, but it
# names the NVRTC that it loads, and its kernels name their compiler.
PROVIDER_MARKS = (b"libcublasLt.so.", b"libcudart.so.", b"cublasLt64_", b"cudart64_")
TENSORRT_MARKS = (b"libnvrtc.so.", b"nvrtc64_", b"Cuda compilation tools, release ")


@dataclass(frozen=True)
class CudaStack:
    since: str
    cuda: int
    cudnn: int
    tensorrt: int
    oldest_driver: int
    requirements: tuple[str, ...]

    @property
    def oldest_gpu(self) -> tuple[int, int]:
        return {11: (3, 5), 12: (5, 0)}.get(self.cuda, TURING)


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


def for_gpus(libraries: Sequence[str], capabilities: Sequence[tuple[int, int]]) -> tuple[str, ...]:
    """The requirements for a machine with these GPUs, whichever machine they were made for."""
    common = tuple(each for each in libraries if each != _CUDNN_BEFORE_TURING)
    is_held_back = set(_CUDA_12) <= set(common) and min(capabilities, default=TURING) < TURING
    return (*common, _CUDNN_BEFORE_TURING) if is_held_back else common


@functools.cache
def cuda_generation(library: Path, marks: tuple[bytes, ...]) -> int | None:
    """The major version of the CUDA that a library was built for, if its file tells. It is not loaded."""
    try:
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            for mark in marks:
                if found := re.search(re.escape(mark) + rb"(1\d)", content):
                    return int(found[1])
    except (OSError, ValueError):
        pass
    return None


def provider_library(beside: str) -> Path | None:
    return next(Path(beside).resolve().parent.glob("*onnxruntime_providers_cuda.*"), None)


def ships_cuda(wheel: Path) -> bool:
    with zipfile.ZipFile(wheel) as archive:
        return any("onnxruntime_providers_cuda" in name for name in archive.namelist())
