"""The execution providers. A new one is a new entry in PROVIDERS."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from packaging.version import Version

from ortdiff.errors import unknown

CPU = "CPUExecutionProvider"
GPU = "gpu"  # a resource

ProviderList = list[str | tuple[str, dict[str, str]]]


@dataclass(frozen=True)
class Provider:
    name: str
    ort_name: str
    package: str
    options: Callable[[Version], dict[str, str]] = lambda version: {}
    # Why it cannot run on this machine, known before anything is downloaded.
    obstacle: Callable[[], str | None] = lambda: None
    # Cells that name the same resource never run at the same time.
    resource: str | None = None

    def for_session(self, version: str) -> ProviderList:
        """What a scenario gets as `ctx.providers`."""
        if self.ort_name == CPU:
            return [CPU]
        options = self.options(Version(version))
        return [(self.ort_name, options) if options else self.ort_name, CPU]


def _openvino_options(version: Version) -> dict[str, str]:
    return {"device_type": "CPU_FP32" if version < Version("1.18") else "CPU"}


@functools.cache
def _no_nvidia_gpu() -> str | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import pynvml
    try:
        pynvml.nvmlInit()
        try:
            return None if pynvml.nvmlDeviceGetCount() else "The NVIDIA driver reports no GPU."
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        return f"This machine has no working NVIDIA driver ({error})."


PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider("cpu", CPU, "onnxruntime"),
        Provider("openvino", "OpenVINOExecutionProvider", "onnxruntime-openvino", options=_openvino_options),
        Provider("cuda", "CUDAExecutionProvider", "onnxruntime-gpu", obstacle=_no_nvidia_gpu, resource=GPU),
    )
}


def find_provider(text: str, place: str) -> Provider:
    name = text.strip().lower().removesuffix("executionprovider")
    if name not in PROVIDERS:
        raise unknown(place, "provider", text.strip(), PROVIDERS)
    return PROVIDERS[name]
