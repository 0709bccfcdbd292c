"""Leaks, and things that look like leaks, planted around a real ONNX Runtime loop.

This file is copied beside the generated scenarios, and runs in the environment under test.
Each behaviour is a generator that does one step's worth between yields.
"""

import collections
import ctypes
import functools
import itertools
import mmap
import os
import random
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

Steps = Iterator[None]
MODEL = str(Path(__file__).with_name("dense.onnx"))
ROW_BYTES = 512
BASE_ROWS = 64  # makes a run take about 50 us

libc = ctypes.CDLL(None)
libc.malloc.restype = libc.mmap.restype = ctypes.c_void_p
libc.free.argtypes = libc.malloc_usable_size.argtypes = [ctypes.c_void_p]
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]

_HELPER = """
import ctypes, os, sys
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
size = int(sys.argv[1])
while os.read(0, 1):
    if size:
        ctypes.memset(libc.malloc(size), 1, size)
    os.write(1, b".")
"""


def allocate(size: int) -> int:
    """A block of the usual size. From a free gap, malloc may hand out 16 B more than is planted."""
    larger, usual = [], max(24, (size + 7 & ~15) + 8)
    address: int = libc.malloc(size)
    while libc.malloc_usable_size(address) == usual + 16:
        larger.append(address)
        address = libc.malloc(size)
    for each in larger:
        libc.free(each)
    ctypes.memset(address, 1, size)
    return address


def rows(count: int) -> dict[str, Any]:
    return {"x": np.ones((count, ROW_BYTES // 4), np.float32)}


class Loop:
    def __init__(self, providers: Any, seed: int, pause_s: float, parts: list[tuple[str, Any]]) -> None:
        self.providers = providers
        self.rng = random.Random(seed)
        self.session = self.open()
        self._feed = rows(BASE_ROWS)
        self._pause_s = pause_s
        self._parts = [globals()[name](self, **arguments) for name, arguments in parts]

    def open(self) -> Any:
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        return ort.InferenceSession(MODEL, options, providers=self.providers)

    def step(self) -> None:
        self.session.run(None, self._feed)
        for part in self._parts:
            next(part)
        if self._pause_s:
            time.sleep(self._pause_s)


def malloc(loop: Loop, size: int, every: int = 1, start: int = 0) -> Steps:
    for n in itertools.count(1):
        if n > start and n % every == 0:
            allocate(size)
        yield


def python_objects(loop: Loop, size: int) -> Steps:
    kept = []
    while True:
        kept.append(os.urandom(size))
        yield


def raw_mmap(loop: Loop, size: int, every: int, shared: bool) -> Steps:
    flags = mmap.MAP_ANONYMOUS | (mmap.MAP_SHARED if shared else mmap.MAP_PRIVATE)
    for n in itertools.count(1):
        if n % every == 0:
            ctypes.memset(libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0), 1, size)
        yield


def inside_arena(loop: Loop, size: int, grown_bytes: int) -> Steps:
    for _ in range(2):
        loop.session.run(None, rows(max(1, grown_bytes // ROW_BYTES)))
    kept = []
    while True:
        kept.append(loop.session.run(None, rows(size // ROW_BYTES))[0])
        yield


def other_thread(loop: Loop, size: int) -> Steps:
    pool = ThreadPoolExecutor(1)
    while True:
        pool.submit(allocate, size).result()
        yield


def grandchild(loop: Loop, size: int) -> Steps:
    command = [sys.executable, "-c", _HELPER, str(size)]
    helper: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    while True:
        helper.stdin.write(b".")
        helper.stdout.read(1)
        yield


def descriptors(loop: Loop, every: int) -> Steps:
    for n in itertools.count(1):
        if n % every == 0:
            os.open(os.devnull, os.O_RDONLY)
        yield


def threads(loop: Loop, every: int) -> Steps:
    never = threading.Event()
    for n in itertools.count(1):
        if n % every == 0:
            threading.Thread(target=never.wait, daemon=True).start()
        yield


def warm_up(loop: Loop, size: int, steps: int) -> Steps:
    for n in itertools.count():
        if n < steps:
            allocate(size)
        yield


def bounded_cache(loop: Loop, size: int, entries: int) -> Steps:
    cache: collections.OrderedDict[int, bytes] = collections.OrderedDict()
    for n in itertools.count():
        cache[n] = os.urandom(size)
        if len(cache) > entries:
            cache.popitem(last=False)
        yield


def capped_deque(loop: Loop, size: int, entries: int) -> Steps:
    recent: collections.deque[bytes] = collections.deque(maxlen=entries)
    while True:
        recent.append(os.urandom(size))
        yield


def capped_lru(loop: Loop, size: int, entries: int) -> Steps:
    @functools.lru_cache(entries)
    def answer(key: int) -> bytes:
        return os.urandom(size)

    for n in itertools.count():
        answer(n)
        yield


def slow_saturation(loop: Loop, size: int, entries: int) -> Steps:
    """Random keys, so that the cache fills ever more slowly."""
    cache: dict[int, bytes] = {}
    while True:
        key = loop.rng.randrange(entries)
        if key not in cache:
            cache[key] = os.urandom(size)
        yield


def sawtooth(loop: Loop, size: int, period: int) -> Steps:
    while True:
        batch = []
        for _ in range(period):
            batch.append(b"x" * size)
            yield


def random_sizes(loop: Loop, largest: int, held: int) -> Steps:
    kept: collections.deque[bytearray] = collections.deque(maxlen=held)
    while True:
        kept.append(bytearray(loop.rng.randrange(largest)))
        yield


def random_batches(loop: Loop, largest: int) -> Steps:
    while True:
        loop.session.run(None, rows(loop.rng.randint(1, largest)))
        yield


def late_step(loop: Loop, size: int, at: int) -> Steps:
    for n in itertools.count(1):
        if n == at:
            allocate(size)
        yield


def garbage_cycles(loop: Loop, size: int, held: int) -> Steps:
    kept: collections.deque[list[Any]] = collections.deque(maxlen=held)
    while True:
        cycle: list[Any] = [b"x" * size]
        cycle.append(cycle)
        kept.append(cycle)
        yield


def thread_churn(loop: Loop, every: int) -> Steps:
    for n in itertools.count(1):
        if n % every == 0:
            thread = threading.Thread(target=loop.session.run, args=(None, rows(1)))
            thread.start()
            thread.join()
        yield


def session_churn(loop: Loop, every: int) -> Steps:
    for n in itertools.count(1):
        if n % every == 0:
            loop.session = loop.open()
        yield


def malloc_retention(loop: Loop, total: int, every: int) -> Steps:
    """Frees all of a burst but its last block, which keeps malloc from giving the pages back."""
    pin = None
    for n in itertools.count():
        if n % every == 1:
            blocks = [allocate(65536) for _ in range(total // 65536)]
            for block in (pin, *sorted(blocks)[:-1]):
                libc.free(block)
            pin = max(blocks)
        yield


def lost_tree(loop: Loop, size: int, children: int) -> Steps:
    """Each lost block points to others, which are lost with it."""
    while True:
        (ctypes.c_void_p * children).from_address(allocate(size))[:] = [
            allocate(size) for _ in range(children)
        ]
        yield


def growing_dict(loop: Loop, size: int) -> Steps:
    by_request = {}
    for n in itertools.count():
        by_request[f"request {n}"] = {"body": os.urandom(size)}
        yield


def capped_outputs(loop: Loop, size: int, entries: int) -> Steps:
    recent: collections.deque[Any] = collections.deque(maxlen=entries)
    while True:
        recent.append(loop.session.run(None, rows(size // ROW_BYTES))[0])
        yield


def ring_buffer(loop: Loop, size: int, entries: int) -> Steps:
    """Its length never changes, so no container is seen to grow while it fills."""
    ring = [b""] * entries
    for n in itertools.count():
        ring[n % entries] = os.urandom(size)
        yield


def rotating_log(loop: Loop, every: int) -> Steps:
    while True:
        with open(os.devnull, "w") as log:
            for n in range(every):
                log.write(f"request {n} took {loop.rng.random()} s\n")
                yield


def extra_reference(loop: Loop, size: int) -> Steps:
    """As an extension module does that forgets to release an object."""
    while True:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(os.urandom(size)))
        yield


def object_pool(loop: Loop, size: int, most: int) -> Steps:
    """The pool grows to the most buffers that any step has needed."""
    pool: list[bytearray] = []
    while True:
        taken = [pool.pop() if pool else bytearray(size) for _ in range(loop.rng.randint(1, most))]
        pool += taken
        yield


def native_ring(loop: Loop, size: int, entries: int) -> Steps:
    ring = (ctypes.c_void_p * entries)()
    for n in itertools.count():
        libc.free(ring[n % entries])
        ring[n % entries] = allocate(size)
        yield


def random_slots(loop: Loop, largest: int, slots: int) -> Steps:
    """Survivors of every age."""
    pool = [b""] * slots
    while True:
        pool[loop.rng.randrange(slots)] = os.urandom(loop.rng.randrange(largest))
        yield


def expiring(loop: Loop, size: int, age: int) -> Steps:
    """A sweep now and then drops what is old."""
    by_birth: dict[int, bytes] = {}
    for n in itertools.count(1):
        by_birth[n] = os.urandom(size)
        if n % max(1, age // 4) == 0:
            by_birth = {birth: entry for birth, entry in by_birth.items() if birth > n - age}
        yield


def draining_queue(loop: Loop, size: int, entries: int) -> Steps:
    queued = [os.urandom(size) for _ in range(entries)]
    while True:
        del queued[-1:]
        yield


def lost_cycle(loop: Loop, size: int) -> Steps:
    while True:
        first, second = allocate(size), allocate(size)
        ctypes.c_void_p.from_address(first).value = second
        ctypes.c_void_p.from_address(second).value = first
        yield


def growing_buffer(loop: Loop, size: int) -> Steps:
    """One block, which is born again each time that it moves."""
    log = bytearray()
    while True:
        log += bytes(size)
        yield
