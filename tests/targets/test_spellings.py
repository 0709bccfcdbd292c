"""Times, counts and ranges of releases, as people type them."""

from pathlib import Path

import pytest
from packaging.version import Version

from ortdiff.builds.specs import parse_spec, select
from ortdiff.errors import InputError
from ortdiff.targets.limits import parse_count
from ortdiff.targets.options import Options
from ortdiff.targets.request import make_request
from ortdiff.units import parse_seconds

OFFERED = [Version(each) for each in ("1.19.2", "1.20.0", "1.20.1", "1.22.0", "1.22.1", "1.31.0", "1.32.0")]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1h30m", 5400), ("1H 30min 5s", 5405), ("2 hours", 7200), ("1.5h", 5400), ("1s500ms", 1.5), (90, 90)],
)
def test_a_time(text, seconds):
    assert parse_seconds(text, "here") == seconds


@pytest.mark.parametrize(
    "text", ["1h30", "30m1h", "1m1m", "1:30", "0h0m", "h", "", "-1h", "1h-5m", "1,5h", "1y"]
)
def test_a_time_that_is_not_clear_is_refused(text):
    with pytest.raises(InputError, match="here: expected a time"):
        parse_seconds(text, "here")


@pytest.mark.parametrize("text", ["10k", "10K", " 10 k", "0.01M", "10_000", "10,000", "1e4", 10_000, 1e4])
def test_a_count(text):
    assert parse_count(text, "here") == 10_000


@pytest.mark.parametrize("text", ["0k", "1.5", "1,5k", "10.000", "10kb", "k", "-1", "1e99", "nan", True])
def test_a_count_that_is_not_clear_is_refused(text):
    with pytest.raises(InputError, match="here: "):
        parse_count(text, "here")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.20-1.22", "1.20.0 1.20.1 1.22.0 1.22.1"),
        ("v1.20.1 \u2013 v1.22.0", "1.20.1 1.22.0"),
        ("1.19.x-1.20.x", "1.19.2 1.20.0 1.20.1"),
        ("1.22.1-Latest", "1.22.1 1.31.0 1.32.0"),
        ("1.31+", "1.31.0 1.32.0"),
        ("1.19, 1.31.0+", "1.19.2 1.31.0 1.32.0"),
    ],
)
def test_a_range_of_releases(text, expected):
    found = (version for term in parse_spec(text, "here", Path()) for version in select(term, OFFERED))
    assert " ".join(map(str, found)) == expected


def test_a_range_that_runs_backwards_is_refused():
    with pytest.raises(InputError, match="runs backwards"):
        parse_spec("1.22-1.20", "here", Path())


def test_a_matrix_file_and_the_api_take_the_same_spellings():
    keys = 'versions = ["1.20-1.22", "1.31+"]\nduration = "1h30m"\niterations = "10k"\nrate = "1.5k"\n'
    Path("m.toml").write_text(f'scenarios = "run_loop"\n{keys}')
    options = Options(duration="1h30m", iterations="10k", rate="1.5k")
    in_file = make_request("m.toml", None, None, Options())
    by_api = make_request("run_loop", "1.20-1.22,1.31+", None, options)
    assert (in_file.versions, in_file.limits) == (by_api.versions, by_api.limits)
    assert (by_api.limits.duration_s, by_api.limits.iterations, by_api.limits.rate_per_s) == (
        5400,
        10_000,
        1500,
    )


def test_a_bare_count_in_a_matrix_file_is_shown_in_quotes():
    Path("m.toml").write_text('scenarios = "run_loop"\niterations = 10k\n')
    with pytest.raises(InputError, match='as in iterations = "10k"'):
        make_request("m.toml", None, None, Options())


@pytest.mark.parametrize("name", ["gpu", "GPU:device_id=1"])
def test_gpu_suggests_cuda(name):
    with pytest.raises(InputError, match="did you mean 'cuda'"):
        make_request("run_loop", None, name, Options())
