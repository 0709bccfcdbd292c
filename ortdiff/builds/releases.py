"""Looks up in the catalog which releases a term of a SPEC names, and explains a term that names none."""

import math
from collections.abc import Sequence
from functools import partial

from packaging.version import Version

from ortdiff.builds.compatibility import BASE_PACKAGE, FIRST_AS_A_PLUGIN, OLDEST_RELEASE
from ortdiff.builds.index.catalog import FRESH_FOR_S, Catalog, Releases
from ortdiff.builds.index.selection import newest_nightly
from ortdiff.builds.index.wheels import Wheel
from ortdiff.builds.python_choice import supported_pythons
from ortdiff.builds.specs import Exact, Keyword, Minor, Range, nearest, select
from ortdiff.errors import InputError, OrtdiffError


class ReleaseFinder:
    def __init__(
        self, catalog: Catalog, packages: Sequence[str], stands_alone: bool = False, is_ort: bool = True
    ) -> None:
        """With `stands_alone`, a range or a keyword never takes its rows from the base package."""
        self._stands_alone, self._is_ort = stands_alone or not is_ort, is_ort
        self._oldest = OLDEST_RELEASE if is_ort else Version("0.dev0")
        self._catalog = catalog
        self._packages = list(dict.fromkeys(packages))

    def matching(self, term: Exact | Minor | Range | Keyword, place: str) -> list[Version]:
        if isinstance(term, Exact | Minor) and term.version.release[:2] < self._oldest.release[:2]:
            guess = nearest(term.version, self._known(math.inf))
            raise InputError(f"{place}: {term.version} is older than 1.15; did you mean '{guess}'?")
        # An exact version can be looked up in a cached list of any age, because a release never changes.
        # If nothing matches, fetch the list again before giving up.
        for max_age_s in (math.inf if isinstance(term, Exact) else FRESH_FOR_S, 0):
            if found := self._select(term, self._packages, max_age_s):
                break
        # A release that exists only for other providers or bindings is no typo: its row is `unavailable`.
        if not found and self._is_ort and (isinstance(term, Exact | Minor) or not self._stands_alone):
            found = self._select(term, [BASE_PACKAGE], 0)
        if isinstance(term, Range):
            self._check_ends(term, place)
        if found:
            return found
        for package in self._packages:
            self._catalog.check_reachable(package)
        known = self._known(math.inf)
        if not known:
            raise OrtdiffError(f"the package index lists no release of {' or '.join(self._packages)}")
        if isinstance(term, Exact | Minor):
            guess = nearest(term.version, known, self._oldest)
            raise InputError(f"{place}: unknown version '{term.version}'; did you mean '{guess}'?")
        text = term.text if isinstance(term, Range) else term.word
        span = f"{max(min(known), self._oldest)} to {max(known)}"
        raise InputError(f"{place}: no release matches {text!r}; releases run from {span}")

    def listed(self) -> list[Version]:
        """What `all` names, from a cached list of any age."""
        return self._select(Keyword("all"), self._packages, math.inf)

    def is_a_nightly(self, version: Version) -> bool:
        """A development release that the indexes lack, and that the nightly feed still lists."""
        if not (self._is_ort and version.is_devrelease) or version in self._known(math.inf):
            return False
        return any(str(version) in listing for listing in self._listings(self._packages, 0, nightly=True))

    def newest_nightlies(self) -> list[Version]:
        """The newest nightly of each package that this machine can download and install."""
        from ortdiff.builds.index.wheel_files import is_refused  # slow to import

        catalog = self._catalog
        refused = partial(is_refused, config=catalog.config, index=catalog.nightly_index)
        listings = [_installable(listing) for listing in self._listings(self._packages, 0, nightly=True)]
        newest = {Version(newest_nightly(listing, refused, catalog.warn)) for listing in listings if listing}
        if not newest:
            raise OrtdiffError(f"the nightly index lists no build of {' or '.join(self._packages)}")
        return sorted(newest)

    def _listings(self, packages: Sequence[str], max_age_s: float, nightly: bool = False) -> list[Releases]:
        """Leaves out a package whose list cannot be fetched. Raises only if that is true of them all."""
        listings, errors = [], []
        for package in packages:
            try:
                listing = self._catalog.releases(package, nightly=nightly, max_age_s=max_age_s)
                end = FIRST_AS_A_PLUGIN.get(package) if self._is_ort else None
                listings.append({v: wheels for v, wheels in listing.items() if not end or Version(v) < end})
            except OrtdiffError as error:
                errors.append(error)
        if errors and not listings:
            raise errors[0]
        return listings

    def _check_ends(self, term: Range, place: str) -> None:
        """Refuses a range such as `1.2..1.22`, a typo for 1.20 that would otherwise start at 1.15."""
        for end in term.ends:
            if end < self._oldest and end.minor < 10:
                guess = nearest(end, self._known(math.inf))
                raise InputError(
                    f"{place}: {end} in {term.text!r} is older than 1.15; did you mean '{guess}'?"
                )

    def _known(self, max_age_s: float) -> list[Version]:
        listings = self._listings(
            [*self._packages, *([BASE_PACKAGE] if not self._stands_alone else [])], max_age_s
        )
        return [Version(version) for listing in listings for version in listing]

    def _select(
        self, term: Exact | Minor | Range | Keyword, packages: Sequence[str], max_age_s: float
    ) -> list[Version]:
        found: list[Version] = []
        for listing in self._listings(packages, max_age_s):
            if not isinstance(term, Exact):
                listing = {v: wheels for v, wheels in listing.items() if not _is_yanked(wheels)}
            if isinstance(term, Minor | Keyword) and term != Keyword("all"):
                listing = _installable(listing)  # "the newest" means the newest for this platform
            found += select(term, map(Version, listing), self._oldest)
        return found


def _is_yanked(wheels: Sequence[Wheel]) -> bool:
    return bool(wheels) and all(wheel.yanked for wheel in wheels)


def _installable(listing: Releases) -> Releases:
    """Keeps the releases that have a wheel for this machine.

    If there are none, it keeps them all, so that each cell can report why it cannot run.
    """
    return {version: wheels for version, wheels in listing.items() if supported_pythons(wheels)} or listing
