"""Locks in the cache, which the system frees when their holder dies."""

import contextlib
from collections.abc import Callable, Iterator

from filelock import FileLock, Timeout

from ortdiff.storage import cache_dir

_POLL_S = 0.25


def lock_named(name: str) -> FileLock:
    return FileLock(cache_dir("locks") / name)


def try_lock(lock: FileLock, timeout_s: float = 0) -> bool:
    try:
        lock.acquire(timeout=timeout_s)
    except Timeout:
        return False
    return True


@contextlib.contextmanager
def held(name: str, while_waiting: Callable[[], None]) -> Iterator[None]:
    """`while_waiting` can end the wait by raising."""
    lock = lock_named(name)
    while not try_lock(lock, _POLL_S):
        while_waiting()
    try:
        yield
    finally:
        lock.release()
