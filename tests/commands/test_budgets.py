from xml.etree import ElementTree

import pytest

import ortdiff
from fake_builds import LEAKS_AS_TOLD, fake_ort
from ortdiff.cli.exit_codes import parse_fail_on
from ortdiff.errors import InputError
from ortdiff.results.result import Budget, Level


def outcomes_of_budgets(path):
    root = ElementTree.fromstring(ortdiff.render(ortdiff.load_result(path), "junit"))
    return [case[0].tag for case in root.find("testsuite[@name='memory budget']")]


def test_budgets_stand_among_the_words():
    found = parse_fail_on(["Leak, PEAK > 1.5 GiB", "steady>300MB"])
    assert found.words == {"leak"}
    assert found.budgets == (Budget(Level.PEAK, 3 << 29), Budget(Level.STEADY, 300_000_000))


@pytest.mark.parametrize("text", ["peak", "peak<5MiB", "rss>5MiB", "peak>", "peak>=5MiB", "steady>0"])
def test_a_budget_that_cannot_be_read_is_refused(text):
    with pytest.raises(InputError, match="--fail-on: expected"):
        parse_fail_on([text])


@pytest.mark.wheels
@pytest.mark.linux
def test_peak_and_steady_memory_are_held_apart(cli, tmp_path):
    scenario = cli.scenario("pass", setup="s.kept = b'x' * (20 << 20); b'y' * (100 << 20) + s.kept[:1]")
    flags = ("--iterations", 300, "--fail-on", "peak>80MiB,steady>80MiB,steady>10MiB")
    outcome = cli.run(scenario, *flags, versions=fake_ort(tmp_path, "1.90.0"))
    assert (outcome.code, outcomes_of_budgets(cli.saved)) == (1, ["failure", "system-out", "failure"])
    assert "that Python, numpy and ORT take on import" in " ".join(outcome.out.split())


@pytest.mark.wheels
@pytest.mark.linux
@pytest.mark.parametrize(
    ("step", "verdict"), [(LEAKS_AS_TOLD, "leak"), ("ort.LEAK and ort.Newer", "unsupported")]
)
def test_a_budget_never_passes_without_a_final_figure(cli, tmp_path, step, verdict):
    wheels = f"{fake_ort(tmp_path, '1.90.0')},{fake_ort(tmp_path, '1.91.0', leak=4000)}"
    outcome = cli.run(cli.scenario(step), "--iterations", 300, "--fail-on", "steady>1GiB", versions=wheels)
    assert (outcome.code, outcome.verdicts) == (125, ["clean", verdict])
    assert outcomes_of_budgets(cli.saved) == ["system-out", "error"]
