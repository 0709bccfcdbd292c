"""Whether the run measured what was asked for: real work, on that provider, with that build."""

from ortdiff.model.facts import Facts
from ortdiff.model.finding import Finding
from ortdiff.model.measurement import Checks, Library
from ortdiff.model.reasons import (
    CaughtErrors,
    Crashes,
    NodesElsewhere,
    NoSession,
    Note,
    PlacementUnseen,
    Plain,
    ProviderUnused,
    Reason,
    RunsCounted,
    ThreadDied,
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
    facts = main.facts
    if found.verdict is not Verdict.LEAK and (invalid := _without_work(found, facts)):
        return invalid
    if found.verdict is Verdict.LEAK:
        found = found.with_caveat(Crashes(facts.crashes)) if facts.crashes else found
        found = found.with_caveat(ThreadDied(facts.thread_error.reason)) if facts.thread_error else found
    if found.verdict.rules_out_leak and facts.runs is not None:
        found = found.with_caveat(RunsCounted(facts.runs, facts.failed_runs))
    found = found.with_caveat(Note.PYTHON_MISSED) if facts.missed_python else found
    if found.verdict.rules_out_leak and main.facts.was_idle:
        return _discarded(found, Verdict.INCONCLUSIVE, Plain.IDLE)
    if checks.provider:
        found = _with_provider(found, main, checks, checks.provider)
    return _with_library(found, checks) if found.was_judged else found


def _without_work(found: Finding, facts: Facts) -> Finding | None:
    """No lack of growth counts where a part of the workload died, or none of it ran."""
    if facts.crashes:
        return _discarded(found, Verdict.CRASHED, Crashes(facts.crashes))
    if facts.thread_error:
        return found.failed(facts.thread_error)
    if facts.served_no_run:
        return _discarded(found, Verdict.ERROR, Plain.NO_RUN_SERVED)
    if (error := facts.caught_error) and found.verdict.rules_out_leak:
        return found.failed(
            error, CaughtErrors(error.reason, facts.runs or 0, facts.failed_runs, found.byte_limit)
        )
    return None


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
