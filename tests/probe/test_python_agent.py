"""The Python agent, in the processes that a command starts."""

import pytest

from probe_support import lay_out

pytestmark = [pytest.mark.wheels, pytest.mark.linux]

LOAD = (
    "--with",
    "gunicorn",
    "--with",
    "uvicorn",
    "--load",
    "{python} load.py {port} 40",
    "--iterations",
    1000,
)
GUNICORN = ("gunicorn", "--workers", 2, "--bind", "127.0.0.1:{port}", "app:wsgi")
UVICORN = ("uvicorn", "--workers", 2, "--port", "{port}", "app:asgi")
POOL = """
import multiprocessing
def work(_):
    import app
    while True:
        app.infer()
if __name__ == "__main__":
    multiprocessing.get_context("spawn").Pool(2).map(work, range(2))
"""


@pytest.fixture(autouse=True)
def _programs(tmp_path):
    lay_out(tmp_path)


@pytest.mark.parametrize("server", [(*GUNICORN, "--preload"), UVICORN], ids=["forked", "spawned"])
def test_a_server_that_keeps_a_little_of_each_request(cli, server):
    cell = cli.run(None, *LOAD, "--", *server, KEEP="250").cell
    assert (cell["verdict"], cell["axis"], cell["held_by"]) == ("leak", "iteration", "kept"), cell["reason"]
    assert cell["bytes_per_iteration"] == pytest.approx(312, rel=0.1)
    assert len(cell["workers"]) == 2


def test_a_server_that_keeps_nothing_is_cleared_by_the_request(cli):
    cell = cli.run(None, *LOAD, "--", *GUNICORN).cell
    assert cell["verdict"] in ("clean", "bounded"), cell[
        "reason"
    ]  # one worker may start after the first round
    assert cell["limit_bytes_per_iteration"] < 16


def test_the_workers_of_a_pool_are_followed(cli, tmp_path):
    (tmp_path / "pool.py").write_text(POOL)
    cell = cli.run(None, "--iterations", 4000, "--", "python", "pool.py", KEEP="250").cell
    assert (cell["verdict"], cell["held_by"]) == ("leak", "kept"), cell["reason"]
    assert [each["bytes_per_iteration"] for each in cell["workers"]] == pytest.approx([312, 312], rel=0.1)


def test_explain_finds_the_line_in_a_server(cli):
    outcome = cli.measure(
        "explain",
        "--include-source",
        "--versions",
        "1.22.0",
        *LOAD,
        "--",
        "gunicorn",
        *GUNICORN[3:],
        KEEP="2000",
    )
    assert "os.urandom" in outcome.result["sites"][0]["code"]


def test_a_leak_in_a_package_that_calls_the_c_api_and_makes_no_run(cli):
    cell = cli.run("genai_processor.py", "--iterations", 20, versions="1.19.2").cell
    assert (cell["verdict"], cell["traces"][0]["runs"]) == ("leak", 0), cell["reason"]
    assert cell["bytes_per_iteration"] == pytest.approx(24e6, rel=0.1)


def test_the_sitecustomize_that_ours_hides_still_runs(cli, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('the original ran')")
    cell = cli.run(None, "--", "sh", "-c", "PYTHONPATH=$PYTHONPATH:. python -c 'exit(1)'").cell
    assert "the original ran" in cell["traceback"]
