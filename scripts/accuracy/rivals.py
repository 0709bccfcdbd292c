"""The other detectors, as whole commands in the environment under test.

rivals.py psleak|rss|bare SCENARIO PROVIDERS_JSON STEPS. Prints `leak` or `clean` as its last line.
"""

import json
import os
import runpy
import sys
import types
from collections.abc import Callable

RSS_THRESHOLD_BYTES = 2 * 1024 * 1024


def _psleak(step: Callable[[], object], steps: int) -> bool:
    """Its memory, descriptor and thread checks. The others reject any garbage cycle, leak or not."""
    import psleak

    class Check(psleak.MemoryLeakTestCase):  # type: ignore[misc,unused-ignore]
        checkers = psleak.Checkers.only("memory", "fds", "py_threads", "c_threads")

    try:
        Check().execute(step, times=steps or None)
    except psleak.Error:
        return True
    return False


def _rss(step: Callable[[], object], steps: int) -> bool:
    """What a bug report usually does: warm up, then compare RSS before and after a loop."""
    import psutil

    _bare(step, steps // 10)
    before = psutil.Process().memory_info().rss
    _bare(step, steps)
    return psutil.Process().memory_info().rss - before > RSS_THRESHOLD_BYTES


def _bare(step: Callable[[], object], steps: int) -> bool:
    for _ in range(steps):
        step()
    return False


def main(detector: str, path: str, providers: str, steps: str) -> None:
    sys.path[0] = os.path.dirname(path)
    scenario = runpy.run_path(path)
    given = [tuple(entry) if isinstance(entry, list) else entry for entry in json.loads(providers)]
    state = scenario["setup"](types.SimpleNamespace(providers=given))
    detect = {"psleak": _psleak, "rss": _rss, "bare": _bare}[detector]
    print("\nleak" if detect(lambda: scenario["step"](state), int(steps)) else "\nclean", flush=True)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
