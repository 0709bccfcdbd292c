"""The workflows as functions. They print nothing, save a result file, and return the result."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from ortdiff.commands.advise import advise as _advise
from ortdiff.commands.bisect import bisect as _bisect
from ortdiff.commands.explain import explain as _explain
from ortdiff.commands.observer import Observer
from ortdiff.commands.run import run as _run
from ortdiff.commands.verify import verify as _verify
from ortdiff.results.result import Result
from ortdiff.targets.options import Options


def run(
    target: str | Path | Sequence[str],
    *,
    versions: str | Path | Sequence[str | Path] | None = None,
    providers: str | Sequence[str] | None = None,
    options: Options | None = None,
) -> Result:
    """Measure a target on each build and provider. A list of words is a command."""
    return _run(target, _spec(versions), providers, options or Options(), Observer())


def bisect(
    target: str | Path | Sequence[str],
    *,
    versions: str | Sequence[str | Path] | None = None,
    provider: str | None = None,
    metric: Literal["leak", "footprint"] = "leak",
    exhaustive: bool = False,
    options: Options | None = None,
) -> Result:
    """Find where a leak or a footprint changed. The edges are the result's `transitions`."""
    return _bisect(target, _spec(versions), provider, metric, exhaustive, options or Options(), Observer())


def verify(
    target: str | Path | Sequence[str],
    *,
    broken: str | Path,
    fixed: str | Path,
    provider: str | None = None,
    find_release: bool = False,
    options: Options | None = None,
) -> Result:
    """Check that `fixed` cures the leak of `broken`. The answer is the result's `conclusion`."""
    return _verify(target, broken, fixed, provider, find_release, options or Options(), Observer())


def advise(
    target: str | Path | Sequence[str],
    *,
    current: str | Path = "current",
    versions: str | Sequence[str | Path] | None = None,
    provider: str | None = None,
    options: Options | None = None,
) -> Result:
    """The answer is the result's `recommended_version`, `avoid_versions` and `remedies`."""
    return _advise(target, current, _spec(versions), provider, options or Options(), Observer())


def explain(
    target: str | Path | Sequence[str],
    *,
    versions: str | Path | Sequence[str | Path],
    provider: str | None = None,
    options: Options | None = None,
) -> Result:
    """Trace the leak of one build, or the difference of two. The answer is the result's `sites`."""
    return _explain(target, _spec(versions) or [], provider, options or Options(), Observer())


def _spec(versions: str | Path | Sequence[str | Path] | None) -> list[str] | None:
    if versions is None:
        return None
    return [str(each) for each in ([versions] if isinstance(versions, str | Path) else versions)]
