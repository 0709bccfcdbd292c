"""Real children that misbehave."""

import json
import signal

import pytest

from support import RELEASE, is_running, wait_until

pytestmark = [pytest.mark.wheels, pytest.mark.linux]

FAULTS = {
    "segfault": ("if s.n == 50: ctypes.string_at(0)", "crashed", "SIGSEGV"),
    "exception": ("if s.n == 50: 1 / 0", "error", "ZeroDivisionError"),
    "exit": ("os._exit(0)", "error", "exited with status 0"),
    "reads_stdin": ("input()", "error", "EOFError"),
    "generator": ("yield", "error", "plain function"),
    "no_device": ("ort.OrtValue.ortvalue_from_numpy(np.ones(1), 'cuda')", "unsupported", "this package"),
    "too_new": ("ort.SessionOptions().warp_drive", "unsupported", "warp_drive"),
    "no_kernel": (
        "raise RuntimeError(\"Provider type for Conv node with name 'c' is not set.\")",
        "unsupported",
        "Conv",
    ),
    "new_numpy": ("raise ImportError('x requires NumPy 2.0 or newer.')", "error", "try --with 'numpy>=2'"),
    "own_typo": ("s.warp_drive", "error", "warp_drive"),
    "floods": ("print('x' * 100_000); os.write(2, b'\\xff{')", "clean", "No growth"),
    "forks": ("if s.n == 5: os.fork() or os._exit(0)", "clean", "No growth"),
    "fork_comes_back": ("if s.n == 5 and os.fork(): os.wait()", "clean", "No growth"),
    "daemonises": ("if s.n == 5 and os.fork(): os._exit(0)", "error", "exited with status 0"),
    "closes_everything": ("os.closerange(3, 1000)", "error", "process"),
    "kills_its_group": ("os.killpg(0, signal.SIGTERM)", "crashed", "SIGTERM"),
    "healthy": ("pass", "clean", "No growth"),
}


def test_a_fault_costs_its_own_cell(cli, tmp_path):
    names = [cli.scenario(step, name=name).name for name, (step, _, _) in FAULTS.items()]
    (tmp_path / "m.toml").write_text(f"scenarios = {json.dumps(names)}\niterations = 200")
    outcome = cli.run("m.toml", "--fail-on", "leak")
    cells = {cell["scenario"]: cell for cell in outcome.result["cells"]}
    for name, (_, verdict, words) in FAULTS.items():
        assert (name, cells[name]["verdict"]) == (name, verdict)
        assert words in cells[name]["reason"]
    assert ", in step\nZeroDivisionError" in cells["exception"]["traceback"]
    assert "is it a typo" in outcome.out
    assert outcome.code == 125


def test_a_model_that_is_too_new_is_unsupported(cli, tmp_path):
    import onnx

    scenario = cli.scenario("pass", setup="load('dense.onnx', ctx.providers)")
    model = onnx.load(tmp_path / "dense.onnx")
    model.ir_version = 10
    onnx.save(model, tmp_path / "dense.onnx")
    outcome = cli.run(scenario, "--iterations", 100, versions=f"1.15.0,{RELEASE}")
    assert outcome.verdicts == ["unsupported", "clean"]


def test_a_hang_is_a_timeout_even_after_flat_steps(cli):
    step = "if s.n == 500: signal.signal(signal.SIGTERM, signal.SIG_IGN); libc.pause()"
    outcome = cli.run(cli.scenario(step), "--timeout", 4)
    assert (outcome.code, outcome.verdicts) == (125, ["timeout"])


@pytest.mark.linux
def test_a_pause_that_begins_at_the_time_limit_is_no_hang(cli):
    """As when a script is ending just then."""
    setup = "s.kept, s.began = [], int(open('/proc/self/stat').read().split()[21]) / os.sysconf('SC_CLK_TCK')"
    step = """
        s.kept.append(b'x' * 100_000)
        time.sleep(0.05 if time.clock_gettime(time.CLOCK_BOOTTIME) < s.began + 15.3 else 600)
    """
    cell = cli.run(cli.scenario(step, setup), "--timeout", 16).cell
    assert (cell["verdict"], cell["stopped_by"]) == ("leak", "time")


@pytest.mark.parametrize("step", ["lose(8 << 20)", "if s.n > 1500: lose(1 << 20); time.sleep(0.002)"])
def test_growth_into_the_memory_limit_is_a_leak(cli, step):
    outcome = cli.run(cli.scenario(step), "--max-memory", "400MiB", "--fail-on", "leak")
    assert (outcome.cell["verdict"], outcome.cell["stopped_by"]) == ("leak", "memory")
    assert outcome.code == 1


def test_one_huge_step_is_stopped_and_not_judged(cli):
    cell = cli.run(cli.scenario("while True: lose(1 << 20)"), "--max-memory", "300MiB").cell
    assert (cell["verdict"], cell["stopped_by"]) == ("inconclusive", "memory")
    assert "--max-memory" in cell["reason"]


def test_growth_into_the_time_limit_is_a_leak(cli):
    cell = cli.run(
        cli.scenario("s.kept.append(b'x' * 100_000); time.sleep(0.01)", "s.kept = []"), "--timeout", 8
    ).cell
    assert (cell["verdict"], cell["stopped_by"]) == ("leak", "time")


def test_running_out_of_descriptors_is_a_leak(cli):
    setup = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))"
    cell = cli.run(cli.scenario("os.open(os.devnull, os.O_RDONLY)", setup)).cell
    assert (cell["verdict"], cell["signal"], cell["stopped_by"]) == ("leak", "descriptors", "descriptors")


def test_a_paced_run_keeps_its_pace(cli):
    cell = cli.run(cli.scenario("pass"), "--duration", "2s", "--rate", 50).cell
    assert cell["stopped_by"] == "duration"
    (trace,) = cell["traces"]
    assert 0 < cell["iterations"] <= 50 * trace["seconds"][-1] + 2


def test_children_get_the_users_variables_but_not_the_parents_python(cli, tmp_path):
    setup = """
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and "theirs" not in os.environ["PYTHONPATH"]
        import importlib.util, sibling
        assert not importlib.util.find_spec("ortdiff") and not importlib.util.find_spec("hook")
        raise ValueError(os.environ["MY_TOKEN"] + os.environ["MINE"])
    """
    (tmp_path / "sibling.py").touch()
    (tmp_path / "theirs" / "onnxruntime").mkdir(parents=True)
    variables = {"ORT_DISABLE_TELEMETRY": "0", "PYTHONPATH": "theirs", "MY_TOKEN": "s3cr3t-1", "MINE": "kept"}
    outcome = cli.run(cli.scenario("pass", setup), **variables)
    assert "ValueError: ***kept" in outcome.cell["reason"]
    assert "s3cr3t" not in outcome.saved.read_text()


_SPAWNS = """
    child = subprocess.Popen(["sleep", "600"])
    daemon = subprocess.check_output("setsid sleep 600 >/dev/null 2>&1 & echo $!", shell=True)
    (HERE / "partial").write_text(f"{os.getpid()} {child.pid} {int(daemon)}")
    (HERE / "partial").rename(HERE / "pids")
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, 9, None])
def test_nothing_is_left_behind(cli, tmp_path, ending):
    scenario = cli.scenario("libc.pause()" if ending else "os.abort()", _SPAWNS)
    with cli.start("run", scenario, "--versions", RELEASE) as running:
        wait_until((tmp_path / "pids").exists)
        if ending:
            running.send_signal(ending)
        code = running.wait(60)
    assert code == {signal.SIGINT: 130, 9: -9, None: 125}[ending]
    pids = list(map(int, (tmp_path / "pids").read_text().split()))
    wait_until(lambda: not any(map(is_running, pids)), 30)


def test_only_an_interrupted_command_resumes(cli, tmp_path):
    setup = """
        with (HERE / "starts").open("a") as log: log.write(ort.__version__ + " ")
        while ort.__version__ != "1.21.0" and (HERE / "block").exists(): time.sleep(0.1)
    """
    arguments = ["run", cli.scenario("pass", setup), "--versions", f"1.21.0,{RELEASE}", "--iterations", 50]
    starts = tmp_path / "starts"

    def interrupt():
        starts.write_text("")
        cli.saved.unlink(missing_ok=True)
        (tmp_path / "block").touch()
        with cli.start(*arguments) as running:
            wait_until(lambda: cli.saved.exists() and json.loads(cli.saved.read_text())["cells"])
            wait_until(lambda: RELEASE in starts.read_text())
            running.kill()
        (tmp_path / "block").unlink()

    def started(*flags):
        starts.write_text("")
        assert cli.measure(*arguments, *flags).verdicts == ["clean", "clean"]
        return sorted(starts.read_text().split())

    interrupt()
    assert json.loads(cli.saved.read_text())["complete"] is False
    assert started() == [RELEASE]
    assert started() == ["1.21.0", RELEASE]
    interrupt()
    assert started("--fresh") == ["1.21.0", RELEASE]


def test_a_native_hang_that_ignores_sigterm_is_still_ended(cli, tmp_path):
    setup = "signal.signal(signal.SIGTERM, signal.SIG_IGN); (HERE / 'pid').write_text(str(os.getpid()))"
    outcome = cli.run(cli.scenario("ctypes.PyDLL(None).pause()", setup), "--timeout", 8)
    assert outcome.verdicts == ["timeout"]
    assert not is_running(int((tmp_path / "pid").read_text()))
