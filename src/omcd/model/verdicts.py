"""What the rules conclude from the facts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from omcd.model.events import Event, Level
from omcd.model.facts import Agent, Baseline, Mode, Record, Sign, StateFile


class Close(NamedTuple):
    agent: Agent
    status: Literal["completed", "failed"]


class Deactivate(NamedTuple):
    modes: tuple[Mode, ...]
    cancel_for: str | None = None  # The live session that also gets a cancel signal.


class Quarantine(NamedTuple):
    files: tuple[StateFile, ...]


Change = Close | Deactivate | Quarantine


@dataclass(frozen=True, slots=True)
class Verdict:
    event: Event
    reason: str
    subject: str
    message: str
    path: str
    fields: Record = field(default_factory=dict)
    level: Level = "warning"
    since: datetime | None = None  # The subject's last activity, which dates the trouble.
    signs: tuple[Sign, ...] = ()
    change: Change | None = None
    command: str | None = None  # What the user would run next.
    needs_user: bool = False
    rests_on_silence: bool = False
    debris: bool = False


@dataclass(frozen=True, slots=True)
class Decision:
    verdicts: tuple[Verdict, ...]
    held: tuple[Verdict, ...]
    spared: tuple[Verdict, ...]
    undecided: frozenset[str]  # Subjects whose incidents this look cannot clear.
    baselines: Mapping[str, Baseline]
    next_crossing: datetime | None
