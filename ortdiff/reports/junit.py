"""JUnit XML for CI. A leak fails, and a cell that gave no answer is an error, never a pass."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ortdiff.compare.budgets import BudgetStatus, BudgetUse, budget_uses
from ortdiff.reports import sections, text
from ortdiff.reports.text import describe_budget_use, name_of
from ortdiff.results.cell import Cell
from ortdiff.results.result import Conclusion, Result
from ortdiff.results.verdict import Verdict

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(result: Result) -> str:
    root = Element("testsuites", name="ortdiff")
    if result.conclusion:
        _claim(SubElement(root, "testsuite", name="verify"), result, result.conclusion)
    else:
        for grid in text.grids_of(result):
            suite = SubElement(root, "testsuite", name=text.one_line(grid.scenario))
            for cell in grid.cells.values():
                _cell(suite, cell)
    if uses := budget_uses(result):
        suite = SubElement(root, "testsuite", name="memory budget")
        for use in uses:
            _budget(suite, use)
    if not result.watched and (lines := [text.one_line(line) for line in sections.plain_lines(result)]):
        suite = SubElement(root, "testsuite", name="advise" if result.advice else "explain")
        SubElement(SubElement(suite, "testcase", name=lines[0]), "system-out").text = "\n".join(lines)
    if not result.complete:
        case = SubElement(SubElement(root, "testsuite", name="ortdiff"), "testcase", name="finished")
        SubElement(case, "error", message=text.remarks_on(result)[0])
    for element in (root, *root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        for attribute, tag in _COUNTED.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return tostring(root, encoding="unicode").join(['<?xml version="1.0" encoding="utf-8"?>\n', "\n"])


def _cell(suite: Element, cell: Cell) -> None:
    name = text.one_line(f"{text.row_of(cell)} {text.heading_of(cell)}")
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=name, time=str(cell.seconds))
    reason = text.one_line(cell.reason)
    if cell.verdict.rules_out_leak:
        SubElement(case, "system-out").text = f"{cell.verdict}: {reason}"
    elif cell.verdict in (Verdict.UNAVAILABLE, Verdict.UNSUPPORTED) and cell.conflicts is None:
        SubElement(case, "skipped", message=f"{cell.verdict}: {reason}")
    else:
        tag = "failure" if cell.verdict is Verdict.LEAK else "error"
        SubElement(case, tag, type=cell.verdict, message=reason).text = text.printable(
            cell.traceback or "\n".join([reason, *text.describe_growths(cell)])
        )


def _budget(suite: Element, use: BudgetUse) -> None:
    cell, words = use.cell, text.one_line(describe_budget_use(use))
    name = text.one_line(f"{text.row_of(cell)} {text.heading_of(cell)} {name_of(use.budget)}")
    case = SubElement(suite, "testcase", classname=text.one_line(cell.scenario), name=name)
    if use.status is BudgetStatus.WITHIN:
        SubElement(case, "system-out").text = words
    else:
        tag = "failure" if use.status is BudgetStatus.OVER else "error"
        SubElement(case, tag, type="budget", message=words).text = words


def _claim(suite: Element, result: Result, conclusion: Conclusion) -> None:
    """One case: the leak of the broken build is expected, so it must not fail the job."""
    scenario = text.one_line(result.cells[0].scenario) if result.cells else ""
    case = SubElement(suite, "testcase", classname=scenario, name="the fix holds")
    if conclusion is not Conclusion.CONFIRMED:
        tag = "failure" if conclusion in (Conclusion.REFUTED, Conclusion.PARTIAL) else "error"
        SubElement(case, tag, type=conclusion, message=text.one_line(" ".join(text.claim_findings(result))))
    lines = [*text.claim_findings(result), *(f"{c.id}: {c.verdict}. {c.reason}" for c in result.cells)]
    SubElement(case, "system-out").text = "\n".join(map(text.one_line, lines))
