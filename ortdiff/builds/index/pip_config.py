"""Reads pip's index settings, which uv ignores, so that ortdiff installs from where pip would."""

import configparser
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs

DEFAULT_INDEX = "https://pypi.org/simple"
_KEYS = (
    "index-url",
    "extra-index-url",
    "find-links",
    "no-index",
    "cert",
    "trusted-host",
    "default-timeout",
    "timeout",
)
_TIMEOUT_S = 15.0


@dataclass(frozen=True)
class PipConfig:
    index: str | None = DEFAULT_INDEX
    extra_indexes: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    cert: str | None = None
    trusted_hosts: tuple[str, ...] = ()
    timeout_s: float = _TIMEOUT_S


def read_pip_config() -> PipConfig:
    values: dict[str, str] = {}
    parser = configparser.RawConfigParser(strict=False)
    for path in _config_files():
        try:
            parser.read(path, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError):
            continue
    for section in ("global", "install"):
        if parser.has_section(section):
            values |= {key.replace("_", "-"): value for key, value in parser.items(section)}
    for key in _KEYS:
        if value := os.environ.get("PIP_" + key.upper().replace("-", "_")):
            values[key] = value
    no_index = values.get("no-index", "").lower() in ("1", "true", "yes", "on")
    timeout = values.get("timeout") or values.get("default-timeout", "")
    return PipConfig(
        timeout_s=float(timeout) if re.fullmatch(r"[1-9]\d{0,3}(\.\d+)?", timeout) else _TIMEOUT_S,
        index=None if no_index else as_url(values.get("index-url") or DEFAULT_INDEX),
        extra_indexes=() if no_index else tuple(map(as_url, values.get("extra-index-url", "").split())),
        find_links=tuple(map(as_url, values.get("find-links", "").split())),
        cert=values.get("cert") or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE"),
        trusted_hosts=tuple(values.get("trusted-host", "").split()),
    )


def _config_files() -> Iterator[Path]:
    """Yields the files in the order that pip reads them: a later file overrides an earlier one."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return
    name = "pip.ini" if os.name == "nt" else "pip.conf"
    for folder in platformdirs.site_config_dir("pip", appauthor=False, multipath=True).split(os.pathsep):
        yield Path(folder, name)
    yield Path("/etc", name)
    if not (chosen and os.path.exists(chosen)):
        yield Path.home() / ".pip" / name
        yield Path.home() / ".config" / "pip" / name
        yield platformdirs.user_config_path("pip", appauthor=False, roaming=True) / name
    yield Path(sys.prefix, name)
    if chosen:
        yield Path(chosen)


def as_url(location: str) -> str:
    return location if "://" in location else Path(location).expanduser().absolute().as_uri()
