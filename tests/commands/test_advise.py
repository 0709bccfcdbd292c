import numpy as np
import pytest

import ortdiff
from fake_builds import LEAKS_AS_TOLD, fake_ort
from ortdiff.compare.advice.headline import headline_of
from ortdiff.compare.advice.releases import Release, best_of, to_avoid
from ortdiff.compare.advice.remedies import effect_on_leak
from ortdiff.compare.agreement import compare_outputs
from ortdiff.measure.cost import has_settled
from ortdiff.scenarios.models import build_model
from synthetic import cell, fixed_run


@pytest.mark.parametrize(("low", "is_settled"), [(590, True), (300, False)])
def test_a_peak_that_has_held_is_final_only_if_rss_does_not_wander(low, is_settled):
    readings = {"rss": [600 << 20, low << 20] * 10, "rss_peak": [610 << 20] * 20}
    assert has_settled(fixed_run(range(1, 21), readings)) == is_settled


@pytest.mark.wheels
@pytest.mark.linux
def test_an_upgrade_for_a_model_is_checked_for_its_outputs(cli, tmp_path):
    (tmp_path / "strings.onnx").write_bytes(build_model("strings.onnx"))
    flags = ("--current", "1.20.1", "--versions", "1.21.0,1.32.0", "--dim", "n=32", "--iterations", 2000)
    outcome = cli.measure("advise", "strings.onnx", *flags)
    assert outcome.out.startswith("Upgrade to 1.21.0")
    assert (outcome.result["recommended_version"], outcome.result["avoid_versions"]) == ("1.21.0", [])
    _, nearest, latest = outcome.result["advice"]["candidates"]
    assert (nearest["outputs_agree"], latest["outputs_agree"], latest["loads"]) == (True, True, True)
    assert any("telemetry" in change for change in latest["changes"])
    assert not any(remedy["effective"] for remedy in outcome.result["remedies"])
    for name in ("markdown", "html", "csv", "junit"):
        assert "Upgrade to 1.21.0" in ortdiff.render(ortdiff.load_result(cli.saved), name)


@pytest.mark.wheels
@pytest.mark.linux
def test_a_setting_where_no_release_helps(cli):
    outcome = cli.measure(
        "advise", "new_shapes", "--current", "1.22.0", "--versions", "1.32.0", "--iterations", 2000
    )
    assert outcome.result["recommended_version"] is None
    assert [r["setting"] for r in outcome.result["remedies"] if r["effective"]] == [
        "enable_mem_pattern=false"
    ]
    assert "session_options.enable_mem_pattern = False" in outcome.out


@pytest.mark.wheels
@pytest.mark.linux
def test_retention_gets_an_allocator_remedy_with_its_saving(cli):
    step = """
        blocks = [bytes([1]) * 40_000 for _ in range(1200)]
        s.pin = os.urandom(40_000) if s.n == 1 else s.pin
    """
    outcome = cli.measure(
        "advise", cli.scenario(step), "--current", "1.22.0", "--versions", "1.22.0", "--iterations", 20
    )
    trim = next(remedy for remedy in outcome.result["remedies"] if remedy["setting"] == "malloc_trim=true")
    assert trim["effective"]
    assert trim["saved_bytes"] > 15 << 20  # each step climbs to 46 MiB, so its median is half of that
    assert trim["peak_saved_bytes"] < 10 << 20  # each step needs its blocks, with or without a trim
    assert trim["time_factor"] > 0


@pytest.mark.wheels
@pytest.mark.linux
def test_a_downgrade_only_where_nothing_later_helps(cli, tmp_path):
    leaks = {"1.20.0": 0, "1.21.0": 0, "1.22.0": 4000, "1.23.0": 40_000}
    wheels = {version: str(fake_ort(tmp_path, version, leak)) for version, leak in leaks.items()}
    flags = ("--current", wheels["1.22.0"], "--versions", ",".join(wheels.values()), "--iterations", 1000)
    result = cli.measure("advise", cli.scenario(LEAKS_AS_TOLD), *flags).result
    assert (result["recommended_version"], result["avoid_versions"]) == ("1.21.0", ["1.23.0"])
    assert result["advice"]["headline"].startswith("Pin to 1.21.0")


@pytest.mark.wheels
@pytest.mark.linux
def test_no_advice_without_a_verdict(cli):
    outcome = cli.measure("advise", cli.scenario("1 / 0"), "--current", "1.22.0")
    assert (outcome.code, outcome.result["recommended_version"], outcome.verdicts) == (125, None, ["error"])


def test_a_build_that_was_measured_once_or_too_coarsely_is_not_recommended():
    current, later = cell("1.0", 4000), cell("4.0", "clean")
    doubtful = [cell("2.0", "clean", repeated=False), cell("3.0", "clean", limit_bytes_per_iteration=3000.0)]
    assert best_of(current, doubtful, []) is None
    assert best_of(current, [*doubtful, later], [cell("0.9", "clean")]) is later


def test_a_remedy_that_only_blunts_the_signal_is_no_cure():
    assert effect_on_leak(cell("1.0", 100), cell("1.0", "clean"))[0]
    assert not effect_on_leak(cell("1.0", 100), cell("1.0", "clean", limit_bytes_per_iteration=200.0))[0]


def test_releases_to_avoid_say_which_were_measured():
    cells = {
        "2": cell("2", 700),
        "3": cell("3", 1e6),
        "4": None,
        "5": cell("5", 1e6),
        "6": None,
        "7": cell("7", 700),
    }
    (avoid,) = to_avoid(cell("1", 700), [Release(*pair) for pair in cells.items()])
    assert avoid.versions == ("3", "4", "5")
    assert "measured on 3, 5" in avoid.reason


def test_outputs_agree_within_rounding_only():
    ours = [np.array([100.0, np.nan], np.float32), np.array([7])]
    assert compare_outputs(ours, [ours[0] + np.float32(0.0625), ours[1]]) == (True, 0.0625)
    assert compare_outputs(ours, [ours[0], ours[1] + 1]) == (False, 1)
    assert compare_outputs(ours, [np.array([100.0, 0], np.float32), ours[1]])[0] is False
    assert compare_outputs(ours, ours[:1]) == (False, None)


def test_the_pin_stops_at_the_last_release_that_was_measured():
    current, others = cell("1.18.1", 700), [cell("1.19.0", 700), cell("1.20.1", 1e6)]
    avoid = to_avoid(current, [Release(each.version, each) for each in others])
    assert headline_of(current, others, None, [], None, avoid)[1] == "onnxruntime>=1.18.1,<=1.19.0"


def test_staying_is_not_advised_without_evidence():
    assert headline_of(cell("1", 700), [cell("2", "error")], None, [], None, [])[0].startswith("No advice")
    assert headline_of(cell("1", "inconclusive"), [], None, [], None, [])[0].startswith("Raise --timeout")
