"""The kinds of value that a setting can have, each with the function that reads it.

People write "5 min", "yes" and "4". A reader turns that into the type, or raises ValueError.
"""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import time, timedelta
from typing import Annotated

from msgspec import Meta

_UNIT_SECONDS = {
    name: seconds
    for names, seconds in (
        ("ms msec millisecond milliseconds", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
        ("w week weeks", 604800),
    )
    for name in names.split()
}
_DURATION_PART = r"(\d{1,15}(?:\.\d+)?)\s*([a-z]+)\s*"
_LONGEST_DURATION = timedelta(days=36500)
_YES, _NO = ("true", "t", "yes", "y", "on", "1"), ("false", "f", "no", "n", "off", "0")


def parse_duration(value: object) -> timedelta:
    """Read "90s", "5 min" or "1h30m". A bare number is refused: upstream's are milliseconds."""
    if isinstance(value, timedelta):
        return value
    text = value.strip().lower() if isinstance(value, str) else ""
    parts = re.findall(_DURATION_PART, text) if re.fullmatch(f"({_DURATION_PART})+", text) else []
    if not parts or any(unit not in _UNIT_SECONDS for _, unit in parts):
        raise ValueError('must be a duration with a unit, such as "90s", "5m" or "1h"')
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts)
    if seconds > _LONGEST_DURATION.total_seconds():
        raise ValueError("must be under 100 years")
    return timedelta(seconds=seconds)


def _period(value: object) -> timedelta:
    if not (duration := parse_duration(value)):
        raise ValueError("must be longer than zero")
    return duration


def _number(value: object) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(str(value))):
            return number
    raise ValueError("must be a number")


def _flag(value: object) -> bool:
    if (word := str(value).lower()) not in (*_YES, *_NO):
        raise ValueError("must be true or false")
    return word in _YES


def _time_of_day(value: object) -> time:
    if isinstance(value, time):
        return value
    found = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?", str(value).strip())
    if not found:
        raise ValueError('must be a local time on the 24-hour clock, such as "03:00"')
    return time(int(found[1]), int(found[2]), int(found[3] or 0))


def _matching(pattern: str, complaint: str) -> Callable[[object], object]:
    def read(value: object) -> object:
        if isinstance(value, str) and not re.fullmatch(pattern, value):
            raise ValueError(complaint)
        return value

    return read


def _pattern(value: object) -> object:
    try:
        re.compile(str(value))
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return value


Duration = Annotated[timedelta, parse_duration]
Period = Annotated[timedelta, _period]
TimeOfDay = Annotated[time, _time_of_day]
TimeOrNever = Annotated[time | None, lambda value: _time_of_day(value) if value else None]
Flag = Annotated[bool, _flag]
Count = Annotated[int, _number, Meta(ge=1)]
Amount = Annotated[float, _number, Meta(gt=0)]
Rate = Annotated[float, _number, Meta(ge=0)]
Share = Annotated[float, _number, Meta(gt=0, le=1)]
BatchSize = Annotated[int, _number, Meta(ge=4096)]
Text = Annotated[str, _matching(r"[^\0]*", "must not hold a NUL character")]
Word = Annotated[str, _matching(r"[\w-]+", "may have only letters, digits, - and _")]
WebAddress = Annotated[str, _matching(r"(https?://\S+)?", "must begin with http:// or https://")]
Pattern = Annotated[str, _pattern, Meta(min_length=1)]
