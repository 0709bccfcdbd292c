"""Reads pip's index settings, which uv ignores, so that ortdiff installs from where pip would."""

import configparser
import locale
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from ortdiff.errors import InputError
from ortdiff.text_files import decoded

DEFAULT_INDEX = "https://pypi.org/simple"
_TIMEOUT_S, _RETRIES = 15.0, 5  # pip's defaults
_ALIASES = {"default-timeout": "timeout", "pypi-url": "index-url"}
_CERT_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


@dataclass(frozen=True)
class PipConfig:
    index: str | None = DEFAULT_INDEX
    extra_indexes: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    cert: str | None = None  # a file or a folder of the authorities to trust
    client_cert: str | None = None
    trusted_hosts: tuple[str, ...] = ()
    proxy: str | None = None
    keyring_provider: str = "auto"
    timeout_s: float = _TIMEOUT_S
    retries: int = _RETRIES


def read_pip_config() -> PipConfig:
    """Raises InputError for a file that pip could not read either."""
    values = _values()
    no_index = values.get("no-index", "").lower() in ("1", "true", "t", "yes", "y", "on")
    timeout, retries, proxy = (values.get(key, "") for key in ("timeout", "retries", "proxy"))
    cert = values.get("cert") or next(filter(None, map(os.environ.get, _CERT_VARIABLES)), None)
    return PipConfig(
        index=None if no_index else as_url(values.get("index-url") or DEFAULT_INDEX),
        extra_indexes=() if no_index else tuple(map(as_url, values.get("extra-index-url", "").split())),
        find_links=tuple(map(as_url, values.get("find-links", "").split())),
        cert=cert and os.path.expanduser(cert),
        client_cert=os.path.expanduser(values.get("client-cert", "")) or None,
        trusted_hosts=tuple(values.get("trusted-host", "").split()),
        proxy=(proxy if "://" in proxy else f"http://{proxy}") if proxy else None,
        keyring_provider=values.get("keyring-provider", "auto").lower(),
        timeout_s=float(timeout) if re.fullmatch(r"[1-9]\d{0,3}(\.\d+)?", timeout) else _TIMEOUT_S,
        retries=int(retries) if re.fullmatch(r"[0-9]{1,3}", retries) else _RETRIES,
    )


def _values() -> dict[str, str]:
    """By the option's name. As in pip, [install] overrides [global], and a variable overrides both."""
    parser = configparser.RawConfigParser(strict=False)
    for path in config_files():
        try:
            text = decoded(path.read_bytes(), encoding=locale.getpreferredencoding(False))
            parser.read_string("\n".join(text.splitlines()))
        except OSError:
            continue
        except configparser.Error:  # its message quotes the line, which may hold a password
            cure = "it must be plain text with [sections] of 'name = value' lines"
            raise InputError(f"{path}: cannot read pip's settings; {cure}") from None
    pairs = [pair for name in ("global", "install") if name in parser for pair in parser.items(name)]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    named = ((name.lower().replace("_", "-").removeprefix("--"), value) for name, value in pairs if value)
    return {_ALIASES.get(name, name): value for name, value in named}


def config_files() -> Iterator[Path]:
    """Yields the files in the order that pip reads them: a later file overrides an earlier one."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return
    site, user = _folders(sys.platform)
    has_chosen = bool(chosen and os.path.exists(chosen))
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    yield from (folder / name for folder in [*site, *([] if has_chosen else user), Path(sys.prefix)])
    if chosen:
        yield Path(chosen)


def _folders(platform: str) -> tuple[list[Path], list[Path]]:
    """Those of the machine's settings, and those of the user's."""
    places, home = platformdirs.PlatformDirs("pip", False, roaming=True, multipath=True), Path.home()
    site, user = list(map(Path, places.site_config_dir.split(os.pathsep))), places.user_config_path
    if platform == "win32":
        return site, [home / "pip", user]
    if platform == "darwin":
        return site, [home / ".pip", user if user.is_dir() else home / ".config" / "pip"]
    return [*site, Path("/etc")], [home / ".pip", user]


def as_url(location: str) -> str:
    return location if "://" in location else Path(location).expanduser().absolute().as_uri()
