"""The rule on plain series, as where there is no ledger. The recordings are made from formulas."""

import math
import random
import re
from functools import partial
from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from ortdiff.measure.schedule import MAX_SAMPLES
from ortdiff.results.recording import Axis, Role, Stop
from ortdiff.units import KIB, MIB
from ortdiff.verdict.cross_checks import called_for
from ortdiff.verdict.rule import host_evidence
from ortdiff.verdict.stop import Requirement, is_enough
from synthetic import LIMITS, fixed_run, simulate, verdict_of, with_facts

rates = st.integers(32, 100_000)
few = settings(max_examples=12)


def flat(n):
    return 0


def noise(size, seed):
    return lambda n: random.Random(n * 1000 + seed).random() * size


def assert_leak(found, rate):
    assert found.verdict == "leak", found.reason
    assert found.bytes_per_iteration == pytest.approx(rate, rel=0.1)


@given(rates, st.integers(1, 1100), st.integers(0, 2000))
def test_a_leak_is_found_however_late_and_rare(rate, every, start):
    found = verdict_of(simulate(lambda n: max(0, n - start) // every * every * rate))
    assert_leak(found, rate)
    assert found.iterations > 10_000


@few
@given(rates, st.integers(2, 1100), st.integers(0, 4 * MIB))
def test_a_leak_is_found_under_a_sawtooth(rate, period, height):
    assert_leak(verdict_of(simulate(lambda n: rate * n + n % period * height / period)), rate)


@few
@given(rates, st.integers(0, 2 * MIB), st.integers(0, 999))
def test_a_leak_is_found_under_noise(rate, size, seed):
    assert_leak(verdict_of(simulate(lambda n: rate * n + noise(size, seed)(n))), rate)


@given(rates, st.integers(1, 5000), st.integers(100, 20_000))
def test_a_leak_behind_a_cache_has_its_own_rate(rate, entries, size):
    assert_leak(verdict_of(simulate(lambda n: rate * n + size * min(n, entries))), rate)


@given(st.integers(1, 5000), st.integers(16, 100_000), st.sampled_from([1, 2]))
def test_a_cache_that_fills_is_no_leak(entries, size, every):
    found = verdict_of(simulate(lambda n: size * min(n // every, entries)))
    assert found.verdict in ("clean", "bounded")
    assert found.verdict == "bounded" or size * (entries - 1) < 4 * MIB


@given(st.integers(10, 10_000), st.integers(16, 20_000))
def test_slow_saturation_is_no_leak(entries, size):
    found = verdict_of(simulate(lambda n: size * entries * (1 - math.exp(-n / entries))))
    assert found.verdict in ("clean", "bounded")


@given(st.integers(2, 11_000), st.integers(5 * MIB, 500 * MIB))
def test_one_late_step_is_bounded(at, size):
    assert verdict_of(simulate(lambda n: size * (n >= at))).verdict == "bounded"


@few
@given(st.integers(2, 5000), st.integers(0, 2 * MIB), st.integers(0, 999))
def test_sawtooth_and_noise_are_no_leak(period, size, seed):
    found = verdict_of(simulate(lambda n: n % period * size / period + noise(size, seed)(n)))
    assert found.verdict == "clean"


@given(st.floats(0.05, 1), st.floats(0.05, 0.85), st.integers(KIB, MIB))
def test_a_cache_that_stops_before_the_time_limit_is_no_leak(step_s, share, size):
    entries = int(share * 60 / step_s)
    assert verdict_of(simulate(lambda n: size * min(n, entries), step_s=step_s)).verdict.rules_out_leak


@given(st.floats(0.05, 1), st.integers(32, MIB), st.floats(0, 10), st.floats(0, 5))
def test_a_leak_on_slow_steps_is_found(step_s, rate, start_s, every_s):
    start, every = int(start_s / step_s), max(1, int(every_s / step_s))
    found = verdict_of(simulate(lambda n: max(0, n - start) // every * every * rate, step_s=step_s))
    assert found.verdict == "leak", found.reason


def test_clean_states_its_limit_and_its_length():
    found = verdict_of(simulate(flat))
    assert found.verdict == "clean"
    assert found.bytes_per_iteration is None
    assert f"under 1 B an iteration over {found.iterations:,} iterations" in found.reason


def test_a_leak_cut_short_says_that_a_cache_would_look_the_same():
    found = verdict_of(simulate(lambda n: 12_000 * n, step_s=0.5))
    assert_leak(found, 12_000)
    assert found.stopped_by == "time"
    assert "a larger cache would look the same" in found.reason
    assert "at the pace of this run, 1 GiB in 12 hours" in found.reason


@given(st.floats(0.03, 1), st.integers(32, 1000))
def test_an_exact_heap_shows_a_small_leak_in_tens_of_steps(step_s, rate):
    found = verdict_of(simulate(lambda n: rate * n, rss=flat, step_s=step_s))
    assert_leak(found, rate)
    assert found.interval[0] <= rate <= found.interval[1]


def test_growth_too_small_to_judge_says_what_was_seen_and_what_to_raise_the_limit_to():
    def bursts(n):
        return n // 4 * 48

    found = verdict_of(replace(simulate(bursts, rss=flat, step_s=2, most=30), stopped_by=Stop.TIME))
    assert found.verdict == "inconclusive"
    assert "rising steadily at" in found.reason
    timeout_s = int(re.search(r"about --timeout (\d+)", found.reason)[1])
    assert_leak(verdict_of(simulate(bursts, rss=flat, step_s=0.1, most=int(timeout_s / 2))), 12)


def test_the_interval_holds_the_rate_under_a_sawtooth():
    for seed in range(40):
        draw = random.Random(seed)
        rate, period, height = draw.randint(2000, 9000), draw.randint(2, 1100), draw.randint(1, 8 * MIB)
        heap = partial(lambda r, p, h, n: r * n + n % p * h / p, rate, period, height)
        low, high = verdict_of(simulate(heap, most=12_000)).interval
        assert low <= rate <= high


def by_the_second(rss, seconds):
    at = [tenth / 10 for tenth in range(5, 10 * seconds)]
    readings = [60 * MIB + int(rss(x)) // 4096 * 4096 for x in at]
    return fixed_run(at, {"rss": readings}, 1, axis=Axis.SECOND, capabilities=frozenset())


def test_on_the_time_axis_no_rate_is_too_small_to_be_a_leak():
    found = verdict_of(by_the_second(lambda s: 500 * s, 600))
    assert found.verdict == "leak"
    assert found.bytes_per_second == pytest.approx(500, rel=0.05)


@pytest.mark.parametrize(("is_newly_mapped", "verdict"), [(False, "bounded"), (True, "leak")])
def test_from_outside_the_pages_of_a_file_leak_only_if_more_is_mapped(is_newly_mapped, verdict):
    at = list(range(1, 61))
    pages = [MIB * x for x in at]
    mapped = pages if is_newly_mapped else [500 * MIB] * len(at)
    signals = {"rss": [60 * MIB + each for each in pages], "rss_file": pages, "mapped_files": mapped}
    assert (
        verdict_of(fixed_run(at, signals, 1, axis=Axis.SECOND, capabilities=frozenset())).verdict == verdict
    )


@pytest.mark.parametrize(
    ("size", "pages", "rate"),
    [
        (lambda n: MIB * n, lambda n: MIB * (n - 16 * (n > 50)), MIB),
        (lambda n: MIB * n, lambda n: MIB * (n % 25), MIB),
        (lambda n: 100 * MIB * n, lambda n: MIB * n, MIB),
        (lambda n: 4 * MIB * (n // 4), lambda n: MIB * n, MIB),
        (lambda n: 100 * MIB * n, lambda n: 0, None),
        (lambda n: 500 * MIB, lambda n: MIB * (60 - n), None),
    ],
    ids=[
        "reclaimed_once",
        "reclaimed_often",
        "hardly_touched",
        "filled_later",
        "untouched",
        "only_reclaimed",
    ],
)
def test_mapped_files_count_as_far_as_they_are_touched_whatever_the_kernel_takes_back(size, pages, rate):
    at = list(range(1, 61))
    signals = {"heap": [50 * MIB] * len(at), "rss": [60 * MIB + pages(n) for n in at]}
    signals |= {"rss_file": list(map(pages, at)), "mapped_files": list(map(size, at))}
    found = verdict_of(fixed_run(at, signals, steps_per_s=30))
    assert (found.verdict, found.memory) == (("leak", "mappings") if rate else ("clean", None))
    assert found.bytes_per_iteration == (rate and pytest.approx(rate, rel=0.1))


@pytest.mark.parametrize("busy", [(0, 5), (3, 6), (5, 8)])
def test_on_the_time_axis_a_busy_machine_does_not_end_a_leak(busy):
    at = [n / 20 for n in range(10, 161)]
    waited = [0.9 * max(0, min(x, busy[1]) - busy[0]) for x in at]
    rss = [int(16e6 * (x - lost)) for x, lost in zip(at, waited, strict=True)]
    run = partial(fixed_run, at, axis=Axis.SECOND, capabilities=frozenset(), stopped_by=Stop.DURATION)
    assert verdict_of(run({"rss": rss, "waited_ms": [int(1000 * x) for x in waited]})).verdict == "leak"
    assert verdict_of(run({"rss": rss, "waited_ms": [0] * len(at)})).verdict != "leak" or busy[1] < 8


def test_on_the_time_axis_a_run_goes_on_while_a_cache_may_be_filling():
    def cache(s):
        return MIB * min(s, 27)

    assert not is_enough(by_the_second(cache, 26), LIMITS, 17, Requirement())
    assert verdict_of(by_the_second(cache, 60)).verdict == "bounded"


def test_a_few_pages_that_come_and_go_do_not_hold_up_a_verdict():
    at = [1, 711, 755, 802, 852, 905, 961, 1021, 1084, 1151, 1222, 1298, 1379, 1465, 1556, 1653, 1756, 1865]
    at += [1981, 2104, 2150, 2278, 2420, 2571, 2731, 2901, 3000]
    pages = [0, 7, 7, 2, 1, 2, 2, 3, 3, 3, 2, 3, 3, 2, 2, 2, 2, 4, 4, 4, 2, 3, 3, 3, 5, 6, 4]  # recorded
    signals = {"heap": [50 * MIB] * len(at), "rss": [60 * MIB + 4096 * n for n in pages]}
    recording = fixed_run(at, signals, steps_per_s=4000)
    assert verdict_of(recording).verdict == "clean"


@pytest.mark.parametrize(
    ("every", "is_mapped", "verdict"), [(120, False, "clean"), (40, False, "clean"), (40, True, "leak")]
)
def test_a_few_pages_are_jitter_but_not_if_they_keep_being_mapped(every, is_mapped, verdict):
    at = list(range(10, 401, 10))
    rss = [60 * MIB + 4096 * (n // every) for n in at]
    signals = {"heap": [50 * MIB] * len(at), "rss": rss, "mapped": rss if is_mapped else [0] * len(at)}
    assert verdict_of(fixed_run(at, signals, steps_per_s=4000)).verdict == verdict


@pytest.mark.parametrize(("each", "verdict"), [(0, "clean"), (32, "leak")])
def test_a_few_small_blocks_in_a_short_run_are_jitter_but_one_a_step_is_not(each, verdict):
    rises = [0, 528, 112, 64, 160, 112, 112, *[0] * 8, 48, 48, 0, 0, 0, 48, 0, 48, 0]  # recorded
    heap = [50 * MIB + level + each * n for n, level in enumerate(accumulate(rises))]
    at = list(range(1, 25))
    signals = {"heap": heap, "rss": [60 * MIB] * len(at)}
    recording = fixed_run(at, signals, steps_per_s=30)
    assert verdict_of(recording).verdict == verdict


def test_too_few_steps_are_a_timeout():
    assert verdict_of(simulate(lambda n: MIB * n, step_s=10)).verdict == "timeout"


def test_reaching_the_memory_limit_is_never_clean():
    assert verdict_of(replace(simulate(flat, most=500), stopped_by=Stop.MEMORY)).verdict == "inconclusive"


def test_a_threshold_lets_smaller_growth_pass():
    small, large = (simulate(lambda n, r=rate: r * n, threshold=1000) for rate in (700, 1300))
    passed = verdict_of(small, threshold=1000)
    assert passed.verdict.rules_out_leak
    assert passed.limit_bytes_per_iteration == 1000
    assert "grew by 700 B an iteration, which --threshold allows" in passed.reason
    assert_leak(verdict_of(large, threshold=1000), 1300)


def test_memory_that_both_the_heap_and_rss_show_counts_once():
    found = verdict_of(simulate(lambda n: 500 * n, rss=lambda n: 9000 * n, mapped=lambda n: 9000 * n))
    assert_leak(found, 9000)
    assert (found.signal, found.memory) == ("rss", "mappings")


def test_touching_free_heap_is_not_a_leak():
    recording = simulate(flat, rss=lambda n: 4096 * min(n, 5000), step_s=0.1, heap_free=lambda n: 80 * MIB)
    assert verdict_of(recording).verdict.rules_out_leak


@pytest.mark.parametrize("signal", ["descriptors", "threads"])
def test_a_count_leaks_without_a_rate_in_bytes(signal):
    found = verdict_of(simulate(flat, **{signal: lambda n: n // 1000}))
    assert (found.verdict, found.signal, found.bytes_per_iteration) == ("leak", signal, None)
    assert found.count_per_iteration == pytest.approx(0.001, rel=0.1)


def test_a_soak_keeps_a_bounded_recording_with_both_ends():
    recording = simulate(lambda n: noise(8 * MIB, 0)(n), step_s=1e-6, most=50_000_000)
    assert len(recording.at) == MAX_SAMPLES
    assert (recording.at[0], recording.at[-1]) == (1, 50_000_000)


class TestCrossChecks:
    def test_the_arena_is_checked_only_when_it_has_room_to_hide_growth(self):
        small = with_facts(simulate(lambda n: MIB), arena_used=True, heap_at_first_session=50 * MIB)
        large = with_facts(simulate(lambda n: 100 * MIB), arena_used=True, heap_at_first_session=50 * MIB)
        assert called_for(host_evidence(small, LIMITS)) == []
        assert called_for(host_evidence(large, LIMITS)) == [Role.ARENA_OFF]

    def test_arena_off_reveals_hidden_growth(self):
        found = verdict_of(simulate(flat), simulate(lambda n: 12_000 * n, role=Role.ARENA_OFF))
        assert_leak(found, 12_000)
        assert found.memory == "arena"

    def test_a_short_check_does_not_turn_a_cache_into_a_leak(self):
        def cache(n):
            return 12_000 * min(n, 3000)

        found = verdict_of(simulate(cache), simulate(cache, most=2000, role=Role.ARENA_OFF))
        assert found.verdict == "bounded"

    @pytest.mark.parametrize("role", [Role.ARENA_OFF, Role.PATTERN_OFF])
    def test_a_check_never_erases_growth_under_the_users_settings(self, role):
        main = simulate(lambda n: 1000 * n, shapes=lambda n: n)
        assert_leak(verdict_of(main, simulate(flat, role=role)), 1000)

    def test_plans_for_shapes_that_are_running_out_are_not_called_a_leak(self):
        def shapes(n):
            return 250 * (1 - math.exp(-n / 250))

        main = simulate(
            lambda n: 9000 * n, step_s=0.2, shapes=shapes, shapes_returned=lambda n: n - shapes(n)
        )
        found = verdict_of(main, simulate(flat, role=Role.PATTERN_OFF))
        assert found.verdict.rules_out_leak
        assert (found.growths[0].kind, found.growths[0].what) == (
            "capped",
            "ORT's plans for each input shape",
        )

    @pytest.mark.parametrize(
        ("trimmed_mib", "collected_mib", "verdict", "cure"),
        [
            (20, 20, "retained", "malloc_trim"),
            (99, 20, "retained", "garbage"),
            (95, 90, "clean", "No growth"),
        ],
    )
    def test_retained_names_what_gives_it_back(self, trimmed_mib, collected_mib, verdict, cure):
        marks = {"trimmed": {"rss": trimmed_mib * MIB}, "collected": {"rss": collected_mib * MIB}}
        untouched = fixed_run([9], {"rss": [100 * MIB]}, role=Role.UNTOUCHED, marks=marks)
        found = verdict_of(simulate(flat), untouched)
        assert found.verdict == verdict
        assert cure in found.reason


@pytest.mark.parametrize(("rate", "heap_mib"), [(400, 20), (100_000, 2000)])
def test_a_short_run_does_not_take_first_touches_for_a_leak(rate, heap_mib):
    def rss(n):
        return rate * n

    touching = simulate(lambda n: heap_mib * MIB, rss, most=1800, mapped=flat)
    mapping = simulate(lambda n: heap_mib * MIB, rss, most=1800, mapped=rss)
    assert verdict_of(touching).verdict.rules_out_leak
    assert verdict_of(touching).rss_limit_bytes_per_iteration >= rate
    assert_leak(verdict_of(mapping), rate)


def test_a_check_that_ended_while_a_cache_filled_reveals_nothing():
    def filling(n):
        return min(n, 64) * 30 * MIB

    main = simulate(lambda n: filling(n) + 50 * n, most=400)
    assert_leak(verdict_of(main, simulate(filling, most=30, role=Role.ARENA_OFF)), 50)
