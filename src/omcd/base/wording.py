"""How omcd writes times, counts and other people's text."""

import re
import shlex
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from omcd.base.invisible import invisible_positions

LIST_PRICES = "at list prices, and may be a little low"
_LISTED_ITEMS = 8
_UUID_LENGTH = 36


def iso(moment: datetime) -> str:
    """Write a time as OMC and Claude Code do: in UTC, with milliseconds."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@lru_cache(maxsize=16)  # Every sweep formats the same few thresholds.
def span(duration: timedelta) -> str:
    """Write a duration in its two largest units."""
    minutes, seconds = divmod(max(0, int(duration.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours}h"
    if hours:
        return f"{hours}h {minutes}m"
    return f"{minutes}m {seconds}s" if minutes else f"{seconds}s"


def rough_span(duration: timedelta) -> str:
    """Write a duration as `span` does, but without the seconds once there are minutes."""
    return re.sub(r" \d+s$", "", span(duration))


def span_as_adjective(duration: timedelta) -> str:
    """Write whole minutes in the largest unit that divides them, as in "30-day"."""
    minutes = duration // timedelta(minutes=1)
    units = ((24 * 60, "day"), (60, "hour"), (1, "minute"))
    return next(f"{minutes // size}-{unit}" for size, unit in units if minutes % size == 0)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def listing(items: Sequence[str]) -> str:
    shown = ", ".join(items[:_LISTED_ITEMS])
    hidden = len(items) - _LISTED_ITEMS
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown


def short(session_id: str) -> str:
    """Cut a UUID to its first group. Commands accept any unique prefix."""
    if len(session_id) != _UUID_LENGTH:
        return session_id
    # A UUID of version 7, such as Codex's, begins with the time, whose millisecond takes 13.
    return session_id[:13] if session_id[14] == "7" else session_id[:8]


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def printable(text: str) -> str:
    """Spell out, as escapes, the characters that a terminal would obey or would not show."""
    if not (positions := invisible_positions(text)):
        return text
    characters = list(text)
    for position in positions:
        characters[position] = text[position].encode("unicode_escape").decode()
    return "".join(characters)


def shell(*words: str) -> str:
    """Write a command that is safe both to print and to paste."""
    return " ".join(map(_quote, words))


def _quote(word: str) -> str:
    if not invisible_positions(word):
        return shlex.quote(word)
    escaped = "".join(
        chr(byte) if 0x20 <= byte < 0x7F and chr(byte) not in "'\\" else f"\\{byte:03o}"
        for byte in word.encode("utf-8", "surrogateescape")
    )
    return f"$'{escaped}'"


def undo_command(action_id: str) -> str:
    return f"omcd undo {action_id}"


def why_command(name: str) -> str:
    return shell("omcd", "why", name)


def session_title(session_id: str, name: str | None) -> str:
    return f"{name} ({short(session_id)})" if name else f"session {short(session_id)}"


def clock_time(moment: datetime, now: datetime) -> str:
    """The local time, with the day unless that is today."""
    local = moment.astimezone()
    return f"{local:%H:%M}" if local.date() == now.astimezone().date() else f"{local:%b %d %H:%M}"


def dollars(amount: float, is_estimated: bool = False) -> str:
    return f"{'~' if is_estimated else ''}${amount:,.2f}"


def rounded(number: int) -> str:
    """1,234,567 as 1.2M."""
    units = ((10**9, "B"), (10**6, "M"), (10**3, "k"))
    scaled = (f"{number / size:.1f}{unit}" for size, unit in units if number >= size)
    return next(scaled, str(number))


def price_note(is_estimated: bool) -> str:
    guessed = " ~ marks a guessed price." if is_estimated else ""
    return f"Costs are {LIST_PRICES}.{guessed}"


def one_line(text: str) -> str:
    return " ".join(text.split())
