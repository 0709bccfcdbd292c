"""Commands, servers and native programs as the target. test_probe.py has what the agents in them add."""

import shutil
import subprocess

import pytest

from ortdiff.scenarios.models import build_model
from programs import needs, require, write

pytestmark = [pytest.mark.wheels, pytest.mark.linux]

NO_LEAK = ["clean", "bounded"]
LOOP = """
import os, sys, time, onnxruntime
kept = []
for i in range(1, int(sys.argv[1]) + 1):
    if onnxruntime.__version__ == "1.20.1":
        kept.append(os.urandom(20_000))
    print("frame", i)
    time.sleep(0.001)
"""
# Creates and releases an OrtEnv, by the positions of those functions in the C API, and loses argv[3] bytes.
CREATE_ENV = """
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>
int main(int argc, char **argv) {
    void **(*base)(void) = dlsym(dlopen(argv[1], RTLD_NOW), "OrtGetApiBase");
    void **api = ((void **(*)(unsigned))base()[0])(11), *env, *volatile lost;
    for (int i = 0; i < atoi(argv[2]); i++) {
        ((void *(*)(int, const char *, void **))api[3])(2, "test", &env);
        ((void (*)(void *))api[92])(env);
        if (argc > 3) lost = malloc(atoi(argv[3])), usleep(10000);
    }
    if (getenv("SKIP_EXIT")) _exit(0);
}
"""


@pytest.fixture
def examples(tmp_path, pytestconfig):
    shutil.copytree(pytestconfig.rootpath / "docs" / "examples", tmp_path, dirs_exist_ok=True)
    (tmp_path / "dense.onnx").write_bytes(build_model("dense.onnx"))
    (tmp_path / "loop.py").write_text(LOOP)


@pytest.fixture
def create_env(tmp_path):
    require("cc", "lsan")
    subprocess.run(
        ["cc", "-x", "c", "-", "-ldl", "-o", tmp_path / "create_env"], input=CREATE_ENV.encode(), check=True
    )
    return ("--exit-check", "--duration", 3, "--", "./create_env", "{ort_lib}", "{iterations}")


def test_lines_count_the_iterations_of_the_python_on_the_path(cli, examples):
    flags = ("--count", r"frame (\d+)", "--iterations", 3000)
    outcome = cli.run(None, *flags, "--", "python", "loop.py", "{iterations}", versions="1.20.1,1.21.0")
    assert outcome.transitions == [("fixed", "1.20.1", "1.21.0")]
    leaking, flat = outcome.result["cells"]
    assert leaking["bytes_per_iteration"] == pytest.approx(20_000, rel=0.1)
    assert flat["limit_bytes_per_iteration"] > 500, "outside samples cannot be as sharp as the heap's"


def test_what_a_program_frees_after_its_last_line_hides_no_leak(cli):
    program = """
import mmap, sys, time, onnxruntime
kept, last = [], int(sys.argv[1])
for i in range(1, last + 1):
    kept.append(mmap.mmap(-1, 1 << 17, mmap.MAP_PRIVATE))
    kept[-1].write(bytes(1 << 17))
    if i == last:  # the sample that follows this line comes late
        time.sleep(1)
        kept.clear()
    print("frame", i, flush=True)
    time.sleep(1 if i == last else 0.005)
"""
    write({"frames.py": program})
    flags = ("--count", r"frame (\d+)", "--iterations", 500)
    cell = cli.run(None, *flags, "--", "python", "frames.py", "{iterations}").cell
    assert (cell["verdict"], cell["bytes_per_iteration"]) == ("leak", pytest.approx(1 << 17, rel=0.1))


def test_without_a_count_growth_is_per_second(cli, examples):
    command = ("--duration", 8, "--", "{python}", "loop.py", "{iterations}")
    outcome = cli.measure("verify", "--broken", "1.20.1", "--fixed", "1.21.0", *command)
    leaking, flat = outcome.result["cells"]
    assert outcome.result["conclusion"] == "confirmed"
    assert leaking["bytes_per_iteration"] is flat["limit_bytes_per_iteration"] is None
    assert leaking["bytes_per_second"] > 10 * flat["limit_bytes_per_second"]
    assert "a second" in outcome.result["claim"]["reason"]


@pytest.mark.parametrize(
    ("words", "verdict", "reason"),
    [
        (["--", "true"], "inconclusive", "ended too soon"),
        (["--duration", 3, "--", "sleep", 60], "inconclusive", "--load"),
        (["--", "false"], "error", "status 1"),
        (["--", "no-such-program"], "error", "status 127"),
        (["--", "sh", "-c", "kill -SEGV $$"], "crashed", "SIGSEGV"),
        (["--count", "x", "--timeout", 2, "--", "sleep", 60], "timeout", "No line matched"),
        (["--prepare", "sh -c 'echo ETARGET; exit 1'", "--", "true"], "unavailable", "--prepare"),
        (["--load", "true", "--timeout", 2, "--", "sleep", 60], "timeout", "not ready"),
        (
            ["--load", "false", "--ready", "http up", "--", "sh", "-c", "echo http up; sleep 60"],
            "error",
            "load command",
        ),
    ],
)
def test_commands_that_give_no_verdict(cli, words, verdict, reason):
    cell = cli.run(None, *words).cell
    assert cell["verdict"] == verdict
    assert reason in cell["reason"]


def test_prepare_runs_once_for_each_build_in_a_folder_of_its_own(cli, tmp_path):
    (tmp_path / "made").write_text("mine\n")
    prepare = f"sh -c 'echo {{version}} >> made; echo {{version}} >> {tmp_path}/log'"
    flags = ("--prepare", prepare, "--set", "MALLOC_ARENA_MAX=1,2")
    outcome = cli.run(None, *flags, "--", "cat", "made", "; echo $HOME", versions="1.21.0,1.22.0")
    assert sorted((tmp_path / "log").read_text().split()) == ["1.21.0", "1.22.0"]
    assert (tmp_path / "made").read_text() == "mine\n"
    for cell in outcome.result["cells"]:
        assert cell["traceback"].startswith(f"mine\n{cell['version']}\ncat: '; echo $HOME'")


@pytest.mark.parametrize(("planted", "leaks"), [([], False), ([20_000], True)])
def test_a_server_with_three_workers_from_outside(cli, examples, planted, leaks):
    flags = ("--load", "{python} load.py {port}", "--ready", "http://127.0.0.1:{port}/", "--iterations", 40)
    command = ("--", "{python}", "server.py", "dense.onnx", "{port}", *planted)
    cell = cli.run(None, *flags, *command, ORTDIFF_NO_PROBE="1").cell
    assert (cell["axis"], cell["iterations"]) == ("round", 40)
    assert cell["verdict"] in (["leak"] if leaks else NO_LEAK), cell["reason"]
    assert not leaks or cell["bytes_per_iteration"] == pytest.approx(50 * 20_000, rel=0.15)


def test_a_one_time_loss_is_no_leak(cli, create_env):
    old, new = cli.run(None, *create_env, versions="1.20.1,1.21.0").result["cells"]
    assert (old["one_time_bytes"], new["one_time_bytes"]) == (32, 0)
    assert {old["verdict"], new["verdict"]} <= {"clean", "bounded"}
    assert "harmless" in old["reason"]


def test_a_loss_too_small_to_sample_is_found_at_exit(cli, create_env):
    cell = cli.run(None, *create_env, 24, versions="1.21.0", ORTDIFF_NO_PROBE="1").cell
    assert cell["verdict"] == "leak"
    assert cell["bytes_per_iteration"] == pytest.approx(24, rel=0.05)


def test_an_exit_that_skips_the_check_is_not_taken_for_no_loss(cli, create_env):
    cell = cli.run(None, *create_env, versions="1.21.0", SKIP_EXIT="1").cell
    assert (cell["verdict"], cell["one_time_bytes"]) == ("error", None)


@needs("lsan")
def test_a_scenario_takes_the_exit_check_too(cli):
    cell = cli.run(cli.scenario("lose(100)"), "--exit-check", "--iterations", 200).cell
    assert cell["verdict"] == "leak"
    assert cell["bytes_per_iteration"] == pytest.approx(100, rel=0.2)


def test_an_unpacked_release_is_a_build_and_another_library_is_noticed(cli, create_env, tmp_path):
    cli.run(None, "--", "sh", "-c", "mkdir -p ort/lib && cp {ort_lib} ort/lib", versions="1.20.1")
    cell = cli.run(None, *create_env, versions="./ort").cell
    assert (cell["version"], cell["build"]["source"], cell["one_time_bytes"]) == ("1.20.1", "folder", 32)
    (library,) = (tmp_path / "ort" / "lib").iterdir()
    assert cli.run(None, "--duration", 2, "--", "./create_env", library, "{iterations}").verdicts == [
        "unavailable"
    ]


@needs("micromamba", "c++", "lsan")
def test_the_ort_env_report_in_cpp(cli):
    outcome = cli.run("ort_env.toml", "--duration", 3, versions="1.16.3,1.21.0")
    found = [(cell["build"]["source"], cell["one_time_bytes"]) for cell in outcome.result["cells"]]
    assert (found, outcome.transitions) == ([("conda", 32), ("index", 0)], [])


@needs("node", "npm", "cc")
def test_node_with_a_prepare_step_and_lines_that_count(cli, examples):
    flags = ("--prepare", "npm install --ignore-scripts onnxruntime-node@{version}", "--count", r"done (\d+)")
    cell = cli.run(None, *flags, "--iterations", 5000, "--", "node", "run_loop.js", "dense.onnx", 5000).cell
    assert (cell["verdict"], cell["memory"]) == ("leak", "native"), cell["reason"]
    assert cell["bytes_per_iteration"] == pytest.approx(5000, rel=0.1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "a command after --"),
        (["--", "./missing"], "not there"),
        (["--", "echo", "{verison}"], "did you mean 'version'"),
        (["--prepare", "a && b", "--", "true"], "no shell"),
        (["--count", "(", "--", "true"], "not a regular expression"),
        (["--exit-check", "--", "true"], "{iterations}"),
        (["run_loop", "--", "x"], "only a script"),
    ],
)
def test_mistakes_are_refused(cli, words, message):
    outcome = cli("run", *words)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err
