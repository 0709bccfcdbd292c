"""Parses a project's page on a package index, in HTML (PEP 503) or JSON (PEP 691).

Import this module only when there is a page to parse, because pypi-simple takes 0.3 s to import.
"""

import json
import warnings

from pypi_simple import DistributionPackage, ProjectPage, UnsupportedRepoVersionError


def parse_page(text: str, url: str, package: str, *, is_json: bool) -> list[DistributionPackage]:
    """Returns the files that the page links to. Raises ValueError if the page is malformed."""
    try:
        if is_json:
            files = json.loads(text)["files"]
            return [DistributionPackage.from_json_data(file, package, url) for file in files]
        # The parser warns about things that a user cannot act on, such as a newer minor version of the API.
        with warnings.catch_warnings(action="ignore"):
            return ProjectPage.from_html(package, text, url).packages
    except (ValueError, LookupError, TypeError, UnsupportedRepoVersionError) as error:
        raise ValueError(str(error).partition("\n")[0]) from error
