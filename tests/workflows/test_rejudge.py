"""`ortdiff report --rejudge`. Each test that measures also checks that its result is judged alike again."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

import ortdiff
from ortdiff.compare.fixes import conclude
from ortdiff.compare.transitions import find_edges
from ortdiff.model.advice import Advice
from ortdiff.model.measurement import Measurement
from ortdiff.model.result import Result
from ortdiff.results.convert import from_saved
from ortdiff.results.file import save_result
from ortdiff.workflows.rejudge import rejudge
from synthetic import cell, measured, simulate

STORED = Path(__file__).parents[1] / "data" / "schema1.json"
LEAK, FLAT = (measured(simulate(lambda n, rate=rate: rate * n))[:1] * 2 for rate in (4000, 0))
WITHOUT_PROCESSES = """
import sys
from ortdiff.cli.main import main

def forbid(event, arguments):
    if event in ("subprocess.Popen", "os.exec", "os.fork", "os.posix_spawn", "os.spawn", "os.system"):
        raise SystemExit(f"started a process: {arguments}")

sys.addaudithook(forbid)
main()
"""


def test_a_released_file_keeps_its_verdicts_and_no_process_starts(cli):
    command = [sys.executable, "-c", WITHOUT_PROCESSES, "report", STORED, "--rejudge", "--json", "again.json"]
    subprocess.run(command, check=True, capture_output=True)
    stored, again = ortdiff.load_result(STORED), ortdiff.load_result("again.json")
    assert replace(again, cells=()) == replace(stored, cells=())
    for old, new in zip(stored.cells, again.cells, strict=True):
        assert (new.verdict, new.footprint) == (old.verdict, old.footprint)
        rate = old.bytes_per_iteration
        assert new.bytes_per_iteration == (None if rate is None else pytest.approx(rate, rel=0.01))


def test_only_the_flag_changes_a_stored_verdict(cli):
    cells = (cell("1.0", 4000, measurements=LEAK), cell("2.0", 4000, measurements=FLAT))
    save_result(Result(cells=cells, command=("ortdiff", "run")), Path("r.json"))
    before = Path("r.json").read_bytes()
    assert "fixed in" not in cli("report", "r.json").out
    shown = " ".join(cli("report", "r.json", "--rejudge").out.split())
    assert "fixed in 2.0 (last leaking: 1.0)" in shown
    assert "changed case/2.0/cpu from leak to clean" in shown
    assert Path("r.json").read_bytes() == before


def test_what_rested_on_a_changed_verdict_goes_with_it():
    cells = (cell("1.0", 4000, measurements=LEAK), cell("2.0", "clean", measurements=LEAK))
    conclusion, claim = conclude(*cells)
    stored = Result(
        cells=cells,
        command=("ortdiff", "verify"),
        transitions=tuple(edge.as_transition() for edge in find_edges(cells)),
        conclusion=conclusion,
        claim=replace(claim, first_fixed_release="2.0"),
        advice=Advice(headline="Upgrade to 2.0."),
        recommended_version="2.0",
    )
    again = rejudge(stored)
    assert (stored.conclusion, again.conclusion, again.transitions) == ("confirmed", "refuted", ())
    assert again.claim.first_fixed_release is again.advice is again.recommended_version is None


def test_repeats_that_disagree_still_leave_no_verdict():
    stored = Result(cells=(cell("1.0", 4000, measurements=(LEAK[0], FLAT[0])),), command=("ortdiff", "run"))
    assert rejudge(stored).cells[0].verdict == "inconclusive"


def test_two_files_that_disagree_stay_undecided_once_joined(cli):
    for name, what, measurements in (("a", 4000, LEAK), ("b", "clean", FLAT)):
        save_result(Result(cells=(cell("1.0", what, measurements=measurements),)), Path(name))
    cli("report", "a", "b", "--json", "joined.json")
    assert "Two results disagree" in cli("report", "joined.json", "--rejudge").out


def test_an_older_file_keeps_a_verdict_that_its_samples_do_not_explain():
    samples_only = Measurement(recordings=FLAT[0].recordings, limits=FLAT[0].limits)
    fell_back = cell("1.0", "unavailable", repeated=False, footprint=None, measurements=(samples_only,))
    assert rejudge(Result(cells=(fell_back,), command=("ortdiff", "run"))).cells == (fell_back,)


@pytest.mark.wheels
@pytest.mark.linux
def test_a_fallback_is_unavailable_again_whatever_the_file_says(cli):
    scenario = cli.scenario("pass", "load('dense.onnx', ['CPUExecutionProvider'])")
    result = cli.run(scenario, "--providers", "openvino", versions="1.23.0").result
    stored = dict(result["cells"][0])
    result["cells"][0] |= {"verdict": "clean", "reason": "No growth."}
    Path("edited.json").write_text(json.dumps(result))
    cli("report", "edited.json", "--rejudge", "--json", "again.json")
    assert stored["verdict"] == "unavailable"
    assert json.loads(Path("again.json").read_text())["cells"] == [stored]


def test_an_older_joined_file_is_not_judged_by_the_limits_of_its_first_part():
    stored = json.loads(STORED.read_text())
    stored |= {"command": [], "limits": stored["limits"] | {"threshold_bytes": 10**9}}
    Path("joined.json").write_text(json.dumps(stored))
    again = rejudge(from_saved(ortdiff.load_result("joined.json")))
    assert [each.verdict for each in again.cells] == [each["verdict"] for each in stored["cells"]]


def test_a_change_is_told_beside_the_other_notes_even_when_files_are_joined(cli):
    changing = cell("1.0", 4000, measurements=FLAT)
    save_result(Result(cells=(changing,), command=("ortdiff", "run"), notes=("Mind this.",)), Path("a"))
    save_result(
        Result(cells=(cell("2.0", "clean", measurements=FLAT),), command=("ortdiff", "run")), Path("b")
    )
    assert "Mind this." in cli("report", "a", "--rejudge").out
    assert "from leak to clean" in " ".join(cli("report", "a", "b", "--rejudge").out.split())


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda trace: trace.pop("seconds"), "lack their times"),
        (lambda trace: trace["at"].reverse(), "do not increase"),
        (lambda trace: trace["signals"].pop("rss"), "lack the RSS"),
    ],
)
def test_damaged_samples_are_refused_but_still_drawn(cli, damage, words):
    stored = json.loads(STORED.read_text())
    damage(stored["cells"][0]["traces"][0])
    Path("r.json").write_text(json.dumps(stored))
    outcome = cli("report", "r.json", "--rejudge")
    assert (outcome.code, outcome.err.count("\n"), cli("report", "r.json").code) == (2, 1, 0)
    assert words in outcome.err
