"""A pinned project, and a folder of tiny wheels for it: the leak ends in 1.91.0, and a pin blocks 1.93.0."""

from fake_builds import fake_ort

RELEASES = {"1.90.0": 4000, "1.91.0": 0, "1.92.0": 0, "1.93.0": 0, "1.94.0": 0}
_PYPROJECT = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "tagger"
version = "0.1"
dependencies = ["onnxruntime==1.90.0", "numpy==1.26.4", "six==1.15.0"]
"""
_PACKAGE = """
import onnxruntime as ort
OWN_LEAK = 0
kept = []

def tag():
    if size := ort.LEAK + OWN_LEAK:
        kept.append(bytearray(size))
"""
_SOAK = "import tagger\n\ndef setup(ctx):\n    pass\n\ndef step(state):\n    tagger.tag()\n"


def lay_out(folder):
    """Returns the project's folder, and the folder of wheels, for PIP_FIND_LINKS."""
    wheels, project = folder / "wheels", folder / "project"
    for version, leak in RELEASES.items():
        needs = ["six>=1.16" if version >= "1.93" else "six"]
        fake_ort(wheels, version, leak, requires=needs)
    (project / "src/tagger").mkdir(parents=True)
    (project / "pyproject.toml").write_text(_PYPROJECT)
    (project / "src/tagger/__init__.py").write_text(_PACKAGE)
    (project / "soak.py").write_text(_SOAK)
    return project, wheels


def plant_a_leak(project):
    (project / "src/tagger/__init__.py").write_text(_PACKAGE.replace("OWN_LEAK = 0", "OWN_LEAK = 9000"))
