"""Streams JSON Lines files with bounded memory, and decodes each line into typed records."""

import codecs
import json
import re
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec

from omcd.host.reading import Unreadable, decode, open_regular, read_object
from omcd.model.events import StateUnreadable

MAX_MESSAGE_BYTES = 16 << 20
MAX_SEARCH_BYTES = 32 << 20
_MAX_SKIPPED_BYTES = 256 << 20
_BLOCK_BYTES = 1 << 16
_MAX_BAD_FIELDS = 20
_ROUTE = re.compile(r"\.(\w+)|\[(\d+)\]")
_decode_untidy = json.JSONDecoder().raw_decode

T = TypeVar("T")


class Shape(Generic[T]):
    """Decodes JSON into one type. A field of an unexpected type is left out."""

    def __init__(self, kind: type[T]) -> None:
        self._decode = msgspec.json.Decoder(kind, strict=False).decode

    def records(self, line: bytes) -> list[T] | None:
        """The records on a line, which is normally one, or None if the line is damaged."""
        try:
            return [self._decode(line)]
        except (ValueError, RecursionError):
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                return list(map(self.convert, _untidy_objects(line)))
        return None

    def read(self, path: str, size_limit: int, follow: bool = False) -> T:
        """Read a file that holds one JSON object. May raise Unreadable."""
        try:
            return self.convert(read_object(path, size_limit, follow=follow))
        except (ValueError, LookupError) as error:
            detail = f"is not in the form that omcd knows: {error}"
            raise Unreadable(path, StateUnreadable.WRONG_SHAPE, detail) from None

    def convert(self, value: object) -> T:
        """Convert a value, dropping fields of the wrong type. Raises ValueError if too many are."""
        for _ in range(_MAX_BAD_FIELDS):
            try:
                # JavaScript leaves a lone surrogate where it cuts an emoji in two. msgspec refuses
                # those, so they are replaced.
                return self._decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
            except msgspec.ValidationError as error:
                _drop(value, str(error).rpartition(" - at `$")[2])
        raise ValueError("too many fields have an unexpected type")


def _drop(value: Any, route: str) -> None:
    """Delete the field that one of msgspec's errors names, such as `.message.content[0]`."""
    *way, last = (name or int(index) for name, index in _ROUTE.findall(route))
    for step in way:
        value = value[step]
    del value[last]


def _untidy_objects(line: bytes) -> Iterator[object]:
    """Decode a line despite a BOM, stray bytes, and objects with no newline between them."""
    text = line.removeprefix(codecs.BOM_UTF8).decode(errors="replace").strip()
    while text:
        value, end = _decode_untidy(text)
        yield value
        text = text[end:].lstrip()


UNTYPED: Shape[dict[str, Any]] = Shape(dict)


class RecordReader(Generic[T]):
    """Yields each record after `offset`, with the offset of its line. A damaged line gives None.

    Afterwards `offset` points past the last whole line, which is where the next read begins.
    """

    def __init__(self, path: str, shape: Shape[T], offset: int = 0) -> None:
        self._shape = shape
        self.path = path
        self.offset = offset

    def __iter__(self) -> Generator[tuple[T | None, int], None, None]:
        with open_regular(self.path) as file:
            file.seek(self.offset)
            while line := file.readline(MAX_MESSAGE_BYTES):
                start, length = self.offset, len(line)
                is_cut = length == MAX_MESSAGE_BYTES and not line.endswith(b"\n")
                if not is_cut and (records := self._shape.records(line)) is not None:
                    self.offset += length
                    for record in records:
                        yield record, start
                    continue
                while is_cut and line and not line.endswith(b"\n"):
                    length += len(line := file.readline(_BLOCK_BYTES))
                    if length > _MAX_SKIPPED_BYTES:
                        detail = f"has a line of over {_MAX_SKIPPED_BYTES:,} bytes"
                        raise Unreadable(self.path, StateUnreadable.TOO_LARGE, detail)
                if not line.endswith(b"\n"):
                    return  # The last line is still being written, so the next read takes it.
                self.offset += length
                yield None, start


def read_head(path: str, shape: Shape[T]) -> Iterator[T]:
    """Yield the records in a file's first `MAX_SEARCH_BYTES`. Damaged lines are skipped."""
    has_good_line, bad_line = False, b""
    with open_regular(path) as file:
        while file.tell() < MAX_SEARCH_BYTES and (line := file.readline(MAX_MESSAGE_BYTES)):
            records = shape.records(line)
            has_good_line = has_good_line or bool(records)
            bad_line = bad_line or (line if records is None and line.endswith(b"\n") else b"")
            yield from records or ()
    if bad_line and not has_good_line:
        decode(path, bad_line)  # Raises a more exact error if the file is not UTF-8.
        raise Unreadable(path, StateUnreadable.WRONG_SHAPE, "does not hold one JSON object a line")
