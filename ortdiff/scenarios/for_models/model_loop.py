"""Runs a model in one of several shapes of loop, on generated inputs."""

from __future__ import annotations

import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from model_inputs import Inputs, is_packed

CONFIG: dict[str, Any] = {}
THREADS = 4
RUNS_AFTER_A_RELOAD = 4
COMPARED_RUNS = 3


class RejectedInputs(Exception):
    pass


def setup(ctx: Any) -> Any:
    def find(name: str) -> str:
        return getattr(ctx, "files", {}).get(name) or str(Path(__file__).with_name(name))

    state = types.SimpleNamespace(model=find(CONFIG["model"]), providers=ctx.providers)
    state.session = open_session(state)
    recorded = dict(np.load(find(CONFIG["inputs"]))) if CONFIG["inputs"] else {}
    state.inputs = Inputs(state.session, CONFIG, ctx.seed, recorded)
    state.packed = any(map(is_packed, [*state.session.get_inputs(), *state.session.get_outputs()]))
    state.pool = ThreadPoolExecutor(THREADS) if CONFIG["pattern"] == "threads" else None
    state.binding = state.session.io_binding() if CONFIG["pattern"] == "iobinding" else None
    if CONFIG["pattern"] == "sessions":
        state.session = None
    ctx.shape_sets = state.inputs.shape_sets
    return state


def open_session(state: Any) -> Any:
    return ort.InferenceSession(state.model, providers=state.providers)


def step(state: Any) -> None:
    if CONFIG["pattern"] == "sessions":
        run(state, open_session(state), state.inputs.make())
    elif CONFIG["pattern"] == "reload":
        state.session = open_session(state)  # the old one lives until the new one is ready
        state.inputs.rewind()  # or each session's arena would end at another size, which is noise
        for _ in range(RUNS_AFTER_A_RELOAD):
            run(state, state.session, state.inputs.make())
    elif state.pool:
        feeds = [state.inputs.make() for _ in range(THREADS)]
        list(state.pool.map(lambda feed: run(state, state.session, feed), feeds))
    else:
        run(state, state.session, state.inputs.make())


def run(state: Any, session: Any, feed: dict[str, Any]) -> Any:
    try:
        if state.binding:
            return run_bound(session, state.binding, feed)
        if state.packed:  # numpy cannot hold such inputs or outputs
            return session.run_with_ort_values(None, {name: as_ort(value) for name, value in feed.items()})
        return session.run(None, feed)
    except AttributeError:
        raise
    except Exception as error:
        shapes = ", ".join(f"{name} {list(getattr(value, 'shape', ()))}" for name, value in feed.items())
        cure = "set sizes with --dim NAME=N, values with --range INPUT=A..B, or give --inputs FILE.npz"
        raise RejectedInputs(f"{cure}. On {shapes[:120]}, ORT said: {str(error)[-170:]}") from error


def run_bound(session: Any, binding: Any, feed: dict[str, Any]) -> None:
    for name, value in feed.items():
        binding.bind_ortvalue_input(name, as_ort(value))
    for output in session.get_outputs():
        binding.bind_output(output.name)
    session.run_with_iobinding(binding)


def as_ort(value: Any) -> Any:
    return value if isinstance(value, ort.OrtValue) else ort.OrtValue.ortvalue_from_numpy(value)


def teardown(state: Any) -> None:
    if state.pool:
        state.pool.shutdown()


def sample_outputs(state: Any) -> list[Any]:
    """For comparing builds. Empty where numpy cannot hold them."""
    session, state.binding = state.session or open_session(state), None
    return [] if state.packed else [run(state, session, state.inputs.make()) for _ in range(COMPARED_RUNS)]
