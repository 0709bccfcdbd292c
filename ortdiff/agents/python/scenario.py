"""Loads a scenario file and takes its steps."""

from __future__ import annotations

import inspect
import os
import sys
import time
import types
from typing import Any, Callable

from .pace import Pace


class Scenario:
    def __init__(self, path: str, context: Any, pace: Pace, after_step: Callable[[], None] | None) -> None:
        self.iterations = 0
        self._is_torn_down = False
        self._module, self._pace, self._after_step = _load(path), pace, after_step
        # Calling one of these runs none of its body, which would measure as clean.
        if inspect.isgeneratorfunction(self._module.step) or inspect.iscoroutinefunction(self._module.step):
            raise TypeError("step() must be a plain function, without yield or async")
        self._state = self._module.setup(context)

    def advance(self, steps: int, seconds: float) -> int:
        """Take up to `steps` steps, at least one, for about `seconds`. Returns the mean step in ns."""
        step, state, clock = self._module.step, self._state, time.perf_counter
        pace, after_step = self._pace if self._pace.period_s else None, self._after_step
        start, rested = clock(), self._pace.rested_s
        deadline, taken = start + seconds, 0
        while True:
            if pace:
                pace.wait()
            step(state)
            if after_step:
                after_step()
            taken += 1
            now = clock()
            if taken >= steps or now >= deadline:
                break
        self.iterations += taken
        return round((now - start - (self._pace.rested_s - rested)) / taken * 1e9)

    def sample_outputs(self) -> list[Any]:
        """Only the scenario of a model target has them."""
        return list(self._module.sample_outputs(self._state))

    def teardown(self) -> None:
        """Only the first call does anything."""
        state, self._state = self._state, None
        if teardown := vars(self._module).get("teardown") if not self._is_torn_down else None:
            self._is_torn_down = True
            teardown(state)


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
