"""Reading back what a thread only points to: a prompt, a command, an error or a reply."""

from contextlib import closing, suppress

from omcd.base.redact import redact
from omcd.base.wording import clip
from omcd.host.jsonl import LineReader
from omcd.host.reading import Unreadable
from omcd.host.values import as_list, as_record, as_text
from omcd.model.facts import Quote
from omcd.observe.sources import source_of
from omcd.transcripts.entries import (
    ApiError,
    Call,
    Command,
    Entry,
    Injected,
    Memo,
    Place,
    Prompt,
    Reply,
    Result,
    Title,
    error_line,
)
from omcd.transcripts.replies import request_in

_LENGTH = 200
# The part of a call's input that says most about it.
_TELLING_KEYS = ("command", "file_path", "url", "query", "question", "description", "pattern")


def entry_at(quote: Quote) -> Entry | None:
    """The entry that a quote points to, unless the transcript has gone or changed."""
    source = source_of(quote.path)
    lines = iter(LineReader(quote.path, source.shape, quote.offset))
    with suppress(FileNotFoundError, Unreadable), closing(lines):
        record, offset = next(lines, (None, 0))
        for entry in source.parser("")(record, offset) if record else ():
            named = entry.id if isinstance(entry, Call) else getattr(entry, "call_id", None)
            if named == quote.call_id and not isinstance(entry, Place | Memo):
                return entry
    return None


def read_quote(quote: Quote | str | None) -> str | None:
    """The text of a quote as one line, redacted and cut."""
    if not isinstance(quote, Quote):
        return quote
    match entry := entry_at(quote):
        case Call():
            given = (
                as_record(next(iter(as_list(entry.input.get("questions"))), None)) or entry.input
            )
            return excerpt(next(filter(None, (as_text(given.get(k)) for k in _TELLING_KEYS)), ""))
        case Reply() if request := request_in(entry.text):
            return excerpt(request)
        case Prompt() | Command() | Injected() | Reply() | ApiError() | Title():
            return excerpt(entry.text)
    return None


def quote_error(quote: Quote) -> str | None:
    """The line of a failed call that says most."""
    entry = entry_at(quote)
    return excerpt(error_line(entry.error)) if isinstance(entry, Result) and entry.error else None


def excerpt(text: str) -> str | None:
    # The margin lets redaction see the whole of a credential that begins in what is shown.
    return clip(" ".join(redact(text[: 10 * _LENGTH]).split()), _LENGTH) or None
