"""One pass over some projects: observe, decide, act, audit."""

import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime

from omcd.config.settings import Settings
from omcd.errors import Refusal, explain
from omcd.host.caching import FileCache
from omcd.host.clock import Jump
from omcd.host.flock import Busy
from omcd.host.sqlite import is_damage
from omcd.model.events import Event
from omcd.model.facts import Baseline, Location, Memory
from omcd.model.verdicts import Verdict
from omcd.rules.reports import is_settled
from omcd.store import incidents, memory
from omcd.store.audit import Audit, EventLine, entry
from omcd.store.daemon_record import unnoticed_jump
from omcd.store.damage import database_identity, replace_damaged
from omcd.store.database import database_path, open_database
from omcd.store.incidents import Incident
from omcd.store.journal import Journal
from omcd.store.lock import acting, announce
from omcd.store.verdict_events import event_of
from omcd.sweep.act import Actor
from omcd.sweep.assess import Assessment, assess
from omcd.sweep.discover import Discovery
from omcd.sweep.notify import Notifier
from omcd.sweep.snapshot import NO_PROJECT, Snapshot
from omcd.sweep.undo import settle
from omcd.wording import iso, span

# Evidence is gathered afresh before acting on it, unless it is younger than this.
_FRESH_SECONDS = 0.1
_OWN_STORE = "omcd's own files"


class Sweeper:
    """Sweeps projects. With `repeat`, it also echoes what holds now but was logged before."""

    def __init__(self, settings: Settings, audit: Audit, *, dry_run: bool, repeat: bool) -> None:
        self.settings = settings
        self.cache = FileCache()
        self.notifier = Notifier(audit)
        self.next_checks: dict[str, datetime] = {}
        self.failures: dict[str, str] = {}
        self._audit = audit
        self._dry_run = dry_run
        self.repeat = repeat
        self._unsaved_hold: datetime | None = None
        self._urgent: list[EventLine] = []
        self._snapshot: Snapshot | None = None
        self._looked_at = 0.0

    def reconfigure(self, settings: Settings) -> None:
        # What was made of a file depends on the size limit.
        self.settings, self.cache = settings, FileCache()

    def forget(self, path: str, root: str) -> None:
        self.next_checks.pop(root, None)
        self.failures.pop(path, None)

    def new_snapshot(self) -> Snapshot:
        self._snapshot, self._looked_at = Snapshot(self.settings, self.cache), time.perf_counter()
        return self._snapshot

    def hold(self, jump: Jump) -> None:
        """Give live work time to show itself after a suspend or a change of the clock."""
        self._unsaved_hold = datetime.now(UTC) + self.settings.wake_hold
        message = (
            f"the clock jumped {jump.direction} by {span(abs(jump.distance))};"
            f" judging no silence for {span(self.settings.wake_hold)}"
        )
        event = entry(
            "warning",
            Event.CLOCK_JUMPED,
            message,
            jump.direction,
            seconds=int(jump.distance.total_seconds()),
            hold_until=iso(self._unsaved_hold),
        )
        announce(self._audit, self.settings, event)

    def sweep(
        self,
        snapshot: Snapshot,
        locations: Sequence[Location],
        *,
        is_all: bool,
        after_each: Callable[[Assessment], None] = lambda _: None,
    ) -> None:
        """Sweep these projects. A failure costs one project, or one pass, and is logged."""
        for location in locations:
            self.next_checks.pop(location.root, None)
        try:
            identity = database_identity()
            try:
                self._sweep(snapshot, locations, is_all, after_each)
            except sqlite3.Error as error:
                if not is_damage(error):
                    raise
                replace_damaged(self._audit, self.settings, identity)
                self._sweep(self.new_snapshot(), locations, is_all, after_each)
        except Refusal as error:
            if self.repeat:
                raise
            self.note_failure(_OWN_STORE, error)
        except Exception as error:  # noqa: BLE001 - The next pass may find the cause gone.
            self.note_failure(_OWN_STORE, error)
        else:
            self.note_success(_OWN_STORE)
        urgent, self._urgent = self._urgent, []
        if not self._dry_run:
            self.notifier.send(urgent, self.settings)

    def _sweep(
        self,
        snapshot: Snapshot,
        locations: Sequence[Location],
        is_all: bool,
        after_each: Callable[[Assessment], None],
    ) -> None:
        roots = [location.root for location in locations]
        with open_database() as database:
            self._save_hold(database)
            if not self._dry_run and Journal(database).unsettled():
                with acting(self._audit, self.settings):
                    settle(Journal(database), self._audit, self.settings)
            memories = memory.recall(database, roots)
            known = incidents.open_incidents(database, roots, self._dry_run)
            baselines: dict[str, Mapping[str, Baseline]] = {}
            for location in locations:
                remembered = memories[location.root]
                assessment = self._try(
                    database, snapshot, location, remembered, known[location.root]
                )
                if assessment is None:
                    continue
                if (found := _baselines(assessment)) != remembered.baselines:
                    baselines[location.root] = found
                after_each(assessment)
            memory.save_baselines(database, baselines)
            if is_all and not self._dry_run:
                memory.forget_the_past(database, roots, self.settings, snapshot.now)

    def _save_hold(self, database: sqlite3.Connection) -> None:
        if self._unsaved_hold:
            memory.write_hold(database, self._unsaved_hold)
            self._unsaved_hold = None

    def _try(
        self,
        database: sqlite3.Connection,
        snapshot: Snapshot,
        location: Location,
        remembered: Memory,
        known: Mapping[str, Incident],
    ) -> Assessment | None:
        try:
            assessment = assess(snapshot, location, remembered)
            project, decision = assessment.case.project, assessment.decision
            if any(incidents.compare(known, decision.verdicts, project, decision)):
                with acting(self._audit, self.settings):
                    assessment = self._act(database, location)
            else:
                self._echo_known(location, decision.verdicts)
                self._check_again(location, decision.next_crossing)
        except Exception as error:
            # These would fail every other project too, and slowly.
            if is_damage(error) or isinstance(error, Busy):
                raise
            self.note_failure(location.path, error, project=location.path or None)
            return None
        self.note_success(location.path, project=location.path or None)
        return assessment

    def _act(self, database: sqlite3.Connection, location: Location) -> Assessment:
        """Decide again, now that no other omcd can act, and do what is still called for."""
        journal, root = Journal(database), location.root
        self._save_hold(database)
        if not self._dry_run:
            settle(journal, self._audit, self.settings)
        is_fresh = time.perf_counter() - self._looked_at < _FRESH_SECONDS
        snapshot = self._snapshot if self._snapshot and is_fresh else self.new_snapshot()
        assessment = assess(snapshot, location, memory.recall(database, [root])[root])
        project, decision = assessment.case.project, assessment.decision
        self._check_again(location, decision.next_crossing)
        holding = [verdict for verdict in decision.verdicts if self._dry_run or not verdict.change]
        if len(holding) < len(decision.verdicts):
            changes = [verdict for verdict in decision.verdicts if verdict.change]
            actor = Actor(journal, self._audit, self.settings)
            setbacks, should_retry = actor.perform(location, changes)
            holding += setbacks
            if should_retry:
                self._check_again(location, datetime.now(UTC) + self.settings.retry_delay)
        known = incidents.open_incidents(database, [root], self._dry_run)[root]
        news = incidents.compare(known, holding, project, decision)
        self._urgent += incidents.record(database, self._audit, location, news, self._dry_run)
        self._echo_known(location, [v for v in holding if incidents.key_of(v) in known])
        return assessment

    def _echo_known(self, location: Location, verdicts: Sequence[Verdict]) -> None:
        for verdict in verdicts if self.repeat else ():
            self._audit.show(event_of(verdict, location, dry_run=self._dry_run))

    def _check_again(self, location: Location, at: datetime | None) -> None:
        if at:
            self.next_checks[location.root] = min(at, self.next_checks.get(location.root, at))

    def note_failure(self, what: str, error: Exception, project: str | None = None) -> None:
        """Log a failure once. The database may be its cause, so this is remembered in memory."""
        is_sqlite = isinstance(error, sqlite3.Error)
        cause = f"{database_path()}: {error}" if is_sqlite else explain(error)
        if self.failures.get(what) != cause:
            self.failures[what] = cause
            event = entry("error", Event.SWEEP_FAILED, f"cannot sweep: {cause}", project=project)
            announce(self._audit, self.settings, event)

    def note_success(self, what: str, project: str | None = None) -> None:
        if cause := self.failures.pop(what, None):
            message = f"sweeping again after: {cause}"
            event = entry("info", Event.SWEEP_RECOVERED, message, project=project)
            announce(self._audit, self.settings, event)


def _baselines(assessment: Assessment) -> dict[str, Baseline]:
    """A mode that was caught in the middle of a write keeps the baseline that it had."""
    known, project = assessment.case.memory.baselines, assessment.case.project
    unread = {obstacle.path for obstacle in project.obstacles}.intersection(known)
    return {path: known[path] for path in unread} | dict(assessment.decision.baselines)


class SingleSweep:
    def __init__(self, settings: Settings, audit: Audit, *, dry_run: bool) -> None:
        self._settings = settings
        self._sweeper = Sweeper(settings, audit, dry_run=dry_run, repeat=True)
        self._mid_write: list[Location] = []
        self.projects = 0
        self.held = 0

    def run(self, named: Sequence[str]) -> list[str]:
        """Sweep, and return the cause of each failure."""
        sweeper = self._sweeper
        if jump := unnoticed_jump(self._settings):
            sweeper.hold(jump)
        snapshot = sweeper.new_snapshot()
        locations = Discovery(named, snapshot).locations()
        self.projects = len(locations)
        sweeper.sweep(snapshot, [*locations, NO_PROJECT], is_all=True, after_each=self._note)
        if self._mid_write:
            # A second look tells a damaged file from one that a hook was writing.
            time.sleep(self._settings.unreadable_delay.total_seconds())
            sweeper.repeat = False
            sweeper.sweep(sweeper.new_snapshot(), list(self._mid_write), is_all=False)
        return list(sweeper.failures.values())

    def _note(self, assessment: Assessment) -> None:
        case = assessment.case
        self.held += len(assessment.decision.held)
        if not all(is_settled(case, obstacle) for obstacle in case.project.obstacles):
            self._mid_write.append(case.project.location)
