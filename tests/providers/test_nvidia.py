"""CUDA, cuDNN and TensorRT, with stand-ins for their libraries and for the driver's."""

import os
import subprocess
import sys

import pytest

from fake_builds import fake_numpy, write_wheel
from fake_gpu import compile_standins, fake_gpu_ort
from ortdiff.builds.cuda import for_gpus, stack_for
from ortdiff.builds.providers.tensorrt import find_tensorrt, library_name
from ortdiff.measure.program.endings import OutputWatcher
from ortdiff.system.platforms import PLATFORM
from ortdiff.system.platforms.interface import Launch
from ortdiff.system.processes.supervisor import Supervisor
from programs import require

_CAPABILITY = """
#include <stdlib.h>
int nvmlDeviceGetCudaComputeCapability(void *device, int *major, int *minor) {
    int number = atoi(getenv("GPU_CAPABILITY"));
    return *major = number / 10, *minor = number % 10, 0;
}
"""
_LIBRARIES = {
    "libcudart.so.12": "int cudaRuntimeGetVersion(int *version) { return *version = 12080, 0; }",
    "libcudnn.so.9": "unsigned long cudnnGetVersion(void) { return 91002; }",
    "trt/lib/libnvinfer.so.10.9.0": 'const char *nvrtc = "libnvrtc.so.12";'
    "int getInferLibVersion(void) { return 100900; }",
}


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    require("cc")
    folder = tmp_path_factory.mktemp("nvidia")
    (folder / "trt" / "lib").mkdir(parents=True)
    for name, source in _LIBRARIES.items():
        command = ["cc", "-shared", "-fPIC", "-Werror", "-xc", "-", "-o", folder / name]
        subprocess.run(command, input=source, text=True, check=True)
    (folder / "trt" / "lib" / "libnvinfer.so.10").symlink_to("libnvinfer.so.10.9.0")
    (folder / "capability.c").write_text(_CAPABILITY)
    return compile_standins(folder, folder / "capability.c")


@pytest.fixture
def machine(libraries, tmp_path, monkeypatch):
    """Two GPUs, a TensorRT 10.9 for CUDA 12, and an index with two releases and NVIDIA's wheels."""
    index = tmp_path / "index"
    fake_numpy(index)
    for version in ("1.23.2", "1.27.0"):
        fake_gpu_ort(index, version)
    for requirement in stack_for("1.23.2").requirements:
        for version in ("9.10.2", "9.20.0"):
            name = requirement.partition("~")[0]
            write_wheel(index, name, version, {f"{name.split('-')[-2]}_wheel.py": f"VERSION = {version!r}"})
    variables = {"LD_LIBRARY_PATH": libraries, "TENSORRT_HOME": libraries / "trt", "GPU_STATE": tmp_path}
    variables |= {"GPU_CAPABILITY": 86, "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": index}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.linux
def test_an_older_gpu_gets_a_cudnn_that_runs_on_it_and_no_cuda_13(cli, machine):
    setup = """
        import cudnn_wheel
        assert cudnn_wheel.VERSION == "9.10.2"
        s.session = ort.InferenceSession("model", providers=ctx.providers)
    """
    flags = ("--providers", "cuda,tensorrt", "--iterations", 60)
    outcome = cli.run(cli.scenario("pass", setup), *flags, versions="1.23.2,1.27.0", GPU_CAPABILITY="70")
    assert outcome.verdicts == ["clean", "unavailable", "unavailable", "unavailable"]
    for cell, what in zip(outcome.result["cells"][1:], ["CUDA 13", "TensorRT 10", "CUDA 13"], strict=True):
        assert what in cell["reason"]
        assert "compute capability 7.5; this machine's has 7.0" in cell["reason"]


def test_a_recipe_follows_the_gpus_of_the_machine_that_runs_it():
    usual = stack_for("1.23.2").requirements
    held_back = for_gpus(usual, [(6, 1), (8, 6)])
    assert held_back == (*usual, "nvidia-cudnn-cu12<9.11") == for_gpus(held_back, [(7, 0)])
    assert for_gpus(held_back, [(7, 5)]) == for_gpus(usual, []) == usual
    assert for_gpus(stack_for("1.18.1").requirements, [(6, 1)]) == stack_for("1.18.1").requirements


def test_tensorrt_home_comes_first_unless_it_is_for_another_cuda(tmp_path, monkeypatch):
    home, system = tmp_path / "home" / "lib", tmp_path / "system"
    for folder, mark in ((home, b"\0libnvrtc.so.12\0"), (system, b"Cuda compilation tools, release 13.2, V")):
        folder.mkdir(parents=True)
        (folder / library_name(77)).write_bytes(mark)
    monkeypatch.setenv("TENSORRT_HOME", str(home.parent))
    monkeypatch.setenv(PLATFORM.library_path, str(system))
    found = {cuda: find_tensorrt(77, cuda) for cuda in (None, 11, 12, 13)}
    assert {cuda: (each.cuda, each.folders) for cuda, each in found.items()} == {
        None: (12, (home,)),
        11: (12, (home,)),
        12: (12, (home,)),
        13: (13, ()),
    }
    assert find_tensorrt(78) is None


# As TensorRT does, a session builds its engine unless the cache has it. A new shape widens the engine.
_BUILDING = """
    def session():
        options = ort.InferenceSession("model", providers=ctx.providers).options["TensorrtExecutionProvider"]
        assert options["trt_fp16_enable"] == "True"
        folder = options.get("trt_engine_cache_enable") == "True" and options["trt_engine_cache_path"]
        engine = Path(folder or HERE, "engine" if folder else "never")
        with open(HERE / "log", "a") as log:
            print(engine.read_text() if engine.exists() else "built", file=log)
        if folder and not engine.exists():
            time.sleep(float(os.environ["BUILD_S"]))
        if folder:
            engine.write_text("widened" if engine.exists() else "cached")
    session()
    session()
"""


@pytest.mark.linux
def test_an_engine_is_built_once_and_versions_are_recorded(cli, machine, tmp_path):
    scenario = cli.scenario("ort.hold(80 * ort.MIB)", _BUILDING)
    flags = ("--providers", "tensorrt-fp16", "--iterations", 100)
    ran, other = cli.run(scenario, *flags, versions="1.23.2,1.27.0", BUILD_S="0").result["cells"]
    assert (ran["verdict"], ran["placement"]["checked"]) == ("clean", True), ran["reason"]
    log = (tmp_path / "log").read_text().split()
    assert log == ["built", "built", *["cached", "built"] * len(ran["traces"])]
    versions = {name: ran["build"][name] for name in ("cuda", "cudnn", "tensorrt", "driver")}
    assert versions == {"cuda": "12.8", "cudnn": "9.10.2", "tensorrt": "10.9.0", "driver": "580.1"}
    assert other["verdict"] == "unavailable"
    assert "TensorRT 10 for CUDA 13; this machine's is for CUDA 12" in other["reason"]


@pytest.mark.linux
def test_building_an_engine_does_not_count_against_the_time_limit(cli, machine, tmp_path):
    flags = ("--providers", "tensorrt-fp16", "--timeout", 0.5)
    cell = cli.run(cli.scenario("pass", _BUILDING), *flags, versions="1.23.2", BUILD_S="1.5").cell
    assert cell["placement"]["checked"]
    assert (tmp_path / "log").read_text().split()[:2] == ["built", "built"]


def test_a_fallback_is_heard_in_utf_16_as_ort_logs_on_windows():
    logged = "[W:onnxruntime] Failed to create CUDAExecutionProvider.\n".encode("utf-16-le") + b"step 7\n"
    code, lines = f"import os; os.write(2, {logged!r})", OutputWatcher(r"^step (\d+)", None)
    with Supervisor().launch(Launch([sys.executable, "-c", code], os.environ), lines.feed) as child:
        child.wait()
    assert (lines.fell_back, lines.count) == (True, 7)
    assert "Failed to create CUDAExecutionProvider" in child.output
