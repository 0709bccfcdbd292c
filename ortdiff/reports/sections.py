"""What a report says beside its matrix: advice, an explanation, a budget, or what `watch` saw."""

from collections.abc import Iterator

from ortdiff.compare.advice.remedies import on_time
from ortdiff.compare.budgets import budget_uses
from ortdiff.reports import explanation, watched
from ortdiff.reports.answer import answer_of
from ortdiff.reports.text import Entry, Section, describe_budget_use
from ortdiff.results.advice import Advice, Candidate, Cost, Remedy
from ortdiff.results.cell import Cell
from ortdiff.results.result import Result
from ortdiff.results.verdict import Verdict
from ortdiff.units import format_size, format_step
from ortdiff.verdict.wording import pace


def sections_of(result: Result) -> list[Section]:
    spent = [Entry(f"{each.cell.id}: {describe_budget_use(each)}") for each in budget_uses(result)]
    return [*([Section("Memory budget", spent)] if spent else []), *_answers(result), *_of_watch(result)]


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
    yield Section("Diagnosis", [Entry(f"{current.name}: {current.verdict}. {current.reason}")], True)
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
            "It loads and runs" if candidate.loads else f"It does not run: {cell.reason.removesuffix('.')}"
        )
    if candidate.outputs_agree is not None:
        gap = candidate.largest_difference
        details[-1] += f", and its outputs {'agree' if candidate.outputs_agree else 'differ'}"
        details[-1] += "" if gap is None else f" (largest difference {gap:.2g})"
    details += [f"Also changes: {'; '.join(candidate.changes)}"] if candidate.changes else []
    return Entry(f"{cell.name} ({candidate.role}): {state}.", [f"{detail}." for detail in details])


def _remedy(remedy: Remedy, base: Cost | None) -> Entry:
    details = [f"{_cost(remedy.cost, base)}."] if remedy.cost and not remedy.effective else []
    lead = f"{remedy.setting}: {'helps' if remedy.effective else 'no help'}, {remedy.effect}."
    return Entry(lead, details, remedy.paste if remedy.effective else None, not remedy.effective)


def _cost(cost: Cost, base: Cost | None) -> str:
    level = f", {format_size(cost.steady_bytes)} as a median over time" if cost.steady_bytes else ""
    text = f"Total RSS {format_size(cost.peak_bytes)} at peak{level}"
    text += f", in {cost.iterations:,} steps" if base is None and cost.step_seconds else ""
    if not (cost.step_seconds and cost.step_spread):
        return text
    low, high = map(format_step, cost.step_spread)
    return f"{text}; {format_step(cost.step_seconds)} a step ({low} to {high}){on_time(base, cost)}"


def plain_lines(result: Result) -> list[str]:
    """Of `advise` and `explain`, for the formats that have no layout."""
    lines = answer_of(result).lines if result.advice or result.sites is not None else []
    for section in _answers(result):
        lines.append(f"{section.title}:")
        lines += [
            " ".join([entry.lead, *entry.details, entry.code or ""]).strip() for entry in section.entries
        ]
    return lines
