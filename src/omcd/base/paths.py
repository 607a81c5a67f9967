"""Paths as text. Nothing here touches a file."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def ancestors(folder: str) -> Iterator[str]:
    """Yield an absolute folder, then each one above it but the root."""
    while folder.strip("/"):
        yield folder
        folder = folder.rpartition("/")[0]


@lru_cache(maxsize=256)
def _compile(pattern: str) -> re.Pattern[str]:
    pieces = re.split(r"(\*\*/|\*\*|\*|\?)", pattern)
    return re.compile("".join(_WILDCARDS.get(p) or re.escape(p) for p in pieces), re.DOTALL)


def matches_any(path: str, patterns: Iterable[str]) -> bool:
    """Match globs in which `*` stays within a folder and `**` crosses them."""
    return any(_compile(pattern).fullmatch(path) for pattern in patterns)
