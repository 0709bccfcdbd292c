"""Local code is the code on disk, and the user's folder stays as it is."""

import os

import pytest

from fake_project import lay_out, plant_a_leak

pytestmark = [pytest.mark.wheels, pytest.mark.linux]


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder, wheels = lay_out(tmp_path)
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))
    monkeypatch.chdir(folder)
    return folder


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if "__pycache__" not in path.parts)


@pytest.mark.parametrize("flags", [("--with", "."), ("--with", "-e .")])
def test_an_edit_is_measured_at_once(cli, project, flags):
    source, stale = project / "src/tagger/__init__.py", project / "build/lib/tagger/__init__.py"
    stale.parent.mkdir(parents=True)
    stale.write_text(source.read_text())  # left by an earlier 'pip install .', and newer than the source
    before, times = files_in(project), source.stat()
    arguments = ("soak.py", *flags, "--iterations", 500, "--fail-on", "leak")
    assert cli.run(*arguments, versions="1.91.0").code == 0
    plant_a_leak(project)
    os.utime(source, ns=(times.st_atime_ns, times.st_mtime_ns))
    outcome = cli.run(*arguments, versions="1.91.0")
    assert (outcome.code, outcome.verdicts) == (1, ["leak"])
    assert files_in(project) == before


def test_an_application_needs_no_build_and_a_blocked_release_never_passes(cli, project):
    (project / "pyproject.toml").unlink()
    (project / "requirements.txt").write_text("onnxruntime==1.91.0\nsix==1.15.0\n")
    flags = ("--project", ".", "--iterations", 500, "--fail-on", "leak")
    outcome = cli.run("soak.py", *flags, versions="current,1.93.0")
    assert (outcome.code, outcome.verdicts) == (125, ["clean", "unavailable"])
    assert outcome.result["cells"][1]["reason"] == "It needs six>=1.16, and you pin 1.15.0."


def test_a_folder_that_does_not_build_is_an_error(cli, project):
    (project / "setup.py").write_text("raise SystemExit('no compiler')")
    outcome = cli.run("soak.py", "--with", ".", versions="1.91.0")
    assert (outcome.code, outcome.verdicts) == (125, ["error"])
    assert outcome.cell["reason"].startswith("Building project failed")
