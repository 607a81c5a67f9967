"""The queue of scopes to sweep, worked off in slices so that the caller stays in charge."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from omcd.act.actor import Actor
from omcd.brake.hook import renew_scripts
from omcd.config.settings import Settings
from omcd.errors import Refusal
from omcd.glance import Glance
from omcd.host.clock import Jump
from omcd.host.flock import Busy
from omcd.host.sqlite import is_damage
from omcd.model.subjects import WHOLE, Location, Part, Scope
from omcd.notify.sender import Notifier
from omcd.observe.discovery import Discovery
from omcd.observe.snapshot import Snapshot
from omcd.omc.names import session_holding
from omcd.rules.case import ProjectCase
from omcd.rules.decide import Assessment
from omcd.rules.unreadable import is_settled
from omcd.store.audit import Audit, entry
from omcd.store.daemon_record import unnoticed_jump
from omcd.store.damage import database_identity, replace_damaged
from omcd.store.database import open_database
from omcd.store.journal import Journal
from omcd.store.lock import acting, announce
from omcd.store.memory import forget_the_past, save_baselines, write_hold
from omcd.store.seen import save_seen
from omcd.sweep.dormancy import Dormancy
from omcd.sweep.failures import Failures
from omcd.sweep.scope_sweep import ScopeSweep, Tools
from omcd.wording import iso, span

_OWN_FILES = "omcd's own files"
# Between two slices, so that a command that waits for omcd's lock gets it.
_BREATHER_SECONDS = 0.012


class Sweeper:
    def __init__(
        self,
        tools: Tools,
        dormancy: Dormancy | None = None,
        fatal: tuple[type[Exception], ...] = (),
    ) -> None:
        """Begin with no work. Only `fatal` errors end it; any other costs a scope or a pass."""
        self.tools = tools
        self.failures = Failures(tools.audit, tools.settings)
        self.notifier = Notifier(tools.audit)
        self._dormancy = dormancy
        self._fatal = fatal
        self.next_checks: dict[Scope, datetime] = {}
        self.glances: dict[Scope, Glance] = {}  # Only those that count anything.
        self.on_assessed: Callable[[Scope, Assessment], None] = lambda *_: None
        # What has just changed has a queue of its own, so that a long pass does not delay it.
        self._woken: dict[Scope, Snapshot] = {}
        self._queued: dict[Scope, Snapshot] = {}
        self._acting: dict[Scope, ScopeSweep] = {}
        # Written together at the end of a slice, since each commit waits for the disk.
        self._unsaved: list[Callable[[sqlite3.Connection], None]] = []
        self._unsaved_hold: datetime | None = None
        self._in_use: list[str] | None = None

    @property
    def is_in_a_pass(self) -> bool:
        return bool(self._queued or self._acting)

    @property
    def has_work(self) -> bool:
        return self.is_in_a_pass or bool(self._woken or self._unsaved) or self.notifier.is_due

    @property
    def next_due(self) -> datetime | None:
        return min(filter(None, [*self.next_checks.values(), self.notifier.next_due]), default=None)

    def reconfigure(self, settings: Settings) -> None:
        self.tools.settings = self.failures.settings = settings

    def queue_all(self, snapshot: Snapshot, scopes: Sequence[Scope]) -> None:
        self.remember(snapshot)
        if not self.tools.dry_run:
            with suppress(OSError):  # The next pause writes them too, and says if it cannot.
                renew_scripts()
        self._queued = dict.fromkeys(scopes, snapshot)
        self._in_use = [scope.key for scope in scopes]
        self.glances = {key: each for key, each in self.glances.items() if key in self._queued}

    def wake(self, snapshot: Snapshot, scopes: Iterable[Scope]) -> None:
        if not snapshot.is_remembered:
            self.remember(snapshot)
        for scope in scopes:
            self._queued.pop(scope, None)
            self._woken[scope] = snapshot

    def remember(self, snapshot: Snapshot) -> None:
        self._unsaved.append(snapshot.remember)

    def take_due(self, now: datetime) -> list[Scope]:
        due = [scope for scope, at in self.next_checks.items() if at < now]
        for scope in due:
            del self.next_checks[scope]
        return due

    def hold(self, jump: Jump) -> None:
        """Give live work time to show itself after a suspend or a change of the clock."""
        settings = self.tools.settings
        self._unsaved_hold = datetime.now(UTC) + settings.wake_hold
        message = (
            f"the clock jumped {jump.direction} by {span(abs(jump.distance))};"
            f" judging no silence for {span(settings.wake_hold)}"
        )
        seconds, until = int(jump.distance.total_seconds()), iso(self._unsaved_hold)
        event = entry("warning", jump.direction, message, seconds=seconds, hold_until=until)
        announce(self.tools.audit, settings, event)

    def work(self) -> None:
        """Do a slice of each kind of work. A failure costs one scope, or one pass."""
        tools = self.tools
        try:
            identity = database_identity()
            try:
                self._work()
            except sqlite3.Error as error:
                if not is_damage(error):
                    raise
                replace_damaged(tools.audit, tools.settings, identity)
                self._work()
        except Exception as error:
            self._woken, self._queued, self._acting, self._unsaved = {}, {}, {}, []
            self.notifier.next_due = None
            if isinstance(error, self._fatal):
                raise
            self.failures.note(_OWN_FILES, error)
        else:
            self.failures.note_success(_OWN_FILES)

    def _work(self) -> None:
        tools = self.tools
        with open_database() as database:
            if self._unsaved_hold:
                write_hold(database, self._unsaved_hold)
                self._unsaved_hold = None
            if not tools.dry_run and Journal(database).unsettled():
                with acting(tools.audit, tools.settings):
                    Actor(Journal(database), tools.audit, tools.settings).recover()
            for scope in list(self._acting)[:1]:
                time.sleep(_BREATHER_SECONDS)
                self._step(database, scope, None)
            self._look_at(database, self._woken)
            self._look_at(database, self._queued)
            with database:
                for save in self._unsaved:
                    save(database)
            self._unsaved = []
            if not tools.dry_run:
                self.notifier.send_due(database, tools.settings)
            if self._in_use is not None and not self.is_in_a_pass:
                if not tools.dry_run:
                    forget_the_past(database, self._in_use, tools.settings, datetime.now(UTC))
                self._in_use = None

    def _look_at(self, database: sqlite3.Connection, queue: dict[Scope, Snapshot]) -> None:
        deadline = time.perf_counter() + self.tools.settings.slice_time.total_seconds()
        for scope in list(queue):
            if time.perf_counter() > deadline:
                return
            # One that is still acting stays in the queue: its own writes wake it all the time.
            if scope not in self._acting:
                self._step(database, scope, queue[scope])
                del queue[scope]

    def _step(self, database: sqlite3.Connection, scope: Scope, snapshot: Snapshot | None) -> None:
        """Begin a scope's sweep from a snapshot, or go on with one that has changes left."""
        project = scope.path if isinstance(scope, Location) else None
        try:
            sweep = self._begin(database, scope, snapshot) if snapshot else self._acting.pop(scope)
            sweep.step(database)
        except Exception as error:
            # These would fail every other scope too, and slowly.
            if is_damage(error) or isinstance(error, Busy):
                raise
            self.failures.note(str(scope), error, project)
            return
        self.failures.note_success(str(scope), project, sweep.assessment.decision.failures)
        self.glances.pop(scope, None)
        if any(glance := sweep.glance):
            self.glances[scope] = glance
        if sweep.next_check:
            self.next_checks[scope] = sweep.next_check
        if sweep.backlog:
            self._acting[scope] = sweep

    def _begin(self, database: sqlite3.Connection, scope: Scope, snapshot: Snapshot) -> ScopeSweep:
        self.next_checks.pop(scope, None)
        dormancy, cached = self._dormancy, snapshot.cache.size
        dormant = dormancy.passed_over(scope.key, snapshot) if dormancy else ()
        sweep = ScopeSweep(
            self.tools, database, scope, snapshot, Part(but_for=dormant) if dormant else WHOLE
        )
        case, decision = sweep.assessment
        if decision.baselines != case.memory.baselines:
            self._unsaved.append(lambda db: save_baselines(db, scope.key, decision.baselines))
        if isinstance(case, ProjectCase) and (seen := case.project.seen) != case.memory.seen:
            self._unsaved.append(lambda db: save_seen(db, scope.key, seen))
        if isinstance(case, ProjectCase) and dormancy:
            due = (sweep.next_check, dormancy.note(case))
            sweep.next_check = min(filter(None, due), default=None)
            if now_dormant := dormancy.passed_over(scope.key, snapshot):
                snapshot.cache.forget_newest(
                    cached, lambda path: session_holding(scope.key, path) in now_dormant
                )
        self.on_assessed(scope, sweep.assessment)
        return sweep

    def finish(self) -> None:
        while self.has_work:
            self.work()


class Tally(NamedTuple):
    projects: int
    held: int
    failures: list[str]


def sweep_once(named: Sequence[str], settings: Settings, audit: Audit, *, dry_run: bool) -> Tally:
    """A single pass, with what a daemon would learn from the passes around it."""
    sweeper = Sweeper(Tools(settings, audit, dry_run, shows_known=True), fatal=(Refusal,))
    held: dict[Scope, int] = {}
    mid_write: list[Scope] = []

    def note(scope: Scope, assessment: Assessment) -> None:
        case, decision = assessment
        held[scope] = len(decision.held)
        if not all(is_settled(case, obstacle) for obstacle in case.obstacles):
            mid_write.append(scope)

    sweeper.on_assessed = note
    if jump := unnoticed_jump(settings):
        sweeper.hold(jump)
    snapshot = sweeper.tools.snapshot()
    scopes = Discovery(named, snapshot).scopes()
    sweeper.queue_all(snapshot, scopes)
    sweeper.finish()
    if mid_write:
        # A second look tells a damaged file from one that a hook was writing.
        time.sleep(settings.unreadable_delay.total_seconds())
        sweeper.tools.shows_known = False
        sweeper.wake(sweeper.tools.snapshot(), list(mid_write))
        sweeper.finish()
    projects = sum(isinstance(scope, Location) for scope in scopes)
    return Tally(projects, sum(held.values()), sweeper.failures.causes)
