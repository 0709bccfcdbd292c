import re
import subprocess
import sys

import pytest

from fake_builds import LEAKS_AS_TOLD, fake_ort, serve_index

pytestmark = [pytest.mark.wheels, pytest.mark.linux]


def verify(cli, target, broken, fixed, *flags):
    return cli.measure("verify", target, "--broken", broken, "--fixed", fixed, *flags)


@pytest.mark.parametrize(
    ("broken", "fixed", "conclusion", "code"),
    [
        ("1.20.1", "1.21.0", "confirmed", 0),
        ("1.21.0", "1.22.0", "not_reproduced", 125),
    ],
)
def test_claims_about_the_string_leak(cli, broken, fixed, conclusion, code):
    outcome = verify(cli, "string_inputs", broken, fixed)
    assert (outcome.result["conclusion"], outcome.code) == (conclusion, code)
    build = outcome.result["cells"][0]["build"]
    assert build["commit"] in outcome.out
    assert build["sha256"] in outcome.out


def test_the_builds_alternate_and_the_fix_runs_until_the_leak_is_ruled_out(cli, tmp_path):
    setup = "with (HERE / 'order').open('a') as log: log.write(str(ort.LEAK) + ' ')"
    scenario = cli.scenario("time.sleep(0.004 if ort.LEAK else 0.006)\n" + LEAKS_AS_TOLD, setup)
    broken, fixed = fake_ort(tmp_path, "1.50.0", 40_000), fake_ort(tmp_path, "1.51.0")
    result = verify(cli, scenario, broken, fixed, "--timeout", 5).result
    assert result["conclusion"] == "confirmed", result["claim"]
    assert result["claim"]["ruled_out_share"] >= 0.9
    assert re.fullmatch("(40000 )+(0 )+(40000 )+(0 )+", (tmp_path / "order").read_text())
    assert result["cells"][0]["evident_by"] <= result["cells"][1]["iterations"]


@pytest.mark.parametrize(
    ("leak", "conclusion", "code", "words"),
    [
        (1000, "partial", 1, "still 1 KB"),
        (3000, "refuted", 1, "still leaks 3 KB"),
        (-1, "inconclusive", 125, "SIGABRT"),
    ],
)
def test_less_than_a_fix(cli, tmp_path, leak, conclusion, code, words):
    scenario = cli.scenario("if ort.LEAK < 0: os.abort()\n" + LEAKS_AS_TOLD)
    broken, fixed = fake_ort(tmp_path / "a", "1.50.0", 4000), fake_ort(tmp_path / "b", "1.50.0", leak)
    outcome = verify(cli, scenario, broken, fixed, "--iterations", 2000)
    assert (outcome.result["conclusion"], outcome.code) == (conclusion, code)
    assert words in outcome.result["claim"]["reason"]


def test_a_build_without_the_provider_is_not_a_fix(cli, tmp_path):
    scenario = cli.scenario("lose(50_000)", "s.session = load('dense.onnx', ctx.providers)")
    flags = ("--providers", "openvino", "--iterations", 100)
    outcome = verify(cli, scenario, "1.23.0", fake_ort(tmp_path, "1.50.0"), *flags)
    assert (outcome.result["conclusion"], outcome.verdicts) == ("inconclusive", ["leak", "unavailable"])


def test_a_nightly_fix_is_traced_to_its_first_release(cli, tmp_path):
    fake_ort(tmp_path / "feed", "1.50.0.dev20261001001")
    scenario = cli.scenario("if tuple(map(int, ort.__version__.split('.')[:2])) < (1, 21): lose(4000)")
    with serve_index(tmp_path / "feed") as (url, _):
        flags = ("--nightly-index", url, "--find-release", "--iterations", 2000)
        outcome = verify(cli, scenario, "1.19.2", "nightly", *flags)
    assert (outcome.result["conclusion"], outcome.code) == ("confirmed", 0)
    assert outcome.result["claim"]["first_fixed_release"] == "1.21.0"


def test_a_fix_that_no_release_has_yet(cli, tmp_path):
    scenario = cli.scenario("if not hasattr(ort, 'LEAK'): lose(4000)")
    fixed = fake_ort(tmp_path, "1.50.0")
    claim = verify(cli, scenario, "latest", fixed, "--find-release", "--iterations", 2000).result["claim"]
    assert claim["first_fixed_release"] is None
    assert "No release" in claim["release_finding"]


@pytest.mark.parametrize(("candidate", "passes"), [("1.21.0", True), ("1.20.1", False)])
def test_the_example_gates_an_upgrade(pytestconfig, monkeypatch, candidate, passes):
    monkeypatch.setenv("ORT_CANDIDATE", candidate)
    example = pytestconfig.rootpath / "docs" / "examples" / "test_ort_upgrade.py"
    ran = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", example], capture_output=True
    )
    assert (ran.returncode == 0) is passes, ran.stdout
    assert (b"grew by" in ran.stdout) is not passes
