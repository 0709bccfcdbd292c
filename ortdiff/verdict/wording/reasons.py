"""The sentence for each reason."""

import math
from collections.abc import Callable
from typing import assert_never

from msgspec.structs import replace

from ortdiff.model import reasons
from ortdiff.model.finding import ALL_HELD, Finding, Memory
from ortdiff.model.reasons import Note, Plain
from ortdiff.model.recording import Axis
from ortdiff.model.signals import Unit
from ortdiff.units import GIB, format_duration, format_rate, format_size
from ortdiff.verdict.wording.caveats import NOTES, word_caveat
from ortdiff.verdict.wording.figures import (
    ending_and_cure,
    length_of,
    own_lists,
    pace,
    per_unit,
    rounded_up,
    under_limit,
    will_fill,
)

_TYPICAL_RUNS_PER_S = 30  # a camera's frame rate, or a modest server's

_LONGER_LOOP = "give it more input, or put its work in a loop of 100 turns or more."
_MEMORY = {
    Memory.HEAP: "The heap",
    Memory.PYTHON_OBJECTS: "Python objects",
    Memory.NATIVE: "Native memory",
    Memory.JAVASCRIPT_HEAP: "The JavaScript heap",
    Memory.JAVA_HEAP: "The Java heap",
    Memory.ARENA: "Memory in ORT's arena",
    Memory.MAPPINGS: "Mappings outside the heap",
    Memory.CHILD_PROCESSES: "Child processes",
    Memory.RESIDENT: "Resident memory",
    Memory.GPU: "GPU memory",
}
_TEMPLATES = {
    Plain.TOO_SHORT: "Only {length} ran before {ending}, too few to judge; {cure}.",
    Plain.SCRIPT_ENDED_EARLY: "The program ended after {length}, too soon to judge; " + _LONGER_LOOP,
    Plain.COMMAND_ENDED_EARLY: (
        "The command ended too soon to judge, after {length}; make it run longer, as with {{iterations}}."
    ),
    Plain.SUDDEN_LIMIT: "Nothing grew steadily in {length}, but then {ending} was reached; {cure}.",
    Plain.READINGS_STOPPED: "{subject} could not be read to the end of {length}.",
    Plain.SHAPES_GOT_RARER: (
        "Memory was still growing after {length}, as new input shapes got rarer; "
        f"{NOTES[Note.IS_SHAPE_CACHE]}; {{cure}} to see whether they run out."
    ),
    Plain.GPU_GREW_AT_REST: (
        "The GPU's memory grew even while the scenario rested, and NVML gave no figure for its process; "
        "stop the other programs on that GPU."
    ),
    Plain.GPU_UNOWNED_GREW: (
        "GPU memory that NVML gives to no process grew with the scenario, as managed memory does; "
        "look for it with the CUDA profiler."
    ),
    Plain.GPU_ARENA_MAY_HIDE: (
        "With an arena that grows only by what is asked, GPU memory grew in a shorter run; {cure}."
    ),
    Plain.LOSES_BLOCKS: "Ever more blocks were lost over {length}, but at no steady rate; {cure}.",
    Plain.FALLING: (
        "The heap fell steadily over {length}, as when queued work drains, which could hide a leak; {cure}."
    ),
    Plain.NO_RUN_SERVED: "The server loaded ORT but made no Run under load; check what it answers to --load.",
    Plain.SHORT_LIVES: "Its workers were replaced too soon to be judged; let each serve 100 requests.",
    Plain.IDLE: "The command did next to nothing; give a server --load, or mark its iterations with --count.",
}
# In place of those above, where not one sample was taken.
_WITHOUT_SAMPLES = {
    Plain.SCRIPT_ENDED_EARLY: "The program ended without a Run.",
    Plain.COMMAND_ENDED_EARLY: (
        "The command ended too soon to judge, before any sample, or line for --count; "
        "make it run longer, as with {{iterations}}."
    ),
}


def word_reason(found: Finding, describe: Callable[[Finding], str]) -> str:
    """`describe` words another finding, for a reason that quotes one."""
    ending, cure = ending_and_cure(found)
    match reason := found.reason:
        case reasons.Message(text):
            return text
        case Plain.NO_GROWTH:
            return _no_growth(found)
        case Plain():
            template = (
                _TEMPLATES[reason] if found.length else _WITHOUT_SAMPLES.get(reason, _TEMPLATES[reason])
            )
            return template.format(subject=_subject(found), length=length_of(found), ending=ending, cure=cure)
        case reasons.Grows(runs_per_s):
            return f"{_growth(found)}{_time_to_a_gib(found, runs_per_s or _TYPICAL_RUNS_PER_S)}."
        case reasons.LevelledOff(meter, rise_bytes, limit, length):
            bound = under_limit(replace(found, byte_limit=limit, length=length))
            return f"{meter.title} rose by {format_size(rise_bytes)}, then levelled off: {bound}."
        case reasons.Retained(size_bytes, by_collection):
            remedy = "a garbage collection" if by_collection else "malloc_trim"
            held = f"RSS rose {format_size(size_bytes)} beyond live memory, and {remedy} gives it back"
            return f"{held}; live memory grew by {under_limit(found)}."
        case reasons.KeptByMalloc(rate):
            kept = f"RSS grew by {pace(rate, found.axis)}, but that is freed memory which malloc keeps"
            return f"{kept}: with MALLOC_MMAP_THRESHOLD_=131072 it grew by {under_limit(found)}."
        case reasons.Creeping(rate):
            speed = f" at {pace(rate, found.axis)}" if _is_in_bytes(found) else ""
            return _undecided(found, f"was rising steadily{speed}, but by too little in all to call a leak,")
        case reasons.Unsettled(rise):
            size = format_size(rise) if _is_in_bytes(found) else f"{rise:,.0f}"
            seen = f"moved by {size} in the second half of the run, and had neither levelled off nor settled"
            return _undecided(found, f"{seen} to a steady rate")
        case reasons.Noisy(rate):
            size = f" of {rounded_up(rate)} {per_unit(found.axis)}" if _is_in_bytes(found) else ""
            return _undecided(found, f"varied enough to hide a leak{size}")
        case reasons.ShapeCacheEnds(each, shapes):
            return (
                f"The heap grew by {format_rate(each)} for each new input shape, which ORT stores a memory "
                f"plan for: that would end with the {shapes:,} shapes, "
                f"at about {format_size(each * shapes)}; "
                f"with enable_mem_pattern=false, growth was {under_limit(found)}."
            )
        case reasons.MaybeShapeCache(check):
            return (
                "Most of the growth may be the memory plans of a finite set of shapes. "
                f"With enable_mem_pattern=false: {describe(check)}"
            )
        case reasons.ArenaMayHide(rate):
            return (
                f"With the arena off, memory grew by {pace(rate, found.axis)} in a shorter run, "
                f"which the arena may be hiding; {cure}."
            )
        case reasons.GpuUnreadable(fault):
            cause = f" ({fault})" if fault else ""
            return f"GPU memory could not be read{cause}; pass --host-only to judge the host's alone."
        case reasons.CheckIncomplete():
            return f"No leak showed, but an arena could hide one, and {word_caveat(reason, found)}; {cure}."
        case reasons.CheckInapplicable():
            doubt = f"No leak showed, but an arena grew and could hide one, and {word_caveat(reason, found)}"
            return f"{doubt}; try --providers cuda, or --host-only."
        case reasons.UnderThreshold(rate):
            growth = f"{_subject(found)} grew by {pace(rate, found.axis)}"
            return f"{growth}, which --threshold allows: {under_limit(found)}."
        case reasons.CapsGrowth(container, others) if container.holds_numbers:
            return f"Only {own_lists(container, *others)} grew; other growth was {under_limit(found)}."
        case reasons.Crashes():
            return f"Part of the workload died: {word_caveat(reason, found)}."
        case reasons.CapsGrowth(container):
            return f"The heap grew with {will_fill(container)}; other growth was {under_limit(found)}."
        case reasons.Unweighed(container):
            name, entries = container.name or "a container", container.entries
            cache = f"{name} was filling, to {entries:,} of {container.cap:,}"
            return f"Memory grew while {cache} entries, whose native memory cannot be weighed; {cure}."
        case reasons.EndedEarly(meter, since, change):
            moved = (
                f"{'rose' if change > 0 else 'fell'} by {format_size(abs(change))}" if change else "was flat"
            )
            seen = f"{meter.title} {moved} from iteration {since:,.0f} to the program's end"
            return f"{seen} after {length_of(found)}, too soon to judge; {_LONGER_LOOP}"
        case reasons.LacksInput(place):
            return (
                f"The script ended at {place}, where it asked for input; give its answers with --stdin FILE."
            )
        case reasons.CaughtErrors(message, succeeded, failed, limit):
            lead = (
                f"{failed:,} of {failed + succeeded:,} Runs failed"
                if succeeded
                else "The program did no work"
            )
            left = f"; they left nothing behind, or under {pace(limit, found.axis)}" if limit else ""
            return f"{lead}, and it caught the errors{left}. {message}"
        case reasons.NoSession(provider):
            return (
                f"The scenario created no session in its own process, so nothing is known to use {provider}."
            )
        case reasons.ProviderUnused(provider, library):
            sign = f"it never loaded {library}" if library else "ORT said that it fell back"
            return f"The command did not use {provider}: {sign}."
        case reasons.WrongLibrary(name, is_in_users_folder):
            if is_in_users_folder:
                return f"The command loaded the {name} of your own folder, and not what --prepare made."
            return f"The command loaded a {name} that is not this build's; use {{ort_lib}} or {{python}}."
        case reasons.LostEachIteration():
            return f"{word_caveat(reason, found)}."
        case reasons.RepeatDisagrees(first, repeat):
            runs = " and then ".join(f"{each.verdict} over {length_of(each)}" for each in (first, repeat))
            return f"Two fresh processes disagreed, {runs}; raise --iterations or --timeout."
        case reasons.ResultsDisagree(earlier, later):
            return f"Two results disagree, {earlier} and {later}; report them one at a time."
        case _:
            assert_never(reason)


def _subject(found: Finding) -> str:
    return found.meter.title if found.meter else "Memory"


def _is_in_bytes(found: Finding) -> bool:
    return found.meter is None or found.meter.unit is Unit.BYTES


def _no_growth(found: Finding) -> str:
    if found.byte_limit is None:  # only counts were measured
        return f"No growth over {length_of(found)}."
    is_coarser = (found.rss_byte_limit or 0) > 2 * found.byte_limit
    outside = f" (under {rounded_up(found.rss_byte_limit)} outside the heap)" if is_coarser else ""
    return f"No growth: {under_limit(found)}{outside}."


def _growth(found: Finding) -> str:
    rate, axis, until = found.byte_rate, found.axis, f"to the end of {length_of(found)}"
    if count := found.count_rate:
        speed = f"{count:.3g} {per_unit(axis)}" if count >= 0.5 else f"one in every {1 / count:,.0f} {axis}s"
        memory = f", and memory by {pace(rate, axis)}" if rate else ""
        return f"{_subject(found)} grew by {speed} {until}{memory}"
    rate = rate or 1
    margin = max(1, math.ceil(100 * (max(found.interval or [rate]) - rate) / rate))
    subject = _MEMORY[found.memory] if found.memory else _subject(found)
    if found.held_by and (found.held_share or 0) >= ALL_HELD:
        subject = f"Nothing grew but what the program itself keeps: {subject.replace('The ', 'the ')}"
    return f"{subject} grew by {pace(rate, axis)} (+/-{margin}%) {until}"


def _time_to_a_gib(found: Finding, runs_per_s: float) -> str:
    if not found.byte_rate:
        return ""
    length = GIB / found.byte_rate
    if found.axis is Axis.ITERATION:
        return f": at {runs_per_s:g} runs a second, 1 GiB in {format_duration(length / runs_per_s)}"
    return f": 1 GiB in {format_duration(length) if found.axis is Axis.SECOND else f'{length:,.0f} rounds'}"


def _undecided(found: Finding, behaviour: str) -> str:
    ending, cure = ending_and_cure(found)
    cure += ", or a --threshold" if _is_in_bytes(found) else ""
    return f"{_subject(found)} {behaviour} when {ending} came after {length_of(found)}; {cure}."
