"""Tells the files that exist to hold credentials."""

import re
from pathlib import Path

_NAMES = re.compile(
    r"\.env(\..*|rc)?|.*\.env|[._]netrc|\.(npmrc|pypirc|pgpass|htpasswd|git-credentials|dockercfg|s3cfg|boto)"
    r"|id_(rsa|dsa|ecdsa|ed25519)\w*|kubeconfig|pip\.(conf|ini)|.*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx)"
    r"|.*\.(tfvars|tfstate|keytab|token|secret)"
    # Not code, which has its secrets taken out and is needed; nor tokens.txt, which is a vocabulary.
    r"|(.*[._-])?(secrets?|credentials?|creds|passwords?|passwd|cookies|api[_-]?keys?|service[_-]?account)"
    r"([_-][\w-]*)?(\.\w+)??(\.(json|ya?ml|toml|ini|cfg|conf|txt|csv|xml|properties|pickle))"
    r"|(.*[._-])?(secrets?|credentials|password|token|auth)(\.(json|txt|pickle))?",
    re.IGNORECASE,
)
_FOLDERS = {".ssh", ".aws", ".gnupg", ".kube", ".docker", ".azure", "secrets", ".secrets"}
_PRIVATE_KEY = re.compile(
    rb"\A\s*(-----BEGIN [A-Z\d ]*PRIVATE KEY|PuTTY-User-Key-File)|\A\s*\{[^{]*\"private_key\"\s*:"
)


def holds_credentials(path: Path) -> bool:
    """By its name, its folder, or a private key at its start. Raises OSError."""
    if _NAMES.fullmatch(path.name) or (path.parent.name in _FOLDERS and path.suffix != ".py"):
        return True
    with path.open("rb") as file:
        return bool(_PRIVATE_KEY.search(file.read(4096)))
