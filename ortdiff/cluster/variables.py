"""The environment variables that a cell inherits where Dask is at work."""

import contextlib
import multiprocessing
import os
import sys

import psutil

from ortdiff.system.processes.launch import is_tuning

_HASH_SEED, _DASKS_HASH_SEED = "PYTHONHASHSEED", "6640"


def variables_to_send() -> dict[str, str]:
    """On the client: those that would steer a local cell steer a remote one too."""
    return {name: value for name, value in own_variables().items() if is_tuning(name) or name == _HASH_SEED}


def own_variables() -> dict[str, str]:
    """This process's variables as its user set them.

    A nanny tunes malloc and the thread pools for Dask's own work, which changes a cell's verdict. It does
    so in its worker and in its own process, which under a LocalCluster is the client's.
    """
    variables, nannys = dict(os.environ), _nannys_variables()
    if not nannys or not nannys.keys() <= variables.keys():  # a nanny leaves none of them unset
        return variables
    at_start = _variables_at_start(
        (multiprocessing.parent_process() or multiprocessing.current_process()).pid
    )
    for name, value in nannys.items():
        # A nanny keeps a value that the user has set, which may be the same as its own.
        if variables[name] == value:
            del variables[name]
            variables |= {name: at_start[name]} if name in at_start else {}
    return variables


def _nannys_variables() -> dict[str, str]:
    if "distributed" not in sys.modules:
        return {}
    import dask.config

    defaults = dask.config.get("distributed.nanny.pre-spawn-environ", {})
    tuned = {name: str(value) for name, value in defaults.items() if is_tuning(name) and value is not None}
    return tuned | {_HASH_SEED: _DASKS_HASH_SEED}


def _variables_at_start(pid: int | None) -> dict[str, str]:
    """Windows gives a process's variables only as they are now, with the nanny's own among them."""
    if os.name != "nt":
        with contextlib.suppress(psutil.Error):
            return psutil.Process(pid).environ()
    return {}
