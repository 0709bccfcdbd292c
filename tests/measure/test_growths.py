"""Each thing that grows in a real program is listed, and only those without a cap fail the gate."""

import subprocess

import numpy as np
import pytest

from ortdiff.scenarios.models import build_model
from programs import needs, write

pytestmark = [pytest.mark.wheels, pytest.mark.linux, needs("cc")]

HEAD = """\
import collections, ctypes, functools, os, random, sqlite3, sys, time
import numpy as np, onnxruntime as ort
options, libc, kept = ort.SessionOptions(), ctypes.CDLL(None), []
options.intra_op_num_threads = 1
session = ort.InferenceSession("dense.onnx", options)
def run(rows=1): return session.run(None, {"x": np.ones((rows, 128), np.float32)})[0]
"""
SERVER = """
import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        for _ in range(20): run()
        libc.malloc(248)
        self.send_response(204); self.end_headers()
    def log_message(*args): pass
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
FROM_JSON = "import pydantic; parse = pydantic.TypeAdapter(str).validate_json"
BPE = "import tokenizers; words = tokenizers.Tokenizer(tokenizers.models.BPE({'0': 0, '1': 1}, []))"
UNIGRAM = BPE.replace("BPE({'0': 0, '1': 1}, [])", "Unigram([('0', -1), ('1', -1), ('01', -1)], 0)")
DATASET = "data = np.load('data.npy', mmap_mode='r')"
NEW_MAPPING = "ctypes.memset(libc.mmap(None, 4096, 3, mmap.MAP_SHARED | mmap.MAP_ANONYMOUS, -1, 0), 1, 4096)"
TABLE = """
#include <stdlib.h>
static void **table;
static size_t count, room;
void add(void) {
  if (count == room) table = realloc(table, sizeof *table * (room = room ? 2 * room : SLOTS));
  table[count++] = malloc(200);
}
"""
ONE_RUN = """
#include <onnxruntime_cxx_api.h>
int main() {
  Ort::Env env(ORT_LOGGING_LEVEL_WARNING, "t");
  Ort::Session session(env, "dense.onnx", Ort::SessionOptions{});
  auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  float data[128] = {};
  const int64_t shape[] = {1, 128};
  const char *input = "x", *output = "y";
  auto x = Ort::Value::CreateTensor<float>(cpu, data, 128, shape, 2);
  session.Run(Ort::RunOptions{nullptr}, &input, &x, 1, &output, 1);
}
"""


@pytest.fixture
def gate(cli):
    def gate(body, *flags, fail_on="leak"):
        write({"dense.onnx": build_model("dense.onnx"), "app.py": HEAD + body})
        return cli.run("app.py" if "--" not in flags else None, "--fail-on", fail_on, *flags)

    return gate


def test_three_things_that_grow_at_once_are_listed_apart_and_can_be_ignored(gate):
    body = """
recent = collections.deque(maxlen=50_000)
for _ in range(600): run(); libc.malloc(1000); kept.append(os.urandom(2000)); recent.append(os.urandom(100))
"""
    outcome = gate(body)
    listed = [
        (each["kind"], each["held_by"], each["bytes_per_iteration"]) for each in outcome.cell["growths"]
    ]
    sizes = (pytest.approx(size, rel=0.05) for size in (2056, 1008, 152))
    assert listed == list(zip(("reachable", "lost", "capped"), ("kept", None, "recent"), sizes, strict=True))
    assert outcome.cell["bytes_per_iteration"] == pytest.approx(2056 + 1008, rel=0.05)
    assert "- 1 KB an iteration, lost: The heap, from libffi" in outcome.out
    assert gate(body, "--ignore", "KEPT").cell["bytes_per_iteration"] == pytest.approx(1008, rel=0.05)
    ignored = gate(body, "--ignore", "kept", "--ignore", "libffi", "--threshold", "1KB")
    assert (ignored.code, [each["is_ignored"] for each in ignored.cell["growths"]].count(True)) == (0, 2)


@pytest.mark.parametrize(
    ("setup", "step", "what"),
    [
        ("", "np.ones(i + 1, np.uint8)", "numpy's cache"),
        (
            "db = sqlite3.connect('r.db'); db.execute('create table r (a)')",
            "db.execute('insert into r values (?)', ['x' * 2000])",
            "SQLite",
        ),
        ("log = open('log.txt', 'w')", "log.write(f'{i},')", "capped at"),
        ("rows = []", "rows.append({'model': 'dense', 'ms': time.time()})", "the script's own list"),
        ("", "run(random.randint(1, 500))", "plans for each input shape"),
    ],
)
def test_a_small_cache_that_fills_evenly_is_listed_and_is_no_leak(gate, setup, step, what):
    outcome = gate(f"{setup}\nfor i in range(600): run(); {step}")
    assert outcome.code == 0, outcome.out
    assert any(what in each["what"] and each["kind"] == "capped" for each in outcome.cell["growths"])


@pytest.mark.parametrize(
    ("package", "setup", "step", "cache"),
    [
        ("pydantic", FROM_JSON, "parse(f'\"{i:030}\"')", "pydantic's cache of strings"),
        ("pydantic", FROM_JSON, "kept.append(parse(f'\"{i:030}\"'))", None),
        ("tokenizers==0.21.4", BPE, "words.encode(f'{i:012b}')", "tokenizers' cache of words"),
        ("tokenizers==0.21.4", UNIGRAM, "words.encode(f'{i:012b}')", "tokenizers' cache of words"),
        ("tokenizers==0.21.4", BPE, "kept.append(words.encode(f'{i:012b}'))", None),
    ],
    ids=["pydantic", "pydantic_kept", "bpe", "unigram", "bpe_kept"],
)
def test_a_well_known_native_cache_excuses_only_what_it_alone_holds(gate, package, setup, step, cache):
    outcome = gate(f"{setup}\nfor i in range(2000): run(); {step}", "--with", package)
    assert outcome.verdicts == ["clean" if cache else "leak"], outcome.out
    assert not cache or cache in outcome.out.splitlines()[1]


@pytest.mark.parametrize(("slots", "verdict"), [(50_000, "inconclusive"), (1, "leak"), (300, "leak")])
def test_a_table_that_a_package_made_in_advance_may_be_a_cache(gate, slots, verdict):
    write({"store.c": TABLE, "site-packages/store-1.dist-info/RECORD": "libstore.so"})
    compile_it = ["cc", "-shared", "-fPIC", f"-DSLOTS={slots}", "store.c", "-o", "site-packages/libstore.so"]
    subprocess.run(compile_it, check=True)
    cell = gate("add = ctypes.CDLL('site-packages/libstore.so').add\nfor _ in range(4500): run(); add()").cell
    assert cell["verdict"] == verdict, cell["reason"]
    assert ("a table that store made in advance" in cell["reason"]) == (verdict != "leak")


@pytest.mark.parametrize(
    ("setup", "step", "verdict", "rate"),
    [
        (DATASET, "data[i].sum()", "bounded", None),
        ("ring = mmap.mmap(-1, 4 << 20)", "ring.write(bytes(64))", "clean", None),
        ("out = np.zeros((2000, 4096), np.float32)", "out[i] = 1", "bounded", None),
        (DATASET, "data[i].sum(); libc.malloc(100)", "leak", 112),
        (DATASET, f"data[i].sum(); {NEW_MAPPING}", "leak", 4096),
        ("", NEW_MAPPING, "leak", 4096),
    ],
    ids=["dataset", "ring", "preallocated", "dataset_and_malloc", "dataset_and_mappings", "mappings"],
)
def test_going_through_a_mapping_is_no_leak_and_hides_none(gate, setup, step, verdict, rate):
    np.save("data.npy", np.ones((2000, 4096), np.float32))
    mapping = "import mmap; libc.mmap.restype = ctypes.c_void_p"
    outcome = gate(f"{mapping}\n{setup}\nfor i in range(2000): run(); {step}")
    assert outcome.verdicts == [verdict], outcome.out
    assert outcome.cell["bytes_per_iteration"] == (rate and pytest.approx(rate, rel=0.1))
    capped = [each["what"] for each in outcome.cell["growths"] if each["kind"] == "capped"]
    assert any("a mapped file or a preallocated buffer" in what for what in capped) == bool(setup)
    assert "level" not in outcome.out


def test_a_small_leak_of_objects_shows_beside_a_cache_of_arrays(gate):
    body = """
@functools.lru_cache(maxsize=10_000)
def embed(key): return np.resize(run(), 1000)
last = None
for i in range(1000): last = (last, embed(i)[:50].tobytes())
"""
    outcome = gate(body)
    assert (outcome.code, outcome.cell["bytes_per_iteration"]) == (1, pytest.approx(304, rel=0.25))


def test_blocks_that_python_holds_by_their_addresses_are_not_lost(gate):
    cell = gate(
        "libc.malloc.restype = ctypes.c_void_p\nfor _ in range(600): run(); kept.append(libc.malloc(4000))"
    ).cell
    assert (cell["verdict"], {each["kind"] for each in cell["growths"]} - {"capped"}) == (
        "leak",
        {"reachable"},
    )


def test_a_library_that_calls_glibcs_malloc_past_the_ledger_is_seen(gate):
    outcome = gate("direct = ctypes.CDLL('libc.so.6')\nfor _ in range(600): run(); direct.malloc(1000)")
    assert (outcome.code, outcome.cell["bytes_per_iteration"]) == (1, pytest.approx(1008, rel=0.05))


def test_a_cache_counts_with_all_that_it_will_hold(gate):
    body = (
        "recent = collections.deque(maxlen=%d)\nfor _ in range(400): run(); recent.append(os.urandom(10_000))"
    )
    assert [gate(body % 20_000, fail_on=f"peak>{size}MB").code for size in (100, 300)] == [1, 0]
    endless = gate(body % 10**10)
    assert (endless.code, "more than there is room for" in endless.cell["reason"]) == (1, True)


def test_a_coarse_limit_does_not_pass(gate):
    outcome = gate(
        "recent = collections.deque(maxlen=9000)\nfor _ in range(400): run(); recent.append(os.urandom(9000))"
    )
    assert (outcome.code, outcome.cell["verdict"]) == (125, "bounded")
    assert "a pass needs 128 B" in outcome.out


@pytest.mark.parametrize(
    ("step", "verdict", "held_by"),
    [("pass", "bounded", "pytest"), ("kept.append(os.urandom(300))", "leak", "kept")],
)
def test_pytests_record_of_each_test_is_named_and_is_no_leak(gate, step, verdict, held_by):
    body = f"import pytest\n@pytest.mark.parametrize('n', range(300))\ndef test_run(n): run(); {step}"
    cell = gate(body, "--with", "pytest", "--", "{python}", "-m", "pytest", "-q", "app.py").cell
    assert (cell["verdict"], cell["held_by"]) == (verdict, held_by), cell["reason"]


def test_a_servers_iteration_is_a_request(gate, pytestconfig):
    load = ("--load", f"{{python}} {pytestconfig.rootpath / 'docs' / 'examples' / 'load.py'} {{port}} 20")
    outcome = gate(SERVER, "--iterations", 400, *load, "--", "{python}", "app.py", "{port}")
    assert (outcome.code, outcome.cell["bytes_per_iteration"]) == (1, pytest.approx(256, rel=0.05))


def test_three_reloads_are_too_few_for_a_verdict_but_what_they_kept_is_said(gate):
    body = """
for version in range(3):
    session = ort.InferenceSession("dense.onnx", options)
    kept.append((session, np.ones(20_000_000, np.uint8)))
    for _ in range(1000): run()
"""
    outcome = gate(body)
    assert outcome.code == 125
    assert "each of 3 reloads kept 21" in outcome.cell["reason"]
    assert "MB, in `kept`" in outcome.cell["reason"]


def test_one_run_says_that_nothing_was_lost(cli):
    write({"dense.onnx": build_model("dense.onnx"), "one.cc": ONE_RUN})
    cell = cli.run("one.cc").cell
    assert (cell["verdict"], "nothing was lost when it ended" in cell["reason"]) == ("inconclusive", True)
