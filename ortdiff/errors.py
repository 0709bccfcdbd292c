"""The failures that end a whole command. What goes wrong in one cell is a verdict instead."""

import difflib
from collections.abc import Iterable


class OrtdiffError(Exception):
    """Something outside the user's input kept ortdiff from answering."""


class InputError(OrtdiffError):
    """The user's input is wrong. The message is one line that names the place."""


def unknown(place: str, kind: str, given: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among the choices, suggesting the nearest."""
    names = sorted(choices)
    nearest = difflib.get_close_matches(given.lower(), names, n=1, cutoff=0.4)
    hint = f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(names)}"
    return InputError(f"{place}: unknown {kind} {given!r}; {hint}")
