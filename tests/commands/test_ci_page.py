"""Runs the commands of docs/ci.md, as they stand there, on a pinned project."""

import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

from fake_project import lay_out, plant_a_leak

PAGE = Path(__file__).parents[2] / "docs" / "ci.md"


@pytest.mark.wheels
@pytest.mark.linux
def test_from_a_pinned_project_to_a_gate(cli, tmp_path, monkeypatch):
    project, wheels = lay_out(tmp_path)
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))
    monkeypatch.chdir(project)
    lines = re.findall(r"^ortdiff (.*)", PAGE.read_text().partition("\n## ")[0], re.MULTILINE)
    measure, advise, gate = ([*shlex.split(line), "--iterations", 500] for line in lines)

    assert (cli.measure(*measure).cell["version"], cli.measure(*gate).code) == ("1.90.0", 1)

    outcome = cli.measure(*advise)
    advice = outcome.result["advice"]
    assert (outcome.code, advice["pin"], advice["newest_pin"]) == (
        0,
        "onnxruntime==1.91.0",
        "onnxruntime==1.92.0",
    )
    assert "1.93.0 and later need six>=1.16, and you pin 1.15.0." in outcome.out

    pyproject = project / "pyproject.toml"
    pyproject.write_text(pyproject.read_text().replace("onnxruntime==1.90.0", advice["newest_pin"]))
    assert cli.measure(*gate).code == 0
    junit = ElementTree.parse("ortdiff.xml").getroot()
    assert [junit.get(name) for name in ("tests", "failures", "errors")] == ["2", "0", "0"]

    plant_a_leak(project)
    assert cli.measure(*gate).code == 1
