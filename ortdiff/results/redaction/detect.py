"""Finds where the secrets are in a text: by the name before each, by its place, or by its own shape."""

import re
from collections.abc import Iterator, Sequence

from ortdiff.results.redaction.names import Suspicion, is_secret, looks_random, suspicion_of

Span = tuple[int, int]

_NAME = re.compile(r"[\w.-]+")
# What may stand between a name and a value in quotes: in code, JSON, YAML, a shell, or a list of words.
_BEFORE_QUOTE = re.compile(
    r"""(?:\\?["'])?(?:\[\d*\]|\])?
    (?: (?:[ ]?:[ ]?[\w.\[\]|& ]{1,40}?)?[ \t]*(?P<assigns>:=|=>|[=!]==?|[:=])\s{0,80}(?:\(\s{0,80})?
      | (?<=["'])(?P<listed>,)\s{0,80}(?P<default>(?:[^()]{0,200}?,\s*)?default[ ]?=[ ]?)?
      | (?:["']\)|\])?[ ](?P<fallback>or|\|\||\?\?)[ ]
      | (?P<called>\()
      | [ \t]+
    )(?:[rbuf]{1,2}|L)?(?P<quote>\\?(?:\"{3}|'{3}|["'`]))""",
    re.VERBOSE,
)
_BEFORE_WORD = re.compile(
    r"""(?P<tight>=)(?!=)|(?:\\?["'])?[ ]?(?P<loose>[:=])(?![=:])[ \t]*|(?P<tag>>)|[ \t]+(?:is[ ])?"""
)
_NEXT_PARAMETER = r"[;&,][ ]?[\w.-]{1,40}(?:[ ]\w+)?="
_WORD = re.compile(rf"""(?:(?!{_NEXT_PARAMETER}|\\[nr"']|</)[^\s"'`])+""")
_IN_A_QUERY = re.compile(r"""[^\s"'`&#<>\\]+""")
_REST_OF_LINE = re.compile(r"""[^\r\n"'`\\]+""")
_SCHEME = re.compile(r"(?i:bearer|basic|token|digest|negotiate|api-?key|key|bot)[ ]+")
_EXPRESSION = re.compile(
    r"[A-Za-z_][a-z_]*(\.\w+)*[(\[]([\w.]*[)\]].*)?|(self|args|os|config|settings)\.[\w.]+"
)
_AFTER_A_STRING = re.compile(r" ?[+,%] |\)|\+\w+\+|\.format")

_PROVIDER_OPTION = re.compile(r":\s*(\w+)\s*=(.*?)(?=:\s*\w+\s*=|,|$)")
_URL_LOGIN = re.compile(
    r"""(?<=://)(?:[^/\s"'?#]*|[^/\s"':@]+:(?!\d+[/?#]|\{\w*\}|\$)[^\s"'@]{1,200})(?=@[\w\[{$])"""
)
_PASSWORD_OPTIONS = re.compile(
    r"""(?<![\w-])(?:-[a-zA-Z]{0,3}[uU]|--(?:proxy-)?user|--login)(?:[ =]|["'],[ ])?["']?[\w.@+-]{2,80}:
        (?!//|\d{1,5}(?![^\s"'/]))([^\s"']+)
    | \b(?:sshpass|mysql\w*|mongo\w*|(?:docker|podman|az)[ ]login)\b[^\n|;&]{0,200}?
        [ ]-p[ ]?["']?([^\s"'-][^\s"']*)
    | \bredis-cli\b[^\n|;&]{0,200}?[ ]-a[ ]["']?([^\s"']+)
    | \bcurl\b[^\n|;&]{0,200}?[ ]-b[ ]["']?(\w+=[^\s"']+)
    | [aA]uth[ ]?=?[ ]?\([ ]?[^,()\n]{1,80},[ ]?["']([^"'\n]+)""",
    re.VERBOSE,
)
# The forms that issuers give their tokens so that they can be recognised.
_TOKEN = re.compile(
    r"""(?<![A-Za-z\d])(?:
      (?:hf|api_org|gh[pousr]|npm|gsk|r8|[sr]k_(?:live|test)|whsec)_[A-Za-z\d]{20,}
    | (?:github_pat_|dckr_pat_|gl(?:pat|dt|rt|ptt|cbt)-|pypi-Ag|sk-|nvapi-|xox[a-z]-|xapp-|AIza|ya29\.
        |GOCSPX-)[\w-]{20,}
    | (?:AKIA|ASIA)[A-Z\d]{16}\b | dapi[a-f\d]{32} | SG\.[\w-]{22}\.[\w-]{43} | \d{8,10}:AA[\w-]{33}
    | eyJ[\w-]{8,2000}+\.[\w-]{8,}\.[\w-]*
    | (?<=hooks\.slack\.com/services/)[\w/]{20,} | (?<=/api/webhooks/)\d+/[\w-]{20,}
    )""",
    re.VERBOSE | re.ASCII,
)
_BASIC = re.compile(r"\bBasic ([A-Za-z\d+/]{12,}={0,2})")
_KEY_EDGE = re.compile(r"(BEGIN|END) [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?")
_BASE64 = re.compile(r"(?<!\\)(?:[A-Za-z\d+/][A-Za-z\d+/=]{2,}|(?<=[A-Za-z\d+/=]\n)[A-Za-z\d+/=]+)")
_LONGEST_KEY = 16_000


def secrets_in(text: str) -> Iterator[Span]:
    """They come in no order, and may overlap."""
    for name in _NAME.finditer(text):
        if suspicion := suspicion_of(name[0]):
            yield from _quoted_value(text, name, suspicion) or _bare_value(text, name, suspicion)
    for login in _URL_LOGIN.finditer(text):
        user, _, password = login[0].partition(":")
        if is_secret(password, Suspicion.CERTAIN) or is_secret(user, Suspicion.IF_RANDOM):
            yield login.span()
    yield from _password_options(text)
    yield from (token.span() for token in _TOKEN.finditer(text) if looks_random(token[0]))
    yield from (login.span(1) for login in _BASIC.finditer(text) if looks_random(login[1]))
    yield from _private_keys(text)


def secrets_in_command(words: Sequence[str]) -> list[list[Span]]:
    """For each word. Here the end of a value is known, whatever characters it has."""
    found = [list(secrets_in(word)) for word in words]
    of_options, offset = list(_password_options(" ".join(words))), 0
    for before, word, spans in zip(["", *words], words, found, strict=False):
        spans += [(start - offset, len(word)) for start, _ in of_options if 0 <= start - offset < len(word)]
        offset += len(word) + 1
        name, equals, value = word.partition("=")
        is_a_command = before in ("-c", "--load", "--prepare") and " " in word
        if equals and _NAME.fullmatch(name) and not is_a_command:
            own = value if name.startswith("-") or name.isupper() else re.split(_NEXT_PARAMETER, value)[0]
            end = len(name) + 1 + len(own)
            spans += if_secret(word, (len(name) + 1, end), suspicion_of(name))
        for option in _PROVIDER_OPTION.finditer(word) if before == "--providers" else ():
            spans += if_secret(word, option.span(2), suspicion_of(option[1]))
        if _NAME.fullmatch(before) and not re.fullmatch(r"--?[a-zA-Z][a-z\d-]*(=.*)?|--", word):
            spans += if_secret(word, (0, len(word)), _after_a_space(before, suspicion_of(before)))
    return found


def if_secret(text: str, span: Span, suspicion: Suspicion) -> list[Span]:
    start, end = span
    if suspicion and (scheme := _SCHEME.match(text, start, end)):
        start = scheme.end()
    return [(start, end)] if is_secret(text[start:end], suspicion) else []


def _after_a_space(name: str, suspicion: Suspicion) -> Suspicion:
    """A flag is followed by its value, but a word of a sentence by anything."""
    if name.startswith("-") or (name.isupper() and "_" in name and suspicion is Suspicion.CERTAIN):
        return suspicion
    return min(suspicion, Suspicion.IF_RANDOM)


def _quoted_value(text: str, name: re.Match[str], suspicion: Suspicion) -> list[Span]:
    lead = _BEFORE_QUOTE.match(text, name.end())
    if lead is None:
        return []
    quote, start = lead["quote"], lead.end()
    inside = r"[\s\S]" if len(quote) > 2 else r"""'"'"'|'\\''|\\.|[^\n]"""
    closed = re.compile(rf"((?>{inside}){{0,4000}}?)(?!'\"'\"'|'\\''){re.escape(quote)}").match(text, start)
    line = text[max(0, start - 200) : start].rpartition("\n")[2]
    if closed is None or (line.count(quote) % 2 == 0 and _AFTER_A_STRING.match(text, start)):
        return []  # the quote ends a string, as in input("Password: ")
    value, opening = closed[1], text[max(0, name.start() - 2) : name.start()]
    if lead["listed"]:
        # A flag and its value, or the arguments of a call such as setenv. Other lists hold anything.
        is_pair = name[0].startswith("-") or (opening[:1] == "(" and name[0] != name[0].lower())
        if not lead["default"] and (not is_pair or value[:1] == "-" or suspicion_of(value)):
            suspicion = min(suspicion, Suspicion.IF_RANDOM)
    elif lead["called"]:
        is_setter = re.search(r"(^|\.)(set|with)", name[0])
        suspicion = suspicion if is_setter else min(suspicion, Suspicion.IF_RANDOM)
    elif not (lead["assigns"] or lead["fallback"]):
        is_macro = line.lstrip().startswith("#define")
        suspicion = suspicion if is_macro else _after_a_space(name[0], suspicion)
    if suspicion is Suspicion.LIKELY and re.fullmatch(r"[ #]*[A-Za-z]{1,7}", value):
        return []  # as in token = "hello"
    return if_secret(text, closed.span(1), suspicion)


def _bare_value(text: str, name: re.Match[str], suspicion: Suspicion) -> list[Span]:
    lead = _BEFORE_WORD.match(text, name.end())
    if lead is None:
        return []
    before, start = text[max(0, name.start() - 5) : name.start()], lead.end()
    if lead["tight"] and before.endswith(("?", "&", "&amp;")):
        query = _IN_A_QUERY.match(text, start)
        is_login = name[0].lower() in ("sig", "key") or name[0].lower().endswith("signature")
        if is_login or suspicion is Suspicion.LIKELY:
            suspicion = Suspicion.UNLESS_A_NUMBER
        return if_secret(text, query.span(), suspicion) if query else []
    if lead["loose"] and name[0].lower().endswith("cookie") and (line := _REST_OF_LINE.match(text, start)):
        return [line.span()] if "=" in line[0] else []
    scheme = _SCHEME.match(text, start) if lead["tight"] or lead["loose"] else None
    word = _WORD.match(text, scheme.end() if scheme else start)
    if word is None or _EXPRESSION.fullmatch(word[0]) or (lead["tag"] and not before.endswith("<")):
        return []
    value = word[0].rstrip(",;.:)]}")
    if lead["loose"]:
        is_sentence = value.isalpha() and re.match(r" [a-z]", text[word.end() : word.end() + 2])
        if not scheme and (is_sentence or (suspicion is Suspicion.LIKELY and name[0].isalpha())):
            suspicion = min(suspicion, Suspicion.IF_RANDOM)
    elif not (lead["tight"] or lead["tag"]):
        if re.fullmatch(r"--?[a-zA-Z][a-z\d-]*(=.*)?", value):
            return []
        suspicion = _after_a_space(name[0], suspicion if name[0][0] == "-" else Suspicion.IF_RANDOM)
    return if_secret(text, (word.start(), word.start() + len(value)), suspicion)


def _password_options(text: str) -> Iterator[Span]:
    """Of programs and calls that take a password under no name of its own."""
    for found in _PASSWORD_OPTIONS.finditer(text):
        yield from if_secret(text, found.span(found.lastindex or 0), Suspicion.CERTAIN)


def _private_keys(text: str) -> Iterator[Span]:
    """Each line of a PEM block by itself, since code may quote each. Output may hold only one of its ends."""
    edges = list(_KEY_EDGE.finditer(text))
    for before, after in zip([None, *edges], [*edges, None], strict=True):
        start, end = before.end() if before else 0, after.start() if after else len(text)
        opens, closes = bool(before and before[1] == "BEGIN"), bool(after and after[1] == "END")
        if opens or closes:
            start, end = (start, min(end, start + _LONGEST_KEY)) if opens else (start, end)
            runs = list(_BASE64.finditer(text, max(start, end - _LONGEST_KEY), end))
            if opens and closes and any(len(run[0]) >= 40 for run in runs):
                yield from (run.span() for run in runs)
            else:
                yield from (run.span() for run in runs if len(run[0]) >= 16 and looks_random(run[0]))
