"""Notebooks, exported notebooks and Markdown files as the target."""

import codecs
import json
import subprocess
import sys
from pathlib import Path

import pytest

from ortdiff.errors import InputError
from ortdiff.scenarios.models import build_model
from ortdiff.targets.options import Options
from ortdiff.targets.request import make_request
from programs import write

LOOP = """import os, numpy as np, onnxruntime as ort
session = ort.InferenceSession("strings.onnx")
for _ in range(2000):
    session.run(None, {"x": np.array([os.urandom(20).hex() for _ in range(32)], object)})
"""


def notebook(*cells, **keys):
    """As Jupyter saves it, with a cell of text first."""
    code = [{"cell_type": "code", "outputs": [], "source": cell.splitlines(True)} for cell in cells]
    text = {"cell_type": "markdown", "source": ['The "source": of it\n']}
    return json.dumps({"cells": [text, *code], "nbformat": 4} | keys, indent=1)


def request_for(name, **options):
    return make_request(name, None, None, Options(**options))


def run_script(name, **options):
    """Runs the script that ortdiff makes of a file, without measuring it."""
    (target,) = request_for(name, **options).targets
    return subprocess.run([sys.executable, target.path], cwd=target.folder, capture_output=True, text=True)


@pytest.mark.wheels
def test_a_notebook_gets_the_build_whatever_it_installs(cli):
    cells = ("!pip install -q onnxruntime==1.22.0 six\n!wget x", "import six", "%%time\n" + LOOP)
    write({"nb/leak.ipynb": notebook(*cells), "nb/strings.onnx": build_model("strings.onnx")})
    outcome = cli.run("nb/leak.ipynb", versions="1.20.1,1.21.0")
    assert outcome.transitions == [("fixed", "1.20.1", "1.21.0")], outcome.out
    assert "leak.ipynb: lines that are not Python were not run (!wget)." in outcome.out


@pytest.mark.wheels
def test_an_issue_is_run_on_the_release_that_it_names(cli):
    body = f"### To reproduce\n\n```python\n{LOOP}```\n\n### ONNX Runtime Version or Commit ID\n\n1.20.1\n"
    write({"saved/issue.md": body, "strings.onnx": build_model("strings.onnx")})
    cell = cli.measure("run", "saved/issue.md").cell
    assert (cell["scenario"], cell["version"], cell["verdict"]) == ("issue", "1.20.1", "leak")


def test_magics_do_their_work_and_shell_lines_do_none():
    cells = [
        "%matplotlib inline\n%load_ext memory_profiler\nimport asyncio, os, beside\nos.path.join?\nran = []",
        "!touch made; echo it's \\\n  not run\nlisted = !ls\nif listed:\n    !touch made\n",
        "%%bash\ntouch made",
        "%%writefile written.py\nWORD = 'written'",
        "from __future__ import annotations\nimport written\nrest = (7\n% 4)\ntext = '''\n%time kept'''",
        "%time ran.append(1)\n%timeit -n 2 -r3 ran.append(2)\nvalue = %time len(ran)\n%env A=b",
        "%%timeit -n1 -r 2\nran.append(3)",
        "%%capture out\n%memit ran.append(4)\nwaited, = await asyncio.gather(asyncio.sleep(0, 'waited'))",
        "display(ran, value, rest, text.strip(), waited, os.environ['A'], written.WORD, beside.WORD)",
    ]
    write(
        {"nb/all.ipynb": notebook(*cells), "nb/beside.py": "WORD = open('word').read()", "nb/word": "beside"}
    )
    done = run_script("nb/all.ipynb")
    assert done.stdout == "[1, 2, 2, 2, 2, 2, 2, 3, 3, 4] 7 3 %time kept waited b written beside\n", (
        done.stderr
    )
    assert not Path("nb/made").exists()
    assert request_for("nb/all.ipynb").targets[0].imports == ()
    written, note = request_for("nb/all.ipynb").targets[0].notes
    assert written == "all.ipynb: each time that it runs, %%writefile writes written.py."
    assert note == "all.ipynb: lines that are not Python were not run (!touch, !ls)."


@pytest.mark.wheels
@pytest.mark.linux
def test_writefile_keeps_the_mode_and_is_reported(cli):
    cells = (
        "%%writefile helper.py\nOLD = 1\n",
        "%%writefile creds.yaml\nuser: x\n",
        "%%writefile -a notes.txt\nappended\n",
    )
    write(
        {
            "n.ipynb": notebook(*cells, "open('starts', 'a').write('x')", LOOP),
            "strings.onnx": build_model("strings.onnx"),
        }
    )
    write({"helper.py": "NEW = 2\n", "notes.txt": "first\n", "creds.yaml": "user: real\n"})
    Path("creds.yaml").chmod(0o600)
    out = " ".join(cli.run("n.ipynb").out.split())
    assert "%%writefile writes helper.py, creds.yaml, and appends to notes.txt." in out
    assert "were not run" not in out
    assert (Path("creds.yaml").read_text(), Path("creds.yaml").stat().st_mode & 0o777) == ("user: x\n", 0o600)
    assert Path("helper.py").read_text() == "OLD = 1\n"
    assert Path("notes.txt").read_text() == "first\n" + "appended\n" * len(Path("starts").read_text())


@pytest.mark.linux
def test_writefile_does_as_ipython_does(tmp_path, monkeypatch):
    cells = (
        "%%writefile link\na\n  \nb",
        "name = 'n'",
        "%%writefile '~/{name} $name'\nc",
        "%%file log --append\nd",
    )
    write({"a.ipynb": notebook(*cells), "real": "a much longer text", "log": "old\n", "home/other": ""})
    Path("link").symlink_to("real")
    Path("twin").hardlink_to("real")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert run_script("a.ipynb").stderr == ""
    assert Path("link").is_symlink()
    assert [Path(name).read_text() for name in ("twin", "home/n n", "log")] == [
        "a\n  \nb\n",
        "c\n",
        "old\nd\n",
    ]


def test_asynchronous_statements_and_the_result_of_timeit():
    cells = [
        "import asyncio\nasync def count():\n    yield 1\n    yield 2",
        "async with asyncio.Lock():\n    %time held = 'held'\n    await asyncio.sleep(0)",
        "for _ in range(2):\n    async for last in count():\n        pass\nboth = [n async for n in count()]",
        "timed = %timeit -o -n 2 -r 3 pass\nprint(held, last, both, timed.loops, len(timed.timings))",
    ]
    write({"a.ipynb": notebook(*cells)})
    done = run_script("a.ipynb")
    assert done.stdout == "held 2 [1, 2] 2 3\n", done.stderr


def test_a_skipped_mkdir_does_not_turn_writefile_on_another_file():
    write({"a.ipynb": notebook("!mkdir out\n%cd out", "%%writefile app.py\nnew = 1"), "app.py": "mine = 1"})
    assert "%cd found no out, so app.py is left as it is" in run_script("a.ipynb").stderr
    assert Path("app.py").read_text() == "mine = 1"


def test_an_error_is_placed_in_the_users_file():
    saved = notebook("a = 1", "%%time\nb = 2\nc = a / 0")
    exported = "# In[1]:\n\nget_ipython().run_cell_magic('time', '', '!ls\\nb = 2\\nb / 0')\n"
    issue = "Text\n\n```py\na = 1\n\n1 / 0\n```\n"
    write({"a.ipynb": saved, "b.py": exported, "c.md": issue})
    line = next(number for number, text in enumerate(saved.split("\n"), 1) if "a / 0" in text)
    assert (
        f'a.ipynb", line {line}, in <module>\n    c = a / 0  # cell 3, line 3' in run_script("a.ipynb").stderr
    )
    assert run_script("b.py").stderr.count('b.py", line 3,') == 2
    assert 'c.md", line 6' in run_script("c.md").stderr


def test_an_export_finds_the_files_beside_it():
    code = (
        "get_ipython().system('pip install six')\nprint(open(__file__[:-2] + 'txt').read(), open('a').read())"
    )
    write({"nb/export.py": code, "nb/export.txt": "one", "nb/a": "two"})
    assert run_script("nb/export.py").stdout == "one two\n"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("!pip install -qU onnxruntime-gpu==1.17 numpy 'onnx>=1.15' # the rest", ["onnx>=1.15"]),
        ("%pip install six && pip uninstall -y idna; pip3 install attrs > /dev/null", ["six", "attrs"]),
        ("!{sys.executable} -m pip install {name} numpy==1.26.0", ["numpy==1.26.0"]),
        ("pip install -r requirements.txt ./onnxruntime-1.20.0-cp311-none-any.whl", ["six"]),
        ("!pip install git+https://example.invalid/microsoft/onnxruntime ort-nightly", []),
        ("!pip install -i https://example.invalid/simple private-name psutil", ["psutil"]),
        ("%%sh\npip install \\\n  six", ["six"]),
    ],
)
def test_pip_lines_name_packages_but_never_ort(line, expected):
    write({"a.ipynb": notebook(line, "x = 1"), "requirements.txt": "onnxruntime==1.16.0\nsix\n"})
    assert [extra.requirement for extra in request_for("a.ipynb").targets[0].extras] == expected


ISSUE = """Steps:

```bash
pip install onnxruntime
```
1. Make the model:
   ~~~Python
   word = "made"
   print(word)
   ~~~
<details>
```
import sys  # then
import onnxruntime_like
```
</details>

```python
Traceback (most recent call last):
    import onnxruntime
```
"""


@pytest.mark.parametrize(
    "saved", [str.encode, lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()]
)
def test_several_blocks_need_a_choice(saved):
    write({"ISSUE.MD": saved(ISSUE.replace("    import onnxruntime\n", ""))})
    with pytest.raises(InputError, match=r"1 \(line 8\), 2 \(line 13\); choose one with --block 2"):
        request_for("ISSUE.MD")
    assert run_script("ISSUE.MD", block="1").stdout == "made\n"
    both = run_script("ISSUE.MD", block="1,2")
    assert (both.stdout, 'ISSUE.MD", line 14' in both.stderr) == ("made\n", True)


def test_the_one_block_that_imports_ort_is_chosen():
    write({"issue.md": ISSUE.replace("onnxruntime_like", "onnxruntime")})
    assert request_for("issue.md").targets[0].notes == (
        "issue.md: Python block 2 of 3 was run (line 13); see --block.",
    )


@pytest.mark.parametrize(
    ("field", "versions"),
    [
        (
            "### ONNX Runtime Version or Commit ID\n\nonnxruntime-gpu 1.17.1 (CUDA 12.2), 1.18",
            ("1.17.1", "1.18"),
        ),
        ("- ONNX Runtime version: v1.16.3.\n- Python version: 3.11", ("1.16.3",)),
        ("**ONNX Runtime Version**: `1.20.1`", ("1.20.1",)),
        ("### ONNX Runtime Version or Commit ID\n\n1.21.0.dev20250101", ()),
        ("### ONNX Runtime Version or Commit ID\n\n1.12.1", ()),
        ("### ONNX Runtime Version or Commit ID\n\n### numpy\n\n1.26.4", ()),
        ("- ONNX Runtime version:\n- numpy version: 1.26.4", ()),
    ],
)
def test_the_release_that_an_issue_names(field, versions):
    write({"issue.md": f"```python\nx = 1\n```\n{field}\n"})
    assert request_for("issue.md").targets[0].versions == versions


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("a.ipynb", notebook("x = 1", "\nx = = 2"), [], "cell 3, line 2: syntax error"),
        ("a.ipynb", notebook("1")[:-9], [], "not a Jupyter notebook"),
        ("a.ipynb", "<!DOCTYPE html>", [], "download the raw file"),
        ("a.ipynb", notebook("1", metadata={"kernelspec": {"language": "R"}}), [], "a notebook in R"),
        ("a.ipynb", notebook(), [], "it has no code"),
        ("a.ipynb", notebook("1"), ["--block", "1"], "only a Markdown file"),
        ("a.md", "Text\n```python\nx = (\n```", [], "a.md:3: syntax error"),
        ("a.md", "```cpp\nint x;\n```", [], "no Python block"),
        ("a.md", "```python\n1\n```", ["--block", "2"], "from 1 to 1"),
        ("a.md", "```python\n1\n```", ["--json", "a.md"], "--json"),
    ],
)
def test_mistakes_are_refused(cli, name, content, flags, message):
    write({name: content})
    outcome = cli("run", name, *flags)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err
