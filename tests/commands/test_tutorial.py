"""Runs the commands of docs/tutorial.md, and finds the lines that it shows in their reports."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def _words(text):
    """Without what differs between two runs: lengths, levels, sparklines, and the name of Python's file."""
    text = re.sub(r"[\d,.]+ (iterations|MiB|B\b)|[▁-█]+|(lib)?python3\.\d+(\.so[.\d]*)?", "_", text)
    return " ".join(text.split())


@pytest.mark.wheels
@pytest.mark.linux
def test_the_tutorial_goes_from_a_leak_to_its_fix(cli, tmp_path, monkeypatch):
    program = shutil.copy(DOCS / "examples" / "strings_loop.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, DOCS / "examples" / "make_models.py"], check=True)
    page = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    assert re.search(r"```python\n(.*?)```", page, re.DOTALL)[1] in Path(program).read_text()

    steps = re.findall(r"```console\n\$ ortdiff (.*?)\n(.*?)```", page, re.DOTALL)
    assert len(steps) == 4
    for command, shown in steps:
        outcome = cli(*shlex.split(command))
        assert outcome.code == 0, outcome.out
        assert [line for line in shown.splitlines() if _words(line) not in _words(outcome.out)] == []


def test_every_link_of_the_manual_leads_somewhere():
    for page in (*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")):
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            headings = (
                re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
            )
            anchors = {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}
            assert not anchor or anchor in anchors, (page.name, target, anchor)
