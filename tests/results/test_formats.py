"""Properties and limits of specs, matrix files and result files."""

import json
import lzma
import sys
import tomllib
from pathlib import Path

import jsonschema
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

import ortdiff
import reference
from ortdiff.builds.specs import parse_spec, select
from ortdiff.compare.transitions import find_edges
from ortdiff.results.file import MOST_RESULT_BYTES, save_result
from ortdiff.results.result import Result
from ortdiff.scenarios.models import build_model
from ortdiff.targets.matrix_file import KEYS
from ortdiff.targets.request import make_request
from schemas import FOLDER, schemas
from synthetic import cell, measured, result_of, simulate

ROOT = Path(__file__).parents[2]
RELEASES = [Version(f"1.{minor}.{patch}") for minor in range(15, 33) for patch in range(minor % 3 + 1)]
MEASUREMENTS = measured(simulate(lambda n: 100 * n, most=50))
RESULT_SCHEMA = jsonschema.Draft202012Validator(schemas()["result"])


@given(
    st.lists(st.sampled_from(RELEASES), min_size=2, max_size=2).map(sorted), st.sampled_from(["", "v", " V"])
)
def test_a_range_means_the_same_in_both_spellings(ends, prefix):
    low, high = ends
    spellings = (f"{prefix}{low} .. {prefix}{high}", f">={low}, <={high}")
    chosen = [select(*parse_spec(text, "", Path()), RELEASES) for text in spellings]
    assert chosen == [[version for version in RELEASES if low <= version <= high]] * 2


@given(st.text("0123456789.,<>=!~*vx /\\-al\0é", max_size=14))
def test_any_spec_is_read_or_refused_in_one_line(text):
    try:
        assert parse_spec(text, "here", Path())
    except ortdiff.InputError as error:
        assert str(error).startswith("here: ")  # noqa: PT017


VALUES = st.recursive(
    st.booleans()
    | st.integers(-2, 10**20)
    | st.sampled_from(["", "run_loop", "1.20", "cpu", "2m", "\0", "é", "("]),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)


@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3))
def test_any_matrix_is_read_or_refused_by_name(tmp_path, table):
    lines = (f"{key} = {json.dumps(value)}" for key, value in ({"scenarios": "run_loop"} | table).items())
    (tmp_path / "m.toml").write_text("\n".join(lines))
    try:
        assert make_request("m.toml", None, None, ortdiff.Options()).targets
    except ortdiff.InputError as error:
        assert str(error).startswith(("m.toml", "--"))  # noqa: PT017


@given(
    st.lists(
        st.integers(1, 10**9) | st.sampled_from([v for v in ortdiff.Verdict if v != "leak"]), max_size=6
    ),
    st.text(max_size=20),
)
def test_a_result_survives_its_file_and_fits_its_schema(tmp_path, outcomes, name):
    cells = tuple(cell(f"1.{i}", what, scenario=name, **MEASUREMENTS) for i, what in enumerate(outcomes))
    result = Result(cells=cells, transitions=tuple(edge.as_transition() for edge in find_edges(cells)))
    save_result(result, tmp_path / "r.json")
    assert ortdiff.load_result(tmp_path / "r.json") == result
    RESULT_SCHEMA.validate(json.loads((tmp_path / "r.json").read_bytes()))


def _holds(whole, part):
    if isinstance(part, dict):
        return all(_holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(_holds, whole, part))
    return whole == part


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests" / "data" / "released").iterdir()), ids=lambda path: path.name
)
def test_the_files_of_earlier_releases_open_whole_with_the_verdicts_that_they_stored(tmp_path, path):
    for line in lzma.decompress(path.read_bytes()).splitlines():
        (tmp_path / "old.json").write_bytes(line)
        result = ortdiff.load_result(tmp_path / "old.json")
        save_result(result, tmp_path / "new.json")
        assert _holds(json.loads((tmp_path / "new.json").read_bytes()), json.loads(line))
        assert all(result.cells[0].verdict in ortdiff.render(result, name) for name in ("terminal", "csv"))


def test_the_reference_page_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "run scripts/reference.py"


def test_the_shipped_schemas_are_current_and_accept_the_shipped_files():
    shipped = {name: json.loads((FOLDER / f"{name}.schema.json").read_text()) for name in schemas()}
    assert shipped == json.loads(json.dumps(schemas())), "run scripts/schemas.py"
    jsonschema.validate(
        json.loads((ROOT / "tests" / "data" / "schema1.json").read_bytes()), shipped["result"]
    )
    for path in (ROOT / "matrices").glob("*.toml"):
        jsonschema.validate(tomllib.loads(path.read_text()), shipped["matrix"])
    assert not jsonschema.Draft202012Validator(shipped["matrix"]).is_valid(
        {"scenarios": "a", "verions": "all"}
    )


@pytest.mark.linux
def test_files_and_matrices_beyond_the_limits_are_refused(cli, tmp_path):
    for name in ("r.json", "m.toml"):
        with (tmp_path / name).open("wb") as file:
            file.truncate(MOST_RESULT_BYTES + 1)  # sparse
    axes = [f"--set=session.key{i}=a,b" for i in range(60)]
    for words in (["report", "r.json"], ["run", "m.toml"], ["run", "run_loop", *axes]):
        outcome = cli(*words)
        assert (outcome.code, outcome.err.count("\n")) == (2, 1)
        assert "limit" in outcome.err


@pytest.mark.parametrize("format", ["terminal", "markdown", "html", "csv", "junit"])
def test_ten_times_the_cells_take_ten_times_the_work_to_report(format):
    """Counted in lines of Python run, which no other load on the machine changes."""

    def lines_run(scenarios):
        outcomes = [4000, 4000, "clean", "error"]
        cells = [
            cell(f"1.{i}", what, scenario=f"s{n}")
            for n in range(scenarios)
            for i, what in enumerate(outcomes)
        ]
        count, previous = 0, sys.gettrace()

        def counting(frame, event, argument):
            nonlocal count
            count += 1
            return counting

        sys.settrace(counting)
        try:
            edges = tuple(edge.as_transition() for edge in find_edges(cells))
            ortdiff.render(result_of(*cells, transitions=edges), format)
        finally:
            sys.settrace(previous)
        return count

    lines_run(1)  # imports
    assert lines_run(200) <= 10.2 * lines_run(20)


def test_shell_completion_offers_the_commands(cli):
    outcome = cli(_ORTDIFF_COMPLETE="complete_bash", COMP_WORDS="ortdiff bi", COMP_CWORD="1")
    assert outcome.out.split() == ["bisect"]


def test_the_model_beside_the_matrices_is_the_one_that_ortdiff_builds():
    shipped, built = (
        onnx.load(ROOT / "matrices" / "image.onnx"),
        onnx.load_from_string(build_model("image.onnx")),
    )
    assert shipped.graph == built.graph
