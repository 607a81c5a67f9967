"""What the rules conclude from the facts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from omcd.model.events import Level, Reason, Section
from omcd.model.facts import Account, Agent, Mode, Process, Quote, Record, Sign, StateFile
from omcd.model.memory import Baseline
from omcd.model.subjects import Subject
from omcd.wording import count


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
        return (
            Remedy("stop it", "stopped it")
            if self.cancel_for
            else Remedy("expire it", "expired it")
        )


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
    detail: str | Quote | None = None  # What was typed or run. It goes to no log.
    account: str | None = None
    # The subject under which a session's own rule reports the same trouble.
    stands_for: Subject | None = None
    only_shown: bool = False  # It stands in `status`, but is no incident, or not yet.
    can_wait: bool = False  # Its event needs a person, but this case of it does not, or not yet.
    is_quiet: bool = False  # It needs a person, but is not notified, or not yet.
    found_at: datetime | None = None  # When it became trouble, if the facts show that.
    is_news: bool = False  # It is notified when it begins, though it needs nobody.
    occasion: datetime | None = None  # What tells it from the last of its kind and subject.
    headline: str | None = None  # For its notification, if its event's would mislead.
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

    @property
    def alarms(self) -> bool:
        return self.needs_user and not self.is_quiet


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
