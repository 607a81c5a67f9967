"""The kinds of value that a setting can have, where pydantic's own do not fit."""

import re
from datetime import time, timedelta
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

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


def parse_duration(value: object) -> timedelta:
    """Read "90s", "5 min" or "1h30m". A bare number is refused, since OMC's mean milliseconds."""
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
    """Read a number. By itself pydantic takes `true` for 1, and "1e3" for no integer."""
    try:
        return float(str(value))
    except ValueError:
        raise ValueError("must be a number") from None


def _time_of_day(value: object) -> time:
    if isinstance(value, time):
        return value
    found = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?", str(value).strip())
    if not found:
        raise ValueError('must be a local time on the 24-hour clock, such as "03:00"')
    return time(int(found[1]), int(found[2]), int(found[3] or 0))


def _matching(pattern: str, complaint: str) -> AfterValidator:
    """Check text against a pattern. pydantic's own check refuses a path that is not UTF-8."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(complaint)
        return text

    return AfterValidator(check)


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return text


_NUMBER = BeforeValidator(_number)

# A duration may be zero, and a period may not.
Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
Period = Annotated[timedelta, BeforeValidator(_period)]
TimeOfDay = Annotated[time, BeforeValidator(_time_of_day)]
TimeOrNever = Annotated[TimeOfDay | None, BeforeValidator(lambda value: value or None)]
Count = Annotated[int, Field(ge=1), _NUMBER]
Amount = Annotated[float, Field(gt=0), _NUMBER]
Rate = Annotated[float, Field(ge=0), _NUMBER]
Share = Annotated[float, Field(gt=0, le=1), _NUMBER]
BatchSize = Annotated[int, Field(ge=4096), _NUMBER]
Text = Annotated[str, _matching(r"[^\0]*", "must not hold a NUL character")]
Word = Annotated[str, _matching(r"[\w-]+", "may have only letters, digits, - and _")]
WebAddress = Annotated[str, _matching(r"(https?://\S+)?", "must begin with http:// or https://")]
Pattern = Annotated[str, Field(min_length=1), AfterValidator(_pattern)]
