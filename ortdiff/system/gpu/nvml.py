"""Reads devices through pynvml, and turns each way that it can fail into a missing figure."""

import ctypes
import functools
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")
_MIG_ENABLED = 1


class NoNvml(Exception):
    pass


@dataclass(frozen=True)
class Gpu:
    """A whole device, or a MIG instance of one."""

    handle: Any
    index: int
    uuid: str
    name: str

    @property
    def hex(self) -> str:
        """The UUID as the CUDA driver gives it."""
        return self.uuid.partition("-")[2].replace("-", "").lower()


@dataclass(frozen=True)
class Reading:
    used: int | None
    free: int | None
    by_pid: dict[int, int | None] | None
    fault: str | None = None  # why a figure is missing


class Nvml:
    def __init__(self) -> None:
        try:
            if sys.platform != "win32":  # spares machines without it the import, which takes 30 ms
                ctypes.CDLL("libnvidia-ml.so.1", os.RTLD_LAZY)
        except OSError:
            raise NoNvml("NVML Shared Library Not Found") from None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the deprecated shim of the same name warns
            import pynvml
        self._api = pynvml
        # pynvml has errors of its own for a library that is older than itself.
        self._errors = (pynvml.NVMLError, getattr(pynvml, "NVMLLibraryMismatchError", pynvml.NVMLError))
        try:
            pynvml.nvmlInit()
            count = pynvml.nvmlDeviceGetCount()
        except self._errors as error:
            raise NoNvml(str(error)) from None
        self.driver_version = self._ask_text(pynvml.nvmlSystemGetDriverVersion)
        self.gpus = [gpu for index in range(count) for gpu in self._gpus_at(index)]

    def _ask(
        self, function: Callable[..., T], *arguments: object, faults: list[str] | None = None
    ) -> T | None:
        try:
            return function(*arguments)
        except self._errors as error:
            if faults is not None:
                faults.append(str(error))
            return None

    def _ask_text(self, function: Callable[..., str], *arguments: object) -> str:
        try:
            return self._ask(function, *arguments) or ""
        except UnicodeDecodeError as error:  # pynvml takes every text for UTF-8, and some drivers' are not
            return error.object.decode(errors="replace")

    def _gpus_at(self, index: int) -> list[Gpu]:
        api, ask = self._api, self._ask
        device = ask(api.nvmlDeviceGetHandleByIndex, index)
        if device is None:
            return []
        handles = [device]
        # Only a privileged user can list the processes of a MIG instance's parent.
        if (ask(api.nvmlDeviceGetMigMode, device) or [None])[0] == _MIG_ENABLED:
            slots = range(ask(api.nvmlDeviceGetMaxMigDeviceCount, device) or 0)
            instances = (ask(api.nvmlDeviceGetMigDeviceHandleByIndex, device, slot) for slot in slots)
            handles = [handle for handle in instances if handle is not None] or handles
        return [
            Gpu(
                handle,
                index,
                self._ask_text(api.nvmlDeviceGetUUID, handle) or f"GPU-{index}",
                self._ask_text(api.nvmlDeviceGetName, handle) or "NVIDIA GPU",
            )
            for handle in handles
        ]

    def read(self, gpu: Gpu, graphics: bool = False) -> Reading:
        """NVML lists CUDA's processes apart from those of Vulkan and OpenGL."""
        faults: list[str] = []
        memory = self._ask(self._api.nvmlDeviceGetMemoryInfo, gpu.handle, faults=faults)
        listed, call = None, f"nvmlDeviceGet{'Graphics' if graphics else 'Compute'}RunningProcesses"
        for name in (call, f"{call}_v2"):
            if listed is None and hasattr(self._api, name):
                listed = self._ask(getattr(self._api, name), gpu.handle, faults=faults)
        return Reading(
            used=memory.used if memory else None,
            free=memory.free if memory else None,
            by_pid=None if listed is None else {process.pid: process.usedGpuMemory for process in listed},
            fault=next(iter(faults), None),
        )


@functools.cache
def connect() -> Nvml | NoNvml:
    try:
        return Nvml()
    except NoNvml as error:
        return error
