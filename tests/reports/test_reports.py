"""Every format, drawn from saved results."""

import csv
import io
import json
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import pytest
from markdown_it import MarkdownIt

import ortdiff
from ortdiff.commands.command_line import command_line
from ortdiff.results.file import save_result
from ortdiff.results.result import Result
from synthetic import cell, hostile_result, result_of

STORED = Path(__file__).parents[1] / "data" / "schema1.json"


def test_the_stored_schema_1_result_opens_whole():
    assert contains(
        json.loads(msgspec.json.encode(ortdiff.load_result(STORED))), json.loads(STORED.read_text())
    )


def contains(new, old):
    if isinstance(old, dict):
        return all(key in new and contains(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old


def test_the_terminal_report_fits_80_columns(cli):
    out = cli("report", STORED).out
    assert max(map(len, out.splitlines())) <= 80
    assert "fixed in 1.21.0 (last leaking: 1.20.1)" in out
    assert "▁▂▃▄▅▆▇█" in out
    assert "\x1b" not in out
    assert "\x1b[" in cli("report", STORED, FORCE_COLOR="1", TERM="xterm", NO_COLOR="").out
    assert cli("report", STORED, PYTHONIOENCODING="ascii").out.isascii()


def test_columns_that_do_not_fit_go_to_another_table():
    cells = [cell("1.0", 5000, provider=f"provider_number_{i}") for i in range(9)]
    lines = ortdiff.render(result_of(*cells)).splitlines()
    assert max(map(len, lines[3:])) <= 80  # the opening lines are left whole, to be copied
    assert sum(line.count("leak 5 KB") for line in lines) == 9


def test_markdown_leads_with_the_finding_and_has_the_issue_fields(cli):
    out = cli("report", STORED, "--format", "markdown").out
    assert "fixed in 1.21.0" in out.splitlines()[0]
    fields = [
        "Platform",
        "OS Version",
        "ONNX Runtime Version or Commit ID",
        "ONNX Runtime API",
        "Architecture",
    ]
    for field in [*fields, "Execution Provider", "CPU", "libc", "Python", "numpy", "Model", "Seed"]:
        assert f"| {field} |" in out
    assert "ortdiff run string_inputs --versions" in out
    assert "Growth (interval)" in out


def test_files_take_their_format_from_their_names(cli, tmp_path):
    assert cli("report", STORED, "-o", "r.csv", "-o", "r.xml").code == 0
    rows = list(csv.DictReader(io.StringIO((tmp_path / "r.csv").read_text())))
    cells = ortdiff.load_result(STORED).cells
    assert [(row["version"], row["verdict"]) for row in rows] == [(c.version, c.verdict) for c in cells]
    suites = ElementTree.parse(tmp_path / "r.xml").getroot()
    assert int(suites.get("tests")) == len(cells)
    assert int(suites.get("failures")) == sum(c.verdict == "leak" for c in cells)


@pytest.mark.parametrize(
    ("verdict", "tags"),
    [
        ("bounded", ["system-out"]),
        ("unavailable", ["skipped"]),
        ("inconclusive", ["error"]),
        (100, ["failure"]),
    ],
)
def test_junit_passes_only_what_rules_out_a_leak(verdict, tags):
    root = ElementTree.fromstring(ortdiff.render(result_of(cell("1.0", verdict)), "junit"))
    assert [child.tag for child in root.find(".//testcase")] == tags


@pytest.mark.parametrize("format", ["terminal", "markdown", "html", "csv", "junit"])
def test_no_format_carries_escapes_folders_or_the_user(format, monkeypatch):
    monkeypatch.setenv("USER", "carol")
    drawn = ortdiff.render(hostile_result(), format)
    for private in ("\x1b", "\x07", "/home/", "carol", "My Project"):
        assert private not in drawn.partition("<script>")[0]
    assert "model.onnx" in drawn


def test_names_stay_text():
    result = hostile_result()
    assert "[bold red]" in ortdiff.render(result)
    html = MarkdownIt("commonmark").enable("table").render(ortdiff.render(result, "markdown"))
    for live in ("<img", "<script", 'href="b"', "<em>", "<h1"):
        assert live not in html
    assert "@someone" not in html.partition("<pre>")[0]
    rows = list(csv.reader(io.StringIO(ortdiff.render(result, "csv"))))
    assert not any(value.startswith(("=", "+", "@")) for row in rows for value in row)
    assert "<img" in ElementTree.fromstring(ortdiff.render(result, "junit")).find("testsuite").get("name")


def test_several_files_make_one_matrix(cli, tmp_path):
    save_result(Result(cells=(cell("1.21.0", "clean"),)), tmp_path / "a.json")
    save_result(Result(cells=(cell("1.9.0", 4000), cell("1.20.1", 4000))), tmp_path / "b.json")
    assert "fixed in 1.21.0 (last leaking: 1.20.1)" in cli("report", "a.json", "b.json").out


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (STORED.read_text()[:999], [], "r.json: not an ortdiff result"),
        ('{"name": "other"}', [], "r.json: not an ortdiff result"),
        ('{"schema": 2}', [], "newer ortdiff"),
        (STORED.read_text(), ["--format", "markdwn"], "did you mean 'markdown'"),
        (STORED.read_text(), ["--output", "r.json", "--format", "csv"], "would be overwritten"),
        (STORED.read_text(), ["--output", "r.pdf"], "give --format"),
    ],
    ids=["truncated", "foreign", "newer", "format", "overwrite", "suffix"],
)
def test_bad_input_is_refused(cli, tmp_path, content, flags, message):
    (tmp_path / "r.json").write_text(content)
    outcome = cli("report", "r.json", *flags)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err
    assert (tmp_path / "r.json").read_text() == content


def test_the_public_names_all_exist():
    assert all(getattr(ortdiff, name).__name__ == name for name in ortdiff.__all__)


def test_secrets_in_a_command_and_folders_in_a_setting_are_not_shared(monkeypatch):
    monkeypatch.setenv("API_TOKEN", "sk-123456")
    command = command_line(
        "run", ["app", "--token=sk-123456"], {}, ortdiff.Options(load="get http://h:{port}/a/b")
    )
    cells = tuple(
        cell("1.0", "clean", settings={"config.path": f"/home/{name}/x"}) for name in ("ann", "bob")
    )
    report = ortdiff.render(result_of(*cells, command=command), "markdown")
    assert not any(word in report for word in ("sk-123456", "/ann", "/bob"))
    assert "{port}/a/b" in report
    assert report.count("no leak in 1.0") == 2
