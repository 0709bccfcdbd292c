import sys
from pathlib import Path

import pytest

from ortdiff.builds.providers.readiness import find_obstacle
from ortdiff.builds.providers.table import PROVIDERS
from ortdiff.units import MIB

pytestmark = [pytest.mark.wheels, pytest.mark.linux]
OPENVINO = ("--providers", "openvino")


def test_openvino_session_churn_is_fixed_in_1_24(cli):
    outcome = cli.run("session_churn", *OPENVINO, "--iterations", 72, versions="1.22.1,1.23.0,1.24.1")
    assert outcome.verdicts[:2] == ["unavailable", "leak"]
    assert outcome.transitions == [("fixed", "1.23.0", "1.24.1")]
    assert outcome.result["cells"][1]["placement"]["nodes_on_provider"] > 0


_RUN_STRINGS = "load('strings.onnx', s.providers).run(None, {'x': np.array(['a'], dtype=object)})"


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("s.session.get_inputs(); load('dense.onnx', ['CPUExecutionProvider'])", "not on openvino"),
        (
            "if s.n == 40: load('dense.onnx', [(s.providers[0][0], {'device_type': 'GPU.7'})])",
            "not on openvino",
        ),
        (_RUN_STRINGS, "every node of its model ran on CPU"),
        (f"if s.n == 40: {_RUN_STRINGS}", "every node of its model ran on CPU"),
    ],
    ids=["ignores_providers", "late_fallback", "no_nodes", "late_model_without_nodes"],
)
def test_a_fallback_is_never_clean(cli, step, words):
    scenario = cli.scenario(step, "s.session = load('dense.onnx', ctx.providers)")
    outcome = cli.run(scenario, *OPENVINO, "--iterations", 60, versions="1.23.0")
    assert (outcome.code, outcome.cell["verdict"]) == (125, "unavailable")
    assert words in outcome.cell["reason"]


def test_a_scenario_without_sessions_says_nothing_of_a_provider(cli):
    outcome = cli.run(cli.scenario("pass"), *OPENVINO, "--iterations", 60, versions="1.23.0")
    assert outcome.verdicts == ["unavailable"]


def test_cuda_without_a_driver_downloads_nothing(cli, tmp_path):
    if not find_obstacle(PROVIDERS["cuda"], None):
        pytest.skip("this machine has an NVIDIA GPU")
    outcome = cli.run("run_loop", "--providers", "cuda", ORTDIFF_CACHE=str(tmp_path / "cache"))
    assert outcome.cell["verdict"] == "unavailable"
    assert "NVIDIA driver" in outcome.cell["reason"]
    assert "cuda-sim" in outcome.cell["reason"] or sys.platform != "linux"
    assert not (tmp_path / "cache" / "envs").exists()


def test_a_forced_cuda_cell_is_never_a_cpu_measurement(cli):
    outcome = cli.run(
        "run_loop", "--providers", "cuda", "--force", "--no-cuda-wheels", CUDA_VISIBLE_DEVICES=""
    )
    assert outcome.cell["build"]["python"], "the real wheel was installed"
    assert outcome.cell["verdict"] in ("unavailable", "crashed")


@pytest.mark.parametrize(("provider", "version"), [("webgpu", "1.27.0"), ("webgpu-plugin", "1.32.0")])
def test_webgpu_leaks_mappings_beside_a_live_session(cli, software_vulkan, provider, version):
    cell = cli.run("churn_beside_live", "--providers", provider, "--iterations", 60, versions=version).cell
    assert (cell["verdict"], cell["memory"]) == ("leak", "mappings")
    assert cell["bytes_per_iteration"] == pytest.approx(MIB, rel=0.1)
    assert cell["placement"]["nodes_on_provider"] == 4


def test_a_provider_with_options_is_a_column_of_its_own(cli):
    names = "openvino,openvino:device_type=GPU.7,NoSuchExecutionProvider@onnxruntime"
    outcome = cli.run("run_loop", "--providers", names, "--iterations", 60, versions="1.23.0")
    assert [cell["provider"] for cell in outcome.result["cells"]] == names.split(",")
    assert outcome.verdicts == ["clean", "unavailable", "unavailable"]


def test_openvinos_plugin_runs_on_an_intel_cpu_and_names_any_other(cli):
    cell = cli.run("run_loop", "--providers", "openvino-plugin", "--iterations", 200, versions="1.32.0").cell
    assert cell["build"]["plugin"].startswith("onnxruntime-ep-openvino ")
    if "GenuineIntel" in Path("/proc/cpuinfo").read_text():
        assert (cell["verdict"], cell["placement"]["nodes_on_provider"] > 0) == ("clean", True)
    else:
        assert cell["verdict"] == "unavailable"
        assert (
            "offers no device for OpenVINOExecutionProvider on this machine, whose hardware" in cell["reason"]
        )


def test_an_option_that_the_provider_rejects_is_named(cli):
    cell = cli.run("run_loop", *OPENVINO, "--set", "provider.no_such_option=1", versions="1.23.0").cell
    assert cell["verdict"] == "unavailable"
    assert "no_such_option" in cell["reason"]


def test_forbidding_the_cpu_fallback_works_wherever_it_is_set(cli):
    flags = ("--providers", "cpu,openvino", "--set", "session.disable_cpu_ep_fallback=1", "--iterations", 60)
    outcome = cli.run("run_loop", *flags, versions="1.23.0")
    assert outcome.verdicts == ["unavailable", "clean"]
    assert "forbids the CPU provider" in outcome.result["cells"][0]["reason"]
    setup = """
        options = ort.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        s.session = ort.InferenceSession(str(HERE / "dense.onnx"), options, providers=ctx.providers)
    """
    scenario = cli.scenario("s.session.run(None, {'x': np.ones((1, 128), np.float32)})", setup)
    assert cli.run(scenario, *OPENVINO, "--iterations", 60, versions="1.23.0").verdicts == ["clean"]
