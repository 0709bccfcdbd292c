"""The package that each binding has in place of a Python package."""

from ortdiff.builds.compatibility import BASE_PACKAGE, GPU_PACKAGE
from ortdiff.model.build import Binding

NODE_PACKAGE = "onnxruntime-node"
NODE_COMMON_PACKAGE = "onnxruntime-common"  # the part in JavaScript, which is released with it
JAVA_GROUP = "com.microsoft.onnxruntime"
JAVA_ARTIFACTS = ("onnxruntime", "onnxruntime_gpu")

_PACKAGES = {
    Binding.NODE: {BASE_PACKAGE: NODE_PACKAGE, GPU_PACKAGE: NODE_PACKAGE},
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
