"""Loads a plugin provider, and lets a scenario ask for it by name as for any other."""

from __future__ import annotations

import functools
import importlib
from typing import Any


def register(ort: Any, name: str, module: str) -> None:
    """Older releases ignore a plugin's name among `providers`; all of them take its device in the options."""
    ort.register_execution_provider_library(name, importlib.import_module(module).get_library_path())
    devices = [device for device in ort.get_ep_devices() if device.ep_name == name]
    if not devices:
        raise LookupError(f"it offers no device for {name}")
    create = ort.InferenceSession.__init__

    @functools.wraps(create)
    def __init__(
        session: Any,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Any = None,
        *args: Any,
        **kw: Any,
    ) -> None:
        asked = dict((entry, {}) if isinstance(entry, str) else entry for entry in providers or ())
        if name in asked:
            sess_options, providers = sess_options or ort.SessionOptions(), None
            if not sess_options.has_providers():
                sess_options.add_provider_for_devices(devices[:1], asked[name])
        create(session, path_or_bytes, sess_options, providers, *args, **kw)

    ort.InferenceSession.__init__ = __init__
