"""Loads a plugin provider, and lets a scenario ask for it by name as for any other."""

from __future__ import annotations

import importlib
from typing import Any, Callable

from .hook import NewSession, Wrapper, as_pairs


def register(ort: Any, name: str, module: str) -> Wrapper:
    """Older releases ignore a plugin's name among `providers`; all of them take its device in the options."""
    ort.register_execution_provider_library(name, importlib.import_module(module).get_library_path())
    devices = [device for device in ort.get_ep_devices() if device.ep_name == name]
    if not devices:
        raise LookupError(f"it offers no device for {name}")

    def around_session(new: NewSession, create: Callable[[], None]) -> None:
        asked = dict(as_pairs(new.keywords.get("providers", ())))
        if name in asked:
            del new.keywords["providers"]
            new.options = new.options or ort.SessionOptions()
            if not new.options.has_providers():
                new.options.add_provider_for_devices(devices[:1], asked[name])
        create()

    return around_session
