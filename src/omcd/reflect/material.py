"""The material that a model reads: each typed sentence and each failed call, listed once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import TypeVar

from omcd.base.wording import iso, one_line
from omcd.config.settings import ReflectSettings
from omcd.reflect.ingest.ledger import Item, Ledger
from omcd.reflect.ingest.pieces import FAILED, SAID
from omcd.reflect.quoting import with_tilde

T = TypeVar("T")
_SESSIONS_NAMED = 5


def record_of(item: Item) -> dict[str, object]:
    piece = item.piece
    record: dict[str, object] = {"id": piece.id, "text": with_tilde(piece.text)}
    if piece.tool:
        record["tool"] = piece.tool
        record |= {"command": with_tilde(piece.command), "next": with_tilde(piece.next) or None}
    sessions = [each.session for each in item.sightings]
    return record | {"sessions": sessions, "last_seen": iso(item.sightings[-1].at)}


class Material:
    """What was said and what failed, or one of the two, in the order in which it was read."""

    def __init__(
        self, ledger: Ledger, settings: ReflectSettings, kinds: Sequence[str] = (SAID, FAILED)
    ) -> None:
        self.items: list[Item] = []
        self.left_out = 0  # How many old items did not fit under the limit.
        self._session_numbers = ledger.session_numbers()
        for kind in kinds:
            limit = settings.said_bytes if kind == SAID else settings.failed_bytes
            self._take_newest(ledger.items(kind), limit)

    def _take_newest(self, items: Iterable[Item], limit: int) -> None:
        found = sorted(items, key=lambda item: (item.sightings[-1].at, item.order), reverse=True)
        sizes = accumulate(len(self.line_of(item).encode()) + 1 for item in found)
        kept = found[: sum(size <= limit for size in sizes)]
        self.items += sorted(kept, key=lambda item: item.order)
        self.left_out += len(found) - len(kept)

    def line_of(self, item: Item) -> str:
        """An item as a model reads it: its id, its last day, its sessions and its text."""
        piece, numbers = item.piece, [self._session_numbers[s.session] for s in item.sightings]
        sessions = ",".join(map(str, sorted(numbers)[:_SESSIONS_NAMED]))
        sessions += f"+{len(numbers) - _SESSIONS_NAMED}" if numbers[_SESSIONS_NAMED:] else ""
        call = f"{piece.tool} {one_line(piece.command)}".strip()
        text = f"{call} FAILED: {piece.text}" if call else piece.text
        fix = f" NEXT: {one_line(piece.next)}" if piece.next else ""
        day = item.sightings[-1].at.astimezone().date()
        return f"{piece.id} {day} [{sessions}] {with_tilde(text + fix)}"


def in_parts(things: Iterable[T], size_of: Callable[[T], int], limit: int) -> Iterator[Sequence[T]]:
    """Split things into parts of at most `limit`, in their order."""
    part: list[T] = []
    size = 0
    for thing in things:
        if part and size + size_of(thing) > limit:
            yield part
            part, size = [], 0
        part.append(thing)
        size += size_of(thing)
    if part:
        yield part
