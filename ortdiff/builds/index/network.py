"""Opens a URL of a package index with pip's credentials, certificate, trusted hosts and timeout.

This uses urllib and not pypi-simple's own client, which is built on requests. Requests ignores the
system's certificate store, so an index signed by a company's own authority would stop working.
"""

import base64
import http.client
import netrc
import ssl
import urllib.request
from urllib.parse import unquote, urlsplit

from ortdiff.builds.index.pip_config import PipConfig
from ortdiff.privacy import without_credentials

NETWORK_ERRORS = (OSError, http.client.HTTPException)
_ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.1, */*;q=0.01"


def open_url(
    url: str, config: PipConfig, also_index: str | None = None, method: str = "GET"
) -> http.client.HTTPResponse:
    """Sends the credentials of the URL itself, or else those of an index on the same host.

    `also_index` is one more index to take credentials from. They are not sent on after a redirect.
    """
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
    response: http.client.HTTPResponse = urllib.request.urlopen(
        request, timeout=config.timeout_s, context=context
    )
    return response


def _login(url: str) -> str | None:
    """Returns "user:password" from the URL, or else from the entry for its host in ~/.netrc."""
    parts = urlsplit(url)
    if parts.username:
        return f"{unquote(parts.username)}:{unquote(parts.password or '')}"
    try:
        entry = netrc.netrc().hosts.get(parts.hostname or "")
    except (OSError, netrc.NetrcParseError):
        return None
    return f"{entry[0]}:{entry[2]}" if entry else None
