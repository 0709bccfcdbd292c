"""What is read from a project's files, and which pin blocks a release. Nothing is installed."""

import pytest
from packaging.version import Version

from ortdiff.builds.environments.conflicts import find_conflicts
from ortdiff.builds.python_choice import among_allowed
from ortdiff.builds.specs import Exact, select
from ortdiff.errors import InputError
from ortdiff.targets.options import Options
from ortdiff.targets.request import make_request

PYPROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["onnxruntime>=1.16", "six"]\n'
POETRY = '[tool.poetry.dependencies]\npython = "^3.10"\nonnxruntime = "~1.17"\nsix = "^1.15"\n'
VERSIONS = {"onnxruntime": "1.17.3", "six": "1.16.0", "pytest": "8.0.0"}
PINNED = [Exact(Version("1.17.3"))]


def lock(table):
    return "".join(f'[[{table}]]\nname = "{name}"\nversion = "{v}"\n' for name, v in VERSIONS.items())


def request_for(folder, files, **options):
    for name, text in files.items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return make_request("run_loop", "current", None, Options(**(options or {"project": folder})))


def listed(request, constraints):
    return [e.requirement for e in request.extras if e.is_constraint == constraints and not e.content_hash]


@pytest.mark.parametrize(
    ("pyproject", "name", "table"),
    [
        (POETRY, "poetry.lock", "package"),
        (PYPROJECT, "pylock.toml", "packages"),
    ],
)
def test_a_lock_file_pins_what_the_project_declares(tmp_path, pyproject, name, table):
    request = request_for(tmp_path, {"pyproject.toml": pyproject, name: lock(table)})
    assert request.versions == PINNED
    assert [text[:3] for text in listed(request, constraints=False)] == ["six"]
    assert listed(request, constraints=True) == ["pytest==8.0.0", "six==1.16.0"]


def test_a_lock_file_alone_is_the_list(tmp_path):
    request = request_for(tmp_path, {"pylock.toml": lock("packages")})
    assert listed(request, constraints=False) == ["pytest==8.0.0", "six==1.16.0"]


def test_a_locked_package_comes_from_its_own_source(tmp_path):
    (tmp_path / "core").mkdir()
    more = """
        [[packages]]
        name = "core"
        version = "1"
        directory = { path = "core" }
        [[packages]]
        name = "tool"
        version = "1"
        vcs = { url = "https://git.invalid/tool", commit-id = "abc123" }
    """
    request = request_for(tmp_path, {"pyproject.toml": PYPROJECT, "pylock.toml": lock("packages") + more})
    found = [extra.requirement.replace(" ", "") for extra in request.extras]
    assert "tool@git+https://git.invalid/tool@abc123" in found
    assert (tmp_path / "core").resolve().as_uri() in [extra.requirement for extra in request.extras]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_pin_in_a_freeze_gives_way(tmp_path, encoding):
    text = "ONNXRuntime_GPU==1.16.0 ; sys_platform == 'none'\r\nONNXRuntime == 1.17.3\r\nsix==1.16.0\r\n"
    request = request_for(tmp_path, {"f.txt": text.encode(encoding)}, requirements=[tmp_path / "f.txt"])
    assert (request.versions, listed(request, constraints=False)) == (PINNED, ["six==1.16.0"])


def test_a_range_stands_for_its_newest_release(tmp_path):
    request = request_for(tmp_path, {"pyproject.toml": POETRY})
    offered = map(Version, ["1.16.3", "1.17.1", "1.17.3", "1.18.0"])
    assert select(request.versions[0], offered) == [Version("1.17.3")]
    assert "pins no one release" in request.pin.note
    assert among_allowed(["3.11", "3.9", "3.10"], request.pythons) == ["3.11", "3.10"]


@pytest.mark.parametrize("spelling", [".", "-e .", "--editable=.", ".[gpu]", "app[gpu] @ {url}", "{url}"])
def test_each_spelling_of_a_folder_is_local_code(tmp_path, spelling):
    options = Options(with_packages=[spelling.format(url=tmp_path.as_uri())])
    (extra,) = make_request("run_loop", None, None, options).extras
    assert extra.content_hash
    assert (extra.requirement, extra.features) == (tmp_path.resolve().as_uri(), "[gpu]" * ("gpu" in spelling))
    assert extra.is_editable == spelling.startswith("-")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has none of uv.lock"),
        ({"package.json": "{}"}, "for npm or Maven, leave the flag out"),
        ({"requirements.txt": "six"}, "nothing here pins a release"),
        ({"pyproject.toml": "[project"}, "pyproject.toml: not valid TOML"),
        ({"pyproject.toml": "project = 1"}, "pyproject.toml: an entry is missing or has the wrong form"),
        ({"poetry.lock": "[[package]]\nversion = '1'"}, "poetry.lock: an entry is missing"),
        ({"pyproject.toml": PYPROJECT, "uv.lock": "[[package]]"}, "uv.lock: uv cannot export it"),
        ({"pyproject.toml": PYPROJECT + "[tool.uv.sources]\nsix = {git = 'x'}"}, "lock the project first"),
    ],
)
def test_a_project_that_cannot_be_read_is_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        request_for(tmp_path, files)


@pytest.mark.parametrize(
    ("pin", "blocks"),
    [
        ("==3.20.3", True),
        ("<4", True),
        ("~=3.20", True),
        ("==4.*", False),
        (">4.25.8,<5", False),
        ("", False),
    ],
)
def test_a_pin_blocks_only_what_it_rules_out(pin, blocks):
    needs = ["protobuf>=4.25.8", "six>=2; extra == 'tests'"]
    found = find_conflicts(needs, [f"Protobuf{pin}", "six==1"], "3.11")
    assert [str(each) for each in found] == [f"protobuf>=4.25.8, and you pin {pin.lstrip('=')}"] * blocks
