"""Runs uv, with pip's indexes, proxy and certificates, and with its cache beside our environments."""

import glob
import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from ortdiff.agents.excerpts import beginning
from ortdiff.builds.index.pip_config import PipConfig
from ortdiff.builds.requirements import Index
from ortdiff.results.redaction import without_credentials
from ortdiff.storage import cache_dir
from ortdiff.system.processes.supervisor import Finished, Supervisor, describe_exit

CACHE_FOLDER = "ortdiff-uv"  # pruning empties it, so it must be no folder of the user's
TIMEOUT_S = 3600  # GPU wheels are large, and uv gives up on a stalled download by itself
# These variables would redirect the installation, or change its contents without changing its cache key.
_NOT_INHERITED = {
    "PYTHONHOME", "PYTHONPATH", "VIRTUAL_ENV", "UV_CONSTRAINT", "UV_DEFAULT_INDEX", "UV_EXCLUDE",
    "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_INDEX", "UV_INDEX_URL", "UV_LINK_MODE", "UV_OVERRIDE",
    "UV_PYTHON", "UV_SYSTEM_PYTHON",
}  # fmt: skip
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_AUTHORITIES = ("/etc/ssl/certs", "/etc/pki/tls/certs")
_NETWORK_FAULT = re.compile(r"error sending request|Request failed after|HTTP status (server|client) error")
_NO_ROOM = re.compile(r"No space left|quota exceeded|File too large|not enough space")


def cause_of_failure(finished: Finished) -> str:
    if _NO_ROOM.search(finished.output) or describe_exit(finished.status).endswith("SIGXFSZ"):
        return "the cache has no room; run 'ortdiff envs --prune', or set ORTDIFF_CACHE to move it."
    start = re.search(r"^\s*(error:|\u00d7)", finished.output, re.MULTILINE)
    cause = beginning(" ".join(finished.output[start.end() if start else 0 :].split()), 400)
    return f"the package index is unreachable ({cause})" if _NETWORK_FAULT.search(finished.output) else cause


class Uv:
    def __init__(self, supervisor: Supervisor, config: PipConfig) -> None:
        self._supervisor = supervisor
        self._config = config

    def run(self, *arguments: str) -> Finished:
        return self._run(arguments, {})

    def install(self, *arguments: str, indexes: Iterable[Index] = ()) -> Finished:
        return self._with_indexes(["pip", "install"], arguments, list(dict.fromkeys(indexes)))

    def build_wheel(self, source: Path, interpreter: Path, out: Path) -> Finished:
        arguments = ["--no-sources", "--python", str(interpreter), "--out-dir", str(out), str(source)]
        return self._with_indexes(["build", "--wheel"], arguments)

    def _with_indexes(
        self, command: list[str], arguments: Sequence[str], own: Sequence[Index] = ()
    ) -> Finished:
        from ortdiff.builds.index.listing import local_path
        from ortdiff.builds.index.network import with_keyring_login  # slow to import

        def existing(urls: Sequence[str | None]) -> list[str]:
            return [url for url in urls if url and (not url.startswith("file:") or local_path(url).exists())]

        config = self._config
        indexes = [with_keyring_login(url, config) for url in existing([*config.extra_indexes, config.index])]
        named = (f"{each.name}={each.url}" if each.name else each.url for each in own if not each.is_flat)
        # Pass the URLs in variables: they may hold credentials, and any user can read a command line.
        variables = {
            "UV_DEFAULT_INDEX": "".join(indexes[-1:]),
            "UV_INDEX": " ".join([*named, *indexes[:-1]]),
            "UV_FIND_LINKS": ",".join(
                existing([*(each.url for each in own if each.is_flat), *config.find_links])
            ),
            "UV_INSECURE_HOST": " ".join(config.trusted_hosts),
        }
        # pip takes the best version on any index, where uv would stop at the first that has the name.
        options = ["--index-strategy", "unsafe-best-match"] if indexes else ["--no-index"]
        return self._run([*command, *options, *arguments], variables)

    def _run(self, arguments: Sequence[str], variables: dict[str, str]) -> Finished:
        from uv import find_uv_bin

        env = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        env |= {name: value for name, value in variables.items() if value}
        # Keep uv's cache on the same file system as the environments, so that it can hard-link files.
        env["UV_CACHE_DIR"] = str(cache_dir(CACHE_FOLDER))
        env = _with_network_settings(env, self._config)
        command = [find_uv_bin(), "--no-config", "--color", "never", "--no-progress", *arguments]
        finished = self._supervisor.run(command, env, TIMEOUT_S)
        return Finished(finished.status, without_credentials(finished.output))


def _with_network_settings(env: dict[str, str], config: PipConfig) -> dict[str, str]:
    # Left alone, uv trusts only the authorities that it ships with, and not a company's own.
    system = {"UV_SYSTEM_CERTS": "1"} if _has_system_authorities() else {}
    env = system | {"UV_HTTP_RETRIES": str(config.retries)} | env
    if config.cert:
        env.pop("SSL_CERT_FILE", None)
        env["SSL_CERT_DIR" if os.path.isdir(config.cert) else "SSL_CERT_FILE"] = config.cert
    if config.client_cert:
        env["SSL_CLIENT_CERT"] = config.client_cert
    if config.proxy:
        env = {name: value for name, value in env.items() if name.upper() not in _PROXY_VARIABLES}
        env |= {"HTTP_PROXY": config.proxy, "HTTPS_PROXY": config.proxy}
    return env


def _has_system_authorities() -> bool:
    """A bare Linux container has none, and uv would then trust nobody."""
    return sys.platform != "linux" or any(glob.glob(f"{folder}/*") for folder in _AUTHORITIES)
