"""Each thread of ORT's pool allocates a little at its first job, whenever the scheduler gives it one."""

import pytest

from ortdiff.model.facts import Container
from ortdiff.units import MIB
from synthetic import fixed_run, verdict_of, with_facts

AT = [1, *range(12, 301, 12)]
# The iterations at which the threads got their first job. The first two follow runs on a busy machine.
TWO_THREADS = [200, 200]
MANY_THREADS = [150] * 7 + [160] * 3 + [170] * 20 + [180]
EVENLY_SPACED = list(range(80, 297, 7))


def short_run(first_jobs, threads, leak=lambda n: 0):
    """As on 1.15.0. Python allocates its integers from 257 on, the agent's counters among them."""
    heap = [464 * sum(job <= n for job in first_jobs) + 288 * (n > 256) + leak(n) for n in AT]
    flat = {"rss": [60 * MIB] * len(AT), "threads": [threads] * len(AT)}
    return fixed_run(AT, {"heap": [50 * MIB + each for each in heap], **flat})


@pytest.mark.parametrize("first_jobs", [TWO_THREADS, MANY_THREADS])
def test_late_first_jobs_are_no_growth_but_raise_the_limit(first_jobs):
    found = verdict_of(short_run(first_jobs, len(first_jobs) + 1))
    assert found.verdict == "clean"
    assert found.limit_bytes_per_iteration >= 464 * sum(job > 156 for job in first_jobs) / 150


@pytest.mark.parametrize("first_jobs", [TWO_THREADS, MANY_THREADS])
def test_more_than_the_threads_explain_stays_in_doubt(first_jobs):
    assert verdict_of(short_run(first_jobs, len(first_jobs) // 2)).verdict == "inconclusive"


def test_first_jobs_that_line_up_are_no_leak():
    assert verdict_of(short_run(EVENLY_SPACED, 1)).verdict == "leak"
    assert verdict_of(short_run(EVENLY_SPACED, 32)).verdict == "inconclusive"


def test_idle_threads_do_not_hide_an_even_leak():
    found = verdict_of(short_run([], 64, lambda n: 32 * n))
    assert (found.verdict, found.bytes_per_iteration) == ("leak", pytest.approx(32, rel=0.1))


def test_idle_threads_do_not_excuse_a_leak_that_has_just_begun():
    assert verdict_of(short_run([], 64, lambda n: 200 * max(0, n - 260))).verdict == "inconclusive"


def test_threads_do_not_excuse_a_container_that_grows():
    kept = Container(name="kept", entries=2, added=2, window=(150, 300), cap=None, bytes_per_entry=464)
    assert verdict_of(with_facts(short_run(TWO_THREADS, 3), containers=(kept,))).verdict == "inconclusive"
