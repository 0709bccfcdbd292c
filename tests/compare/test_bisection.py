"""The search, as a pure function."""

from itertools import pairwise
from operator import ne

from hypothesis import given, settings
from hypothesis import strategies as st

from ortdiff.compare.bisection import next_probes


def search(truth, families=None):
    """Returns what was measured, and the edges between measured neighbours."""
    families = families or list(range(len(truth)))
    known = {}
    while probes := next_probes(families, known, ne):
        assert not known.keys() & set(probes)
        known |= {i: truth[i] for i in probes}
    judged = sorted(i for i in known if known[i] is not None)
    return known, [(i, j) for i, j in pairwise(judged) if truth[i] != truth[j]]


columns = st.lists(st.sampled_from(["leak", "worse", "clean", None]), min_size=1, max_size=40)


@settings(max_examples=500)
@given(columns, st.integers(1, 4))
def test_every_edge_is_real_and_as_narrow_as_it_can_be(truth, patches):
    known, edges = search(truth, [i // patches for i in range(len(truth))])
    answerable = [i for i, value in enumerate(truth) if value is not None]
    assert set(edges) <= {(i, j) for i, j in pairwise(answerable) if truth[i] != truth[j]}
    assert all(k in known for i, j in edges for k in range(i, j))
    if answerable and truth[answerable[0]] != truth[answerable[-1]]:
        assert edges


def test_any_edge_among_36_takes_at_most_8():
    for edge in range(1, 36):
        known, edges = search(["leak"] * edge + ["clean"] * (36 - edge), [i // 2 for i in range(36)])
        assert edges == [(edge - 1, edge)]
        assert len(known) <= 8


@settings(max_examples=200)
@given(columns, st.integers(1, 4))
def test_equal_ends_leave_no_minor_release_unprobed(middle, patches):
    truth = ["clean", *middle, "clean"]
    known, _ = search(truth, [i // patches for i in range(len(truth))])
    probed = {i // patches for i, value in known.items() if value is not None}
    assert probed == {i // patches for i, value in enumerate(truth) if value is not None}


def test_a_leak_that_came_and_went_gives_both_edges():
    known, edges = search(["clean"] * 10 + ["leak"] * 7 + ["clean"] * 19, [i // 3 for i in range(36)])
    assert edges == [(9, 10), (16, 17)]
    assert len(known) < 20
