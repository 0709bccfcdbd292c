"""What `explain` found: whose the leak is, the evidence, and where the memory was allocated."""

from collections.abc import Iterator, Sequence

from ortdiff.compare.allocations import by_library, party_of
from ortdiff.compare.ownership.evidence import unreleased
from ortdiff.model.advice import Explanation, HandleSite, Owner, Site
from ortdiff.model.cell import Cell
from ortdiff.model.result import Result
from ortdiff.model.verdict import Verdict
from ortdiff.reports.outline import Entry, Section
from ortdiff.units import format_rate
from ortdiff.verdict.wording.figures import leak_size, per_unit

_MOST_SITES = 10
_AT_FAULT: dict[Owner | None, str] = {
    Owner.USER: "That is the program's to release",
    Owner.BINDING: "That is the binding's fault, and not the program's",
    None: "Whether the program or its binding is at fault cannot be told",
}
_CAUTION = "This is where it was allocated, which is not always the code that fails to free it."
_OWNERS = {
    Owner.ONNXRUNTIME: "ONNX Runtime's, and not the program's",
    Owner.PROVIDER: "the {provider} provider's, and not the program's",
    Owner.BINDING: "the binding's, and not the program's",
    Owner.USER: "the program's own, and not ONNX Runtime's",
}


def headline_of(result: Result) -> str | None:
    if not result.explanations:
        if failed := next((cell for cell in result.cells if not cell.verdict.is_evidence), None):
            return f"Nothing was traced, and {failed.name} gave no verdict ({failed.verdict})."
        return "Nothing leaks, so there is nothing to explain." if result.cells else None
    first = result.explanations[0]
    cell = result.cell(first.cell)
    if cell.verdict is not Verdict.LEAK:
        return f"On {cell.name}, ortdiff cannot tell whether there is a leak ({cell.verdict})."
    leak = f"the leak of {leak_size(cell)}"
    if cell.owner is None:
        return f"On {cell.name}, ortdiff cannot tell whose {leak} is. {first.next_step or ''}".strip()
    whose = _OWNERS[cell.owner].format(provider=cell.provider)
    cures = [f"To cure it, {site.cure}." for site in first.handles[:1] if site.owner is cell.owner]
    return " ".join([f"On {cell.name}, {leak} is {whose}.", *first.evidence[:1], *cures])


def _ownership(found: Explanation, cell: Cell) -> Section:
    entries = [Entry(sentence) for sentence in found.evidence]
    entries += [Entry(f"Next: {found.next_step}")] if found.next_step else []
    if found.possible_match:
        entries.append(Entry(f"A possible match, which is no evidence: {found.possible_match}."))
    return Section(f"Evidence, on {cell.name}", entries)


def sections_of(result: Result) -> Iterator[Section]:
    for found in result.explanations:
        yield _ownership(found, result.cell(found.cell))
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
    entries += [Entry(f"{unreleased(site)}.", [_cure(site)]) for site in found.handles]
    if found.sites:
        libraries = by_library(found.sites).most_common(4)
        total = format_rate(sum(site.bytes_per_iteration for site in found.sites))
        share = "" if found.share is None else f", {found.share:.0%} of the measured leak"
        rates = [f"{format_rate(rate)} in {library} ({party_of(library)})" for library, rate in libraries]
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
