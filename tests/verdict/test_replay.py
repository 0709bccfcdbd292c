"""Judges real recordings again, whose right answers are known. This is the main test of the rule."""

import pytest

from corpus.entries import GROUPS, entries_of
from ortdiff.verdict.judge import judge

# These do not hold the evidence for a verdict, and must not be given one.
WITHOUT_EVIDENCE = {
    # The run ended at once.
    *("counted_ends_at_once", "timed_ends_at_once", "bursts_twin_802"),
    # The GPU could not be read or trusted, or the look inside its arena timed out.
    *("leak_wddm_no_totals", "flat_wddm_no_totals", "flat_wddm_greedy_here", "managed", "lost"),
    "gpu_arena_check_times_out",
}


def replayed(entry):
    (cell,) = entry.result.cells
    return judge(cell.recordings, cell.attempts[0].limits, cell.attempts[0].checks)


def test_the_corpus_is_large_and_has_each_verdict():
    cells = [entry.result.cells[0] for group in GROUPS for entry in entries_of(group)]
    assert len(cells) >= 200
    assert {cell.verdict for cell in cells} == {"leak", "retained", "bounded", "clean", "inconclusive"}
    assert {cell.axis for cell in cells} == {"iteration", "round", "millisecond"}


@pytest.mark.parametrize("group", GROUPS)
def test_each_recording_gets_its_right_verdict_and_rate(group):
    for entry in entries_of(group):
        found = replayed(entry)
        if entry.name in WITHOUT_EVIDENCE:
            assert found.verdict == "inconclusive", entry.name
        elif entry.leaks:
            assert found.verdict == "leak", entry.name
            if entry.true_rate:  # a tenth, or more only where the finding itself says that it is less sure
                margin = max(0.1 * entry.true_rate, found.interval[1] - found.byte_rate)
                assert found.byte_rate == pytest.approx(entry.true_rate, abs=margin), entry.name
        else:
            assert found.verdict.rules_out_leak, entry.name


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
    groups = ("hard_cases", "model_shapes")
    (found,) = (replayed(each) for group in groups for each in entries_of(group) if each.name == name)
    assert found.verdict == verdict
    assert words in found.reason
