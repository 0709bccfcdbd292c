import os
import subprocess
import sys
from pathlib import Path

import pytest

import ortdiff
from fake_builds import LEAKS_AS_TOLD, fake_ort
from programs import needs

pytestmark = [pytest.mark.wheels, pytest.mark.linux]
SHORT = ("--iterations", 2000)


def test_the_string_leak_is_found_among_all_releases(cli):
    outcome = cli.measure("bisect", "string_inputs", "--versions", "1.15..1.32")
    assert (outcome.code, outcome.transitions) == (0, [("fixed", "1.20.1", "1.21.0")])
    assert len(outcome.verdicts) <= 8
    assert len(outcome.verdicts) + len(outcome.result["not_measured"]) >= 36
    assert "Never measured: 1.15.1" in cli("report", cli.saved, "--verbose").out
    assert "onnxruntime/compare/v1.20.1...v1.21.0" in outcome.out
    assert "onnxruntime/releases/tag/v1.21.0" in outcome.out


def wheels(folder, leaks):
    """All of one version, as the builds of successive commits are."""
    return [fake_ort(folder / str(i), "1.50.0", leak, commit=f"c0ffee{i}") for i, leak in enumerate(leaks)]


def test_wheels_keep_their_order_and_a_hidden_edge_is_a_range(cli, tmp_path):
    scenario = cli.scenario("if ort.LEAK < 0: os.abort()\n" + LEAKS_AS_TOLD)
    builds = ",".join(map(str, wheels(tmp_path, [0, 0, -1, 4000, 4000])))
    outcome = cli.measure("bisect", scenario, "--versions", builds, *SHORT)
    (edge,) = outcome.result["transitions"]
    commits = {cell["id"]: cell["build"]["commit"] for cell in outcome.result["cells"]}
    assert (edge["kind"], commits[edge["before_cell"]], commits[edge["after_cell"]]) == (
        "appeared",
        "c0ffee1",
        "c0ffee3",
    )
    assert len(edge["skipped"]) == 1
    assert "compare/c0ffee1...c0ffee3" in outcome.out


def test_footprint_edges_between_equal_ends(cli, tmp_path):
    scenario = cli.scenario("pass", setup="if ort.LEAK: lose(ort.LEAK << 14)")
    options = ortdiff.Options(iterations=100)
    result = ortdiff.bisect(
        scenario, versions=wheels(tmp_path, [0, 0, 4000, 0]), metric="footprint", options=options
    )
    assert [edge.kind for edge in result.transitions] == ["footprint_up", "footprint_down"]
    assert result.not_measured == ()


def test_exhaustive_measures_all_and_nothing_measured_cannot_tell(cli, tmp_path):
    builds = ",".join(map(str, wheels(tmp_path, [0, 0, 0, 4000, 4000])))
    outcome = cli.measure("bisect", cli.scenario(LEAKS_AS_TOLD), "--versions", builds, "--exhaustive", *SHORT)
    assert outcome.verdicts == ["clean"] * 3 + ["leak"] * 2
    assert cli.measure("bisect", cli.scenario("1 / 0"), "--versions", builds).code == 125


@pytest.mark.parametrize(
    ("seeking", "leaks", "flags", "found"),
    [
        ("appeared", [0, 0, None, 0, 4000, 4000], SHORT, 4),
        ("fixed", [4000, 4000, 0, None, 0, 0], SHORT, 2),
        ("appeared", [0, 0, 0, 4000], ("--providers", "cpy"), None),
    ],
)
@needs("git")
def test_git_bisect_goes_on_to_the_commit(cli, tmp_path, pytestconfig, seeking, leaks, flags, found):
    repository = tmp_path / "repository"
    repository.mkdir()
    env = os.environ | {"ORTDIFF": str(Path(sys.executable).with_name("ortdiff"))}

    def git(*arguments):
        command = [
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            *map(str, arguments),
        ]
        return subprocess.run(command, cwd=repository, env=env, capture_output=True, text=True)

    git("init")
    for i, wheel in enumerate(wheels(tmp_path, leaks)):
        (repository / "build.sh").write_text("exit 1" if leaks[i] is None else f'cp "{wheel}" "$WHEEL_DIR"')
        git("add", ".")
        git("commit", "-m", f"commit {i}")
    git("bisect", "start", "HEAD", f"HEAD~{len(leaks) - 1}")
    script = pytestconfig.rootpath / "scripts" / "bisect_commit.sh"
    ran = git("bisect", "run", script, seeking, cli.scenario(LEAKS_AS_TOLD), "sh build.sh", *flags)
    if found is None:
        assert ran.returncode != 0
        assert "first bad commit" not in ran.stdout
    else:
        assert git("log", "-1", "--format=%s", "bisect/bad").stdout.strip() == f"commit {found}", ran.stderr
