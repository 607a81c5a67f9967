"""Lenient readers for values in other programs' JSON. An unusable value gives None or nothing."""

import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, TypeGuard

# A number from here on is taken for epoch milliseconds. No real time is misread: as seconds this
# is the year 5138, and as milliseconds 1973.
_MILLISECONDS_FROM = 1e11
_FIRST_YEAR, _LAST_YEAR = 1971, 8999
_SAFE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,255}")


def as_text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def as_id(value: object) -> str | None:
    """Read an id, which some writers give as a number."""
    return str(value) if type(value) is int else as_text(value)


def as_int(value: object) -> int | None:
    if type(value) is int:
        return value
    if isinstance(value, str | float):
        try:
            number = float(value)
        except ValueError:
            return None
        return int(number) if number.is_integer() else None
    return None


def as_record(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_time(value: object) -> datetime | None:
    """Read ISO 8601 (local if it has no zone), epoch seconds or epoch milliseconds."""
    try:
        if isinstance(value, str) and "-" in value:
            moment = datetime.fromisoformat(value.strip().upper())
            moment = moment if moment.tzinfo is UTC else moment.astimezone(UTC)
        elif isinstance(value, str | int | float):
            number = float(value)
            seconds = number / 1000 if number >= _MILLISECONDS_FROM else number
            moment = datetime.fromtimestamp(seconds, UTC)
        else:
            return None
    except (ValueError, OverflowError, OSError):
        return None
    return moment if _FIRST_YEAR <= moment.year <= _LAST_YEAR else None


def as_folder(value: object) -> str | None:
    """Read a `cwd`, if it can be used as a path."""
    if not isinstance(value, str) or not value.startswith("/") or "\0" in value:
        return None
    try:
        os.fsencode(value)
    except UnicodeEncodeError:
        return None
    return os.path.normpath(value)


def is_safe_name(value: object) -> TypeGuard[str]:
    """Whether a value can be a session id or a team name, and so is safe as part of a path."""
    return isinstance(value, str) and _SAFE_NAME.fullmatch(value) is not None
