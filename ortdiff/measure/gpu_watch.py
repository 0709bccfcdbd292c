"""Takes the GPU's part of each checkpoint of one worker."""

import time
from collections.abc import Callable

from ortdiff.results.model import Device
from ortdiff.results.trace import Role, Sample, Signal, Trace
from ortdiff.system.gpu.sampler import GpuSampler
from ortdiff.verdict.cross_checks.gpu import IDLE_MARK, IDLE_SHARE, wants_idle_mark

GPU_SIGNALS: set[str] = {Signal.GPU, Signal.GPU_DEVICE, Signal.GPU_UNOWNED, Signal.GPU_FREE}
_REST_S = (0.5, 5.0)  # the least and the most


class GpuWatch:
    """Create it before the worker. On a host provider it goes on only if the scenario itself uses a GPU."""

    def __init__(self, device: Device, role: Role) -> None:
        self._is_expected = device is Device.NVIDIA
        wanted = device is not Device.UNMEASURED and role in (Role.MAIN, Role.GPU_ARENA_EXACT)
        self._sampler = GpuSampler() if wanted else None
        self._devices: list[str] = []

    @property
    def fault(self) -> str | None:
        return self._sampler.fault if self._sampler and self._is_expected else None

    def sample(self, pids: Callable[[], list[int]], wait_for_gpu: Callable[[], list[str]] = list) -> Sample:
        if self._sampler is None or not self._sampler.has_devices:
            return {}
        self._devices = wait_for_gpu()
        sample = self._sampler.sample(pids(), self._devices)
        if self._is_expected:
            return sample
        if not sample.get(Signal.GPU):
            self._sampler = None
            return {}
        # No claim is held on the device, so other cells may be moving its total.
        return {signal: sample[signal] for signal in (Signal.GPU, Signal.GPU_FREE) if signal in sample}

    def mark_idle(self, pids: Callable[[], list[int]], trace: Trace, threshold_bytes: float) -> None:
        """Growth that goes on while the worker rests is not the scenario's."""
        if self._sampler and wants_idle_mark(trace, threshold_bytes):
            rest_s = min(max(IDLE_SHARE * trace.seconds[-1], _REST_S[0]), _REST_S[1])
            time.sleep(rest_s)
            rested = self._sampler.sample(pids(), self._devices)
            trace.marks[IDLE_MARK] = rested | {"rested_ms": round(1000 * rest_s)}
