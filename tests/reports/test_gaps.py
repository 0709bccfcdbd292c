import pytest

from ortdiff.compare.transitions import find_edges
from ortdiff.reports.next_commands import bisect_command
from ortdiff.reports.terminal import render_terminal
from ortdiff.results.result import Result, Scenario
from synthetic import cell

RELEASES = {"onnxruntime": ("1.15.0", "1.15.1", "1.16.0", "1.20.0", "1.20.1", "1.21.0", "1.22.0")}


def result_with(*cells, command="run soak.py", releases=RELEASES):
    return Result(
        cells=cells,
        transitions=tuple(edge.as_transition() for edge in find_edges(cells)),
        releases=releases,
        command=("ortdiff", *command.split()),
        scenarios=(Scenario(name="case", sha256=""),),
    )


@pytest.mark.parametrize(
    ("first", "releases", "words"),
    [
        ("1.20.1", RELEASES, "fixed in 1.21.0 (last leaking: 1.20.1)"),
        ("1.20.0", RELEASES, "fixed after 1.20.0, by 1.21.0 (1 release between them was not measured)"),
        ("1.15.0", RELEASES, "fixed after 1.15.0, by 1.21.0 (4 releases between them were not measured)"),
        ("1.15.0", {}, "fixed after 1.15.0, by 1.21.0 (some releases between them were not measured)"),
        ("1.20.1", {}, "fixed in 1.21.0 (last leaking: 1.20.1)"),
    ],
)
def test_a_fix_is_placed_no_more_exactly_than_it_was_measured(first, releases, words):
    result = result_with(cell(first, 3600), cell("1.21.0", "clean"), releases=releases)
    report = " ".join(render_terminal(result).plain.split())
    assert f"{words}: a leak of 3.6 KB an iteration" in report
    assert f"; {words.partition(' (')[0]}. Cause:" in report


def test_the_matrix_shows_a_gap_where_nothing_changes_too():
    result = result_with(cell("1.15.0", "clean"), cell("1.20.1", "clean"), cell("1.21.0", "clean"))
    rows = [line.strip() for line in render_terminal(result).plain.splitlines()[6:10]]
    assert rows == ["1.15.0  clean", "... 3 releases not measured", "1.20.1  clean", "1.21.0  clean"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("run soak.py --versions 1.15.0,1.22.0 --seed 3", "soak.py --seed 3 --versions 1.15.0..1.22.0"),
        ("verify soak.py --broken 1.15.0 --fixed 1.22.0 --find-release", "soak.py --versions 1.15.0..1.22.0"),
        ("run --versions 1.15.0,1.22.0 -- app --set x", "--versions 1.15.0..1.22.0 -- app --set x"),
    ],
)
def test_the_bisect_command_keeps_the_rest_of_the_command(command, expected):
    result = result_with(cell("1.15.0", 3600), cell("1.22.0", "clean"), command=command)
    assert bisect_command(result, result.transitions[0]) == f"ortdiff bisect {expected}"


def test_a_leak_of_threads_gives_its_bytes_too():
    sessions = cell("1.21.0", 210_000, count_per_iteration=1.0, signal="threads")
    assert render_terminal(result_with(sessions)).plain.startswith("Leak of 210 KB and 1 thread an iteration")
