"""What the rules conclude from the facts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Literal, NamedTuple

from omcd.base.wording import count
from omcd.model.events import Level, Reason, Section
from omcd.model.facts import (
    Account,
    Agent,
    Baseline,
    LastActive,
    Mode,
    Process,
    Quote,
    Record,
    StateFile,
)
from omcd.model.subjects import Subject


class Remedy(NamedTuple):
    """What a change does, as "omcd will ..." and as "omcd has ..." would go on."""

    planned: str
    done: str


class Close(NamedTuple):
    agent: Agent
    status: Literal["completed", "failed"]

    @property
    def remedy(self) -> Remedy:
        return Remedy("close its record", "closed its record")


class Deactivate(NamedTuple):
    modes: tuple[Mode, ...]
    cancel_for: str | None = None  # The live session that also gets a cancel signal.

    @property
    def remedy(self) -> Remedy:
        if self.cancel_for:
            return Remedy("stop it", "stopped it")
        return Remedy("expire it", "expired it")


class Quarantine(NamedTuple):
    files: tuple[StateFile, ...]
    spares: tuple[Subject, ...] = ()  # What an undo spares, if not the verdict's subject.

    @property
    def remedy(self) -> Remedy:
        moved = f"{count(len(self.files), 'file')} to quarantine"
        return Remedy(f"move {moved}", f"moved {moved}")


class Brake(NamedTuple):
    """A marker for the hook: one that holds a process, or one that ends its turn."""

    process: Process
    account: Account
    spares: tuple[Subject, ...]
    transcript: str | None

    @property
    def remedy(self) -> Remedy:
        return Remedy("put the brake on", "put the brake on")


class Tell(NamedTuple):
    """A line for a live session's inbox."""

    process: Process
    text: str
    trouble: Subject | None = None  # What it is about, if the daemon sends it.

    @property
    def remedy(self) -> Remedy:
        return Remedy("send it a line", "sent it a line")


Change = Close | Deactivate | Quarantine | Brake | Tell


class Urgency(StrEnum):
    """Whether a person hears of a verdict, and how. Its value is stored with each incident."""

    OLD = "old"  # It is older than `debris_age`.
    LOGGED = "logged"  # It needs nobody, or not yet.
    NEWS = "news"  # It needs nobody, but is worth a message.
    SHOWN = "shown"  # It is too young to be an incident, or the person knows of it.
    QUIET = "quiet"  # omcd is trying to end it by itself.
    FOLLOW_UP = "follow_up"  # It stands because of an action, which has been logged.
    ALARM = "alarm"

    @property
    def needs_person(self) -> bool:
        return _ROUTES[self].needs_person

    @property
    def is_logged(self) -> bool:
        return _ROUTES[self].is_logged

    @property
    def is_sent(self) -> bool:
        return _ROUTES[self].is_sent


class _Route(NamedTuple):
    needs_person: bool  # It stands first in `status`.
    is_logged: bool
    is_sent: bool


_ROUTES = {
    Urgency.OLD: _Route(needs_person=False, is_logged=True, is_sent=False),
    Urgency.LOGGED: _Route(needs_person=False, is_logged=True, is_sent=False),
    Urgency.NEWS: _Route(needs_person=False, is_logged=True, is_sent=True),
    Urgency.SHOWN: _Route(needs_person=True, is_logged=False, is_sent=False),
    Urgency.QUIET: _Route(needs_person=True, is_logged=True, is_sent=False),
    Urgency.FOLLOW_UP: _Route(needs_person=True, is_logged=False, is_sent=True),
    Urgency.ALARM: _Route(needs_person=True, is_logged=True, is_sent=True),
}


@dataclass(frozen=True, slots=True)
class Verdict:
    """Trouble that a rule has found. `fields` only go into its event; nothing goes by them."""

    reason: Reason
    subject: Subject
    message: str
    path: str
    fields: Record = field(default_factory=dict)
    level: Level = "warning"
    urgency: Urgency = Urgency.ALARM
    target: str | None = None  # The agent's id or the mode's name, as `why` takes it.
    sessions: tuple[str, ...] = ()  # Those whose evidence it rests on, its own first.
    other_paths: tuple[str, ...] = ()  # What else must be readable before it can clear.
    since: datetime | None = None  # The subject's last activity, which dates the trouble.
    signs: tuple[LastActive, ...] = ()
    change: Change | None = None
    command: str | None = None  # What the user would run next.
    advice: str | None = None  # What the user would do, in words. It ends the event's message.
    detail: str | Quote | None = None  # What was typed or run. It goes to no log.
    account: str | None = None
    program: str | None = None
    # The subject under which a session's own rule reports the same trouble.
    stands_for: Subject | None = None
    found_at: datetime | None = None  # When it became trouble, if the facts show that.
    occasion: datetime | None = None  # What tells it from the last of its kind and subject.
    attended_at: datetime | None = None  # When a person last typed in its session.
    headline: str | None = None  # For its notification, if its event's would mislead.
    rests_on_silence: bool = False
    # Its notification waits for the brake's receipt, so that it can say that the session is held.
    awaits_receipt: bool = False

    @property
    def event(self) -> str:
        return self.reason.event().name

    @property
    def section(self) -> Section | None:
        """Its place in `status`."""
        usual = self.reason.event().section
        if self.urgency.needs_person:
            return Section.ATTENTION
        if self.urgency is Urgency.OLD and usual is not Section.UNREADABLE:
            return Section.OLD
        return None if usual is Section.ATTENTION else usual


class Skipped(NamedTuple):
    """Why a rule has found nothing. If it could not tell, the subject's incidents stay open."""

    subject: Subject
    why: str
    is_undecided: bool = False


class RuleFailure(NamedTuple):
    rule: str
    events: tuple[str, ...]
    error: Exception


@dataclass(frozen=True, slots=True)
class Decision:
    verdicts: tuple[Verdict, ...]
    held: tuple[Verdict, ...]  # These wait for the end of the wake hold.
    skipped: tuple[Skipped, ...]
    failures: tuple[RuleFailure, ...]
    baselines: Mapping[Subject, Baseline]
    next_deadline: datetime | None
