import getpass
import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from forked import start_server
from ortdiff.builds.providers.vulkan import find_vulkan
from support import Cli

settings.register_profile(
    "ortdiff",
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("ortdiff")


# A shell starts background jobs with SIGINT ignored, and children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

VULKAN = find_vulkan()  # before the tests move the cache


# All that CI may skip. The reason of any other skip names a tool that .ci/run should have installed.
MAY_BE_SKIPPED_IN_CI = {
    "needs Python 3.": "tests may not download a Python",
    "needs a second Python": "tests may not download a Python",
    "needs a newer Rust": "Debian's is too old for the ort crate",
    "needs a file system without reflinks": "with them, a copy takes no room",
    "this machine has an NVIDIA GPU": "the test is of a machine without one",
}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("ORTDIFF_TEST_NO_SKIPS"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith(tuple(MAY_BE_SKIPPED_IN_CI)):
            report.outcome, report.longrepr = "failed", f"CI must not skip this test: {reason}"
    return report


def pytest_runtest_setup(item):
    if item.get_closest_marker("linux") and sys.platform != "linux":
        pytest.skip("needs Linux")


@pytest.fixture(scope="session", autouse=True)
def _fork_server():
    if sys.platform == "linux":
        start_server()


@pytest.fixture
def software_vulkan(monkeypatch):
    if not (VULKAN and VULKAN.is_software and VULKAN.manifest) or VULKAN.manifest.is_relative_to("/usr"):
        pytest.skip("needs the software Vulkan driver that 'ortdiff doctor' names")
    monkeypatch.setenv("VK_ICD_FILENAMES", str(VULKAN.manifest))


@pytest.fixture(autouse=True)
def _isolated(request, tmp_path, monkeypatch):
    """Tests of real wheels share one cache, which lasts between runs; every other test gets an empty one."""
    shared = os.environ.get("ORTDIFF_TEST_CACHE") or Path(
        tempfile.gettempdir(), f"ortdiff-tests-{getpass.getuser()}"
    )
    uses_wheels = request.node.get_closest_marker("wheels")
    monkeypatch.setenv("ORTDIFF_CACHE", str(shared if uses_wheels else tmp_path / "cache"))
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv("OPENBLAS_THREAD_TIMEOUT", "4")  # or its threads spin after each import of numpy
    monkeypatch.setenv("MAVEN_OPTS", "-XX:TieredStopAtLevel=1", prepend=" ")  # halves a short build's work
    monkeypatch.setenv("ORTDIFF_NIGHTLY_INDEX", str(tmp_path / "no-nightlies"))
    for name in ("ORTDIFF_DEBUG", "FORCE_COLOR", "COLUMNS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)
