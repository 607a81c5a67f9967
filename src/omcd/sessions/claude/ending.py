"""Where a thread stands, read from the end of its transcript."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain

from omcd.host.jsonl import read_backwards
from omcd.host.values import as_list, as_record, as_text, as_time
from omcd.model.conversation import Halt, OpenCall
from omcd.model.events import SessionHalted
from omcd.redact import redact
from omcd.sessions.claude.records import entries_of
from omcd.sessions.entries import ApiError, Call, Entry, Exit, Reply, Result, TurnEnd
from omcd.wording import clip

_DETAIL_LENGTH = 200
# The part of a call's input that says most about it.
_TELLING_KEYS = ("command", "file_path", "url", "query", "question", "description", "pattern")
_HALTS = {
    "usage_limit_reached": SessionHalted.USAGE_LIMIT,
    "prompt_too_long": SessionHalted.CONTEXT,
    "authentication_failed": SessionHalted.AUTH,
    "billing_error": SessionHalted.BILLING,
    "rate_limit": SessionHalted.RATE_LIMIT,
    401: SessionHalted.AUTH,
    429: SessionHalted.RATE_LIMIT,
}


@dataclass
class Ending:
    at: datetime | None = None  # Of the last step.
    calls: tuple[OpenCall, ...] = ()
    owes_reply: bool = False
    halt: Halt | None = None
    ended_by: str | None = None  # Who ended the turn, if that was recorded.
    has_exited: bool = False
    continued_in: str | None = None
    branch: str | None = None
    title: str | None = None

    @property
    def pending_tool(self) -> str | None:
        return self.calls[0].tool if self.calls else None


def read_ending(path: str, must_be_whole: bool = False) -> Ending:
    ending = Ending()
    entries = _entries(path, ending, must_be_whole)
    for entry in entries:
        if isinstance(entry, Exit):
            ending.has_exited = True
            ending.continued_in = ending.continued_in or entry.continued_in
        elif isinstance(entry, TurnEnd) and entry.by == "model":
            ending.ended_by = entry.by  # This also follows an error, so read on.
        elif not isinstance(entry, Call):
            ending.at = as_time(entry.time)
            ending.halt = _halt(entry) if isinstance(entry, ApiError) else None
            ending.ended_by = entry.by if isinstance(entry, TurnEnd) else ending.ended_by
            if ending.halt is None:
                ending.calls = _open_calls(chain([entry], entries))
            is_settled = ending.ended_by or ending.halt or isinstance(entry, Reply)
            ending.owes_reply = not (is_settled or ending.calls)
            break
    return ending


def _entries(path: str, ending: Ending, must_be_whole: bool) -> Iterator[Entry]:
    """From the last record to the first, noting on the way what they call the session."""
    for record in read_backwards(path, must_be_whole=must_be_whole):
        ending.branch = ending.branch or as_text(record.get("gitBranch"))
        ending.title = ending.title or as_text(record.get("customTitle"))
        yield from entries_of(record)


def _open_calls(backwards: Iterable[Entry]) -> tuple[OpenCall, ...]:
    """Look at the last reply: its calls may be answered in any order, and it takes many lines."""
    answered, calls = set(), []
    last_reply: Reply | None = None
    for entry in backwards:
        match entry:
            case Result():
                answered.add(entry.call_id)
            case ApiError():
                break
            case Reply() if last_reply and entry.message_id != last_reply.message_id:
                break
            case Reply():
                last_reply = entry
            case Call() if entry.id not in answered:
                calls.append(open_call(entry))
    return tuple(calls)


def open_call(call: Call) -> OpenCall:
    given = as_record(next(iter(as_list(call.input.get("questions"))), None)) or call.input
    text = next(filter(None, (as_text(given.get(key)) for key in _TELLING_KEYS)), None)
    return OpenCall(call.tool, text and excerpt(text))


def excerpt(text: str) -> str:
    """One line of it, for the terminal."""
    # The margin lets redaction see the whole of a credential that begins in what is shown.
    return clip(" ".join(redact(text[: 10 * _DETAIL_LENGTH]).split()), _DETAIL_LENGTH)


def _halt(error: ApiError) -> Halt:
    known = (_HALTS.get(mark) for mark in (error.cause, error.kind, error.status))
    is_full = error.text.startswith("Prompt is too long")
    fallback = SessionHalted.CONTEXT if is_full else SessionHalted.API_ERROR
    reason = next(filter(None, known), fallback)
    resets_at = as_time(error.resets_at) if reason is SessionHalted.USAGE_LIMIT else None
    return Halt(reason, error.status, resets_at, excerpt(error.text) or None)
