"""Sweeping one scope: observe, decide, act, record. It goes a slice at a time."""

import sqlite3
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial

from omcd.act.actor import Actor, place_of
from omcd.config.settings import Settings
from omcd.glance import Glance
from omcd.host.caching import FileCache
from omcd.model.events import Section, SessionPaused
from omcd.model.facts import Phase
from omcd.model.subjects import Location, Part, Scope, Subject
from omcd.model.verdicts import Brake, Verdict
from omcd.notify.messages import occasion_of, posting_for
from omcd.observe.scopes import assess
from omcd.observe.snapshot import Snapshot
from omcd.omc.names import session_holding
from omcd.rules.session_case import SessionCase
from omcd.sessions.session import Session
from omcd.store.audit import Audit, EventLine, event_of
from omcd.store.diagnostics import log_decision, log_step
from omcd.store.incidents import (
    Incident,
    News,
    compare,
    is_told_already,
    key_of,
    open_incidents,
    record,
)
from omcd.store.journal import Journal
from omcd.store.lock import acting
from omcd.store.memory import recall
from omcd.store.outbox import ONE_OFF, Outbox

# What one fresh look covers. A slice seldom has time for more.
_SESSIONS_PER_LOOK = 40
_CHANGES_PER_LOOK = 200


@dataclass
class Tools:
    """What every scope's sweep works with."""

    settings: Settings
    audit: Audit
    dry_run: bool
    shows_known: bool = False  # Whether to echo what holds now but was logged before.
    read_limit: int | None = None  # The bytes of transcript that one look may read.
    cache: FileCache = field(default_factory=FileCache)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.settings, self.cache, may_write=True, read_limit=self.read_limit)


def _is_to_be_sent(verdict: Verdict) -> bool:
    if verdict.only_shown:  # Whoever asked for a pause knows of it.
        return isinstance(verdict.reason, SessionPaused) and verdict.reason != "requested"
    return verdict.alarms or verdict.is_news


class ScopeSweep:
    """Made from one look at the scope. Each `step` then acts for at most one slice."""

    def __init__(
        self,
        tools: Tools,
        database: sqlite3.Connection,
        scope: Scope,
        snapshot: Snapshot,
        part: Part,
    ) -> None:
        self.scope = scope
        log_step("observing", scope=str(scope))
        self.assessment = assess(snapshot, scope, partial(recall, database), part)
        verdicts = [v for v in self.assessment.decision.verdicts if not v.only_shown]
        self.next_check = self.assessment.decision.next_crossing
        self.backlog = [verdict for verdict in verdicts if verdict.change and not tools.dry_run]
        self._tools = tools
        self._setbacks: list[Verdict] = []
        self._unrecorded = [v for v in verdicts if tools.dry_run or not v.change]
        self._has_recorded = False
        log_decision(scope, self.assessment.decision)

    def step(self, database: sqlite3.Connection) -> None:
        tools = self._tools
        known = open_incidents(database, self.scope, tools.dry_run)
        if self.backlog or any(self._news(known)):
            with acting(tools.audit, tools.settings):
                if self.backlog:
                    self._act(database)
                # Read again, now that no other omcd can record anything.
                known = open_incidents(database, self.scope, tools.dry_run)
                with database:
                    project, news = self.assessment.case.project_path, self._news(known)
                    record(database, tools.audit, self.scope, project, news, tools.dry_run)
                known = {key: each for key, each in known.items() if key not in news.cleared}
        if not (tools.dry_run or self.backlog):
            self._post(database, known)
        for verdict in self._unrecorded if tools.shows_known else ():
            if key_of(verdict) in known:
                tools.audit.show(self._event_of(verdict))
        self._unrecorded, self._has_recorded = [], True

    def _event_of(self, verdict: Verdict) -> EventLine:
        return event_of(verdict, self.assessment.case.project_path, dry_run=self._tools.dry_run)

    def _news(self, known: Mapping[str, Incident]) -> News:
        news = compare(known, self._unrecorded, self.assessment, untried=self.backlog)
        # The look that could clear an incident is old by now; the next one will do it.
        return news._replace(cleared={}) if self._has_recorded else news

    def _post(self, database: sqlite3.Connection, incidents: Mapping[str, Incident]) -> None:
        """Bring the scope's notices into line with this look. What it cannot judge stays."""
        case, decision = self.assessment
        present = {key_of(v): v for v in (*decision.verdicts, *self._setbacks) if not v.change}
        due = {
            key: verdict
            for key, verdict in present.items()
            if _is_to_be_sent(verdict) and not is_told_already(database, verdict)
        }
        outbox, now = Outbox(database, self._tools.settings), datetime.now(UTC)
        standing = outbox.standing(self.scope.key)
        ended = {key for key in standing.keys() - due if key in present or key not in incidents}
        new = {
            key: posting_for(verdict, self._session_of(verdict), case.project_path)
            for key, verdict in due.items()
            if standing.get(key, "") not in (None, occasion_of(verdict, self._session_of(verdict)))
            and (key not in standing or verdict.occasion)
        }
        if ended or new:
            with database:
                outbox.end(self.scope.key, ended, now)
                outbox.post(self.scope.key, new, now)

    def _session_of(self, verdict: Verdict) -> Session | None:
        return self.assessment.case.session_named(verdict.sessions[0]) if verdict.sessions else None

    @property
    def glance(self) -> Glance:
        case, decision = self.assessment
        found = [*(v for v in decision.verdicts if not v.change), *self._setbacks]
        phase = case.stage.phase if isinstance(case, SessionCase) else None
        is_hidden = isinstance(case, SessionCase) and case.is_unknown and case.session.processes
        return Glance(
            needs_you=sum(verdict.needs_user for verdict in found),
            working=int(phase in (Phase.WORKING, Phase.RETRYING)),
            unseen=bool(is_hidden) + sum(v.section is Section.UNREADABLE for v in found),
        )

    def _act(self, database: sqlite3.Connection) -> None:
        """Decide the next changes again from a fresh look, and make those that still stand."""
        tools = self._tools
        actor = Actor(Journal(database), tools.audit, tools.settings)
        location = place_of(self.scope, self.assessment.case)
        actor.recover()
        wanted, sessions = self._take_portion(location)
        deadline = time.perf_counter() + tools.settings.slice_time.total_seconds()
        snapshot = tools.snapshot()
        # This sweep's own changes are no reason to put off the rest of it.
        edited_at = self.assessment.case.memory.edited_at
        fresh = assess(
            snapshot,
            self.scope,
            lambda scope: replace(recall(database, scope), edited_at=edited_at),
            Part(sessions),
        ).decision
        standing = [
            verdict
            for verdict in fresh.verdicts
            if verdict.change
            and verdict.subject in wanted
            and sessions.issuperset(verdict.sessions)
        ]
        attempt = actor.perform(
            location,
            standing,
            lambda: time.perf_counter() < deadline and snapshot.knows_every_process(),
        )
        # A pause is told by the next look, for as long as it stands.
        has_braked = any(isinstance(verdict.change, Brake) for verdict, _ in attempt.made)
        project = self.assessment.case.project_path
        done = {
            action.id: posting_for(
                replace(verdict, message=action.event["message"], advice=None),
                self._session_of(verdict),
                project,
            )
            for verdict, action in attempt.made
            if verdict.needs_user and not isinstance(verdict.change, Brake)
        }
        with database:
            Outbox(database, tools.settings).post(ONE_OFF, done, datetime.now(UTC))
        self._setbacks += attempt.setbacks
        self.backlog[:0] = attempt.untried
        self._unrecorded += attempt.setbacks
        if attempt.should_retry or has_braked or len(standing) < len(wanted):
            retry = datetime.now(UTC) + tools.settings.retry_delay
            self.next_check = min(retry, self.next_check or retry)
        log_step("acted", scope=str(location), tried=len(standing), left=len(self.backlog))

    def _take_portion(self, location: Location) -> tuple[set[Subject], set[str]]:
        """The subjects of the next changes, and the sessions that a look at them must cover."""
        subjects: set[Subject] = set()
        sessions: set[str] = set()
        while (
            self.backlog
            and len(sessions) < _SESSIONS_PER_LOOK
            and len(subjects) < _CHANGES_PER_LOOK
        ):
            verdict = self.backlog.pop(0)
            subjects.add(verdict.subject)
            holder = session_holding(location.root, verdict.path)
            sessions.update(filter(None, (holder, *verdict.sessions)))
        return subjects, sessions
