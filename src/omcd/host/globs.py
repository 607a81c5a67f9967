"""Glob matching in which `*` stays within a folder and `**` crosses them."""

import re
from collections.abc import Iterable
from functools import lru_cache

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@lru_cache(maxsize=256)
def _compile(pattern: str) -> re.Pattern[str]:
    pieces = re.split(r"(\*\*/|\*\*|\*|\?)", pattern)
    return re.compile("".join(_WILDCARDS.get(p) or re.escape(p) for p in pieces), re.DOTALL)


def matches_any(path: str, patterns: Iterable[str]) -> bool:
    return any(_compile(pattern).fullmatch(path) for pattern in patterns)
