"""Lists a package's wheels on one index page (PEP 503 and 691), or in one folder."""

import base64
import http.client
import json
import netrc
import ssl
import urllib.error
import urllib.request
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from ortdiff.builds.index.pip_config import PipConfig
from ortdiff.builds.index.wheels import Wheel
from ortdiff.errors import OrtdiffError
from ortdiff.privacy import without_credentials

NETWORK_ERRORS = (OSError, http.client.HTTPException)
_ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.1, */*;q=0.01"

_Link = tuple[str, str | None, bool, int]  # URL, SHA-256, yanked, size


def list_wheels(page: str, package: str, config: PipConfig) -> list[Wheel]:
    """Empty if the page does not exist. Raises OrtdiffError if the index cannot be read."""
    try:
        links = list(_folder_links(page) if page.startswith("file:") else _page_links(page, config))
    except (*NETWORK_ERRORS, ValueError, LookupError, TypeError) as error:
        cause = getattr(error, "reason", error)
        if isinstance(error, urllib.error.HTTPError):
            error.close()
            if error.code == 404:
                return []
            cause = f"HTTP {error.code} {cause}"
        message = f"the package index is unreachable at {page} ({cause})"
        raise OrtdiffError(without_credentials(message)) from None
    wheels = []
    for url, sha256, yanked, size in links:
        filename = unquote(urlsplit(url).path.rpartition("/")[2])
        try:
            name, version, _, _ = parse_wheel_filename(filename)
        except InvalidWheelFilename:
            continue
        if name == package:
            wheels.append(Wheel(filename, str(version), without_credentials(url), sha256, yanked, size))
    return wheels


def local_path(url: str) -> Path:
    return Path(urllib.request.url2pathname(urlsplit(url).path))


def _folder_links(page: str) -> Iterator[_Link]:
    path = local_path(page)
    listing = path if path.is_file() else path / "index.html"
    if listing.is_file():
        yield from _html_links(listing.read_text(errors="replace"), listing.as_uri())
    else:
        yield from ((wheel.as_uri(), None, False, 0) for wheel in sorted(path.glob("*.whl")))


def open_url(url: str, config: PipConfig, also_index: str | None = None, method: str = "GET") -> Any:
    """With the credentials of the URL itself, or else of an index on the same host."""
    parts = urlsplit(without_credentials(url))
    request = urllib.request.Request(parts.geturl(), headers={"Accept": _ACCEPT}, method=method)
    indexes = filter(None, [url, also_index, config.index, *config.extra_indexes])
    same_host = (each for each in indexes if urlsplit(without_credentials(each))[:2] == parts[:2])
    if login := next(filter(None, map(_login, same_host)), None):
        request.add_unredirected_header("Authorization", "Basic " + base64.b64encode(login.encode()).decode())
    context = None
    if parts.scheme == "https":
        context = ssl.create_default_context(cafile=config.cert)
        if {parts.hostname, f"{parts.hostname}:{parts.port}"} & set(config.trusted_hosts):
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return urllib.request.urlopen(request, timeout=config.timeout_s, context=context)


def _page_links(page: str, config: PipConfig) -> Iterator[_Link]:
    with open_url(page, config) as response:
        text, base = response.read().decode(errors="replace"), response.url
        is_json = "json" in response.headers.get_content_type()
    if is_json:
        for file in json.loads(text)["files"]:
            sha256, size = file.get("hashes", {}).get("sha256"), int(file.get("size") or 0)
            yield urljoin(base, file["url"]), sha256, bool(file.get("yanked")), size
    else:
        yield from _html_links(text, base)


def _login(page: str) -> str | None:
    parts = urlsplit(page)
    if parts.username:
        return f"{unquote(parts.username)}:{unquote(parts.password or '')}"
    try:
        entry = netrc.netrc().hosts.get(parts.hostname or "")
    except (OSError, netrc.NetrcParseError):
        return None
    return f"{entry[0]}:{entry[2]}" if entry else None


def _html_links(text: str, base: str) -> list[_Link]:
    links: list[_Link] = []

    class Anchors(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            attributes = dict(attrs)
            if tag == "a" and (href := attributes.get("href")):
                url, fragment = urldefrag(urljoin(base, href))
                sha256 = fragment.removeprefix("sha256=") if fragment.startswith("sha256=") else None
                links.append((url, sha256, "data-yanked" in attributes, 0))

    Anchors().feed(text)
    return links
