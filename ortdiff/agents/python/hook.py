"""The one hook around the creation of sessions. Whatever must see or change a session is a wrapper in it."""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable

from ..protocol import Providers


class NewSession:
    """The arguments of one call of `InferenceSession(...)`, which a wrapper may change."""

    __slots__ = ("keywords", "model", "options", "session")

    def __init__(self, session: Any, model: Any, options: Any, keywords: dict[str, Any]) -> None:
        self.session, self.model, self.options = session, model, options
        self.keywords = keywords  # all the others, `providers` and `provider_options` among them


# A wrapper must call its second argument, which goes on to create the session.
Wrapper = Callable[[NewSession, Callable[[], None]], None]


class SessionHook:
    def __init__(self, ort: Any, on_new_providers: Callable[[Any], None]) -> None:
        """Patches the class in place, so that every way of importing or subclassing it is covered."""
        self.forced_providers: Providers | None = None  # to use in place of those that the target asks for
        self._wrappers: list[Wrapper] = []
        session_class = ort.InferenceSession
        self._create, set_providers = session_class.__init__, session_class.set_providers

        @functools.wraps(self._create)
        def __init__(
            session: Any,
            path_or_bytes: Any,
            sess_options: Any = None,
            providers: Any = None,
            provider_options: Any = None,
            **keywords: Any,
        ) -> None:
            keywords.update(_provider_arguments(providers, provider_options, self.forced_providers))
            self._run(NewSession(session, path_or_bytes, sess_options, keywords), len(self._wrappers))

        @functools.wraps(set_providers)
        def checked(session: Any, providers: Any = None, provider_options: Any = None) -> None:
            # ORT itself calls this to fall back to the CPU when a run fails, and that must stay visible.
            by_ort = sys._getframe(1).f_globals.get("__name__", "").startswith("onnxruntime")
            forced = None if by_ort else self.forced_providers
            set_providers(session, **_provider_arguments(providers, provider_options, forced))
            on_new_providers(session)

        session_class.__init__, session_class.set_providers = __init__, checked

    def add(self, wrapper: Wrapper) -> None:
        """It goes around those that were added before."""
        self._wrappers.append(wrapper)

    def _run(self, new: NewSession, wrappers_left: int) -> None:
        if wrappers_left:
            self._wrappers[wrappers_left - 1](new, lambda: self._run(new, wrappers_left - 1))
        else:
            self._create(new.session, new.model, new.options, **new.keywords)


def _provider_arguments(asked: Any, options: Any, forced: Providers | None) -> dict[str, Any]:
    """A target that asks for a forced provider itself keeps the options that the column does not set."""
    if forced is None:
        given = {"providers": asked, "provider_options": options}
        return {name: value for name, value in given.items() if value is not None}
    entries = as_pairs(asked or ())
    own = dict(zip([name for name, _ in entries], options)) if options else dict(entries)
    return {"providers": [(name, {**own.get(name, {}), **given}) for name, given in as_pairs(forced)]}


def as_pairs(providers: Any) -> list[tuple[str, dict[str, Any]]]:
    return [(entry, {}) if isinstance(entry, str) else entry for entry in providers]
