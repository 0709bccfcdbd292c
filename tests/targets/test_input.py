"""What users type and write, before anything is installed."""

import subprocess
import sys

import pytest

from ortdiff.errors import InputError
from ortdiff.targets.options import Options
from ortdiff.targets.request import make_request

SCENARIO = "def setup(ctx): pass\ndef step(state): pass\n"


@pytest.mark.parametrize(
    ("arguments", "files", "message"),
    [
        ("strng_inputs", {}, "did you mean 'string_inputs'"),
        ("string_inputs.py", {}, "did you mean the built-in 'string_inputs'"),
        ("ok.py --providers cpu,cdua", {}, "--providers: unknown provider 'cdua'; did you mean 'cuda'"),
        ("ok.py --versions minros", {}, "did you mean 'minors'"),
        ("ok.py --version 1.20", {}, "--versions"),
        ("ok.py --fail-on leek", {}, "did you mean 'leak'"),
        ("ok.py --max-memory lots", {}, "--max-memory: expected a size"),
        ("ok.py --timeout 0", {}, "--timeout: expected a time"),
        ("ok.py --jobs 0", {}, "--jobs: expected a whole number"),
        ("ok.py --rate nan", {}, "--rate: expected"),
        ("ok.py --duration 2m --timeout 30", {}, "does not fit"),
        ("ok.py --json nowhere/out.json", {}, "--json: cannot write nowhere/out.json"),
        ("ok.py --json ok.py", {}, "would be overwritten"),
        ("ok.py --with onnxruntime_gpu==1.20", {}, "would replace the build under test"),
        ("ok.py -r r.txt", {"r.txt": "six\nsix six"}, "r.txt:2: 'six six' is not a requirement"),
        ("ok.py --set mem_pattern=false", {}, "did you mean 'enable_mem_pattern'"),
        ("bad.py", {"bad.py": "def setup(ctx):\n    x = (\n"}, "bad.py:2: syntax error"),
        ("bad.py", {"bad.py": SCENARIO.replace("step", "steps")}, "is 'steps' meant to be 'step'"),
        ("bad.py", {"bad.py": SCENARIO.replace("ctx", "")}, "bad.py:1: setup() must take exactly one"),
        ("m.toml", {"m.toml": 'scenarios = "ok.py"\nverions = "all"'}, "m.toml:2: unknown key 'verions'"),
        ("m.toml", {"m.toml": 'scenarios = "ok.py"\nversions = 1.20.1'}, "put versions and names in quotes"),
        ("m.toml", {"m.toml": 'scenarios = "ok.py"\n[settings]\nproviders = "cpu"'}, "m.toml:3: 'providers'"),
        ("m.toml", {"m.toml": 'versions = "all"'}, "a matrix needs"),
    ],
)
def test_bad_input_gets_one_line_and_exit_2(cli, tmp_path, arguments, files, message):
    for name, text in ({"ok.py": SCENARIO} | files).items():
        (tmp_path / name).write_text(text)
    outcome = cli("run", *arguments.split())
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err
    assert not (tmp_path / "cache" / "envs").exists()


def request_for(path, text, **options):
    path.parent.mkdir(exist_ok=True)
    (path.parent / "ok.py").write_text(SCENARIO)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return make_request(path, None, None, Options(**options))


MATRIX = """scenarios = ["ok.py"]
versions = ["1.20"]
providers = ["cuda"]
timeout = "2m"
[settings]
enable_mem_pattern = [true, false]
"""


@pytest.mark.parametrize(
    "text",
    [
        MATRIX.replace("\n", "\r\n").encode("utf-8-sig"),
        MATRIX.encode("utf-16"),
        MATRIX.replace('["1.20"]', "1.20"),
        MATRIX.replace('["1.20"]', '" v1.20 "'),
        MATRIX.replace('providers = ["cuda"]', 'Providers = "CUDAExecutionProvider"'),
        MATRIX.replace('"2m"', "120.0"),
    ],
)
def test_a_matrix_means_the_same_however_it_was_saved(tmp_path, text):
    path = tmp_path / "a földer" / "m.toml"
    assert request_for(path, text) == request_for(path, MATRIX)


def test_paths_are_relative_to_the_matrix_and_flags_override_it(tmp_path):
    request = request_for(
        tmp_path / "sub" / "m.toml", MATRIX, timeout=5, settings={"enable_cpu_mem_arena": "off"}
    )
    assert request.targets[0].path == str(tmp_path / "sub" / "ok.py")
    assert request.limits.timeout_s == 5
    assert request.settings == [
        {"enable_mem_pattern": value, "enable_cpu_mem_arena": False} for value in (True, False)
    ]


@pytest.mark.parametrize(("flag", "ignored"), [((), ("piper", "LOG")), ("numpy", ("numpy",))])
def test_a_matrix_can_ignore_growths(tmp_path, flag, ignored):
    request = request_for(tmp_path / "m.toml", 'scenarios = "ok.py"\nignore = ["piper", "LOG"]', ignore=flag)
    assert request.limits.ignore == ignored


def test_two_scenarios_of_one_name_get_a_column_each(tmp_path):
    request_for(tmp_path / "other" / "m.toml", MATRIX)
    request = request_for(tmp_path / "m.toml", 'scenarios = ["ok.py", "other/ok.py"]')
    assert [target.name for target in request.targets] == ["ok.py", "other/ok.py"]


def test_requirement_files_nest_but_do_not_loop(tmp_path):
    (tmp_path / "a.txt").write_text("six==1.16.0 \\\n  --hash=sha256:00  # why\n-c b.txt\n")
    (tmp_path / "b.txt").write_text("idna<4\n")
    extras = request_for(tmp_path / "m.toml", MATRIX, requirements=["a.txt"]).extras
    assert [(e.requirement, e.is_constraint) for e in extras] == [("idna<4", True), ("six==1.16.0", False)]
    (tmp_path / "b.txt").write_text("-r a.txt\n")
    with pytest.raises(InputError, match="includes itself"):
        request_for(tmp_path / "m.toml", MATRIX, requirements=["a.txt"])


def test_the_shipped_matrices_and_every_built_in_scenario_are_valid(cli, pytestconfig):
    names = [line.split()[0] for line in cli("scenarios").out.partition("\n\n")[0].splitlines()]
    matrices = list((pytestconfig.rootpath / "matrices").glob("*.toml"))
    assert "string_inputs" in names
    assert matrices
    for target in [*names, *matrices]:
        assert make_request(target, None, None, Options()).targets


def test_help_imports_nothing_heavy():
    code = "import sys, ortdiff.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "typer" in loaded
    assert not {"numpy", "onnx", "onnxruntime", "psutil", "jinja2", "rich", "filelock"} & set(loaded)
