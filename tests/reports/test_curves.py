"""What the HTML page holds of each curve, and how large that makes it."""

import pytest
from msgspec.structs import replace

import ortdiff
from corpus.entries import entries_of
from ortdiff.reports.curves import plots_of
from ortdiff.results.build import Machine
from ortdiff.results.result import Result
from synthetic import cell, fixed_run, measured


@pytest.mark.parametrize("providers", [["cpu"], ["cpu", "openvino", "webgpu"]])
def test_a_page_of_36_releases_is_under_500_kb(providers):
    results = [entry.result for entry in entries_of("languages")]
    longest = max(results, key=lambda result: len(result.cells[0].traces[0].at))
    cells = tuple(
        replace(longest.cells[0], id=f"{minor}/{provider}", version=f"1.{minor}.0", provider=provider)
        for minor in range(36)
        for provider in providers
    )
    assert len(ortdiff.render(replace(longest, cells=cells), "html").encode()) < 500_000


def test_thinning_keeps_the_ends_the_peaks_and_a_signal_that_was_seldom_read():
    at = list(range(1, 5001))
    rss = [{1234: 900, 4321: 7}.get(n, 100 + n % 3) for n in at]
    heap = [n if n % 1000 == 17 else None for n in at]
    thinned = cell("1.0", "clean", iterations=5000, **measured(fixed_run(at, {"rss": rss, "heap": heap})))
    (plot,) = plots_of(Result(cells=(thinned,)))
    heap, rss = (dict(zip(plot.at, curve.values, strict=True)) for curve in plot.curves)
    assert len(plot.at) < 600
    assert (plot.at[0], plot.at[-1], rss[1234], rss[4321]) == (1, 5000, 900, 7)
    assert list(filter(None, heap.values())) == [17, 1017, 2017, 3017, 4017]


@pytest.mark.parametrize(
    ("group", "name", "platform", "expected"),
    [
        ("gpu", "leak_process", "Linux", ["GPU memory", "live heap", "RSS"]),
        (
            "gpu",
            "leak_wddm",
            "Windows",
            ["GPU memory (rise on the whole device)", "live heap", "private bytes"],
        ),
        ("languages", "java_objects_800", "Linux", ["Java heap", "live heap", "RSS"]),
        ("languages", "cpp_output_value_800", "Linux", ["live heap", "ORT's handles", "RSS"]),
    ],
)
def test_curves_are_named_for_what_was_read_and_the_verdicts_comes_first(group, name, platform, expected):
    result = next(entry.result for entry in entries_of(group) if entry.name == name)
    (plot,) = plots_of(replace(result, machine=Machine(platform=platform)))
    assert [curve.name for curve in plot.curves if not curve.is_growth] == expected
