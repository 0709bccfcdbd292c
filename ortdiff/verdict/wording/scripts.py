"""The clauses on a program's phases and its end."""

from collections.abc import Iterator

from ortdiff.model.facts import ScriptFacts
from ortdiff.model.finding import Finding
from ortdiff.model.reasons import InLoop
from ortdiff.units import format_rate, format_size


def word_loop(loop: InLoop, found: Finding) -> str:
    text = f"this is the loop around {loop.place}" if loop.place else f"this is loop {loop.number}"
    if loop.others:
        text += f", of the {'script' if loop.place else 'program'}'s {loop.others + 1} phases"
    if loop.calls_per_turn > 1 and found.byte_rate:
        each = format_rate(found.byte_rate * loop.calls_per_turn)
        text += f", at {each} for each turn of {loop.calls_per_turn} iterations"
    return text


def clauses_on_script(script: ScriptFacts, total_bytes: float | None) -> Iterator[str]:
    if total_bytes:
        yield f"that is {format_size(total_bytes)} by the end of the script"
    if script.session_bytes:
        sizes = [
            format_size(max(0, size or 0))
            for size in (script.session_bytes, script.arena_bytes, script.output_bytes)
        ]
        run = (
            f", and its first run {sizes[1]} in the arena and {sizes[2]} of outputs"
            if script.output_bytes
            else ""
        )
        yield f"its session takes {sizes[0]} for the weights and the graph{run}"
        arena = (
            ", and arena_shrinkage or enable_cpu_mem_arena=false spares the arena"
            if script.arena_bytes
            else ""
        )
        yield f"dropping the session and its outputs gives that back{arena}"
    if script.repeated:
        times = ", ".join(f"{script.name}:{each.line} {each.passes:,} times" for each in script.repeated)
        yield f"the ortdiff that made this result ran {times} over"
    if script.stopped_at:
        rest = ", so what follows that line was not measured" if script.has_more else ""
        cause = "it ended for want of input (--stdin)" if script.lacks_input else "ortdiff stopped the script"
        yield f"{cause} at {script.name}:{script.stopped_at}{rest}"
