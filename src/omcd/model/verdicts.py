"""What the rules conclude from the facts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from omcd.model.events import Level, Reason, Section
from omcd.model.facts import Agent, Mode, Process, Record, Sign, StateFile
from omcd.model.memory import Baseline
from omcd.model.subjects import Subject


class Close(NamedTuple):
    agent: Agent
    status: Literal["completed", "failed"]


class Deactivate(NamedTuple):
    modes: tuple[Mode, ...]
    cancel_for: str | None = None  # The live session that also gets a cancel signal.


class Quarantine(NamedTuple):
    files: tuple[StateFile, ...]
    spares: tuple[Subject, ...] = ()  # What an undo spares, if not the verdict's subject.


class Brake(NamedTuple):
    """A marker for the hook: one that holds a process, or one that ends its turn."""

    process: Process
    spares: tuple[Subject, ...]
    transcript: str | None


Change = Close | Deactivate | Quarantine | Brake


@dataclass(frozen=True, slots=True)
class Verdict:
    """Trouble that a rule has found. `fields` only go into its event; nothing goes by them."""

    reason: Reason
    subject: Subject
    message: str
    path: str
    fields: Record = field(default_factory=dict)
    level: Level = "warning"
    target: str | None = None  # The agent's id or the mode's name, as `why` takes it.
    sessions: tuple[str, ...] = ()  # Those whose evidence it rests on, its own first.
    other_paths: tuple[str, ...] = ()  # What else must be readable before it can clear.
    since: datetime | None = None  # The subject's last activity, which dates the trouble.
    signs: tuple[Sign, ...] = ()
    change: Change | None = None
    command: str | None = None  # What the user would run next.
    advice: str | None = None  # What the user would do, in words. It ends the event's message.
    detail: str | None = None  # What was typed or run. It goes to the terminal, and to no log.
    only_shown: bool = False  # It stands in `status`, but is no incident, or not yet.
    can_wait: bool = False  # Its event needs a person, but this case of it does not, or not yet.
    rests_on_silence: bool = False
    debris: bool = False

    @property
    def event(self) -> str:
        return self.reason.event().name

    @property
    def section(self) -> Section | None:
        """Its place in `status`. Whatever stands under ATTENTION is also notified."""
        section = self.reason.event().section
        if self.debris and section is not Section.UNREADABLE:
            return Section.DEBRIS
        return None if self.can_wait else section

    @property
    def needs_user(self) -> bool:
        return self.section is Section.ATTENTION


class NoVerdict(NamedTuple):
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
    no_verdicts: tuple[NoVerdict, ...]
    failures: tuple[RuleFailure, ...]
    baselines: Mapping[Subject, Baseline]
    next_crossing: datetime | None

    @property
    def undecided(self) -> set[Subject]:
        """The subjects whose incidents this look cannot clear."""
        unknown = {found.subject for found in self.no_verdicts if found.is_undecided}
        return unknown.union(verdict.subject for verdict in self.held)
