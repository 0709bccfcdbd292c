"""Whether a server is ready."""

import contextlib
from collections.abc import Iterable

import psutil

_TIMEOUT_S = 2


def is_ready(pids: Iterable[int], url: str | None) -> bool:
    """One of its own processes must listen, so that an answer from another program does not count."""
    return any(map(_listens, pids)) and (url is None or _answers(url))


def _listens(pid: int) -> bool:
    with contextlib.suppress(OSError, psutil.Error):
        return any(each.status == psutil.CONN_LISTEN for each in psutil.Process(pid).net_connections("tcp"))
    return False


def _answers(url: str) -> bool:
    import http.client
    import urllib.request

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(url, timeout=_TIMEOUT_S).close()
    except (OSError, ValueError, http.client.HTTPException):
        return False
    return True
