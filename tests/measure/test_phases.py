"""From the places that called ORT, and the script's text, to its phases and the statements to repeat."""

import textwrap

import pytest

from ortdiff.agents.protocol import Frame, Site
from ortdiff.measure.sources.script.outline import Outline
from ortdiff.measure.sources.script.phases import MOST_GENERATIONS, phases_of


def site(line, first, last, generation=0, every=1):
    return Site([line], [], generation, True, first, last, (last - first) // every + 1, [1, 1])


def spans(*sites, generations=MOST_GENERATIONS):
    return [(phase.first, phase.last) for phase in phases_of(sites, generations)]


def test_sites_that_take_turns_are_one_phase():
    assert spans(site(1, 1, 99, every=2), site(2, 2, 100, every=2), site(3, 101, 200)) == [
        (1, 100),
        (101, 200),
    ]


def test_a_few_sessions_at_one_site_are_phases_and_many_are_turns():
    sites = [site(1, 100 * n + 1, 100 * n + 100, generation=n) for n in range(4)]
    assert len(spans(*sites[:3])) == 3
    assert spans(*sites) == [(1, 400)]
    assert spans(*sites[:3], generations=1) == [(1, 300)]


@pytest.fixture
def outline(tmp_path):
    def outline(text):
        (tmp_path / "s.py").write_text(textwrap.dedent(text).lstrip())
        return Outline(str(tmp_path / "s.py"))

    return outline


@pytest.mark.parametrize(
    ("text", "lines", "main_lines", "repeated"),
    [
        ("def f():\n  for _ in a: run()\nfor _ in b: f()", [3, 2], [], [3, 2]),
        ("def f():\n  run()\n  leak()\nlist(pool.map(f, a))", [2], [4], [4]),
        ("def f():\n  for _ in a: run()\nthread.join()", [2], [3], [2]),
        ("while camera.read():\n  run()\n  leak()", [2], [], []),
    ],
)
def test_only_whole_turns_are_repeated(outline, text, lines, main_lines, repeated):
    assert [each.lineno for each in outline(text).repeatable(lines, main_lines)] == repeated


def test_how_far_a_loop_has_come(outline):
    text = outline("for i in tqdm(range(2 * N)):\n  run()\nprint(1)")
    frames = [Frame(2, {"i": 9, "N": 50})]
    assert (text.share_done(frames, 10), text.has_more_after(frames), text.is_endless(frames)) == (
        0.1,
        False,
        False,
    )
