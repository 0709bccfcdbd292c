"""Loads a plugin provider, and lets a scenario ask for it by name as for any other."""

from __future__ import annotations

import importlib
from typing import Any, Callable

from ..protocol import Seen
from .hook import NewSession, Wrapper, as_pairs
from .providers import CPU


def wrapper_for(ort: Any, name: str, module: str, seen: Seen) -> Wrapper:
    """Older releases ignore a plugin's name among `providers`; all of them take its device in the options.

    An option that is named as an entry of the devices' metadata, such as ov_device, chooses among them.
    """
    try:
        path = importlib.import_module(module).get_library_path()
        register = ort.register_execution_provider_library
        register(name, path)
    except Exception as error:
        seen.plugin_error = f"{type(error).__name__}: {error}"
        return lambda new, create: create()
    # The program may register it too.
    ort.register_execution_provider_library = lambda own, file: None if file == path else register(own, file)
    devices = [
        (device, dict(device.ep_metadata)) for device in ort.get_ep_devices() if device.ep_name == name
    ]
    if not devices:
        vendors = sorted({each.device.vendor for each in ort.get_ep_devices()} - {""})
        hardware = f", whose hardware is from {' and '.join(vendors)}" if vendors else ""
        seen.plugin_error = f"it offers no device for {name} on this machine{hardware}"
    metadata_keys = {key for _, metadata in devices for key in metadata}

    def add_to(new: NewSession, given: dict[str, Any]) -> None:
        wanted = {key: str(value).upper() for key, value in given.items() if key in metadata_keys}
        for device, metadata in devices:
            if all(metadata.get(key, "").upper() == value for key, value in wanted.items()):
                options = {key: value for key, value in given.items() if key not in wanted}
                new.options.add_provider_for_devices([device], options)
                return
        seen.provider_error = f"it has no device with {', '.join(map('='.join, wanted.items()))}"
        new.keywords["providers"] = [CPU]  # as ORT itself falls back, which is then reported

    def around_session(new: NewSession, create: Callable[[], None]) -> None:
        asked = dict(as_pairs(new.keywords.get("providers", ())))
        if name in asked:
            del new.keywords["providers"]
            new.options = new.options or ort.SessionOptions()
            if not new.options.has_providers():
                add_to(new, asked[name])
        create()

    return around_session
