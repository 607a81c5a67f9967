"""What sweeps store for later ones: incidents, their notifications, and what the rules recall."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Self

from omcd.model.facts import Baseline, Expiry, KnownFile, Process, Quota
from omcd.model.stored import AwareTime, Stored
from omcd.model.subjects import InactiveSession, SessionScope, Subject
from omcd.model.verdicts import Urgency, Verdict


class Notification(Stored, kw_only=True):
    """What a person is sent about one trouble. It points to prompts and replies, and holds none."""

    event: str
    session_id: str | None = None
    written_at: AwareTime
    who: str
    headline: str
    story: str
    advice: str = ""
    place: str = ""
    kind: Literal["info", "success", "warning", "failure"] = "warning"
    # Each is a label, and the path, offset and call of a quote.
    quotes: tuple[tuple[str, str, int, str | None], ...] = ()


class Incident(Stored, kw_only=True):
    """A trouble that a sweep has recorded.

    An incident that has ended is kept for a while, so that it is not sent again if it returns.
    """

    event: str
    subject: str
    paths: tuple[str, ...] = ()  # The files that must be readable before it can clear.
    urgency: Urgency
    occasion: str | None = None  # See `occasion_of`. Early releases stored none.
    opened_at: AwareTime | None = None
    opening: dict[str, Any] = {}  # The event that opened it, for display only.  # noqa: RUF012

    # These two have columns of their own in the database. The other fields are stored as `body`.
    notification: Notification | None = None
    ended_at: AwareTime | None = None


def key_of(verdict: Verdict) -> str:
    """The key under which a verdict's incident is stored within its scope."""
    identity = json.dumps([verdict.event, verdict.subject, verdict.reason])
    return hashlib.sha256(identity.encode()).hexdigest()


def occasion_of(verdict: Verdict) -> str:
    """A value that differs when the same kind of trouble comes anew.

    Unless the rule gives one, trouble counts as new once a person has typed in its session.
    """
    return str(verdict.occasion or verdict.attended_at)


class Dismissal(NamedTuple):
    """What `omcd dismiss` stores to put away one trouble, or the end of one turn."""

    scope_key: str
    key: str  # Which trouble this is, as `key_of` gives it, or "turn" for an ended turn.
    occasion: str  # See `occasion_of`. The same trouble on a later occasion is not dismissed.

    @classmethod
    def of_turn(cls, session_id: str, last_step_at: datetime) -> Self:
        return cls(SessionScope(session_id).key, "turn", str(last_step_at))


class UndoGrace(NamedTuple):
    """An undo, and the last activity that its subject had shown by then."""

    at: datetime
    activity: datetime


class SentMessage(NamedTuple):
    """A message that the daemon has sent to a session, or may have sent before a crash."""

    at: datetime
    trouble: str  # The subject of the verdict that the message was about.
    session_id: str
    digest: int


@dataclass(frozen=True, slots=True)
class Memory:
    """What the database holds about one scope."""

    hold_until: datetime | None = None  # After a suspend, no silence is judged until then.
    undo_graces: Mapping[Subject, UndoGrace] = field(default_factory=dict)
    baselines: Mapping[Subject, Baseline] = field(default_factory=dict)
    seen: Mapping[str, KnownFile] = field(default_factory=dict)
    edited_at: datetime | None = None  # When omcd last acted in this scope.
    sent_messages: tuple[SentMessage, ...] = ()
    inactive: Mapping[str, InactiveSession] = field(default_factory=dict)  # Projects only.
    incidents: Mapping[str, Incident] = field(default_factory=dict)
    # The subjects that have an open incident, and since when.
    logged: Mapping[str, datetime | None] = field(default_factory=dict)
    reported: frozenset[str] = frozenset()  # The subjects whose open incidents are alarms.
    expiries: tuple[Expiry, ...] = ()  # Sessions only: the modes that omcd expired.
    dismissals: frozenset[Dismissal] = frozenset()


class MachineMemory(NamedTuple):
    """What omcd has seen of the programs, which holds even if their folders are gone."""

    processes: Mapping[str, Sequence[Process]] = MappingProxyType({})  # By program.
    seen: Mapping[str, KnownFile] = MappingProxyType({})
    is_unreadable: bool = False
    troubled_sessions: frozenset[str] = frozenset()  # The sessions with an open incident.
    accounts: tuple[str, ...] = ()
    unused_accounts: tuple[str, ...] = ()  # These held no session when they were last seen.
    quotas: tuple[Quota, ...] = ()
    newest_version: str | None = None
