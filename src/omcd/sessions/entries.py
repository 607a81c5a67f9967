"""What happens in a conversation, whichever program recorded it.

`key` tells an entry from all others, and is the same in a copy. `time` is as it was written.
"""

import re
from enum import IntEnum
from typing import Literal, NamedTuple

from omcd.host.values import as_list, as_record, as_text
from omcd.model.facts import Record
from omcd.model.spend import Tokens


class Prompt(NamedTuple):
    """Words that a person typed."""

    key: str | None
    time: object
    text: str


class Reply(NamedTuple):
    key: str | None
    time: object
    message_id: str | None
    is_subagents: bool = False  # Older versions kept these in the main transcript.


class Call(NamedTuple):
    id: str
    tool: str
    input: Record


class Result(NamedTuple):
    key: str | None
    time: object
    call_id: str
    error: str | None = None
    declined: bool = False  # A person refused the call, or stopped it.
    feedback: str | None = None  # What the person said in declining.
    folder: str | None = None  # Where the call ran, if the record says.
    returned_agent: str | None = None  # The subagent whose report this is.
    output: object = None  # For `text_of`, which most readers can spare themselves.


class ApiError(NamedTuple):
    """A request failed for good, which ends the turn."""

    time: object
    kind: str
    status: int | None = None
    cause: str | None = None  # Finer than `kind`, where the record has that.
    resets_at: object = None
    text: str = ""


class BlockedStop(NamedTuple):
    """A Stop hook sent the model back to work."""

    time: object


class Notice(NamedTuple):
    """Word from an agent or a background task."""

    time: object
    task_id: str | None = None
    status: str | None = None


class Injected(NamedTuple):
    """Other text that a program put before the model, such as a brief, a skill or a summary."""

    time: object
    text: str = ""  # Only of a plan that is handed over, which says what a session is for.


class TurnEnd(NamedTuple):
    """From here on, the model owes nothing."""

    time: object
    by: Literal["model", "person", "hook"]


class Exit(NamedTuple):
    """The process left the session in good order."""

    continued_in: str | None = None


class Step(IntEnum):
    """What follows a reply. Of a reply's several records, the highest counts. It is stored."""

    NOTHING = 0
    CALL = 1
    QUESTION = 2
    ERROR = 3


class Usage(NamedTuple):
    """What one request was billed. A reply's records each repeat it, and may disagree."""

    key: str
    time: object
    model: str
    tokens: Tokens
    hour_cache_write: int = 0
    searches: int = 0
    is_fast: bool = False
    is_us_only: bool = False
    step: Step = Step.NOTHING
    agent_id: str | None = None  # Only where the file is not the agent's own.


Entry = (
    Prompt
    | Reply
    | Call
    | Result
    | ApiError
    | BlockedStop
    | Notice
    | Injected
    | TurnEnd
    | Exit
    | Usage
)

SHELL_TOOLS = frozenset({"Bash", "exec", "exec_command", "shell", "shell_command"})
EDITING_TOOLS = frozenset(
    {"Edit", "MultiEdit", "NotebookEdit", "Write", "apply_patch", "edit_file", "write_file"}
)

_EXIT_LINE = re.compile(r"(Error: )?Exit code:? -?\d+|STDERR:|Traceback \(most recent call last\):")
_ERROR_WORDS = re.compile(
    r"error|fail|fatal|not found|no such|cannot|can't|denied|missing|unknown|no module",
    re.IGNORECASE,
)
_LINES_SEARCHED = 200


def text_of(content: object) -> str:
    """The text of a message, which is a string or a list of blocks."""
    if isinstance(content, str):
        return content
    texts = (as_text(as_record(block).get("text")) for block in as_list(content))
    return "\n".join(filter(None, texts))


def error_line(error: str) -> str:
    """The line that says most about a failed call. "Exit code 1" says nothing."""
    lines = [line.strip() for line in error.split("\n", _LINES_SEARCHED)[:_LINES_SEARCHED]]
    telling = [line for line in lines if line and not _EXIT_LINE.fullmatch(line)]
    return next(filter(_ERROR_WORDS.search, telling), telling[0] if telling else lines[0])
