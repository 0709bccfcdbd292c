"""A scenario that takes a resource every few steps, and either keeps it or gives it back.

The self-test lays out a copy for each case, with a last line that sets `CASE` anew.
"""

from __future__ import annotations

import ctypes
import itertools
import mmap
import os
import sys
from ctypes import byref, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, Callable

# The resource, its size, the steps from one to the next, and whether it leaks.
CASE = ("Heap", 256, 1, False)
Release = Callable[[], object]


class Absent(Exception):
    """This machine has no such device."""


def _checked(library: ctypes.CDLL, name: str, *arguments: object) -> None:
    if status := getattr(library, name)(*arguments):
        raise OSError(f"{name} returned {status}")


def _driver(on_windows: str, elsewhere: str) -> ctypes.CDLL:
    name = on_windows if sys.platform == "win32" else elsewhere
    try:
        return ctypes.CDLL(name)
    except OSError:
        raise Absent(f"There is no {name}") from None


class Heap:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
        self._libc.malloc.restype = c_void_p

    def take(self, size: int) -> Release:
        block = c_void_p(self._libc.malloc(size))
        ctypes.memset(block, 1, size)
        return lambda: self._libc.free(block)


class Pages:
    """Private memory that is not malloc's."""

    def __init__(self) -> None:
        self._system = ctypes.CDLL("kernel32" if sys.platform == "win32" else None)
        getattr(self._system, "VirtualAlloc" if sys.platform == "win32" else "mmap").restype = c_void_p

    def take(self, size: int) -> Release:
        system, length = self._system, c_size_t(size)
        if sys.platform == "win32":
            commit_and_reserve, read_write, release = 0x3000, 0x4, 0x8000
            pages = c_void_p(system.VirtualAlloc(None, length, commit_and_reserve, read_write))
            ctypes.memset(pages, 1, size)
            return lambda: system.VirtualFree(pages, c_size_t(0), release)
        access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANON
        pages = c_void_p(system.mmap(None, length, access, flags, -1, c_size_t(0)))
        ctypes.memset(pages, 1, size)
        return lambda: system.munmap(pages, length)


class Descriptors:
    def take(self, size: int) -> Release:
        descriptor = os.open(os.devnull, os.O_RDONLY)
        return lambda: os.close(descriptor)


class Cuda:
    """On the first GPU, through the driver's own library."""

    def __init__(self) -> None:
        self._cuda, device, self._context = _driver("nvcuda.dll", "libcuda.so.1"), c_int(), c_void_p()
        _checked(self._cuda, "cuInit", 0)
        _checked(self._cuda, "cuDeviceGet", byref(device), 0)
        _checked(self._cuda, "cuDevicePrimaryCtxRetain", byref(self._context), device)
        _checked(self._cuda, "cuCtxPushCurrent_v2", self._context)

    def take(self, size: int) -> Release:
        block = c_uint64()
        _checked(self._cuda, "cuMemAlloc_v2", byref(block), c_size_t(size))
        _checked(self._cuda, "cuMemsetD8_v2", block, 1, c_size_t(size))  # WDDM places it only once it is used
        return lambda: _checked(self._cuda, "cuMemFree_v2", block)


def _info(kind: int, *members: Any) -> Any:
    """A Vulkan structure, from its sType and the members that follow pNext."""
    values = (c_int(kind), c_void_p(), *members)
    fields = [(f"member{number}", type(value)) for number, value in enumerate(values)]
    return type("Info", (ctypes.Structure,), {"_fields_": fields})(*values)


class Vulkan:
    """On a discrete GPU if there is one, through the loader that comes with its driver."""

    _INSTANCE_INFO, _QUEUE_INFO, _DEVICE_INFO, _ALLOCATE_INFO = 1, 2, 3, 5
    _HARDWARE = (2, 1, 3)  # of VkPhysicalDeviceType: discrete, integrated, virtual
    _DEVICE_LOCAL = 1

    def __init__(self) -> None:
        self._vk, self._device = _driver("vulkan-1.dll", "libvulkan.so.1"), c_void_p()
        gpu, no_names = self._choose_gpu(), (c_uint32(), c_void_p())
        priority = ctypes.pointer(ctypes.c_float(1))
        queue = ctypes.pointer(_info(self._QUEUE_INFO, c_uint32(), c_uint32(), c_uint32(1), priority))
        info = _info(self._DEVICE_INFO, c_uint32(), c_uint32(1), queue, *no_names, *no_names, c_void_p())
        _checked(self._vk, "vkCreateDevice", gpu, byref(info), None, byref(self._device))
        memory = (c_uint32 * 130)()  # VkPhysicalDeviceMemoryProperties: a count, then flags and heap in turn
        self._vk.vkGetPhysicalDeviceMemoryProperties(gpu, memory)
        self._memory_type = next(i for i in range(memory[0]) if memory[1 + 2 * i] & self._DEVICE_LOCAL)

    def _choose_gpu(self) -> c_void_p:
        instance, count, gpus = c_void_p(), c_uint32(16), (c_void_p * 16)()
        info = _info(self._INSTANCE_INFO, c_uint32(), c_void_p(), *(c_uint32(), c_void_p()) * 2)
        if self._vk.vkCreateInstance(byref(info), None, byref(instance)) < 0:
            raise Absent("Vulkan has no driver")
        if self._vk.vkEnumeratePhysicalDevices(instance, byref(count), gpus) < 0:
            raise Absent("Vulkan has no GPU")
        by_type = {}
        for gpu in map(c_void_p, reversed(gpus[: count.value])):
            properties = (c_uint32 * 256)()  # VkPhysicalDeviceProperties, whose fifth member is the type
            self._vk.vkGetPhysicalDeviceProperties(gpu, properties)
            by_type[properties[4]] = gpu
        for kind in self._HARDWARE:
            if kind in by_type:
                return by_type[kind]
        raise Absent("Vulkan has no GPU, other than in software")

    def take(self, size: int) -> Release:
        block, info = c_uint64(), _info(self._ALLOCATE_INFO, c_uint64(size), c_uint32(self._memory_type))
        _checked(self._vk, "vkAllocateMemory", self._device, byref(info), None, byref(block))
        return lambda: self._vk.vkFreeMemory(self._device, block, None)


def setup(ctx: Any) -> Any:
    name, size, _, _ = CASE
    resource = globals()[name]()
    resource.take(size)  # so that a device is in use in the clean loop too
    return resource, itertools.count(1)


def step(state: Any) -> None:
    (resource, steps), (_, size, period, leaks) = state, CASE
    if next(steps) % period == 0:
        release = resource.take(size)
        if not leaks:
            release()
