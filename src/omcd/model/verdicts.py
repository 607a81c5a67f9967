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
    """A change in words. `planned` completes "omcd will ...", and `done` "omcd has ..."."""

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
    spares: tuple[Subject, ...] = ()  # What an undo protects, if not the verdict's subject.

    @property
    def remedy(self) -> Remedy:
        moved = f"{count(len(self.files), 'file')} to quarantine"
        return Remedy(f"move {moved}", f"moved {moved}")


class Brake(NamedTuple):
    """Write a marker that makes the hook hold a process, or end its turn."""

    process: Process
    account: Account
    spares: tuple[Subject, ...]
    transcript: str | None

    @property
    def remedy(self) -> Remedy:
        return Remedy("put the brake on", "put the brake on")


class Tell(NamedTuple):
    """Put a message in a live session's inbox."""

    process: Process
    text: str
    trouble: Subject | None = None  # The trouble that made the daemon send the message.

    @property
    def remedy(self) -> Remedy:
        return Remedy("send it a line", "sent it a line")


Change = Close | Deactivate | Quarantine | Brake | Tell


class Urgency(StrEnum):
    """Whether a person hears of a verdict, and how. Its value is stored with each incident."""

    OLD = "old"  # The trouble is older than `debris_age`.
    LOGGED = "logged"  # The trouble needs nobody, or not yet.
    NEWS = "news"  # Nobody is needed, but a notification is sent.
    SHOWN = "shown"  # The trouble is too young for an incident, or the person knows of it.
    QUIET = "quiet"  # `tell_on` is trying to end the trouble, so nobody is notified yet.
    FOLLOW_UP = "follow_up"  # The result of an action. The action was logged, so this is not.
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
    needs_person: bool  # `status` shows the verdict under "Needs you".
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
    """Trouble that a rule has found. `fields` go into its event, and decide nothing."""

    reason: Reason
    subject: Subject
    message: str
    path: str = ""
    fields: Record = field(default_factory=dict)
    level: Level = "warning"
    urgency: Urgency = Urgency.ALARM
    target: str | None = None  # The agent's id or the mode's name, as `why` takes it.
    sessions: tuple[str, ...] = ()  # The sessions whose evidence it uses, its own first.
    other_paths: tuple[str, ...] = ()  # More files that must be readable before it can clear.
    since: datetime | None = None  # The subject's last activity, which dates the trouble.
    signs: tuple[LastActive, ...] = ()
    change: Change | None = None
    command: str | None = None  # What the user would run next.
    advice: str | None = None  # What the user would do, in words. It ends the event's message.
    detail: str | Quote | None = None  # What was typed or run. This is never logged.
    account: str | None = None
    program: str | None = None
    # The subject under which a session's own rule reports the same trouble.
    stands_for: Subject | None = None
    found_at: datetime | None = None  # When it became trouble, if the facts show that.
    occasion: datetime | None = None  # Differs when the same trouble comes anew.
    attended_at: datetime | None = None  # When a person last typed in its session.
    headline: str | None = None  # Replaces the event's headline where that would mislead.
    rests_on_silence: bool = False  # If so, the verdict is held back after a suspend.
    # Its notification waits for the brake's receipt, so that it can say that the session is held.
    awaits_receipt: bool = False

    @property
    def event(self) -> str:
        return self.reason.event().name

    @property
    def section(self) -> Section | None:
        """Where `status` shows the verdict, or None if it does not."""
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
    held: tuple[Verdict, ...]  # Verdicts that are put off, since the machine has just woken.
    skipped: tuple[Skipped, ...]
    failures: tuple[RuleFailure, ...]
    baselines: Mapping[Subject, Baseline]
    next_deadline: datetime | None
