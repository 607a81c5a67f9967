"""JSON Lines, streamed in either direction with bounded memory."""

import codecs
import json
import os
from collections.abc import Iterator
from typing import Any, BinaryIO

from pydantic_core import from_json

from omcd.host.reading import Unreadable, decode, open_regular
from omcd.model.events import StateUnreadable

MAX_LINE_BYTES = 16 << 20
MAX_SEARCH_BYTES = 32 << 20
_BLOCK_BYTES = 1 << 16
_decoder = json.JSONDecoder()


def parse_line(line: bytes) -> list[dict[str, Any]] | None:
    """Return the objects on a line, or None if it is damaged."""
    try:
        value = from_json(line, cache_strings="keys")
    except ValueError:
        return _parse_untidy_line(line)
    return [value] if isinstance(value, dict) else None


def _parse_untidy_line(line: bytes) -> list[dict[str, Any]] | None:
    """Allow for a BOM, stray bytes, lone surrogates and objects with no newline between them."""
    text = line.removeprefix(codecs.BOM_UTF8).decode(errors="replace").strip()
    records, position = [], 0
    while position < len(text):
        try:
            value, position = _decoder.raw_decode(text, position)
        except (ValueError, RecursionError):
            return None
        if not isinstance(value, dict):
            return None
        records.append(value)
        while text[position : position + 1].isspace():
            position += 1
    return records


class LineReader:
    """Yields the records after `offset`, which then points past the last whole line."""

    def __init__(self, path: str, offset: int = 0, wanted_bytes: bytes = b"") -> None:
        self._wanted_bytes = wanted_bytes
        self.path = path
        self.offset = offset
        self.bad_lines = 0

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with open_regular(self.path) as file:
            file.seek(self.offset)
            while line := self._next_wanted(file):
                is_whole = line.endswith(b"\n")
                length = len(line)
                if is_whole or length < MAX_LINE_BYTES:
                    records = parse_line(line)
                else:
                    records = None
                    while not is_whole and (line := file.readline(_BLOCK_BYTES)):
                        is_whole = line.endswith(b"\n")
                        length += len(line)
                if records is None and not is_whole:
                    return  # Half-written: it waits for the next read.
                self.offset += length
                self.bad_lines += records is None
                yield from records or ()

    def _next_wanted(self, file: BinaryIO) -> bytes:
        wanted, read = self._wanted_bytes, file.readline
        while wanted not in (line := read(MAX_LINE_BYTES)) and line[-1:] == b"\n":
            self.offset += len(line)
        return line


def read_head(path: str) -> Iterator[dict[str, Any]]:
    """Yield the first records, without ever going through a huge file to find one."""
    has_good_line, bad_line = False, b""
    with open_regular(path) as file:
        while file.tell() < MAX_SEARCH_BYTES and (line := file.readline(MAX_LINE_BYTES)):
            records = parse_line(line)
            has_good_line = has_good_line or bool(records)
            bad_line = bad_line or (line if records is None and line.endswith(b"\n") else b"")
            yield from records or ()
    if bad_line and not has_good_line:
        decode(path, bad_line)  # If the encoding is at fault, this says so.
        raise Unreadable(path, StateUnreadable.WRONG_SHAPE, "does not hold one JSON object a line")


def read_backwards(path: str, *, must_be_whole: bool = False) -> Iterator[dict[str, Any]]:
    """Yield records from the last to the first. A damaged line is passed over, or raises."""
    for line in _lines_backwards(path):
        records = parse_line(line)
        if records is None and must_be_whole:
            raise Unreadable(path, StateUnreadable.UNPARSABLE, "has a damaged line near its end")
        yield from reversed(records or ())


def _lines_backwards(path: str) -> Iterator[bytes]:
    with open_regular(path) as file:
        position = size = os.fstat(file.fileno()).st_size
        partial = b""
        while position > 0:
            if size - position > MAX_SEARCH_BYTES or len(partial) > MAX_LINE_BYTES:
                raise Unreadable(
                    path, StateUnreadable.TOO_LARGE, "has no usable record near its end"
                )
            length = min(position, max(_BLOCK_BYTES, len(partial)))
            position -= length
            lines = (os.pread(file.fileno(), length, position) + partial).split(b"\n")
            partial = lines.pop(0) if position else b""
            yield from filter(None, reversed(lines))
