"""A quote leads back to the entry that it was made from, whatever else its record yields."""

import pytest

from omcd.model.facts import Quote
from omcd.observe.excerpts import excerpt, quote_error, read_quote
from omcd.programs import source_of
from omcd.transcripts.entries import (
    ApiError,
    Call,
    Injected,
    Prompt,
    Reply,
    Result,
    SlashCommand,
    ToolKind,
    error_line,
)
from omcd.transcripts.reader import EntryReader, FileOffset
from omcd.transcripts.replies import request_in
from tests.support import recordings


def quoted_and_expected(path):
    for entry in EntryReader(source_of(path), "", path, FileOffset()):
        match entry:
            case Call(kind=ToolKind.SHELL) if entry.input["command"]:
                yield read_quote(Quote(path, entry.offset, entry.id)), entry.input["command"]
            case Result(error=str()):
                yield quote_error(Quote(path, entry.offset, entry.call_id)), error_line(entry.error)
            case Reply() if entry.text:
                yield read_quote(Quote(path, entry.offset)), request_in(entry.text) or entry.text
            case Prompt() | SlashCommand() | Injected() | ApiError() if entry.text:
                yield read_quote(Quote(path, entry.offset)), entry.text


@pytest.mark.parametrize("name", recordings.names())
def test_each_text_of_a_recording_is_read_back(name, home):
    with recordings.replayed(name, home):
        pairs = [pair for path in home.rglob("*.jsonl") for pair in quoted_and_expected(str(path))]
    assert pairs
    assert [quoted for quoted, _ in pairs] == [excerpt(expected) for _, expected in pairs]
