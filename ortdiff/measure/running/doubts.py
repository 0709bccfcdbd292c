"""Where the samples of a running process show something, and yet do not answer whether it leaks."""

from ortdiff.measure.running.loaded import Loaded
from ortdiff.measure.running.tree import RunningTree
from ortdiff.results.finding import Finding, Memory
from ortdiff.results.recording import Recording
from ortdiff.results.signals import Signal
from ortdiff.results.verdict import Failure, Verdict
from ortdiff.targets.limits import DEFAULT_TIMEOUT_S
from ortdiff.verdict.finding import ENDED_TOO_SOON
from ortdiff.verdict.rise import HORIZON_SHARE
from ortdiff.verdict.validity import IDLE
from ortdiff.verdict.wording import length_of, pace

_WARM_UP_S = HORIZON_SHARE * DEFAULT_TIMEOUT_S  # as long as a command that ortdiff starts must run
_HEAPS = {"java": "the JVM's", "javascript": "V8's", "dotnet": ".NET's", "go": "Go's"}


def doubt_about(found: Finding, main: Recording, tree: RunningTree, loaded: Loaded) -> Failure | None:
    """`found` is the verdict on `main` alone."""
    cause = _cause(found, main, tree, loaded)
    return Failure(Verdict.INCONCLUSIVE, cause) if cause else None


def _cause(found: Finding, main: Recording, tree: RunningTree, loaded: Loaded) -> str | None:
    length, leaks = length_of(found), found.verdict is Verdict.LEAK
    growth = f"Resident memory grew by {pace(found.byte_rate, found.axis)} over {length}"
    is_brief = main.length < _WARM_UP_S
    if is_brief or found.reason.startswith(ENDED_TOO_SOON):
        if tree.has_ended:
            return f"The process ended with {length} of unbroken samples, too few to judge."
        if tree.workers_ended:
            return f"The longest stretch in which no worker ended, {length}, is too short to judge."
    if found.reason == IDLE:
        return f"Nothing grew in {length}, but the process was doing next to nothing; watch it under load."
    if leaks and found.signal == Signal.RSS and found.memory is Memory.RESIDENT and loaded.runtime:
        return f"{growth}, but from outside, {_HEAPS[loaded.runtime]} heap filling up looks the same."
    if found.verdict.rules_out_leak and is_brief:
        return f"Nothing grew steadily in {length}, which is too short to rule out a leak; watch for longer."
    if leaks and is_brief and any(tree.age_s(pid) < _WARM_UP_S for pid in tree.pids):
        return f"It grew for {length}, but it has only just started, and may be warming up; watch for longer."
    return None
