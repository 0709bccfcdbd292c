"""Evidence that tells a leak from a cache, and cross-checks that gave no answer."""

import math

import pytest
from msgspec.structs import replace

from ortdiff.model.facts import Container
from ortdiff.model.measurement import Device
from ortdiff.model.recording import Role, Stop
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.units import MIB
from ortdiff.verdict.stop import Requirement, is_enough
from synthetic import LIMITS, fixed_run, verdict_of, with_facts

AT = list(range(1, 61))


def slow_run(heap, lost=None, at=AT, steps_per_s=3, **signals):
    signals = {name: [formula(n) for n in at] for name, formula in signals.items()}
    signals |= {"heap": [50 * MIB + int(heap(n)) for n in at], "rss": [60 * MIB] * len(at)}
    signals |= {"lost": [2000 + lost(n) if n % 6 == 0 else None for n in at]} if lost else {}
    return fixed_run(at, signals, steps_per_s, stopped_by=Stop.TIME)


def container(size, cap=None, name="kept"):
    return Container(name=name, entries=60, added=30, window=(30, 60), cap=cap, bytes_per_entry=size)


def may_stop(recording, required=None):
    return is_enough(recording, LIMITS, 17, required or Requirement())


def test_only_lost_blocks_end_a_leak_before_a_cache_would_have_filled():
    lost, reachable = (slow_run(lambda n: 80 * n, lambda n, each=each: each * n) for each in (80, 0))
    assert (may_stop(lost), may_stop(reachable)) == (True, False)
    assert "so they are no cache" in verdict_of(lost).reason
    assert "a larger cache would look the same" in verdict_of(reachable).reason


def test_blocks_that_a_container_may_hold_by_address_are_no_proof():
    assert not may_stop(
        with_facts(slow_run(lambda n: 800 * n, lambda n: 800 * n), containers=(container(40),))
    )


def test_a_full_run_does_not_end_early_while_a_capped_cache_fills():
    filling = slow_run(lambda n: 9000 * n, at=range(200, 12_001, 200), steps_per_s=8000)
    assert may_stop(filling)
    assert not may_stop(with_facts(filling, containers=(container(9000, cap=15_000),)))


def test_lost_blocks_show_a_leak_that_noise_hides():
    def noise(n):
        return 4 * MIB * math.sin(n * n)

    found = verdict_of(slow_run(lambda n: 500 * n + noise(n), lambda n: 500 * n))
    assert (found.verdict, found.bytes_per_iteration) == ("leak", 500)
    assert verdict_of(slow_run(noise, lambda n: 0)).verdict == "clean"
    assert verdict_of(slow_run(noise)).verdict == "inconclusive"


def test_a_burst_in_the_second_quarter_is_no_warm_up_that_has_faded():
    assert not may_stop(slow_run(lambda n: n // 9 * 18_700, lambda n: 0, AT[:24], 1.4))


def test_the_last_keys_of_a_cache_are_no_leak_but_a_sharp_line_behind_it_is():
    at = [
        4,
        28,
        53,
        85,
        109,
        120,
        132,
        144,
        156,
        168,
        184,
        200,
        216,
        233,
        253,
        273,
        294,
        318,
        342,
        369,
        397,
        428,
        460,
        495,
    ]
    keys = [
        0,
        24,
        37,
        54,
        67,
        70,
        73,
        76,
        79,
        82,
        89,
        92,
        95,
        96,
        98,
        99,
        99,
        100,
        102,
        103,
        104,
        106,
        109,
        109,
    ]
    recorded = dict(zip(at, keys, strict=True))
    assert verdict_of(slow_run(lambda n: 667 * recorded[n], at=at)).verdict.rules_out_leak
    assert verdict_of(slow_run(lambda n: 300 * min(n, 230) + 34 * n, at=at)).bytes_per_iteration == 34


@pytest.mark.parametrize(("step_ms", "stops"), [(330, True), (110, False)])
def test_time_spent_at_checkpoints_does_not_count_towards_the_minimum_time(step_ms, stops):
    assert may_stop(slow_run(lambda n: 0, step_ns=lambda n: step_ms * 10**6)) is stops


def test_a_cap_makes_growth_bounded_with_its_projected_size():
    found = verdict_of(with_facts(slow_run(lambda n: 1000 * n), containers=(container(1000, cap=5000),)))
    assert (found.verdict, found.held_by, found.projected_bytes) == ("bounded", "kept", 5_000_000)


@pytest.mark.parametrize(
    ("heap", "lost", "others", "rate", "held_by"),
    [
        (3000, 0, (), 2000, None),
        (1080, 80, (), 80, None),
        (1100, 0, (container(100, name="log"),), 100, "log"),
    ],
)
def test_a_cap_excuses_no_leak_beside_it(heap, lost, others, rate, held_by):
    recording = slow_run(lambda n: heap * n, lambda n: lost * n)
    found = verdict_of(with_facts(recording, containers=(container(1000, cap=5000), *others)))
    assert (found.verdict, found.held_by) == ("leak", held_by)
    assert found.interval[0] <= rate <= found.interval[1]


@pytest.mark.parametrize(
    "strays", [{60: 3400}, {48: 2800, 54: 2900, 60: 3600}, {42: 3000, 48: 3000, 60: 3100}]
)
def test_a_scan_that_reads_too_much_is_no_leak_beside_a_cap(strays):
    recording = slow_run(lambda n: 1000 * n, lambda n: strays.get(n, 0))
    assert verdict_of(with_facts(recording, containers=(container(1000, cap=5000),))).verdict == "bounded"


def test_a_cache_that_is_full_excuses_no_leak_behind_it():
    full = Container(name="recent", entries=28, added=8, window=(20, 60), cap=28, bytes_per_entry=14_000)
    found = verdict_of(with_facts(slow_run(lambda n: 14_000 * min(n, 28) + 96 * n), containers=(full,)))
    assert (found.verdict, found.bytes_per_iteration) == ("leak", 96)


def test_a_small_list_beside_a_leak_is_not_its_holder():
    assert verdict_of(with_facts(slow_run(lambda n: 3600 * n), containers=(container(40),))).held_by is None


@pytest.mark.parametrize(("rate", "stops"), [(0, True), (3600, True), (900, False)])
def test_a_later_cell_ends_once_it_shows_a_known_leak_or_rules_it_out(rate, stops):
    required = Requirement(length=10, byte_limit=360, byte_rates=(3600,), may_match=True)
    recording = slow_run(lambda n: rate * n, at=AT[:20], steps_per_s=10)
    assert (may_stop(recording, required), may_stop(recording)) == (stops, False)


def test_a_later_cell_that_starts_out_like_the_leak_may_have_capped_it():
    required = Requirement(length=10, byte_limit=360, byte_rates=(3600,))
    lost, cached = (slow_run(lambda n: 3600 * n, lambda n, r=r: r * n, AT[:24], 10) for r in (3600, 0))
    assert (may_stop(lost, required), may_stop(cached, required)) == (True, False)


def test_a_later_cell_must_get_past_where_the_leak_began():
    early, late = (verdict_of(slow_run(lambda n, s=start: 3600 * max(0, n - s))) for start in (0, 25))
    assert early.evident_by < 10
    assert late.evident_by > 40


TIMED_OUT = replace(slow_run(lambda n: 0, at=AT[:5]), role=Role.ARENA_OFF)
FAILED = replace(TIMED_OUT, stopped_by=Stop.FAILURE, failure=Failure(Verdict.CRASHED, "It crashed."))


@pytest.mark.parametrize(
    ("checks", "words"),
    [((), "skipped for lack of time"), ((TIMED_OUT,), "undecided"), ((FAILED,), "It crashed")],
)
@pytest.mark.parametrize(("rate", "verdict"), [(0, "inconclusive"), (576, "leak")])
def test_an_arena_check_without_an_answer_shows_and_never_passes(checks, words, rate, verdict):
    main = with_facts(slow_run(lambda n: rate * n), arena_used=True, heap_at_first_session=10 * MIB)
    found = verdict_of(main, *checks)
    assert found.verdict == verdict
    assert "the cross-check with the arena off" in found.reason
    assert words in found.reason


def test_a_gpu_arena_check_that_timed_out_does_not_pass():
    def run(at):
        return slow_run(lambda n: 0, at=at, gpu=lambda n: (400 if n < 3 else 500) * MIB)

    whole, cut = (replace(run(at), role=Role.GPU_ARENA_EXACT) for at in (AT, AT[:5]))
    assert verdict_of(run(AT), whole, device=Device.NVIDIA).verdict == "bounded"
    found = verdict_of(run(AT), cut, device=Device.NVIDIA)
    assert found.verdict == "inconclusive"
    assert "inside the GPU's arena was undecided" in found.reason


def short_loop(heap, **facts):
    at = list(range(1, 11))
    run = fixed_run(
        at, {"heap": [50 * MIB + heap(n) for n in at], "rss": [60 * MIB] * 10}, stopped_by=Stop.ENDED
    )
    return verdict_of(with_facts(run, **facts)).verdict


def test_ten_steps_tell_a_leak_only_where_no_warm_up_looks_like_it():
    assert short_loop(lambda n: 0) == "clean"
    assert short_loop(lambda n: 32 * n) == "leak"
    assert short_loop(lambda n: 32 * n, runtime="python") == "inconclusive"
    assert short_loop(lambda n: 4000 * n, runtime="python") == "leak"


def test_a_falling_heap_clears_a_leak_only_by_its_scans():
    def falling(n):
        return -2000 * n

    found = [verdict_of(slow_run(falling, lost)) for lost in (None, lambda n: 0, lambda n: 900 * n)]
    assert [each.verdict for each in found] == ["inconclusive", "clean", "leak"]
    assert found[2].bytes_per_iteration == 900
