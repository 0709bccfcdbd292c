"""What a report says above its matrix: advice, an explanation, a budget, or what `watch` saw."""

from collections.abc import Iterator

from ortdiff.compare.budgets import spendings_in
from ortdiff.model.advice import Advice, Candidate, Cost, Remedy
from ortdiff.model.cell import Cell
from ortdiff.model.measurement import Library
from ortdiff.model.result import Result
from ortdiff.model.verdict import Verdict
from ortdiff.reports import explanation, watched
from ortdiff.reports.budgets import describe_spending
from ortdiff.reports.outline import Entry, Section
from ortdiff.units import format_size, format_step
from ortdiff.verdict.wording import describe, describe_as_clause
from ortdiff.verdict.wording.figures import pace


def headline_of(result: Result) -> str | None:
    if result.advice:
        return result.advice.headline
    if result.watched and result.cells:
        return f"{result.cells[0].scenario}: {result.cells[0].verdict}. {describe(result.cells[0])}"
    if _saw_no_ort(result):
        return (
            "No ONNX Runtime library was seen in the command, so these verdicts say nothing of any release."
        )
    return None if result.sites is None else explanation.headline_of(result)


def _saw_no_ort(result: Result) -> bool:
    checks = [cell.measurements[0].checks for cell in result.cells if cell.was_judged and cell.measurements]
    return bool(checks) and all(each and each.library is Library.NONE for each in checks)


def sections_of(result: Result) -> list[Section]:
    spent = [Entry(f"{each.cell.id}: {describe_spending(each)}") for each in spendings_in(result)]
    return [*[Section("Memory budget", spent)] * bool(spent), *_answers(result), *_of_watch(result)]


def _of_watch(result: Result) -> Iterator[Section]:
    if not (result.watched and result.cells):
        return
    seen, cell = result.watched, result.cells[0]
    if seen.processes:
        yield Section("Processes", [Entry(line) for line in watched.processes_of(seen)])
    yield Section("ONNX Runtime", [Entry(watched.library_of(seen, cell))])
    if seen.ceiling:
        yield Section("Memory limit", [Entry(watched.time_left(seen.ceiling, seen, cell))])
    yield Section("To be sure", [Entry(watched.caution_on(seen), code=seen.next_command)])


def _answers(result: Result) -> list[Section]:
    advice = _of_advice(result, result.advice) if result.advice else ()
    return [section for section in (*advice, *explanation.sections_of(result)) if section.entries]


def _of_advice(result: Result, advice: Advice) -> Iterator[Section]:
    if not advice.candidates:
        return
    current, base = result.cell(advice.candidates[0].cell), advice.candidates[0].cost
    pins = [Entry("Among your dependencies:", code=advice.pin)] if advice.pin else []
    if advice.newest_good and advice.newest_pin != advice.pin:
        lead = f"The newest release that was measured to be good is {advice.newest_good}:"
        pins.append(Entry(lead, code=advice.newest_pin))
    yield Section("Pin", pins)
    yield Section("Blocked by your pins", [Entry(sentence) for sentence in advice.blocked])
    yield Section("Diagnosis", [Entry(f"{current.name}: {current.verdict}. {describe(current)}")])
    yield Section("Builds", [_candidate(each, result.cell(each.cell), base) for each in advice.candidates])
    spans = (
        (f"{a.versions[0]} to {a.versions[-1]}" if a.versions[1:] else a.versions[0], a) for a in advice.avoid
    )
    yield Section("Avoid", [Entry(f"{span}: {avoid.reason}.") for span, avoid in spans])
    yield Section(f"Settings tried on {current.name}", [_remedy(remedy, base) for remedy in result.remedies])


def _candidate(candidate: Candidate, cell: Cell, base: Cost | None) -> Entry:
    is_current = candidate.role == "current"
    rate = cell.byte_rate
    state = f"leaks {pace(rate, cell.axis)}" if cell.verdict is Verdict.LEAK and rate else cell.verdict
    details = [_cost(candidate.cost, None if is_current else base)] if candidate.cost else []
    if not is_current:
        details.append(
            "It loads and runs" if candidate.loads else f"It does not run: {describe_as_clause(cell)}"
        )
    if candidate.outputs_agree is not None:
        gap = candidate.largest_difference
        details[-1] += f", and its outputs {'agree' if candidate.outputs_agree else 'differ'}"
        details[-1] += "" if gap is None else f" (largest difference {gap:.2g})"
    details += [f"Also changes: {'; '.join(candidate.changes)}"] if candidate.changes else []
    return Entry(f"{cell.name} ({candidate.role}): {state}.", [f"{detail}." for detail in details])


def _remedy(remedy: Remedy, base: Cost | None) -> Entry:
    details = [f"{_cost(remedy.cost, base)}."] if remedy.cost else []
    lead = f"{remedy.setting}: {'helps' if remedy.effective else 'no help'}, {remedy.effect}."
    return Entry(lead, details, remedy.paste if remedy.effective else None)


def _cost(cost: Cost, base: Cost | None) -> str:
    text = f"Total RSS {format_size(cost.steady_bytes)} steady, {format_size(cost.peak_bytes)} at peak"
    text += f", over {cost.iterations:,} steps" if base is None and cost.step_seconds else ""
    if not (cost.step_seconds and cost.step_spread):
        return text
    low, high = cost.step_spread
    text += f"; {format_step(cost.step_seconds)} a step ({format_step(low)} to {format_step(high)})"
    if base and base.step_seconds and base.step_spread:
        overlaps = low <= base.step_spread[1] and base.step_spread[0] <= high
        text += (
            ", within the spread of now"
            if overlaps
            else f", {cost.step_seconds / base.step_seconds:.2f} x now"
        )
    return text


def plain_lines(result: Result) -> list[str]:
    lines = [*filter(None, [headline_of(result)])]
    for section in _answers(result):
        lines.append(f"{section.title}:")
        lines += [
            " ".join([entry.lead, *entry.details, entry.code or ""]).strip() for entry in section.entries
        ]
    return lines
