"""What surrounds a run fails: the disk, the index, or ortdiff itself."""

import json
import os
import subprocess
import time

import psutil
import pytest

from fake_builds import fake_ort, serve_index, write_wheel
from support import COMMAND, is_running, wait_until

pytestmark = pytest.mark.linux
SHORT = ("--iterations", 50)


@pytest.fixture
def index(tmp_path, monkeypatch):
    """Serves a tiny ORT and a tiny numpy, and becomes pip's only index."""
    folder = tmp_path / "index"
    for version in ("1.21.0", "1.22.0"):
        fake_ort(folder, version)
    files = {
        "numpy/__init__.py": "__version__ = '0'",
        "numpy/random.py": "seed = id",
        "numpy/pad": "0" * 300_000,
    }
    write_wheel(folder, "numpy", "1.26.4", files)
    for name in ("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")

    def serve(**how):
        return serve_index(folder, **how)

    return serve


def test_kill_9_at_any_moment_leaves_nothing_and_the_same_command_finishes(cli, index, monkeypatch):
    arguments = ["run", cli.scenario("time.sleep(0.004)"), "--versions", "1.21.0,1.22.0", *SHORT]
    with index() as (url, _):
        monkeypatch.setenv("PIP_INDEX_URL", url)
        for delay in (0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.8):
            with cli.start(*arguments) as running:
                parent = psutil.Process(running.pid)
                wait_until(lambda parent=parent: running.poll() is not None or parent.children())
                time.sleep(delay)
                children = parent.children(recursive=True) if running.poll() is None else []
                running.kill()
            wait_until(lambda children=children: not any(is_running(child.pid) for child in children), 30)
            assert json.loads(cli.saved.read_text())["schema"] == 1
        assert cli.measure(*arguments).verdicts == ["clean", "clean"]


def test_an_install_that_runs_out_of_room_says_so_and_is_not_kept(cli, index, monkeypatch):
    import resource

    arguments = ["run", cli.scenario("pass"), "--versions", "1.22.0", *SHORT]
    with index() as (url, _):
        monkeypatch.setenv("PIP_INDEX_URL", url)
        full = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
            capture_output=True,
            text=True,
        )
        assert full.returncode == 125
        assert "no room" in " ".join(full.stdout.split())
        assert cli.measure(*arguments).verdicts == ["clean"]


def test_a_full_disk_under_the_result_is_one_line(cli, index, monkeypatch):
    with index() as (url, _):
        outcome = cli("run", "run_loop", "--versions", "1.22.0", "--json", "/dev/full", PIP_INDEX_URL=url)
    assert (outcome.code, outcome.err.count("\n")) == (125, 1)
    assert "No space left" in outcome.err


def test_a_cache_that_cannot_be_written_names_the_cure(cli):
    outcome = cli("run", "run_loop", ORTDIFF_CACHE="/proc/self/cache")
    assert (outcome.code, outcome.err.count("\n")) == (125, 1)
    assert "ORTDIFF_CACHE" in outcome.err


@pytest.mark.parametrize(("fault", "words"), [(503, "HTTP 503"), (403, "HTTP 403"), ("slow", "timed out")])
def test_a_failing_index_is_named_without_its_credentials(cli, index, fault, words):
    with index(fault=fault) as (url, _):
        secret = url.replace("//", "//me:hunter2@")
        outcome = cli("run", cli.scenario("pass"), PIP_INDEX_URL=secret, PIP_TIMEOUT="1", PIP_RETRIES="1")
    assert (outcome.code, outcome.err.count("\n")) == (125, 1)
    assert all(part in outcome.err for part in ("package index", url, words))
    assert "hunter2" not in outcome.err


def test_credentials_reach_no_file_and_no_report(cli, index, tmp_path):
    scenario = cli.scenario("print(os.environ['PIP_INDEX_URL']); 1 / 0")
    with index(login="me:hunter2") as (url, _):
        variables = {"PIP_INDEX_URL": url.replace("//", "//me:hunter2@")}
        outcomes = [
            cli.run(scenario, "-o", "report.html", **variables),
            cli.run(scenario, "--with", "absent", "-o", "report.md", **variables),
        ]
    assert "ZeroDivisionError" in outcomes[0].out
    assert "Installing" in outcomes[1].out
    assert not any("hunter2" in outcome.out + outcome.err for outcome in outcomes)
    written = (path for path in tmp_path.rglob("*") if path.is_file() and not path.is_symlink())
    assert [path for path in written if b"hunter2" in path.read_bytes()] == []
