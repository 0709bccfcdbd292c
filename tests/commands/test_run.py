"""Real leaks, and real non-leaks, on real wheels."""

import pytest

from accuracy.known import write_trap
from programs import write

pytestmark = [pytest.mark.wheels, pytest.mark.linux]


def test_string_inputs_is_fixed_in_1_21(cli):
    outcome = cli.run("string_inputs", versions="1.15.0,1.20.1,1.21.0,1.32.0")
    assert (outcome.code, outcome.verdicts) == (0, ["leak", "leak", "clean", "clean"])
    assert outcome.transitions == [("fixed", "1.20.1", "1.21.0")]
    assert "fixed in 1.21.0 (last leaking: 1.20.1)" in outcome.out
    assert str(outcome.saved) in outcome.out
    leaking = outcome.result["cells"][1]
    assert leaking["bytes_per_iteration"] == pytest.approx(3600, rel=0.1)
    assert (leaking["signal"], leaking["memory"]) == ("heap", "python_objects")
    assert [repeat["verdict"] for repeat in leaking["repeats"]] == ["leak"]
    assert len({(c["build"]["python"], c["build"]["numpy"]) for c in outcome.result["cells"]}) == 1


def test_kept_output_worsens_in_1_19(cli):
    outcome = cli.run("kept_output", "--iterations", 500, versions="1.18.1,1.19.0")
    assert outcome.transitions == [("worsened", "1.18.1", "1.19.0")]


def test_an_api_that_arrives_leaking_is_no_transition(cli):
    outcome = cli.run("compile_to_bytes", "--iterations", 500, versions="1.22.0,1.23.2")
    assert (outcome.verdicts, outcome.transitions) == (["unsupported", "leak"], [])


def test_a_setting_reaches_the_scenarios_own_session(cli):
    outcome = cli.run("new_shapes", "--set", "enable_mem_pattern=true,false")
    assert outcome.verdicts == ["leak", "clean"]
    assert "enable_mem_pattern=false turns those off" in outcome.result["cells"][0]["reason"]


@pytest.mark.parametrize(
    ("scenario", "iterations", "verdicts"),
    [
        ("session_burst", 48, {"retained"}),
        ("arena_plateau", 600, {"bounded"}),
        ("session_churn", 1000, {"clean", "retained"}),
    ],
)
def test_growth_that_is_no_leak(cli, scenario, iterations, verdicts):
    assert cli.run(scenario, "--iterations", iterations).cell["verdict"] in verdicts


def test_conv3d_scratch_has_two_footprint_edges(cli):
    outcome = cli.run("conv3d_scratch", "--iterations", 24, versions="1.22.0,1.23.2,1.27.0")
    assert outcome.transitions == [
        ("footprint_up", "1.22.0", "1.23.2"),
        ("footprint_down", "1.23.2", "1.27.0"),
    ]


@pytest.mark.parametrize(("trap", "verdict"), [("finite_shapes", "clean"), ("inside_arena", "leak")])
def test_traps(cli, tmp_path, trap, verdict):
    cell = cli.run(write_trap(trap, tmp_path), versions="1.32.0").cell
    assert cell["verdict"] == verdict
    assert verdict != "leak" or cell["bytes_per_iteration"] == pytest.approx(12_800, rel=0.1)


def test_our_own_collections_do_not_hide_garbage(cli):
    step = "cycle = [b'x' * 200_000]; cycle.append(cycle)"
    cell = cli.run(cli.scenario(step, "import gc; gc.disable()"), "--iterations", 1000).cell
    assert cell["verdict"] == "retained"
    assert "garbage collection" in cell["reason"]


def test_an_empty_scenario_reads_zero(cli):
    (trace,) = cli.run(cli.scenario("pass")).cell["traces"]
    late = trace["signals"]["heap"][len(trace["at"]) // 2 :]
    assert max(late) - min(late) < 2048


@pytest.mark.wheels
@pytest.mark.linux
@pytest.mark.parametrize(
    ("command", "target", "cure"),
    [
        ("run", ["lacks.py"], "--with no_such_module"),
        ("bisect", ["--", "{python}", "lacks.py"], "--with no_such_module"),
        ("run", ["opens.py"], "relative path"),
    ],
)
def test_a_failure_that_no_release_cures_stops_the_matrix(cli, command, target, cure):
    write({"lacks.py": "import no_such_module\nprint()", "opens.py": "open('absent.onnx')"})
    outcome = cli.measure(command, "--versions", "1.20.1..1.32.0", *target)
    assert (outcome.code, outcome.verdicts) == (125, ["error", "error"])
    assert cure in outcome.result["notes"][0]


@pytest.mark.wheels
@pytest.mark.linux
def test_a_failure_of_one_release_does_not(cli):
    write({"app.py": "import onnxruntime\nif onnxruntime.__version__ == '1.20.1': open('absent.onnx')"})
    assert len(cli.run("app.py", versions="1.20.1,1.21.0,1.22.0").verdicts) == 3
