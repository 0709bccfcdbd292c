"""What is known about ONNX Runtime's packages that their metadata does not say."""

from packaging.version import Version

from ortdiff.results.build import Binding

BASE_PACKAGE = "onnxruntime"
GPU_PACKAGE = "onnxruntime-gpu"
OLDEST_RELEASE = Version("1.15.0")

# In order of preference. Only 3.11 has wheels for every release, and the first four share one numpy.
PYTHONS = ("3.11", "3.12", "3.10", "3.9", "3.13", "3.14", "3.15", "3.8")
# 1.26.4 works with every release, but has no wheels outside 3.9 to 3.12.
NUMPY_BY_PYTHON = {
    "3.8": "1.24.4",
    "3.9": "1.26.4",
    "3.10": "1.26.4",
    "3.11": "1.26.4",
    "3.12": "1.26.4",
    "3.13": "2.3.4",
    "3.14": "2.3.4",
}
# Earlier releases accept numpy 2 in their metadata, then fail to import or segfault with it.
FIRST_WITH_NUMPY_2 = Version("1.19.0.dev0")

FIRST_WITH_TELEMETRY = Version("1.29.0.dev0")
FIRST_WITH_LIBRARY = Version("1.19.0.dev0")  # the first release whose wheels include libonnxruntime

# From this release on, the package is a plugin, and no longer a build of ORT.
FIRST_AS_A_PLUGIN = {"onnxruntime-qnn": Version("2.0.0.dev0")}

# Each of these installs a folder named onnxruntime, and so would overwrite the build under test.
ORT_PACKAGES = frozenset(
    [BASE_PACKAGE, "ort-nightly", "ort-nightly-gpu", "ort-nightly-directml"]
    + [
        f"{BASE_PACKAGE}-{flavour}"
        for flavour in (
            "azure", "cann", "coreml", "directml", "gpu", "migraphx", "noopenmp", "openvino", "qnn", "rocm",
            "silicon", "training", "training-cpu", "vitisai", "webgpu",
        )
    ]
)  # fmt: skip


NODE_PACKAGE = "onnxruntime-node"
NODE_COMMON_PACKAGE = "onnxruntime-common"  # the part in JavaScript, which is released with it
JAVA_GROUP = "com.microsoft.onnxruntime"
JAVA_ARTIFACTS = ("onnxruntime", "onnxruntime_gpu")

_PACKAGES = {
    Binding.NODE: dict.fromkeys([BASE_PACKAGE, GPU_PACKAGE, "onnxruntime-webgpu"], NODE_PACKAGE),
    Binding.JAVA: {
        BASE_PACKAGE: f"{JAVA_GROUP}:{JAVA_ARTIFACTS[0]}",
        GPU_PACKAGE: f"{JAVA_GROUP}:{JAVA_ARTIFACTS[1]}",
    },
}


def package_of(binding: Binding, python_package: str) -> str | None:
    """None if the binding has no build with the providers of that Python package."""
    return _PACKAGES[binding].get(python_package)


def binding_of(package: str) -> Binding | None:
    return next((binding for binding, names in _PACKAGES.items() if package in names.values()), None)
