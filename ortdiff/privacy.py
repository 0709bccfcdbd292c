"""Takes secrets and folder names out of text."""

import os
import re

_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|(^|_|API)KEY($|_)", re.IGNORECASE)
_SHORTEST_SECRET = 6  # "1" and "true" are switches
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
# The folders of an absolute path; a folder's name may hold single spaces.
_FOLDERS = re.compile(
    r"""(?:file://|(?<![\w/.:+}-]))(?:[A-Za-z]:)?[/\\](?:[^\s/\\'"<>|]+(?: [^\s/\\'"<>|:]+){0,2}[/\\])+"""
)
_HOME = re.compile(r"""(?:/home|/Users|[A-Za-z]:\\Users)[/\\][^\s/\\'"<>|:]+(?=$|[\s'"<>|:])""")


def without_credentials(text: str) -> str:
    return _URL_LOGIN.sub("", text)


def without_folders(text: str) -> str:
    """Cuts each absolute path down to its last part."""
    return _FOLDERS.sub(".../", _HOME.sub("~", text))


def without_secret_arguments(words: list[str]) -> list[str]:
    """Hides the value in `--api-key VALUE` and in `TOKEN=VALUE`."""
    shown = []
    for before, word in zip(["", *words], words, strict=False):
        name, equals, _ = word.partition("=")
        if before.startswith("-") and "=" not in before and _names_a_secret(before) and word[:1] != "-":
            shown.append("***")
        else:
            shown.append(f"{name}=***" if equals and _names_a_secret(name) else word)
    return shown


def _names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(re.sub("TOKENIZER", "", name.upper()).replace("-", "_")))


def scrubbed(text: str) -> str:
    """Without the logins in URLs, and the values of variables whose names speak of a secret."""
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_SECRET and _SECRET_NAME.search(name):
            text = text.replace(value, "***")
    return without_credentials(text)
