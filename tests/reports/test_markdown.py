"""The Markdown report stands alone, and fits a GitHub issue."""

import re

import pytest
from markdown_it import MarkdownIt
from onnx import TensorProto, helper, save

import ortdiff
from ortdiff.compare.transitions import find_edges
from ortdiff.results.advice import Explanation, Owner
from ortdiff.results.build import Build, Origin
from ortdiff.results.result import Listing, Scenario
from ortdiff.targets.subject import summary_of
from synthetic import HOSTILE, cell, result_of

LIMIT = 65_536


def report_of(*cells, **described):
    scenario = Scenario(name="case", sha256="", **described)
    result = result_of(*cells, scenarios=(scenario,), command=("ortdiff", "run", "a.py"))
    return ortdiff.render(result, "markdown")


def as_html(report):
    return MarkdownIt("commonmark").enable("table").render(report)


def test_a_script_is_folded_and_stays_text():
    script = f"'''\n```\n</details>\n{HOSTILE}\n'''\nopen('/home/ann/acme/m.onnx')"
    report = report_of(cell("1.0", 4000), listings=(Listing(name="<b>.py", text=script, language="python"),))
    html = as_html(report)
    assert '<details><summary>&lt;b&gt;.py</summary>\n<pre><code class="language-python">' in html
    assert (html.count("</details>"), "<img" in html) == (1, False)
    assert "open('.../m.onnx')" in report
    assert "Fill in your own where `.../` stands for a private folder." in report


def test_the_matrix_shows_its_gaps_and_how_to_close_one():
    cells = (cell("1.15.0", 3600), cell("1.21.0", "clean"), cell("1.22.0", "clean"))
    result = result_of(
        *cells,
        transitions=tuple(edge.as_transition() for edge in find_edges(cells)),
        releases={"onnxruntime": ("1.15.0", "1.16.0", "1.20.1", "1.21.0", "1.22.0")},
        command=("ortdiff", "run", "a.py", "--", "--token", "made-up-1"),
        scenarios=(Scenario(name="case", sha256=""),),
    )
    html = as_html(ortdiff.render(result, "markdown"))
    rows = re.findall("<tr>\n<td>(.*)</td>", html)[:4]
    assert rows == ["1.15.0", "... 2 releases not measured", "1.21.0", "1.22.0"]
    assert "ortdiff bisect a.py --versions 1.15.0..1.21.0 -- --token '***'\n</code>" in html


def test_an_explanation_leads_with_the_owner_and_the_evidence():
    leak = cell("1.20.1", 3600, owner=Owner.USER)
    found = Explanation(cell=leak.id, evidence=("`token_cache` grows.", "On 1.21.0, it still grows."))
    html = as_html(ortdiff.render(result_of(leak, explanations=(found,), sites=()), "markdown"))
    answer, cause, _, *rest = filter(None, re.sub("<.*?>", "", html).splitlines())
    assert (
        answer == "On 1.20.1, the leak of 3.6 KB an iteration is the program's own, and not ONNX Runtime's."
    )
    assert cause.startswith("Cause: your program")
    assert rest[:3] == ["Evidence, on 1.20.1", *found.evidence]


def test_a_model_is_described_with_its_subgraphs(tmp_path):
    def value(name, kind=TensorProto.FLOAT):
        return helper.make_tensor_value_info(name, kind, ["batch", None, 3])

    branch = helper.make_graph([helper.make_node("Gelu", ["x"], ["z"], domain="com.microsoft")], "b", [], [])
    node = helper.make_node("If", ["ids"], ["y"], then_branch=branch, else_branch=branch)
    graph = helper.make_graph([node], "g", [value("x"), value("ids", TensorProto.INT64)], [value("y")])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    save(helper.make_model(graph, opset_imports=opsets), tmp_path / "m.onnx")
    html = as_html(report_of(cell("1.0", 4000), model_summaries=(summary_of(tmp_path / "m.onnx"),)))
    assert "Opset: ai.onnx 17, com.microsoft 1" in html
    assert "Operators: com.microsoft.Gelu (2), If (1)" in html
    assert "Inputs: x: float32[batch, ?, 3]; ids: int64[batch, ?, 3]" in html


def test_packages_are_listed_once_with_what_differs():
    def built(version, numpy):
        packages = (f"numpy=={numpy}", "six==1.15.0")
        return cell(
            version, "clean", build=Build(package="onnxruntime", source=Origin.INDEX, packages=packages)
        )

    report = report_of(built("1.0", "1.26"), built("2.0", "2.1"), built("3.0", "2.1"))
    assert "six==1.15.0\n# Beside 1.0\nnumpy==1.26\n# Beside 2.0, 3.0\nnumpy==2.1\n" in report


@pytest.mark.parametrize("script", ["print('\U0001f600')\n" * 9000, "x" * 99_000, "`" * 60_000], ids=len)
def test_a_long_script_gives_way_to_the_findings(script):
    cells = [cell(f"1.{minor}", 4000) for minor in range(30)]
    listings = (Listing(name="big.py", text=script), Listing(name="load.py", text="send()"))
    report = report_of(*cells, listings=listings)
    assert LIMIT / 2 < len(report.replace("\n", "\r\n").encode("utf-16-le")) / 2 <= LIMIT
    assert report.endswith("cut short: the text of big.py.\n")
    assert set(report_of(*cells).splitlines()) | {"send()"} <= set(report.splitlines())
    assert as_html(report).count("</details>") == 2


def test_a_huge_result_fits_and_keeps_its_ends():
    failure = {"reason": "It <failed> " * 300, "traceback": "line " * 2000}
    cells = [
        cell(f"1.{minor}", "error" if minor % 2 else 4000, scenario=f"case{number}", **failure)
        for number in range(40)
        for minor in range(20)
    ]
    report = report_of(*cells, listings=(Listing(name="a.py", text="run()"),))
    assert len(report) <= LIMIT
    assert report.startswith("**Leak of 4 KB an iteration")
    assert all(text in report for text in ("run()", "ortdiff run a.py", "| Seed |", "these were cut short"))
    assert "<h3>Conditions</h3>" in as_html(report)
