"""All that omcd knows of one conversation. `fold.py` builds it from the transcript's entries.

A `Thread` is stored between reads. It holds times, counts, digests and offsets, and nothing that
was typed, run or replied.
"""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from omcd.model.facts import Quota, Quote
from omcd.transcripts.edits import Edits
from omcd.transcripts.parts import UNDATED, Mark, OpenCall, Part
from omcd.transcripts.prompts import PromptMark
from omcd.transcripts.repetition import Repetition, Setbacks
from omcd.transcripts.replies import Closing
from omcd.transcripts.results import Results
from omcd.transcripts.timers import Timers
from omcd.transcripts.todos import TodoLists
from omcd.transcripts.turn import ENDED, AwaitingModel, Ended, Halt, InCalls, InStopHooks, Turn

COMPACTIONS_KEPT = 10  # So many with no edit or commit between them are a loop.
# The program works on a goal that is "set". It has stopped work on any other, which is not met.
Goal = Literal["set", "paused", "blocked", "limited"]


class LastReply(Part, frozen=True):
    key: int = 0  # It is `message`, unless the reply before had that id too.
    message: int = 0
    request: int = 0
    is_answered: bool = False  # A result or a prompt has come since its last record.


class BackgroundTask(Part, frozen=True):
    """An agent or a background command, as its parent last heard of it."""

    at: datetime
    status: str


class RunCounts(Part, frozen=True):
    """What a thread has done since its last prompt."""

    has_replied: bool = False
    calls: int = 0  # Those that have been answered.
    failed_calls: int = 0
    compactions: tuple[datetime, ...] = ()  # The latest few.
    sent_back_at: datetime | None = None  # When a Stop hook last made the model go on.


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
    has_client: bool = False  # See `Place`.
    teammate: str | None = None
    has_visible_process: bool = False
    branch_changed_at: datetime | None = None
    moved_branch_at: datetime | None = None  # Its own last command that could have changed it.
    chosen_title: int | None = None
    made_title: int | None = None

    turn: Turn = ENDED
    reply: LastReply = LastReply()
    last_words: Mark | None = None
    was_denied: bool = False  # Its last call was.
    last_run: datetime | None = None  # The start of the last call that ran to its end.
    last_request: datetime | None = None  # The last `Usage.requested_at`.
    is_requesting: bool = False  # A request to the model is in flight.
    replied_at: datetime | None = None  # When the API last answered it.
    worked_at: datetime | None = None  # When a call last ran to its end, or a reply was finished.
    halts: int = 0  # Since the model last replied.
    has_exited: bool = False  # Its transcript ends as a clean exit, or /clear, leaves it.
    continued_in: str | None = None
    # A record since its last reply cannot be read, so a call may be open.
    has_damaged_record: bool = False
    # A record since its last step is of a kind that omcd does not know.
    has_unknown_end: bool = False
    unfamiliar: tuple[str, ...] = ()  # The kinds of all such records.

    prompts: tuple[PromptMark, ...] = ()
    job: int = 0  # A digest of its first prompt, which tells one headless job from another.
    command: PromptMark | None = None  # A slash command, until it shows whether it asks for work.
    attended_at: datetime | None = None  # When a person last typed or answered anything.
    bypasses: bool = False  # It asks for no permission.
    queued: Mapping[int, datetime] = {}  # A digest of each text that it has lately taken in.
    owes_omcd_a_reply: bool = False  # The model has a message from omcd before it.
    revivals: tuple[datetime, ...] = ()  # When the model replied to such a message.
    goal: Goal | None = None
    question: Mark | None = None  # An unanswered `Question`, dated by the last work since.
    tasks: Mapping[str, BackgroundTask] = {}
    quotas: tuple[Quota, ...] = ()
    memo: str = ""

    run: RunCounts = RunCounts()
    timers: Timers = {}
    repetition: Repetition = Repetition()
    setbacks: Setbacks = Setbacks()
    edits: Edits = Edits()
    todos: TodoLists = TodoLists()

    # `LastSteps` fills these, and the fold only clears them.
    closing: Closing = Closing.STATEMENT  # How its last words end.
    admits_failure: bool = False  # They say that a check fails.
    results: Results = Results()

    # No transcript fills these. Whoever finds the file does.
    path: str = ""
    earlier_files: tuple[tuple[datetime, str], ...] = ()  # Each with the start of the next file.
    written_at: datetime = UNDATED
    agent_id: str | None = None
    parent_id: str | None = None
    is_hidden: bool = False  # It could not be read.

    @property
    def is_unfinished(self) -> bool:
        return isinstance(self.turn, AwaitingModel | InCalls | InStopHooks)

    @property
    def calls(self) -> tuple[OpenCall, ...]:
        return self.turn.calls if isinstance(self.turn, InCalls) else ()

    @property
    def tries(self) -> tuple[datetime, ...]:
        return self.turn.tries if isinstance(self.turn, AwaitingModel) else ()

    @property
    def halt(self) -> Halt | None:
        return self.turn if isinstance(self.turn, Halt) else None

    @property
    def ended_by(self) -> str | None:
        return self.turn.by if isinstance(self.turn, Ended) else None

    @property
    def moves_at(self) -> datetime:
        """Its last step, or the end of a wait that it has announced."""
        return max([self.at, *(call.waits_until for call in self.calls if call.waits_until)])

    @property
    def awaited_question(self) -> Mark | None:
        """Its unanswered question, once it only sleeps or has ended its turn."""
        is_asleep = bool(self.calls) and all(call.waits_until for call in self.calls)
        return self.question if is_asleep or self.turn == ENDED else None

    @property
    def has_begun(self) -> bool:
        """Whether the model has been asked anything."""
        is_answered = self.reply != LastReply() or self.repetition.replies or self.halt
        return bool(self.prompts or self.is_unfinished or is_answered)

    @property
    def is_retrying(self) -> bool:
        return len(self.tries) > 1

    @property
    def ending(self) -> Ending:
        if self.halt:
            return Ending.ERROR
        if self.ended_by in ("interrupt", "brake"):
            return Ending.INTERRUPT
        if self.is_unfinished or self.ended_by:
            return Ending.CUT
        asks = self.closing is Closing.REQUEST or self.question is not None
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
        if part is None:
            return None
        at = self.at if isinstance(part, Halt) else part.at
        path = next((path for until, path in self.earlier_files if at < until), self.path)
        return Quote(path, part.offset, part.id if isinstance(part, OpenCall) else None)

    def continuing(self, earlier: "Thread") -> "Thread":
        """Join a thread to the part of it that an earlier transcript holds."""
        edits = replace(
            self.edits,
            files={**earlier.edits.files, **self.edits.files},
            made={**earlier.edits.made, **self.edits.made},
            commit_calls=(*earlier.edits.commit_calls, *self.edits.commit_calls),
        )
        return replace(
            self,
            earlier_files=(*earlier.earlier_files, (self.began_at or self.at, earlier.path)),
            began_at=earlier.began_at or self.began_at,
            prompts=(*earlier.prompts, *self.prompts),
            attended_at=self.attended_at or earlier.attended_at,
            edits=edits,
        )
