"""A long message is shortened between words."""

from hypothesis import given
from hypothesis import strategies as st

from ortdiff.agents.excerpts import beginning, ending
from ortdiff.agents.python.failures import describe_failure
from ortdiff.builds.environments.uv import cause_of_failure
from ortdiff.system.processes.supervisor import Finished

WORDS = st.lists(st.text("ab/-'é", min_size=1, max_size=12), min_size=1, max_size=40)


@given(WORDS, st.integers(32, 120))
def test_an_excerpt_holds_whole_words_and_says_that_it_is_one(words, most):
    text = " ".join(words)
    first, last = beginning(text, most), ending(text, most)
    if len(text) <= most:
        assert first == last == text
        return
    assert most - 17 <= len(first) <= most
    assert most - 17 <= len(last) <= most
    assert first.split() == [*words[: len(first.split()) - 1], "..."]
    assert last.split() == ["...", *words[1 - len(last.split()) :]]


def test_text_without_spaces_is_not_lost():
    assert beginning("open /models/english/large/model.onnx", 30) == "open /models/english/large ..."
    assert ending("open /models/english/large/model.onnx", 24) == "... large/model.onnx"
    assert beginning("错" * 50, 10) == "错" * 6 + " ..."


def test_a_targets_error_and_an_installers_end_on_a_word():
    said = "unmistakable " * 1000
    error = describe_failure(ValueError(said))
    assert error.summary.endswith(" unmistakable ...")
    assert error.traceback.startswith("... unmistakable ")
    assert cause_of_failure(Finished(1, f"error: {said}")).endswith(" unmistakable ...")
