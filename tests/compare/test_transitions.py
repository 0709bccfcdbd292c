import pytest
from msgspec.structs import replace

from ortdiff.compare.notes import notes_on
from ortdiff.compare.transitions import compare, find_edges, repeats_needed, with_repeat
from ortdiff.results.build import Build, Origin
from ortdiff.results.finding import Growth, Kind
from synthetic import cell


def reported(*cells):
    return [
        (e.kind, e.before.version, e.after.version, *e.skipped) for e in find_edges(cells) if e.is_established
    ]


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        ("clean", 1000, "appeared"),
        (1000, "retained", "fixed"),
        (1000, 3000, "worsened"),
        (3000, 1000, "improved"),
        (1000, 2900, None),
        ("clean", "bounded", None),
        ("unsupported", 1000, None),
        (1000, "crashed", None),
        (1000, "inconclusive", None),
    ],
)
def test_kinds(before, after, kind):
    assert reported(cell("1", before), cell("2", after)) == ([(kind, "1", "2")] if kind else [])


def leaking(version, *growths):
    listed = tuple(
        Growth(kind=kind, what="", is_leak=True, library=library, bytes_per_iteration=rate)
        for kind, library, rate in growths
    )
    rate = sum(each.bytes_per_iteration for each in listed)
    return cell(version, rate, growths=listed, lost_limit_bytes_per_iteration=0.5, evident_by=100)


@pytest.mark.parametrize(("kind", "change"), [(Kind.LOST, ["fixed"]), (Kind.REACHABLE, [])])
def test_the_fix_of_a_small_loss_is_placed_beside_a_large_leak_that_stays(kind, change):
    before = leaking("1", (Kind.REACHABLE, "libapp.so.1", 5000), (kind, "libonnxruntime.so.1", 9.6))
    after = leaking("2", (Kind.REACHABLE, "libapp.so.2", 5100))
    assert [edge[0] for edge in reported(before, after)] == change


@pytest.mark.parametrize("seen", [(), (False,), (True,)], ids=["unseen", "beginning", "steady"])
def test_the_programs_own_list_hides_no_fix_however_much_of_it_a_short_run_saw(seen):
    lost = Growth(kind=Kind.LOST, what="", is_leak=True, library="libpython3", bytes_per_iteration=3584)
    own = replace(lost, kind=Kind.REACHABLE, held_by="took", bytes_per_iteration=40)
    before = cell("1", 3584, growths=(lost, *(replace(own, is_leak=each) for each in seen)), evident_by=12)
    assert compare(before, cell("2", 40, growths=(own,))) == "fixed"


def test_builds_without_a_verdict_are_skipped_and_listed():
    cells = [cell("1", 1000), cell("2", "crashed"), cell("3", "unavailable"), cell("4", "clean")]
    assert reported(*cells) == [("fixed", "1", "4", "2", "3")]


def test_overlapping_intervals_are_no_change():
    assert reported(cell("1", 1000, interval=(0, 2500)), cell("2", 3000, interval=(2000, 4000))) == []


@pytest.mark.parametrize(
    "other", [{"provider": "openvino"}, {"source": Origin.WHEEL}, {"settings": {"a": 1}}]
)
def test_columns_are_never_joined(other):
    assert reported(cell("1", 1000), cell("2", "clean", **other)) == []


@pytest.mark.parametrize("weakness", [{"limit_bytes_per_iteration": 101}, {"iterations": 500}])
def test_a_fix_needs_a_run_that_could_have_shown_the_leak(weakness):
    cells = [cell("1", 1000), cell("2", "clean", **weakness)]
    assert reported(*cells) == []
    (required,) = repeats_needed(find_edges(cells)).values()
    assert (required.byte_limit, required.length) == (100, 6000)


def test_nothing_is_reported_before_both_sides_are_repeated():
    cells = [cell("1", 1000, repeated=False), cell("2", "clean", repeated=False)]
    assert reported(*cells) == []
    assert list(repeats_needed(find_edges(cells))) == [each.id for each in cells]


def test_a_repeat_that_disagrees_leaves_no_evidence():
    flaky = with_repeat(cell("2", "clean", repeated=False), cell("2", 1000))
    assert flaky.verdict == "inconclusive"
    assert reported(cell("1", 1000), flaky) == []


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [(20, 276, "footprint_up"), (276, 20, "footprint_down"), (10, 25, None), (400, 480, None)],
)
def test_footprint_needs_16_mib_and_a_quarter(before, after, kind):
    found = reported(cell("1", "clean", steady_mib=before), cell("2", "clean", steady_mib=after))
    assert found == ([(kind, "1", "2")] if kind else [])


def test_a_column_with_two_pythons_says_so():
    builds = [Build(package="onnxruntime", source=Origin.INDEX, python=p) for p in ("3.11.7", "3.13.0")]
    (note,) = notes_on([cell("1", "clean", build=builds[0]), cell("2", "clean", build=builds[1])], [])
    assert "Python differs" in note
    assert "3.11.7 for 1; 3.13.0 for 2" in note
