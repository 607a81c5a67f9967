"""What earlier sweeps left for the rules to know."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from types import MappingProxyType
from typing import NamedTuple

from omcd.model.facts import Baseline, Expiry, Process, Quota, Seen
from omcd.model.incidents import Incident
from omcd.model.subjects import InactiveSession, Subject


class Reprieve(NamedTuple):
    """An undo, and the last activity that its subject had shown by then."""

    at: datetime
    activity: datetime


class Line(NamedTuple):
    """A line that the daemon has sent to a session, or may have."""

    at: datetime
    trouble: str  # The subject that it was about.
    session_id: str
    digest: int


@dataclass(frozen=True, slots=True)
class Memory:
    hold_until: datetime | None = None
    reprieves: Mapping[Subject, Reprieve] = field(default_factory=dict)
    baselines: Mapping[Subject, Baseline] = field(default_factory=dict)
    seen: Mapping[str, Seen] = field(default_factory=dict)
    edited_at: datetime | None = None
    lines: tuple[Line, ...] = ()
    inactive: Mapping[str, InactiveSession] = field(default_factory=dict)  # Of a project.
    incidents: Mapping[str, Incident] = field(default_factory=dict)
    # The subjects that have an open incident, and since when.
    logged: Mapping[str, datetime | None] = field(default_factory=dict)
    reported: frozenset[str] = frozenset()  # Those whose incidents are alarms.
    expiries: tuple[Expiry, ...] = ()  # Of a session.


class MachineMemory(NamedTuple):
    """What omcd has seen of Claude Code, which holds even if its folder is gone."""

    processes: tuple[Process, ...] = ()
    seen: Mapping[str, Seen] = MappingProxyType({})
    is_unreadable: bool = False
    troubled_sessions: frozenset[str] = frozenset()  # Those with an open incident.
    accounts: tuple[str, ...] = ()
    unused_accounts: tuple[str, ...] = ()  # These held no session when they were last seen.
    quotas: tuple[Quota, ...] = ()
    newest_version: str | None = None
