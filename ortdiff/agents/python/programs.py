"""The two programs of ortdiff's own: one steps a scenario, and the other runs a script."""

from __future__ import annotations

import builtins
import gc
import inspect
import os
import random
import sys
import types
from _thread import get_ident, start_new_thread
from typing import Any

from . import outputs
from .agent import Agent, start
from .first_runs import FirstRuns
from .leaving import interrupt_endless_wait

_OUTPUTS = os.environ.get("ORTDIFF_OUTPUTS")  # where to save the first ones, to compare builds


def main(kind: str, seed: str, path: str, *arguments: str) -> None:
    """A scenario's arguments are its files."""
    agent = start()
    try:
        import numpy.random  # part of the bare import, since every target is seeded
        import onnxruntime

        gc.collect()
        # Freezing makes collections cheap. After setup(), it would keep cycles that the target drops alive.
        gc.freeze()
        if agent:
            agent.gate.pause()
        random.seed(int(seed))
        numpy.random.seed(int(seed))
        sys.path.insert(0, os.path.dirname(path))
        if kind == "script":
            if _OUTPUTS:
                FirstRuns(onnxruntime.InferenceSession, _OUTPUTS)
            _run_script(path, arguments)
        elif agent:
            _run_scenario(agent, path, int(seed), {os.path.basename(each): each for each in arguments})
    except Exception as error:
        if agent:
            agent.note_failure(error)
        raise


def _execute(path: str, name: str) -> Any:
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(__file__=path, __builtins__=builtins)
    with open(path, "rb") as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    exec(code, vars(module))
    return module


def _undecorated(function: Any = None, *args: Any, **keywords: Any) -> Any:
    return function or _undecorated


def _run_script(path: str, arguments: tuple[str, ...]) -> None:
    """runpy would take the script's module away when it returns, while its threads and atexit need it."""
    sys.argv[:] = [path, *arguments]
    vars(builtins).update(profile=_undecorated)  # as memory_profiler and kernprof do
    _execute(path, "__main__")


def _run_scenario(agent: Agent, path: str, seed: int, files: dict[str, str]) -> None:
    """The file is imported as `import NAME` from its folder would, so that siblings and pickling work."""
    sys.argv[:], name, pid = [path], os.path.splitext(os.path.basename(path))[0], os.getpid()
    module = _execute(path, name if name.isidentifier() and name not in sys.modules else "ortdiff_scenario")
    step, tick = module.step, agent.tick
    # Calling one of these runs none of its body, which would measure as clean.
    if inspect.isgeneratorfunction(step) or inspect.iscoroutinefunction(step):
        raise TypeError("step() must be a plain function, without yield or async")
    context = types.SimpleNamespace(providers=agent.config["providers"], seed=seed, files=files)
    kept = types.SimpleNamespace(state=module.setup(context))  # where a count of containers can find it
    if files:
        agent.seen.shape_sets = getattr(context, "shape_sets", None)
        agent.seen.input_shapes = getattr(context, "input_shapes", [])
    if _OUTPUTS:  # only the scenario of a model target has them
        outputs.save(list(module.sample_outputs(kept.state)), _OUTPUTS)
    try:
        while agent.takes_steps:
            step(kept.state)
            if os.getpid() != pid:  # the step forked, and the copy came back here
                os._exit(0)
            tick()
    finally:
        if os.getpid() == pid:
            start_new_thread(interrupt_endless_wait, (get_ident(), None))
            vars(module).get("teardown", id)(kept.state)
    del kept
    agent.gate.pause()
