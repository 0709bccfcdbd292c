"""Asks the user's keyring for the login of a package index, as pip does once the index has answered 401."""

import functools
import importlib.util
import json
import shutil
import subprocess
import sys
from urllib.parse import unquote, urlsplit

from ortdiff.privacy import without_credentials

Login = tuple[str, str]  # the user and the password
_TIMEOUT_S = 120  # the keyring may ask the user to unlock it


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
