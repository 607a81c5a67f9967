"""The fold: all that omcd knows of a thread, from one pass over its transcript.

A `Thread` is stored between reads. It holds times, counts, digests and offsets, and nothing that
was typed, run or replied. A field that no transcript fills says so.
"""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TypeVar, assert_never
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from omcd.model.events import SessionHalted
from omcd.model.facts import Quote
from omcd.sessions.entries import (
    ApiError,
    BlockedStop,
    Call,
    Command,
    Compaction,
    Damage,
    Entry,
    Exit,
    Injected,
    Notice,
    Place,
    Prompt,
    Reply,
    Result,
    TaskState,
    Title,
    TurnEnd,
    Usage,
    error_line,
)

UNDATED = datetime.fromtimestamp(0, UTC)

# These bound the size of a thread. A loop is seen if it comes round within this many calls.
_CALLS_COMPARED = 100
_ERRORS_KEPT = 16
_PROMPTS_KEPT = 200
_TASKS_KEPT = 1000

# While one of these is open, its thread waits for other threads.
_DELEGATING_TOOLS = frozenset({"Agent", "Task", "TaskOutput", "Workflow", "Skill"})
_HALTS = {
    "usage_limit_reached": SessionHalted.USAGE_LIMIT,
    "prompt_too_long": SessionHalted.CONTEXT,
    "authentication_failed": SessionHalted.AUTH,
    "billing_error": SessionHalted.BILLING,
    "rate_limit": SessionHalted.RATE_LIMIT,
    401: SessionHalted.AUTH,
    429: SessionHalted.RATE_LIMIT,
}

K = TypeVar("K")
V = TypeVar("V")


class _Part(Struct, frozen=True, array_like=True, gc=False):
    pass


class Mark(_Part, frozen=True):
    """When something was said, and where to read it back."""

    at: datetime
    offset: int


class OpenCall(_Part, frozen=True):
    tool: str
    id: str = ""
    at: datetime = UNDATED
    offset: int = 0
    digest: int = 0

    @property
    def delegates(self) -> bool:
        return self.tool in _DELEGATING_TOOLS


class Halt(_Part, frozen=True):
    """The API error that ended a turn."""

    reason: SessionHalted
    status: int | None = None
    resets_at: datetime | None = None
    offset: int = 0


class LastReply(_Part, frozen=True):
    key: int = 0  # It is `message`, unless the reply before had that id too.
    message: int = 0
    request: int = 0
    is_answered: bool = False  # A result or a prompt has come since its last record.


class Repetition(_Part, frozen=True):
    """The last replies that brought nothing new."""

    replies: int = 0
    call: OpenCall | None = None  # The last of their calls.
    seen: tuple[int, ...] = ()  # A digest of each recent call with its result.
    is_counted: bool = False  # The last reply is one of them.
    has_news: bool = False  # The last reply is not, whatever its other calls bring.


class Failure(_Part, frozen=True):
    times: int
    offset: int
    call_id: str | None


class Task(_Part, frozen=True):
    """An agent or a background command, as its parent last heard of it."""

    at: datetime
    status: str


class Thread(Struct, frozen=True, omit_defaults=True, gc=False):
    """Where a session's main conversation, or one agent's, stands."""

    at: datetime = UNDATED  # Of its last step.
    began_at: datetime | None = None
    session_id: str | None = None
    first_folder: str | None = None
    folder: str | None = None
    branch: str | None = None
    entrypoint: str | None = None
    chosen_title: int | None = None
    made_title: int | None = None

    calls: tuple[OpenCall, ...] = ()
    owes_reply: bool = False
    reply: LastReply = LastReply()
    halt: Halt | None = None
    ended_by: str | None = None
    has_exited: bool = False  # Its transcript ends as a clean exit, or /clear, leaves it.
    continued_in: str | None = None
    is_torn: bool = False  # A line since its last reply cannot be read, so a call may be open.

    prompts: tuple[Mark, ...] = ()
    command: Mark | None = None  # A slash command, until it shows whether it asks for work.
    tasks: Mapping[str, Task] = {}
    repetition: Repetition = Repetition()

    # Its last successful call, and what has happened since.
    last_success: datetime | None = None
    blocked_stops: int = 0
    failures: Mapping[int, Failure] = {}

    # No transcript fills these. Whoever finds the file does.
    path: str = ""
    written_at: datetime = UNDATED
    agent_id: str | None = None
    parent_id: str | None = None
    is_hidden: bool = False  # It could not be read.

    @property
    def is_unfinished(self) -> bool:
        return bool(self.calls or self.owes_reply)

    def quote(self, part: OpenCall | Halt | Mark | None) -> Quote | None:
        call_id = part.id if isinstance(part, OpenCall) else None
        return Quote(self.path, part.offset, call_id) if part else None


def fold(thread: Thread, entry: Entry) -> Thread:  # noqa: C901 - One case for each kind.
    match entry:
        case Reply():
            return _replied(thread, entry)
        case Usage():
            return thread
        case Call():
            return _called(thread, entry)
        case Result():
            return _answered(thread, entry)
        case Place():
            return _placed(thread, entry)
        case Prompt():
            return _afresh(_asked(_opened(thread, entry), Mark(entry.at or UNDATED, entry.offset)))
        case Command():
            mark = Mark(entry.at or UNDATED, entry.offset)
            return replace(_ended(thread, TurnEnd(entry.at, entry.offset, "local")), command=mark)
        case Injected():
            # A command that asks for work is followed by its text for the model.
            mark_of_plan = Mark(entry.at or UNDATED, entry.offset) if entry.text else None
            return _asked(_opened(thread, entry), thread.command or mark_of_plan)
        case Notice():
            return _afresh(_opened(thread, entry))
        case BlockedStop():
            return replace(_opened(thread, entry), blocked_stops=thread.blocked_stops + 1)
        case TaskState():
            task = Task(entry.at or thread.at, entry.status)
            return replace(thread, tasks=_with(thread.tasks, entry.task_id, task, _TASKS_KEPT))
        case ApiError():
            return _halted(thread, entry)
        case Compaction():
            return _compacted(thread, entry)
        case TurnEnd():
            return _ended(thread, entry)
        case Title(is_chosen=True):
            return replace(thread, chosen_title=entry.offset)
        case Title():
            return replace(thread, made_title=entry.offset)
        case Exit():
            successor = entry.continued_in or thread.continued_in
            return replace(thread, has_exited=True, continued_in=successor)
        case Damage():
            return replace(thread, is_torn=True)
        case _:
            assert_never(entry)


def digest(text: str | None) -> int:
    """Fits SQLite's integers. Stored replies are known by it, so it never changes."""
    if not text:
        return 0
    hashed = hashlib.blake2b(text.encode(errors="replace"), digest_size=8)
    return int.from_bytes(hashed.digest(), signed=True)


def _with(known: Mapping[K, V], key: K, value: V, limit: int) -> dict[K, V]:
    """Enter something as the newest, and let the oldest go."""
    others = [item for item in known.items() if item[0] != key]
    return dict([*others[1 - limit :], (key, value)])


def _stepped(thread: Thread, entry: Entry, **changes: object) -> Thread:
    """Any step leaves behind how the last turn ended."""
    return replace(
        thread,
        at=entry.at or UNDATED,
        halt=None,
        ended_by=None,
        has_exited=False,
        continued_in=None,
        command=None,
        **changes,
    )


def _opened(thread: Thread, entry: Entry) -> Thread:
    """Something has been put before the model."""
    reply = replace(thread.reply, is_answered=True)
    return _stepped(thread, entry, owes_reply=not thread.calls, reply=reply)


def _afresh(thread: Thread) -> Thread:
    """Whatever a person or an agent says is something new."""
    return replace(thread, repetition=Repetition())


def _asked(thread: Thread, prompt: Mark | None) -> Thread:
    if prompt is None:
        return thread
    first, later = thread.prompts[:1], thread.prompts[1:]
    return replace(thread, prompts=(*first, *later[2 - _PROMPTS_KEPT :], prompt))


def _placed(thread: Thread, place: Place) -> Thread:
    return replace(
        thread,
        began_at=thread.began_at or place.at,
        session_id=thread.session_id or place.session,
        first_folder=thread.first_folder or place.folder,
        folder=place.folder or thread.folder,
        branch=place.branch or thread.branch,
        entrypoint=place.entrypoint or thread.entrypoint,
    )


def _replied(thread: Thread, reply: Reply) -> Thread:
    last, message, request = thread.reply, digest(reply.message_id), digest(reply.request_id)
    has_same_id = bool(message) and message == last.message
    # Some gateways give every reply one id. But a call may also be answered while its reply is
    # still being written, and then its records name one request.
    is_one_request = bool(thread.calls) or (bool(request) and request == last.request)
    if has_same_id and (is_one_request or not last.is_answered):
        same = replace(last, is_answered=False)
        return _stepped(thread, reply, owes_reply=False, reply=same)
    key = digest(reply.key or f"{reply.at}") if has_same_id else message
    thread = _asked(thread, thread.command)
    return _stepped(
        thread,
        reply,
        calls=(),
        owes_reply=False,
        reply=LastReply(key, message, request),
        is_torn=False,
        # Until it makes a call, it has brought nothing new.
        repetition=replace(
            thread.repetition,
            replies=thread.repetition.replies + 1,
            is_counted=True,
            has_news=False,
        ),
    )


def _called(thread: Thread, call: Call) -> Thread:
    opened = OpenCall(
        call.tool,
        call.id,
        call.at or UNDATED,
        call.offset,
        crc32(call.arguments, crc32(call.tool.encode(errors="replace"))),
    )
    repetition = thread.repetition
    if repetition.is_counted:  # An open call may yet bring something.
        repetition = replace(repetition, replies=repetition.replies - 1, is_counted=False)
    return replace(thread, calls=(*thread.calls, opened), repetition=repetition)


def _answered(thread: Thread, result: Result) -> Thread:
    call = next((call for call in thread.calls if call.id == result.call_id), None)
    calls = tuple(other for other in thread.calls if other is not call)
    reply = replace(thread.reply, is_answered=True)
    thread = _stepped(thread, result, calls=calls, owes_reply=not calls, reply=reply)
    if result.declined:
        return _afresh(thread)
    if result.error:
        thread = _failed(thread, error_line(result.error), result.offset, result.call_id)
    else:
        thread = replace(thread, last_success=result.at or UNDATED, blocked_stops=0, failures={})
    return replace(thread, repetition=_compared(thread, call, result)) if call else thread


def _compared(thread: Thread, call: OpenCall, result: Result) -> Repetition:
    """A reply counts as nothing new once all its calls have been answered as they were before."""
    before = thread.repetition
    pair = crc32(
        result.error.encode(errors="replace") if result.error else result.output, call.digest
    )
    if pair not in before.seen:
        return Repetition(seen=(*before.seen[1 - _CALLS_COMPARED :], pair), has_news=True)
    if thread.calls or before.has_news:
        return before
    return replace(before, replies=before.replies + 1, call=call, is_counted=True)


def _failed(thread: Thread, error: str, offset: int, call_id: str | None = None) -> Thread:
    key = digest(error)
    times = thread.failures[key].times if key in thread.failures else 0
    failure = Failure(times + 1, offset, call_id)
    return replace(thread, failures=_with(thread.failures, key, failure, _ERRORS_KEPT))


def _halted(thread: Thread, error: ApiError) -> Thread:
    known = (_HALTS.get(mark or "") for mark in (error.cause, error.kind, error.status))
    is_full = error.text.startswith("Prompt is too long")
    reason = next(
        filter(None, known), SessionHalted.CONTEXT if is_full else SessionHalted.API_ERROR
    )
    resets_at = error.resets_at if reason is SessionHalted.USAGE_LIMIT else None
    thread = _stepped(_asked(thread, thread.command), error, calls=(), owes_reply=False)
    thread = _failed(thread, f"{error.status or error.kind}", error.offset)
    return replace(thread, halt=Halt(reason, error.status, resets_at, error.offset))


def _compacted(thread: Thread, compaction: Compaction) -> Thread:
    """It neither opens a turn nor ends one, but a full context is then no longer full."""
    if thread.is_unfinished:
        return replace(thread, at=compaction.at or UNDATED)
    is_cured = thread.halt and thread.halt.reason is SessionHalted.CONTEXT
    return replace(thread, halt=None, ended_by="interrupt") if is_cured else thread


def _ended(thread: Thread, end: TurnEnd) -> Thread:
    if end.by == "local":
        thread = replace(_afresh(thread), has_exited=False, continued_in=None)
    if end.by in ("interrupt", "hook") or (thread.is_unfinished and end.by != "model"):
        by = "interrupt" if end.by == "local" else end.by
        thread = _stepped(_afresh(thread) if by == "interrupt" else thread, end)
        return replace(thread, calls=(), owes_reply=False, ended_by=by)
    return replace(thread, calls=(), owes_reply=False)
