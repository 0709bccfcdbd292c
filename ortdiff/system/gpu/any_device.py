"""Samples a process tree's memory on whichever device it uses, with every meter that this machine has."""

import os
import sys
from collections import Counter
from collections.abc import Collection

import psutil

from ortdiff.results.signals import Sample, Signal
from ortdiff.system.gpu.drm import DEVICE_FOLDERS, drm_bytes_by_pid
from ortdiff.system.gpu.nvml import NoNvml, connect
from ortdiff.system.gpu.sampler import GpuSampler
from ortdiff.system.gpu.wddm import connect_wddm


class AnyDeviceSampler:
    """Create it before the tree starts. It has no device totals, since it cannot know the device in use."""

    def __init__(self) -> None:
        self._nvml = {Signal.GPU: GpuSampler(), Signal.GPU_GRAPHICS: GpuSampler(graphics=True)}

    @property
    def has_devices(self) -> bool:
        """Of NVIDIA's."""
        return self._nvml[Signal.GPU].has_devices

    @property
    def has_a_meter(self) -> bool:
        return self.has_devices or connect_wddm() is not None or any(map(os.path.isdir, DEVICE_FOLDERS))

    def sample(self, pids: Collection[int], used_devices: Collection[str]) -> Sample:
        parts = [sample_wddm(pids), _sample_drm(pids)]
        for signal, sampler in self._nvml.items():
            found = sampler.sample(pids, used_devices)
            parts.append(_figures(signal, found.get(Signal.GPU), found.get(Signal.GPU_FREE)))
        free = [part.pop(Signal.GPU_FREE) for part in parts if Signal.GPU_FREE in part]
        sample = {signal: size for part in parts for signal, size in part.items()}
        return sample | ({Signal.GPU_FREE.value: min(free)} if free else {})


def sample_wddm(pids: Collection[int]) -> Sample:
    if (wddm := connect_wddm()) is None:
        return {}
    found = [wddm.read(pid) for pid in pids]
    free = min((each.free for each in found if each.free is not None), default=None)
    return _figures(Signal.GPU_WDDM, sum(each.used for each in found), free)


def _sample_drm(pids: Collection[int]) -> Sample:
    if sys.platform != "linux":
        return {}
    # The buffers are in the host's memory, or are evicted to it, and RSS does not count them.
    return _figures(Signal.GPU_DRM, sum(drm_bytes_by_pid(pids).values()), psutil.virtual_memory().available)


def _figures(signal: Signal, used: int | None, free: int | None) -> Sample:
    """What is free on a device matters only if the tree uses it."""
    figures = {signal: used, Signal.GPU_FREE: free if used else None}
    return {str(name): size for name, size in figures.items() if size is not None}


def gpu_bytes_by_pid(pids: Collection[int]) -> Counter[int]:
    """Over all devices, for those of the processes that have any."""
    if wddm := connect_wddm():
        return +Counter({pid: wddm.read(pid).used for pid in pids})
    nvml, sizes = connect(), +Counter(drm_bytes_by_pid(pids))
    if not isinstance(nvml, NoNvml):
        for gpu in nvml.gpus:
            # A process that both computes and draws is in both lists, with the same figure.
            listed = (nvml.read(gpu, graphics=True).by_pid or {}) | (nvml.read(gpu).by_pid or {})
            sizes.update({pid: size for pid, size in listed.items() if size and pid in pids})
    return sizes
