"""Takes one measurement from any source: its checks, its recordings, and the verdict on them."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from ortdiff.errors import OrtdiffError
from ortdiff.measure.recorder import OnProgress
from ortdiff.measure.runs import record_runs
from ortdiff.measure.source import Halted, Source
from ortdiff.model.finding import Finding
from ortdiff.model.measurement import Checks, Device, Measurement
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.system.platforms import PLATFORM
from ortdiff.verdict.judge import judge
from ortdiff.verdict.stop import Requirement

_EXIT_CHECK_ITERATIONS = 100  # of the long run, unless the user has fixed a length
_EXIT_CHECK_FACTOR = 10  # by which the short run is shorter


def take_measurement(
    source: Source, required: Requirement, on_progress: OnProgress, exit_check: bool = False
) -> tuple[Measurement, Finding]:
    checks = source.check_before()
    checks = replace(checks, rss_includes_device=checks.device is not Device.HOST and PLATFORM.mixes_in_gpu())
    inapplicable = checks.inapplicable_cross_checks
    recordings = () if checks.failure else record_runs(source, required, on_progress, inapplicable)
    found = judge(recordings, source.limits, checks)
    # The later checks start processes, so each is told the verdict so far, and skips a cell that has failed.
    later: list[Callable[[Checks, Finding], Checks]] = [source.check_after, partial(_check_settings, source)]
    later += [partial(_check_exit, source)] if exit_check else []
    for check in later if recordings else ():
        if (updated := check(checks, found)) != checks:
            checks, found = updated, judge(recordings, source.limits, updated)
    return Measurement(recordings=recordings, limits=source.limits, checks=checks), found


def _check_settings(source: Source, checks: Checks, so_far: Finding) -> Checks:
    return (
        replace(checks, ineffective_settings=source.ineffective_settings()) if so_far.was_judged else checks
    )


def _check_exit(source: Source, checks: Checks, so_far: Finding) -> Checks:
    if not so_far.was_judged:
        return checks
    many = max(source.limits.iterations or _EXIT_CHECK_ITERATIONS, 2)
    try:
        losses = tuple(source.lost_at_exit(count) for count in (max(1, many // _EXIT_CHECK_FACTOR), many))
        return replace(checks, exit_losses=losses)
    except OrtdiffError as error:  # on a worker of a cluster, where nothing has looked for the sanitizer yet
        failure = Failure(Verdict.UNAVAILABLE, f"{error}.")
    except Halted as halted:
        failure = halted.failure or Failure(
            Verdict.TIMEOUT, "The exit check met a limit; lower --iterations."
        )
    return replace(checks, exit_check_failure=failure)
