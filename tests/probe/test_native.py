"""The probe, in C and C++ programs on real builds."""

import subprocess
import sys

import pytest

from ortdiff.builds import probe
from ortdiff.results.facts import Unprobed
from ortdiff.settings.apply import find_allocator
from ortdiff.system.processes.supervisor import Supervisor
from probe_support import lay_out
from programs import needs

pytestmark = [pytest.mark.linux, needs("cc", "c++")]
wheels, cpp = pytest.mark.wheels, needs("micromamba")
BRIEF = ("--timeout", 20)  # a native loop runs for a quarter of this, in case another follows it


@pytest.fixture(autouse=True)
def _programs(tmp_path):
    lay_out(tmp_path)


def planted(cli, kind, *flags, size=64, entries=0, command="run", versions="1.22.0"):
    return cli.measure(command, "planted.cc", "--versions", versions, *flags, "--", kind, size, entries, 0)


def awkward(cli, *arguments, flags=("--iterations", 3000), versions="1.22.0", **variables):
    subprocess.run(["cc", "-w", "awkward.c", "-ldl", "-pthread", "-o", "awkward"], check=True)
    return cli.run(
        None, *flags, "--", "./awkward", "{ort_lib}", *arguments, versions=versions, **variables
    ).cell


@pytest.mark.parametrize("flags", [[], ["-DTRACE", "-DCUDA"]])
def test_it_builds_without_a_warning(flags):
    strict = ["-Wall", "-Wextra", "-Werror", *flags, *probe.FLAGS]
    subprocess.run(
        ["cc", *strict, *probe.SOURCES.glob("*.c"), *probe.LIBRARIES, "-o", "probe.so"], check=True
    )


@wheels
@cpp
def test_a_silent_loop_is_cleared_by_the_run(cli):
    cell = planted(cli, "flat", *BRIEF).cell
    assert (cell["verdict"], cell["axis"], cell["handles"]) == ("clean", "iteration", {})
    assert cell["limit_bytes_per_iteration"] < 16
    assert cell["limit_bytes_per_second"] >= cell["limit_bytes_per_iteration"]
    assert (cell["traces"][0]["ort_version"], cell["traces"][0]["providers"]) == (
        "1.22.0",
        ["CPUExecutionProvider"],
    )


@wheels
@cpp
@pytest.mark.parametrize(
    ("kind", "rate", "handles"),
    [
        ("malloc", 80, {}),
        ("workers_leak", 80, {}),
        ("run_options", None, {"OrtRunOptions": 1}),
        ("output_value", None, {"OrtValue": 1}),
    ],
)
def test_a_leak_has_its_rate_and_its_handles(cli, kind, rate, handles):
    cell = planted(cli, kind, "--iterations", 20_000).cell
    assert (cell["verdict"], cell["handles"]) == ("leak", handles), cell["reason"]
    assert rate is None or cell["bytes_per_iteration"] == pytest.approx(rate, rel=0.1)
    assert cell["bytes_per_second"] == pytest.approx(
        cell["bytes_per_iteration"] * cell["iterations_per_second"], 1e-3
    )
    assert len(cell["workers"]) == (2 if kind == "workers_leak" else 0)


@wheels
@cpp
def test_a_cache_larger_than_a_full_run_is_no_leak(cli):
    assert planted(cli, "cache", *BRIEF, size=500, entries=20_000).cell["verdict"] == "bounded"


@wheels
@cpp
def test_the_arenas_own_figure_is_read_where_ort_has_it(cli):
    trace = planted(cli, "output_value", "--iterations", 1000, versions="1.23.2").cell["traces"][0]
    arena, at = trace["signals"]["arena"], trace["at"]
    assert (arena[-1] - arena[-10]) / (at[-1] - at[-10]) == pytest.approx(512, rel=0.05)


@wheels
@cpp
def test_explain_names_the_handle_its_caller_and_the_cure(cli):
    outcome = planted(cli, "run_options", "--iterations", 5000, command="explain")
    ((site,),) = (each["handles"] for each in outcome.result["explanations"])
    assert (site["type"], site["call"], site["caller"]) == ("OrtRunOptions", "CreateRunOptions", "loop")
    assert site["place"].startswith("planted.cc:")
    assert (site["per_iteration"], outcome.cell["owner"]) == (1, "user")
    assert "ReleaseRunOptions" in outcome.out


@wheels
@cpp
def test_explain_gives_the_line_that_allocates(cli):
    site = planted(cli, "malloc", "--iterations", 5000, "--include-source", command="explain").result[
        "sites"
    ][0]
    assert (site["function"], "std::malloc" in site["code"]) == ("filled", True)
    assert site["bytes_per_iteration"] == pytest.approx(80, rel=0.1)


@wheels
def test_settings_reach_a_program_that_sets_none(cli):
    flags = ("--iterations", 300, "--set", "threads=3", "--set", "enable_cpu_mem_arena=false")
    plain, changed = (awkward(cli, "plain", flags=each)["traces"][0] for each in (flags[:2], flags))
    assert changed["signals"]["threads"][-1] - plain["signals"]["threads"][-1] == 2
    assert (plain["arena_used"], changed["arena_used"]) == (True, False)
    assert plain["signals"]["heap"][-1] - changed["signals"]["heap"][-1] > 500_000


@wheels
@pytest.mark.parametrize("setting", ["arena_shrinkage=true", "arena_extend_strategy=kSameAsRequested"])
def test_arena_settings_do_not_break_a_run(cli, setting):
    cell = awkward(cli, "plain", flags=("--iterations", 300, "--set", setting))
    assert (cell["verdict"], cell["ineffective_settings"]) == ("clean", [])


@wheels
@pytest.mark.parametrize("kind", ["async", "signals", "forks", "execs", "deep", "reloads"])
def test_an_awkward_program_is_still_measured_exactly(cli, kind):
    cell = awkward(cli, kind, 64)
    assert (cell["verdict"], cell["traces"][0]["unprobed"]) == ("leak", None), cell["reason"]
    assert cell["bytes_per_iteration"] == pytest.approx(80, rel=0.1)
    assert cell["handles"] == {}


@wheels
@needs("jemalloc")
def test_a_preloaded_jemalloc_is_read_by_its_own_count(cli):
    cell = awkward(cli, "plain", 1024, LD_PRELOAD=find_allocator("jemalloc"))
    assert (cell["verdict"], cell["signal"]) == ("leak", "heap"), cell["reason"]
    assert cell["bytes_per_iteration"] == pytest.approx(1024, rel=0.1)


@wheels
@pytest.mark.parametrize(
    ("kind", "why"), [("dislikes_preloads", "failed_with_it"), ("closes_descriptors", "few_runs")]
)
def test_a_program_that_the_probe_does_not_suit_is_measured_from_outside(cli, kind, why, tmp_path):
    cell = awkward(cli, kind, flags=("--duration", 3))
    assert (cell["verdict"], cell["axis"], cell["traces"][0]["unprobed"]) == ("clean", "millisecond", why)
    assert "the probe was not used" in cell["reason"]
    assert kind != "closes_descriptors" or (tmp_path / "mine").read_bytes() == b""


@wheels
def test_a_program_whose_every_run_fails_is_not_cleared(cli):
    cell = awkward(cli, "fails")
    assert cell["verdict"] == "error"
    assert "nameless" in cell["reason"]


@wheels
def test_without_a_count_a_threshold_is_per_second(cli):
    # No machine makes under 20 Runs a second, or 10 million.
    verdicts = [
        awkward(cli, "plain", 64, flags=("--iterations", 3000, "--threshold", size))["verdict"]
        for size in ("1KB", "1GB")
    ]
    assert verdicts == ["leak", "clean"]


def test_without_a_compiler_there_is_no_probe(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "ziglang", None)
    assert probe.provide_probe(Supervisor()) is Unprobed.NO_COMPILER


@wheels
def test_from_outside_what_malloc_keeps_is_told_from_a_leak(cli):
    subprocess.run(["cc", "-w", "retains.c", "-o", "retains"], check=True)
    flags = ("--count", r"done (\d+)", "--iterations", 300, "--")
    cell = cli.run(None, *flags, "./retains").cell
    assert cell["verdict"] == "retained", cell["reason"]
    assert "linked statically" in cell["reason"]
    cell = cli.run(None, *flags, "./retains", "leak").cell
    assert cell["verdict"] == "leak"
    assert "it goes on with MALLOC_MMAP_THRESHOLD_ set" in cell["reason"]
