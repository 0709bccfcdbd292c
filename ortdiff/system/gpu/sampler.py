"""Samples the memory of one process tree on NVIDIA's GPUs."""

from collections.abc import Collection

from ortdiff.results.signals import Sample, Signal
from ortdiff.system.gpu.driver import visible_gpus
from ortdiff.system.gpu.nvml import NoNvml, Reading, connect


class GpuSampler:
    """Create it before the tree starts. A figure that cannot be read is left out, and never made up."""

    def __init__(self, graphics: bool = False) -> None:
        self._nvml, self._graphics = connect(), graphics
        self.fault = str(self._nvml) if isinstance(self._nvml, NoNvml) else None
        self._before = self._read()
        # In a container NVML may list the host's pids, and one of those may equal one of ours.
        self._strangers = {pid for reading in self._before.values() for pid in reading.by_pid or ()}
        self._in_use: set[str] = set()

    @property
    def has_devices(self) -> bool:
        return bool(self._before)

    def _read(self) -> dict[str, Reading]:
        if isinstance(self._nvml, NoNvml):
            return {}
        return {gpu.hex: self._nvml.read(gpu, self._graphics) for gpu in self._nvml.gpus}

    def sample(self, pids: Collection[int], used_devices: Collection[str]) -> Sample:
        """`used_devices` are the UUIDs on which the worker itself has found a context."""
        readings, ours = self._read(), set(pids) - self._strangers
        self._in_use |= {
            uuid for uuid, found in readings.items() if uuid in used_devices or ours & set(found.by_pid or ())
        }
        devices = self._in_use or {gpu.hex for gpu in visible_gpus()}
        now = [readings[uuid] for uuid in devices]
        self.fault = next((found.fault for found in now if found.fault), self.fault)
        figures = {
            Signal.GPU: _total([_held(found, ours) for found in now]),
            Signal.GPU_DEVICE: _total(
                [_less(readings[uuid].used, self._before[uuid].used) for uuid in devices]
            ),
            Signal.GPU_UNOWNED: _total(
                [_less(found.used, _held(found, found.by_pid or ())) for found in now]
            ),
            Signal.GPU_FREE: min((found.free for found in now if found.free is not None), default=None),
        }
        return {str(signal): value for signal, value in figures.items() if value is not None}


def _held(reading: Reading, pids: Collection[int]) -> int | None:
    if reading.by_pid is None:
        return None
    return _total([0, *(size for pid, size in reading.by_pid.items() if pid in pids)])


def _total(sizes: list[int | None]) -> int | None:
    return sum(filter(None, sizes)) if sizes and None not in sizes else None


def _less(size: int | None, part: int | None) -> int | None:
    return None if size is None or part is None else size - part
