"""A program gets the same answer however it is started, and measuring does not break it."""

import json

import pytest

from ortdiff.scenarios.models import build_model
from programs import JAVA, needs, write

pytestmark = [pytest.mark.wheels, pytest.mark.linux, needs("cc")]

HEAD = """\
import ctypes, os, signal, sys, time
import numpy as np, onnxruntime as ort
options, libc, kept = ort.SessionOptions(), ctypes.CDLL(None), []
options.intra_op_num_threads = 1
session = ort.InferenceSession("dense.onnx", options)
def run(lose=0):
    session.run(None, {"x": np.ones((1, 128), np.float32)})
    if lose: libc.malloc(lose)
"""
WAYS = {
    "scenario": ("def setup(ctx): pass\ndef step(state): run({0})", ["app.py"]),
    "script": ("while True: run({0})", ["app.py"]),
    "command": ("while True: run({0})", ["--", "{python}", "app.py"]),
    "worker": (
        "def wsgi(environ, start):\n    run({0}); start('204 No Content', []); return []",
        [
            *("--with", "gunicorn", "--load", "{python} load.py {port} 50"),
            *("--", "gunicorn", "--bind", "127.0.0.1:{port}", "app:wsgi"),
        ],
    ),
}
KEEPS = "while True: run(); kept.append(os.urandom(200))"
CPP = """
#include <onnxruntime_cxx_api.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>
int main() {
  Ort::Env env(ORT_LOGGING_LEVEL_WARNING, "t");
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  Ort::Session session(env, "dense.onnx", options);
  auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  std::vector<float> data(128, 1);
  const int64_t shape[] = {1, 128};
  const char *input = "x", *output = "y";
  auto value = [&] { return Ort::Value::CreateTensor<float>(cpu, data.data(), 128, shape, 2); };
  auto run = [&] { auto x = value(); session.Run(Ort::RunOptions{nullptr}, &input, &x, 1, &output, 1); };
  %s
}
"""
JAVA_SOURCE = """
import ai.onnxruntime.*;
import java.util.*;
public class App {
  static OrtEnvironment env = OrtEnvironment.getEnvironment();
  static List<Object> kept = new LinkedList<>();
  static Object run(OrtSession session) throws Exception {
    try (OnnxTensor x = OnnxTensor.createTensor(env, new float[1][128]);
         OrtSession.Result result = session.run(Map.of("x", x))) { return result.get(0).getValue(); }
  }
  public static void main(String[] a) throws Exception {
    OrtSession.SessionOptions options = new OrtSession.SessionOptions();
    options.setIntraOpNumThreads(1);
    OrtSession session = env.createSession("dense.onnx", options);
    %s
  }
}
"""


@pytest.fixture
def gate(cli, pytestconfig):
    def gate(files, *words, **keywords):
        load = (pytestconfig.rootpath / "docs" / "examples" / "load.py").read_text()
        write({"dense.onnx": build_model("dense.onnx"), "load.py": load, **files})
        return cli.run(None, "--fail-on", "leak", *words, **keywords)

    return gate


def python(body):
    return {"app.py": HEAD + body}


def assert_leaks(outcome, rate, words=""):
    cell = outcome.cell
    assert (outcome.code, cell["verdict"], words in cell["reason"]) == (1, "leak", True), cell["reason"]
    assert cell["bytes_per_iteration"] == pytest.approx(rate, rel=0.1)


@pytest.mark.parametrize("way", WAYS)
def test_a_planted_leak_and_its_twin(gate, way):
    body, words = WAYS[way]
    assert_leaks(gate(python(body.format(248)), "--iterations", 1000, *words), 256)
    twin = gate(python(body.format(0)), "--iterations", 1000, *words)
    assert (twin.code, twin.cell["verdict"]) == (0, "clean"), twin.cell["reason"]
    assert twin.cell["limit_bytes_per_iteration"] < 16


@pytest.mark.parametrize(
    "command",
    [
        ["{python}", "-I", "app.py"],
        ["{python}", "-E", "app.py"],
        ["env", "PYTHONPATH=src", "{python}", "app.py"],
        ["{python}", "-c", "import os, sys; os.execv(sys.executable, [sys.executable, '-I', 'app.py'])"],
    ],
    ids=["isolated", "ignores_variables", "sets_its_path", "executes_itself"],
)
def test_the_agent_gets_in_however_python_is_started(gate, command):
    outcome = gate(python(KEEPS), "--iterations", 1000, "--", *command)
    assert_leaks(outcome, 264, "held by kept")


def test_the_users_sitecustomize_still_runs(gate, tmp_path):
    files = python("assert MINE\n" + KEEPS) | {"site/sitecustomize.py": "import builtins; builtins.MINE = 1"}
    words = ("--iterations", 1000, "--", "{python}", "app.py")
    assert_leaks(gate(files, *words, PYTHONPATH=str(tmp_path / "site")), 264)


def test_a_python_that_the_agent_cannot_get_into_does_not_pass(gate):
    words = ("--", "env", "-u", "LD_PRELOAD", "{python}", "-I", "app.py")
    outcome = gate(python("for i in range(10**9): run(); print(i)"), "--count", ".", "--duration", 4, *words)
    assert (outcome.code, "could not get into" in outcome.cell["reason"]) == (125, True), outcome.out


def test_a_loop_that_makes_no_run(gate):
    body = """run()
for _ in range(1000):
    kept += [ort.OrtValue.ortvalue_from_numpy(np.ones(25_000, np.float32)), session.io_binding()]
    kept[-1].bind_ortvalue_input("x", kept[-2])
"""
    assert_leaks(gate(python(body), "app.py"), 101_500, "app.py:11")


def test_values_that_are_made_for_later_runs_are_no_leak(gate):
    body = "all = [ort.OrtValue.ortvalue_from_numpy(np.ones(9)) for _ in range(2000)]\nfor _ in all: run()"
    assert gate(python(body), "app.py").code == 0


def test_an_end_by_os_exit(gate):
    assert_leaks(gate(python("for _ in range(3000): run(248)\nos._exit(0)"), "app.py"), 256)


def test_a_run_in_a_signal_handler(gate):
    body = (
        "signal.signal(signal.SIGALRM, lambda *_: run()); signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)\n"
    )
    outcome = gate(python(body + "for _ in range(8000): run()\nsignal.alarm(0)"), "app.py")
    assert outcome.code == 0, outcome.out


def test_threads_that_build_tuples_while_containers_are_counted(gate):
    body = """import threading
def build():
    while True: tuple(time.sleep(0.0001) for _ in range(15))
threading.Thread(target=build, daemon=True).start()
"""
    outcome = gate(python(body + KEEPS), "app.py", "--iterations", 3000)
    assert (outcome.cell["held_by"], outcome.cell["traces"][0]["thread_error"]) == ("kept", None)


def test_one_long_line_of_output(gate):
    outcome = gate(
        python("for _ in range(300): run()\nprint(os.urandom(50_000).hex()); sys.exit(3)"), "app.py"
    )
    assert (outcome.cell["verdict"], len(outcome.cell["reason"]) < 500) == ("error", True)


def test_each_worker_has_the_phases(gate):
    body = """import multiprocessing
def work():
    for _ in range(4000): run()
    for _ in range(1000): run(1000)
jobs = [multiprocessing.Process(target=work) for _ in range(2)]
for job in jobs: job.start()
for job in jobs: job.join()
"""
    assert_leaks(gate(python(body), "app.py"), 1008, "app.py:12, of the script's 2 phases")


def test_shapes_that_are_bound_with_a_pointer_are_seen(gate):
    body = """fan, x = ort.InferenceSession("fan.onnx"), np.ones(2000, np.float32)
for n in range(1, 1000):
    binding = fan.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, [n], x.ctypes.data)
    binding.bind_output(fan.get_outputs()[0].name)
    fan.run_with_iobinding(binding)
"""
    cell = gate(python(body) | {"fan.onnx": build_model("fan.onnx")}, "app.py").cell
    assert "ORT's plans for each input shape" in cell["reason"]


def test_a_session_that_replaces_another_has_no_new_shapes_wherever_it_lies(gate):
    body = """shells = [object.__new__(ort.InferenceSession) for _ in range(100)]
while shells:
    fresh = shells.pop()
    fresh.__init__("dense.onnx")
    fresh.run(None, {"x": np.ones((1, 128), np.float32)})
"""
    cell = gate(python(body), "app.py").cell
    assert (cell["verdict"], set(cell["traces"][0]["signals"]["shapes"])) == ("clean", {1}), cell["reason"]


@needs("c++", "micromamba")
def test_a_clean_first_loop_does_not_end_the_measuring(gate):
    body = "for (int i = 0; i < 20000; i++) { run(); usleep(100); }\n"
    body += "for (int i = 0; i < 3000; i++) { run(); char *volatile lost = new char[1000](); }"
    assert_leaks(gate({"app.cc": CPP % body}, "app.cc"), 1008, "loop 2, of the program's 2 phases")


@needs("c++", "micromamba")
def test_a_native_loop_that_makes_no_run(gate):
    outcome = gate({"app.cc": CPP % "run(); for (;;) value().release();"}, "app.cc", "--iterations", 2000)
    assert (outcome.code, outcome.cell["handles"]) == (1, {"OrtValue": 1}), outcome.cell["reason"]


@needs("c++", "micromamba")
@pytest.mark.parametrize(("planted", "code"), [("", 0), ("char *volatile lost = new char[256]();", 1)])
def test_a_build_with_address_sanitizer(gate, planted, code):
    flags = dict.fromkeys(("CXXFLAGS", "LDFLAGS"), "-fsanitize=address")
    outcome = gate(
        {"app.cc": CPP % f"for (;;) {{ run(); {planted} }}"}, "app.cc", "--iterations", 5000, **flags
    )
    assert outcome.code == code, outcome.cell["reason"]


@needs("c++", "micromamba")
def test_a_native_worker_that_fails_does_not_pass(gate):
    body = "if (!fork()) { run(); _exit(3); }\nwait(nullptr);\nfor (int i = 0; i < 2000; i++) run();"
    outcome = gate({"app.cc": CPP % body}, "app.cc")
    assert (outcome.code, "A worker exited with status 3" in outcome.out) == (125, True), outcome.out


@needs("mvn", "javac")
def test_a_java_program_has_its_own_temporary_folder_and_its_second_loop_is_judged(gate):
    body = (
        'if (!System.getProperty("java.io.tmpdir").equals(System.getenv("TMPDIR"))) System.exit(3);'
        "for (int i = 0; i < 6000; i++) run(session); for (int i = 0; i < 1500; i++) kept.add(run(session));"
    )
    assert_leaks(gate({"App.java": JAVA_SOURCE % body}, "App.java", versions=JAVA), 576, "loop 2")


@needs("mvn", "javac")
def test_a_java_heap_that_runs_out(gate):
    files = {"App.java": JAVA_SOURCE % "while (true) kept.add(run(session));"}
    outcome = gate(files, "App.java", versions=JAVA, JAVA_TOOL_OPTIONS="-Xmx16m")
    assert_leaks(outcome, 576, "Java heap")
    assert (outcome.cell["stopped_by"], outcome.cell["starts"]) == ("memory", 2)  # one is for the dumps


@needs("c++", "micromamba")
def test_a_program_that_never_loads_the_columns_plugin(gate):
    words = ("app.cc", "--providers", "webgpu-plugin", "--force", "--iterations", 300)
    outcome = gate({"app.cc": CPP % "for (;;) run();"}, *words, versions="1.24.4")
    assert (outcome.code, "No session was given webgpu-plugin" in outcome.out) == (125, True), outcome.out


@needs("c++", "micromamba")
def test_a_setting_does_not_take_custom_operators_away(gate):
    from onnx import TensorProto, helper

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 128]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Mine", ["x"], ["y"], domain="my")], "g", [x], [y])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("my", 1)])
    own = """
  struct Kernel { void Compute(OrtKernelContext *c) { Ort::KernelContext(c).GetOutput(0, {1, 128}); } };
  struct Mine : Ort::CustomOpBase<Mine, Kernel> {
    void *CreateKernel(const OrtApi &, const OrtKernelInfo *) const { return new Kernel; }
    const char *GetName() const { return "Mine"; }
    size_t GetInputTypeCount() const { return 1; }
    size_t GetOutputTypeCount() const { return 1; }
    auto GetInputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
    auto GetOutputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  };
"""
    added = 'static Mine mine; Ort::CustomOpDomain domain("my"); domain.Add(&mine); options.Add(domain);\n'
    source = (CPP % "for (;;) run();").replace("int main", own + "int main")
    source = source.replace("  Ort::Session session", added + "  Ort::Session session")
    files = {"app.cc": source, "dense.onnx": model.SerializeToString()}
    outcome = gate(files, "app.cc", "--set", "threads=2", "--iterations", 1000, versions="1.20.1")
    assert outcome.code == 0, outcome.out


def tiny_decoder():
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper

    def tensor(name, kind=TensorProto.FLOAT, shape=("b", 1, "s", 4)):
        return helper.make_tensor_value_info(name, kind, shape)

    tables = {
        "words": np.roll(np.eye(8, dtype="f"), 1, 1),
        "states": np.ones((8, 4), "f"),
        "axis": np.array([1]),
    }
    nodes = [
        helper.make_node("Gather", ["words", "input_ids"], ["logits"]),
        helper.make_node("Gather", ["states", "input_ids"], ["flat"]),
        helper.make_node("Unsqueeze", ["flat", "axis"], ["new"]),
    ]
    pairs = [(f"past_key_values.0.{name}", f"present.0.{name}") for name in ("key", "value")]
    nodes += [helper.make_node("Concat", [past, "new"], [present], axis=2) for past, present in pairs]
    inputs = [tensor("input_ids", TensorProto.INT64, ("b", "n")), *(tensor(past) for past, _ in pairs)]
    outputs = [
        tensor("logits", shape=("b", "n", 8)),
        *(tensor(now, shape=("b", 1, "t", 4)) for _, now in pairs),
    ]
    weights = [numpy_helper.from_array(array, name) for name, array in tables.items()]
    graph = helper.make_graph(nodes, "g", inputs, outputs, weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    sizes = dict.fromkeys(("num_attention_heads", "num_key_value_heads", "num_hidden_layers"), 1)
    decoder = {"filename": "m.onnx", "head_size": 4, "hidden_size": 4, **sizes}
    config = {"type": "llama", "context_length": 64, "vocab_size": 8, "eos_token_id": 7, "pad_token_id": 0}
    config = {"model": config | {"decoder": decoder}, "search": {"max_length": 64}}
    return {"model/m.onnx": model.SerializeToString(), "model/genai_config.json": json.dumps(config)}


@pytest.mark.parametrize("lose", [0, 248])
def test_a_loop_on_onnxruntime_genai(gate, lose):
    """It loads libonnxruntime itself, and calls it while it holds the GIL."""
    script = f"""import ctypes, onnxruntime_genai as og
model, libc = og.Model("model"), ctypes.CDLL(None)
while True:
    generator = og.Generator(model, og.GeneratorParams(model))
    generator.append_tokens([1, 2])
    generator.generate_next_token()
    del generator
    if {lose}: libc.malloc({lose})
"""
    words = ("app.py", "--with", "onnxruntime-genai==0.18.0", "--iterations", 2000)
    outcome = gate({"app.py": script, **tiny_decoder()}, *words, versions="1.32.0")
    if lose:
        assert_leaks(outcome, 256)
    else:
        assert (outcome.code, "Runs succeeded" in outcome.cell["reason"]) == (0, True), outcome.out


def test_a_leak_in_a_package_beside_ort(gate):
    """Its loop calls nothing of ORT's."""
    body = "run()\nwhile True: ctypes.memset(libc.malloc(100_000), 1, 100_000); time.sleep(0.005)"
    outcome = gate(python("libc.malloc.restype = ctypes.c_void_p\n" + body), "app.py", "--timeout", 8)
    assert (outcome.code, outcome.cell["axis"]) == (1, "millisecond"), outcome.out
