"""Checks GPU sampling on a real NVIDIA GPU, with CuPy: a planted leak, and a loop that frees all it takes.

Needs ortdiff, numpy and CuPy in this Python. It needs no ONNX Runtime, and downloads nothing.
"""

import multiprocessing
import sys
import time
from multiprocessing.connection import Connection

from msgspec.structs import replace

from ortdiff.agents.python.cuda import Cuda
from ortdiff.model.facts import Facts
from ortdiff.model.recording import Recording, Stop
from ortdiff.model.verdict import Verdict
from ortdiff.plan.limits import make_limits
from ortdiff.system.gpu.driver import describe_gpus, find_driver
from ortdiff.system.gpu.sampler import GpuSampler
from ortdiff.units import KIB, MIB, format_rate
from ortdiff.verdict.estimate.sides import gpu_signal
from ortdiff.verdict.gpu import judge_gpu
from ortdiff.verdict.wording import describe

CHECKPOINTS, STEPS = 50, 20
LEAKS = (MIB, 64 * KIB, 0)  # bytes a step; the second is far below one step of the driver's figure


def loop(leak_bytes: int, parent: Connection) -> None:
    import cupy

    cupy.cuda.set_allocator(None)  # or its pool would keep what is freed
    kept, cuda = [], Cuda()
    while parent.recv():
        for _ in range(STEPS):
            cupy.ones(MIB, cupy.uint8).sum()
            if leak_bytes:
                kept.append(cupy.ones(leak_bytes, cupy.uint8))
        parent.send(cuda.wait_until_idle())


def check(leak_bytes: int) -> bool:
    sampler, recording, began = GpuSampler(), Recording(), time.monotonic()
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=loop, args=(leak_bytes, theirs))
    child.start()
    theirs.close()
    for number in range(1, CHECKPOINTS + 1):
        ours.send(True)
        devices = ours.recv()
        recording.add(number * STEPS, time.monotonic() - began, sampler.sample([child.pid or 0], devices), {})
    ours.send(False)
    child.join()
    recording = replace(recording, stopped_by=Stop.ITERATIONS, facts=Facts(gpu_fault=sampler.fault))
    found = judge_gpu(recording, make_limits({}))
    rate = found.byte_rate or 0
    is_right = (
        found.verdict is Verdict.LEAK and abs(rate / leak_bytes - 1) < 0.1
        if leak_bytes
        else (found.verdict.rules_out_leak)
    )
    outcome = (
        f"{found.verdict} {format_rate(rate) if rate else describe(found)}, read as {gpu_signal(recording)}"
    )
    print(f"{'ok' if is_right else 'WRONG':5}  planted {format_rate(leak_bytes)}: {outcome}, on {devices}")
    return is_right and bool(devices)


if __name__ == "__main__":
    if fault := find_driver().fault:
        sys.exit(fault)
    print(describe_gpus())
    results = [check(size) for size in LEAKS]
    sys.exit(0 if all(results) else 1)
