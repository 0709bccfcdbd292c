import tomllib
from pathlib import Path

import pytest

from ortdiff import InputError, Options
from ortdiff.builds.cuda import stack_for
from ortdiff.builds.providers.naming import find_provider
from ortdiff.builds.providers.table import PROVIDERS
from ortdiff.scenarios.builtin import builtin_names
from ortdiff.targets.request import make_request

MATRICES = Path(__file__).parents[2] / "matrices"


@pytest.mark.parametrize(
    ("text", "name", "package"),
    [
        (" CUDAExecutionProvider", "cuda", "onnxruntime-gpu"),
        ("DmlExecutionProvider", "directml", "onnxruntime-directml"),
        ("TensorRT_FP16", "tensorrt-fp16", "onnxruntime-gpu"),
        ("cuda@onnxruntime_gpu", "cuda", "onnxruntime-gpu"),
        ("cpu@onnxruntime-gpu", "cpu@onnxruntime-gpu", "onnxruntime-gpu"),
        ("QNNExecutionProvider@onnxruntime-qnn", "QNNExecutionProvider@onnxruntime-qnn", "onnxruntime-qnn"),
        ("MyExecutionProvider+my-plugin", "MyExecutionProvider+my-plugin", "onnxruntime"),
        ("webgpu@onnxruntime-ep-webgpu", "webgpu-plugin", "onnxruntime"),
        ("openvino+onnxruntime-ep-openvino", "openvino-plugin", "onnxruntime"),
    ],
)
def test_names(text, name, package):
    provider = find_provider(text, "here")
    assert (provider.name, provider.package) == (name, package)


@pytest.mark.parametrize(
    ("text", "words"),
    [("cdua", "did you mean 'cuda'"), ("QNNExecutionProvider", "@PACKAGE"), ("cuda:1", "cuda:device_id=1")],
)
def test_bad_names(text, words):
    with pytest.raises(InputError, match=words):
        find_provider(text, "here")


def test_options_follow_the_release_and_yield_to_the_users():
    def device(text, version):
        return find_provider(text, "").for_session(version)[0][1]["device_type"]

    assert [device("openvino", v) for v in ("1.17.1", "1.18.0.dev1", "1.24.1")] == ["CPU_FP32", "CPU", "CPU"]
    assert device("openvino:device_type=HETERO:GPU", "1.24.1") == "HETERO:GPU"


def test_tensorrt_falls_back_to_cuda_on_the_same_gpu():
    assert find_provider("tensorrt-fp16:device_id=1", "").for_session("1.22.0") == [
        ("TensorrtExecutionProvider", {"trt_fp16_enable": "True", "device_id": "1"}),
        ("CUDAExecutionProvider", {"device_id": "1"}),
        "CPUExecutionProvider",
    ]


def test_each_release_gets_the_cuda_that_it_was_built_for():
    versions = ("1.16.3", "1.18.1", "1.19.0", "1.26.0", "1.27.0.dev20260612005", "1.32.0")
    assert [stack_for(version).cuda for version in versions] == [11, 11, 12, 12, 13, 13]


@pytest.mark.parametrize("path", sorted(MATRICES.glob("*.toml")), ids=lambda path: path.stem)
def test_each_matrix_is_valid(path):
    assert make_request(path, None, None, Options()).targets


def test_the_atlas_leaves_nothing_out():
    atlas = tomllib.loads((MATRICES / "atlas.toml").read_text())
    assert (atlas["scenarios"], set(atlas["providers"])) == (builtin_names(), set(PROVIDERS))
