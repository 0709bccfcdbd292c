"""The body of what `advise` and `explain` found, as plain text for each format to lay out and escape."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ortdiff.compare.allocations import owner_of
from ortdiff.compare.budgets import spendings_in
from ortdiff.model.advice import Advice, Candidate, Cost, Explanation, HandleSite, Owner, Remedy, Site
from ortdiff.model.cell import Cell
from ortdiff.model.measurement import Library
from ortdiff.model.result import Result
from ortdiff.model.verdict import Verdict
from ortdiff.reports import watched
from ortdiff.reports.budgets import describe_spending
from ortdiff.units import format_rate, format_size, format_step
from ortdiff.verdict.wording import describe, describe_as_clause
from ortdiff.verdict.wording.figures import handles_at, pace, per_unit

_MOST_SITES = 10
_AT_FAULT: dict[Owner | None, str] = {
    Owner.USER: "That is the program's to release",
    Owner.BINDING: "That is the binding's fault, and not the program's",
    None: "Whether the program or its binding is at fault cannot be told",
}
_CAUTION = "This is where it was allocated, which is not always the code that fails to free it."


@dataclass(frozen=True)
class Entry:
    lead: str
    details: Sequence[str] = ()
    code: str | None = None


@dataclass(frozen=True)
class Section:
    title: str
    entries: Sequence[Entry]


def headline_of(result: Result) -> str | None:
    if result.advice:
        return result.advice.headline
    if result.watched and result.cells:
        return f"{result.cells[0].scenario}: {result.cells[0].verdict}. {describe(result.cells[0])}"
    if _saw_no_ort(result):
        return (
            "No ONNX Runtime library was seen in the command, so these verdicts say nothing of any release."
        )
    if result.sites is None:
        return None
    if not result.explanations:
        if failed := next((cell for cell in result.cells if not cell.verdict.is_evidence), None):
            return f"Nothing was traced, and {failed.name} gave no verdict ({failed.verdict})."
        return "Nothing leaks, so there is nothing to explain." if result.cells else None
    first = result.explanations[0]
    cell, by_library = result.cell(first.cell), _by_library(first.sites)
    if first.handles and cell.handles:
        return f"On {cell.name}, {_unreleased(first.handles[0])}. {_cure(first.handles[0])}"
    if not by_library:
        return f"On {cell.name}, no growing allocation was traced. {first.gap or ''}".strip()
    library, rate = by_library.most_common(1)[0]
    line = next((site.python for site in first.sites if site.library == library), None)
    share = f"{min(1, rate / cell.byte_rate):.0%} of the leak" if cell.byte_rate else ""
    amount = share if first.share is not None else f"{format_rate(rate)} an iteration"
    under = f", under {line}" if line else ""
    return f"On {cell.name}, {amount} is allocated in {library} ({owner_of(library)}){under}."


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
    sections = [*(_of_advice(result, result.advice) if result.advice else ()), *_of_explanations(result)]
    return [section for section in sections if section.entries]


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
    text = f"RSS {format_size(cost.steady_bytes)} steady, {format_size(cost.peak_bytes)} at peak"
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


def _of_explanations(result: Result) -> Iterator[Section]:
    names = [result.cell(each.cell).name for each in result.explanations]
    compared = len(names) == 2 and not any(each.gap for each in result.explanations)
    if compared:
        yield Section(f"Allocated on {names[0]} and not on {names[1]}", _sites(result.sites or ()))
    for name, found in zip(names, result.explanations, strict=True):
        yield Section(
            f"Allocated here, on {name}", _explanation(found, result.cell(found.cell), not compared)
        )


def _explanation(found: Explanation, cell: Cell, with_sites: bool) -> list[Entry]:
    entries = [Entry(found.gap)] if found.gap else []
    entries += [Entry(f"{_unreleased(site, 'Handles: ')}.", [_cure(site)]) for site in found.handles]
    if found.sites:
        libraries = _by_library(found.sites).most_common(4)
        total = format_rate(sum(site.bytes_per_iteration for site in found.sites))
        share = "" if found.share is None else f", {found.share:.0%} of the measured leak"
        rates = [f"{format_rate(rate)} in {library} ({owner_of(library)})" for library, rate in libraries]
        entries.append(Entry(f"{total} an iteration was traced{share}. {_CAUTION}", rates))
        entries += _sites(found.sites) if with_sites else []
    elif not found.gap:
        entries.append(Entry("No allocation grows with the iterations."))
    if found.types:
        counts = ", ".join(f"{count:g} {name}" for name, count in found.types.items())
        entries.append(Entry(f"Python objects that pile up, an iteration: {counts}."))
    if found.mappings:
        sizes = ", ".join(f"{format_rate(rate)} in {name}" for name, rate in found.mappings.items())
        entries.append(Entry(f"Mappings that grow, {per_unit(cell.axis)}: {sizes}."))
    return entries


def _unreleased(site: HandleSite, lead: str = "") -> str:
    place = f" ({site.place})" if site.place else ""
    amount = handles_at(site.per_iteration, site.type)
    return f"{lead}{amount} is never released: {site.call} made it, called by {site.caller}{place}"


def _cure(site: HandleSite) -> str:
    return f"{_AT_FAULT[site.owner]}: {site.cure}."


def _sites(sites: Sequence[Site]) -> list[Entry]:
    entries = [
        Entry(
            f"{format_rate(site.bytes_per_iteration)}: {site.library}, {site.function}",
            [f"under {site.python}"] if site.python else [],
            site.code if site.python not in {earlier.python for earlier in sites[:i]} else None,
        )
        for i, site in enumerate(sites[:_MOST_SITES])
    ]
    rest = sum(site.bytes_per_iteration for site in sites[_MOST_SITES:])
    return entries + (
        [Entry(f"{format_rate(rest)}: {len(sites) - _MOST_SITES} smaller sites")] if rest else []
    )


def _by_library(sites: Sequence[Site]) -> Counter[str]:
    rates: Counter[str] = Counter()
    for site in sites:
        rates[site.library] += round(site.bytes_per_iteration)
    return rates


def plain_lines(result: Result) -> list[str]:
    lines = [*filter(None, [headline_of(result)])]
    for section in _answers(result):
        lines.append(f"{section.title}:")
        lines += [
            " ".join([entry.lead, *entry.details, entry.code or ""]).strip() for entry in section.entries
        ]
    return lines
