"""Waits for the GPUs that this process uses, through the driver that the scenario has already loaded."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any


def _loaded_driver() -> Any:
    if sys.platform == "win32":
        is_loaded = ctypes.windll.kernel32.GetModuleHandleW("nvcuda.dll")
        return ctypes.CDLL("nvcuda.dll") if is_loaded else None
    try:
        return ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return None


class Cuda:
    def __init__(self) -> None:
        self._driver: Any = None

    def wait_until_idle(self) -> list[str]:
        """Returns the UUIDs of the devices in use, as hex. Never creates a context, which costs memory."""
        driver = self._driver = self._driver or _loaded_driver()
        count = ctypes.c_int()
        if driver is None or driver.cuDeviceGetCount(ctypes.byref(count)) != 0:
            return []
        used = []
        for ordinal in range(count.value):
            device, flags, active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
            driver.cuDeviceGet(ctypes.byref(device), ordinal)
            driver.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active))
            if active.value:
                self._synchronise(device)
                used.append(self._uuid(device))
        return used

    def _synchronise(self, device: ctypes.c_int) -> None:
        driver, context = self._driver, ctypes.c_void_p()
        if driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0:
            if driver.cuCtxPushCurrent_v2(context) == 0:
                driver.cuCtxSynchronize()
                driver.cuCtxPopCurrent_v2(ctypes.byref(context))
            driver.cuDevicePrimaryCtxRelease_v2(device)

    def _uuid(self, device: ctypes.c_int) -> str:
        uuid = ctypes.create_string_buffer(16)
        # Only the second version, from CUDA 11.4, names a MIG instance and not its parent.
        (getattr(self._driver, "cuDeviceGetUuid_v2", None) or self._driver.cuDeviceGetUuid)(uuid, device)
        return uuid.raw.hex()
