"""Scripts as their authors have them: phases, short loops, queued work, workers and pauses."""

import pytest

from ortdiff.scenarios.models import build_model

pytestmark = [pytest.mark.wheels, pytest.mark.linux]

HEAD = """\
import ctypes, multiprocessing, os, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import onnxruntime as ort
libc, kept, x = ctypes.CDLL(None), [], {"x": np.ones((1, 128), np.float32)}
def load():
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession("dense.onnx", options)
def run(session, lose=0):
    session.run(None, x)
    if lose: libc.malloc(lose)
"""
CONTROL = "s = load()\nfor _ in range(3000): run(s)\n"
SUSPECT = "s = load()\nfor _ in range(3000):\n    s.run(None, x); libc.malloc(1000)\n"
WORKERS = """
def work():
    s = load()
    for _ in range(%d): run(s, 1000)
if __name__ == "__main__":
    jobs = [multiprocessing.get_context("%s").Process(target=work) for _ in range(2)]
    for job in jobs: job.start()
    for job in jobs: job.join()
"""


@pytest.fixture
def measure(cli, tmp_path):
    def measure(body, *flags, **keywords):
        for model in ("dense.onnx", "strings.onnx"):
            (tmp_path / model).write_bytes(build_model(model))
        (tmp_path / "report.py").write_text(HEAD + body)
        return cli.run("report.py", *flags, **keywords)

    return measure


@pytest.mark.parametrize(("body", "line"), [(CONTROL + SUSPECT, 17), (SUSPECT + CONTROL, 15)])
def test_the_phase_that_leaks_is_named_by_its_line(measure, body, line):
    cell = measure(body).cell
    assert (cell["verdict"], cell["stopped_by"]) == ("leak", "ended"), cell["reason"]
    assert cell["bytes_per_iteration"] == pytest.approx(1008, rel=0.05)
    assert f"report.py:{line}, of the script's 2 phases" in cell["reason"]


def test_a_short_warm_up_does_not_blunt_the_verdict(measure):
    cell = measure("s = load()\nfor _ in range(10): run(s)\nfor _ in range(3000): run(s)").cell
    assert (cell["verdict"], cell["limit_bytes_per_iteration"] < 16) == ("clean", True), cell["reason"]


def test_the_timings_of_a_script_that_ends_at_once_are_no_leak(measure):
    cell = measure("s = load()\nfor _ in range(1000): run(s); kept.append(time.time())").cell
    assert (cell["verdict"], cell["held_by"]) == ("bounded", "kept"), cell["reason"]


def test_sessions_that_are_loaded_for_later_are_no_leak(measure):
    body = "all = [load() for _ in range(8)]\nfor i in range(3000): run(all[i % 8])"
    assert measure(body).cell["verdict"] in ("clean", "bounded")


def test_a_loop_too_short_to_judge_says_what_was_seen_and_how_to_see_more(measure):
    cell = measure("s = load()\nfor _ in range(3): run(s, 64)").cell
    assert (cell["verdict"], cell["iterations"]) == ("inconclusive", 4), cell["reason"]
    assert "rose by" in cell["reason"]
    assert "a loop of 100 turns or more" in cell["reason"]


def test_five_turns_are_enough_where_each_loses_a_block(measure):
    cell = measure("s = load()\nfor _ in range(5): run(s, 64)").cell
    assert (cell["verdict"], cell["bytes_per_iteration"]) == ("leak", 80), cell["reason"]


@pytest.mark.parametrize(("lose", "verdict"), [(64, "leak"), (0, "clean")])
def test_a_loop_of_100_turns_is_judged_as_it_is(measure, lose, verdict):
    cell = measure(f"s = load()\n@profile\ndef f(): run(s, {lose})\nfor _ in range(100): f()\ninput()").cell
    assert (cell["verdict"], cell["iterations"] <= 101) == (verdict, True), cell["reason"]


def test_a_single_run_is_weighed(measure):
    outcome = measure("s = load()\ny = s.run(None, {'x': np.ones((20_000, 128), 'float32')})")
    cell, (_, cause, step) = outcome.cell, outcome.out.splitlines()[:3]
    script = cell["traces"][0]["script"]
    assert ("in the arena" in cause, step.endswith("100 turns or more.")) == (True, True), outcome.out
    assert cell["verdict"] == "inconclusive", cell["reason"]
    assert script["output_bytes"] == 20_000 * 128 * 4 <= script["arena_bytes"] * 2
    assert "gives that back" in cell["reason"]


def test_a_dict_by_request_fails_the_gate(measure):
    body = "s, seen = load(), {}\nfor i in range(1000): seen[f'req-{i}'] = np.resize(s.run(None, x), 12_500)"
    outcome = measure(body, "--fail-on", "leak")
    assert (outcome.code, outcome.cell["held_by"]) == (1, "seen"), outcome.cell["reason"]


def test_a_new_length_in_each_run_fails_the_gate(measure, tmp_path):
    (tmp_path / "fan.onnx").write_bytes(build_model("fan.onnx"))
    body = (
        "s = ort.InferenceSession('fan.onnx')\nfor n in range(1, 1501): s.run(None, {'x': np.ones(n, 'f')})"
    )
    outcome = measure(body, "--fail-on", "leak")
    assert (outcome.code, "enable_mem_pattern" in outcome.cell["reason"]) == (1, True), outcome.cell["reason"]


def test_a_queue_that_drains_does_not_hide_a_leak(measure):
    body = "s, pool = load(), ThreadPoolExecutor(4)\n"
    body += "sum(1 for _ in pool.map(lambda _: run(s, 500), range(15_000)))"
    cell = measure(body).cell
    assert cell["verdict"] == "leak", cell["reason"]
    assert cell["bytes_per_iteration"] == pytest.approx(512, rel=0.15)


@pytest.mark.parametrize(("turns", "start"), [(1000, "spawn"), (40, "fork")])
def test_workers_are_followed(measure, turns, start):
    cell = measure(WORKERS % (turns, start)).cell
    assert (cell["verdict"], len(cell["workers"])) == ("leak", 2), cell["reason"]
    assert cell["bytes_per_iteration"] == pytest.approx(1008, rel=0.1)


def test_the_readings_of_workers_are_known_though_an_idle_process_outlives_them(measure):
    body = """
import multiprocessing, subprocess, sys
def work():
    s, took = load(), []
    for _ in range(300): run(s); took.append(time.time())
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
jobs = [multiprocessing.get_context("fork").Process(target=work) for _ in range(2)]
for job in jobs: job.start()
for job in jobs: job.join()
"""
    cell = measure(body).cell
    assert (cell["verdict"], cell["growths"][0]["held_by"]) == ("bounded", "took"), cell["reason"]


def test_a_loop_too_long_for_the_limit_is_cut_short_and_says_where(measure):
    cell = measure("s = load()\nfor i in range(10**9): run(s)\nother = load()", "--timeout", 20).cell
    assert (cell["verdict"], cell["stopped_by"]) == ("clean", "evidence")
    assert "stopped the script at report.py:14, so what follows" in cell["reason"]


@pytest.mark.parametrize(("loop", "verdict"), [("for _ in range(3000):", "bounded"), ("while True:", "leak")])
def test_the_scripts_own_readings_do_not_turn_fixed_into_improved(measure, loop, verdict):
    body = f"""
s, took = ort.InferenceSession("strings.onnx"), []
{loop}
    s.run(None, dict(x=np.array([os.urandom(20).hex() for _ in range(32)], object)))
    took.append(time.time())
"""
    outcome = measure(body, versions="1.20.1,1.21.0")
    fixed = outcome.result["cells"][1]
    assert outcome.transitions == [("fixed", "1.20.1", "1.21.0")]
    assert (fixed["verdict"], fixed["held_by"]) == (verdict, "took")
    assert fixed["reason"].startswith(("The heap grew with the script's own list", "Nothing grew but what"))
