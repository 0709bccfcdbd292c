"""Each kind of project that uv locks is measured on the release that its lock names."""

import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from fake_builds import fake_numpy, fake_ort, serve_index, write_wheel
from ortdiff.builds.environments.interpreters import Interpreters
from ortdiff.builds.environments.virtualenv import Virtualenv
from ortdiff.system.processes.supervisor import Supervisor
from programs import tree_of, write

pytestmark = [pytest.mark.wheels, pytest.mark.linux]
SOAK = "import {}\ndef setup(ctx): pass\ndef step(state): pass"


def project(dependencies, more="", name="app"):
    head = f'[project]\nname = "{name}"\nversion = "1"\nrequires-python = ">=3.10"\n'
    return f"{head}dependencies = {dependencies}\n{more}"


@pytest.fixture
def index(tmp_path, monkeypatch):
    folder = tmp_path / "wheels"
    for version in ("1.90.0", "1.91.0", "1.92.0"):
        fake_ort(folder, version)
    fake_numpy(folder)
    for version in ("1", "2"):
        write_wheel(folder, "helper", version, {"helper.py": ""})
    write_wheel(folder, "strict", "1", {"strict.py": ""}, ["helper==1"])
    with serve_index(folder) as (url, _):
        monkeypatch.setenv("PIP_INDEX_URL", url)
        monkeypatch.setenv("UV_DEFAULT_INDEX", url)
        yield url


def measured(cli, files, imports, folder=".", python=sys.executable):
    write({f"repo/{name}": text for name, text in files.items()} | {"soak.py": SOAK.format(imports)})
    subprocess.run(
        [find_uv_bin(), "lock", "--quiet", "--no-cache", "--python", python], cwd="repo", check=True
    )
    before = tree_of(Path("repo"))
    cell = cli.run("soak.py", "--project", f"repo/{folder}", "--iterations", 50, versions="current").cell
    assert (cell["verdict"], cell["version"]) == ("clean", "1.90.0"), cell["reason"]
    assert {path: text for path, text in tree_of(Path("repo")).items() if path.suffix != ".pyc"} == before
    return cell["build"]


def second_python():
    interpreters = Interpreters(Virtualenv(Supervisor()), None, False)
    python = next(filter(interpreters.find, ("3.12", "3.10")), None) or pytest.skip("needs a second Python")
    return python, interpreters.find(python)


def test_a_member_of_a_workspace(cli, index):
    root = '[tool.uv.workspace]\nmembers = ["app", "other"]'
    files = {
        "pyproject.toml": project([], root, "root"),
        "app/pyproject.toml": project(["onnxruntime", "helper"]),
        "other/pyproject.toml": project(["onnxruntime<1.91", "strict"], name="other"),
    }
    assert measured(cli, files, "helper", "app")["packages"] == ["helper==1", "numpy==1.26.4"]


def test_a_marker_is_evaluated_for_the_python_that_the_project_names(cli, index):
    python, path = second_python()
    pins = [
        f"onnxruntime==1.90.0; python_version == '{python}'",
        f"onnxruntime==1.92.0; python_version != '{python}'",
    ]
    build = measured(
        cli, {"pyproject.toml": project(pins), ".python-version": f"{python}\r\n"}, "os", python=path
    )
    assert build["python"].startswith(python)


def test_a_package_for_another_platform_is_left_out(cli, index):
    pins = ["onnxruntime==1.90.0", "strict; sys_platform == 'win32'"]
    assert measured(cli, {"pyproject.toml": project(pins)}, "os")["packages"] == ["numpy==1.26.4"]


def test_default_groups_are_installed(cli, index):
    groups = """
        [dependency-groups]
        serve = ["onnxruntime==1.90.0", "helper"]
        other = ["strict"]
        [tool.uv]
        default-groups = ["serve"]
    """
    assert "strict==1" not in measured(cli, {"pyproject.toml": project([], groups)}, "helper")["packages"]


def test_extras_that_conflict(cli, index):
    extras = """
        [project.optional-dependencies]
        old = ["helper==1"]
        new = ["helper==2"]
        [tool.uv]
        conflicts = [[{ extra = "old" }, { extra = "new" }]]
    """
    measured(cli, {"pyproject.toml": project(["onnxruntime==1.90.0", "helper"], extras)}, "helper")


def test_an_override(cli, index):
    override = '[tool.uv]\noverride-dependencies = ["helper==2"]'
    build = measured(cli, {"pyproject.toml": project(["onnxruntime==1.90.0", "strict"], override)}, "strict")
    assert "helper==2" in build["packages"]


def test_a_package_with_an_index_of_its_own(cli, index, tmp_path):
    write_wheel(tmp_path / "private", "secret-sauce", "1", {"sauce.py": ""})
    with serve_index(tmp_path / "private") as (url, _):
        own = f"""
            [tool.uv.sources]
            secret-sauce = {{ index = "ours" }}
            [[tool.uv.index]]
            name = "ours"
            url = "{url}"
            explicit = true
        """
        measured(cli, {"pyproject.toml": project(["onnxruntime==1.90.0", "secret-sauce"], own)}, "sauce")


def test_a_script_names_its_python_and_its_release(cli, index):
    python, _ = second_python()
    block = (
        f'# /// script\n# requires-python = "=={python}.*"\n# dependencies = ["onnxruntime==1.90.0"]\n# ///\n'
    )
    write({"soak.py": block + SOAK.format("os")})
    cell = cli.run("soak.py", "--iterations", 50, versions="current").cell
    assert (cell["version"], cell["build"]["python"][: len(python)]) == ("1.90.0", python)
