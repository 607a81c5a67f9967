"""The queue of scopes to sweep. A pass is one sweep of every scope.

The work is done in short slices, so that the daemon can answer signals and file events in between.
"""

import sqlite3
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from omcd.act.actor import Actor
from omcd.base.errors import Refusal
from omcd.base.wording import iso, span
from omcd.brake.scripts import renew_scripts
from omcd.config.settings import Settings
from omcd.host.clock import Jump
from omcd.host.sqlite import is_damage
from omcd.model.memory import Incident
from omcd.model.subjects import Location, Scope
from omcd.notify.sender import Notifier, send_in_a_child
from omcd.observe.discovery import Discovery
from omcd.observe.inactive import inactive_in
from omcd.observe.look import Group, in_groups
from omcd.observe.snapshot import Snapshot
from omcd.rules.context import ProjectContext
from omcd.rules.decide import ScopeResult
from omcd.rules.unreadable import is_settled
from omcd.store.audit import Audit, acting, entry
from omcd.store.daemon_record import unnoticed_jump
from omcd.store.database import database_identity, open_database, replace_damaged
from omcd.store.incidents import read_incidents
from omcd.store.journal import Journal
from omcd.store.memory import forget_the_past, save_baselines, save_inactive, write_hold
from omcd.store.seen import save_seen
from omcd.sweep.cycle import ScopeSweep, SweepOptions, run_cycle
from omcd.sweep.failures import Failures

_OWN_FILES = "omcd's own files"
# The pause between two slices of a backlog, in which a waiting command can take omcd's lock.
_PAUSE_SECONDS = 0.012


class Sweeper:
    def __init__(
        self,
        options: SweepOptions,
        notifier: Notifier | None,
        fatal: tuple[type[Exception], ...] = (),
    ) -> None:
        """`fatal` errors are raised. Any other is logged, and ends only a scope or a pass."""
        self.options = options
        self.failures = Failures(options.announce)
        self._notifier = notifier
        self._fatal = fatal
        self.next_checks: dict[Scope, datetime] = {}
        self.on_swept: Callable[[ScopeResult, Mapping[str, Incident]], None] = lambda *_: None
        # Scopes woken by a file event or a timer. They do not wait behind the pass, in `_queued`.
        self._woken: dict[Scope, Snapshot] = {}
        self._queued: list[tuple[Snapshot, Group]] = []
        # Scopes woken since the pass began. The pass skips them, as its snapshot is older.
        self._overtaken: set[Scope] = set()
        self._acting: dict[Scope, ScopeSweep] = {}  # Those with a backlog of changes.
        # Written together at the end of a slice, since each commit waits for the disk.
        self._unsaved: list[Callable[[sqlite3.Connection], None]] = []
        self._unsaved_hold: datetime | None = None
        self._keys_in_pass: list[str] | None = None  # None between passes.

    @property
    def is_in_a_pass(self) -> bool:
        return bool(self._queued or self._acting)

    @property
    def has_work(self) -> bool:
        must_notify = self._notifier and self._notifier.is_due
        return bool(self.is_in_a_pass or self._woken or self._unsaved or must_notify)

    @property
    def next_due(self) -> datetime | None:
        notify_at = self._notifier.next_due if self._notifier else None
        return min(filter(None, [*self.next_checks.values(), notify_at]), default=None)

    def reconfigure(self, settings: Settings) -> None:
        """Take new settings, and drop the queued work. The caller begins a new pass.

        A backlog would otherwise go on changing a project that `exclude` now names.
        """
        self.options.settings = settings
        self._drop_queued_work()
        self.next_checks.clear()

    def _drop_queued_work(self) -> None:
        self._woken, self._queued, self._acting = {}, [], {}

    def queue_all(self, snapshot: Snapshot, scopes: Sequence[Scope]) -> None:
        self.save_later(snapshot.remember)
        if not self.options.dry_run:
            # If the hook's scripts cannot be written, the next pause tries again and reports it.
            with suppress(OSError):
                renew_scripts()
        self._queued = [(snapshot, group) for group in in_groups(snapshot, scopes)]
        self._overtaken.clear()
        self._keys_in_pass = [scope.key for scope in scopes]

    def wake(self, snapshot: Snapshot, scopes: Iterable[Scope]) -> None:
        if not snapshot.is_remembered:
            self.save_later(snapshot.remember)
        self._woken |= dict.fromkeys(scopes, snapshot)
        self._overtaken.update(self._woken)

    def save_later(self, save: Callable[[sqlite3.Connection], None]) -> None:
        """Have something written at the end of the next slice, in that slice's one commit."""
        self._unsaved.append(save)

    def take_due(self) -> list[Scope]:
        due = [scope for scope, at in self.next_checks.items() if at < datetime.now(UTC)]
        for scope in due:
            del self.next_checks[scope]
        return due

    def hold(self, jump: Jump) -> None:
        """After a suspend or a change of the clock all work looks silent, so judge none for now."""
        settings = self.options.settings
        self._unsaved_hold = datetime.now(UTC) + settings.wake_hold
        message = (
            f"the clock jumped {jump.direction} by {span(abs(jump.distance))};"
            f" judging no silence for {span(settings.wake_hold)}"
        )
        seconds, until = int(jump.distance.total_seconds()), iso(self._unsaved_hold)
        event = entry("warning", jump.direction, message, seconds=seconds, hold_until=until)
        self.options.announce(event)

    def work(self) -> None:
        """Do one slice each of a backlog, the woken scopes and the pass, and then notify."""
        options = self.options
        try:
            identity = database_identity()
            try:
                self._work()
            except sqlite3.Error as error:
                if not is_damage(error):
                    raise
                replace_damaged(options.audit, options.settings, identity)
                self._work()
        except Exception as error:
            self._drop_queued_work()
            self._unsaved = []
            if self._notifier:
                self._notifier.next_due = None  # It tries again after the next sweep.
            if isinstance(error, self._fatal):
                raise
            self.failures.note(_OWN_FILES, error)
        else:
            self.failures.note_success(_OWN_FILES)

    def _work(self) -> None:
        options = self.options
        with open_database() as database:
            if self._unsaved_hold:
                write_hold(database, self._unsaved_hold)
                self._unsaved_hold = None
            if not options.dry_run and Journal(database).unsettled():
                with acting(options.audit, options.settings):
                    Actor(Journal(database), options.audit, options.settings).recover()
            for scope in list(self._acting)[:1]:
                time.sleep(_PAUSE_SECONDS)
                sweep = self._acting.pop(scope)
                with self.failures.noted(scope, sweep.result.decision.failures):
                    sweep.go_on(database)
                self._after_slice(database, sweep)
            self._sweep_woken(database)
            self._sweep_queued(database)
            with database:
                for save in self._unsaved:
                    save(database)
            self._unsaved = []
            if self._notifier:
                self._notifier.send_due(database, options.settings)
            if self._keys_in_pass is not None and not self.is_in_a_pass:
                if not options.dry_run:
                    forget_the_past(database, self._keys_in_pass, options.settings)
                self._keys_in_pass = None

    def _slice(self) -> Callable[[], bool]:
        """Return a test of whether a slice that begins now has time left."""
        deadline = time.perf_counter() + self.options.settings.slice_time.total_seconds()
        return lambda: time.perf_counter() <= deadline

    def _sweep_woken(self, database: sqlite3.Connection) -> None:
        # A scope with a backlog is woken by omcd's own writes, so it waits until that is done.
        ready = [scope for scope in self._woken if scope not in self._acting]
        if not ready:
            return
        snapshot = max(self._woken.values(), key=lambda each: each.now)
        has_time = self._slice()
        for group in in_groups(snapshot, ready):
            self._sweep(database, snapshot, group)
            for scope in group.scopes:
                del self._woken[scope]
            if not has_time():
                return

    def _sweep_queued(self, database: sqlite3.Connection) -> None:
        has_time = self._slice()
        while self._queued and has_time():
            snapshot, group = self._queued[0]
            left = [s for s in group.scopes if s not in self._overtaken and s not in self._acting]
            for part in [group] if left == group.scopes else in_groups(snapshot, left):
                self._sweep(database, snapshot, part)
            del self._queued[0]

    def _sweep(self, database: sqlite3.Connection, snapshot: Snapshot, group: Group) -> None:
        for scope in group.scopes:
            self.next_checks.pop(scope, None)
        for sweep in run_cycle(self.options, database, snapshot, group, self.failures):
            self._remember_look(sweep.result)
            self._after_slice(database, sweep)

    def _remember_look(self, result: ScopeResult) -> None:
        ctx, decision = result
        key, memory = ctx.scope.key, ctx.memory
        if decision.baselines != memory.baselines:
            self._unsaved.append(lambda db: save_baselines(db, key, decision.baselines))
        if not isinstance(ctx, ProjectContext):
            return
        if (seen := ctx.project.seen) != memory.seen:
            self._unsaved.append(lambda db: save_seen(db, key, seen))
        if (inactive := inactive_in(ctx.project, ctx.settings, ctx.now)) != memory.inactive:
            self._unsaved.append(lambda db: save_inactive(db, key, memory.inactive, inactive))

    def _after_slice(self, database: sqlite3.Connection, sweep: ScopeSweep) -> None:
        if self.failures.is_failing(sweep.scope):
            return
        if sweep.next_check:
            self.next_checks[sweep.scope] = sweep.next_check
        if sweep.backlog:
            self._acting[sweep.scope] = sweep
        has_changes = any(verdict.change for verdict in sweep.result.decision.verdicts)
        incidents = read_incidents(database, sweep.scope, dry_run=False) if has_changes else {}
        self.on_swept(sweep.result, incidents)

    def finish(self) -> None:
        while self.has_work:
            self.work()


class SweepTotals(NamedTuple):
    projects: int
    held: int  # The verdicts that must wait because the clock has jumped.
    failures: list[str]


def sweep_once(
    named: Sequence[str], settings: Settings, audit: Audit, *, dry_run: bool
) -> SweepTotals:
    """Make one pass, for `omcd sweep`."""
    options = SweepOptions(settings, audit, dry_run, shows_known=True)
    sweeper = Sweeper(options, notifier=None, fatal=(Refusal,))
    held: dict[Scope, int] = {}
    mid_write: list[Scope] = []

    def note(result: ScopeResult, _incidents: object) -> None:
        ctx, decision = result
        held[ctx.scope] = len(decision.held)
        if not all(is_settled(ctx, read_error) for read_error in ctx.read_errors):
            mid_write.append(ctx.scope)

    sweeper.on_swept = note
    if jump := unnoticed_jump(settings):
        sweeper.hold(jump)
    snapshot = sweeper.options.snapshot()
    scopes = Discovery(named, snapshot).scopes()
    sweeper.queue_all(snapshot, scopes)
    sweeper.finish()
    if mid_write:
        # A file that does not parse may be damaged, or a hook may be writing it. Look again.
        time.sleep(settings.unreadable_delay.total_seconds())
        sweeper.options.shows_known = False
        sweeper.wake(sweeper.options.snapshot(), list(mid_write))
        sweeper.finish()
    if settings.notify_urls and not dry_run:
        with open_database() as database:
            send_in_a_child(database, settings, audit)
    projects = sum(isinstance(scope, Location) for scope in scopes)
    return SweepTotals(projects, sum(held.values()), sweeper.failures.causes)
