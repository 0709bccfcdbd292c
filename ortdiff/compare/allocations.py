"""What grows with the iterations, from a short and a long stretch: what both leave alike cancels out."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from enum import StrEnum

from msgspec.structs import replace

from ortdiff.agents.names import is_allocator_library
from ortdiff.agents.protocol import Allocations
from ortdiff.results.advice import Site
from ortdiff.results.cell import Cell
from ortdiff.results.finding import Kind
from ortdiff.units import KIB

_LEAST_MAPPING_RISE = 256 * KIB
_LEAST_OBJECTS = 0.05  # an iteration
_MOST_LISTED = 8

_Key = tuple[str, str, str | None, str | None, str | None]


def _totals(stretch: Allocations) -> tuple[Counter[_Key], Counter[_Key]]:
    """The bytes and the blocks of each site."""
    sizes: Counter[_Key] = Counter()
    blocks: Counter[_Key] = Counter()
    for site in stretch.sites:
        key = site.library, site.function, site.python, site.code, site.caller_file
        sizes[key] += site.bytes
        blocks[key] += site.blocks
    return sizes, blocks


def growing_sites(
    short: Allocations, long: Allocations, package_of: Callable[[str], str | None], cell: Cell
) -> tuple[Site, ...]:
    added, sites = long.steps - short.steps, []
    (sizes, short_blocks), (long_sizes, long_blocks) = _totals(short), _totals(long)
    blocks = long_blocks - short_blocks
    innocent, has_ledger = _libraries_without_leak(cell), bool(cell.recordings[0].facts.ledger)
    holding = {each.library for each in cell.growths if each.is_leak and each.kind is not Kind.LOST}
    for key, size in long_sizes.items():
        # One block may grow as a list's does, or be larger by chance. The ledger tells which.
        is_growing = blocks[key] > 1 or (sizes[key] and (key[0] in holding or not has_ledger))
        if added > 0 and size > 1.25 * sizes[key] and is_growing and key[0] not in innocent:
            rate = round((size - sizes[key]) / (added if blocks[key] > 1 else long.steps), 1)
            sites.append(
                Site(
                    library=key[0],
                    function=key[1],
                    python=key[2],
                    code=key[3],
                    package=key[4] and package_of(key[4]),
                    bytes_per_iteration=rate,
                )
            )
    return _largest_first([site for site in sites if site.bytes_per_iteration >= 1])


def _libraries_without_leak(cell: Cell) -> set[str | None]:
    """A short trace also sees caches fill, as ORT's plans do. The ledger has told those apart."""
    leaks = [each for each in cell.growths if each.is_leak]
    ledger = cell.recordings[0].facts.ledger
    placed = sum(
        each.byte_rate or 0 for each in leaks if each.library and not is_allocator_library(each.library)
    )
    if (
        not ledger
        or any(each.held_by or not each.byte_rate for each in leaks)
        or 2 * placed < (cell.byte_rate or 0)
    ):
        return set()
    return {each.library for each in ledger.allocators} - {each.library for each in leaks}


def growing_types(short: Allocations, long: Allocations) -> dict[str, float]:
    """Only what grew in step in both, since the tracing itself leaves some objects."""
    rates = {
        name: min(count / long.steps, (count - short.types[name]) / max(1, long.steps - short.steps))
        for name, count in long.types.items()
        if name in short.types
    }
    return _top({name: round(rate, 2) for name, rate in rates.items() if rate >= _LEAST_OBJECTS})


def growing_mappings(
    before: tuple[float, Counter[str]], after: tuple[float, Counter[str]]
) -> dict[str, float]:
    def by_name(sizes: Counter[str]) -> Counter[str]:
        named: Counter[str] = Counter()
        for path, size in sizes.items():
            named[os.path.basename(path)] += size
        return named

    rises, length = by_name(after[1]) - by_name(before[1]), after[0] - before[0] or 1
    return _top(
        {name: round(rise / length, 1) for name, rise in rises.items() if rise >= _LEAST_MAPPING_RISE}
    )


def difference(more: Sequence[Site], less: Sequence[Site]) -> tuple[Site, ...]:
    """Offsets and version numbers differ between builds, so they are left out of the match."""

    def key(site: Site) -> tuple[str, str, str | None]:
        return re.sub(r"[\d.]+", "", site.library), site.function * (site.function[0] != "+"), site.python

    left: dict[object, float] = {}
    for site in less:
        left[key(site)] = left.get(key(site), 0) + site.bytes_per_iteration
    sites = []
    for site in more:
        shared = min(site.bytes_per_iteration, left.get(key(site), 0))
        left[key(site)] = left.get(key(site), 0) - shared
        if shared < 0.8 * site.bytes_per_iteration:
            sites.append(replace(site, bytes_per_iteration=round(site.bytes_per_iteration - shared, 1)))
    return _largest_first(sites)


class Party(StrEnum):
    """Whose code a library is."""

    PROVIDER = "the provider's library"
    BINDING = "ONNX Runtime's binding"
    ONNXRUNTIME = "ONNX Runtime"
    RUNTIME = "the language's runtime"
    PYTHON = "Python"
    PROGRAM = "the program"
    PACKAGE = "another package"
    OTHER = "another library"


_PARTIES = (
    (
        r"onnxruntime_providers_(?!shared)|onnxruntime_ep|openvino|libcu(da|blas|dnn|fft|rand)|nvinfer|vulkan"
        r"|DirectML|libtbb",
        Party.PROVIDER,
    ),
    (r"onnxruntime(_binding|4j_jni)", Party.BINDING),
    (r"^(lib)?node\b|^libjvm", Party.RUNTIME),
    (r"^(lib)?python|^_multiarray", Party.PYTHON),
    (r"^unknown$", Party.OTHER),
    (r"^[^.]*$", Party.PROGRAM),
    (r"^(lib)?onnxruntime(\.|_)", Party.ONNXRUNTIME),
)


def party_of(library: str) -> Party:
    return next((party for pattern, party in _PARTIES if re.search(pattern, library)), Party.OTHER)


def by_library(sites: Sequence[Site]) -> Counter[str]:
    rates: Counter[str] = Counter()
    for site in sites:
        rates[site.library] += round(site.bytes_per_iteration)
    return rates


def _largest_first(sites: list[Site]) -> tuple[Site, ...]:
    return tuple(sorted(sites, key=lambda site: -site.bytes_per_iteration))


def _top(rates: dict[str, float]) -> dict[str, float]:
    return dict(sorted(rates.items(), key=lambda pair: -pair[1])[:_MOST_LISTED])
