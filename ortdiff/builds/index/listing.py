"""Lists a package's wheels on one page of a package index, or in one local folder."""

import urllib.request
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from ortdiff.builds.index.pip_config import PipConfig
from ortdiff.builds.index.wheels import Wheel
from ortdiff.errors import OrtdiffError
from ortdiff.results.redaction import without_credentials


class _Link(NamedTuple):
    url: str
    sha256: str | None = None
    yanked: bool = False
    size_bytes: int = 0


def list_wheels(page: str, package: str, config: PipConfig) -> list[Wheel]:
    """Returns no wheels if the page does not exist. Raises OrtdiffError if the index cannot be read."""
    is_local = page.startswith("file:")
    try:
        links = _local_links(page, package) if is_local else _remote_links(page, package, config)
    except (OSError, ValueError) as error:
        raise _unreachable(page, error) from None
    return list(_wheels_among(links, package))


def _unreachable(page: str, cause: Exception) -> OrtdiffError:
    return OrtdiffError(without_credentials(f"the package index is unreachable at {page} ({cause})"))


def local_path(url: str) -> Path:
    return Path(urllib.request.url2pathname(urlsplit(url).path))


def _local_links(page: str, package: str) -> list[_Link]:
    """`page` is an HTML file, a folder with an index.html, or a folder of wheels."""
    path = local_path(page)
    listing = path if path.is_file() else path / "index.html"
    if listing.is_file():
        return _parse_links(listing.read_text(errors="replace"), listing.as_uri(), package, is_json=False)
    return [_Link(wheel.as_uri()) for wheel in sorted(path.glob("*.whl"))]


def _remote_links(page: str, package: str, config: PipConfig) -> list[_Link]:
    from ortdiff.builds.index.network import NetworkError, open_url  # slow to import

    try:
        with open_url(page, config) as response:
            text = response.content.decode(errors="replace")
    except NetworkError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return []
        raise _unreachable(page, error) from None
    is_json = "json" in response.headers.get("Content-Type", "")
    return _parse_links(text, response.url, package, is_json=is_json)


def _parse_links(text: str, url: str, package: str, *, is_json: bool) -> list[_Link]:
    from ortdiff.builds.index.pages import parse_page  # slow to import

    files = parse_page(text, url, package, is_json=is_json)
    return [_Link(file.url, file.digests.get("sha256"), file.is_yanked, file.size or 0) for file in files]


def _wheels_among(links: list[_Link], package: str) -> Iterator[Wheel]:
    for url, sha256, yanked, size_bytes in links:
        # Like pip, take the filename from the URL: on a find-links page, the link's text can be anything.
        filename = unquote(urlsplit(url).path.rpartition("/")[2])
        try:
            name, version, _, _ = parse_wheel_filename(filename)
        except InvalidWheelFilename:
            continue
        if name == package:
            yield Wheel(filename, str(version), without_credentials(url), sha256, yanked, size_bytes)
