"""The whole path from the CLI through the real pynvml, against stand-ins for NVIDIA's libraries."""

import itertools
import json

import pytest

from fake_builds import serve_index, write_wheel
from fake_gpu import compile_standins, fake_gpu_ort
from ortdiff.builds.cuda import stack_for
from ortdiff.units import MIB

pytestmark = [pytest.mark.wheels, pytest.mark.linux]

SESSION = "s.session = ort.InferenceSession('model', providers=ctx.providers)"
LEAK = "ort.hold(s.n * ort.MIB)"
SLOW = "time.sleep(0.004)"
# As in ORT, the arena is that of the first provider.
IN_AN_ARENA = """
    options = s.session.options.get(s.session.providers[0], {})
    size = s.n * ort.MIB // 2
    ort.hold(size if options.get("arena_extend_strategy") else 1 << (size - 1).bit_length())
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    return compile_standins(tmp_path_factory.mktemp("nvidia"))


@pytest.fixture
def gpu(libraries, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries))
    monkeypatch.setenv("GPU_STATE", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def measure(cli, gpu, tmp_path):
    def run(step, *flags, mode="", provider="cuda", iterations=400, **variables):
        flags = ("--providers", provider, *(("--iterations", iterations) if iterations else ()), *flags)
        wheel = fake_gpu_ort(tmp_path / "wheels")
        return cli.run(cli.scenario(step, SESSION), *flags, versions=wheel, GPU_MODE=mode, **variables).cell

    return run


def test_the_cufft_leak_is_found_before_the_gpu_fills_and_its_fix_is_a_transition(cli, gpu, tmp_path):
    builds = [fake_gpu_ort(tmp_path, "1.23.2", leak=68 * MIB), fake_gpu_ort(tmp_path, "1.24.1")]
    step = """
        assert s.n * ort.LEAK < 7400 * ort.MIB, "the GPU is full"
        ort.InferenceSession('fft', providers=s.providers)
        ort.hold(s.n * ort.LEAK)
    """
    versions = ",".join(map(str, builds))
    outcome = cli.run(cli.scenario(step), "--providers", "cuda", versions=versions, GPU_MODE="small")
    broken, fixed = outcome.result["cells"]
    assert outcome.transitions == [("fixed", "1.23.2", "1.24.1")]
    assert (broken["signal"], broken["stopped_by"]) == ("gpu", "gpu_memory")
    assert broken["bytes_per_iteration"] == pytest.approx(68 * MIB, rel=0.01)
    assert fixed["gpu"]["steady_bytes"] == 400 * MIB
    assert "MB GPU" in outcome.out
    assert outcome.result["machine"]["gpu"] == "2 x Stand-in, driver 580.1"


def test_a_leak_far_below_one_step_of_the_driver_is_found(measure):
    cell = measure("ort.hold(s.n * 3000)", iterations=None)
    assert (cell["verdict"], cell["memory"]) == ("leak", "gpu")
    assert cell["interval"][0] < 3000 < cell["interval"][1]


def test_a_context_that_is_made_late_is_measured_in_the_cpus_column(cli, gpu, tmp_path):
    scenario = cli.scenario("if s.n > 20: ort.hold(s.n * ort.MIB)")
    outcome = cli.run(scenario, "--iterations", 400, "--fail-on", "leak", versions=fake_gpu_ort(tmp_path))
    assert (outcome.code, outcome.cell["memory"]) == (1, "gpu"), outcome.cell["reason"]


@pytest.mark.parametrize("mode", ["", "mig", "no_totals", "greedy_here"])
def test_the_figure_of_the_process_is_used_where_there_is_one(measure, mode):
    leaking, flat = measure(LEAK, mode=mode), measure(SLOW, mode=mode)
    assert (leaking["verdict"], flat["verdict"]) == ("leak", "clean")
    assert leaking["gpu"]["reading"] == flat["gpu"]["reading"] == "process"
    assert leaking["bytes_per_iteration"] == pytest.approx(MIB, rel=0.03)
    assert "host memory grew by under" in leaking["reason"]


@pytest.mark.parametrize("mode", ["wddm", "zero", "host_pids", "no_permission", "wddm,greedy_elsewhere"])
def test_the_total_of_the_device_in_use_stands_in_as_weaker_evidence(measure, mode):
    leaking, flat = measure(LEAK, mode=mode), measure(SLOW, mode=mode)
    assert (leaking["verdict"], flat["verdict"]) == ("leak", "clean")
    assert leaking["bytes_per_iteration"] == pytest.approx(MIB, rel=0.03)
    assert all("weaker evidence" in cell["reason"] for cell in (leaking, flat))


def test_a_library_without_the_newest_calls_still_gives_totals(measure, tmp_path):
    cell = measure(LEAK, LD_LIBRARY_PATH=str(compile_standins(tmp_path, "-DWITHOUT_V3")))
    assert (cell["verdict"], cell["gpu"]["reading"]) == ("leak", "device")


@pytest.mark.parametrize(
    ("mode", "step", "words"),
    [
        ("wddm,no_totals", "pass", "could not be read"),
        ("lost", "ort.hold(0, managed=s.n > 300)", "GPU is lost"),
        ("", "ort.hold(0, managed=s.n * ort.MIB)", "managed memory"),
        ("wddm,greedy_here", SLOW, "GPU"),
    ],
)
def test_without_a_reading_to_trust_there_is_no_verdict(measure, mode, step, words):
    cell = measure(step, mode=mode)
    assert cell["verdict"] == "inconclusive"
    assert words in cell["reason"]


def test_the_host_is_still_judged_without_a_reading(measure):
    assert measure("lose(12_000)", mode="wddm,no_totals")["verdict"] == "leak"
    alone = measure("pass", "--host-only", mode="wddm,no_totals")
    assert (alone["verdict"], alone["gpu"]["reading"]) == ("clean", "none")
    assert "not measured" in alone["reason"]


def test_a_gpu_cache_that_levels_off_is_bounded(measure):
    assert measure("ort.hold(min(s.n, 50) * ort.MIB)")["verdict"] == "bounded"


def test_a_leak_inside_a_doubling_arena_is_revealed(measure):
    cell = measure(IN_AN_ARENA, iterations=512)
    assert cell["verdict"] == "leak"
    assert cell["bytes_per_iteration"] == pytest.approx(MIB / 2, rel=0.05)


def test_tensorrts_arena_cannot_be_looked_into_so_its_growth_is_not_cleared(measure):
    cell = measure(IN_AN_ARENA.replace("s.n", "(64 + s.n // 8)"), provider="tensorrt-fp16")
    assert cell["verdict"] == "inconclusive"
    assert "cannot be made on tensorrt-fp16" in cell["reason"]
    assert [trace["role"] for trace in cell["traces"]] == ["main"]
    assert measure("pass", provider="tensorrt")["verdict"] == "clean"


def test_the_device_is_idle_at_each_checkpoint(measure, tmp_path):
    cell = measure(
        "if s.n == 400: (HERE / 'waits').write_text(str(ctypes.c_int.in_dll(ort.cuda, 'waits').value))"
    )
    assert int((tmp_path / "waits").read_text()) == len(cell["traces"][0]["at"]) - 1


def test_a_scenario_that_uses_the_gpu_by_itself_is_seen_on_the_cpu_provider(measure):
    assert measure(LEAK, provider="cpu")["memory"] == "gpu"


def test_a_provider_that_draws_is_judged_on_nvmls_graphics_processes(measure):
    webgpu = {"provider": "webgpu", "mode": "graphics"}
    leaking, flat = measure(LEAK, "--force", **webgpu), measure("pass", "--force", **webgpu)
    assert (leaking["verdict"], leaking["signal"], leaking["memory"]) == ("leak", "gpu_graphics", "gpu")
    assert leaking["bytes_per_iteration"] == pytest.approx(MIB, rel=0.03)
    assert (flat["verdict"], flat["gpu"]["steady_bytes"]) == ("clean", 400 * MIB)
    assert flat["attempts"][0]["checks"]["inapplicable_cross_checks"] == ["pattern_off"]


def test_a_gpu_name_that_is_not_utf_8_is_only_shown_oddly(cli, measure):
    assert measure("pass", provider="cpu", mode="odd_name", iterations=100)["verdict"] == "clean"
    assert json.loads(cli.saved.read_text())["machine"]["gpu"] == "2 x Stand-in \ufffd, driver 580.1"


def test_cells_take_turns_on_a_gpu(cli, gpu, tmp_path):
    step = f"{SLOW}\nwith open(HERE / 'turns', 'a') as file: print(ort.__version__, file=file)"
    versions = ",".join(str(fake_gpu_ort(tmp_path, version)) for version in ("1.20.0", "1.21.0"))
    cli.run(
        cli.scenario(step, SESSION), "--providers", "cuda", "--iterations", 100, "-j", 2, versions=versions
    )
    turns = [version for version, _ in itertools.groupby((tmp_path / "turns").read_text().split())]
    assert sorted(turns) == ["1.20.0", "1.21.0"]


@pytest.mark.parametrize(
    ("variables", "provider", "words"),
    [
        ({"GPU_MODE": "unloaded"}, "cuda", "no working NVIDIA driver"),
        ({"GPU_MODE": "no_gpu"}, "cuda", "reports no GPU"),
        ({"GPU_MODE": "old_driver"}, "cuda", "needs NVIDIA driver 525"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "cuda", "hides every GPU"),
        ({}, "tensorrt", "TensorRT 10 is not on this machine"),
    ],
)
def test_what_cannot_run_is_known_before_any_download(cli, gpu, tmp_path, variables, provider, words):
    cache = tmp_path / "cache"
    outcome = cli.run("run_loop", "--providers", provider, ORTDIFF_CACHE=str(cache), **variables)
    assert outcome.cell["verdict"] == "unavailable"
    assert words in outcome.cell["reason"]
    assert not (cache / "envs").exists()


def test_cuda_wheels_are_announced_installed_and_put_on_the_library_path(cli, gpu, tmp_path):
    index = tmp_path / "index"
    fake_gpu_ort(index, "1.23.2")
    write_wheel(
        index, "numpy", "1.26.4", {"numpy/__init__.py": "__version__ = '0'", "numpy/random.py": "seed = id"}
    )
    for requirement in stack_for("1.23.2").requirements:
        name = requirement.partition("~")[0]
        write_wheel(index, name, "9.1", {f"nvidia/{name.split('-')[-2]}/lib/padding": "0" * MIB})
    step = "assert 'site-packages/nvidia/cudnn/lib' in os.environ['LD_LIBRARY_PATH']"
    scenario = cli.scenario(step, SESSION)
    with serve_index(index) as (url, _):
        variables = {"PIP_INDEX_URL": url, "PIP_EXTRA_INDEX_URL": url, "PIP_FIND_LINKS": str(tmp_path)}
        variables |= {"ORTDIFF_CACHE": str(tmp_path / "cache"), "PIP_CONFIG_FILE": "/dev/null"}
        outcome = cli.run(scenario, "--providers", "cuda", "--iterations", 60, versions="1.23.2", **variables)
    assert outcome.cell["verdict"] == "clean"
    assert outcome.err.index("downloading about 7") < outcome.err.index("installing")


def test_doctor_names_the_gpu_and_the_cure_for_what_is_missing(cli, gpu):
    rows = {
        line.split()[0]: line for line in reversed(cli("doctor", GPU_MODE="wddm").out.splitlines()) if line
    }
    assert "weaker evidence" in rows["NVML"]
    assert [rows[name].split()[1] for name in ("cpu", "cuda", "tensorrt", "coreml")] == [
        "yes",
        "yes",
        "no",
        "no",
    ]
    assert "TENSORRT_HOME" in rows["Install"]
