"""The probe in Node and in the JVM, on real builds."""

from pathlib import Path

import pytest

from ortdiff.scenarios.models import build_model
from probe_support import lay_out
from programs import needs

pytestmark = [pytest.mark.wheels, pytest.mark.linux, needs("cc")]
node, java = needs("npm"), needs("mvn", "javac")
TEN_SESSIONS = """
import * as ort from "onnxruntime-node";
const kept = [];
for (let i = 0; i < 10; i++) {
  const session = await ort.InferenceSession.create("small.onnx", { intraOpNumThreads: 1 });
  process.argv[2] ? kept.push(session) : await session.release();
}
"""
FAILING_RUNS = """
import * as ort from "onnxruntime-node";
const session = await ort.InferenceSession.create("dense.onnx", { intraOpNumThreads: 1 });
const x = new ort.Tensor("float32", new Float32Array(3), [1, 3]);
for (let i = 0; i < 5000; i++) await session.run({ x }).catch(() => {});
"""
LISTENERS = """
import * as ort from "onnxruntime-node";
import { EventEmitter } from "node:events";
import { createServer } from "node:http";
const session = await ort.InferenceSession.create("dense.onnx", { intraOpNumThreads: 1 });
const bus = new EventEmitter().setMaxListeners(0);
createServer(async (request, response) => {
  await session.run({ x: new ort.Tensor("float32", new Float32Array(128), [1, 128]) });
  const notes = new Array(1000).fill(0.5);
  bus.on("shutdown", () => notes);
  response.end();
}).listen(process.argv[2], "127.0.0.1");
"""
THREAD_LOCAL = """
import ai.onnxruntime.*;
import java.util.*;
public class App {
  static final ThreadLocal<List<byte[]>> SEEN = ThreadLocal.withInitial(LinkedList::new);
  public static void main(String[] arguments) throws Exception {
    OrtEnvironment env = OrtEnvironment.getEnvironment();
    OrtSession session = env.createSession("dense.onnx");
    for (OnnxTensor x = OnnxTensor.createTensor(env, new float[1][128]); ; SEEN.get().add(new byte[2000])) {
      session.run(Map.of("x", x)).close();
    }
  }
}
"""


@pytest.fixture(autouse=True)
def _programs(tmp_path):
    lay_out(tmp_path)


def planted(cli, program, kind, size=200, command="run", versions="1.22.0", steps=20_000):
    return cli.measure(
        command, program, "--versions", versions, "--iterations", steps, "--", kind, size, 0, 0
    )


@pytest.mark.parametrize(
    ("program", "kind", "memory", "words"),
    [
        pytest.param("planted.js", "objects", "javascript_heap", "The JavaScript heap grew", marks=node),
        pytest.param("planted.js", "buffers", "native", "Native memory grew", marks=node),
        pytest.param("Planted.java", "objects", "java_heap", "The Java heap grew", marks=java),
        pytest.param("Planted.java", "buffers", "native", "Native memory grew", marks=java),
    ],
)
def test_the_memory_that_grows_is_named(cli, program, kind, memory, words):
    cell = planted(cli, program, kind, size=2000).cell
    assert (cell["verdict"], cell["memory"]) == ("leak", memory), cell["reason"]
    overhead = 350 * ((program, kind) == ("planted.js", "buffers"))  # V8's objects for each Buffer
    assert cell["growths"][0]["bytes_per_iteration"] == pytest.approx(2050 + overhead, rel=0.1)
    assert words in cell["reason"]
    assert (cell["held_by"], cell["owner"]) == ("kept" if program.endswith("js") else "Planted.KEPT", "user")


@node
def test_the_holder_in_a_server_is_named(cli):
    Path("server.mjs").write_text(LISTENERS)
    cell = cli.run(
        "server.mjs", "--iterations", 800, "--load", "{python} load.py {port}", "--", "{port}"
    ).cell
    assert (cell["verdict"], cell["held_by"], cell["owner"]) == ("leak", "bus", "user"), cell["reason"]


@java
def test_what_a_thread_local_keeps_is_named_by_its_field(cli):
    Path("App.java").write_text(THREAD_LOCAL)
    cell = cli.run("App.java", "--iterations", 4000).cell
    assert (cell["verdict"], cell["held_by"], cell["owner"]) == ("leak", "App.SEEN", "user"), cell["reason"]


@pytest.mark.parametrize(
    "program", [pytest.param("planted.js", marks=node), pytest.param("Planted.java", marks=java)]
)
def test_garbage_is_no_leak(cli, program):
    cell = planted(cli, program, "garbage").cell
    assert cell["verdict"] in ("clean", "retained"), cell["reason"]


@node
def test_the_memory_info_that_the_node_binding_lost(cli):
    outcome = planted(cli, "planted.js", "flat", 0, "explain", "1.20.1,1.21.0")
    leaking, fixed = outcome.result["cells"]
    assert outcome.transitions == [("fixed", "1.20.1", "1.21.0")]
    assert (leaking["handles"], leaking["owner"], fixed["handles"]) == ({"OrtMemoryInfo": 1}, "binding", {})
    assert leaking["bytes_per_iteration"] == pytest.approx(32, rel=0.15)
    assert "OrtMemoryInfo" in outcome.out


@node
@pytest.mark.parametrize(("arguments", "verdict"), [((), "clean"), (("--", "keep"), "leak")])
def test_ten_sessions_get_a_verdict(cli, tmp_path, arguments, verdict):
    (tmp_path / "small.onnx").write_bytes(build_model("small.onnx"))
    (tmp_path / "ten.mjs").write_text(TEN_SESSIONS)
    cell = cli.run("ten.mjs", *arguments).cell
    assert (cell["verdict"], cell["handles"].get("OrtSession")) == (verdict, 1 if arguments else None), cell[
        "reason"
    ]


@node
def test_runs_that_all_fail_are_measured_and_do_not_pass(cli, tmp_path):
    (tmp_path / "fails.mjs").write_text(FAILING_RUNS)
    outcome = cli.run("fails.mjs", "--fail-on", "leak")
    assert (outcome.code, "they left nothing behind" in outcome.cell["reason"]) == (125, True), outcome.out


@java
def test_the_matrix_for_the_java_report(cli):
    closed, unclosed = cli.run("java_requests.toml", "--iterations", 2000, versions="1.15.0").result["cells"]
    assert closed["verdict"] in ("clean", "retained"), closed["reason"]
    assert (unclosed["verdict"], unclosed["handles"]) == ("leak", {"OrtSessionOptions": 1})


@java
def test_a_map_in_a_sequence_is_the_programs_to_close(cli):
    program = Path(__file__).parents[2] / "scripts/field/ZipMapScores.java"
    outcome = cli.measure("explain", program, "--versions", "1.22.0", "--iterations", 500)
    assert (outcome.cell["owner"], "each OnnxMap" in outcome.out) == ("user", True)


@java
def test_explain_tells_java_what_to_close(cli):
    outcome = planted(cli, "Planted.java", "unclosed_result", command="explain", steps=5000)
    ((site,),) = (each["handles"] for each in outcome.result["explanations"])
    assert (site["type"], site["call"], site["caller"], site["owner"]) == (
        "OrtValue",
        "Run",
        "Planted.main",
        "user",
    )
    assert "close()" in site["cure"]


@node
def test_advice_is_in_the_targets_language(cli, tmp_path):
    (tmp_path / "fan.onnx").write_bytes(build_model("fan.onnx"))
    flags = ("--current", "1.22.0", "--versions", "1.22.0", "--iterations", 2000)
    remedy = cli.measure("advise", "shapes.js", *flags).result["remedies"][0]
    assert (remedy["setting"], remedy["effective"]) == ("enable_mem_pattern=false", True)
    assert "{ enableMemPattern: false }" in remedy["paste"]
