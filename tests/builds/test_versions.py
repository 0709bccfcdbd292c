"""SPECs against an index on loopback, the cached list of releases, and the choice of Python."""

import os
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.tags import platform_tags

from fake_builds import fake_ort, serve_index
from ortdiff.builds.environments.cache import Environments
from ortdiff.builds.index import pip_config
from ortdiff.builds.index.catalog import Catalog
from ortdiff.builds.index.pip_config import read_pip_config
from ortdiff.builds.index.wheels import Wheel
from ortdiff.builds.python_choice import choose_pythons
from ortdiff.builds.resolve import Resolver
from ortdiff.builds.specs import parse_spec
from ortdiff.errors import InputError, OrtdiffError
from ortdiff.system.processes.supervisor import Supervisor

RELEASES = ["1.9.0", "1.15.0", "1.15.1", "1.16.0", "1.20.0", "1.20.1", "1.20.2", "1.21.0", "1.22.0.dev1"]


@pytest.fixture(params=[False, True], ids=["html", "json"])
def index(request, tmp_path, monkeypatch):
    for version in RELEASES:
        fake_ort(tmp_path / "wheels", version)
    with serve_index(tmp_path / "wheels", as_json=request.param, yanked=["1.20.2"]) as (url, asked):
        use_only(monkeypatch, url)
        yield asked


def use_only(monkeypatch, url):
    for name in ("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_NO_INDEX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", url)


def rows(spec, packages=("onnxruntime",), say=print):
    resolver = Resolver(Environments(Supervisor(), Catalog(say), say, False), packages)
    return " ".join(row.version for row in resolver.rows(parse_spec(spec, "here", Path()), "here"))


def test_every_form_of_spec(index):
    expected = {
        "all": "1.15.0 1.15.1 1.16.0 1.20.0 1.20.1 1.21.0",
        "minors": "1.15.1 1.16.0 1.20.1 1.21.0",
        "latest": "1.21.0",
        "1.20": "1.20.1",
        "1.20.0": "1.20.0",
        "1.20.2": "1.20.2",
        "1.22.0.dev1": "1.22.0.dev1",
        "1.21.0, v1.15.0,1.21": "1.15.0 1.21.0",
        "1.15..1.20": "1.15.0 1.15.1 1.16.0 1.20.0 1.20.1",
        "1.15.1..1.20.0": "1.15.1 1.16.0 1.20.0",
        "1.20.1..1.20": "1.20.1",
        "1.20..latest": "1.20.0 1.20.1 1.21.0",
        ">=1.16,<1.21": "1.16.0 1.20.0 1.20.1",
    }
    assert {spec: rows(spec) for spec in expected} == expected


def test_mistakes_name_the_nearest_choice(index):
    expected = {
        "1.20.7": "did you mean '1.20.2'",
        "1.99": "did you mean '1.21.0'",
        "1.2": "did you mean '1.20.0'",
        "1.2..1.21": "did you mean '1.20.0'",
        "1.9.0": "older than 1.15",
        "lastest": "did you mean 'latest'",
        "1.21..1.16": "did you mean '1.16..1.21'",
        ">=2": "no release matches",
        ">=x": "not a PEP 440",
        "gone.whl": "no such wheel",
        " , ": "no version given",
    }
    for spec, message in expected.items():
        with pytest.raises(InputError, match=f"^here: .*{message}"):
            rows(spec)


def test_a_release_that_the_provider_lacks_is_a_row_and_not_a_mistake(index):
    assert rows("1.16.0", ["onnxruntime-openvino"]) == "1.16.0"


def test_a_warm_list_needs_no_network_until_a_release_is_missing(index, tmp_path):
    rows("all")
    fake_ort(tmp_path / "wheels", "1.23.0")
    index.clear()
    assert (rows("latest"), index) == ("1.21.0", [])
    assert rows("1.23.0") == "1.23.0"


def test_an_old_list_is_refreshed(index, tmp_path):
    rows("all")
    fake_ort(tmp_path / "wheels", "1.23.0")
    for path in (tmp_path / "cache" / "index").iterdir():
        os.utime(path, (0, time.time() - 2 * 86400))
    assert rows("latest") == "1.23.0"


def test_an_unreachable_index_is_named_and_the_known_releases_go_on(tmp_path, monkeypatch):
    fake_ort(tmp_path / "wheels", "1.20.1")
    with serve_index(tmp_path / "wheels", login="me:hunter2") as (url, _):
        use_only(monkeypatch, url.replace("//", "//me:hunter2@"))
        rows("all")
    with pytest.raises(OrtdiffError, match="index is unreachable") as raised:
        rows("1.21.0")
    assert not isinstance(raised.value, InputError)
    said = []
    use_only(monkeypatch, url + "/elsewhere")
    assert rows("all", say=said.append) == "1.20.1"
    assert "index is unreachable" in said[0]
    stored = "".join(path.read_text() for path in (tmp_path / "cache" / "index").iterdir())
    assert "hunter2" not in stored + str(raised.value)


def test_pips_variables_override_its_file(tmp_path, monkeypatch):
    use_only(monkeypatch, "http://127.0.0.1:1/chosen")
    lines = [
        "[global]",
        "index-url = http://127.0.0.1:1/file",
        "extra-index-url =",
        " file:///a",
        " file:///b",
    ]
    (tmp_path / "pip.conf").write_text("\n".join(lines))
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    config = read_pip_config()
    assert (config.index, config.extra_indexes) == ("http://127.0.0.1:1/chosen", ("file:///a", "file:///b"))


def test_a_wheel_fits_by_its_tags():
    def fits(tags, python):
        return Wheel(f"onnxruntime-1.0-{tags}.whl", "1.0", "").fits(python)

    assert fits("cp311-cp311-any", "3.11")
    assert fits("cp310-abi3-any", "3.12")
    assert fits("py3-none-any", "3.8")
    assert fits(f"cp38-cp38-{next(iter(platform_tags()))}", "3.8")
    assert not fits("cp312-abi3-any", "3.11")
    assert not fits("cp311-cp311-any", "3.12")
    assert not fits("cp313-cp313t-any", "3.13")
    assert not fits("cp311-cp311-plan9_mips", "3.11")


OLD, NEW = ["3.10", "3.11"], ["3.11", "3.12", "3.13"]


@pytest.mark.parametrize(
    ("installed", "may_download", "expected"),
    [
        (["3.11", "3.13"], True, ["3.11", "3.11"]),
        (["3.10", "3.13"], True, ["3.10", "3.13"]),  # each has one that fits, so nothing is fetched
        (["3.13"], True, ["3.11", "3.11"]),
        (["3.13"], False, ["3.11", "3.13"]),  # the first will be unavailable, and say which it needs
    ],
)
def test_one_python_serves_a_column_where_it_can(installed, may_download, expected):
    assert choose_pythons([OLD, NEW], installed.__contains__, may_download) == expected


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        ("win32", ["site/pip.ini", "pip/pip.ini", "user/pip.ini"]),
        ("darwin", ["site/pip.conf", ".pip/pip.conf", ".config/pip/pip.conf"]),
        ("linux", ["site/pip.conf", "/etc/pip.conf", ".pip/pip.conf", "user/pip.conf"]),
    ],
)
def test_pips_files_are_where_pip_looks_on_each_platform(tmp_path, monkeypatch, platform, expected):
    places = SimpleNamespace(site_config_dir=str(tmp_path / "site"), user_config_path=tmp_path / "user")
    monkeypatch.delenv("PIP_CONFIG_FILE", raising=False)
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr(pip_config.platformdirs, "PlatformDirs", lambda *_, **__: places)
    monkeypatch.setattr(pip_config, "sys", SimpleNamespace(platform=platform, prefix=tmp_path / "venv"))
    *found, own = (tmp_path / path for path in pip_config.config_files())
    assert (found, own.parent.name) == ([tmp_path / path for path in expected], "venv")
