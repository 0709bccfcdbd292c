"""`nox` runs every check; `nox -s quick` runs the tests that need no wheels and no browser."""

import nox

nox.options.default_venv_backend = "virtualenv"  # installs with pip, and so from the index that pip is set to
nox.options.reuse_venv = "yes"
nox.options.sessions = ["lint", "types", "tests"]

TEST_VARIABLES = {"ORT_DISABLE_TELEMETRY": "1", "UV_PYTHON_DOWNLOADS": "never"}


@nox.session
def lint(session: nox.Session) -> None:
    session.install("ruff")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session
def types(session: nox.Session) -> None:
    session.install("-e", ".[dev]")
    session.run("mypy", "--platform", "linux")
    for platform in ("darwin", "win32"):  # the benchmarks in scripts/ are for Linux
        session.run("mypy", "--platform", platform, "ortdiff")


@nox.session
def tests(session: nox.Session) -> None:
    session.install("-e", ".[dev]")
    session.run("pytest", "-n", "auto", "--dist", "worksteal", *session.posargs, env=TEST_VARIABLES)


@nox.session
def quick(session: nox.Session) -> None:
    session.install("-e", ".[dev]")
    session.run("pytest", "-m", "not wheels and not browser", *session.posargs, env=TEST_VARIABLES)
