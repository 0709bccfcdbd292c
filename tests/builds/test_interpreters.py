"""Finding interpreters, and creating an environment for each of them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fake_builds import fake_ort, write_wheel
from ortdiff.builds.compatibility import PYTHONS
from ortdiff.builds.environments.cache import Environments
from ortdiff.builds.environments.virtualenv import Virtualenv
from ortdiff.builds.index.catalog import Catalog
from ortdiff.builds.recipe import Recipe
from ortdiff.results.build import Origin
from ortdiff.system.processes.supervisor import Supervisor

pytestmark = pytest.mark.linux
THIS_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


@pytest.fixture
def environments(tmp_path, monkeypatch):
    """Installs from a folder that holds a tiny ORT and a tiny numpy."""
    fake_ort(tmp_path / "wheels", "1.22.0")
    numpy = {"numpy/__init__.py": "__version__ = '0'", "numpy/random.py": "seed = id"}
    write_wheel(tmp_path / "wheels", "numpy", "1.26.4", numpy)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    return Environments(Supervisor(), Catalog(lambda _: None), lambda _: None, may_download_python=False)


def recipe_for(python):
    return Recipe(source=Origin.INDEX, package="onnxruntime", version="1.22.0", python=python)


@pytest.mark.parametrize("python", PYTHONS)
def test_every_supported_python_gets_an_environment(environments, python):
    if not environments.interpreters.find(python):
        pytest.skip(f"needs Python {python}")
    with environments.provide(recipe_for(python)) as environment:
        assert environment.contents.python.startswith(python)


def test_the_cache_may_have_a_colon_in_its_path(environments, tmp_path, monkeypatch):
    monkeypatch.setenv("ORTDIFF_CACHE", str(tmp_path / "12:30"))
    with environments.provide(recipe_for(THIS_PYTHON)) as environment:
        assert environment.contents.version == "1.22.0"


def test_virtualenv_is_silent_and_isolated_from_the_user(environments, tmp_path, monkeypatch, capfd):
    home = tmp_path / "home"
    settings = home / ".config" / "virtualenv" / "virtualenv.ini"
    settings.parent.mkdir(parents=True)
    settings.write_text("[virtualenv]\nsystem_site = true\n")
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("VIRTUALENV_SYSTEM_SITE_PACKAGES", "1")
    Path("virtualenv.py").write_text("raise SystemError")
    with environments.provide(recipe_for(THIS_PYTHON)) as environment:
        config = (environment.python.parents[1] / "pyvenv.cfg").read_text()
        assert environment.installed("pip") is None
    assert "virtualenv = " in config
    assert "include-system-site-packages = false" in config
    assert [path for path in home.rglob("*") if path.is_file()] == [settings]
    assert capfd.readouterr() == ("", "")


def test_a_python_of_uvs_comes_before_one_on_the_path(environments, tmp_path, monkeypatch):
    others = (each for each in PYTHONS if each != THIS_PYTHON and environments.interpreters.find(each))
    if (python := next(others, None)) is None:
        pytest.skip("needs a second Python")
    real = environments.interpreters.find(python)
    subprocess.run([real, "-m", "venv", "--without-pip", tmp_path / "active"], check=True)
    monkeypatch.setenv("UV_PYTHON_INSTALL_DIR", str(tmp_path / "uv"))
    find = Virtualenv(Supervisor()).find_python

    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    assert find(python) is None
    monkeypatch.setenv("PATH", str(tmp_path / "active" / "bin"))
    assert find(python) == real

    managed = tmp_path / "uv" / f"cpython-{python}.0-linux-x86_64-gnu"
    (managed / "bin").mkdir(parents=True)
    (managed / "lib").symlink_to(real.parents[1] / "lib")
    shutil.copy(real, managed / "bin" / real.name)
    (managed / "bin" / "python").symlink_to(real.name)
    assert find(python) == managed / "bin" / real.name
