"""From the places that called ORT, and the script's text, to its phases and to what is left of it."""

import textwrap

import pytest

from ortdiff.agents.protocol import RUN, Frame, Site
from ortdiff.measure.program.outline import Outline
from ortdiff.measure.program.phases import phases_of


def site(line, first, last, generation=0, every=1):
    return Site([line], generation, RUN, first, last, (last - first) // every + 1, [1, 1])


def spans(*sites):
    return [(phase.first, phase.last) for phase in phases_of(sites)]


def test_sites_that_take_turns_are_one_phase():
    assert spans(site(1, 1, 99, every=2), site(2, 2, 100, every=2), site(3, 101, 200)) == [
        (1, 100),
        (101, 200),
    ]


def test_a_few_sessions_at_one_site_are_phases_and_many_are_turns():
    sites = [site(1, 100 * n + 1, 100 * n + 100, generation=n) for n in range(4)]
    assert len(spans(*sites[:3])) == 3
    assert spans(*sites) == [(1, 400)]


@pytest.fixture
def outline(tmp_path):
    def outline(text):
        (tmp_path / "s.py").write_text(textwrap.dedent(text).lstrip())
        return Outline(str(tmp_path / "s.py"))

    return outline


def test_how_far_a_loop_has_come(outline):
    text = outline("for i in tqdm(range(2 * N)):\n  run()\nprint(1)")
    frames = [Frame(2, {"i": 9, "N": 50})]
    assert (text.share_done(frames, 10), text.has_more_after(frames), text.is_endless(frames)) == (
        0.1,
        False,
        False,
    )
