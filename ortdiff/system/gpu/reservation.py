"""One cell on a GPU at a time, across threads and across commands that share a cache."""

import contextlib
import re
from collections.abc import Callable, Iterator

from ortdiff.results.measurement import Device
from ortdiff.storage import held
from ortdiff.system.gpu.driver import visible_gpus


@contextlib.contextmanager
def reserve(device: Device, while_waiting: Callable[[], None]) -> Iterator[None]:
    """The scenario picks its device as it runs, so this reserves every one that it could pick."""
    names = []
    if device not in (Device.HOST, Device.SIMULATED):  # DirectML and WebGPU use NVIDIA's GPUs too
        names = [re.sub(r"\W", "-", gpu.uuid) for gpu in visible_gpus()]
    if device in (Device.OTHER, Device.UNMEASURED) or (device is Device.NVIDIA and not names):
        names.append("other")
    with contextlib.ExitStack() as stack:
        for name in sorted(names):  # one order, so that two cells cannot wait for each other
            stack.enter_context(held(f"device-{name}.lock", while_waiting))
        yield
