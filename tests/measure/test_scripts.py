"""An unmodified script as the target."""

import textwrap

import pytest

from fake_builds import write_wheel
from ortdiff.scenarios.models import build_model

pytestmark = pytest.mark.wheels

HEAD = """
import os, sys, threading
import numpy as np
import onnxruntime as ort
x = {"x": np.ones((1, 128), np.float32)}
"""


@pytest.fixture
def script(tmp_path):
    def write(body, head=HEAD):
        for model in ("dense.onnx", "strings.onnx"):
            (tmp_path / model).write_bytes(build_model(model))
        (tmp_path / "report.py").write_text(head + textwrap.dedent(body))
        return "report.py"

    return write


def test_an_endless_loop_is_ended_with_its_verdict(cli, script, pytestconfig):
    """The one test of the main job that runs on every platform."""
    script("")
    example = pytestconfig.rootpath / "docs" / "examples" / "strings_loop.py"
    outcome = cli.run(example, "--timeout", 30, "--", "strings.onnx", versions="1.20.1,1.21.0")
    assert outcome.transitions == [("fixed", "1.20.1", "1.21.0")]
    assert outcome.result["command"][-2:] == ["--", "strings.onnx"]


@pytest.mark.parametrize(
    ("body", "verdict", "words"),
    [
        ("print('no ORT')", "inconclusive", "ended without a Run"),
        (
            "s = ort.InferenceSession('dense.onnx')\nprint('no file')\nsys.exit(3)",
            "error",
            "status 3: no file",
        ),
        ("sys.exit('Give me a model')", "error", "status 1: Give me a model"),
        (
            "import argparse\np = argparse.ArgumentParser()\np.add_argument('model')\np.parse_args()",
            "error",
            "arguments are required: model; give them after --",
        ),
        ("while True: input()", "inconclusive", "--stdin FILE"),
        ("import not_installed", "error", "--with"),
        (
            "import http.server\ns = ort.InferenceSession('dense.onnx')\n"
            "http.server.HTTPServer(('127.0.0.1', 0), None).serve_forever()",
            "timeout",
            "--load",
        ),
    ],
)
def test_a_script_that_gives_too_little(cli, script, body, verdict, words):
    outcome = cli.run(script(body))
    assert (outcome.code, outcome.cell["verdict"]) == (125, verdict)
    assert words in outcome.cell["reason"]


@pytest.mark.linux
def test_a_script_keeps_the_main_thread_its_name_and_its_own_threads(cli, script):
    body = """
        def step(session, kept):
            session.run(None, x)
            kept.append(os.urandom(5000))
        def work():
            session, kept = ort.InferenceSession("dense.onnx"), []
            for _ in range(3000): step(session, kept)
        if __name__ == "__main__":
            assert threading.current_thread() is threading.main_thread()
            threading.Thread(target=work).start()
    """
    cell = cli.run(script(body)).cell
    assert (cell["verdict"], cell["stopped_by"]) == ("leak", "ended")
    assert cell["bytes_per_iteration"] == pytest.approx(5050, rel=0.05)


@pytest.mark.linux
def test_a_loop_of_sessions_is_paused_at_one_place_in_it(cli, script):
    body = """
        while True:
            session = ort.InferenceSession("dense.onnx")
            large = np.ones(1 << 20)
            session.run(None, x)
            del session, large
    """
    cell = cli.run(script(body), "--iterations", 600).cell
    late = cell["traces"][0]["signals"]["heap"][-10:]
    assert cell["verdict"] in ("clean", "bounded", "retained"), cell["reason"]
    assert max(late) - min(late) < 1 << 20


@pytest.mark.linux
def test_the_columns_provider_and_settings_replace_the_scripts(cli, script):
    body = """
        session = ort.InferenceSession("dense.onnx", providers=["CPUExecutionProvider"])
        assert session.get_providers()[0] == "OpenVINOExecutionProvider"
        assert session.get_session_options().intra_op_num_threads == 3
        while True: session.run(None, x)
    """
    flags = ("--providers", "openvino", "--set", "threads=3", "--iterations", 200)
    cell = cli.run(script(body), *flags, versions="1.23.0").cell
    assert (cell["verdict"], cell["placement"]["nodes_on_provider"]) == ("clean", 1)


def test_a_library_from_the_scripts_own_list_gets_the_build_under_test(cli, script, tmp_path):
    module = "from onnxruntime import InferenceSession, __version__\nsession = InferenceSession('dense.onnx')"
    wheel = write_wheel(tmp_path, "embedder", "1.0", {"embedder.py": module}, requires=["onnxruntime>=1.30"])
    head = f'# /// script\n# dependencies = ["onnxruntime==1.17.0", "numpy", "./{wheel.name}"]\n# ///\n{HEAD}'
    body = """
        import embedder
        assert embedder.__version__ == "1.22.0"
        while True: embedder.session.run(None, x)
    """
    cell = cli.run(script(body, head), "--iterations", 200).cell
    assert (cell["verdict"], cell["build"]["numpy"]) == ("clean", "1.26.4")


def test_a_script_that_swallows_every_error_is_not_clean(cli, script):
    body = """
        session = ort.InferenceSession("dense.onnx")
        while True:
            try: session.run(None, {"x": np.ones(3, np.float32)})
            except Exception: pass
    """
    cell = cli.run(script(body), "--iterations", 300).cell
    assert cell["verdict"] == "error"
    assert "Invalid rank" in cell["reason"]


@pytest.mark.linux
def test_placement_is_checked_after_several_sessions(cli, script):
    body = """
        sessions = [ort.InferenceSession("strings.onnx") for _ in range(4)]
        while True: sessions[0].run(None, {"x": np.array(["a"], dtype=object)})
    """
    outcome = cli.run(script(body), "--providers", "openvino", "--iterations", 100, versions="1.23.0")
    assert "every node of its model ran on CPU" in outcome.cell["reason"]
