"""Loads a scenario file and takes its steps."""

from __future__ import annotations

import inspect
import os
import random
import sys
import time
import types
from typing import Any


class Scenario:
    def __init__(self, path: str, providers: list[Any], seed: int, rate_per_s: float | None) -> None:
        import numpy

        random.seed(seed)
        numpy.random.seed(seed)
        self.iterations = 0
        self._module = _load(path)
        # Calling one of these runs none of its body, which would measure as clean.
        if inspect.isgeneratorfunction(self._module.step) or inspect.iscoroutinefunction(self._module.step):
            raise TypeError("step() must be a plain function, without yield or async")
        self._period_s = 1 / rate_per_s if rate_per_s else 0.0
        self._state = self._module.setup(types.SimpleNamespace(providers=providers, seed=seed))
        self._due = time.perf_counter()

    def advance(self, steps: int, seconds: float) -> int:
        """Take up to `steps` steps, at least one, for about `seconds`. Returns the mean step in ns."""
        step, state, clock = self._module.step, self._state, time.perf_counter
        start = clock()
        deadline, paused, taken = start + seconds, 0.0, 0
        while True:
            if self._period_s:
                paused += self._keep_pace()
            step(state)
            taken += 1
            now = clock()
            if taken >= steps or now >= deadline:
                break
        self.iterations += taken
        return round((now - start - paused) / taken * 1e9)

    def _keep_pace(self) -> float:
        now = time.perf_counter()
        if self._due > now:
            time.sleep(self._due - now)
        self._due = max(self._due, now - self._period_s) + self._period_s  # no burst to make up lost time
        return time.perf_counter() - now

    def teardown(self) -> None:
        state, self._state = self._state, None
        if hasattr(self._module, "teardown"):
            self._module.teardown(state)


def _load(path: str) -> Any:
    """Import the file as `import NAME` from its folder would, so that siblings and pickling work."""
    folder, filename = os.path.split(path)
    name = os.path.splitext(filename)[0]
    if name in sys.modules or not name.isidentifier():
        name = "ortdiff_scenario"
    sys.path.insert(0, folder)
    sys.argv[:] = [path]
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = path
    with open(path, "rb") as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    exec(code, module.__dict__)
    return module
