"""The fold: all that omcd knows of a thread, from one pass over its transcript.

A `Thread` is stored between reads. It holds times, counts, digests and offsets, and nothing that
was typed, run or replied. A field that no transcript fills says so.
"""

import hashlib
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import lru_cache
from typing import Any, Literal, TypeVar
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from omcd.model.events import SessionHalted
from omcd.model.facts import Quota, Quote
from omcd.transcripts.checks import (
    CheckKind,
    CheckResult,
    Purpose,
)
from omcd.transcripts.entries import (
    WAKEUP,
    Announcement,
    ApiError,
    Artifact,
    BlockedStop,
    Call,
    Cause,
    Command,
    Compaction,
    Damage,
    Entry,
    Exit,
    Injected,
    LineQueued,
    Memo,
    MonitorSet,
    Notice,
    Permissions,
    Place,
    Prompt,
    QuotaFigures,
    Reply,
    Request,
    Result,
    TaskState,
    Tick,
    TimerSet,
    Title,
    Todos,
    ToolKind,
    TurnEnd,
    Unfamiliar,
    Usage,
    WillYield,
    error_line,
)
from omcd.transcripts.prompts import names_task
from omcd.transcripts.replies import Closing
from omcd.transcripts.shell import may_move_branch, names_git, sleeps

UNDATED = datetime.fromtimestamp(0, UTC)

# These bound the size of a thread. A loop is seen if it comes round within this many calls.
_CALLS_COMPARED = 100
_ERRORS_KEPT = 16
_DURATIONS_KEPT = 10
_PROMPTS_KEPT = 200
_QUEUED_KEPT = 16
_KINDS_KEPT = 8
_KIND_LENGTH = 40
_LISTED = 1000  # Of tasks, timers, files and deliveries.

# Durations, clock times and addresses. A file's line and column are none of these.
_VOLATILE = re.compile(
    r"\b(\d+([.,]\d+)? ?(h|m|min|minutes?|s|secs?|seconds?|ms|milliseconds?|[µun]s))+\b"
    r"|((?<![\w:.])|(?<=\dT))\d\d?:\d\d(:\d\d)?([.,]\d+)?"
    r"|\b(duration|elapsed|time)\w*\W{1,3}\d[\d.,]*|\b0x[0-9a-f]{6,}",
    re.IGNORECASE,
)
# An edit to one of these leaves a check as good as it was.
_PROSE_OR_DATA = re.compile(r"\.(mdx?|txt|rst|adoc|jsonl?|ya?ml|csv|log)$|/[A-Z_]+$|/\.gitignore$")
# A recurring timer is put off by up to half its period, so that not all fire at once.
_LONGEST_JITTER = timedelta(minutes=30)

K = TypeVar("K")
V = TypeVar("V")


class _Part(Struct, frozen=True, array_like=True, gc=False):
    pass


class Mark(_Part, frozen=True):
    """When something was said, and where to read it back."""

    at: datetime
    offset: int


class PromptMark(Mark, frozen=True):
    names_task: bool = True  # False for a go-ahead, and for a slash command with no arguments.


class OpenCall(_Part, frozen=True):
    tool: str
    kind: ToolKind = ToolKind.OTHER
    id: str = ""
    at: datetime = UNDATED
    offset: int = 0
    digest: int = 0
    target: int = 0  # A digest of the file that it edits, or of the timer or task that it ends.
    edits_code: bool = False
    sleeps: bool = False
    names_git: bool = False
    waits_until: datetime | None = None
    yields_after: timedelta | None = None  # See `WillYield`.

    @property
    def delegates(self) -> bool:
        return self.kind is ToolKind.DELEGATE


class Halt(_Part, frozen=True):
    """The API error that ended a turn."""

    cause: Cause
    status: int | None = None
    resets_at: datetime | None = None
    offset: int = 0
    will_go_on: bool = False  # Claude Code has said that it will, once the limit is reset.

    @property
    def reason(self) -> SessionHalted:
        return self.cause.reason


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
    since: datetime | None = None  # When something was last new.
    seconds: tuple[float, ...] = ()  # How long the last successful calls since then took.
    has_slept: bool = False  # A call since then has.


class FailedCall(_Part, frozen=True):
    times: int
    offset: int
    call_id: str | None
    summary: str  # It names the tool, and nothing that the call said.


class BackgroundTask(_Part, frozen=True):
    """An agent or a background command, as its parent last heard of it."""

    at: datetime
    status: str


class Timer(_Part, frozen=True):
    at: datetime  # When it was set, or last fired.
    due: datetime | None  # None if its schedule is not plain.
    expires: datetime | None = None  # Only of one that fires again and again.


class Made(_Part, frozen=True):
    at: datetime
    kind: str


class LastCheck(_Part, frozen=True):
    call: OpenCall
    kind: CheckKind
    result: CheckResult
    purpose: Purpose
    task_id: str | None = None  # If it went to the background.


class LastCommit(_Part, frozen=True):
    """The last try at a commit or a push."""

    at: datetime
    was_refused: bool


class Todo(_Part, frozen=True):
    at: datetime
    is_open: bool


class Ending(StrEnum):
    """How a thread's last turn ended."""

    REPLY = "reply"
    QUESTION = "question"
    INTERRUPT = "interrupt"
    ERROR = "error"
    DENIAL = "denial"
    CUT = "cut"


class Thread(Struct, frozen=True, omit_defaults=True, gc=False):
    """Where a session's main conversation, or one agent's, stands."""

    at: datetime = UNDATED  # Of its last step.
    began_at: datetime | None = None
    session_id: str | None = None
    first_folder: str | None = None
    folder: str | None = None
    branch: str | None = None
    is_headless: bool = False
    teammate: str | None = None
    marks_its_process: bool = False
    branch_changed_at: datetime | None = None
    moved_branch_at: datetime | None = None  # Its own last command that could have changed it.
    chosen_title: int | None = None
    made_title: int | None = None

    calls: tuple[OpenCall, ...] = ()
    owes_reply: bool = False
    reply: LastReply = LastReply()
    is_partial: bool = False  # Its last record is part of a reply, with no sign of the end.
    last_words: Mark | None = None
    was_denied: bool = False  # Its last call was.
    last_run: datetime | None = None  # The start of the last call that ran to its end.
    tries: tuple[datetime, ...] = ()  # The first and the last request for the reply that it owes.
    is_requesting: bool = False  # A request to the model is in flight.
    replied_at: datetime | None = None  # When the API last answered it.
    worked_at: datetime | None = None  # When a call last ran to its end, or a reply was finished.
    halt: Halt | None = None
    halts: int = 0  # Since the model last replied.
    ended_by: str | None = None
    has_exited: bool = False  # Its transcript ends as a clean exit, or /clear, leaves it.
    continued_in: str | None = None
    is_torn: bool = False  # A line since its last reply cannot be read, so a call may be open.
    is_obscure: bool = False  # A record since its last step is of a kind that omcd does not know.
    unfamiliar: tuple[str, ...] = ()  # The kinds of all such records.

    prompts: tuple[PromptMark, ...] = ()
    job: int = 0  # A digest of its first prompt, which tells one headless job from another.
    command: PromptMark | None = None  # A slash command, until it shows whether it asks for work.
    attended_at: datetime | None = None  # When a person last typed or answered anything.
    bypasses: bool = False  # It asks for no permission.
    queued: Mapping[int, datetime] = {}  # A digest of each text that it has lately taken in.
    is_told: bool = False  # A line from omcd awaits its reply.
    revivals: tuple[datetime, ...] = ()  # When the model replied to such a line.
    goal: Literal["set", "paused"] | None = None
    timers: Mapping[int, Timer] = {}
    tasks: Mapping[str, BackgroundTask] = {}
    edits: Mapping[int, OpenCall] = {}  # The last of each file.
    made: Mapping[str, Made] = {}  # Commits and pull requests.
    repetition: Repetition = Repetition()
    quotas: tuple[Quota, ...] = ()
    memo: str = ""

    code_edit: Mark | None = None  # The last.
    own_todos: int = 0  # Those that are open.
    shared_todos: Mapping[str, Todo] = {}

    # `LastSteps` fills these, and the fold only clears them.
    closing: Closing = Closing.STATEMENT  # How its last words end.
    admits_failure: bool = False  # They say that a check fails.
    checks: tuple[LastCheck, ...] = ()  # The last since its last prompt, and then its last tests.
    commit: LastCommit | None = None
    purposes: Mapping[str, Purpose] = {}  # Of its open shell calls.

    # Its last successful call, and what has happened since.
    last_success: datetime | None = None
    blocked_stops: int = 0
    failures: Mapping[int, FailedCall] = {}

    # No transcript fills these. Whoever finds the file does.
    path: str = ""
    written_at: datetime = UNDATED
    agent_id: str | None = None
    parent_id: str | None = None
    is_hidden: bool = False  # It could not be read.

    @property
    def is_unfinished(self) -> bool:
        return bool(self.calls or self.owes_reply)

    @property
    def moves_at(self) -> datetime:
        """Its last step, or the end of a wait that it has announced."""
        return max([self.at, *(call.waits_until for call in self.calls if call.waits_until)])

    @property
    def has_begun(self) -> bool:
        """Whether the model has been asked anything."""
        is_answered = self.reply != LastReply() or self.repetition.replies or self.halt
        return bool(self.prompts or self.is_unfinished or is_answered)

    @property
    def is_retrying(self) -> bool:
        return self.owes_reply and len(self.tries) > 1

    @property
    def ending(self) -> Ending:
        if self.halt:
            return Ending.ERROR
        if self.ended_by in ("interrupt", "brake"):
            return Ending.INTERRUPT
        if self.is_unfinished or self.ended_by:
            return Ending.CUT
        asks = self.closing is Closing.REQUEST
        if self.was_denied and (self.is_headless or not asks):
            return Ending.DENIAL
        return Ending.QUESTION if asks else Ending.REPLY

    @property
    def is_in_mid_run(self) -> bool:
        """Whether its turn is open, or it waits for an agent in the background."""
        return self.is_unfinished or bool(self.in_background("agent"))

    @property
    def last_progress(self) -> datetime:
        """When it last did real work, or had a word from a person. Trouble after that is new."""
        return max(filter(None, (self.worked_at, self.attended_at, self.began_at)), default=UNDATED)

    def task(self, since: datetime | None = None) -> Quote | None:
        """The prompt that says what the work is: the first since a given time, or else the latest.

        A prompt such as "yes please" is taken only if the thread has no better one.
        """
        prompts = [prompt for prompt in self.prompts if prompt.names_task] or self.prompts
        in_period = [prompt for prompt in prompts if since and prompt.at >= since]
        return self.quote(next(iter(in_period or prompts[-1:]), None))

    def in_background(self, *kinds: str) -> list[str]:
        return [task_id for task_id, task in self.tasks.items() if task.status in kinds]

    def quote(self, part: OpenCall | Halt | Mark | None) -> Quote | None:
        call_id = part.id if isinstance(part, OpenCall) else None
        return Quote(self.path, part.offset, call_id) if part else None


def fold(thread: Thread, entry: Entry) -> Thread:
    return _STEPS[type(entry)](thread, entry)


@lru_cache(maxsize=16)  # A reply's records and its bill repeat their ids.
def digest(text: str | None) -> int:
    """A digest that fits SQLite's integers. Replies are stored by it, so it never changes."""
    if not text:
        return 0
    hashed = hashlib.blake2b(text.encode(errors="replace"), digest_size=8)
    return int.from_bytes(hashed.digest(), signed=True)


def _with(known: Mapping[K, V], key: K, value: V, limit: int) -> dict[K, V]:
    """Enter something as the newest, and let the oldest go."""
    others = [item for item in known.items() if item[0] != key]
    return dict([*others[1 - limit :], (key, value)])


def _without(known: Mapping[K, V], key: K) -> dict[K, V]:
    return {other: value for other, value in known.items() if other != key}


def _stepped(thread: Thread, entry: Entry, **changes: object) -> Thread:
    """Take a step, which leaves behind how the last turn ended."""
    # As it shuts down, Claude Code may still write what became of the work that it has killed.
    is_aftermath = thread.has_exited and isinstance(entry, Result | Notice | TurnEnd)
    return replace(
        thread,
        at=entry.at or UNDATED,
        halt=None,
        ended_by=None,
        has_exited=is_aftermath,
        continued_in=thread.continued_in if is_aftermath else None,
        command=None,
        is_partial=False,
        tries=(),
        is_requesting=False,
        is_obscure=False,
        **changes,
    )


def _opened(thread: Thread, entry: Entry) -> Thread:
    """Open a turn, since something has been put before the model."""
    reply = replace(thread.reply, is_answered=True)
    return _stepped(thread, entry, owes_reply=not thread.calls, reply=reply)


def _prompted(thread: Thread, prompt: Prompt) -> Thread:
    thread = replace(thread, job=thread.job or digest(prompt.text))
    return _afresh(_asked(_opened(thread, prompt), _mark(prompt)))


def _commanded(thread: Thread, command: Command) -> Thread:
    ended = _ended(thread, TurnEnd(command.at, command.offset, "local"))
    return replace(ended, command=_mark(command))


def _injected(thread: Thread, injected: Injected) -> Thread:
    # A command that asks for work is followed by its text for the model.
    plan = _mark(injected) if injected.text else None
    return _asked(_opened(thread, injected), thread.command or plan)


def _mark(entry: Prompt | Command | Injected) -> PromptMark:
    return PromptMark(entry.at or UNDATED, entry.offset, names_task(entry.text))


def _noticed(thread: Thread, notice: Notice) -> Thread:
    return replace(_afresh(_opened(thread, notice)), is_told=notice.is_from_omcd)


def _stop_blocked(thread: Thread, stop: BlockedStop) -> Thread:
    return replace(_opened(thread, stop), blocked_stops=thread.blocked_stops + 1)


def _task_changed(thread: Thread, state: TaskState) -> Thread:
    task = BackgroundTask(state.at or thread.at, state.status)
    tasks = _with(thread.tasks, state.task_id, task, _LISTED)
    return replace(thread, tasks=tasks, timers=_without(thread.timers, digest(state.task_id)))


def _monitor_set(thread: Thread, monitor: MonitorSet) -> Thread:
    at = monitor.at or thread.at
    timer = Timer(at, None, at + monitor.lifetime if monitor.lifetime else None)
    return replace(thread, timers=_with(thread.timers, digest(monitor.task_id), timer, _LISTED))


def _todos_changed(thread: Thread, todos: Todos) -> Thread:
    if todos.is_own_list:
        return replace(thread, own_todos=sum(todos.are_open.values()))
    shared = thread.shared_todos
    for name, is_open in todos.are_open.items():
        shared = _with(shared, name, Todo(todos.at or thread.at, is_open), _LISTED)
    return replace(thread, shared_todos=shared)


def _queued(thread: Thread, queued: LineQueued) -> Thread:
    key, at = digest(queued.text.strip()), queued.at or thread.at
    return replace(thread, queued=_with(thread.queued, key, at, _QUEUED_KEPT))


def _titled(thread: Thread, title: Title) -> Thread:
    if title.is_chosen:
        return replace(thread, chosen_title=title.offset)
    return replace(thread, made_title=title.offset)


def _exited(thread: Thread, left: Exit) -> Thread:
    # A person who approves a plan and clears the context leaves the plan's call unanswered.
    if thread.calls and all(call.kind is ToolKind.PLAN for call in thread.calls):
        thread = replace(thread, calls=(), last_words=None, closing=Closing.STATEMENT)
    return replace(thread, has_exited=True, continued_in=left.continued_in or thread.continued_in)


def _requested(thread: Thread, request: Request) -> Thread:
    if not (request.is_for_reply and thread.owes_reply):
        return replace(thread, is_requesting=True)
    return replace(thread, is_requesting=True, tries=(*thread.tries[:1], request.at or thread.at))


def _obscured(thread: Thread, record: Unfamiliar) -> Thread:
    """Take an unfamiliar record for a sign of life. It moves no turn that is over."""
    kinds = dict.fromkeys((*thread.unfamiliar, record.kind[:_KIND_LENGTH]))
    at = max(thread.at, record.at) if record.at and thread.is_unfinished else thread.at
    return replace(thread, at=at, is_obscure=True, unfamiliar=tuple(kinds)[:_KINDS_KEPT])


def _afresh(thread: Thread) -> Thread:
    """Start the count of repeats again. Whatever a person or an agent says is new."""
    return replace(thread, repetition=Repetition())


def _asked(thread: Thread, prompt: PromptMark | None) -> Thread:
    if prompt is None:
        return thread
    first, later = thread.prompts[:1], thread.prompts[1:]
    prompts, goal = (*first, *later[2 - _PROMPTS_KEPT :], prompt), thread.goal and "set"
    return replace(
        thread,
        prompts=prompts,
        attended_at=prompt.at,
        is_told=False,
        goal=goal,
        was_denied=False,
        checks=(),
        commit=None,
    )


def _placed(thread: Thread, place: Place) -> Thread:
    # In the middle of a rebase there is no branch, and another folder has its own.
    branches = {thread.branch, place.branch}
    has_changed = len(branches - {None, "", "HEAD"}) == 2 and place.folder == thread.folder
    return replace(
        thread,
        branch_changed_at=place.at if has_changed else thread.branch_changed_at,
        began_at=thread.began_at or place.at,
        session_id=thread.session_id or place.session,
        first_folder=thread.first_folder or place.folder,
        folder=place.folder or thread.folder,
        branch=place.branch or thread.branch,
        teammate=thread.teammate or place.teammate,
        marks_its_process=thread.marks_its_process or place.marks_its_process,
        is_headless=thread.is_headless if place.is_headless is None else place.is_headless,
    )


def _replied(thread: Thread, reply: Reply) -> Thread:
    thread = _with_reply(thread, reply)
    if thread.is_told:
        thread = replace(
            thread, is_told=False, revivals=(*thread.revivals[1 - _LISTED :], thread.at)
        )
    thread = replace(
        thread,
        is_partial=reply.is_partial,
        owes_reply=reply.keeps_turn and not thread.calls,
        halts=0,
        replied_at=reply.at,
    )
    if not reply.text.strip():
        return thread
    return replace(
        thread,
        last_words=Mark(thread.at, reply.offset),
        worked_at=thread.worked_at if reply.is_partial else thread.at,
    )


def _with_reply(thread: Thread, reply: Reply) -> Thread:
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
    command = bytes(call.arguments) if call.kind is ToolKind.SHELL else b""
    target = "" if command else call.target
    opened = OpenCall(
        call.tool,
        call.kind,
        call.id,
        call.at or UNDATED,
        call.offset,
        crc32(call.arguments, crc32(call.tool.encode(errors="replace"))),
        digest(target),
        call.kind is ToolKind.EDIT and not _PROSE_OR_DATA.search(target),
        call.waits is not None or (b"sleep" in command and sleeps(call.target)),
        names_git(command),
        call.at + call.waits if call.at and call.waits else None,
    )
    if opened.names_git and may_move_branch(command):
        thread = replace(thread, moved_branch_at=opened.at)
    repetition = thread.repetition
    if repetition.is_counted:  # An open call may yet bring something.
        repetition = replace(repetition, replies=repetition.replies - 1, is_counted=False)
    return replace(
        thread,
        calls=(*thread.calls, opened),
        owes_reply=False,
        repetition=repetition,
        is_partial=False,
        closing=Closing.STATEMENT,
        admits_failure=False,
    )


def _will_yield(thread: Thread, entry: WillYield) -> Thread:
    calls = tuple(
        replace(call, yields_after=entry.after) if call.id == entry.call_id else call
        for call in thread.calls
    )
    return replace(thread, calls=calls, at=max(thread.at, entry.at or UNDATED))


def _answered(thread: Thread, result: Result) -> Thread:
    call = next((call for call in thread.calls if call.id == result.call_id), None)
    calls = tuple(other for other in thread.calls if other is not call)
    reply = replace(thread.reply, is_answered=True)
    thread = _stepped(
        thread, result, calls=calls, owes_reply=not calls, reply=reply, was_denied=result.is_denied
    )
    if result.declined or (call and call.kind.is_for_person and not result.error):
        return replace(_afresh(thread), attended_at=thread.at)
    if call and (not result.error or result.has_exit_code):
        last_run = max(call.at, thread.last_run or UNDATED)
        thread = replace(thread, last_run=last_run, worked_at=thread.at)
    if result.error:
        summary = (
            f"{call.tool if call else 'a call'} {'is denied' if result.is_denied else 'fails'}"
        )
        failure = FailedCall(1, result.offset, result.call_id, summary)
        thread = _failed(thread, error_line(result.error), failure)
    else:
        thread = replace(thread, last_success=thread.at, blocked_stops=0, failures={})
        thread = _succeeded(thread, call) if call else thread
    return replace(thread, repetition=_compared(thread, call, result)) if call else thread


def _succeeded(thread: Thread, call: OpenCall) -> Thread:
    if call.kind is ToolKind.ANSWER:
        return replace(thread, owes_reply=False)
    if not call.target:
        return thread
    if call.kind is ToolKind.EDIT:
        code_edit = Mark(call.at, call.offset) if call.edits_code else thread.code_edit
        edits = _with(thread.edits, call.target, call, _LISTED)
        return replace(thread, edits=edits, code_edit=code_edit)
    killed = BackgroundTask(thread.at, "killed")
    tasks = {k: killed if digest(k) == call.target else task for k, task in thread.tasks.items()}
    return replace(thread, tasks=tasks, timers=_without(thread.timers, call.target))


def _compared(thread: Thread, call: OpenCall, result: Result) -> Repetition:
    """Count a reply as nothing new once all its calls are answered as they were before."""
    before = thread.repetition
    told = (
        _VOLATILE.sub("", result.error).encode(errors="replace") if result.error else result.output
    )
    if (pair := crc32(told, call.digest)) not in before.seen:
        seen = (*before.seen[1 - _CALLS_COMPARED :], pair)
        return Repetition(seen=seen, has_news=True, since=result.at)
    took = (result.at - call.at).total_seconds() if result.at and call.at != UNDATED else 0.0
    seconds = (*before.seconds[1 - _DURATIONS_KEPT :], 0.0 if result.error else took)
    has_slept = before.has_slept or call.sleeps
    after = replace(before, seconds=seconds, has_slept=has_slept)
    if thread.calls or before.has_news:
        return after
    return replace(after, replies=before.replies + 1, call=call, is_counted=True)


def _failed(thread: Thread, error: str, failure: FailedCall) -> Thread:
    key = digest(_VOLATILE.sub("", error))
    if key in thread.failures:
        failure = replace(failure, times=thread.failures[key].times + 1)
    return replace(thread, failures=_with(thread.failures, key, failure, _ERRORS_KEPT))


def _halted(thread: Thread, error: ApiError) -> Thread:
    resets_at = error.resets_at if error.cause.reason is SessionHalted.USAGE_LIMIT else None
    thread = _stepped(_asked(thread, thread.command), error, calls=(), owes_reply=False)
    summary = f"API error {error.status or error.cause.reason}"
    thread = _failed(thread, summary, FailedCall(1, error.offset, None, summary))
    halt = Halt(error.cause, error.status, resets_at, error.offset)
    return replace(thread, halt=halt, halts=thread.halts + 1, replied_at=error.at)


def _announced(thread: Thread, announcement: Announcement) -> Thread:
    match announcement.what:
        case "will_go_on":
            return replace(thread, halt=thread.halt and replace(thread.halt, will_go_on=True))
        case "goal_set":
            return replace(thread, goal="set")
        case "goal_paused":
            return replace(thread, goal="paused")
        case "goal_over":
            return replace(thread, goal=None)


def _timer_set(thread: Thread, timer: TimerSet) -> Thread:
    key, at = digest(timer.timer_id), timer.at or thread.at
    if timer.due is None:
        return replace(thread, timers=_without(thread.timers, key))
    expires = at + timer.lifetime if timer.lifetime else None
    return replace(thread, timers=_with(thread.timers, key, Timer(at, timer.due, expires), _LISTED))


def _ticked(thread: Thread, tick: Tick) -> Thread:
    key, at = digest(tick.timer_id), thread.at
    if (timer := thread.timers.get(key)) is None:
        # A wake-up is given its id only as it fires.
        return replace(thread, timers=_without(thread.timers, digest(WAKEUP)))
    if timer.expires is None:
        return replace(thread, timers=_without(thread.timers, key))
    due = at + tick.period + min(tick.period / 2, _LONGEST_JITTER) if tick.period else None
    return replace(thread, timers={**thread.timers, key: Timer(at, due, timer.expires)})


def _delivered(thread: Thread, delivery: Artifact) -> Thread:
    made = thread.made
    if delivery.name in made:  # A pull request is named again and again.
        return thread
    if delivery.kind == "amended":
        made = _without(made, next((k for k in reversed([*made]) if made[k].kind == "commit"), ""))
    kind = "pull_request" if delivery.kind == "pull_request" else "commit"
    return replace(
        thread, made=_with(made, delivery.name, Made(delivery.at or thread.at, kind), _LISTED)
    )


def _billed(thread: Thread, usage: Usage) -> Thread:
    """Take an agent's reply for a sign of life, where older versions kept it with its parent's."""
    is_life = usage.agent_id and usage.at and thread.calls
    return replace(thread, at=max(thread.at, usage.at or UNDATED)) if is_life else thread


def _compacted(thread: Thread, compaction: Compaction) -> Thread:
    """Note a compaction. It neither opens a turn nor ends one, but fixes a full context."""
    if thread.is_unfinished:
        return replace(thread, at=compaction.at or UNDATED)
    is_cured = thread.halt and thread.halt.reason is SessionHalted.CONTEXT
    return replace(thread, halt=None, ended_by="interrupt") if is_cured else thread


def _ended(thread: Thread, end: TurnEnd) -> Thread:
    """End a turn. What a person then does at the terminal leaves its ending as it is."""
    by: str | None = end.by
    if end.by in ("local", "interrupt"):
        thread = replace(_afresh(thread), attended_at=end.at)
        by = "interrupt" if thread.is_unfinished or end.by == "interrupt" else None
    elif end.by == "model" or (end.by == "program" and not thread.is_unfinished):
        by = None
    if by == "interrupt":
        thread = replace(thread, timers=_without(thread.timers, digest(WAKEUP)))
    thread = replace(_stepped(thread, end), ended_by=by) if by else thread
    return replace(thread, calls=(), owes_reply=False, is_partial=False, is_requesting=False)


# A test holds that each kind of entry is here.
_STEPS: dict[type[Entry], Callable[[Thread, Any], Thread]] = {
    Announcement: _announced,
    ApiError: _halted,
    BlockedStop: _stop_blocked,
    Call: _called,
    Command: _commanded,
    Compaction: _compacted,
    Damage: lambda thread, _: replace(thread, is_torn=True),
    Artifact: _delivered,
    Exit: _exited,
    Injected: _injected,
    Memo: lambda thread, memo: replace(thread, memo=memo.text),
    MonitorSet: _monitor_set,
    Notice: _noticed,
    Permissions: lambda thread, entry: replace(thread, bypasses=entry.are_bypassed),
    Place: _placed,
    Prompt: _prompted,
    LineQueued: _queued,
    QuotaFigures: lambda thread, entry: replace(thread, quotas=entry.quotas),
    Reply: _replied,
    Request: _requested,
    Result: _answered,
    TaskState: _task_changed,
    Tick: lambda thread, tick: _afresh(_ticked(_stepped(thread, tick), tick)),
    TimerSet: _timer_set,
    Title: _titled,
    Todos: _todos_changed,
    TurnEnd: _ended,
    Unfamiliar: _obscured,
    Usage: _billed,
    WillYield: _will_yield,
}
