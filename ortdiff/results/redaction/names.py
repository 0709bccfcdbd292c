"""Tells from a name and its value whether the value is a secret.

In machine learning most tokens and keys are harmless, so a name alone is often not enough.
"""

import functools
import re
from enum import IntEnum


class Suspicion(IntEnum):
    NONE = 0
    IF_RANDOM = 1  # such as "key": only a value that looks generated is a secret
    LIKELY = 2  # such as "token": any value but a small number or an identifier
    UNLESS_A_NUMBER = 3  # such as "--token" or "MY_TOKEN"
    CERTAIN = 4  # such as "password"


def _one_of(words: str) -> re.Pattern[str]:
    return re.compile("|".join(words.split()))


_HINT = re.compile(r"key|token|secret|pass|pw|pat|auth|cred|cookie|sig|session|jwt|bearer|sas", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ALWAYS_SECRET = _one_of(
    r"\w*(password|passwd|passphrase|passcode|secret) (db|ssh|pg|store|key)pass pwd creds credentials? jwt"
    r" \w*(api|access|private|secret|license|master|auth)key (api|auth|access)token authorization bearer"
)
_SECRET_IN_CONTEXT = _one_of(r"key \w*token pass pw pat auth cookies? sig signature sas (j|php)?sess(ion)?id")
# What stands before one of those, and settles it.
_MAKES_SECRET = _one_of(
    "api access secret private license licence master auth oauth account subscription signing encryption"
    " session refresh bearer security client admin app functions hf hub github gh gitlab db shared"
)
_MAKES_HARMLESS = _one_of(
    "pad padding bos eos unk sep cls mask eot sot start end stop special blank next last first new prev"
    " current per single image video audio lang input output cache sort hash lookup primary foreign partition"
    " public pub past present forward backward warmup multi model method function"
)
# After one of those, the name is about a secret, and does not hold it.
_DESCRIBES = _one_of(
    r"paths? files? dir folder url uri endpoint host sock names? ids? types? len length dims? size count"
    r" index env var stdin limit ttl mode hash values cache"
)
_SWITCHES = _one_of("no use ask with without require enable disable skip show print is has max min num")

_NOT_A_VALUE = re.compile(
    r"(?i:true|false|none|null|nil|undefined|yes|no|on|off|auto|required|basic|bearer|str|string|[01]?)"
    r"|\*{3}(#[\da-f]{4})+"  # already hidden
    r"|\W+|\$[A-Z_][A-Z\d_]*|\$[a-z_]+|\$?\{\{? ?[\w.:\[\]'\"-]* ?\}?\}?|\$\(.*|%\w+%|%(\(\w+\))?s"
    r"|</?\|?[\w -]+\|?>|\[[A-Z]+\]"  # a placeholder, or a special token of a vocabulary
    r"|\(?(\\[dwS]|\[\^?[\w-]+\]|\.)[+*].*"  # a regular expression
    r"|[~^<>= ]*v?\d+(\.(\d+|x))+([-+ ,][\w.<>=|^ ,]+)?"  # the version of a package such as "cookie"
    r"|[\w./~\\:-]*\.(json|ya?ml|toml|txt|pem|key|env|ini|cfg|onnx|ort|py|js)|(~|\.\.?)?(/[a-z_.-]+)+/?"
)
_IDENTIFIER = re.compile(r"[a-z]{1,12}(_[a-z]{1,12})+(_v\d)?")
_SMALL_NUMBER = re.compile(r"-?\d{1,6}(\.\d+)?")
_READABLE = re.compile(r"([A-Z]?[a-z]{2,14}){1,5}|[A-Z]{1,14}|(?=.{1,8}$)[A-Za-z]*\d{0,5}[A-Za-z]?")
_SHORTEST_RANDOM = 8


def suspicion_of(name: str) -> Suspicion:
    """`name` is that of a variable, a flag, a header or a parameter, in any style of spelling."""
    return _suspicion_of(name) if len(name) < 100 and _HINT.search(name) else Suspicion.NONE


@functools.lru_cache(maxsize=4096)
def _suspicion_of(name: str) -> Suspicion:
    words = [word.lower() for word in _WORD.findall(name)]
    if name in ("PWD", "OLDPWD") or not words or _DESCRIBES.fullmatch(words[-1]):
        return Suspicion.NONE
    *earlier, last = map(_of_word, ["", *words], words)
    if not last and max(earlier, default=last) is Suspicion.CERTAIN and name.isupper():
        last = Suspicion.CERTAIN  # as in API_KEY_STAGING
    if last is Suspicion.LIKELY and (name.isupper() or (name[0] == "-" and words[-1] != "pass")):
        last = Suspicion.UNLESS_A_NUMBER  # but --pass may name an optimiser's pass
    found = last or min(max(earlier, default=last), Suspicion.IF_RANDOM)
    return min(found, Suspicion.IF_RANDOM) if _SWITCHES.fullmatch(words[0]) else found


def _of_word(before: str, word: str) -> Suspicion:
    if _ALWAYS_SECRET.fullmatch(word):
        return Suspicion.CERTAIN
    if not _SECRET_IN_CONTEXT.fullmatch(word) or _MAKES_HARMLESS.fullmatch(before):
        return Suspicion.NONE
    if _MAKES_SECRET.fullmatch(before):
        return Suspicion.CERTAIN
    is_vague = word in ("key", "sig", "signature") or (word == "pat" and not before)
    return Suspicion.IF_RANDOM if is_vague else Suspicion.LIKELY


def is_secret(value: str, suspicion: Suspicion) -> bool:
    if not suspicion or _NOT_A_VALUE.fullmatch(value):
        return False
    if suspicion is Suspicion.IF_RANDOM:
        return looks_random(value)
    if suspicion is Suspicion.LIKELY and _IDENTIFIER.fullmatch(value):
        return False
    return suspicion is Suspicion.CERTAIN or not _SMALL_NUMBER.fullmatch(value)


def looks_random(value: str) -> bool:
    """Unlike `past_key_values.12.key`, `resnet50` or `inputIds`."""
    parts = re.findall(r"[A-Za-z\d]+", value)
    is_one_word = len(value) >= _SHORTEST_RANDOM and not re.search(r"\s", value)
    return is_one_word and not all(len(part) < 40 and _is_readable(part) for part in parts)


def _is_readable(part: str) -> bool:
    return bool(_READABLE.fullmatch(part)) and not re.search("[a-z]{15}", part)
