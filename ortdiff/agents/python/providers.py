"""Adjusts the providers of a new session, and hears why ORT refuses one."""

from __future__ import annotations

import contextlib
import io
import os
import re
import sys
from typing import Any, Iterator

from ..protocol import Seen
from .hook import NewSession, as_pairs

CPU, _TENSORRT = "CPUExecutionProvider", "TensorrtExecutionProvider"
_NO_CPU_FALLBACK = "session.disable_cpu_ep_fallback"
_REFUSAL = re.compile(r"EP Error:? (.+?) when using ", re.DOTALL)
_MOST_REFUSAL_CHARS = 300  # from its end, since ORT puts paths and C++ signatures before the cause


def _providers_of(new: NewSession) -> dict[str, dict[str, Any]]:
    providers, options = (
        dict(as_pairs(new.keywords.get("providers", ()))),
        new.keywords.get("provider_options"),
    )
    return dict(zip(providers, options)) if options else providers


def _set_providers(new: NewSession, providers: dict[str, dict[str, Any]]) -> None:
    new.keywords.pop("provider_options", None)
    new.keywords["providers"] = list(providers.items())


def leave_out_forbidden_cpu(new: NewSession) -> None:
    """ORT refuses a session that lists the CPU provider and also forbids falling back to it."""
    try:
        is_forbidden = new.options.get_session_config_entry(_NO_CPU_FALLBACK) == "1"
    except (AttributeError, RuntimeError):  # no options, or no such entry
        return
    providers = _providers_of(new)
    if is_forbidden and providers.pop(CPU, None) is not None and providers:
        _set_providers(new, providers)


def use_engine_cache(new: NewSession, model: int) -> None:
    """Has TensorRT load the engine that an earlier process built, unless the user has set up a cache."""
    folder = os.environ.get("ORTDIFF_ENGINE_CACHE")
    # ORT ignores these variables once the provider has any option.
    if not folder or any(name.startswith("ORT_TENSORRT_") for name in os.environ):
        return
    providers = _providers_of(new)
    if _TENSORRT not in providers or any("engine_cache" in key for key in providers[_TENSORRT]):
        return
    # ORT names an engine by its graph alone, so models that differ only in their weights need a folder each.
    folder = os.path.join(folder, str(model))
    os.makedirs(folder, exist_ok=True)
    cache = {"trt_engine_cache_enable": "True", "trt_engine_cache_path": folder}
    _set_providers(new, {**providers, _TENSORRT: {**providers[_TENSORRT], **cache}})


@contextlib.contextmanager
def noting_refusal(seen: Seen) -> Iterator[None]:
    """ORT's Python layer only prints why a provider failed, as for an unknown option, and tries the next."""
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed):
            yield
    finally:
        if found := _REFUSAL.search(printed.getvalue()):
            seen.provider_error = " ".join(found[1].split())[-_MOST_REFUSAL_CHARS:]
        sys.stdout.write(printed.getvalue())
