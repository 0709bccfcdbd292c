"""The rule on a ledger: several things grow at once, and each is judged by itself."""

import math
import random

import pytest
from msgspec.structs import replace

from ortdiff.results.facts import Container, ScriptFacts
from ortdiff.results.ledger import Use
from ortdiff.results.measurement import Device
from ortdiff.results.recording import Role, Stop
from ortdiff.results.verdict import Failure, Verdict
from ortdiff.units import GIB, MIB
from ortdiff.verdict.judge import judge
from ortdiff.verdict.stop import Requirement, is_enough
from synthetic import LIMITS, fixed_run, ledger_run, site, verdict_of, with_facts

PYTHON = {"library": "libpython3.11.so.1.0"}
ORT = {"library": "libonnxruntime.so.1.22.0", "package": "onnxruntime"}


def line(rate, start=0):
    return lambda n: rate * max(0, n - start)


def lost(rate, **labels):
    return site(line(rate), lost=line(rate), **labels)


def container(size, cap=None, name="kept", **fields):
    return Container(
        name=name, entries=60, added=30, window=(30, 60), cap=cap, bytes_per_entry=size, **fields
    )


def may_stop(recording, required=None, limits=LIMITS):
    return is_enough(recording, limits, 15, required or Requirement())


def listed(found):
    return [(each.kind, each.library, each.bytes_per_iteration, each.is_leak) for each in found.growths]


def test_only_lost_blocks_end_a_leak_before_a_cache_would_have_filled():
    gone, reachable = ledger_run(lost(80)), ledger_run(site(line(80)))
    assert (may_stop(gone), may_stop(reachable)) == (True, False)
    assert "so they are no cache" in verdict_of(gone).reason
    assert "a larger cache would look the same" in verdict_of(reachable).reason


@pytest.mark.parametrize(
    ("rss", "freed", "verdict"), [(5, 0, "bounded"), (5, 4, "clean"), (40, 60, "bounded")]
)
def test_a_little_freed_memory_that_a_trim_leaves_in_rss_is_no_rise(rss, freed, verdict):
    at = range(1, 201)
    steps = {"heap": 0, "rss": rss, "heap_free": freed}
    run = fixed_run(at, {name: [(60 + size * (n > 4)) * MIB for n in at] for name, size in steps.items()})
    assert verdict_of(run).verdict == verdict


def test_each_leak_is_listed_with_its_library_and_the_cell_has_their_sum():
    found = verdict_of(ledger_run(lost(80, library="a.so"), site(line(500), library="b.so"), site(line(0))))
    assert listed(found) == [("reachable", "b.so", 500, True), ("lost", "a.so", 80, True)]
    assert found.bytes_per_iteration == 580


def test_a_small_leak_shows_beside_a_far_larger_cache_that_is_slowing():
    cache = site(lambda n: 50 * MIB * (1 - math.exp(-n / 20)), library="b.so")
    found = verdict_of(ledger_run(lost(32), cache))
    assert (found.verdict, found.bytes_per_iteration) == ("leak", 32)
    assert [(each.library, each.is_leak) for each in found.growths] == [("libapp.so", True), ("b.so", False)]


@pytest.mark.parametrize(("rate", "verdict"), [(500, "leak"), (0, "clean")])
@pytest.mark.parametrize("other", [lambda n: 4 * MIB * math.sin(n * n), lambda n: -MIB * n])
def test_what_is_kept_from_each_epoch_is_free_of_buffers_in_flight_and_of_a_draining_queue(
    other, rate, verdict
):
    found = verdict_of(ledger_run(site(lambda n: rate * n + other(n), kept=line(rate))))
    assert (found.verdict, found.bytes_per_iteration or 0) == (verdict, rate)
    assert (found.limit_bytes_per_iteration or 0) < 2


def test_a_ring_that_was_full_from_the_start_is_no_leak_though_its_blocks_look_lost():
    assert verdict_of(ledger_run(site(line(0), kept=line(800), lost=line(800)))).verdict == "clean"


def test_a_buffer_that_doubles_is_a_leak():
    at = [round(20 * 1.08**i) for i in range(80)]
    found = verdict_of(
        ledger_run(site(lambda n: 64 << n.bit_length(), kept=line(0)), at=at, steps_per_s=4000)
    )
    assert found.verdict == "leak"
    assert 64 <= found.bytes_per_iteration <= 128


def test_blocks_of_many_sizes_are_uneven_at_each_site_and_even_in_their_library():
    sizes = [random.Random(n).randrange(30) for n in range(61)]
    sites = (site(lambda n, i=i: 400 * sizes[: n + 1].count(i), where=f"+{i}") for i in range(30))
    assert listed(verdict_of(ledger_run(*sites))) == [
        ("reachable", "libapp.so", pytest.approx(400, 0.05), True)
    ]


def test_a_leak_that_has_just_begun_keeps_the_run_going():
    late = ledger_run(site(line(32, 45), lost=line(32, 45)))
    assert (verdict_of(late).verdict, may_stop(late)) == ("inconclusive", False)


def test_one_late_loss_is_no_leak_but_the_run_waits_for_a_second():
    def once(n):
        return 4000 * (n > 40)

    run = ledger_run(site(once, lost=once))
    assert (verdict_of(run).verdict, may_stop(run)) == ("clean", False)


@pytest.mark.parametrize(("step_ms", "stops"), [(330, True), (110, False)])
def test_time_spent_at_checkpoints_does_not_count_towards_the_horizon(step_ms, stops):
    assert may_stop(ledger_run(site(line(0)), step_ns=lambda n: step_ms * 10**6)) is stops


@pytest.mark.parametrize(("size", "verdict"), [(2 * MIB, "clean"), (8 * MIB, "leak")])
def test_a_known_cache_is_excused_only_up_to_its_size(size, verdict):
    found = verdict_of(ledger_run(site(line(size / 60), library="libsqlite3.so.0")))
    assert (found.verdict, found.growths[0].kind == "capped") == (verdict, verdict == "clean")


def test_the_first_jobs_of_orts_threads_are_no_leak_but_a_lost_block_beside_them_is():
    first_jobs, threads = site(line(464 / 2), **ORT), {"threads": lambda n: 64}
    assert verdict_of(ledger_run(first_jobs)).verdict == "leak"
    assert verdict_of(ledger_run(first_jobs, **threads)).limit_bytes_per_iteration == pytest.approx(
        232, abs=1
    )
    assert verdict_of(ledger_run(first_jobs, lost(32, **ORT), **threads)).bytes_per_iteration == 32


@pytest.mark.parametrize(("returned", "verdict"), [(0, "leak"), (0.5, "bounded")])
def test_plans_are_a_leak_unless_their_shapes_return(returned, verdict):
    plans = site(line(60_000), use=Use.NEW_SHAPE, **ORT)
    found = verdict_of(ledger_run(plans, shapes=line(1), shapes_returned=lambda n: int(returned * n)))
    assert (found.verdict, found.growths[0].what) == (verdict, "ORT's plans for each input shape")


def test_a_cap_makes_growth_bounded_with_its_projected_size():
    found = verdict_of(with_facts(ledger_run(site(line(1000))), containers=(container(1000, cap=5000),)))
    assert (found.verdict, found.held_by, found.projected_bytes) == ("bounded", "kept", 5_000_000)
    assert (found.growths[0].kind, found.growths[0].room_bytes) == ("capped", 4_940_000)


def test_a_cap_that_there_is_no_room_for_is_no_cap():
    run = with_facts(ledger_run(site(line(40_000))), containers=(container(40_000, cap=10**6),))
    found = judge([run], replace(LIMITS, most_cache_bytes=16 * GIB))
    assert (found.verdict, found.held_by) == ("leak", "kept")
    assert "more than there is room for" in found.reason


@pytest.mark.parametrize(
    ("beside", "others", "rate", "held_by"),
    [
        (site(line(2000), where="+2", **PYTHON), (), 2000, None),
        (site(line(48), is_small=True, **PYTHON), (), 48, None),
        (lost(32), (), 32, None),
        (site(line(100), where="+2", **PYTHON), (container(100, name="log"),), 100, "log"),
    ],
)
def test_a_cap_excuses_no_leak_beside_it(beside, others, rate, held_by):
    run = ledger_run(site(line(1000), **PYTHON), beside)
    found = verdict_of(with_facts(run, containers=(container(1000, cap=5000), *others)))
    assert (found.verdict, found.held_by, found.bytes_per_iteration) == ("leak", held_by, rate)


def test_a_cache_that_is_full_excuses_no_leak_behind_it():
    full = Container(name="recent", entries=28, added=8, window=(20, 60), cap=28, bytes_per_entry=14_000)
    run = ledger_run(site(lambda n: 14_000 * min(n, 28) + 96 * n))
    assert verdict_of(with_facts(run, containers=(full,))).bytes_per_iteration == 96


def test_a_cache_of_native_objects_cannot_be_weighed():
    filling = container(100, cap=5000, holds_native=True)
    found = verdict_of(with_facts(ledger_run(site(line(9000))), containers=(filling,)))
    assert (found.verdict, "cannot be weighed" in found.reason) == ("inconclusive", True)


def test_a_small_list_beside_a_leak_is_not_its_holder():
    assert verdict_of(with_facts(ledger_run(site(line(3600))), containers=(container(40),))).held_by is None


@pytest.mark.parametrize(
    ("ignore", "verdict", "rate"),
    [(("Piper-TTS",), "leak", 500), (("kept",), "leak", 80), (("espeak", "kept"), "clean", None)],
)
def test_ignore_leaves_a_growth_out_and_lists_it(ignore, verdict, rate):
    run = ledger_run(lost(80, library="espeakbridge.so", package="piper-tts"), site(line(500), **PYTHON))
    found = judge([with_facts(run, containers=(container(500),))], replace(LIMITS, ignore=ignore))
    assert (found.verdict, found.bytes_per_iteration) == (verdict, rate)
    assert sum(each.is_ignored for each in found.growths) == len(ignore)


def test_a_threshold_is_for_all_the_leaks_together():
    run = ledger_run(lost(80), lost(80, library="b.so"))
    assert [verdict_of(run, threshold=size).verdict for size in (100, 200)] == ["leak", "clean"]


def test_a_gate_goes_on_until_the_limit_is_sharp():
    slowing = ledger_run(site(lambda n: MIB * (1 - math.exp(-n / 12))))
    assert (may_stop(slowing), may_stop(slowing, limits=replace(LIMITS, needs_sharp_limit=True))) == (
        True,
        False,
    )


@pytest.mark.parametrize(("rate", "stops"), [(0, True), (3600, True), (900, False)])
def test_a_later_cell_ends_once_it_shows_a_known_leak_or_rules_it_out(rate, stops):
    required = Requirement(length=10, byte_limit=360, byte_rates=(3600,), may_match=True)
    recording = ledger_run(site(line(rate)), at=range(1, 21), steps_per_s=10)
    assert (may_stop(recording, required), may_stop(recording)) == (stops, False)


@pytest.mark.parametrize("found_at", [(2, 3, 4, 5, 11, 12, 13, 17, 19, 20), (2, 14, 15, 16, 17, 18, 19, 20)])
def test_a_site_keeps_its_rate_when_chance_pointers_reach_half_of_its_lost_blocks(found_at):
    blocks = site(line(MIB), lost=lambda n: MIB * sum(each <= n for each in found_at))
    found = verdict_of(ledger_run(blocks, at=range(1, 21)))
    assert (found.verdict, found.byte_rate) == ("leak", pytest.approx(MIB))


def test_a_short_run_does_not_rule_out_a_site_that_is_still_under_its_floor():
    sites = site(line(28), **PYTHON), site(lambda n: -900 * (n > 17), **PYTHON)
    short = ledger_run(*sites, at=range(1, 21), steps_per_s=10)
    assert verdict_of(short).byte_limit >= 28
    assert not may_stop(short, Requirement(length=12, byte_limit=2.8, byte_rates=(28,)))
    assert verdict_of(ledger_run(sites[0], at=range(1, 201))).evident_by >= 1024 / 28


def test_a_later_cell_that_starts_out_like_the_leak_may_have_capped_it():
    required = Requirement(length=10, byte_limit=360, byte_rates=(3600,))
    runs = (ledger_run(each, at=range(1, 25), steps_per_s=10) for each in (lost(3600), site(line(3600))))
    assert [may_stop(each, required) for each in runs] == [True, False]


def test_a_later_cell_must_get_past_where_the_leak_began():
    early, late = (verdict_of(ledger_run(site(line(3600, start)))) for start in (0, 25))
    assert early.evident_by <= 12
    assert late.evident_by > 40


@pytest.mark.parametrize(("in_ort", "rate"), [(0, 160), (5000, 5160)])
def test_a_runtime_that_warms_up_in_the_arena_check_is_not_the_arena(in_ort, rate):
    main = ledger_run(site(line(0)), at=range(50, 3001, 50), java_heap=line(160))
    sites = site(line(100), library="libjvm.so"), site(line(in_ort), library="libonnxruntime.so")
    check = replace(ledger_run(*sites, at=range(5, 301, 5), java_heap=line(180)), role=Role.ARENA_OFF)
    assert verdict_of(main, check).bytes_per_iteration == pytest.approx(rate, rel=0.01)


def short_loop(*sites):
    run = ledger_run(*sites, at=range(1, 13), stopped_by=Stop.ENDED)
    return verdict_of(with_facts(run, script=ScriptFacts(name="app.py")))


def test_a_small_even_rise_is_not_cleared_by_the_fall_of_another_site():
    falling = site(lambda n: -200 * n, where="+0x20")
    assert short_loop(falling).verdict == "clean"
    assert short_loop(site(line(100)), falling).verdict == "inconclusive"


def test_blocks_that_stale_pointers_reach_count_with_the_lost_ones_of_their_site():
    found = short_loop(site(line(400), lost=line(240)))
    assert (found.verdict, found.bytes_per_iteration) == ("leak", 400)


TIMED_OUT = replace(ledger_run(site(line(0)), at=range(1, 6)), role=Role.ARENA_OFF)
FAILED = replace(TIMED_OUT, stopped_by=Stop.FAILURE, failure=Failure(Verdict.CRASHED, "It crashed."))


@pytest.mark.parametrize(
    ("checks", "words"),
    [((), "skipped for lack of time"), ((TIMED_OUT,), "undecided"), ((FAILED,), "It crashed")],
)
@pytest.mark.parametrize(("rate", "verdict"), [(0, "inconclusive"), (576, "leak")])
def test_an_arena_check_without_an_answer_shows_and_never_passes(checks, words, rate, verdict):
    in_ort = ledger_run(site(line(rate), library="libonnxruntime.so"))
    found = verdict_of(with_facts(in_ort, arena_used=True, heap_at_first_session=10 * MIB), *checks)
    assert found.verdict == verdict
    assert "the cross-check with the arena off" in found.reason
    assert words in found.reason


def test_a_gpu_arena_check_that_timed_out_does_not_pass():
    def run(length):
        return ledger_run(site(line(0)), at=range(1, length + 1), gpu=lambda n: (400 if n < 3 else 500) * MIB)

    whole, cut = (replace(run(length), role=Role.GPU_ARENA_EXACT) for length in (60, 5))
    assert verdict_of(run(60), whole, device=Device.NVIDIA).verdict == "bounded"
    found = verdict_of(run(60), cut, device=Device.NVIDIA)
    assert found.verdict == "inconclusive"
    assert "inside the GPU's arena was undecided" in found.reason


@pytest.mark.parametrize(
    ("grows", "verdict"),
    [
        (site(line(0)), "clean"),
        (lost(32), "leak"),
        (site(line(400)), "inconclusive"),
        (site(line(MIB)), "leak"),
    ],
)
def test_ten_steps_tell_a_leak_only_where_no_warm_up_looks_like_it(grows, verdict):
    assert verdict_of(ledger_run(grows, at=range(1, 11), stopped_by=Stop.ENDED)).verdict == verdict


def test_after_an_overflow_the_total_is_judged_and_the_reason_says_so():
    run = ledger_run(site(line(4000)))
    found = verdict_of(with_facts(run, ledger=type(run.facts.ledger)(has_overflowed=True)))
    assert (found.verdict, found.bytes_per_iteration, "the ledger overflowed" in found.reason) == (
        "leak",
        4000,
        True,
    )


def test_a_small_release_at_the_last_reading_is_no_end_of_a_leak():
    end = ledger_run(site(line(1000))).length
    assert verdict_of(ledger_run(site(lambda n: 1000 * n - (n == end) * 160 * end))).verdict == "leak"


@pytest.mark.parametrize(("stops", "verdict"), [(False, "leak"), (True, "clean")])
def test_a_small_release_a_few_readings_before_the_end_hides_no_leak(stops, verdict):
    def heap(n):
        return 160 * min(n, 600 if stops else n) - 28_000 * (n > 1100) - 16_000 * (n > 1200)

    at = sorted({round(1227 / 1.08**i) for i in range(90)})
    assert verdict_of(ledger_run(site(line(0)), at=at, java_heap=heap)).verdict == verdict
