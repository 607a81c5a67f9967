"""The one credential detector, behind both `state.secret` and every redaction.

It looks at text, never at the keys of parsed JSON: upstream's state is full of harmless tokens,
nonces and hashes. Every look-around is bounded, so that matching is linear in time.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_NOT_A_PLACEHOLDER = r"(?![$<{%*\[])"
_KINDS_OF_KEY = (
    "api|access|account|auth|client|encryption|license|master|private|secret|shared|signing"
    "|storage|subscription"
)
# The word by itself is everywhere in code, and names no secret.
_KEY_HINTS = ("_key", "-key", *(f"{kind}key" for kind in _KINDS_OF_KEY.split("|")))
_SECRET_NAME = (
    r"(?i:(?:pass(?:w(?:or)?d|phrase)|(?<![a-z])pass|(?<=[_;])pwd|secret|token|credentials?|_auth"
    rf"|(?:{_KINDS_OF_KEY})[_-]?key)(?:[_-]?(?:base|value|string|b64|\d{{1,3}}))?)"
)
_QUOTE = r"\\{0,7}[\"']"
_COLON = rf"(?:{_QUOTE})?\s{{0,8}}:\s{{0,8}}"
_TO_CLOSING_QUOTE = (
    r"(?<=')[^'\n]++|(?<=\\\")(?:[^\"\\\n]|\\++[^\"\n])++|(?<=[^\\]\")(?:[^\"\\\n]|\\.)++"
)
_VALUE = (
    rf"(?:{_QUOTE})?+{_NOT_A_PLACEHOLDER}(?!{_UUID}|(?i:true|false|null|none)\b)"
    rf"({_TO_CLOSING_QUOTE}|(?<![\"'])[^\s\"'`=-][^\s\"'`]*+)"
)
_IS_CODE = r"(?![\w.]{1,80}[(\[])"
# Programs whose short flag takes a password.
_PASSWORD_FLAGS = (
    r"(?:mysql|mariadb)\w{0,8} [^\n|;]{0,200}?(?<= )-p"
    r"|(?:sshpass|login|mongo\w{0,8}) [^\n|;]{0,200}?(?<= )-p ?"
    r"|redis-cli [^\n|;]{0,200}?(?<= )-a |(?:sqlcmd|zip) [^\n|;]{0,200}?(?<= )-P ?"
    r"|ldap\w{1,8} [^\n|;]{0,200}?(?<= )-w "
)
_HAS_DIGIT = r"(?=[A-Za-z_./+=~!@#%^&*-]{0,200}\d)"

# How JSON gives a name and a value as two fields of one object, as for cookies and variables.
_NAMED_SECRET = (
    rf"(?i:name|key){_COLON}{_QUOTE}[\w./:-]{{0,80}}?"
    rf"(?:{_SECRET_NAME}|(?i:auth(?:orization)?|cookie|csrf|jwt|sess(?:ion)?(?:id)?"
    rf"|(?<![a-z])sid)){_QUOTE}"
)
# Any cookie may be a login, whatever it is called.
_COOKIE_FIELD = rf"(?i:http_?only|host_?only|same_?site|expirationDate|domain){_COLON}"
_LONGEST_OBJECT = 600


def _is_value_of_secret(found: re.Match[str]) -> bool:
    """Whether the other fields of the object around a value name a secret, or make a cookie."""
    text, (start, end) = found.string, found.span()
    sides = text[max(start - _LONGEST_OBJECT, 0) : start], text[end : end + _LONGEST_OBJECT]
    before, after = (re.sub(r"\{[^{}]*\}", "", side) for side in sides)
    fields = before.rpartition("{")[2] + after.partition("}")[0]
    is_cookie = "name" in fields.lower() and _compiled(_COOKIE_FIELD).search(fields)
    return bool(is_cookie or _compiled(_NAMED_SECRET).search(fields))


class _Shape(NamedTuple):
    kind: str
    hints: tuple[str, ...]  # In lower case. One must occur, which keeps clean text cheap.
    pattern: str  # If it has a group, only that is the credential.
    is_secret: Callable[[re.Match[str]], bool] = bool


_SHAPES = (
    _Shape(
        "private_key",
        ("private key",),
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?s:.*?)(?:-----END [A-Z ]*-----|\Z)",
    ),
    _Shape("anthropic_key", ("sk-ant-",), r"sk-ant-[\w-]{16,}"),
    _Shape("api_key", ("sk-",), _START + r"sk-(?:(?:proj|svcacct|admin|or)-[\w-]{20,}|\w{20,})"),
    _Shape(
        "github_token",
        ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
        r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}",
    ),
    _Shape("gitlab_token", ("glpat-",), r"glpat-[\w-]{20,}"),
    _Shape("aws_key", ("akia", "asia"), _START + r"A[KS]IA[A-Z0-9]{16}"),
    _Shape("google_key", ("aiza",), _START + r"AIza[\w-]{30,}"),
    _Shape("slack_token", ("xox",), r"xox[abeprs]-[\w-]{10,}"),
    _Shape("stripe_key", ("k_live_", "k_test_"), _START + r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}"),
    _Shape("npm_token", ("npm_",), _START + r"npm_[A-Za-z0-9]{30,}"),
    _Shape("pypi_token", ("pypi-",), r"pypi-Ag[\w-]{30,}"),
    _Shape("huggingface_token", ("hf_",), _START + r"hf_[A-Za-z0-9]{30,}"),
    _Shape("jwt", ("eyj",), r"(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}"),
    _Shape(
        "webhook",
        ("hooks.slack", "/webhooks/"),
        r"(?:hooks\.slack\.com/services|/api/webhooks)/([\w/-]{20,})",
    ),
    _Shape(
        "authorization",
        ("bearer", "authorization"),
        (
            rf"(?i:authorization\W{{1,5}}(?:bearer|basic|token) +|bearer +{_HAS_DIGIT})"
            r"([\w.~+/-]{12,}=*)"
        ),
    ),
    _Shape(
        "url_password",
        ("://",),
        # To the last @, unless what follows the colon is a port and a path.
        rf"://[^\s:/@]{{0,100}}:{_NOT_A_PLACEHOLDER}(?!\d{{1,5}}[/?\"'])([^\s\"'`]{{3,200}})@",
    ),
    _Shape(
        "password",
        ("curl ", "--user", "--proxy-user"),
        rf"(?<= )(?:-[uU]|--(?:proxy-)?user)[ =]?[\"']?[^\s:/\"']{{0,100}}:(?!//|\d+\b){_VALUE}",
    ),
    _Shape(
        "password",
        ("mysql", "mariadb", "sshpass", "login ", "mongo", "redis-cli", "sqlcmd", "zip ", "ldap"),
        rf"(?:{_PASSWORD_FLAGS}){_VALUE}",
    ),
    _Shape("password", ("sig=",), r"[?&;]sig=([\w%+/=-]{16,})"),
    _Shape(
        "password", ("identified by", "password '"), r"(?i:identified by|password) '([^'\n]++)'"
    ),
    _Shape(
        "password",
        ("pass", "pwd", "secret", "token", "credential", "_auth", *_KEY_HINTS),
        (
            rf"{_SECRET_NAME}(?:"
            # NAME=value, in a shell, a URL or a connection string.
            rf"={_IS_CODE}"
            # With a quoted value, in JSON or in code.
            rf"|(?:{_QUOTE})? {{0,8}}(?::=|=>|[=:]) {{0,8}}(?={_QUOTE})"
            # In YAML or an INI file it ends the line, and in prose it has a digit.
            rf"| {{0,8}}[=:] {{1,8}}{_IS_CODE}(?=\S{{8,200}}+ *+(?:\r?\n|\Z)|{_HAS_DIGIT}\S{{8}})"
            rf"){_VALUE}"
        ),
    ),
    _Shape(
        "password",
        ("pass", "secret", "token", *_KEY_HINTS),
        (
            rf"(?:(?<![\w-])--?(?:[a-z]{{1,20}}-){{0,3}}"
            r"|\bset (?:[\w./:-]{0,60}[_.][a-z]{0,8})?)"
            rf"{_SECRET_NAME} +(?=[\"']|\S{{6}}){_VALUE}"
        ),
    ),
    _Shape(
        "password",
        ('value"', "value'", "value\\", "value:"),
        rf"(?i:value){_COLON}{_QUOTE}(?![$<*\[]|\{{\{{)({_TO_CLOSING_QUOTE})",
        _is_value_of_secret,
    ),
    _Shape(
        "cookie",
        ("cookie",),
        (
            rf"(?i:cookie){_COLON}(?:{_QUOTE})?+"
            rf"([\w.-]{{1,80}}={_NOT_A_PLACEHOLDER}[^\n\"'\\]{{8,}}+)"
        ),
    ),
)
_ALL_HINTS = {"key", *(hint for shape in _SHAPES for hint in shape.hints)}
_HINTS = [hint for hint in _ALL_HINTS if not any(other in hint for other in _ALL_HINTS - {hint})]
_compiled = cache(re.compile)


def may_hold_secret(text: str) -> bool:
    """A quick test with false alarms but no misses."""
    return any(map(text.lower().__contains__, _HINTS))


def _shapes_hinted_at(text: str) -> list[_Shape]:
    if not may_hold_secret(text):
        return []
    lowered = text.lower()
    return [shape for shape in _SHAPES if any(hint in lowered for hint in shape.hints)]


def _matches(shape: _Shape, text: str) -> Iterator[re.Match[str]]:
    return filter(shape.is_secret, _compiled(shape.pattern).finditer(text))


def secret_kind(text: str) -> str | None:
    shapes = _shapes_hinted_at(text)
    return next((shape.kind for shape in shapes if any(_matches(shape, text))), None)


def redact(text: str) -> str:
    """Replace each credential. Call this before cutting a text, or half a key would get by."""
    for shape in _shapes_hinted_at(text):
        pieces, position = [], 0
        for found in _matches(shape, text):
            start, end = found.span(found.re.groups)
            pieces += [text[position:start], f"[redacted {shape.kind}]"]
            position = end
        text = "".join([*pieces, text[position:]])
    return text


def redact_all(value: Any) -> Any:
    """Redact every string in a JSON value."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, dict):
        return {key: redact_all(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_all(item) for item in value]
    return value


def find_secrets(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield the key and kind of each credential in a JSON value."""
    if isinstance(value, str):
        if kind := secret_kind(value):
            yield redact(key), kind
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from find_secrets(item, f"{key}.{name}" if key else name)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from find_secrets(item, f"{key}[{index}]")
