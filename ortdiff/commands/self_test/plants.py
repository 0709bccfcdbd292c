"""The leak that is planted for each meter, and the target that plants it."""

import sys
from dataclasses import dataclass
from pathlib import Path

from ortdiff.results.measurement import Device
from ortdiff.results.signals import GPU_OF_THE_TREE, Signal
from ortdiff.scenarios import for_self_test
from ortdiff.targets.request import What
from ortdiff.units import KIB

_PROGRAMS = Path(for_self_test.__file__).parent


@dataclass(frozen=True)
class Plant:
    meter: str
    signals: tuple[Signal, ...]  # of which one must show the leak
    resource: str | None  # a class of the scenario; None for the program that uses the C API
    size: int
    period: int = 1  # in steps
    device: Device = Device.HOST

    @property
    def rate(self) -> float:
        return self.size / self.period

    @property
    def is_count(self) -> bool:
        return Signal.DESCRIPTORS in self.signals

    def lay_out(self, folder: Path, leaks: bool) -> What:
        if self.resource is None:
            return _c_api_command(folder, self.size if leaks else 0)
        path = folder / f"{self.resource.lower()}_{self.size}_{'leak' if leaks else 'clean'}.py"
        case = self.resource, self.size, self.period, leaks
        path.write_bytes((_PROGRAMS / "planted.py").read_bytes() + f"\n\nCASE = {case!r}\n".encode())
        return path


# A whole run keeps under 200 MiB, under macOS's 256 descriptors, and under Vulkan's 4,096 allocations.
PLANTS = (
    Plant("live heap", (Signal.HEAP,), "Heap", 256),
    Plant("RSS", (Signal.RSS,), "Pages", 64 * KIB, 16),
    Plant("descriptors", (Signal.DESCRIPTORS,), "Descriptors", 1, 100),
    Plant("probe", (Signal.HEAP,), None, 256),
    Plant("GPU, CUDA", (*GPU_OF_THE_TREE, Signal.GPU_DEVICE), "Cuda", 256 * KIB, 16, Device.NVIDIA),
    Plant("CUDA counters", (Signal.CUDA_DEVICE,), "Cuda", 512, 4, Device.NVIDIA),
    Plant("GPU, Vulkan", GPU_OF_THE_TREE, "Vulkan", 256 * KIB, 16, Device.OTHER),
)


def _c_api_command(folder: Path, lost_bytes: int) -> list[str]:
    from ortdiff.scenarios.models import build_model  # onnx takes a second to import

    (model := folder / "dense.onnx").write_bytes(build_model("dense.onnx"))
    # In isolated mode Python does not load its own agent, so every reading is the probe's.
    program = [sys.executable, "-I", "-S", str(_PROGRAMS / "c_api_loop.py")]
    return [*program, "{ort_lib}", str(model), str(lost_bytes), "{iterations}"]
