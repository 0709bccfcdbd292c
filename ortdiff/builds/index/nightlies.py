"""Chooses the build that `nightly` stands for."""

from collections.abc import Callable

from packaging.version import Version

from ortdiff.builds.index.catalog import Releases
from ortdiff.builds.index.wheels import Wheel
from ortdiff.builds.python_choice import supported_pythons
from ortdiff.errors import OrtdiffError

_MOST_TRIED = 10  # if this many are refused, the fault is in the login and not in one build


def newest_nightly(listing: Releases, is_refused: Callable[[Wheel], bool], say: Callable[[str], None]) -> str:
    """The highest development version with a wheel that can be downloaded. `listing` must not be empty.

    The feed also holds release candidates, which are built from a release branch and so lack the latest
    fixes. The wheels that the feed refuses are taken out of `listing`, so that no recipe chooses one.
    """
    versions = sorted(listing, key=Version, reverse=True)
    nightlies = [each for each in versions if Version(each).is_devrelease and Version(each).pre is None]
    if not nightlies:
        say("the nightly index lists no .dev build, so its newest version may not be built from main")
    tried = (nightlies or versions)[:_MOST_TRIED]
    for version in tried:
        fitting = [wheel for wheel in listing[version] if supported_pythons([wheel])]
        refused = [wheel for wheel in fitting if wheel.yanked or is_refused(wheel)]
        if fitting and refused == fitting:
            continue
        listing[version][:] = [wheel for wheel in listing[version] if wheel not in refused]
        if version != tried[0]:
            say(f"the nightly index refuses to hand out {tried[0]}; going on with {version}")
        return version
    raise OrtdiffError(f"the nightly index lists {tried[0]}, but refuses to hand out its newest builds")
