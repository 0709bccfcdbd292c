"""Settings as an axis, on real sessions and allocators."""

import pytest

from programs import needs

pytestmark = [pytest.mark.wheels, pytest.mark.linux]
RUN = "s.session.run(None, {'x': np.ones((1, 128), np.float32)})"
SESSION = "s.session = load('dense.onnx', ctx.providers)"


def flags(*settings):
    return [word for setting in settings for word in ("--set", setting)] + ["--iterations", 300]


@pytest.mark.parametrize("version", ["1.15.0", "1.32.0"])
def test_settings_reach_a_session_that_the_scenario_makes(cli, version):
    setup = f"""
        {SESSION}
        options = s.session.get_session_options()
        assert options.intra_op_num_threads == 3
        assert options.graph_optimization_level == ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        assert options.get_session_config_entry("session.disable_prepacking") == "1"
        assert options.get_session_config_entry("session.use_env_allocators") == "1"
        assert os.environ["MALLOC_MMAP_THRESHOLD_"] == "131072"
    """
    settings = ["threads=3", "graph_optimization_level=ORT_ENABLE_BASIC", "session.disable_prepacking=1"]
    settings += [
        "arena_extend_strategy=ksameasrequested",
        "arena_shrinkage=on",
        "malloc_mmap_threshold=128KiB",
    ]
    cell = cli.run(cli.scenario(RUN, setup), *flags(*settings), versions=version).cell
    assert (cell["verdict"], cell["ineffective_settings"]) == ("clean", []), cell["reason"]


def test_shrinkage_gives_the_arena_back(cli):
    step = "s.session.run(None, {'x': np.ones((100_000 if s.n == 2 else 1, 128), np.float32)})"
    kept, shrunk = cli.run(cli.scenario(step, SESSION), *flags("arena_shrinkage=default,true")).result[
        "cells"
    ]
    assert (kept["settings"], shrunk["settings"]) == ({}, {"arena_shrinkage": True})
    assert kept["footprint"]["steady_bytes"] - shrunk["footprint"]["steady_bytes"] > 40 << 20


@pytest.mark.parametrize(
    ("settings", "setup", "words"),
    [
        (["session.no_such_key=1"], SESSION, "does not know the key"),
        (["provider.device_id=1"], SESSION, "takes no options"),
        (["enable_cpu_mem_arena=false", "arena_shrinkage=true"], SESSION, "no arena"),
        pytest.param(
            ["allocator=jemalloc", "MALLOC_ARENA_MAX=1"],
            SESSION,
            "only glibc",
            marks=needs("jemalloc"),
        ),
        (["enable_mem_pattern=false"], "pass", "no session"),
    ],
)
def test_a_setting_without_effect_is_reported(cli, settings, setup, words):
    cell = cli.run(cli.scenario("pass", setup), *flags(*settings)).cell
    assert len(cell["ineffective_settings"]) == 1
    assert words in cell["reason"]


@needs("jemalloc", "tcmalloc", "mimalloc")
def test_no_allocator_hides_a_leak(cli):
    outcome = cli.run(cli.scenario("lose(16_000)"), *flags("allocator=system,jemalloc,tcmalloc,mimalloc"))
    assert outcome.verdicts == ["leak"] * 4
    for cell in outcome.result["cells"]:
        assert cell["bytes_per_iteration"] == pytest.approx(16_000, rel=0.3)
        assert not cell["ineffective_settings"]
    has_heap = ["heap" in cell["traces"][0]["signals"] for cell in outcome.result["cells"]]
    assert has_heap == [True, True, True, False]
