"""Which of a plugin's devices a session gets, with a stand-in for ORT."""

import sys
from types import SimpleNamespace

import pytest

from ortdiff.agents.protocol import Seen
from ortdiff.agents.python import plugin
from ortdiff.agents.python.hook import NewSession

NAME = "MyExecutionProvider"


@pytest.mark.parametrize(
    ("given", "added", "error"),
    [
        ({}, [("NPU", {})], None),
        ({"ov_device": "cpu", "precision": "FP32"}, [("CPU", {"precision": "FP32"})], None),
        ({"ov_device": "GPU.7"}, [], "it has no device with ov_device=GPU.7"),
    ],
)
def test_an_option_that_is_named_as_metadata_chooses_the_device(monkeypatch, given, added, error):
    monkeypatch.setitem(sys.modules, "my_plugin", SimpleNamespace(get_library_path=str))
    devices = [SimpleNamespace(ep_name=NAME, ep_metadata={"ov_device": kind}) for kind in ("NPU", "CPU")]
    ort = SimpleNamespace(register_execution_provider_library=lambda *_: None, get_ep_devices=lambda: devices)
    calls, seen = [], Seen()
    options = SimpleNamespace(
        has_providers=lambda: False,
        add_provider_for_devices=lambda chosen, rest: calls.append(
            (chosen[0].ep_metadata["ov_device"], rest)
        ),
    )
    new = NewSession(None, "model.onnx", options, {"providers": [(NAME, given)]})
    plugin.wrapper_for(ort, NAME, "my_plugin", seen)(new, lambda: None)
    assert (calls, seen.provider_error) == (added, error)
