"""Whether the run measured what was asked for: real work, on that provider, with that build."""

from collections.abc import Iterator

from ortdiff.results.cell import format_settings
from ortdiff.results.finding import Finding
from ortdiff.results.measurement import Checks, Library
from ortdiff.results.recording import Capability, Recording
from ortdiff.results.verdict import Failure, Verdict
from ortdiff.verdict.wording import UNPROBED, had_no_effect, pace

IDLE = "The command did next to nothing; give a server --load, or mark its iterations with --count."
_LIBRARY_NOTES = {
    Library.UNKNOWN: "which ORT it loaded could not be checked",
    Library.NONE: "no ONNX Runtime library was seen in it",
}
_UNCOLLECTED = {"go": "Go", "dotnet": ".NET"}


def fault_in(main: Recording, checks: Checks, found: Finding) -> Failure | None:
    """A leak stands though a part of the workload died, or none of it worked. A lack of one does not."""
    facts = main.facts
    if found.verdict is not Verdict.LEAK:
        if facts.crashes:
            return Failure(
                Verdict.CRASHED, f"Part of the workload died: {facts.crashes:,} of its processes crashed."
            )
        if facts.thread_error:
            return facts.thread_error
        if facts.served_no_run:
            return Failure(
                Verdict.ERROR,
                "The server loaded ORT but made no Run under load; check what it answers to --load.",
            )
    if found.verdict.rules_out_leak and (error := facts.caught_error):
        failed = f"{facts.failed_runs:,} of {facts.failed_runs + (facts.runs or 0):,} Runs failed"
        left = (
            f"; they left nothing behind, or under {pace(max(1, found.byte_limit), found.axis)}"
            if found.byte_limit
            else ""
        )
        reason = (
            f"{failed if facts.runs else 'The program did no work'}, "
            f"and it caught the errors{left}. {error.reason}"
        )
        return Failure(error.verdict, reason, error.traceback)
    if found.verdict.rules_out_leak and facts.was_idle:
        return Failure(Verdict.INCONCLUSIVE, IDLE)
    return _wrong_subject(main, checks)


def _wrong_subject(main: Recording, checks: Checks) -> Failure | None:
    facts, provider = main.facts, checks.provider
    reason, name = None, checks.library_name or "library"
    if provider and facts.announced_fallback:
        reason = f"The command did not use {provider}: ORT said that it fell back."
    elif provider and checks.unloaded_provider_library:
        reason = f"The command did not use {provider}: it never loaded {checks.unloaded_provider_library}."
    elif provider and facts.sessions == 0 and main.at and main.can(Capability.WATCH_SESSIONS):
        reason = f"The scenario created no session in its own process, so nothing is known to use {provider}."
    elif checks.library is Library.USERS_FOLDER:
        reason = f"The command loaded the {name} of your own folder, and not what --prepare made."
    elif checks.library is Library.OTHER:
        reason = f"The command loaded a {name} that is not this build's; use {{ort_lib}} or {{python}}."
    return Failure(Verdict.UNAVAILABLE, reason) if reason else None


def on_simulation(checks: Checks, was_judged: bool) -> str:
    if was_judged and checks.placement and (steering := checks.placement.steered_by):
        return (
            f"the device is simulated and computes only zeros, so what follows {' and '.join(steering)} "
            "did other work than it would on a GPU"
        )
    return "the device is simulated" + (", and all that it computed was zeros" if was_judged else "")


def caveats_on(main: Recording, checks: Checks, verdict: Verdict) -> Iterator[str]:
    """How the run was measured, as far as that bears on its verdict."""
    facts, provider, leaks = main.facts, checks.provider, verdict is Verdict.LEAK
    if verdict.is_evidence and not main.can(Capability.TRIM):
        yield "seen from outside, " + (
            "where memory that an allocator keeps counts too" if leaks else "so nothing finer is claimed"
        )
    if leaks and facts.runtime and main.can(Capability.TRIM) and not main.can(Capability.COLLECT):
        yield (
            f"no collection can be forced in {_UNCOLLECTED.get(facts.runtime, facts.runtime)}, "
            "so what waits for one counts too"
        )
    if facts.unprobed and main.at:
        yield f"the probe was not used, as {UNPROBED[facts.unprobed]}"
    if facts.ledger and facts.ledger.has_overflowed:
        yield "the ledger overflowed, so only the heap's total was judged"
    if facts.counts_requests:
        yield "an iteration is a request"
    if facts.crashes:
        yield f"{facts.crashes:,} of its processes crashed"
    if error := facts.thread_error:
        yield error.reason[0].lower() + error.reason[1:].removesuffix(".")
    if verdict.rules_out_leak and (runs := facts.runs) is not None:
        counts = (
            f"{runs:,} Run{'s' * (runs != 1)} succeeded and "
            f"{f'{facts.failed_runs:,}' if facts.failed_runs else 'none'} failed"
        )
        yield counts if runs or facts.failed_runs else "it made no Run"
    if facts.missed_python:
        yield "the agent could not get into a Python that had loaded ORT, so only its RSS was read"
    if provider and not main.can(Capability.WATCH_SESSIONS):
        yield f"whether its nodes ran on {provider} cannot be seen from outside"
    elif provider and main.at and not (checks.placement and checks.placement.checked):
        yield "where all its nodes ran could not be checked"
    elif checks.placement and checks.placement.nodes_elsewhere:
        yield f"{checks.placement.nodes_elsewhere} of its nodes did not run on {provider}"
    if note := _LIBRARY_NOTES.get(checks.library):
        yield note
    for setting in checks.ineffective_settings:
        yield f"{format_settings({setting.name: setting.value})} {had_no_effect(setting)}"
