"""No pass without evidence: a workload that made no Run, or of which a part died."""

import pytest

from probe_support import lay_out

pytestmark = [pytest.mark.wheels, pytest.mark.linux]

SERVER = """
import ctypes, http.server, os, sys, onnxruntime
mode = sys.argv[2]
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        app.infer() if mode != "refuses" else None
        self.send_response(500 if mode == "refuses" else 204)
        self.end_headers()
    def log_message(*args): pass
server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
import app
while True:
    if not os.fork():
        for _ in range(200): server.handle_request()
        ctypes.string_at(0) if mode == "crashes" else os._exit(0)
    os.wait()
"""
LOAD = """
import contextlib, http.client, sys
for _ in range(70):
    with contextlib.suppress(OSError, http.client.HTTPException):
        connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
        connection.request("GET", "/")
        connection.getresponse().read()
"""
POOL = """
    from concurrent.futures import ThreadPoolExecutor
    s.pool, s.ort = ThreadPoolExecutor(1), load("dense.onnx", s.providers)
"""


def gate(cli, target, *flags, **variables):
    return cli.run(target, "--fail-on", "leak", *flags, **variables)


@pytest.mark.parametrize(("name", "code"), [("x", 0), ("wrong", 125)])
def test_runs_that_fail_inside_a_pool(cli, name, code):
    step = f"s.pool.submit(s.ort.run, None, dict({name}=np.ones((1, 128), 'float32'))).exception()"
    outcome = gate(cli, cli.scenario(step, POOL), "--iterations", 1000)
    assert outcome.code == code
    assert ("did no work" if code else "1,000 Runs succeeded and none failed") in outcome.cell["reason"]


def test_a_thread_that_dies(cli):
    scenario = cli.scenario(
        "pass", "t = threading.Thread(target=load, args=['missing.onnx', None]); t.start(); t.join()"
    )
    outcome = gate(cli, scenario, "--iterations", 200)
    assert (outcome.code, outcome.cell["verdict"]) == (125, "error")
    assert outcome.cell["reason"].startswith("A thread died of")
    assert "missing.onnx" in outcome.cell["traceback"]


def test_a_command_with_no_ort_in_it_blames_no_release(cli):
    outcome = cli.run(None, "--duration", 2, "--", "sh", "-c", "while :; do :; done")
    assert outcome.out.startswith("No ONNX Runtime library was seen")


@pytest.mark.parametrize(
    ("mode", "keep", "code", "words"),
    [
        ("refuses", 0, 125, "made no Run under load"),
        ("crashes", 0, 125, "crashed"),
        ("recycles", 5000, 1, "a worker's own life"),
        ("recycles", 0, 0, "a worker's own life"),
    ],
)
def test_a_server(cli, tmp_path, mode, keep, code, words):
    lay_out(tmp_path)
    (tmp_path / "server.py").write_text(SERVER)
    (tmp_path / "load.py").write_text(LOAD)
    length = ("--duration", 3) if mode == "refuses" else ("--iterations", 500 if mode == "crashes" else 2000)
    flags = (*length, "--load", "{python} load.py {port}", "--", "python", "server.py", "{port}", mode)
    outcome = gate(cli, None, *flags, KEEP=str(keep))
    assert (outcome.code, words in outcome.cell["reason"]) == (code, True), outcome.cell["reason"]
    assert not keep or outcome.cell["bytes_per_iteration"] == pytest.approx(5056, rel=0.1)
