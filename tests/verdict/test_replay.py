"""Judges real recordings again, whose right answers are known. This is the main test of the verdict."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict, replace

from corpus.entries import GROUPS, entries_of
from ortdiff.model.recording import Series
from ortdiff.results.convert import from_saved, saved_finding, to_saved
from ortdiff.verdict.host import judge_host
from ortdiff.workflows.rejudge import rejudge

# These files do not store which library a command loaded, so judging them again cannot confirm it.
LIBRARY_CAVEAT = "; its result file does not store which ORT it loaded"


def replayed(entry):
    (cell,) = rejudge(from_saved(entry.result)).cells
    assert cell.recordings
    return cell


def test_the_corpus_is_large_and_has_each_verdict():
    cells = [entry.result.cells[0] for group in GROUPS for entry in entries_of(group)]
    assert len(cells) >= 200
    assert {cell.verdict for cell in cells} == {"leak", "retained", "bounded", "clean", "inconclusive"}
    assert {cell.axis for cell in cells} == {"iteration", "round", "millisecond"}


@pytest.mark.parametrize("group", GROUPS)
def test_each_recording_gets_the_verdict_figures_and_words_that_it_was_saved_with(group):
    for entry in entries_of(group):
        (stored,), found = entry.result.cells, asdict(saved_finding(replayed(entry)))
        assert found.pop("reason").replace(LIBRARY_CAVEAT, "") == stored.reason
        assert found == {name: getattr(stored, name) for name in found}, entry.name


@pytest.mark.parametrize("group", GROUPS)
def test_no_verdict_is_wrong(group):
    verdicts = [(entry, replayed(entry).verdict) for entry in entries_of(group)]
    assert [e.name for e, verdict in verdicts if verdict.is_evidence and (verdict == "leak") != e.leaks] == []


@pytest.mark.parametrize("group", GROUPS)
def test_each_file_is_saved_again_whole(group):
    for entry in entries_of(group):
        (stored,), (again,) = entry.result.cells, to_saved(from_saved(entry.result)).cells
        assert replace(again, attempts=(), traces=()) == replace(stored, traces=())
        for old, new in zip(stored.traces, again.traces, strict=True):
            assert replace(new, capabilities=None) == (old if old.at else replace(old, signals={}))


@given(st.data())
def test_a_verdict_does_not_hang_on_its_baseline_or_on_one_sample(data):
    entry = data.draw(st.sampled_from([e for e in entries_of("known") if e.name.startswith("string_inputs")]))
    result = from_saved(entry.result)
    main, shift = result.cells[0].recordings[0], data.draw(st.integers(0, 1 << 32))
    series = {
        name: Series(each.meter, each.at[:], [value + shift * each.meter.is_judged for value in each.values])
        for name, each in main.series.items()
    }
    changed = replace(main, at=main.at[:], seconds=main.seconds[:], series=series)
    changed.remove(data.draw(st.integers(1, len(main.at) - 2)))
    before, after = judge_host(main, result.limits), judge_host(changed, result.limits)
    assert after.verdict is before.verdict
    assert (after.byte_rate or 0) == pytest.approx(before.byte_rate or 0, rel=0.02)
