"""Reading back what a thread only points to: a prompt, a command, an error or a reply."""

from collections.abc import Sequence
from contextlib import closing, suppress

from omcd.base.redact import redact
from omcd.base.wording import clip
from omcd.host.jsonl import RecordReader
from omcd.host.reading import Unreadable
from omcd.host.values import as_list, as_record, as_text
from omcd.model.facts import Quote
from omcd.programs import source_of
from omcd.transcripts.entries import (
    ApiError,
    Call,
    Entry,
    Injected,
    Prompt,
    Question,
    Reply,
    Result,
    SlashCommand,
    Title,
    error_line,
)
from omcd.transcripts.replies import request_in

_LENGTH = 200
_HOLDS_TEXT = Prompt | Question | SlashCommand | Injected | Reply | ApiError | Title
# The part of a call's input that says most about it.
_GIST_KEYS = ("command", "file_path", "url", "query", "question", "description", "pattern")


def entries_at(quote: Quote) -> Sequence[Entry]:
    """All entries of the quoted record. There are none if the transcript has gone."""
    source = source_of(quote.path)
    records = iter(RecordReader(quote.path, source.shape, quote.offset))
    with suppress(FileNotFoundError, Unreadable), closing(records):
        record, offset = next(records, (None, 0))
        return source.parser("")(record, offset) if record else ()
    return ()


def read_quote(quote: Quote | str | None) -> str | None:
    """The quoted call or text as one line, redacted and cut.

    A record may yield several entries. A quote with a call's id means that call, and any other
    means the one entry that holds text.
    """
    if not isinstance(quote, Quote):
        return quote
    for entry in entries_at(quote):
        if isinstance(entry, Call) and entry.id == quote.call_id:
            return excerpt(_gist_of(entry))
        if isinstance(entry, _HOLDS_TEXT) and entry.text and quote.call_id is None:
            question = request_in(entry.text) if isinstance(entry, Reply) else None
            return excerpt(question or entry.text)
    return None


def _gist_of(call: Call) -> str:
    first_question = as_record(next(iter(as_list(call.input.get("questions"))), None))
    given = first_question or call.input
    return next(filter(None, (as_text(given.get(key)) for key in _GIST_KEYS)), "")


def quote_error(quote: Quote) -> str | None:
    """The line of the quoted call's output that names its error."""
    for entry in entries_at(quote):
        if isinstance(entry, Result) and entry.call_id == quote.call_id and entry.error:
            return excerpt(error_line(entry.error))
    return None


def excerpt(text: str) -> str | None:
    # The margin lets redaction see the whole of a credential that begins in what is shown.
    return clip(" ".join(redact(text[: 10 * _LENGTH]).split()), _LENGTH) or None
