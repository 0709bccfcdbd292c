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
        for _ in range(5 if "once" in mode else 200): server.handle_request()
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


def script(cli, body, *flags):
    cli.scenario("pass")
    head = "import multiprocessing, os, sys, time, numpy as np, onnxruntime as ort\n"
    head += (
        "o = ort.SessionOptions(); o.intra_op_num_threads = 1; s = ort.InferenceSession('dense.onnx', o)\n"
    )
    head += "def run(n=128): s.run(None, {'x': np.ones((1, n), 'f')})\n"
    (cli.folder / "app.py").write_text(head + body)
    return gate(cli, "app.py", *flags)


WORKERS = """
def work(number):
    for i in range(1500):
        run()
        if number == 0 and i == 200: %s
if __name__ == "__main__":
    jobs = [multiprocessing.get_context("%s").Process(target=work, args=[n]) for n in range(3)]
    for job in jobs: job.start()
    for job in jobs: job.join()
"""
MOSTLY_FAILS = "for i in range(3000):\n    try: run(3 if i % 100 else 128)\n    except Exception: pass"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("for path in []: run()", "ended without a Run"),
        ("for _ in range(3000): ort.SessionOptions()", "made no Run"),
        (WORKERS % ("raise ValueError('bad record')", "fork"), "A worker exited with status 1"),
        (WORKERS % ("sys.exit(4)", "spawn"), "A worker exited with status 4"),
        (WORKERS % ("os.kill(os.getpid(), 9)", "fork"), "1 of its processes crashed"),
        (MOSTLY_FAILS, "2,970 of 3,000 Runs failed, and it caught the errors; they left nothing behind"),
        (
            "for _ in range(9000): run(); time.sleep(0.004)\nfor _ in range(9): run()",
            "follows app.py:4 was not",
        ),
    ],
    ids=[
        "no_run",
        "other_calls",
        "worker_raises",
        "worker_exits",
        "worker_is_killed",
        "runs_fail",
        "second_loop",
    ],
)
def test_a_script_that_cannot_pass_says_why_first(cli, body, words):
    outcome = script(cli, body, *(("--timeout", 12) if "sleep" in body else ()))
    assert (outcome.code, words in " ".join(outcome.out.splitlines()[:2])) == (125, True), outcome.out


def test_a_pool_that_dismisses_its_workers_passes(cli):
    body = "def work(_): [run() for _ in range(1500)]\nwith multiprocessing.Pool(2) as p: p.map(work, 'ab')\n"
    outcome = script(cli, body + "run()")
    assert outcome.code == 0, outcome.out


def test_a_column_that_cannot_be_measured(cli):
    outcome = gate(cli, cli.scenario("pass"), "--providers", "cpu,coreml", "--iterations", 100)
    assert (outcome.code, outcome.verdicts) == (125, ["clean", "unavailable"])
    assert outcome.out.startswith("No verdict on 1.22.0 of case, coreml: unavailable.")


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
        ("recycles at once", 5000, 125, "replaced too soon"),
    ],
)
def test_a_server(cli, tmp_path, mode, keep, code, words):
    lay_out(tmp_path)
    (tmp_path / "server.py").write_text(SERVER)
    (tmp_path / "load.py").write_text(LOAD)
    length = ("--duration", 3) if mode == "refuses" else ("--iterations", 2000 if mode == "recycles" else 500)
    flags = (*length, "--load", "{python} load.py {port}", "--", "python", "server.py", "{port}", mode)
    outcome = gate(cli, None, *flags, KEEP=str(keep))
    assert (outcome.code, words in outcome.cell["reason"]) == (code, True), outcome.cell["reason"]
    assert code != 1 or outcome.cell["bytes_per_iteration"] == pytest.approx(5056, rel=0.1)
