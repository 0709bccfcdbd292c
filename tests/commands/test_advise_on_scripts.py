import pytest

from fake_builds import write_wheel

pytestmark = [pytest.mark.wheels, pytest.mark.linux]

ORT = """
__version__ = {version!r}
class SessionOptions:
    pass
class InferenceSession:
    def __init__(self, *arguments, **keywords): pass
    def set_providers(self): pass
    def get_providers(self): return ["CPUExecutionProvider"]
    def run(self, names, feed, options=None): return [{output}]
def get_available_providers():
    return ["CPUExecutionProvider"]
"""
SCRIPT = """
import os, numpy, onnxruntime
session = onnxruntime.InferenceSession("model.onnx")
while True:
    session.run(None, {"x": numpy.frombuffer(os.urandom(8), "uint8").astype(float)})
"""


def advise(cli, tmp_path, outputs):
    (tmp_path / "loop.py").write_text(SCRIPT)
    current, later = (
        write_wheel(
            tmp_path, "onnxruntime", v, {"onnxruntime/__init__.py": ORT.format(version=v, output=output)}
        )
        for v, output in zip(("1.90.0", "1.91.0"), outputs, strict=True)
    )
    flags = ("--current", current, "--versions", later, "--iterations", 300)
    return cli.measure("advise", "loop.py", *flags)


@pytest.mark.parametrize(
    ("outputs", "agree"),
    [
        (("feed['x']", "feed['x']"), True),
        (("feed['x']", "feed['x'] + 1"), False),
        (("list(__import__('os').urandom(8))",) * 2, None),  # it disagrees with itself
    ],
)
def test_outputs_are_compared_on_the_same_inputs(cli, tmp_path, outputs, agree):
    _, later = advise(cli, tmp_path, outputs).result["advice"]["candidates"]
    assert later["outputs_agree"] is agree


def test_the_builds_that_were_asked_for_are_measured_without_a_diagnosis(cli, tmp_path):
    outcome = advise(cli, tmp_path, ("1 / 0", "0"))
    assert (outcome.code, outcome.verdicts) == (125, ["error", "clean"])
    assert "no leak showed in 1.91.0" in outcome.result["advice"]["headline"]
