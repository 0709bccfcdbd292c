"""Adds the GPU's readings to each checkpoint of one process."""

import time

from ortdiff.measure.source import Process, RunPlan
from ortdiff.results.measurement import Device
from ortdiff.results.recording import Role
from ortdiff.results.signals import GPU_OF_THE_TREE, Sample, Signal
from ortdiff.system.gpu.any_device import AnyDeviceSampler, sample_wddm
from ortdiff.system.gpu.sampler import GpuSampler

_SIMULATED_BYTES = 16 << 30  # as in agents/cuda_sim/sim.h
_REST_SHARE = 0.25  # of the run's time
_LEAST_REST_S, _MOST_REST_S = 0.5, 5.0


class GpuWatch:
    """Create it before the process. Even on a host provider, the target may come to use a GPU."""

    def __init__(self, device: Device, plan: RunPlan) -> None:
        self._device = device
        self._sampler: GpuSampler | AnyDeviceSampler | None = None
        is_judged = plan.role in (Role.MAIN, Role.GPU_ARENA_EXACT) and not plan.as_in_production
        if is_judged and device not in (Device.UNMEASURED, Device.SIMULATED):
            self._sampler = GpuSampler() if device is Device.NVIDIA else AnyDeviceSampler()
        self._devices: list[str] = []
        self._has_gpu = isinstance(self._sampler, AnyDeviceSampler) and self._sampler.has_a_meter

    @property
    def fault(self) -> str | None:
        return self._sampler.fault if isinstance(self._sampler, GpuSampler) else None

    def sample(self, process: Process, read: Sample) -> Sample:
        """`read` is what the process itself gave."""
        if self._device is Device.SIMULATED and Signal.CUDA_DEVICE in read:
            return {Signal.GPU_FREE: _SIMULATED_BYTES - read[Signal.CUDA_DEVICE]}
        if self._sampler is None:
            return {}
        if self._sampler.has_devices:
            self._devices = process.wait_for_gpu()
        pids = process.pids()
        sample = self._sampler.sample(pids, self._devices)
        if self._device is Device.NVIDIA:  # on Windows, NVML has no figure for a process
            return sample_wddm(pids) | sample
        if self._device is Device.HOST and not (any(map(sample.get, GPU_OF_THE_TREE)) or self._has_gpu):
            self._sampler = None
            return {}
        return sample

    def sample_after_rest(self, process: Process, run_s: float) -> Sample:
        """Growth that goes on while the target rests is not the target's."""
        if self._sampler is None:
            return {}
        rest_s = min(max(_REST_SHARE * run_s, _LEAST_REST_S), _MOST_REST_S)
        time.sleep(rest_s)
        return self._sampler.sample(process.pids(), self._devices) | {"rested_ms": round(1000 * rest_s)}
