"""The clause for each caveat."""

from typing import assert_never

from ortdiff.model import reasons
from ortdiff.model.cell import format_settings
from ortdiff.model.facts import Unprobed
from ortdiff.model.finding import Finding, Worker
from ortdiff.model.measurement import IneffectiveSetting, NoEffect
from ortdiff.model.reasons import Caveat, Note
from ortdiff.model.recording import Role
from ortdiff.model.verdict import Verdict
from ortdiff.units import format_rate
from ortdiff.verdict.wording.figures import (
    ending_and_cure,
    handles_at,
    length_of,
    limit_of,
    losses_found,
    own_lists,
    pace,
    will_fill,
)
from ortdiff.verdict.wording.scripts import clauses_on_script, word_loop

NOTES = {
    Note.CUT_SHORT: "{ending} came first, and a larger cache would look the same",
    Note.ENDED_BEFORE_A_CACHE: "a larger cache would look the same in a run of this length",
    Note.IS_LOST: "nothing points to the new blocks, so they are no cache",
    Note.IS_HELD: "it is held by {held_by}{share}",
    Note.HANDLES_UNRELEASED: "it leaves {handles} unreleased",
    Note.BY_WORKER: "in its processes, for each of their own iterations: {workers}",
    Note.NOT_MALLOCS_DOING: "it goes on with MALLOC_MMAP_THRESHOLD_ set, so it is not what malloc keeps",
    Note.MEASURED_WITH_ARENA_OFF: "measured with the arena off, since its free space hides this growth",
    Note.MEASURED_WITH_EXACT_GPU_ARENA: "measured with arena_extend_strategy=kSameAsRequested",
    Note.IS_SHAPE_CACHE: (
        "it stops with enable_mem_pattern=false, so it is the memory plan that ORT stores for each shape"
    ),
    Note.LEAK_SEEN_FROM_OUTSIDE: "seen from outside, where memory that an allocator keeps counts too",
    Note.LIMIT_SEEN_FROM_OUTSIDE: "seen from outside, so nothing finer is claimed",
    Note.DEVICE_NOT_MEASURED: "this is host memory, and the device's is not measured",
    Note.DEVICE_IN_RSS: "the host's figure may include the device's memory, which cannot be told apart here",
    Note.GPU_UNREADABLE: "GPU memory could not be read",
    Note.WHOLE_DEVICE: (
        "the GPU's figure is the whole device's, which is weaker evidence: NVML gave none for the process"
    ),
    Note.GPU_ARENA_UNCHECKED: "the GPU's arena grew, and may hide a leak",
    Note.PLACEMENT_UNCHECKED: "where all its nodes ran could not be checked",
    Note.LIBRARY_UNCHECKED: "which ORT it loaded could not be checked",
    Note.LIBRARY_NOT_STORED: "its result file does not store which ORT it loaded",
    Note.PYTHON_MISSED: "the agent could not get into a Python that had loaded ORT, so only its RSS was read",
    Note.NO_LIBRARY_SEEN: "no ONNX Runtime library was seen in it",
    Note.EXIT_CHECK_TOO_SHORT: "too few iterations ran for the exit check",
    Note.NOTHING_LOST_AT_EXIT: "LeakSanitizer found nothing lost at exit",
}
_CHECKS = {
    Role.ARENA_OFF: "with the arena off",
    Role.PATTERN_OFF: "with the memory pattern off",
    Role.GPU_ARENA_EXACT: "inside the GPU's arena",
    Role.UNTOUCHED: "for retained memory",
    Role.MMAP_THRESHOLD: "with MALLOC_MMAP_THRESHOLD_ set",
}
_WHY_INAPPLICABLE = {
    Role.PATTERN_OFF: ", where ORT turns it off itself",
    Role.GPU_ARENA_EXACT: ", whose arena always doubles",
}
UNPROBED = {
    Unprobed.TURNED_OFF: "ORTDIFF_NO_PROBE is set",
    Unprobed.PLATFORM: "it needs Linux with glibc, on x86-64 or AArch64",
    Unprobed.NO_COMPILER: "there is no C compiler to build it: install cc, or ziglang beside ortdiff",
    Unprobed.BUILD_FAILED: "it did not compile here",
    Unprobed.NO_RUN_SEEN: "it saw no Run, as when ORT is linked statically",
    Unprobed.FEW_RUNS: "the program went on for long without a Run",
    Unprobed.FAILED_WITH_IT: "the program failed with it",
}
_RUNTIMES = {"go": "Go", "dotnet": ".NET"}
_NO_EFFECT = {
    NoEffect.OVERRIDDEN: "ORT overrode it",
    NoEffect.NO_ARENA: "a session has no arena",
    NoEffect.OTHER_ALLOCATOR: "the process uses {allocator}",
    NoEffect.NOT_GLIBC: "only glibc's malloc reads it",
    NoEffect.NO_SESSION: "no session was created in the measured process",
    NoEffect.NO_AGENT: "it cannot be set from outside",
    NoEffect.CPU_TAKES_NO_OPTIONS: "the CPU provider takes no options",
    NoEffect.UNKNOWN_KEY: "this build does not know the key",
}


def word_caveat(caveat: Caveat, found: Finding) -> str:
    match caveat:
        case Note():
            return NOTES[caveat].format(
                ending=ending_and_cure(found)[0],
                held_by=found.held_by,
                share=f", and the program's containers explain {found.held_share:.0%} of it"
                if found.held_share
                else "",
                handles=" and ".join(handles_at(rate, name) for name, rate in found.handles.items()),
                workers=", ".join(map(_rate_of, found.workers)),
            )
        case Unprobed():
            return f"the probe was not used, as {UNPROBED[caveat]}"
        case reasons.Uncollected(runtime):
            name = _RUNTIMES.get(runtime, runtime)
            return f"no collection can be forced in {name}, so what waits for one counts too"
        case reasons.CheckIncomplete(role, outcome):
            return f"the cross-check {_CHECKS[role]} {_went(outcome)}"
        case reasons.CheckInapplicable(role, provider):
            why = _WHY_INAPPLICABLE.get(role, "")
            return f"the cross-check {_CHECKS[role]} cannot be made on {provider}{why}"
        case reasons.Crashes(count):
            return f"{count:,} of its processes crashed"
        case reasons.ThreadDied(message):
            return message[0].lower() + message[1:].removesuffix(".")
        case reasons.RunsCounted(succeeded, failed):
            failures = f"{failed:,}" if failed else "none"
            counts = f"{succeeded:,} Run{'s' * (succeeded != 1)} succeeded and {failures} failed"
            return counts if succeeded or failed else "it made no Run"
        case reasons.Recycled(count):
            return f"this is over a worker's own life, as at least {count:,} ended and others took over"
        case reasons.InLoop():
            return word_loop(caveat, found)
        case reasons.OfScript(facts, total_bytes):
            return "; ".join(clauses_on_script(facts, total_bytes))
        case reasons.CapsGrowth(container, others) if container.holds_numbers:
            return f"this leaves out {own_lists(container, *others)}"
        case reasons.CapsGrowth(container):
            return f"this leaves out {will_fill(container)}"
        case reasons.OtherSide(other, is_gpu):
            return f"{'GPU' if is_gpu else 'host'} memory {_briefly(other)}"
        case reasons.NodesElsewhere(provider, count):
            return f"{count} of its nodes did not run on {provider}"
        case reasons.PlacementUnseen(provider):
            return f"whether its nodes ran on {provider} cannot be seen from outside"
        case IneffectiveSetting(name, value):
            return f"{format_settings({name: value})} {had_no_effect(caveat)}"
        case reasons.LostEachIteration(few, many, rate):
            return f"{losses_found(few, many)}: {format_rate(rate)} lost an iteration"
        case reasons.LostOnce(few, many):
            harmless = "a one-time loss, harmless since it does not grow and exit frees it"
            return f"{losses_found(few, many)}: {harmless}"
        case reasons.ExitCheckFailed(message):
            return f"the exit check failed: {message.removesuffix('.')}"
        case _:
            assert_never(caveat)


def had_no_effect(setting: IneffectiveSetting) -> str:
    cause = f", as {_NO_EFFECT[setting.cause].format(allocator=setting.allocator)}" if setting.cause else ""
    return f"did not take effect{cause}"


def _rate_of(worker: Worker) -> str:
    return (
        "too few" if worker.bytes_per_iteration is None else format_rate(max(0, worker.bytes_per_iteration))
    )


def _went(check: Finding | None) -> str:
    if check is None:
        return "was skipped for lack of time"
    if isinstance(check.reason, reasons.Message) and check.reason.text:
        return f"failed ({check.reason.text.removesuffix('.')})"
    return f"was undecided when {ending_and_cure(check)[0]} came after {length_of(check)}"


def _briefly(found: Finding) -> str:
    if found.verdict.rules_out_leak:
        return f"grew by under {limit_of(found)}"
    if found.verdict is not Verdict.LEAK:
        return "had not settled"
    return (
        f"leaks {pace(found.byte_rate, found.axis)}" if found.byte_rate else f"holds ever more {found.signal}"
    )
