"""The one credential detector, behind both `state.secret` and every redaction.

It matches the shapes of values, not the names of keys: upstream's state is full of harmless
tokens, nonces and hashes.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_NOT_A_PLACEHOLDER = r"(?![$<{%*\[])"
_HAS_DIGIT = r"(?=[A-Za-z_./+=~!@#%^&*-]{0,200}\d)"

# Kind, lower-case hints of which one must occur, pattern. The hints keep clean text cheap.
# Where a pattern has a group, only that group is the credential.
_SHAPES = (
    (
        "private_key",
        ("private key",),
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?s:.*?)(?:-----END [A-Z ]*-----|\Z)",
    ),
    ("anthropic_key", ("sk-ant-",), r"sk-ant-[\w-]{16,}"),
    ("api_key", ("sk-",), _START + r"sk-(?:(?:proj|svcacct|admin|or)-[\w-]{20,}|\w{20,})"),
    (
        "github_token",
        ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
        r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}",
    ),
    ("gitlab_token", ("glpat-",), r"glpat-[\w-]{20,}"),
    ("aws_key", ("akia", "asia"), _START + r"A[KS]IA[A-Z0-9]{16}"),
    ("google_key", ("aiza",), _START + r"AIza[\w-]{30,}"),
    ("slack_token", ("xox",), r"xox[abeprs]-[\w-]{10,}"),
    ("stripe_key", ("k_live_", "k_test_"), _START + r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}"),
    ("npm_token", ("npm_",), _START + r"npm_[A-Za-z0-9]{30,}"),
    ("pypi_token", ("pypi-",), r"pypi-Ag[\w-]{30,}"),
    ("huggingface_token", ("hf_",), _START + r"hf_[A-Za-z0-9]{30,}"),
    ("jwt", ("eyj",), r"(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}"),
    (
        "webhook",
        ("hooks.slack", "/webhooks/"),
        r"(?:hooks\.slack\.com/services|/api/webhooks)/([\w/-]{20,})",
    ),
    (
        "authorization",
        ("bearer", "authorization"),
        (
            rf"(?i:authorization\W{{1,5}}(?:bearer|basic|token) +|bearer +{_HAS_DIGIT})"
            r"([\w.~+/-]{12,}=*)"
        ),
    ),
    ("url_password", ("://",), rf"://[^\s:/@]{{0,100}}:{_NOT_A_PLACEHOLDER}([^\s/@]{{3,200}})@"),
    (
        "password",
        ("passw", "secret", "token", "api_key", "apikey", "api-key", "access_key"),
        (
            r"(?i:passw(?:or)?d|secret(?:_key)?|token|api[_-]?key|access_key)"
            r"\\?[\"']? ?[=:] ?\\?[\"']?"
            rf"{_NOT_A_PLACEHOLDER}(?!{_UUID}){_HAS_DIGIT}([\w./+=~!@#%^&*-]{{8,}}+)(?![(\[])"
        ),
    ),
)
_HINTS = tuple(hint for _, hints, _ in _SHAPES for hint in hints)
_compiled = cache(re.compile)


def may_hold_secret(text: str) -> bool:
    """A quick test with false alarms but no misses."""
    return any(map(text.lower().__contains__, _HINTS))


def _shapes_hinted_at(text: str) -> Iterator[tuple[str, re.Pattern[str]]]:
    if may_hold_secret(text):
        lowered = text.lower()
        for kind, hints, pattern in _SHAPES:
            if any(hint in lowered for hint in hints):
                yield kind, _compiled(pattern)


def secret_kind(text: str) -> str | None:
    return next((kind for kind, shape in _shapes_hinted_at(text) if shape.search(text)), None)


def redact(text: str) -> str:
    """Replace each credential. Call this before cutting a text, or half a key would get by."""
    for kind, shape in _shapes_hinted_at(text):
        pieces, position = [], 0
        for found in shape.finditer(text):
            start, end = found.span(shape.groups)
            pieces += [text[position:start], f"[redacted {kind}]"]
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
