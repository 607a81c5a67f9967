"""What happens in a conversation, whichever program recorded it.

An entry's `key` tells it from all others, and is the same in a copy of the transcript.
"""

import json
import re
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from enum import IntEnum, StrEnum
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Raw, Struct

from omcd.model.events import SessionHalted
from omcd.model.facts import Quota, Record
from omcd.model.spend import Tier, Tokens

# No request comes near this, and sums of it still fit in SQLite's integers.
TokenCount = Annotated[int, Meta(ge=0, lt=10**12)]


class Entry(Struct, frozen=True, gc=False):
    at: datetime | None
    offset: int  # Of its record in the transcript.


class Place(Entry, frozen=True):
    """Where the entries that follow were written."""

    session: str | None = None
    folder: str | None = None
    branch: str | None = None
    is_headless: bool | None = None  # No person is at it.
    has_client: bool = False  # A program runs it through the SDK, and may answer its questions.
    teammate: str | None = None  # As <name>@<team>, if it is a member of another session's team.
    has_visible_process: bool = False  # Any process that runs it can be seen.


class Prompt(Entry, frozen=True):
    """Words that a person typed."""

    key: str | None
    text: str


class SlashCommand(Entry, frozen=True):
    """A slash command that a person typed, with its arguments."""

    text: str


class Reply(Entry, frozen=True):
    """One record of a reply, which may take several."""

    key: str | None
    message_id: str | None = None
    request_id: str | None = None
    text: str = ""
    is_partial: bool = False  # By itself, this record does not end the reply.
    is_subagents: bool = False  # Older versions kept these in the main transcript.
    keeps_turn: bool = False  # Its turn goes on, though it makes no call.
    is_final: bool = False  # The model has no more to say. With `keeps_turn`, Stop hooks follow.


class Question(Entry, frozen=True):
    """The model has asked a person something, and goes on without waiting for the answer."""

    text: str


class ToolKind(StrEnum):
    """What a tool does, as far as omcd goes by that."""

    SHELL = "shell"
    READ = "read"
    EDIT = "edit"
    DELEGATE = "delegate"  # While it is open, its thread waits for other threads.
    QUESTION = "question"
    PLAN = "plan"
    CANCEL = "cancel"  # It ends a timer or a background task.
    ANSWER = "answer"  # Its result is a headless run's answer, and no reply follows.
    OTHER = "other"

    @property
    def is_for_person(self) -> bool:
        return self in (ToolKind.QUESTION, ToolKind.PLAN)


class Call(Entry, frozen=True):
    """A tool call. An open shell call that is repeated with no command only withdraws its own."""

    id: str
    tool: str
    arguments: Raw | bytes  # As JSON, which most readers can spare themselves.
    kind: ToolKind = ToolKind.OTHER
    # From its input to the command that it runs, the file that it edits, or what it ends.
    find_target: Callable[[Record], str] | None = None
    # How long it says that it will wait, if it does nothing else. A poll says zero.
    waits: timedelta | None = None

    @property
    def target(self) -> str:
        return self.find_target(self.input) if self.find_target else ""

    @property
    def input(self) -> Record:
        value = decoded(self.arguments)
        return value if isinstance(value, dict) else {}


class WillYield(Entry, frozen=True):
    """An open call will return in time, finished or not, unless an approval prompt holds it."""

    call_id: str
    after: timedelta  # From the end of the call before it.


class Result(Entry, frozen=True):
    key: str | None
    call_id: str
    output: Raw | bytes = b""  # As JSON.
    error: str | None = None
    declined: bool = False  # A person refused the call, or stopped it.
    feedback: str | None = None  # What the person said in declining.
    folder: str | None = None  # Where the call ran, if the record says.
    is_denied: bool = False  # The permission rules refused it, with no person asked.
    is_cancelled: bool = False  # It failed only because a call beside it did.
    has_exit_code: bool = False  # Though it failed, it ran to its end.
    task_id: str | None = None  # It has not ended, and goes on in the background as this.

    @property
    def text(self) -> str:
        return text_of(decoded(self.output))


class Cause(NamedTuple):
    """What an API error means, and what a person does about it."""

    reason: SessionHalted
    story: str  # As "was stopped by ..." would go on.
    fix: str  # What a person does before the session can go on, if anything.
    passes: bool = False  # Whether trying again later is enough.


class ApiError(Entry, frozen=True):
    """A request failed for good, which ends the turn."""

    cause: Cause
    status: int | None = None
    resets_at: datetime | None = None
    text: str = ""


class BlockedStop(Entry, frozen=True):
    """A Stop hook sent the model back to work."""


class Notice(Entry, frozen=True):
    """Word from an agent, a background task or another session."""

    is_from_omcd: bool = False


class TaskState(Entry, frozen=True):
    """An agent or a background command has begun or ended."""

    task_id: str
    status: str  # While it runs, "agent" or "command".


class MonitorSet(Entry, frozen=True):
    """A background task has begun whose every event wakes the model."""

    timer_id: str  # The id of the task.
    lifetime: timedelta | None


class Todos(Entry, frozen=True):
    """Whether each of some todos is open."""

    are_open: Mapping[str, bool]
    is_own_list: bool = False  # They are the whole of the thread's own list. Others are shared.


class Injected(Entry, frozen=True):
    """Other text that a program put before the model, such as a brief or a skill."""

    text: str = ""  # Set only for an approved plan: its title, which is the session's task.


class Compaction(Entry, frozen=True):
    """A summary has taken the place of the conversation so far."""


class TurnEnd(Entry, frozen=True):
    """From here on, the model owes nothing.

    "local" is a person at the terminal. "refusal" is a prompt that never reached the model, because
    a hook refused it or its skill failed.
    """

    by: Literal["model", "interrupt", "local", "hook", "brake", "limit", "program", "refusal"]


class MessageQueued(Entry, frozen=True):
    """A text has been taken in, to be put before the model."""

    text: str


class Permissions(Entry, frozen=True):
    are_bypassed: bool  # No person is asked to approve a call.


class Request(Entry, frozen=True):
    """One try at asking the model."""

    is_for_reply: bool = True  # Others, such as for a summary, are no step of the conversation.


class Unfamiliar(Entry, frozen=True):
    """A record of a kind that omcd does not know. It may be any step at all."""

    kind: str


class Announcement(Entry, frozen=True):
    """What the program says of the run."""

    what: Literal["will_go_on", "goal_set", "goal_paused", "goal_over"]


class TimerSet(Entry, frozen=True):
    timer_id: str
    due: datetime | None  # None if it has been cancelled.
    lifetime: timedelta | None = None  # Only of one that fires again and again.


class Tick(Entry, frozen=True):
    """A timer has fired."""

    timer_id: str
    period: timedelta | None  # The longest that it can take to fire again, if that is plain.


class Artifact(Entry, frozen=True):
    kind: Literal["commit", "amended", "pull_request"]
    name: str


class Title(Entry, frozen=True):
    text: str
    is_chosen: bool  # By a person. Otherwise a model made it from the prompt.


class Exit(Entry, frozen=True):
    """The process left the session in good order."""

    continued_in: str | None = None


class QuotaFigures(Entry, frozen=True):
    """What a reply said of the plan's windows. The account is left to whoever finds the file."""

    quotas: tuple[Quota, ...]


class Memo(Entry, frozen=True):
    """What a parser must know in order to go on from here."""

    text: str


class Damage(Entry, frozen=True):
    """A record that cannot be read."""


class Step(IntEnum):
    """What follows a reply. Of a reply's several records, the highest counts. It is stored."""

    NOTHING = 0
    CALL = 1
    QUESTION = 2
    ERROR = 3


class Usage(Entry, frozen=True):
    """What one request was billed. A reply's records each repeat it, and may disagree."""

    key: str
    model: str
    tokens: Tokens
    hour_cache_write: int = 0
    searches: int = 0
    tier: Tier = Tier.STANDARD
    is_us_only: bool = False
    step: Step = Step.NOTHING
    agent_id: str | None = None  # Only where the file is not the agent's own.
    part: str = ""  # Tells an advisor's request from the reply that holds it.
    requested_at: datetime | None = None  # Its earliest start, if the brake could have held it.


OMCD_LEAD = "From omcd, the supervisor"  # How each of the daemon's messages begins.
WAKEUP = "wakeup"  # The id of the timer that the model sets for itself, of which there is one.

COLOUR = re.compile(r"\x1b\[[\d;]*m")
_EXIT_LINE = re.compile(r"(Error: )?Exit code:? -?\d+|STDERR:|Traceback \(most recent call last\):")
# From the surest sign that a line names an error to the weakest. A banner may have the last.
_ERROR_SIGNS = (
    re.compile(
        r"(?<![\w./])(?<!except )[\w.]*(error|exception|fatal|panic)(\[\w+\]| TS\d+)?:\s*\S"
        r"|^(\S+ )?\S+\.\w+:\d+(:\d+)?: (?!warn|note)"
        r"|^(--- FAIL|FAILED )|npm (ERR!|error) (?!code)",
        re.IGNORECASE,
    ),
    re.compile(
        r"not found|no such|cannot|can't|could not|denied|refused|no module|no matches|not exist"
        r"|(missing|unknown|illegal|invalid|unrecognized|unexpected) \w",
        re.IGNORECASE,
    ),
    re.compile(r"\b(errors?|fail(s|ed|ure)?|fatal)\b|^usage:", re.IGNORECASE),
)
_NO_ERROR = re.compile(
    r"\W*(warn|note\b|hint\b|welcome\b|last (failed )?login|.*\b0 (err|fail))", re.IGNORECASE
)
_LINES_SEARCHED = 100  # At each end.
_LINE_LENGTH = 1000


def decoded(raw: Raw | bytes) -> object:
    try:
        return msgspec.json.decode(raw)
    except ValueError:  # It is empty, or has a lone surrogate or a stray byte.
        return json.loads(bytes(raw).decode(errors="replace") or "null")


def text_of(content: object) -> str:
    """The text of a message, which is a string or a list of blocks."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    texts = (block.get("text") for block in content if isinstance(block, dict))
    return "\n".join(text for text in texts if text and isinstance(text, str))


def error_line(error: str) -> str:
    """The line that names a failed call's error. "Exit code 1" does not, nor does a banner."""
    lines = [line.strip()[:_LINE_LENGTH] for line in COLOUR.sub("", error).splitlines()]
    del lines[_LINES_SEARCHED:-_LINES_SEARCHED]
    telling = [line for line in lines if line and not _EXIT_LINE.fullmatch(line)]
    suspects = [line for line in telling if not _NO_ERROR.match(line)]
    named = (line for sign in _ERROR_SIGNS for line in suspects if sign.search(line))
    # A program's last words come nearest to its failure, and a tool's first.
    has_exited = len(telling) < sum(map(bool, lines))
    return next(named, None) or "".join((telling[-1:] if has_exited else telling[:1]) or lines[:1])
