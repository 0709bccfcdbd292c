"""Linux: memory is RSS, with its parts, from /proc."""

import contextlib
import os

from ortdiff.results.signals import Sample, Signal
from ortdiff.system.platforms.interface import Launch
from ortdiff.system.platforms.posix import KeptTree, scan_descendants, signal_name

_STATUS_FIELDS = {
    b"VmRSS": (Signal.RSS, 1024),
    b"RssAnon": (Signal.RSS_ANON, 1024),
    b"RssFile": (Signal.RSS_FILE, 1024),
    b"RssShmem": (Signal.RSS_SHARED, 1024),
    b"VmHWM": (Signal.RSS_PEAK, 1024),
    b"VmData": (Signal.MAPPED, 1024),
    b"Threads": (Signal.THREADS, 1),
}
_MOST_THREADS_TO_WALK = 64  # beyond this, one scan of all processes is cheaper than a file for each thread
_HAS_CHILDREN_FILES = os.path.exists(f"/proc/self/task/{os.getpid()}/children")


class Linux:
    library_path = "LD_LIBRARY_PATH"

    def start(self, launch: Launch) -> KeptTree:
        return KeptTree(launch, _descendants)

    def sample(self, pid: int) -> Sample:
        sample: Sample = {}
        with open(f"/proc/{pid}/status", "rb") as status:
            for line in status.read().splitlines():
                name, _, value = line.partition(b":")
                if field := _STATUS_FIELDS.get(name):
                    sample[field[0]] = int(value.split()[0]) * field[1]
        with contextlib.suppress(PermissionError):
            # Since Linux 6.2 the folder's size is the count, which spares listing thousands.
            folder = f"/proc/{pid}/fd"
            sample[Signal.DESCRIPTORS] = os.stat(folder).st_size or len(os.listdir(folder))
        return sample

    def mixes_in_gpu(self) -> bool:
        return False

    def crash(self, status: int) -> str | None:
        return signal_name(status)


def _descendants(root: int) -> list[int]:
    found = _walk_children_files(root) if _HAS_CHILDREN_FILES else None
    return scan_descendants(root) if found is None else found


def _walk_children_files(root: int) -> list[int] | None:
    pids = [root]
    for pid in pids:
        try:
            threads = os.listdir(f"/proc/{pid}/task")
        except OSError:
            continue
        if len(threads) > _MOST_THREADS_TO_WALK:
            return None
        for thread in threads:
            with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb", 0) as file:
                pids += map(int, file.read().split())
    return list(dict.fromkeys(pids[1:]))
