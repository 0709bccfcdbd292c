"""Opens a URL of a package index as pip would: with its proxy, certificates, logins, timeout and retries.

Import this module only when there is a URL to open, because requests takes 0.1 s to import.
"""

import contextlib
import dataclasses
import functools
import importlib.util
import json
import os
import shutil
import ssl
import subprocess
import sys
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import requests
from requests.adapters import HTTPAdapter
from requests.utils import get_netrc_auth
from urllib3 import Retry, disable_warnings
from urllib3.exceptions import HTTPError, InsecureRequestWarning

from ortdiff.builds.index.pip_config import PipConfig
from ortdiff.results.redaction import without_credentials

_ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.1, */*;q=0.01"
_RETRIED_STATUSES, _BACKOFF_S = (500, 502, 503, 520, 527), 0.25  # pip's
Login = tuple[str, str]  # the user and the password
_TIMEOUT_S = 120  # the keyring may ask the user to unlock it


class NetworkError(Exception):
    """Its text is the cause in a few words, with no credentials."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(without_credentials(cause))
        self.status = status  # of HTTP, if the server answered


@contextlib.contextmanager
def open_url(
    url: str, config: PipConfig, also_index: str | None = None, method: str = "GET"
) -> Iterator[requests.Response]:
    """Raises NetworkError, also while the body is read. `also_index` is one more to take a login from."""
    index, plain = _index_of(url, config, also_index), without_credentials(url)
    try:
        with _session(plain, config) as session:

            def send(login: Login | None) -> requests.Response:
                auth: Any = login and (login[0].encode(), login[1].encode())  # or it would be Latin-1
                options: dict[str, Any] = {"timeout": config.timeout_s, "verify": session.verify}
                return session.request(method, plain, auth=auth, stream=True, **options)

            response = send(_stored_login(url) if urlsplit(url).password else _stored_login(index))
            if response.status_code == HTTPStatus.UNAUTHORIZED and (login := _from_keyring(index, config)):
                response.close()
                response = send(login)
            with response:
                if not response.ok:
                    raise NetworkError(f"HTTP {response.status_code} {response.reason}", response.status_code)
                yield response
    except (requests.RequestException, HTTPError) as error:
        raise NetworkError(_root_cause(error)) from None


def with_keyring_login(index: str, config: PipConfig) -> str:
    """The URL for uv, with the keyring's login in it if the index asks for one.

    uv can call a keyring by itself, but only one on PATH, and only for a URL that names the user.
    """
    parts = urlsplit(index)
    if parts.scheme == "file" or parts.password or not keyring_command(config.keyring_provider):
        return index
    try:
        with open_url(f"{index.rstrip('/')}/numpy/", _without_keyring(config)):
            return index
    except NetworkError as error:
        login = _from_keyring(index, config) if error.status == HTTPStatus.UNAUTHORIZED else None
    if login is None:
        return index
    secret = ":".join(quote(part, safe="") for part in login)
    return without_credentials(index).replace("://", f"://{secret}@", 1)


def _without_keyring(config: PipConfig) -> PipConfig:
    return dataclasses.replace(config, keyring_provider="disabled")


def _from_keyring(index: str, config: PipConfig) -> Login | None:
    command = keyring_command(config.keyring_provider)
    return keyring_login(command, index) if command else None


def _index_of(url: str, config: PipConfig, also_index: str | None) -> str:
    """The index whose login applies: the one that the URL lies under, or else one on the same host."""
    plain = without_credentials(url)
    indexes = filter(None, [also_index, config.index, *config.extra_indexes, *config.find_links])
    same_host = [each for each in indexes if urlsplit(without_credentials(each))[:2] == urlsplit(plain)[:2]]
    with_login = [each for each in same_host if each != without_credentials(each)]
    above = (each for each in with_login or same_host if plain.startswith(without_credentials(each)))
    return next(above, next(iter(with_login or same_host), url))


def _stored_login(url: str) -> Login | None:
    """From the URL or from .netrc. A user with no password may be a token."""
    parts = urlsplit(url)
    own = (unquote(parts.username or ""), unquote(parts.password or ""))
    return own if parts.password else get_netrc_auth(url) or (own if parts.username else None)


def _session(url: str, config: PipConfig) -> requests.Session:
    parts, session = urlsplit(url), requests.Session()
    session.headers["Accept"] = _ACCEPT
    for setting, path in (("cert", config.cert), ("client-cert", config.client_cert)):
        if path and parts.scheme == "https" and not os.path.exists(path):
            raise NetworkError(f"pip's {setting} does not exist: {path}")
    session.verify = config.cert or True
    session.cert = config.client_cert if parts.scheme == "https" else None
    if {parts.hostname, f"{parts.hostname}:{parts.port}"} & set(config.trusted_hosts):
        session.verify = False
        disable_warnings(InsecureRequestWarning)
    if config.proxy:  # it outranks HTTPS_PROXY and NO_PROXY
        session.proxies, session.trust_env = {"all": config.proxy}, False
    # A machine that is offline should go on with its cache at once, so a connection gets one more try only.
    retries = Retry(
        total=config.retries,
        connect=1,
        read=1,
        other=0,
        status_forcelist=_RETRIED_STATUSES,
        backoff_factor=_BACKOFF_S,
        raise_on_status=False,
    )
    for scheme in ("http://", "https://"):
        session.mount(scheme, _SystemRoots(max_retries=retries))
    return session


class _SystemRoots(HTTPAdapter):
    """Trusts the system's authorities too, such as a company's own, where requests has only certifi's."""

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, options = super().build_connection_pool_key_attributes(request, verify, cert)
        if verify is True and host["scheme"] == "https":
            options["ssl_context"] = ssl.create_default_context()
        return host, options


def _root_cause(error: BaseException) -> str:
    """requests wraps a cause in several errors, each of which repeats the URL."""
    is_proxy = isinstance(error, requests.exceptions.ProxyError)
    while inner := error.__cause__ or error.__context__:
        error = inner
    return f"through the proxy: {error}" if is_proxy else str(error)


def keyring_command(provider: str) -> tuple[str, ...]:
    """Empty if there is no keyring to ask. `provider` is pip's `keyring-provider`."""
    if provider in ("auto", "import") and importlib.util.find_spec("keyring"):
        return sys.executable, "-P", "-m", "keyring"
    program = shutil.which("keyring") if provider in ("auto", "subprocess") else None
    return (program,) if program else ()


@functools.cache
def keyring_login(command: tuple[str, ...], index: str) -> Login | None:
    """Looks under the index's URL and then under its host, for the user that the URL names, if any."""
    user, parts = unquote(urlsplit(index).username or ""), urlsplit(without_credentials(index))
    for service in (parts.geturl().rstrip("/") + "/", parts.netloc):
        # Only keyring 25.2 and later can look for the user too.
        words = ["get", service, user] if user else ["--mode=creds", "--output=json", "get", service]
        try:
            answer = subprocess.check_output(
                [*command, *words],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                text=True,
                timeout=_TIMEOUT_S,
            ).rstrip("\n")
            found = {"username": user, "password": answer} if user else json.loads(answer)
            return found["username"], found["password"]
        except (OSError, subprocess.SubprocessError, ValueError, KeyError):
            continue
    return None
