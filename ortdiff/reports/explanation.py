"""What `explain` found: whose the leak is, the evidence, and where the memory was allocated."""

from collections.abc import Iterator, Sequence

from ortdiff.compare.allocations import by_library, party_of
from ortdiff.compare.ownership.evidence import unreleased
from ortdiff.reports.text import Entry, Section
from ortdiff.results.advice import Explanation, HandleSite, Owner, Site
from ortdiff.results.cell import Cell
from ortdiff.results.result import Result
from ortdiff.units import format_rate
from ortdiff.verdict.wording import leak_size, per_unit

_MOST_SITES = 10
_AT_FAULT: dict[Owner | None, str] = {
    Owner.USER: "That is the program's to release",
    Owner.BINDING: "That is the binding's fault, and not the program's",
    None: "Whether the program or a library is at fault cannot be told",
}
_CAUTION = "This is where it was allocated, which is not always the code that fails to free it."
_OWNERS = {
    Owner.ONNXRUNTIME: "ONNX Runtime's, and not the program's",
    Owner.PROVIDER: "the {provider} provider's, and not the program's",
    Owner.BINDING: "the binding's, and not the program's",
    Owner.PACKAGE: "in {package}, and is neither the program's nor ONNX Runtime's",
    Owner.USER: "the program's own, and not ONNX Runtime's",
}


def headline_of(leak: Cell) -> str:
    size = f"the leak of {leak_size(leak)}"
    if leak.owner is None:
        return f"On {leak.name}, ortdiff cannot tell whose {size} is."
    whose = _OWNERS[leak.owner].format(provider=leak.provider, package=leak.owner_package)
    return f"On {leak.name}, {size} is {whose}."


def _ownership(found: Explanation, cell: Cell) -> Section:
    entries = [Entry(sentence) for sentence in found.evidence]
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
            f"Allocated here, on {name}", _explanation(found, result.cell(found.cell), not compared), compared
        )


def _explanation(found: Explanation, cell: Cell, with_sites: bool) -> list[Entry]:
    entries = [Entry(found.gap)] if found.gap else []
    entries += [Entry(f"{unreleased(site)}.", [_cure(site)]) for site in found.handles]
    if found.sites:
        packages = {each.library: each.package for each in cell.growths if not each.held_by}
        libraries = by_library(found.sites).most_common(4)
        total = format_rate(sum(site.bytes_per_iteration for site in found.sites))
        share = ""
        if found.share is not None:
            share = (
                f", {found.share:.0%} of the measured leak"
                if found.share < 1.5
                else ", with caches that were still filling"
            )
        rates = [
            f"{format_rate(rate)} in {library} ({packages.get(library) or party_of(library)})"
            for library, rate in libraries
        ]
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
