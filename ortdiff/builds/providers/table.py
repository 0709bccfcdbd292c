"""The providers that have a short name. A new one is a new entry here."""

from msgspec.structs import replace

from ortdiff.builds.compatibility import GPU_PACKAGE
from ortdiff.builds.providers.model import CPU, Need, Option, Provider
from ortdiff.results.measurement import Device
from ortdiff.results.recording import Role

CUDA = "CUDAExecutionProvider"
_OPENVINO = "OpenVINOExecutionProvider"
FIRST_WITH_PLUGINS = "1.23.0"

_CUDA = Provider(
    name="cuda",
    ort_name=CUDA,
    title="CUDA",
    library="onnxruntime_providers_cuda",
    package=GPU_PACKAGE,
    platforms=("linux", "win32"),
    needs=(Need.NVIDIA_DRIVER,),
    device=Device.NVIDIA,
)
_TENSORRT = replace(
    _CUDA,
    name="tensorrt",
    ort_name="TensorrtExecutionProvider",
    title="TensorRT",
    library="onnxruntime_providers_tensorrt",
    needs=(Need.NVIDIA_DRIVER, Need.TENSORRT),
    then=(CUDA, CPU),
)
_DIRECTML = Provider(
    name="directml",
    ort_name="DmlExecutionProvider",
    title="DirectML",
    package="onnxruntime-directml",
    platforms=("win32",),
    device=Device.OTHER,
)
_WEBGPU = Provider(
    name="webgpu",
    ort_name="WebGpuExecutionProvider",
    title="WebGPU",
    package="onnxruntime-webgpu",
    needs=(Need.VULKAN,),
    device=Device.OTHER,
)

PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider(name="cpu", ort_name=CPU, title="Default CPU", then=()),
        _CUDA,
        replace(_CUDA, name="cuda-sim", platforms=("linux",), needs=(), device=Device.SIMULATED),
        _TENSORRT,
        replace(_TENSORRT, name="tensorrt-fp16", options=(Option("trt_fp16_enable", "True"),)),
        _DIRECTML,
        # Earlier releases ignore the filter, and would run on the GPU.
        replace(_DIRECTML, name="directml-npu", since="1.17.0", options=(Option("device_filter", "npu"),)),
        Provider(
            name="openvino",
            ort_name=_OPENVINO,
            title="OpenVINO",
            library="onnxruntime_providers_openvino",
            package="onnxruntime-openvino",
            platforms=("linux", "win32"),
            options=(Option("device_type", "CPU_FP32"), Option("device_type", "CPU", since="1.18")),
            device_option="device_type",
        ),
        Provider(
            name="openvino-plugin",
            ort_name=_OPENVINO,
            title="OpenVINO",
            library="onnxruntime_providers_openvino_plugin",
            plugin="onnxruntime-ep-openvino",
            platforms=("linux", "win32"),
            since=FIRST_WITH_PLUGINS,
            options=(Option("ov_device", "CPU"),),
            device_option="ov_device",
        ),
        _WEBGPU,
        replace(
            _WEBGPU,
            name="webgpu-plugin",
            package="onnxruntime",
            plugin="onnxruntime-ep-webgpu",
            since=FIRST_WITH_PLUGINS,
            variables=(("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1"),),
        ),
        Provider(
            name="coreml",
            ort_name="CoreMLExecutionProvider",
            title="CoreML",
            platforms=("darwin",),
            device=Device.OTHER,
        ),
    )
}


_INAPPLICABLE = {
    # It registers its own arena before CUDA's, and has no option for how that grows.
    "TensorrtExecutionProvider": (Role.GPU_ARENA_EXACT,),
    # ORT turns the memory pattern off for these, since their buffers cannot be addressed by the byte.
    "DmlExecutionProvider": (Role.PATTERN_OFF,),
    "WebGpuExecutionProvider": (Role.PATTERN_OFF,),
}


def inapplicable_cross_checks(provider: Provider) -> tuple[Role, ...]:
    return _INAPPLICABLE.get(provider.ort_name, ())
