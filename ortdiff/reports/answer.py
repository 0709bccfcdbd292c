"""The three lines that open every report: the answer, its cause, and what to do next."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ortdiff.compare.budgets import BudgetStatus, budget_uses
from ortdiff.compare.gaps import gap_between
from ortdiff.compare.gate import shortfalls
from ortdiff.compare.transitions import FOOTPRINT_BYTES, columns_of, compare
from ortdiff.reports import explanation, text, watched
from ortdiff.reports.next_commands import bisect_command, build_of, command_for
from ortdiff.reports.text import describe_budget_use
from ortdiff.results.advice import Owner
from ortdiff.results.cell import Cell
from ortdiff.results.finding import Kind
from ortdiff.results.ledger import PLANS
from ortdiff.results.measurement import Library
from ortdiff.results.recording import Role
from ortdiff.results.result import Change, Conclusion, Result, Transition
from ortdiff.results.signals import Signal
from ortdiff.results.verdict import Verdict
from ortdiff.units import format_size
from ortdiff.verdict.finding import is_paging
from ortdiff.verdict.footprint import settled_level
from ortdiff.verdict.ledger import INTERPRETER
from ortdiff.verdict.wording import leak_size, under_limit

# What a reader came for, first. A build that cannot run is news only if nothing else ran.
_ORDER = (
    Verdict.LEAK, Verdict.CRASHED, Verdict.ERROR, Verdict.TIMEOUT, Verdict.INCONCLUSIVE, Verdict.RETAINED,
    Verdict.BOUNDED, Verdict.CLEAN, Verdict.UNSUPPORTED, Verdict.UNAVAILABLE,
)  # fmt: skip
_OWNERS = {
    Owner.USER: "your program",
    Owner.PACKAGE: "{cell.owner_package}",
    Owner.ONNXRUNTIME: "ONNX Runtime",
    Owner.PROVIDER: "ONNX Runtime's {cell.provider} provider",
    Owner.BINDING: "ONNX Runtime's binding",
}
_CONCLUSIONS = {
    Conclusion.CONFIRMED: "Confirmed: {fixed} fixes the leak of {broken}.",
    Conclusion.PARTIAL: "Partly fixed: {fixed} leaks less than {broken}, but still leaks.",
    Conclusion.REFUTED: "Refuted: {fixed} still has the leak of {broken}.",
    Conclusion.NOT_REPRODUCED: "Not reproduced: {broken} showed no leak, so there is no fix to check.",
    Conclusion.INCONCLUSIVE: "Inconclusive: it is not known whether {fixed} fixes a leak of {broken}.",
}
_SLIGHT_BYTES = 32  # an iteration: less than one block
_CURE = re.compile(
    r"[;.] ((?:try|raise|give|make|let|check|mark|install|pass|use|it hangs)\b.*)", re.IGNORECASE
)
_SIZES = re.compile(r"; its (session takes [^;]*)")  # of a script that is too short to judge
_LAST_WORDS = re.compile(r"^.*(?:what\(\):|Fatal |Assertion|panicked|Exception|Error).*$", re.MULTILINE)


class Answer(NamedTuple):
    answer: str
    cause: str
    next_step: str

    @property
    def lines(self) -> list[str]:
        return [
            text.one_line(each) for each in (self.answer, f"Cause: {self.cause}", f"Next: {self.next_step}")
        ]


def answer_of(result: Result) -> Answer:
    if not result.cells:
        return Answer("Nothing was measured.", "it was stopped before its first cell.", "run it again.")
    cell = _subject(result)
    found = Answer(_answer(result, cell), _cause(cell), _next_step(result, cell))
    found = _for_the_command(result, cell, found)
    if not result.complete:
        found = found._replace(next_step="run it again to go on, as this run did not finish.")
    if cell.verdict.rules_out_leak:
        found = _for_a_gate(result, found)
    return found._replace(answer=f"{found.answer} The GPU was simulated.") if cell.simulated else found


def _subject(result: Result) -> Cell:
    """The cell that the command was about, or else the newest with the gravest verdict."""
    named = [each.cell for each in result.explanations]
    named += [each.cell for each in result.advice.candidates] if result.advice else []
    named += [result.claim.broken_cell] if result.claim else []
    if named:
        return result.cell(named[0])
    worst = min(_ORDER.index(cell.verdict) for cell in result.cells)
    cells = [cell for cell in result.cells if _ORDER.index(cell.verdict) == worst]
    sides = {side for edge in result.transitions for side in (edge.before_cell, edge.after_cell)}
    return max(
        reversed(cells), key=lambda cell: (cell.id in sides, (cell.id in sides and cell.byte_rate) or 0)
    )


def _column(result: Result, cell: Cell) -> list[Cell]:
    return [each for each in result.cells if each.column[:3] == cell.column[:3]]


def _changes(result: Result, cell: Cell) -> list[Transition]:
    edges = text.transitions_in(result, _column(result, cell))
    return [edge for edge in edges if edge.kind.is_footprint is not (cell.verdict is Verdict.LEAK)]


def _answer(result: Result, cell: Cell) -> str:
    column, columns = _column(result, cell), columns_of(result.cells)
    is_one_column = len({each.column[:3] for each in result.cells}) == 1
    where = "" if is_one_column else f" of {cell.scenario}, {text.heading_of(cell)}"
    name = "the process" if result.watched else cell.name
    if not cell.verdict.is_evidence:
        passed = [each for each in result.cells if each.verdict.rules_out_leak]
        others = f" No leak showed in {_count(passed, 'other cell')}." if passed else ""
        return f"No verdict on {name}{where}: {cell.verdict}.{others}"
    changes = ", and ".join(_when(result, edge) for edge in _changes(result, cell))
    if cell.verdict is Verdict.LEAK:
        leaking = [each for each in column if each.verdict is Verdict.LEAK]
        more = [each for each in columns if cell not in each and any(c.verdict is Verdict.LEAK for c in each)]
        are_alike = leaking[1:] and not (changes or any(compare(each, cell) for each in leaking))
        builds = f"{len(leaking)} of {_count(column, 'build')}" if are_alike else name
        answer = (
            f"Leak of {leak_size(cell)} on {builds}{where}{changes and f'; {changes}'}.{_level_beside(cell)}"
        )
        return answer + (f" A leak shows in {_count(more, 'more column')} too." if more else "")
    checks = cell.attempts[0].checks if cell.attempts and not result.watched else None
    if checks and checks.library is Library.NONE:
        return (
            "No ONNX Runtime library was seen in the command, so these verdicts say nothing of any release."
        )
    judged = [each for each in result.cells if each.verdict.is_evidence]
    builds = f"in {_count(judged, 'cell')}; on {cell.name}{where}," if judged[1:] else f"on {cell.name}:"
    builds = "in the process:" if result.watched else builds
    return f"No leak {builds} {_course(cell)}{changes and f'; {changes}'}."


def _count(things: Sequence[object], noun: str) -> str:
    return f"{len(things)} {noun}{'' if len(things) == 1 else 's'}"


def _when(result: Result, edge: Transition) -> str:
    before, after = result.cell(edge.before_cell), result.cell(edge.after_cell)
    is_exact = not (edge.skipped or gap_between(result, before, after))
    when = f"in {after.name}" if is_exact else f"after {before.name}, by {after.name}"
    return f"{edge.kind.replace('_', ' ')} {when}"


def _levels(cell: Cell) -> tuple[int, int]:
    """The settled and the highest RSS of the whole program, as `top` would show them."""
    runs = [each for each in cell.recordings if each.role in (Role.MAIN, Role.UNTOUCHED)]
    peaks = (
        size for each in runs for signal in (Signal.RSS, Signal.RSS_PEAK) for size in each.values(signal)
    )
    return max((settled_level(each, Signal.RSS) for each in runs), default=0), max(peaks, default=0)


def _course(cell: Cell) -> str:
    level, peak = _levels(cell)
    if to_come := sum(each.room_bytes or 0 for each in cell.growths if each.held_by):
        return f"memory is rising with a bounded cache, and will end near {format_size(level + to_come)}"
    if cell.verdict is Verdict.RETAINED and peak:
        return f"memory rose to {format_size(peak)}, and the allocator keeps what was freed"
    if is_paging(cell):
        return f"memory rose to {format_size(peak)}, as what was already mapped came into use"
    if not level:
        return f"it is {cell.verdict}"
    return f"memory {'rose to' if cell.verdict is Verdict.BOUNDED else 'stayed at'} {format_size(level)}" + (
        ", and then stayed level" if cell.verdict is Verdict.BOUNDED else ""
    )


def _level_beside(leak: Cell) -> str:
    """A sentence, if memory rose by far more than has leaked."""
    rss = leak.recordings[0].series.get(Signal.RSS) if leak.recordings else None
    if not (rss and leak.byte_rate):
        return ""
    leaked, last = leak.byte_rate * leak.length, rss.values[-1]
    if (risen := last - rss.values[0]) < max(FOOTPRINT_BYTES, 10 * leaked):
        return ""
    is_level = last - rss.point_from(rss.at[-1] * 3 / 4)[1] <= leaked + risen / 20
    course = ", and then stayed level" if is_level else ""
    return f" Apart from it, memory rose to {format_size(last - leaked)}{course}."


def _cause(cell: Cell) -> str:
    if cell.verdict is Verdict.LEAK:
        return _cause_of_leak(cell)
    if cell.verdict is Verdict.CLEAN and cell.byte_limit:
        limit = under_limit(cell.byte_limit, cell)
        caches = (
            each for each in cell.growths if (each.byte_rate or 0) > max(cell.byte_limit, _SLIGHT_BYTES)
        )
        if cache := next((each for each in caches if each.kind is Kind.CAPPED), None):
            return f"only a cache with a cap grows ({cache.what}), and the rest by {limit}."
        return f"nothing grows, or {limit}."
    if cell.verdict.is_evidence:
        return f"{cell.reason.partition('; ')[0].removesuffix('.')}."
    cause = f"{_CURE.split(cell.reason)[0].removesuffix('.')}."
    if (sizes := _SIZES.search(cell.reason)) and sizes[0] not in cause:
        cause += f" Its {sizes[1]}."
    said = _LAST_WORDS.search(cell.traceback or "") if cell.verdict is Verdict.CRASHED else None
    place = re.search(r'File "(?:.*[/\\])?(.+)", line (\d+)', cell.traceback or "") if said else None
    cause += f" It was at {place[1]}:{place[2]}." if place else ""
    return f"{cause} It said: {said[0].strip()[:200]}" if said and "Fatal Python" not in said[0] else cause


def _cause_of_leak(cell: Cell) -> str:
    worst = next((each for each in cell.growths if each.is_leak and each.byte_rate), None)
    if cell.held_by:
        how = f"it is held by `{cell.held_by}`"
    elif cell.handles:
        how = f"{' and '.join(list(cell.handles)[:2])} handles are never released"
    elif worst and worst.what == PLANS:
        how = "it keeps a plan for each new input shape"
    elif worst and worst.library:
        what = "Python objects" if INTERPRETER.match(worst.library) else f"blocks from {worst.library}"
        how = f"{what} are {'lost' if worst.kind is Kind.LOST else 'never freed'}"
    else:
        what = worst.what if worst else cell.reason.partition(" grew ")[0].removesuffix(".")
        how = f"what grows is {re.sub('^(?!Python)[A-Z](?=[a-z])', lambda first: first[0].lower(), what)}"
    owner = _OWNERS[cell.owner].format(cell=cell) if cell.owner else "the owner is not known"
    may_be_filled = cell.owner is Owner.PACKAGE and cell.held_by  # through the package's API
    return f"{owner}{', or your use of it' if may_be_filled else ''}; {how}."


def _next_step(result: Result, cell: Cell) -> str:
    script = cell.recordings[0].facts.script if cell.recordings else None
    if not cell.verdict.is_evidence:
        cure = _CURE.search(_SIZES.split(cell.reason)[0].removesuffix(".") + ".")
        fallback = "ortdiff doctor" if cell.verdict is Verdict.UNAVAILABLE else "mend that, and run it again."
        return f"{cure[1][:1].lower()}{cure[1][1:]}" if cure else fallback
    narrowing = (bisect_command(result, edge) for edge in _changes(result, cell))
    if command := next(filter(None, narrowing), None):
        return command
    if cell.verdict is Verdict.LEAK:
        return _against_leak(result, cell)
    if script and script.has_more:
        return f"raise --timeout, since what follows {script.name}:{script.stopped_at} was not measured."
    if cell.verdict is Verdict.CLEAN:
        return "nothing to change."
    return command_for(result, cell, "advise", "--current", build_of(cell))


def _against_leak(result: Result, cell: Cell) -> str:
    changes = _changes(result, cell)
    if changes and changes[-1].kind in (Change.FIXED, Change.IMPROVED):
        package = f"{cell.build.package} " if cell.build.ort else ""
        return f"upgrade {package}to {result.cell(changes[-1].after_cell).name}."
    if cell.owner is Owner.USER and cell.held_by:
        return f"put a limit on `{cell.held_by}`, or stop adding to it."
    is_to_explain = cell.owner in (None, Owner.USER) and not result.explanations
    verb, flag = ("explain", "--versions") if is_to_explain else ("advise", "--current")
    return command_for(result, cell, verb, flag, build_of(cell))


def _for_the_command(result: Result, cell: Cell, found: Answer) -> Answer:
    if advice := result.advice:
        remedy = next(
            (each.paste for each in result.remedies if each.effective and each.setting in advice.headline),
            None,
        )
        is_open = found.next_step.startswith("ortdiff advise")
        rest = "nothing that was measured helps." if cell.verdict is Verdict.LEAK else "nothing to change."
        step = remedy or (advice.pin and f"pin {advice.pin}") or (rest if is_open else found.next_step)
        return Answer(advice.headline, found.cause, step)
    if result.claim and result.conclusion:
        fixed = result.cell(result.claim.fixed_cell or cell.id)
        answer = _CONCLUSIONS[result.conclusion].format(broken=cell.name, fixed=fixed.name)
        if not fixed.verdict.is_evidence or not cell.verdict.is_evidence:
            failed = fixed if cell.verdict.is_evidence else cell
            return Answer(
                f"No answer: {failed.name} gave no verdict ({failed.verdict}).",
                _cause(failed),
                _next_step(result, failed),
            )
        steps = {
            Conclusion.CONFIRMED: f"upgrade to {result.claim.first_fixed_release or fixed.name}.",
            Conclusion.NOT_REPRODUCED: "check that the program does what the report of the leak does.",
            Conclusion.INCONCLUSIVE: "raise --timeout.",
        }
        return Answer(
            answer,
            found.cause,
            steps.get(result.conclusion) or _against_leak(result, fixed),
        )
    if result.explanations and cell.verdict is Verdict.LEAK:
        first = result.explanations[0]
        cures = (f"{site.cure}." for site in first.handles[:1] if site.owner is cell.owner)
        is_kept = all(each.kind is Kind.REACHABLE for each in cell.growths if each.is_leak)
        verb = "stop keeping" if is_kept else "free"
        lines = (f"{verb} what {site.python} allocates." for site in first.sites[:1] if site.python)
        mend = (
            next(lines, f"free what it allocates{'; the sites are below' if first.sites else ''}.")
            if cell.owner is Owner.USER and not cell.held_by
            else None
        )
        step = first.next_step or next(cures, None) or mend or found.next_step
        return Answer(explanation.headline_of(cell), found.cause, step)
    if result.watched:
        rising = next(watched.processes_of(result.watched), None) if cell.verdict is Verdict.LEAK else None
        step = result.watched.next_command or "ortdiff run -- COMMAND"
        return Answer(
            found.answer, rising or found.cause, found.next_step if cell.verdict is Verdict.CLEAN else step
        )
    return found


def _for_a_gate(result: Result, found: Answer) -> Answer:
    """Without a leak, --fail-on may still have something against a cell."""
    for use in budget_uses(result):
        if use.status is BudgetStatus.OVER:
            step = command_for(result, use.cell, "advise", "--current", build_of(use.cell))
            return Answer(f"{use.cell.name} is {describe_budget_use(use)}", _cause(use.cell), step)
    is_gated = result.budgets or (result.limits and result.limits.needs_sharp_limit)
    for cell, why in shortfalls(result) if is_gated else ():
        if not cell.verdict.is_evidence:
            return Answer(_answer(result, cell), _cause(cell), _next_step(result, cell))
        cause, _, cure = why.partition("; ")
        return Answer(
            f"No leak showed on {cell.name}, but it cannot pass.",
            f"{cause.removesuffix('.')}.",
            cure or "mend that, and run it again.",
        )
    return found
