"""Edits a JSON text and keeps every other byte of it, for the user's Claude Code settings.

The text must be valid JSON. A route is the keys and indexes that lead from the top to a value.
"""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

_SEPARATORS = " \t\r\n,:"
_decode = json.JSONDecoder().raw_decode

Route = Sequence[str | int]


class _Member(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


def _next_token(text: str, position: int) -> int:
    """Where the next key, value or closing bracket begins."""
    while text[position] in _SEPARATORS:
        position += 1
    return position


def _members(text: str, opening: int) -> list[_Member]:
    members: list[_Member] = []
    start = _next_token(text, opening + 1)
    while text[start] not in "]}":
        key: str | int = len(members)
        value_start = start
        if text[opening] == "{":
            key, key_end = _decode(text, start)
            value_start = _next_token(text, key_end)
        end = _decode(text, value_start)[1]
        members.append(_Member(key, start, value_start, end))
        start = _next_token(text, end)
    return members


def _opening(text: str, route: Route) -> int:
    position = _next_token(text, 0)
    for key in route:
        # If an object has a key twice, the last one counts, as in JavaScript.
        position = {member.key: member for member in _members(text, position)}[key].value_start
    return position


def append(text: str, route: Route, key: str | None, value: object) -> str:
    """Add to the object or the list at `route`, laid out like its neighbours."""
    opening = _opening(text, route)
    members = _members(text, opening)
    indented = re.search(r"\n([ \t]+)", text)
    unit, newline = indented[1] if indented else "  ", "\r\n" if "\r\n" in text else "\n"
    lead = text[opening + 1 : members[0].start] if members else ""
    margin = lead.rpartition("\n")[2] if "\n" in lead else unit * len(route)
    rendered = json.dumps(value, indent=unit).replace("\n", newline + margin)
    added = rendered if key is None else f"{json.dumps(key)}: {rendered}"
    at = members[-1].end if members else opening + 1
    return text[:at] + (f",{lead}{added}" if members else added) + text[at:]


def remove(text: str, route: Route) -> str:
    """Remove the value at `route`. This undoes `append` exactly."""
    members = _members(text, _opening(text, route[:-1]))
    place = max(n for n, member in enumerate(members) if member.key == route[-1])
    start, end = members[place].start, members[place].end
    if place:
        start = members[place - 1].end
    elif len(members) > 1:
        end = members[1].start
    return text[:start] + text[end:]


def has_been_emptied(text: str, route: Route) -> bool:
    """Whether the object or list at `route` holds white space and nothing else.

    `remove` leaves that in a container that omcd added. One that the user wrote as `{}` or `[]`
    is restored without white space, so the caller can tell which to delete.
    """
    opening = _opening(text, route)
    return not _members(text, opening) and text[opening + 1] not in "]}"


def _inside(text: str, route: Route) -> tuple[int, int]:
    """The start and end of the string at `route`, without its quotes."""
    start = _opening(text, route)
    return start + 1, _decode(text, start)[1] - 1


def _escaped(part: str) -> str:
    return json.dumps(part)[1:-1]


def surround(text: str, route: Route, before: str, after: str) -> str:
    """Add to both ends of the string at `route`."""
    start, end = _inside(text, route)
    return text[:start] + _escaped(before) + text[start:end] + _escaped(after) + text[end:]


def trim(text: str, route: Route, before: str, after: str) -> str:
    """Undo `surround`. Each byte is restored, unless another program has changed the escapes."""
    start, end = _inside(text, route)
    inner = text[start:end].removeprefix(_escaped(before)).removesuffix(_escaped(after))
    wanted = json.loads(f'"{text[start:end]}"').removeprefix(before).removesuffix(after)
    if json.loads(f'"{inner}"') != wanted:
        inner = _escaped(wanted)
    return text[:start] + inner + text[end:]
