"""The source, configuration files and old files stay out of what is made to be passed on."""

from pathlib import Path

import pytest

from ortdiff.commands.repro.folder import replacing, repro_folder
from ortdiff.errors import InputError
from ortdiff.results.redaction.source import Source
from programs import write

START = """\
import numpy as np, onnxruntime as ort
from onnxruntime.datasets import get_example
sess, kept = ort.InferenceSession(get_example("sigmoid.onnx")), []
"""
LEAK = 'for i in range(3000): kept.append(sess.run(None, {"x": np.ones((3, 4, 5), "f")})[0].tobytes())\n'
SECRETS = """\
user, password = "ann", "Zq15tuple8pw"
creds = ("ann", "Zq16tuple8pw")
API_KEYS = ["Zq17a8f9d7e6c5b4a3", "Zq18a8f9d7e6c5b4a3"]
SECRET_KEY = ("Zq19first9half8"
              "Zq20second9half")
second_pass = "beam_search_v2"
"""
FAILS = """\
import warnings
warnings.warn("old" or "Zq21untold")
raise RuntimeError("login failed with " + open(".env.local").read().split("=")[1] or "Zq22untold")
"""
REPORTS = ("r.md", "r.html", "r.csv", "r.xml", "r.txt")
OUTPUTS = [word for name in REPORTS for word in ("-o", name)]


def all_that_was_written(outcome):
    return outcome.out + outcome.err + "".join(Path(name).read_text() for name in (*REPORTS, outcome.saved))


def text_under(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".onnx")
    return "".join(map(Path.read_text, files))


@pytest.mark.wheels
@pytest.mark.parametrize("target", [["app.py"], [None, "--", "python", "app.py"]], ids=["script", "command"])
def test_no_source_and_no_secret_is_in_a_report_or_a_result(cli, target):
    write({"app.py": START + SECRETS + LEAK + FAILS, ".env.local": "STRIPE=qZcba77lacol\n"})
    outcome = cli.run(target[0], *OUTPUTS, *target[1:])
    written = all_that_was_written(outcome)
    assert "RuntimeError: login failed with ***" in written
    assert 'app.py", line 13' in outcome.cell["traceback"]
    assert [
        text for text in ("Zq", "qZ", "second_pass", "get_example", "read().split") if text in written
    ] == []


@pytest.mark.wheels
def test_explain_names_the_line_and_does_not_quote_it(cli):
    case = cli.scenario("s.kept.append(os.urandom(4000))", "s.kept = []")
    outcome = cli.measure("explain", case, "--versions", "1.22.0", *OUTPUTS)
    assert outcome.result["sites"][0]["python"].startswith("case.py:")
    assert "urandom(4000)" not in all_that_was_written(outcome)


@pytest.mark.wheels
def test_the_source_is_included_on_request_without_its_secrets(cli):
    write({"app.py": START + SECRETS + LEAK})
    written = all_that_was_written(cli.run("app.py", "--include-source", *OUTPUTS))
    assert 'second_pass = "beam_search_v2"' in Path("r.md").read_text()
    assert "Zq" not in written


@pytest.mark.wheels
def test_no_secret_is_in_the_id_of_a_cell(cli):
    settings = ("--set", "config.api_key=Zq one,Zq two", "--set", "config.owner=Zq23fromfile")
    write({".env.test": "OWNER=Zq23fromfile"})
    flags = ("--providers", "cpu:password=Zq four", "--iterations", 200, "--export-repro", "repro")
    outcome = cli.run("run_loop", *settings, *flags, *OUTPUTS)
    assert len({cell["id"] for cell in outcome.result["cells"]}) == 2
    written = all_that_was_written(outcome) + text_under("repro")
    assert [line for line in written.splitlines() if "Zq" in line or "** four" in line] == []


@pytest.mark.wheels
def test_a_repro_has_no_configuration_and_no_file_of_an_earlier_one(cli):
    files = {
        "config.yaml": "api_key: >\n  Zq07folded9secret\npasswords: [Zq08listed5]\n",
        "settings.ini": "[db]\npasswd = correct Zq10horse battery\n",
    }
    write({"old.py": f"{START}{LEAK}# Zq11old"})
    write(files | {"app.py": f'{START}{SECRETS}open("config.yaml"), open("settings.ini")\n{LEAK}'})
    cli.run("old.py", "--export-repro", "repro")
    assert "Zq11old" in text_under("repro")
    outcome = cli.run("app.py", "--export-repro", "repro")
    assert Path("repro/scenario/app.py").exists()
    assert [text for text in ("Zq", "battery") if text in text_under("repro")] == []
    for told in (outcome.err, Path("repro/README.md").read_text()):
        assert "scenario/config.yaml, scenario/settings.ini." in told.partition("Left out")[2]


@pytest.mark.parametrize("name", ["scenario/app.py", "scenario/config.yaml", "build/output.txt"])
def test_a_repro_folder_with_a_file_of_the_user_is_refused(name):
    with replacing(Path("repro")) as written:
        write({"repro/scenario/app.py": "exported"})
        written[Path("scenario/app.py")] = None
    assert repro_folder("repro", ()) == Path("repro")
    write({f"repro/{name}": "mine"})
    with pytest.raises(InputError, match=f"has other files in it, such as {name}"):
        repro_folder("repro", ())
    with pytest.raises(InputError, match=name), replacing(Path("repro")):
        pass
    assert Path("repro", name).read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (
            'T:\n  File "a.py", line 1, in f\n    g(Zq)\n    ~^^^^\n  File "b.py", line 2\n    Zq\nError: x',
            'T:\n  File "a.py", line 1, in f\n  File "b.py", line 2\nError: x',
        ),
        ('  |   File "a.py", line 1\n  |     Zq\n  | Error: x', '  |   File "a.py", line 1\n  | Error: x'),
        ('  File "a", line 9\n    Zq  # cell 2, line 1\nE', '  File "a", line 9  # cell 2, line 1\nE'),
        ('... 1, in f\n    Zq\n  File "b.py", line 2\nE', '\n  File "b.py", line 2\nE'),
        ("a.py:3: UserWarning: old\n  warn(Zq)\nnext", "a.py:3: UserWarning: old\nnext"),
        ("a.js:3\nthrow Zq;\n^\n\nError: x", "a.js:3\n\nError: x"),
        ("a.c:3:1: error: x\n    3 | Zq;\n      | ^~\nend", "a.c:3:1: error: x\nend"),
        ("A.java:3: error: x\n\tZq;\n\t^\n1 error", "A.java:3: error: x\n1 error"),
        ("It failed: 3 | int known = Zq; | ^", "It failed: 3 | ... | ^"),
        ("loading\n    3 models\nknown", "loading\n    3 models\nknown"),
    ],
)
def test_quoted_code_is_taken_out_and_its_place_is_kept(text, left):
    assert Source(["  int  known = Zq;\nknown"]).removed_from(text) == left
