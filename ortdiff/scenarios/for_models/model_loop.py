"""Runs a model in one of several shapes of loop, on generated or recorded inputs."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable, Iterable

import numpy as np
import onnxruntime as ort
from model_fitting import advice_on, fit_sizes
from model_inputs import Inputs, is_packed

CONFIG: dict[str, Any] = {}
THREADS = 4
RUNS_AFTER_A_RELOAD = 4
COMPARED_RUNS = 3
_NOT_THE_INPUTS_FAULT = re.compile(
    r"NOT_IMPLEMENTED|bad_alloc|Failed to allocate|out of memory|_ALLOC_FAILED"
)


class RejectedInputs(Exception):
    """Its message is for the user."""


class FailedRun(Exception):
    """Its cause is ORT's error."""

    def __init__(self, feed: dict[str, Any]) -> None:
        self.feed = feed


def setup(ctx: Any) -> Any:
    def find(name: str) -> str:
        return getattr(ctx, "files", {}).get(name) or str(Path(__file__).with_name(name))

    model = utf8_path(find(CONFIG["model"]), getattr(ctx, "files", {}).values())
    state = types.SimpleNamespace(model=model, providers=ctx.providers)
    state.session = open_session(state)
    arrays = dict(np.load(find(CONFIG["inputs"]))) if CONFIG["inputs"] else {}
    recorded = [{name: arrays[key] for name, key in keys.items()} for keys in CONFIG["keys"]]
    state.inputs = Inputs(state.session, CONFIG, ctx.seed, recorded)
    state.packed = any(map(is_packed, [*state.session.get_inputs(), *state.session.get_outputs()]))
    state.pool = ThreadPoolExecutor(THREADS) if CONFIG["pattern"] == "threads" else None
    state.binding = state.session.io_binding() if CONFIG["pattern"] == "iobinding" else None
    if CONFIG["pattern"] == "sessions":
        state.session = None
    ctx.shape_sets = state.inputs.shape_sets
    ctx.input_shapes = state.input_shapes = state.inputs.describe()  # kept up to date, in place
    state.has_run = False
    return state


def utf8_path(model: str, files: Iterable[str]) -> str:
    """ORT takes no other. Such a model is opened through a link, with links to its external data."""
    raw, folder = os.fsencode(model), Path(model).parent
    if raw.decode(errors="replace") == model:
        return model
    links = Path(__file__).with_name(hashlib.sha256(raw).hexdigest()[:16])
    links.mkdir(exist_ok=True)
    name = os.path.basename(raw).decode(errors="replace")
    beside = {Path(file).relative_to(folder).parts[0] for file in files if folder in Path(file).parents}
    for link, file in {**{each: folder / each for each in beside}, name: Path(model)}.items():
        with contextlib.suppress(FileExistsError):
            (links / link).symlink_to(file)
    return str(links / name)


def open_session(state: Any) -> Any:
    return ort.InferenceSession(state.model, providers=state.providers)


def step(state: Any) -> None:
    with_fitting(state, follow_pattern)


def with_fitting(state: Any, work: Callable[[Any], Any]) -> Any:
    """Sizes may change only before the first run that works, or the memory of two workloads would mix."""
    try:
        return work(state)
    except FailedRun as failed:
        error, feed = failed.__cause__, failed.feed
    assert error
    if _NOT_THE_INPUTS_FAULT.search(f"{error!r}"):
        raise error
    state.session = state.binding = None
    trial = trial_in(state, open_session(state))
    said = trial(feed) or str(error)
    fitted = None if state.has_run else fit_sizes(state.inputs, trial, said)
    if fitted is None:
        raise RejectedInputs(advice_on(state.inputs, feed, trial, said)) from error
    state.inputs = fitted
    del trial, error, feed  # the trials have grown their session's arena, so it is not the one to measure
    state.session = None if CONFIG["pattern"] == "sessions" else open_session(state)
    state.binding = state.session.io_binding() if CONFIG["pattern"] == "iobinding" else None
    state.input_shapes[:] = state.inputs.describe()
    state.has_run = True
    return with_fitting(state, work)


def trial_in(state: Any, session: Any) -> Callable[[dict[str, Any]], str | None]:
    quiet = ort.RunOptions()
    quiet.log_severity_level = 4

    def trial(feed: dict[str, Any]) -> str | None:
        try:
            run_unbound(state, session, feed, quiet)
        except Exception as error:
            return str(error)
        return None

    return trial


def follow_pattern(state: Any) -> None:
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
        outputs = (
            run_bound(session, state.binding, feed) if state.binding else run_unbound(state, session, feed)
        )
    except AttributeError:
        raise
    except Exception as error:
        raise FailedRun(feed) from error
    state.has_run = True
    return outputs


def run_unbound(state: Any, session: Any, feed: dict[str, Any], options: Any = None) -> Any:
    if state.packed:  # numpy cannot hold such inputs or outputs
        return session.run_with_ort_values(None, {name: as_ort(v) for name, v in feed.items()}, options)
    return session.run(None, feed, options)


def run_bound(session: Any, binding: Any, feed: dict[str, Any]) -> Any:
    for name, value in feed.items():
        binding.bind_ortvalue_input(name, as_ort(value))
    for output in session.get_outputs():
        binding.bind_output(output.name)
    return session.run_with_iobinding(binding)


def as_ort(value: Any) -> Any:
    return value if isinstance(value, ort.OrtValue) else ort.OrtValue.ortvalue_from_numpy(value)


def teardown(state: Any) -> None:
    if state.pool:
        state.pool.shutdown()


def sample_outputs(state: Any) -> list[Any]:
    """For comparing builds. Empty where numpy cannot hold them."""
    return [] if state.packed else list(with_fitting(state, first_outputs))


def first_outputs(state: Any) -> list[Any]:
    session, state.binding = state.session or open_session(state), None
    return [run(state, session, state.inputs.make()) for _ in range(COMPARED_RUNS)]
