"""The environment variables that a cell inherits on a Dask worker."""

import contextlib
import multiprocessing
import os

import psutil

from ortdiff.system.processes.tuning import is_tuning

_HASH_SEED, _DASKS_HASH_SEED = "PYTHONHASHSEED", "6640"


def variables_to_send() -> dict[str, str]:
    """On the client: those that would steer a local cell steer a remote one too."""
    return {name: value for name, value in os.environ.items() if is_tuning(name) or name == _HASH_SEED}


def own_variables() -> dict[str, str]:
    """On a worker: its variables as its user set them.

    A nanny tunes malloc and the thread pools for Dask's own work, which changes a cell's verdict.
    """
    import dask.config

    variables, nanny = dict(os.environ), multiprocessing.parent_process()
    if nanny is None:
        return variables
    defaults = dask.config.get("distributed.nanny.pre-spawn-environ", {})
    tuned = {name: str(value) for name, value in defaults.items() if is_tuning(name)}
    at_start = _variables_at_start(nanny.pid)
    for name, value in (tuned | {_HASH_SEED: _DASKS_HASH_SEED}).items():
        # A nanny keeps a value that the user has set, which may be the same as its own.
        if variables.get(name) == value:
            del variables[name]
            variables |= {name: at_start[name]} if name in at_start else {}
    return variables


def _variables_at_start(pid: int | None) -> dict[str, str]:
    """Windows gives a process's variables only as they are now, with the nanny's own among them."""
    if os.name != "nt":
        with contextlib.suppress(psutil.Error):
            return psutil.Process(pid).environ()
    return {}
