"""The program runs as written: ortdiff only watches and pauses it."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from programs import tree_of, write
from support import RELEASE, wait_until

pytestmark = [pytest.mark.wheels, pytest.mark.linux]

HEAD = """\
import atexit, glob, json, os, shutil, sys, tempfile, threading, time
import numpy as np, onnxruntime as ort
from onnxruntime.datasets import get_example
session, kept = ort.InferenceSession(get_example("sigmoid.onnx")), []
def run(): return session.run(None, {"x": np.random.rand(3, 4, 5).astype(np.float32)})[0]
def note(name, text="x"):
    with open(name, "a") as file: file.write(text)
"""
AS_COMMAND = (None, "--", "{python}", "app.py")
either_way = pytest.mark.parametrize("way", [("app.py",), AS_COMMAND], ids=["script", "command"])
OLD = {f"old-{i}": "x" for i in range(500)}


def measure(cli, body, way=("app.py",), *flags, **keywords):
    write({"app.py": HEAD + body})
    return cli.run(way[0], *flags, *way[1:], **keywords)


def starts_in(outcome):
    return outcome.result["scenarios"][0]["starts"]


@either_way
def test_nobody_answers_a_prompt(cli, way):
    write({"archive/a.txt": "keep"})
    measure(
        cli, "for _ in range(300): run()\nif input('Delete? [Y/n]') != 'n': shutil.rmtree('archive')", way
    )
    assert Path("archive/a.txt").exists()


@either_way
def test_each_start_reads_the_file_of_stdin(cli, way):
    write({"answers.txt": "one\ntwo\n"})
    body = "note('read', input())\nfor _ in range(3000): kept.append(run())\nnote('read', input())"
    outcome = measure(cli, body, way, "--stdin", "answers.txt")
    assert outcome.cell["verdict"] == "leak"
    assert Path("read").read_text() == "onetwo" * starts_in(outcome)


def test_a_batch_is_deleted_once_for_each_start_and_the_report_says_how_often(cli):
    write({f"inbox/{i}": "" for i in range(2000)})
    outcome = measure(cli, "for path in sorted(glob.glob('inbox/*'))[:10]:\n    run(); os.remove(path)")
    assert len(os.listdir("inbox")) == 1990
    assert "ortdiff started app once." in outcome.out


@either_way
def test_a_program_that_ends_gets_a_normal_exit(cli, way):
    # The gaps that it leaves in the heap call for a cross-check.
    body = "kept = [bytes(1 << 16) * 1 for _ in range(999)][::50]\n"
    body += "atexit.register(note, 'atexit')\nout = open('out.csv', 'w')\n"
    body += "for _ in range(3000): run()\nfor i in range(100): out.write(f'{i}\\n')"
    outcome = measure(cli, body, way)
    assert starts_in(outcome) > 1, "its cross-checks must end alike"
    assert len(Path("out.csv").read_text().split()) == 100
    assert Path("atexit").read_text() == "x" * starts_in(outcome)


@either_way
def test_an_endless_program_is_stopped_as_by_ctrl_c_and_its_temporary_folder_goes(cli, way):
    body = """
note("folders", tempfile.mkdtemp() + "\\n")
atexit.register(note, "out")
threading.Thread(target=lambda: [run().size for _ in iter(int, 1) if not time.sleep(0.01)]).start()
try:
    while True:  # with its body on this line, Python 3.11 and 3.12 can raise Ctrl-C outside the `try`
        run()
except KeyboardInterrupt:
    time.sleep(0.5); note("cleaned")
    raise
"""
    starts = starts_in(measure(cli, body, way, "--iterations", 300))
    assert Path("cleaned").read_text() == Path("out").read_text() == "x" * starts
    folders = {Path(each).parent for each in Path("folders").read_text().split()}
    assert (len(folders), any(each.exists() for each in folders)) == (starts, False)


def test_ctrl_c_for_ortdiff_lets_the_program_clean_up(cli):
    loop = "try:\n    while True:\n        run(); note('began', '')\nfinally: note('cleaned')"
    write({"app.py": HEAD + loop})
    with cli.start("run", "app.py", "--versions", RELEASE, "--duration", 600) as process:
        wait_until(Path("began").exists)
        process.send_signal(2)
    assert Path("cleaned").exists()


def test_a_teardown_saves_all_that_the_scenario_had(cli):
    write({"store.json": json.dumps(OLD)})
    body = """
def setup(ctx): return json.load(open("store.json"))
def step(store): store[os.urandom(8).hex()] = str(run().max())
def teardown(store): json.dump(store, open("store.json", "w")); note("torn")
"""
    outcome = measure(cli, body)
    assert (outcome.cell["verdict"], outcome.cell["held_by"]) == ("leak", "state"), outcome.cell["reason"]
    assert OLD.items() <= json.loads(Path("store.json").read_text()).items()
    assert Path("torn").read_text() == "x" * starts_in(outcome)


def test_a_server_that_saves_by_itself_never_finds_its_store_emptied(cli):
    load = "import http.client as h, sys\nfor _ in range(150):\n"
    load += "    c = h.HTTPConnection('127.0.0.1', int(sys.argv[1])); c.request('GET', '/'); c.getresponse()"
    write({"store.json": json.dumps(OLD), "load.py": load})
    body = """
from http.server import BaseHTTPRequestHandler, HTTPServer
store = json.load(open("store.json"))
class Handler(BaseHTTPRequestHandler):
    def log_message(*args): pass
    def do_GET(self):
        store[os.urandom(8).hex()] = run().tobytes().hex()
        self.send_response(204); self.end_headers()
def save():
    with open("store.tmp", "w") as file: json.dump(dict(list(store.items())[:600]), file)
    os.replace("store.tmp", "store.json")
def autosave():
    while not time.sleep(0.2): save()
threading.Thread(target=autosave, daemon=True).start()
atexit.register(lambda: note("left", f"{len(store)} "))
HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
    flags = ("--load", "{python} load.py {port}", "--iterations", 3000)
    outcome = measure(cli, body, (*AS_COMMAND, "{port}"), *flags)
    assert (outcome.cell["verdict"], outcome.cell["held_by"]) == ("leak", "store"), outcome.cell["reason"]
    assert OLD.items() <= json.loads(Path("store.json").read_text()).items()
    assert min(map(int, Path("left").read_text().split())) > len(OLD)


def test_a_program_that_writes_files_never_runs_beside_itself(cli):
    body = "note('log', '(')\nfor _ in range(1000): run(); time.sleep(0.001)\nnote('log', ')')"
    outcome = measure(cli, body, versions=f"1.21.0,{RELEASE}")
    assert Path("log").read_text() == "()" * starts_in(outcome)


EFFECTS = st.sampled_from(
    [
        "note('rows', f'{i}\\n')",
        "log.write(f'{i}\\n')",
        "[os.remove(path) for path in sorted(glob.glob('inbox/*'))[:i % 50 == 0]]",
        "store[f'{len(store)}'] = i",
        "kept.append(run())",
    ]
)
ENDINGS = st.sampled_from(
    [
        "save()",
        "atexit.register(save)",
        "threading.Timer(0.2, save).start()",
        "save(); sys.exit(0)",
        "save(); input(); shutil.rmtree('inbox')",
    ]
)
LOOPS = st.lists(
    st.tuples(st.sampled_from([1, 7, 120, 900]), st.lists(EFFECTS, max_size=3)), min_size=1, max_size=2
)
GENERATED = """
log, store = open("log", "a"), json.load(open("store.json"))
def save():
    with open("store.json", "w") as file: json.dump(store, file)
"""


@settings(max_examples=5)
@given(loops=LOOPS, ending=ENDINGS, way=st.sampled_from([("app.py",), AS_COMMAND]))
def test_n_starts_leave_the_folder_as_n_plain_runs_do(cli, loops, ending, way):
    turns = (f"for i in range({count}): {'; '.join(['run()', *effects])}\n" for count, effects in loops)
    body = "note('python', sys.executable + ' ')" + GENERATED + "".join(turns) + ending
    measured, plain = (Path(tempfile.mkdtemp(dir=cli.folder)) for _ in range(2))
    for folder in (plain, measured):
        os.chdir(folder)
        write(
            {"app.py": HEAD + body, "store.json": json.dumps(OLD), **{f"inbox/{i}": "" for i in range(300)}}
        )
    starts = starts_in(measure(cli, body, way))
    for _ in range(starts):
        python = Path("python").read_text().split()[0]
        subprocess.run(
            [python, "app.py"], cwd=plain, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
    found, wanted = (
        {path.relative_to(top): data for path, data in tree_of(top).items()} for top in (measured, plain)
    )
    assert (starts > 0, found) == (True, wanted)
