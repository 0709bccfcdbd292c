"""Building, reusing, mending and pruning environments."""

import hashlib
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from fake_builds import LEAKS_AS_TOLD, fake_ort, serve_index, write_wheel
from ortdiff.builds.environments.execstack import clear_executable_stacks
from programs import needs
from support import RELEASE, Cli, wait_until

pytestmark = [pytest.mark.wheels, pytest.mark.linux]
SHORT = ("--iterations", "100")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ORTDIFF_CACHE", str(tmp_path / "own cache"))
    return tmp_path / "own cache"


def environment_of(version):
    manifests = Path(os.environ["ORTDIFF_CACHE"], "envs").glob(f"onnxruntime-{version}-*/ortdiff.json")
    return next(path.parent for path in manifests if b'"extras":[]' in path.read_bytes())


def asks_for_executable_stack(library):
    with library.open("rb") as file:
        return any(segment["p_flags"] & 1 for segment in ELFFile(file).iter_segments("PT_GNU_STACK"))


def test_a_wheel_is_known_by_its_content(cli, tmp_path):
    scenario = cli.scenario(LEAKS_AS_TOLD)
    first = cli.run(scenario, versions=fake_ort(tmp_path, "1.50.0", leak=1000)).cell
    second = cli.run(scenario, versions=fake_ort(tmp_path, "1.50.0", leak=0)).cell
    assert (first["verdict"], second["verdict"]) == ("leak", "clean")
    assert first["build"]["sha256"] != second["build"]["sha256"]
    assert (first["build"]["source"], first["build"]["commit"]) == ("wheel", "abc1234")


def test_a_damaged_environment_is_rebuilt(cli, cache, tmp_path):
    scenario, wheel = cli.scenario("pass"), fake_ort(tmp_path, "1.50.0")
    assert "installing" in cli.run(scenario, *SHORT, versions=wheel).err
    assert "installing" not in cli.run(scenario, *SHORT, versions=wheel).err
    # In place, so that uv's hard-linked copy is damaged too.
    next(cache.glob("envs/*/lib/*/site-packages/numpy/version.py")).write_text("raise SystemError")
    outcome = cli.run(scenario, *SHORT, versions=wheel)
    assert "rebuilding" in outcome.err
    assert outcome.verdicts == ["clean"]
    assert cli.run(scenario, *SHORT, versions=fake_ort(tmp_path, "1.51.0")).verdicts == ["clean"]


def test_two_commands_build_one_environment_once(cli, cache, tmp_path):
    scenario, wheel = cli.scenario("pass"), fake_ort(tmp_path, "1.50.0")
    (tmp_path / "second").mkdir()
    with ThreadPoolExecutor() as pool:
        clis = [cli, Cli(tmp_path / "second")]
        outcomes = list(pool.map(lambda each: each.run(scenario, *SHORT, versions=wheel), clis))
    assert [outcome.verdicts for outcome in outcomes] == [["clean"], ["clean"]]
    assert sum("installing" in outcome.err for outcome in outcomes) == 1


def test_pruning_spares_what_is_in_use(cli, cache, tmp_path):
    cli.run(cli.scenario("pass"), *SHORT, versions=fake_ort(tmp_path, "1.50.0"))
    waiting = cli.scenario("(HERE / 'started').touch(); time.sleep(500)")
    with cli.start("run", waiting, "--versions", fake_ort(tmp_path, "1.51.0"), "--timeout", 500) as running:
        try:
            wait_until((tmp_path / "started").exists)
            assert "MiB" in cli("envs").out
            assert "Removed 0" in cli("envs", "--prune", "--unused-for", "1d").out
            assert "kept 1 in use" in cli("envs", "--prune").out
            listing = cli("envs").out
        finally:
            running.kill()
    assert ("1.50.0" in listing, "1.51.0" in listing) == (False, True)
    cli("envs", "--prune")
    assert "No environments" in cli("envs").out


def test_a_build_that_cannot_be_imported_costs_its_own_cell(cli, tmp_path):
    broken = write_wheel(
        tmp_path, "onnxruntime", "1.49.0", {"onnxruntime/__init__.py": "import missing_part"}
    )
    outcome = cli.run(cli.scenario("pass"), *SHORT, versions=f"{broken},{fake_ort(tmp_path, '1.50.0')}")
    assert (outcome.code, outcome.verdicts) == (125, ["error", "clean"])
    assert "missing_part" in outcome.result["cells"][0]["reason"]


def test_extra_packages_cannot_replace_the_build(cli, tmp_path):
    files = {"helper.py": "", "onnxruntime/__init__.py": "raise SystemError"}
    helper = write_wheel(tmp_path, "helper", "1.0", files, ["onnxruntime==1.21.0", "onnxruntime-gpu", "six"])
    (tmp_path / "extra.txt").write_text(f"./{helper.name}\n")
    scenario = cli.scenario("pass", setup=f"import helper, six, idna; assert ort.__version__ == '{RELEASE}'")
    cell = cli.run(scenario, *SHORT, "-r", "extra.txt", "--with", "idna").cell
    assert (cell["verdict"], cell["build"]["numpy"]) == ("clean", "1.26.4"), cell["reason"]


def test_old_releases_never_get_numpy_2(cli):
    outcome = cli.run("run_loop", *SHORT, "--with", "numpy", versions=f"1.15.0,{RELEASE}")
    assert outcome.verdicts == ["clean", "clean"]
    assert [cell["build"]["numpy"][0] for cell in outcome.result["cells"]] == ["1", "2"]
    assert "numpy differs" in outcome.out


@needs("cc")
def test_the_executable_stack_is_cleared_in_a_copy(cli, tmp_path):
    assert cli.run("run_loop", *SHORT, versions="1.15.0").verdicts == ["clean"]
    (patched,) = environment_of("1.15.0").glob("lib/*/site-packages/onnxruntime/capi/*pybind11_state*.so")
    assert not asks_for_executable_stack(patched)
    library = tmp_path / "lib" / "asks.so"
    library.parent.mkdir()
    subprocess.run(["cc", "-shared", "-Wl,-z,execstack", "-xc", os.devnull, "-o", library], check=True)
    os.link(library, tmp_path / "shared")
    clear_executable_stacks(library.parent)
    assert not asks_for_executable_stack(library)
    assert asks_for_executable_stack(tmp_path / "shared")
    pairs = zip((tmp_path / "shared").read_bytes(), library.read_bytes(), strict=True)
    assert [before ^ after for before, after in pairs if before != after] == [1]  # one bit differs


def test_files_that_are_not_libraries_are_left_alone(tmp_path):
    contents = {"empty.so": b"", "script.so": b"INPUT(libc.so.6)", "cut.so.1": b"\x7fELF\x02\x01\x01"}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    clear_executable_stacks(tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == contents


def test_an_existing_environment_is_a_build(cli):
    cli.run("run_loop", *SHORT)
    cell = cli.run("run_loop", *SHORT, versions=environment_of(RELEASE) / "bin" / "python").cell
    assert (cell["verdict"], cell["version"], cell["build"]["source"]) == ("clean", RELEASE, "environment")


def test_nightly_is_the_newest_on_its_index(cli, tmp_path):
    for version in ("1.50.0.dev20260901001", "1.50.0.dev20261001001"):
        fake_ort(tmp_path / "feed", version)
    with serve_index(tmp_path / "feed", login="me:hunter2") as (url, _):
        private = url.replace("//", "//me:hunter2@")
        outcome = cli.run(cli.scenario("pass"), *SHORT, "--nightly-index", private, versions="nightly")
    cell = outcome.cell
    assert (cell["verdict"], cell["version"]) == ("clean", "1.50.0.dev20261001001"), cell["reason"]
    assert "hunter2" not in outcome.out + outcome.err + outcome.saved.read_text()


def test_a_nightly_without_a_hash_is_still_known_by_its_content(cli, tmp_path):
    scenario, version, cells = cli.scenario(LEAKS_AS_TOLD), "1.50.0.dev1", []
    with serve_index(tmp_path / "feed", hashes=False) as (url, _):
        for leak in (8000, 0):
            wheel = fake_ort(tmp_path / "feed", version, leak)
            cells.append(cli.run(scenario, *SHORT, "--nightly-index", url, versions="nightly").cell)
            assert cells[-1]["build"]["sha256"] == hashlib.sha256(wheel.read_bytes()).hexdigest()
    assert [cell["verdict"] for cell in cells] == ["leak", "clean"]


def test_cached_builds_run_while_the_index_is_down(cli, tmp_path):
    cli.run("run_loop", *SHORT)
    with serve_index(tmp_path) as (closed, _):
        pass
    outcome = cli.run("run_loop", *SHORT, PIP_INDEX_URL=closed)
    assert (outcome.code, outcome.verdicts) == (0, ["clean"])
    assert "index is unreachable" in outcome.err
    cold = cli.run("run_loop", PIP_INDEX_URL=closed, PIP_CONFIG_FILE=os.devnull, ORTDIFF_CACHE=str(tmp_path))
    assert (cold.code, cold.err.count("\n")) == (125, 1)
    assert "index is unreachable" in cold.err
