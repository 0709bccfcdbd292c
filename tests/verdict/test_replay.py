"""Judges real recordings again, whose right answers are known. This is the main test of the verdict."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from corpus.entries import GROUPS, entries_of
from ortdiff.model.recording import Series
from ortdiff.results.convert import from_saved, to_saved
from ortdiff.verdict.host import judge_host
from ortdiff.verdict.wording import describe
from ortdiff.workflows.rejudge import rejudge

# These do not hold the evidence for a verdict, and must not be given one.
WITHOUT_EVIDENCE = {
    # The run ended at once.
    *("counted_ends_at_once", "timed_ends_at_once"),
    # The GPU could not be read or trusted, or the look inside its arena timed out.
    *("leak_wddm_no_totals", "flat_wddm_no_totals", "flat_wddm_greedy_here", "managed", "lost"),
    "gpu_arena_check_times_out",
    # A short and noisy run, recorded without a scan for lost blocks.
    *("sawtooth_slow_200", "session_churn_slow_200", "session_churn_slow_201", "under_sawtooth_slow_202"),
}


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
def test_each_recording_gets_its_right_verdict_and_rate(group):
    for entry in entries_of(group):
        cell = replayed(entry)
        if entry.name in WITHOUT_EVIDENCE:
            assert cell.verdict == "inconclusive", entry.name
        elif entry.leaks:
            assert cell.verdict == "leak", entry.name
            if entry.true_rate:  # a tenth, or more only where the finding itself says that it is less sure
                margin = max(0.1 * entry.true_rate, cell.interval[1] - cell.byte_rate)
                assert cell.byte_rate == pytest.approx(entry.true_rate, abs=margin), entry.name
        else:
            assert cell.verdict.rules_out_leak, entry.name


@pytest.mark.parametrize(
    ("name", "verdict", "words"),
    [
        ("cache_that_fills_in_27_s", "bounded", "levelled off"),
        ("slow_drip_by_the_second", "leak", "KB a second"),
        ("outputs_inside_a_grown_arena", "leak", "measured with the arena off"),
        ("gpu_arena_check_times_out", "inconclusive", "inside the GPU's arena was undecided"),
        ("growth_under_the_threshold", "clean", "which --threshold allows"),
        ("minilm_on_968_shapes", "bounded", "The heap"),
    ],
)
def test_hard_cases_say_what_was_seen(name, verdict, words):
    (cell,) = (
        replayed(e) for group in ("hard_cases", "model_shapes") for e in entries_of(group) if e.name == name
    )
    assert cell.verdict == verdict
    assert words in describe(cell)


@pytest.mark.parametrize("group", GROUPS)
def test_each_file_is_saved_again_whole(group):
    for entry in entries_of(group):
        (stored,), (again,) = entry.result.cells, to_saved(from_saved(entry.result)).cells
        assert replace(again, attempts=(), traces=()) == replace(stored, attempts=(), traces=())
        for old, new in zip(stored.traces, again.traces, strict=True):
            assert replace(new, capabilities=old.capabilities) == (
                old if old.at else replace(old, signals={})
            )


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
