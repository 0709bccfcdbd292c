"""`nox` runs every check; `nox -s quick` runs the tests that need no wheels and no browser."""

import os
import shutil
import tempfile
from pathlib import Path

import nox

nox.options.default_venv_backend = "virtualenv"  # installs with pip, and so from the index that pip is set to
nox.options.reuse_venv = "yes"
nox.options.sessions = ["lint", "types", "tests", "package"]

# The tests start ortdiff hundreds of times, so it must not be compiled each time.
TEST_VARIABLES = {"ORT_DISABLE_TELEMETRY": "1", "UV_PYTHON_DOWNLOADS": "never", "PYTHONDONTWRITEBYTECODE": ""}
_HAS_DATA_FILES = """
from importlib.resources import files
for name in (
    "py.typed", "schemas/result.schema.json", "matrices/ort_env.cc", "matrices/image.onnx",
    "reports/page/report.js", "agents/native/probe.h", "agents/python/site/sitecustomize.py",
    "targets/node/own_ort.cjs", "agents/cuda_sim/sim.h", "measure/heaps/HeapGraph.java",
):
    assert files("ortdiff").joinpath(name).is_file(), name
"""


@nox.session
def lint(session: nox.Session) -> None:
    session.install("ruff")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session
def types(session: nox.Session) -> None:
    session.install("--no-compile", "-e", ".[dev]")
    session.run("lint-imports")
    session.run("mypy", "--platform", "linux")
    for platform in ("darwin", "win32"):  # the benchmarks in scripts/ are for Linux
        session.run("mypy", "--platform", platform, "ortdiff")


@nox.session
def tests(session: nox.Session) -> None:
    session.install("--no-compile", "-e", ".[dev]")
    # Many tests wait on a clock, so there are two workers more than there are cores.
    workers = str(min(8, (os.cpu_count() or 1) + 2))
    session.run("pytest", "-n", workers, "--dist", "worksteal", *session.posargs, env=TEST_VARIABLES)


@nox.session
def quick(session: nox.Session) -> None:
    session.install("-e", ".[dev]")
    session.run(
        "pytest", "-n", "auto", "-m", "not wheels and not browser", *session.posargs, env=TEST_VARIABLES
    )


@nox.session
def package(session: nox.Session) -> None:
    """The wheel, built from the sdist, and the last commit each run the main job outside the checkout."""
    checkout = Path.cwd()
    session.install("build")
    with tempfile.TemporaryDirectory() as name:
        session.run("python", "-m", "build", "--outdir", name, silent=True)
        sources = list(map(str, Path(name).glob("*.whl")))
        if (checkout / ".git").exists() and shutil.which("git"):
            sources.append(f"git+{checkout.as_uri()}")
        variables = TEST_VARIABLES | {"ORTDIFF_CACHE": str(Path(name, "cache"))}
        with session.chdir(name):
            for source in sources:
                session.run("python", "-m", "pip", "uninstall", "--yes", "ortdiff", silent=True)
                session.install("--no-compile", source)
                session.run("python", "-c", _HAS_DATA_FILES)
                job = ["run", "known_leaks.toml", "--versions", "1.20.1,1.21.0", "--iterations", "400"]
                output = session.run("ortdiff", *job, env=variables, silent=True)
                if "fixed in 1.21.0 (last leaking: 1.20.1)" not in str(output):
                    session.error(f"{source} did not find the fix:\n{output}")
