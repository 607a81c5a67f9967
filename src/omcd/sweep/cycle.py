"""The cycle: look, decide, reconcile, act, record. The daemon and `omcd sweep` both run it."""

import sqlite3
import time
from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial

from omcd.act.actor import Actor, place_of
from omcd.base.redact import redact_all
from omcd.config.settings import Settings
from omcd.host.reading import FileCache
from omcd.model.events import IncidentCleared
from omcd.model.memory import Incident, Memory, key_of, occasion_of
from omcd.model.subjects import Scope, SessionScope, Subject
from omcd.model.verdicts import Brake, Urgency, Verdict
from omcd.notify.messages import notification_for
from omcd.observe.look import Group, in_groups, look
from omcd.observe.snapshot import Snapshot
from omcd.omc.names import session_holding
from omcd.rules.context import Context
from omcd.rules.decide import ScopeResult, decide_together
from omcd.store.audit import Audit, AuditEvent, acting, announce, entry, event_of
from omcd.store.diagnostics import log_decision, log_step
from omcd.store.incidents import end_incidents, forget_dismissals, read_incidents, save_incident
from omcd.store.journal import Journal
from omcd.store.memory import recall
from omcd.sweep.failures import Failures
from omcd.sweep.reconcile import Opening, Reconciled, Unjudged, reconcile

# Before changes are made, their sessions are read again. One slice seldom gets through more
# sessions or changes than this, so reading more would be wasted.
_SESSIONS_PER_LOOK = 40
_CHANGES_PER_LOOK = 200
# The fields that `incident.cleared` copies from the event that opened the incident.
_IDENTIFYING_FIELDS = (
    "account",
    "program",
    "project",
    "session_id",
    "agent_id",
    "mode",
    "team",
    "task_id",
    "path",
)


@dataclass
class SweepOptions:
    settings: Settings
    audit: Audit
    dry_run: bool
    shows_known: bool = False  # Whether to print trouble that still holds but was logged earlier.
    read_limit: int | None = None  # The bytes of transcript that one look may read.
    cache: FileCache = field(default_factory=FileCache)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.settings, self.cache, may_write=True, read_limit=self.read_limit)

    def announce(self, event: AuditEvent) -> None:
        announce(self.audit, self.settings, event)


def run_cycle(
    options: SweepOptions,
    database: sqlite3.Connection,
    snapshot: Snapshot,
    group: Group,
    failures: Failures,
) -> list["ScopeSweep"]:
    """Sweep a project with its sessions.

    Changes that do not fit in one slice of time stay in each sweep's `backlog`, for `go_on`.
    """
    seen = look(snapshot, group, partial(recall, database))
    results = decide_together(seen.found.values(), snapshot.settings, snapshot.now)
    sweeps = [ScopeSweep(options, each) for each in results if each.ctx.scope in group.scopes]
    for scope, error in seen.errors.items():
        failures.note_in(scope, error)
    for sweep in sweeps:
        with failures.noted(sweep.scope, sweep.result.decision.failures):
            sweep.show_known(database, sweep.standing)
            if sweep.backlog or any(sweep.reconcile(database)):
                with acting(options.audit, options.settings):
                    # Reconcile again under the lock: another omcd may have recorded meanwhile.
                    changes = sweep.reconcile(database)
                    tried = sweep.act(database)
                    sweep.record(database, changes)
                    sweep.record_attempts(database, tried)
    return sweeps


class ScopeSweep:
    """One scope's verdicts, on their way through reconciling, acting and recording.

    Those with a change still to be made are in `backlog`. Those only to be reported are `standing`.
    """

    def __init__(self, options: SweepOptions, result: ScopeResult) -> None:
        self._options = options
        self.result = result
        self.scope = result.ctx.scope
        self.next_check = result.decision.next_deadline
        verdicts = result.decision.verdicts
        # A dry run makes no change, so it only reports every verdict.
        self.backlog = [each for each in verdicts if each.change and not options.dry_run]
        self.standing = [each for each in verdicts if options.dry_run or not each.change]
        if any(verdict.awaits_receipt for verdict in verdicts):
            self._look_again_soon()  # No watch covers the folder in which receipts appear.
        log_decision(self.scope, result.decision)

    def _look_again_soon(self) -> None:
        soon = datetime.now(UTC) + self._options.settings.retry_delay
        self.next_check = min(soon, self.next_check or soon)

    def _incidents(self, database: sqlite3.Connection) -> dict[str, Incident]:
        return read_incidents(database, self.scope, self._options.dry_run)

    def show_known(self, database: sqlite3.Connection, verdicts: Iterable[Verdict]) -> None:
        """For `omcd sweep`: print the verdicts that are not logged again, since they are known."""
        options = self._options
        known = self._incidents(database) if options.shows_known else {}
        for verdict in verdicts if known else ():
            incident = known.get(key_of(verdict))
            if incident and not incident.ended_at and verdict.urgency.is_logged:
                project = self.result.ctx.project_path
                options.audit.show(event_of(verdict, project, dry_run=options.dry_run))

    def reconcile(
        self, database: sqlite3.Connection, about: Container[str] | None = None
    ) -> Reconciled:
        """Compare the verdicts with the stored incidents. `about` limits that to some subjects."""
        ctx, decision = self.result
        known, verdicts = self._incidents(database), self.standing
        if about is not None:
            known = {key: each for key, each in known.items() if each.subject in about}
            verdicts = [each for each in verdicts if each.subject in about]
        undecided = [each.subject for each in decision.skipped if each.is_undecided]
        undecided += [each.subject for each in (*decision.held, *self.backlog)]
        failed_rules = (event for failure in decision.failures for event in failure.events)
        unjudged = Unjudged(frozenset(undecided), frozenset(failed_rules), ctx.read_errors)
        return reconcile(known, verdicts, unjudged, _notified_subjects(database, verdicts))

    def record(self, database: sqlite3.Connection, changes: Reconciled) -> None:
        """Store and log the changes. Logging comes first, so a crash cannot lose an event."""
        audit, dry_run, now = self._options.audit, self._options.dry_run, datetime.now(UTC)
        clearings = {
            key: _clearing(incident, dry_run)
            for key, incident in changes.cleared.items()
            if incident.urgency.is_logged
        }
        with database:
            end_incidents(database, self.scope, changes.cleared, dry_run, now)
            if not dry_run:
                forget_dismissals(database, self.scope, changes.cleared.keys() - changes.opened)
            for key, opening in changes.opened.items():
                incident = _incident(self.result.ctx, opening, dry_run, now)
                save_incident(database, self.scope.key, key, incident, dry_run, opening.is_repeat)
                if key in clearings:
                    audit.record(clearings.pop(key))
                if opening.is_logged:
                    audit.record(incident.opening)
            for event in clearings.values():
                audit.record(event)

    def record_attempts(self, database: sqlite3.Connection, subjects: Collection[Subject]) -> None:
        """Open or clear the incidents of changes that were just tried, by whether they failed."""
        if subjects:
            self.record(database, self.reconcile(database, subjects))

    def go_on(self, database: sqlite3.Connection) -> None:
        """Work on the backlog for another slice."""
        with acting(self._options.audit, self._options.settings):
            self.record_attempts(database, self.act(database))

    def act(self, database: sqlite3.Connection) -> set[Subject]:
        """Make the backlog's next changes, if a fresh look still calls for them.

        Return the subjects that were taken from the backlog.
        """
        if not self.backlog:
            return set()
        settings = self._options.settings
        actor = Actor(Journal(database), self._options.audit, settings)
        location = place_of(self.result.ctx)
        actor.recover()
        subjects, sessions = self._take_next_changes(location.root)
        deadline = time.perf_counter() + settings.slice_time.total_seconds()
        snapshot = self._options.snapshot()
        standing = [
            verdict
            for verdict in self._decide_afresh(database, snapshot, sessions)
            if verdict.change
            and verdict.subject in subjects
            and sessions.issuperset(verdict.sessions)
        ]
        attempt = actor.perform(
            location,
            standing,
            lambda: time.perf_counter() < deadline,
            snapshot.omc_runner.knows_every_process,
        )
        self.show_known(database, attempt.failed)
        self.standing += attempt.failed
        self.backlog[:0] = attempt.untried
        # Look again soon if a change must be retried, or the facts have moved. Likewise after a
        # pause, since it is the next look that reports the session as paused.
        has_braked = any(isinstance(verdict.change, Brake) for verdict in attempt.made)
        if attempt.should_retry or has_braked or len(standing) < len(subjects):
            self._look_again_soon()
        log_step("acted", scope=str(location), tried=len(standing), left=len(self.backlog))
        return subjects

    def _decide_afresh(
        self, database: sqlite3.Connection, snapshot: Snapshot, sessions: Collection[str]
    ) -> tuple[Verdict, ...]:
        def recall_without_own_edits(scope: Scope) -> Memory:
            # Rules wait for a while after omcd has edited a file. Hide this sweep's own edits
            # from them, or its first change would put off the rest of its backlog.
            return replace(recall(database, scope), edited_at=self.result.ctx.memory.edited_at)

        [group] = in_groups(snapshot, [self.scope])
        seen = look(snapshot, group, recall_without_own_edits, only=sessions)
        if self.scope in seen.errors:
            raise seen.errors[self.scope]
        *_, own = decide_together(seen.found.values(), snapshot.settings, snapshot.now)
        return own.decision.verdicts

    def _take_next_changes(self, root: str) -> tuple[set[Subject], set[str]]:
        """Take the next changes. Return their subjects, and the sessions to read again."""
        subjects: set[Subject] = set()
        sessions: set[str] = set()
        while (
            self.backlog
            and len(sessions) < _SESSIONS_PER_LOOK
            and len(subjects) < _CHANGES_PER_LOOK
        ):
            verdict = self.backlog.pop(0)
            subjects.add(verdict.subject)
            sessions.update(filter(None, (session_holding(root, verdict.path), *verdict.sessions)))
        return subjects, sessions


def _notified_subjects(database: sqlite3.Connection, verdicts: Collection[Verdict]) -> set[str]:
    """The subjects of sessions' open alarms that one of these verdicts may duplicate.

    A project's rule and a session's rule can find the same trouble, which is notified only once.
    """
    owners = {verdict.stands_for.owner for verdict in verdicts if verdict.stands_for}
    return {
        incident.subject
        for owner in owners
        for incident in read_incidents(database, SessionScope(owner), dry_run=False).values()
        if incident.urgency is Urgency.ALARM and not incident.ended_at
    }


def _incident(ctx: Context, opening: Opening, dry_run: bool, now: datetime) -> Incident:
    verdict, project = opening.verdict, ctx.project_path
    session = ctx.session_named(verdict.sessions[0]) if verdict.sessions else None
    return Incident(
        event=verdict.event,
        subject=verdict.subject,
        paths=tuple(filter(None, (verdict.path, *verdict.other_paths))),
        urgency=verdict.urgency,
        occasion=occasion_of(verdict),
        opened_at=now,
        opening=redact_all(event_of(verdict, project, dry_run=dry_run)),
        notification=notification_for(verdict, session, project, now) if opening.is_sent else None,
    )


def _clearing(incident: Incident, dry_run: bool) -> AuditEvent:
    opening = incident.opening
    return entry(
        "info",
        IncidentCleared,
        f"no longer holds: {opening['message']}",
        reason=opening["reason"],
        incident=incident.event,
        **{field: opening.get(field) for field in _IDENTIFYING_FIELDS},
        dry_run=dry_run,
    )
