"""What ortdiff knows of one execution provider."""

from enum import StrEnum

from msgspec import Struct
from packaging.version import Version

from ortdiff.builds.compatibility import BASE_PACKAGE
from ortdiff.results.measurement import Device

CPU = "CPUExecutionProvider"

ProviderList = list[str | tuple[str, dict[str, str]]]


class Need(StrEnum):
    """Something on the machine that no wheel brings."""

    NVIDIA_DRIVER = "nvidia_driver"
    TENSORRT = "tensorrt"
    VULKAN = "vulkan"


class Option(Struct, frozen=True):
    """A provider option. Of those with one name, the last that applies to a release wins."""

    name: str
    value: str
    since: str = "0"


class Provider(Struct, frozen=True, kw_only=True):
    name: str  # heads its column
    ort_name: str
    title: str  # as ORT's issue form spells it
    package: str = BASE_PACKAGE
    plugin: str | None = None  # a package beside `package`, with the provider's library
    library: str | None = None  # that a process loads to use it, if it has one
    platforms: tuple[str, ...] = ()  # values of sys.platform; empty for all
    since: str = "0"
    options: tuple[Option, ...] = ()
    needs: tuple[Need, ...] = ()
    device: Device = Device.HOST
    device_option: str | None = None  # unless its value starts with CPU, the device is not the host
    then: tuple[str, ...] = (CPU,)  # the providers for the nodes that it leaves
    variables: tuple[tuple[str, str], ...] = ()

    @property
    def is_simulated(self) -> bool:
        return self.device is Device.SIMULATED

    def options_for(self, version: str) -> dict[str, str]:
        release = Version(Version(version).base_version)
        return {each.name: each.value for each in self.options if release >= Version(each.since)}

    def for_session(self, version: str) -> ProviderList:
        """What a scenario gets as `ctx.providers`."""
        options = self.options_for(version)
        # TensorRT hands its tensors to CUDA, which must be on the same GPU.
        shared = {name: value for name, value in options.items() if name == "device_id"}
        entries = [(self.ort_name, options), *((name, {} if name == CPU else shared) for name in self.then)]
        return [(name, given) if given else name for name, given in entries]

    @property
    def plugin_module(self) -> str | None:
        return self.plugin and self.plugin.replace("-", "_")
