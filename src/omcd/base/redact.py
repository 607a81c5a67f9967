"""Finds credentials in text, and replaces them.

`redact` and `secret_kind` match only what is surely a credential, because a match raises the
`state.secret` alarm. `redact_eagerly` also replaces what merely may be one.

Both look at text, never at the keys of parsed JSON: OMC's state is full of harmless tokens,
nonces and hashes. Every look-around is bounded, so that matching is linear in time.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_NOT_A_PLACEHOLDER = r"(?![$<{%*\[])"
_KINDS_OF_KEY = (
    "api|access|account|auth|client|encryption|license|master|private|secret|shared|signing"
    "|storage|subscription"
)
# "key" alone is everywhere in code, so only these compounds hint at a secret.
_KEY_HINTS = ("_key", "-key", *(f"{kind}key" for kind in _KINDS_OF_KEY.split("|")))
_SECRET_NAME = (
    # A look at the first two letters spares most places the search through all the names.
    r"(?=[_ACELMPSTacelmpst][ACEHILNOPRTUWacehilnoprtuw])"
    r"(?i:(?:pass(?:w(?:or)?d|phrase)|(?<![a-z])pass|(?<=[_;])pwd|secret|token|credentials?|_auth"
    rf"|(?:{_KINDS_OF_KEY})[_-]?key)(?:[_-]?(?:base|value|string|b64|\d{{1,3}}))?)"
)
_QUOTE = r"\\{0,7}[\"']"
_COLON = rf"(?:{_QUOTE})?\s{{0,8}}:\s{{0,8}}"
# A quote before a space opens no value. It ends a text, as in `grep 'token=' src`.
_TO_CLOSING_QUOTE = (
    r"(?!,? )(?:(?<=')[^'\n]++|(?<=\\\")(?:[^\"\\\n]|\\++[^\"\n])++"
    r"|(?<=[^\\]\")(?:[^\"\\\n]|\\.)++)"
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
    hints: tuple[str, ...]  # The pattern is tried only on text that has one of these words.
    pattern: str  # If it has a group, only that is the credential.
    is_secret: Callable[[re.Match[str]], bool] = bool
    needs: str = ""  # For a slow pattern with common hints: a quick one for the casefolded text.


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
        # The password runs to the last @. A port and a path after the colon are no password.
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
            # An unquoted value ends its line in YAML or an INI file, and has a digit in prose.
            r"|(?<!expected token)"
            rf" {{0,8}}[=:] {{1,8}}{_IS_CODE}(?=\S{{8,200}}+ *+(?:\r?\n|\Z)|{_HAS_DIGIT}\S{{8}})"
            rf"){_VALUE}"
        ),
        needs=r"(?:pass|pwd|secret|token|credential|_auth|key)[\w-]{0,16}+[\\\"' ]{0,16}+[=:]",
    ),
    _Shape(
        "password",
        ("pass", "secret", "token", *_KEY_HINTS),
        (
            rf"(?:(?<![\w-])--?(?:[a-z]{{1,20}}-){{0,3}}"
            r"|\bset (?:[\w./:-]{0,60}[_.][a-z]{0,8})?)"
            rf"{_SECRET_NAME} +(?=[\"']|\S{{6}}){_VALUE}"
        ),
        needs=r"(?:-|set \S{0,70}?)[a-z]{0,12}?_?(?:pass|pwd|secret|token|credential|_auth|key)",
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

# From here on, the patterns are for `redact_eagerly` alone.
# A part of a name, as in OPENAI_KEY, SSHPASS, x-auth or apiKey, but not in "author" or "monkey".
_SUSPECT_NAME = (
    r"(?<!redacted )(?:(?i:passw(?:or)?d|passphrase|secret|token|apikey|mnemonic)"
    r"|(?:PASS|PW|KEY)(?==)|(?<!\w)pwd"
    r"|(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z][a-z]))"
    r"(?i:keys?|pass|pw|pin|pat|otp|auth|creds?|credentials?|salt|dsn|sig|signature|cookie|jwt))"
    r"(?![a-z])(?i:[_-](?!file|path|dir|stdin|name|type)[a-z0-9]{1,20}){0,2}"
)
# The shell expands no variable between single quotes, so there a `$` is part of the value.
_NOT_A_VARIABLE = r"(?!\[redacted|(?<!')\$(?:[({']|[A-Z_][A-Z_\d]*\b|[a-z_]+\b))"
_LITERAL = (
    rf"(?:\$?{_QUOTE}|`)?+{_NOT_A_VARIABLE}(?!(?i:true|false|null|none|yes|[yn01])(?![^\s\"'\\,;]))"
    r"(?![~.]\.?/|/[A-Z]?[a-z]+/|[\w./-]{1,200}\.(?:pem|key|crt|json|txt)\b)"
    rf"({_TO_CLOSING_QUOTE}|(?<![\"'])[^\s\"'`=|&;<>(\[{{-][^\s\"'`]*+)"
)
_PASSWORD = (
    r"(?<![a-z_-])(?<!redacted )(?:pass(?:word|wd|phrase|code|wort)|pwd?(?= is |: )|pw(?= )"
    "|kennwort|contraseña|senha|mot de passe|пароль|密码|パスワード|비밀번호)"
)
_NOT_PROSE = (
    r"(?!(?:an?|and|are|as|at|auth\w*|but|by|change\w*|field|file|for|form|from|hash\w*|i[fnst]"
    r"|into|its|manager|must|not|o[fnr]|prompt|reset|should|th(?:at|e)|to|was|when|with|wrong"
    r"|empty|expired|incorrect|invalid|missing|needed|required|too)[.,]?(?!\S))"
)
_WORD_START = r"(?<![^\s\"'`=:(,\u3000-\u9fff\uff00-\uffef])"
_WORD_END = r"(?=[.,;:?)]{0,3}(?:[\s\"'`\u3000-\u9fff\uff00-\uffef]|\Z))"
_WITH_DIGIT = r"(?=[^\s\d]{0,40}+\d)"
_NAMES = "pass|secret|token|key|pw|pin|pat|otp|auth|cred|salt|dsn|sig|cookie|jwt|mnemonic"
_ENDINGS = "s|d|w(?:or)?d|phrase|entials?|nature|orization"
_NAME_HINT = rf"(?:{_NAMES})(?:{_ENDINGS})?(?:[_-][a-z0-9]{{1,20}}){{0,2}}"
_PASSWORD_HINT = "pass[wpc]|pw|kennwort|contraseña|senha|de passe|пароль|密码|パスワード|비밀번호"
_GETS = rf"(?:{_QUOTE}\]?)?(?: ?=|:) ?(?={_QUOTE})"
_SETS = r"(?:set(?:x|env)?|config)(?: --?\w+)?"
# What stands between "password" and the password in a sentence.
_IS = (
    r"(?:\**(?: (?:is|ist|es|est|lautet|(?:should|must) be|(?:was )?(?:changed|set) to)\b:?|'s"
    r"| ?[:=]| ->?)\** ++|[\uff1a是は는] ?)"
)
# These patterns are slow, so each is tried only if the casefolded text has `_CUE_HINT` and its key.
_SUSPECT_PATTERNS = {
    # NAME=value, "name": "value", an HTTP header, and an option with its value.
    rf"{_NAME_HINT}(?:=|:-|{_GETS}|[\"'], ?[\"'])": [
        rf"{_SUSPECT_NAME}(?:=|{_GETS}){_LITERAL}",
        rf"\$\{{\w{{0,80}}?{_SUSPECT_NAME}:-{_NOT_A_VARIABLE}([^}}\n]++)",
        # A password field that a script fills in.
        rf"(?i:passw(?:or)?d){_QUOTE}, ?(?={_QUOTE}){_LITERAL}",
    ],
    rf"[_-](?:api)?{_NAME_HINT}:? |authorization:|-h [\"']|--header": [
        rf"(?i:authorization): ?(?:[A-Za-z][A-Za-z-]{{2,20}} (?=[\w$\[]))?+{_LITERAL}",
        (
            rf"(?:(?<=[_-]){_SUSPECT_NAME}: |(?:-H|--header) [\"'][\w-]{{0,40}}?{_SUSPECT_NAME}:"
            rf" ?)(?:[A-Z][a-z]+ (?=[\w$\[]))?+{_LITERAL}"
        ),
        rf"(?<![\w-])--?(?:[a-z]{{1,20}}-){{0,3}}{_SUSPECT_NAME} +{_LITERAL}",
    ],
    f"secret|openssl|security|ssh-keygen|htpasswd|{_SETS} \\S{{0,80}}?(?:{_NAMES})": [
        # Commands that store a secret, or that take one by an option of another name.
        rf"\bsecrets? [^\n|;]{{0,200}}?(?:--body[ =]|-b |--value[ =]|-literal=[\w.-]+=){_LITERAL}",
        rf"\b(?:openssl|security|ssh-keygen) [^\n|;]{{0,200}}?(?<= )-(?:k|w|N|pass\w*) {_LITERAL}",
        rf"\bhtpasswd -\w*b\w* \S+ \S+ {_LITERAL}",
        rf"\b{_SETS} [\w.:/-]{{0,80}}?{_SUSPECT_NAME} (?=\S){_NOT_PROSE}{_LITERAL}",
    ],
    f"{_PASSWORD_HINT}|in as ": [
        # A password in a sentence. After "is" or a colon it may be a phrase of several words.
        (
            rf"(?i:{_PASSWORD}(?: (?:for|of)(?: \S+){{1,3}})?{_IS}"
            rf"{_NOT_PROSE}){_NOT_A_VARIABLE}((?:[^\s,]|[ ,](?![ ,]|and ))++)"
        ),
        rf"(?i:{_PASSWORD}(?!{_IS}) (?:to (?=\S+(?:$| and )))?{_NOT_PROSE}){_LITERAL}",
        rf"(?i:\b(?:log|sign) ?in as \S+ (?:with|using|/) (?!password){_NOT_PROSE}){_LITERAL}",
        r"(?<!\S)(?!\w+\])(\S{5,80}) (?:is|as) (?:the |my |our )?(?:\w+ )?(?:password|pw)\b",
    ],
    "y is |n is |t is |cred|n with |o log|o sign": [
        rf"(?i:\b(?:api key|token|secret) is {_NOT_PROSE})(?=\S{{6}}){_LITERAL}",
        # A user and a password as a pair.
        (
            r"(?i:\b(?:cred(?:ential)?s(?: are|:)|(?:log|sign) ?in with))"
            rf" `?[\w.@+-]+(?::| ?/ ?){_LITERAL}"
        ),
        rf"\b[Uu]se (?=\S{{0,80}}[\d/:]){_LITERAL} to (?:log|sign) ?in\b",
    ],
}
# These need no word that speaks of a secret.
_SUSPECT_FORMS = {
    r" -[pawb]|-u(?:ser)? '|@tcp\(": [
        # After a user's name, `-p` gives a password unless it gives a port.
        rf"(?:{_PASSWORD_FLAGS}| -[uU] \S+ -[pP] (?![\d:]+\s)| -b [\"']?[\w.-]+=){_LITERAL}",
        r"\w:(?!\$|\[redacted)(\S{1,200})@tcp\(",
        r"(?<= )(?:-u|--user) '[\w.@-]{1,80}:(?!\d+'|\[redacted)([^'\n]++)",
    ],
    "://": [
        # A URL's user, which may be a token, and its password.
        r"https?://([^\s/:@\[]{8,200})@",
        rf"://[^\s/:@]{{0,100}}:{_NOT_A_VARIABLE}(?!\d{{1,5}}[/?\"'])([^\s\"'`]{{1,200}})@",
    ],
    "echo |printf |<<": [
        # A program's input: from a pipe, a file of secrets, a here-string or a here-document.
        (
            r"\b(?:echo|printf) (?:-\w+ |[\"']%s(?:\\n)?[\"'] )*+"
            rf"(?=[\"']?+{_NOT_A_VARIABLE}(?!(?:yes|[yn])?[\"']? ?\|))"
            r"((?:'[^']{0,999}'|\"[^\"]{0,999}\"|[^|;&\n\"']){1,200}?)"
            r"(?:(?: \\\n *| ?)\|(?!\|)| ?>>? ?\S{0,80}?(?:pass|secret|token|key))"
        ),
        rf"<<< ?{_LITERAL}",
        (
            r"(?m:^)(?=.{0,200}?(?:sudo -S|passw|login|secret))"
            r".{0,400}?<<-? ?[\"']?\w+[\"']?(?: ?\|.*)?\n(?!\[redacted)(.+)"
        ),
    ],
    " / ": [rf"@[\w.-]{{1,80}}`? / {_LITERAL}"],  # An e-mail address and its password.
    r"\d(?<=[a-z]{4}\d)\d": [
        # Words like Winter2026 and Tr0ub4dor&3, wherever they stand.
        rf"{_WORD_START}[A-Z][a-z]{{3,20}}\d{{2,6}}!*{_WORD_END}",
    ],
    "[!#$%^&*@](?<=[a-z0-9].)": [
        (
            rf"{_WORD_START}(?=[A-Za-z0-9]{{1,40}}+[!#$%^&*@]){_WITH_DIGIT}(?=\S{{8}})"
            rf"(?=[^\sA-Z]{{0,40}}[A-Z])[A-Za-z0-9!#$%^&*@]{{2,81}}+{_WORD_END}"
        ),
    ],
}
_CUE_HINT = f"{_NAMES}|{_PASSWORD_HINT}|log ?in|sign ?in|openssl|security"
_CUE = rf"{_SUSPECT_NAME}|(?i:{_PASSWORD}|\b(?:log|sign) ?in\b)"
_BEFORE_A_PROGRAM = r"(?:[;|&(]|=\S*|redacted \w+\][\"']?|\b(?:sudo(?: -\w+)*|run|exec)) *\Z"
_CONTEXT_LENGTH = 120
_MEAN_RUN_OF_A_WORD = 3.3


def _folded(text: str) -> str:
    """The text in small letters. As in `re.IGNORECASE`, that makes an i of both Turkish ones."""
    return text.casefold().replace("\u0131", "i").replace("i\u0307", "i")


def _line_before(found: re.Match[str]) -> str:
    start = found.start()
    return found.string[max(start - _CONTEXT_LENGTH, 0) : start].rpartition("\n")[2]


def _follows_cue(found: re.Match[str]) -> bool:
    """Whether a match comes soon after a word such as "login", and is no program like python3."""
    before = _line_before(found)
    has_cue = _compiled(_CUE_HINT).search(_folded(before)) and _compiled(_CUE).search(before)
    return bool(has_cue) and not _compiled(_BEFORE_A_PROGRAM).search(before)


def _looks_random(found: re.Match[str]) -> bool:
    """Whether a match is a generated key, and neither a name nor a part of a file's path.

    A key switches between digits, capitals and small letters every two characters or so.
    """
    runs = _compiled(r"[A-Z]?[a-z]+|[A-Z]+|\d+").findall(found[0])
    has_short_runs = len("".join(runs)) < _MEAN_RUN_OF_A_WORD * len(runs)
    is_mixed = has_short_runs and sum(not run.isdigit() for run in runs) > 3
    is_hex = _compiled(rf"{_UUID}|[0-9a-fA-F]{{32}}").search(found[0])
    if not (is_hex or (is_mixed and re.search(r"[^\W_]{8}", found[0]))):
        return False
    before = _line_before(found)
    lead = re.split(r"[\s\"'`=]", before)[-1].removeprefix("file:")
    # An address may lack its scheme, or have it in a variable.
    is_url = "://" in lead or (re.search(r"\b(?:curl|wget) [^|;&>]*\Z", before) and lead[:1] != "/")
    return bool(is_url) or not ("/" in lead or found.string.startswith("/", found.end()))


_WEAK_PASSWORD = rf"\d{{4,12}}|{_WITH_DIGIT}[A-Za-z0-9][A-Za-z0-9_!#$%^&*@+]{{5,80}}+"
_BASE64 = r"(?=[A-Za-z0-9+/]{32})(?=(?:[^\sA-Z]{0,9}[A-Z]){5})[A-Za-z0-9+][A-Za-z0-9+/]{31,}+=*"
_LONG_WORD = r"(?<![\w-])[A-Za-z0-9][A-Za-z0-9_-]{15,}+(?!\.[a-z]{1,5}(?![\w.])|=[^=\s])"
_CUED_SHAPES = {
    **{hint: [_Shape("value", (), p) for p in group] for hint, group in _SUSPECT_PATTERNS.items()},
    "": [_Shape("value", (), f"{_WORD_START}(?:{_WEAK_PASSWORD}){_WORD_END}", _follows_cue)],
}
_UNCUED_SHAPES = {
    **{hint: [_Shape("value", (), p) for p in group] for hint, group in _SUSPECT_FORMS.items()},
    "[a-z0-9+][a-z0-9_+/-]{15}": [
        _Shape("value", (), f"{_WORD_START}{_BASE64}{_WORD_END}", _looks_random, "[a-z0-9+/]{32}"),
        _Shape("value", (), _LONG_WORD, _looks_random),
    ],
}
_ALL_HINTS = {"key", *(hint for shape in _SHAPES for hint in shape.hints)}
_HINTS = [hint for hint in _ALL_HINTS if not any(other in hint for other in _ALL_HINTS - {hint})]
_compiled = cache(re.compile)


def may_hold_secret(text: str) -> bool:
    """A quick first test: if it is False, `secret_kind` finds nothing either."""
    return any(map(text.lower().__contains__, _HINTS))


def _shapes_hinted_at(text: str) -> list[_Shape]:
    if not may_hold_secret(text):
        return []
    lowered = text.lower()
    return [shape for shape in _SHAPES if any(map(lowered.__contains__, shape.hints))]


def _matches(shape: _Shape, text: str) -> Iterator[re.Match[str]]:
    if shape.needs and not _compiled(shape.needs).search(_folded(text)):
        return iter(())
    return filter(shape.is_secret, _compiled(shape.pattern).finditer(text))


def secret_kind(text: str) -> str | None:
    shapes = _shapes_hinted_at(text)
    return next((shape.kind for shape in shapes if any(_matches(shape, text))), None)


def redact(text: str) -> str:
    """Replace each credential. Call this before shortening a text: half a key is not matched."""
    return _replace(text, _shapes_hinted_at(text))


@lru_cache(maxsize=16)  # Reflect takes several things from one command or error in a row.
def redact_eagerly(text: str) -> str:
    """Also replace whatever may be a credential, in text that reflect stores or sends.

    A command keeps its program, its paths and the names of its options.
    """
    text = redact(text)
    folded = _folded(text)
    cued = _CUED_SHAPES if _compiled(_CUE_HINT).search(folded) else {}
    for hint, shapes in (*cued.items(), *_UNCUED_SHAPES.items()):
        if _compiled(hint).search(folded) and (cleaned := _replace(text, shapes)) != text:
            text, folded = cleaned, _folded(cleaned)
    return text


def may_give_login(sentence: str) -> bool:
    """Whether a sentence speaks of a credential, or has a word that could be a password.

    A password of ordinary words cannot be told from the words around it, so it is not redacted.
    """
    sign = rf"{_CUE}|(?i:\blogins\b| -p |\b(?=\w*\d)(?=\w*[a-z])[^\W_]{{8}})"
    return bool(_compiled(sign).search(sentence))


def _replace(text: str, shapes: Iterable[_Shape]) -> str:
    for shape in shapes:
        pieces, position = [], 0
        for found in _matches(shape, text):
            start, end = found.span(found.re.groups)
            pieces += [text[position:start], f"[redacted {shape.kind}]"]
            position = end
        text = "".join([*pieces, text[position:]])
    return text


def redact_all(value: Any, redactor: Callable[[str], str] = redact) -> Any:
    """Redact every string in a JSON value."""
    if isinstance(value, str):
        return redactor(value)
    if isinstance(value, dict):
        return {key: redact_all(item, redactor) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_all(item, redactor) for item in value]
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
