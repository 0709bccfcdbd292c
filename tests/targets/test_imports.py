"""The packages that a script's imports stand for."""

import pytest

from ortdiff.targets.options import Options
from ortdiff.targets.python.imports import packages_for
from ortdiff.targets.request import make_request
from programs import write


@pytest.mark.parametrize(
    ("code", "asked", "installed"),
    [
        ("import os, cv2, numpy, torch\nfrom PIL import Image", [], ["opencv-python-headless", "pillow"]),
        ("import cv2, PIL.Image, psutil", ["opencv-contrib-python", "Pillow<11"], ["psutil"]),
        ("from google.protobuf import json_format\nimport google.colab", [], ["protobuf"]),
        ("import helper, yaml", [], ["tqdm"]),
        ("import onnx", [], ["onnx"]),
        ("def plot():\n    import matplotlib.pyplot", [], ["matplotlib"]),
        ("try:\n    import psutil\nexcept ImportError:\n    psutil = None", [], []),
        ("try:\n    import psutil\nexcept ImportError:\n    sys.exit('no psutil')", [], ["psutil"]),
        ("if typing.TYPE_CHECKING:\n    import pandas", [], []),
    ],
)
def test_only_well_known_packages_are_installed_unasked(code, asked, installed):
    write(
        {"a.py": f"{code}\nprint()", "helper.py": "import tqdm, helper", "yaml.py": "", "onnx/export.py": ""}
    )
    request = make_request("a.py", None, None, Options(with_packages=asked))
    assert [
        each.requirement for each in packages_for(request.targets[0].imports, request.extras)
    ] == installed


@pytest.mark.wheels
def test_all_that_a_script_lacks_is_listed_at_once(cli):
    write({"a.py": "import tqdm, flatbuffers, six\nimport helper\nprint()", "helper.py": "import idna.core"})
    cell = cli.run("a.py").cell
    assert cell["verdict"] == "error"
    assert cell["reason"].startswith("The script imports six, idna, which")
    assert cell["reason"].endswith("add: --with six --with idna")
