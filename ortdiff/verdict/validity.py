"""Whether the run measured what was asked for: real work, on that provider, with that build."""

from ortdiff.model.finding import Finding
from ortdiff.model.measurement import Checks, Library
from ortdiff.model.reasons import (
    CaughtErrors,
    NodesElsewhere,
    NoSession,
    Note,
    PlacementUnseen,
    Plain,
    ProviderUnused,
    Reason,
    WrongLibrary,
)
from ortdiff.model.recording import Capability, Recording
from ortdiff.model.verdict import Failure, Verdict

_LIBRARY_NOTES = {
    Library.UNKNOWN: Note.LIBRARY_UNCHECKED,
    Library.NOT_STORED: Note.LIBRARY_NOT_STORED,
    Library.NONE: Note.NO_LIBRARY_SEEN,
}


def with_validity(found: Finding, main: Recording, checks: Checks) -> Finding:
    if found.verdict.rules_out_leak and (error := main.facts.caught_error):
        return found.failed(error, CaughtErrors(error.reason))
    if found.verdict.rules_out_leak and main.facts.was_idle:
        return _discarded(found, Verdict.INCONCLUSIVE, Plain.IDLE)
    if checks.provider:
        found = _with_provider(found, main, checks, checks.provider)
    return _with_library(found, checks) if found.was_judged else found


def _with_provider(found: Finding, main: Recording, checks: Checks, provider: str) -> Finding:
    if main.facts.announced_fallback:
        return _discarded(found, Verdict.UNAVAILABLE, ProviderUnused(provider, None))
    if library := checks.unloaded_provider_library:
        return _discarded(found, Verdict.UNAVAILABLE, ProviderUnused(provider, library))
    if not main.can(Capability.WATCH_SESSIONS):
        return found.with_caveat(PlacementUnseen(provider))
    if not main.at:
        return found
    if main.facts.sessions == 0:
        return _discarded(found, Verdict.UNAVAILABLE, NoSession(provider))
    if not (checks.placement and checks.placement.checked):
        return found.with_caveat(Note.PLACEMENT_UNCHECKED)
    elsewhere = checks.placement.nodes_elsewhere
    return found.with_caveat(NodesElsewhere(provider, elsewhere)) if elsewhere else found


def _with_library(found: Finding, checks: Checks) -> Finding:
    if checks.library in (Library.USERS_FOLDER, Library.OTHER):
        reason = WrongLibrary(checks.library_name or "library", checks.library is Library.USERS_FOLDER)
        return _discarded(found, Verdict.UNAVAILABLE, reason)
    note = _LIBRARY_NOTES.get(checks.library)
    return found.with_caveat(note) if note else found


def _discarded(found: Finding, verdict: Verdict, reason: Reason) -> Finding:
    return found.failed(Failure(verdict, ""), reason)
