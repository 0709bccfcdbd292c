"""A leak in a package beside ORT: its owner, and that package's releases as the rows."""

from pathlib import Path

import pytest

from fake_builds import fake_ort, write_wheel
from programs import needs, write

SCORER = """
import os
LEAKS = {leaks}
SEEN = []

class Scorer:
    def __init__(self):
        self.history = []
    def score(self, log=None):
        if LEAKS:
            (self.history if log is None else log).append(os.urandom(2000))

class Store:
    def __init__(self):
        self.entries = {{}}
    def __setitem__(self, key, value):
        self.entries[key] = value
"""
SCENARIO = """
import os, scorer
model, store, own = scorer.Scorer(), scorer.Store(), []
model.extra = []
def setup(ctx): pass
def step(state): {}
"""
SHORT = ("--iterations", 400)


@pytest.fixture
def releases(tmp_path, monkeypatch):
    for version, leaks in {"0.9": False, "1.0": True, "1.1": True, "1.2": False, "1.3": False}.items():
        files = {"scorer/__init__.py": SCORER.format(leaks=leaks)}
        write_wheel(tmp_path / "wheels", "ortdiff-test-scorer", f"{version}.0", files, ["onnxruntime<1.91"])
    for version in ("1.90.0", "1.91.0"):
        fake_ort(tmp_path / "wheels", version)
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    write({"soak.py": SCENARIO.format("model.score()")})
    return "ortdiff-test-scorer"


@pytest.mark.wheels
@pytest.mark.linux
@pytest.mark.parametrize(
    ("step", "owner"),
    [
        ("model.score()", "package"),
        ("model.score(scorer.SEEN)", "package"),
        ("model.score(own)", "user"),
        ("model.score(model.extra)", "user"),
        ("store[os.urandom(8)] = os.urandom(2000)", "user"),
    ],
)
def test_a_container_is_a_packages_only_if_it_is_its_own_state(cli, releases, step, owner):
    write({"soak.py": SCENARIO.format(step)})
    cell = cli.run("soak.py", "--with", f"{releases}==1.0.0", *SHORT, versions="1.90.0").cell
    assert (cell["owner"], cell["owner_package"]) == (owner, releases if owner == "package" else None)


@pytest.mark.wheels
@pytest.mark.linux
def test_bisect_holds_the_newest_ort_that_fits_and_overrides_the_pin(cli, releases):
    flags = ("--package", releases.upper(), "--with", f"{releases}==1.0.0", "--versions", "1.0+", *SHORT)
    outcome = cli.measure("bisect", "soak.py", *flags)
    assert outcome.transitions == [("fixed", "1.1.0", "1.2.0")]
    assert {cell["build"]["ort"] for cell in outcome.result["cells"]} == {"onnxruntime 1.90.0"}
    assert "microsoft/onnxruntime/compare" not in outcome.out


@pytest.mark.wheels
@pytest.mark.linux
def test_verify_and_a_matrix_take_a_package(cli, releases):
    fixed = next(Path("wheels").glob("*-1.2.0-*"))
    flags = ("--package", releases, "--ort", "1.91.0", "--broken", "1.1", "--fixed", fixed, *SHORT)
    assert cli.measure("verify", "soak.py", *flags).result["conclusion"] == "confirmed"
    write({"m.toml": f'scenarios = "soak.py"\npackage = "{releases}"\nort = 1.90\nversions = "0.9,current"'})
    outcome = cli.measure("run", "m.toml", "--with", f"{releases}==1.0.0", *SHORT)
    assert outcome.transitions == [("appeared", "0.9.0", "1.0.0")]


@pytest.mark.wheels
@pytest.mark.linux
def test_advice_on_a_packages_leak_is_a_release_of_that_package(cli, releases):
    outcome = cli.measure("advise", "soak.py", "--current", "1.90.0", "--with", f"{releases}==1.1.0", *SHORT)
    advice = outcome.result["advice"]
    assert (outcome.result["recommended_version"], advice["pin"]) == ("1.2.0", f"{releases}==1.2.0")
    assert advice["candidates"][0]["cost"]["steady_bytes"] is None


@pytest.mark.wheels
@pytest.mark.linux
@needs("cc")
def test_the_leak_of_onnxruntime_extensions(cli):
    script = Path(__file__).parents[2] / "scripts/field/string_ops.py"
    flags = ("--package", "onnxruntime-extensions", "--ort", "1.22.0", "--iterations", 3000)
    outcome = cli.run(script, *flags, versions="current")
    assert (outcome.cell["version"], outcome.cell["owner_package"]) == ("0.11.0", "onnxruntime-extensions")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--ort", "1.22.0"), "it goes with --package"),
        (("--package", "piper-tts==1.2"), "--versions names its releases"),
        (("--package", "onnxruntime_gpu"), "is ORT itself"),
        (("--package", "six", "--ort", "all"), "expected one build"),
    ],
)
def test_mistakes_are_refused(cli, flags, message):
    outcome = cli("run", "run_loop", *flags)
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err
