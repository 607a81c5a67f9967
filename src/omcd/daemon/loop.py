"""The daemon's one worker, which alone decides and acts."""

import os
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.schedulers.base import BaseScheduler

from omcd import __version__
from omcd.base.errors import Refusal, explain
from omcd.base.wording import count
from omcd.config.paths import default_settings_path
from omcd.config.settings import Settings
from omcd.daemon.child_jobs import ChildJobs, Nightly
from omcd.daemon.following import SettledChange, Upgrade, start_again
from omcd.daemon.projects import Projects
from omcd.daemon.service import ServiceManager
from omcd.daemon.wakeups import Schedule, Wakeup, Wakeups
from omcd.daemon.watches import REGISTRY, Touches
from omcd.host.clock import ClockWatch
from omcd.host.mounts import is_deleted
from omcd.model.events import (
    DaemonStarted,
    DaemonStopped,
    SettingsRejected,
    SettingsReloaded,
    UpgradeFailed,
)
from omcd.model.memory import Incident
from omcd.model.subjects import Location, Scope
from omcd.notify.health import Alarm, Heartbeat
from omcd.observe.snapshot import Snapshot
from omcd.queries.rows import Rows, rows_of
from omcd.rules.decide import ScopeResult
from omcd.store.audit import Audit, EventLine, announce, entry
from omcd.store.daemon_record import RecordWriter, only_daemon
from omcd.store.short_status import ShortStatus
from omcd.sweep.cycle import SweepOptions
from omcd.sweep.sweeper import Sweeper

# Timers stand still in a suspend, so the worker looks at the clock at least this often.
_LONGEST_SLEEP_SECONDS = 10.0
_CHILD_POLL_SECONDS = 0.5
# About a slice's worth of transcript. More than this is left to a child.
_BYTES_PER_LOOK = 32 << 20
_MISSED_SWEEPS = 3
_WORKER = "the worker"
_SIGNALS = {
    signal.SIGHUP: Wakeup.RELOAD,
    signal.SIGINT: Wakeup.STOP,
    signal.SIGTERM: Wakeup.STOP,
}


class Daemon:
    def __init__(
        self,
        *,
        named: Sequence[str],
        settings: Settings,
        reload_settings: Callable[[], Settings],
        config: Path | None = None,
        audit: Audit,
        scheduler: BaseScheduler,
        record_writer: RecordWriter,
        dry_run: bool,
    ) -> None:
        self.wakeups = Wakeups()
        self._reload_settings = reload_settings
        self._audit = audit
        self._record_writer = record_writer
        self._dry_run = dry_run
        self._options = SweepOptions(settings, audit, dry_run, read_limit=_BYTES_PER_LOOK)
        self._sweeper = Sweeper(self._options)
        self._sweeper.on_swept = self._note_rows
        self._rows: dict[Scope, Rows] = {}
        self._short_status: ShortStatus | None = None  # None until it is counted again.
        self._schedule = Schedule(scheduler, self.wakeups)
        self.service = ServiceManager()
        self._clock = ClockWatch()
        self._projects = Projects(named, self.wakeups, self._announce)
        self._nightly = Nightly(audit, bool(named))
        self._jobs = ChildJobs(named)
        self._heartbeat = Heartbeat(self._announce)
        self._alarm = Alarm()
        self._settings_file = SettledChange(lambda: [config or default_settings_path()])
        self._rejection: str | None = None
        options = ["--config", str(config.absolute())] if config else []
        self._upgrade = Upgrade([*options, "--", *named])
        self._pass: Snapshot | None = None  # That of the pass under way.
        self._touches = Touches(self._options.touched)
        self._swept_whole_at: datetime | None = None

    def serve(self) -> None:
        """Work until told to stop, or until a new package is ready to take over."""
        while not (self.wakeups.has(Wakeup.STOP) or self.is_handing_over):
            self.work()
            self.wakeups.wait(self._settings.write_debounce.total_seconds(), self._longest_sleep())

    def work(self) -> bool:
        """Do one round, which is short, and say whether more is waiting."""
        try:
            self.service.ping()
            if jump := self._clock.check(self._settings):
                self._sweeper.hold(jump)
                self._sweep_afresh()
            self._follow_changes()
            for root, session_id in self.wakeups.take_touched():
                self._touches.note(root, session_id)
            if not self._pass and self.wakeups.take(Wakeup.SWEEP_ALL):
                self._begin_pass()
            self._queue_what_woke()
            if self._sweeper.has_work:
                self._sweeper.work()
            if self._pass and not self._sweeper.is_in_a_pass:
                self._end_pass(self._pass)
            self._sweeper.notifier.reap()
            self._nightly.poll(self._settings)
            self._heartbeat.poll()
            self._schedule.set_deadline(self._sweeper.next_due)
        except Exception as error:  # noqa: BLE001 - An unexpected error costs one round.
            self._pass = None
            self._sweeper.failures.note(_WORKER, error)
        causes = self._sweeper.failures.causes
        if not self._pass:
            self._short_status = self._short_status or Rows.joined(self._rows.values()).short_status
            self._record_writer.update(
                causes,
                short_status=tuple(self._short_status),
                heartbeat_failure=self._heartbeat.failure,
                upgrade_failure=self._upgrade.failure,
            )
        if not self._dry_run:
            self._alarm.note(causes, self._settings)
        return self._sweeper.has_work

    @property
    def _settings(self) -> Settings:
        return self._options.settings

    @property
    def is_handing_over(self) -> bool:
        """Whether to start again. A message that is under way is first seen to its end."""
        is_busy = self._sweeper.notifier.is_sending or self.wakeups.has(Wakeup.STOP)
        return self._upgrade.is_ready and not is_busy

    def _note_rows(self, result: ScopeResult, incidents: Mapping[str, Incident]) -> None:
        self._rows[result.ctx.scope] = rows_of(result, incidents).without_facts()
        self._short_status = None

    def _announce(self, event: EventLine) -> None:
        announce(self._audit, self._settings, event)

    def start(self) -> None:
        self._projects.discover(self._options.snapshot())
        paths = [location.path for location in self._projects.by_root.values()]
        message = f"omcd {__version__} is supervising {count(len(paths), 'project')}"
        about = {"pid": os.getpid(), "version": __version__, "dry_run": self._dry_run}
        self._announce(entry("info", DaemonStarted, message, projects=paths, **about))
        self.service.ready()
        self._sweep_afresh()

    def close(self) -> None:
        if self.is_handing_over:
            self.service.reloading()
            message = "omcd has been upgraded, and starts again"
        else:
            self.service.stopping()
            message = "omcd has stopped"
        self._nightly.abort(self._settings)
        self._jobs.end()
        self._projects.watches.close()
        self._announce(entry("info", DaemonStopped, message, pid=os.getpid()))

    def _longest_sleep(self) -> float:
        if self._sweeper.has_work:
            return 0
        has_children = (
            self._jobs.are_running
            or self._nightly.is_running
            or self._sweeper.notifier.is_sending
            or self._upgrade.is_on_trial
        )
        return min(
            _CHILD_POLL_SECONDS if has_children else _LONGEST_SLEEP_SECONDS,
            self._settings.sweep_interval.total_seconds(),
            self._settings.reload_interval.total_seconds(),
            self.service.ping_seconds or _LONGEST_SLEEP_SECONDS,
        )

    def _sweep_afresh(self) -> None:
        self._swept_whole_at = None
        self._schedule.restart_sweeps(self._settings)
        self.wakeups.request(Wakeup.SWEEP_ALL)

    def _follow_changes(self) -> None:
        interval = self._settings.reload_interval.total_seconds()
        if self.wakeups.take(Wakeup.RELOAD):
            self._rejection = None  # Whoever asks gets an answer.
            self._reload()
        elif self._settings_file.has_come(interval):
            self._reload()
        known = self._upgrade.failure
        self._upgrade.poll(interval)
        if (failure := self._upgrade.failure) and not known:
            message = f"omcd's package has changed, but the new one cannot start: {failure}"
            self._announce(entry("error", UpgradeFailed, message, command="omcd doctor"))

    def _reload(self) -> None:
        self.service.reloading()
        self._settings_file.accept()
        try:
            self._sweeper.reconfigure(self._reload_settings())
        except Refusal as refusal:
            message = f"keeping the old settings: {explain(refusal)}"
            if message != self._rejection:
                self._announce(entry("error", SettingsRejected, message))
            self._rejection = message
        else:
            self._rejection = None
            self._announce(entry("info", SettingsReloaded, "read the settings again"))
            self._sweep_afresh()
        self.service.ready()

    def _begin_pass(self) -> None:
        snapshot = self._options.snapshot()
        scopes, dropped = self._projects.discover(snapshot)
        for location in dropped:
            self._sweeper.failures.forget(str(location))
        # A last look at a deleted project clears its incidents.
        scopes += [location for location in dropped if is_deleted(location.root)]
        if is_whole := self._is_time_for_whole(snapshot.now):
            self._swept_whole_at = snapshot.now
        watched = filter(self._projects.watches.hears, self._projects.by_root)
        self._touches.begin_pass(watched, is_whole=is_whole)
        self._rows = {scope: self._rows[scope] for scope in scopes if scope in self._rows}
        self._pass, self._short_status = snapshot, None
        self._sweeper.queue_all(snapshot, scopes)

    def _is_time_for_whole(self, now: datetime) -> bool:
        """Whether to check the files of inactive sessions too, in case an event was lost."""
        last = self._swept_whole_at
        return last is None or not last <= now < last + self._settings.full_sweep_interval

    def _end_pass(self, snapshot: Snapshot) -> None:
        self._pass, failures = None, self._sweeper.failures
        self._options.cache.forget_unused()
        if not failures.causes:
            self._touches.end_pass()
        failures.note_success(_WORKER)
        patience = _MISSED_SWEEPS * self._settings.sweep_interval + self._settings.grace
        self._record_writer.update(
            failures.causes,
            last_sweep=snapshot.now,
            clock_offset=self._clock.offset,
            stalled_after=(snapshot.now + patience).timestamp(),
            **({} if failures.causes else {"last_good_sweep": snapshot.now}),
        )
        self.service.status(f"supervising {count(len(self._projects.by_root), 'project')}")
        self._jobs.start_what_is_due(snapshot)
        if not self._dry_run:
            if not failures.causes:
                self._heartbeat.beat(self._settings)
                self._jobs.sum_up_if_due(snapshot)
            night = self._nightly.start_if_due(self._projects.folders, self._settings)
            self._schedule.set_night(night)

    def _queue_what_woke(self) -> None:
        keys = self.wakeups.take_changed(self._settings.write_debounce.total_seconds())
        due = (
            self._sweeper.take_due(datetime.now(UTC)) if self.wakeups.take(Wakeup.SWEEP_DUE) else []
        )
        if not keys and not due:
            return
        for key in keys:
            self._projects.watches.rearm(key)
        snapshot, known = self._options.snapshot(), self._projects.by_root
        is_registry = any(key.startswith(REGISTRY) for key in keys)
        if is_registry and self._projects.has_new_folder(snapshot):
            self.wakeups.request(Wakeup.SWEEP_ALL)
        # A project that has been dropped is not looked at again.
        roots = [*keys, *(scope.root for scope in due if isinstance(scope, Location))]
        others: list[Scope] = [scope for scope in due if not isinstance(scope, Location)]
        others += self._projects.woken_by_registry(snapshot) if is_registry else []
        self._sweeper.wake(snapshot, [*(known[root] for root in roots if root in known), *others])


def run_daemon(
    named: Sequence[str],
    config: Path | None,
    load_settings: Callable[[], Settings],
    audit: Audit,
    *,
    dry_run: bool,
) -> None:
    settings = load_settings()
    with ExitStack() as stack:
        record_writer = stack.enter_context(only_daemon(dry_run))
        scheduler = BackgroundScheduler(timezone=UTC, executors={"default": ThreadPoolExecutor(1)})
        # A signal that comes before its handler exists must wait for it.
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        daemon = Daemon(
            named=named,
            settings=settings,
            reload_settings=load_settings,
            config=config,
            audit=audit,
            scheduler=scheduler,
            record_writer=record_writer,
            dry_run=dry_run,
        )
        stack.callback(daemon.close)
        scheduler.start()
        stack.callback(scheduler.shutdown)
        for number in _SIGNALS:
            signal.signal(
                number, lambda got, _: daemon.wakeups.request(_SIGNALS[signal.Signals(got)])
            )
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        daemon.start()
        daemon.serve()
    if daemon.is_handing_over:
        start_again(daemon.service.variables, _SIGNALS)
