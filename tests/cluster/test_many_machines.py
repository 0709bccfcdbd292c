"""Shards, joined results, and a real Dask cluster on loopback."""

import ast
import contextlib
import hashlib
import json
import os
import signal
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fake_builds import LEAKS_AS_TOLD, fake_ort
from fake_gpu import compile_standins, fake_gpu_ort
from ortdiff import InputError
from ortdiff.cluster import file_transfer
from ortdiff.cluster.pool import Placer, Worker
from ortdiff.commands.merge import join_results
from ortdiff.compare.fixes import conclude
from ortdiff.compare.notes import notes_on
from ortdiff.compare.transitions import find_edges
from ortdiff.results.build import Machine
from ortdiff.results.file import load_result, save_result
from ortdiff.results.result import Result, Scenario
from ortdiff.system.processes.launch import tuning_among
from ortdiff.targets.cells import share_of
from support import is_running, wait_until
from synthetic import cell


def load_results(paths):
    return join_results(paths, [load_result(path) for path in paths])


@given(st.integers(0, 200), st.integers(1, 40))
def test_shards_take_each_cell_once_and_evenly(count, parts):
    shares = [share_of(range(count), part, parts) for part in range(1, parts + 1)]
    assert [i for share in shares for i in share] == list(range(count))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


@pytest.mark.wheels
def test_a_transition_across_two_shards_is_found_and_was_repeated(cli, tmp_path):
    for part in (1, 2):
        cli.run("string_inputs", "--shard", f"{part}/2", "--iterations", 3000, versions="1.20.1,1.21.0")
        cli.saved.rename(f"{part}.json")
    assert (
        "fixed in 1.21.0 (last leaking: 1.20.1)"
        in cli("report", "2.json", "1.json", "--json", "all.json").out
    )
    assert json.loads((tmp_path / "all.json").read_text())["transitions"][0]["repeated"]
    assert "Missing shards: 2/2" in cli("report", "1.json", "1.json").out


def test_joined_results_flag_what_weakens_a_transition(cli, tmp_path):
    gpu_less = (cell("1.0", 4000, repeated=False), cell("1.0", "unavailable", provider="cuda"))
    other = (cell("2.0", "clean", repeated=False), cell("1.0", "clean", provider="cuda"))
    save_result(Result(cells=gpu_less, machine=Machine(libc="glibc 2.36")), tmp_path / "a.json")
    save_result(Result(cells=other, machine=Machine(libc="glibc 2.41")), tmp_path / "b.json")
    joined = load_results(["b.json", "a.json"])
    (edge,) = joined.transitions
    assert (edge.kind, edge.unlike_machines, edge.repeated) == ("fixed", True, False)
    assert joined.cell("case/1.0/cuda").verdict == "clean"
    assert "on unlike machines" in " ".join(cli("report", "a.json", "b.json").out.split())


def test_joining_neither_drops_a_leak_nor_compares_two_models(tmp_path):
    for name, what, model in (("a", 4000, "1"), ("b", "clean", "1"), ("c", "clean", "2")):
        scenario = Scenario(name="case", sha256="", models={"m.onnx": model})
        save_result(Result(cells=(cell("1.0", what),), scenarios=(scenario,)), tmp_path / name)
    assert load_results(["a", "b"]).cells[0].verdict == "inconclusive"
    with pytest.raises(InputError, match="another model"):
        load_results(["a", "c"])


def test_cells_with_other_variables_are_joined_as_another_column(cli, tmp_path):
    tuned = {"MALLOC_ARENA_MAX": "1", "OMP_NUM_THREADS": "4"}
    files = {
        "a": [cell("1.0", 4000, variables={"OMP_NUM_THREADS": "4"})],
        "b": [cell(version, "clean", variables=tuned) for version in ("1.0", "2.0")],
        "c": [cell("1.0", 4000, variables=tuned), cell("0.9", "unavailable")],
        "older": [cell("1.0", 4000)],
    }
    for name, cells in files.items():
        save_result(Result(cells=tuple(cells)), tmp_path / name)
    joined = load_results(["a", "b"])
    assert {each.id: each.verdict for each in joined.cells} == {
        "case/1.0/cpu": "leak",
        "case/1.0/cpu/MALLOC_ARENA_MAX=1": "clean",
        "case/2.0/cpu/MALLOC_ARENA_MAX=1": "clean",
    }
    assert joined.transitions == ()
    assert "different values of MALLOC_ARENA_MAX," in " ".join(cli("report", "a", "b").out.split())
    for alike in ("c", "older"):
        assert load_results([alike, "b"]).cell("case/1.0/cpu").verdict == "inconclusive"


def test_one_command_compares_no_cells_with_other_variables():
    cells = [cell("1.0", 4000, variables={}), cell("2.0", "clean", variables={"OMP_NUM_THREADS": "1"})]
    assert find_edges(cells) == []
    assert "different OMP_NUM_THREADS are not compared" in notes_on(cells, [])[0]
    assert conclude(*cells)[0] == "inconclusive"


def test_only_what_steers_an_allocator_or_threads_is_recorded():
    kept = dict.fromkeys(["MALLOC_CONF", "TCMALLOC_RELEASE_RATE", "OMP_WAIT_POLICY", "MKL_NUM_THREADS"], "1")
    others = {
        "HOME": "/home/me",
        "PYTHONHASHSEED": "7",
        "LD_PRELOAD": "/home/me/libjemalloc.so.2:/lib/libXcursor.so",
        "GLIBC_TUNABLES": "glibc.rtld.execstack=2:glibc.malloc.arena_max=1",
    }
    cut = {"LD_PRELOAD": "libjemalloc.so.2", "GLIBC_TUNABLES": "glibc.malloc.arena_max=1"}
    assert tuning_among(kept | others) == kept | cut


def test_a_column_keeps_its_variables_before_its_kind_of_machine():
    first, other_cpu = (Worker(name, Machine(cpu=name), slots=1) for name in ("x86", "arm"))
    tuned, placer = Worker("tuned", first.machine, 1, {"MALLOC_ARENA_MAX": "1"}), Placer()
    assert placer.choose("column", [first, tuned]) is first
    first.running = 1
    assert placer.choose("column", [first, tuned]) is None
    assert placer.choose("column", [tuned, other_cpu]) is other_cpu


def test_a_column_waits_for_its_kind_of_machine_until_none_is_left():
    arm, x86, twin = (Worker(name, Machine(cpu=name[:3]), slots=1) for name in ("arm", "x86", "x86 too"))
    placer = Placer()
    assert placer.choose("column", [x86, arm]) is x86
    x86.running = 1
    assert placer.choose("column", [x86, arm]) is None
    assert placer.choose("column", [x86, arm, twin]) is twin
    assert placer.choose("column", [arm]) is arm


def kill_with_its_children(process):
    """A worker is a child of its nanny, which would start it again."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address, and a function that adds a worker with a folder of its own."""
    with contextlib.ExitStack() as stack:

        def start(module, *arguments, folder=tmp_path, **variables):
            command = [
                sys.executable,
                "-m",
                f"distributed.cli.{module}",
                "--host",
                "127.0.0.1",
                "--no-dashboard",
            ]
            command += ["--dashboard-address", "127.0.0.1:0", *map(str, arguments)]
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=os.environ | variables,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            stack.callback(process.wait)
            stack.callback(kill_with_its_children, process)
            return process

        def add_worker(name, **variables):
            (folder := tmp_path / name).mkdir()
            flags = ("--nthreads", 1, "--local-directory", folder)
            return start("dask_worker", address, *flags, folder=folder, WORKER=name, **variables)

        file = tmp_path / "scheduler.json"
        start("dask_scheduler", "--port", 0, "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        yield address, add_worker


@pytest.mark.wheels
@pytest.mark.linux
def test_files_travel_and_a_lost_workers_cell_runs_again(cli, cluster, tmp_path):
    address, add_worker = cluster
    workers = {name: add_worker(name) for name in ("one", "two")}
    (tmp_path / "helper.py").write_text("")
    setup = f"""
        import helper
        assert "transfers" in str(HERE) and (HERE / "dense.onnx").exists()
        if ort.LEAK and not os.path.exists({str(tmp_path / "victim")!r}):
            Path({str(tmp_path / "victim")!r}).write_text(f"{{os.environ['WORKER']}} {{os.getpid()}}.")
            time.sleep(600)
    """
    versions = f"{fake_ort(tmp_path, '1.0', leak=4000)},{fake_ort(tmp_path, '2.0')}"
    arguments = ["run", cli.scenario(LEAKS_AS_TOLD, setup), "--versions", versions, "--iterations", 1000]
    with cli.start(*arguments, "--scheduler", address) as running:
        wait_until(lambda: (tmp_path / "victim").exists() and "." in (tmp_path / "victim").read_text())
        name, pid = (tmp_path / "victim").read_text().rstrip(".").split()
        kill_with_its_children(workers[name])
        assert running.wait(300) == 0
    result = json.loads(cli.saved.read_text())
    assert [(edge["kind"], edge["unlike_machines"]) for edge in result["transitions"]] == [("fixed", False)]
    assert all(cell["machine"]["cores"] for cell in result["cells"])
    assert not is_running(int(pid))


@pytest.mark.wheels
@pytest.mark.linux
def test_a_cell_goes_only_to_a_worker_with_its_provider(cli, cluster, tmp_path):
    address, add_worker = cluster
    add_worker("plain")
    add_worker(
        "gpu",
        LD_LIBRARY_PATH=str(compile_standins(tmp_path)),
        GPU_STATE=str(tmp_path),
        DASK_DISTRIBUTED__DIAGNOSTICS__NVML="False",
    )
    roll = f"import distributed; distributed.Client({address!r}).wait_for_workers(2, 180)"
    subprocess.run([sys.executable, "-c", roll], check=True)
    setup = "assert os.environ['WORKER'] == 'gpu'; ort.InferenceSession('model', providers=ctx.providers)"
    flags = ("--providers", "cuda,coreml", "--iterations", 100, "--scheduler", address)
    outcome = cli.run(cli.scenario("pass", setup), *flags, versions=fake_gpu_ort(tmp_path))
    assert outcome.verdicts == ["clean", "unavailable"]
    assert "No worker can run it" in outcome.result["cells"][1]["reason"]


@pytest.mark.wheels
@pytest.mark.linux
def test_a_nanny_does_not_change_a_verdict(cli, cluster):
    """Once a large block is freed, glibc keeps the next one, unless MALLOC_TRIM_THRESHOLD_ is set."""
    address, add_worker = cluster
    add_worker("default", OPENBLAS_NUM_THREADS="1")  # the user's choice, which is also the nanny's
    setup = """
        assert not {"OMP_NUM_THREADS", "MKL_NUM_THREADS", "PYTHONHASHSEED"} & set(os.environ)
        s.session = load('dense.onnx', ctx.providers)
    """
    scenario = cli.scenario("s.session.run(None, {'x': np.ones((50_000, 128), np.float32)[:1]})", setup)

    def measured(*flags, **variables):
        cell = cli.run(scenario, "--iterations", 100, *flags, versions="1.20.1", **variables).cell
        return cell["verdict"], cell["variables"]

    users = {"OPENBLAS_NUM_THREADS": "1"}
    assert measured(**users) == measured("--scheduler", address) == ("retained", users)
    trimming = {"MALLOC_TRIM_THRESHOLD_": "65536"}
    assert measured("--scheduler", address, **trimming) == ("clean", users | trimming)


_BESIDE_A_LOCAL_CLUSTER = """
import os, distributed
from ortdiff.cluster.variables import variables_to_send
with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
    print(os.environ["OMP_NUM_THREADS"], variables_to_send())
"""


@pytest.mark.linux
def test_a_nanny_in_the_clients_own_process_sends_nothing_along():
    env = {name: value for name, value in os.environ.items() if not tuning_among({name: value})}
    env |= {"MKL_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
    printed = subprocess.check_output([sys.executable, "-c", _BESIDE_A_LOCAL_CLUSTER], env=env, text=True)
    nannys, sent = printed.split(" ", 1)
    assert (nannys, ast.literal_eval(sent)) == ("1", {"MKL_NUM_THREADS": "1", "PYTHONHASHSEED": "0"})


def test_pruning_removes_the_files_that_were_sent(cli):
    sha256 = hashlib.sha256(b"model").hexdigest()
    for chunk in (b"model", b""):
        file_transfer.receive(sha256, "upload", chunk)
    assert file_transfer.lacking([sha256]) == []
    cli("envs", "--prune")
    assert file_transfer.lacking([sha256]) == [sha256]
