"""The daemon's worker: the one thread that decides and acts. `running.py` starts and stops it."""

import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import partial

from apscheduler.schedulers.base import BaseScheduler

from omcd import __version__
from omcd.base.errors import Refusal, explain
from omcd.base.wording import count
from omcd.config.settings import Settings
from omcd.daemon.following import SettingsFile, Upgrade
from omcd.daemon.preload import keep_certificates, preload
from omcd.daemon.projects import Projects
from omcd.daemon.scheduler import JobContext, Scheduler
from omcd.daemon.service import ServiceManager
from omcd.daemon.wakeups import Wakeup, Wakeups
from omcd.host.clock import ClockWatch
from omcd.host.mounts import is_deleted
from omcd.model.events import (
    DaemonStarted,
    DaemonStopped,
    SettingsRejected,
    SettingsReloaded,
    UpgradeFailed,
)
from omcd.model.memory import Incident, Notification
from omcd.model.subjects import Location, Scope
from omcd.notify.heartbeat import HeartbeatLog
from omcd.notify.messages import machine
from omcd.notify.sender import Notifier
from omcd.notify.sweep_alarm import SweepAlarm
from omcd.observe.snapshot import Snapshot
from omcd.queries.rows import Rows, rows_of
from omcd.rules.decide import ScopeResult
from omcd.store.audit import Audit, entry
from omcd.store.daemon_record import RecordWriter
from omcd.store.incidents import post_notification, withdraw_notification
from omcd.store.short_status import ShortStatus
from omcd.sweep.cycle import SweepOptions
from omcd.sweep.sweeper import Sweeper

# Timers stand still during a suspend, so the worker checks the clock at least this often.
_LONGEST_SLEEP_SECONDS = 10.0
# About as much transcript as the worker can read in one slice. The history job reads the rest.
_BYTES_PER_LOOK = 32 << 20
# After this many sweeps are missed, commands report the daemon as stalled.
_MISSED_SWEEPS = 3
_WORKER = "the worker"


class Daemon:
    def __init__(
        self,
        *,
        named: Sequence[str],
        settings: Settings,
        settings_file: SettingsFile,
        audit: Audit,
        scheduler: BaseScheduler,
        record_writer: RecordWriter,
        dry_run: bool,
    ) -> None:
        self.wakeups = Wakeups()
        self.service = ServiceManager()
        self.notifier = Notifier(audit, lambda: self.wakeups.post(self.notifier.make_due))
        self._settings_file = settings_file
        self._record_writer = record_writer
        self._dry_run = dry_run
        self._options = SweepOptions(settings, audit, dry_run, read_limit=_BYTES_PER_LOOK)
        self._announce = self._options.announce
        self._sweeper = Sweeper(self._options, None if dry_run else self.notifier)
        self._sweeper.on_swept = self._note_rows
        self._rows: dict[Scope, Rows] = {}
        self._short_status: ShortStatus | None = None  # None when the rows have changed.
        self._clock = ClockWatch()
        self._projects = Projects(named, self.wakeups, self._announce)
        self._upgrade = Upgrade(self._report_failed_upgrade)
        self._jobs = JobContext(
            options=self._options,
            named=named,
            wakeups=self.wakeups,
            settings_file=settings_file,
            heartbeat=HeartbeatLog(self._announce),
            upgrade=self._upgrade,
        )
        self._scheduler = Scheduler(scheduler, self._jobs)
        self._alarm = SweepAlarm()
        self._last_rejection: str | None = None
        self._pass: Snapshot | None = None  # The snapshot of the pass that is under way.
        self._runs_jobs = True

    def start(self) -> None:
        preload()
        self._prepare_to_notify()
        self._projects.discover(self._options.snapshot())
        paths = [location.path for location in self._projects.by_root.values()]
        message = f"omcd {__version__} is supervising {count(len(paths), 'project')}"
        about = {"pid": os.getpid(), "version": __version__, "dry_run": self._dry_run}
        self._announce(entry("info", DaemonStarted, message, projects=paths, **about))
        self.service.ready()
        # This daemon has started, so an earlier one's news of a failed upgrade is out of date.
        self._sweeper.save_later(partial(withdraw_notification, event=UpgradeFailed.event().name))
        self._sweep_afresh()

    def serve(self) -> None:
        """Work until a signal says to stop, or until an upgrade is ready to take over."""
        while not (self.wakeups.has(Wakeup.STOP) or self.is_handing_over):
            self.work()
            self.wakeups.wait(self._settings.write_debounce.total_seconds(), self._longest_sleep())

    def make_one_pass(self) -> list[str]:
        """For the trial of an upgrade: make a pass, start no job, and return what failed."""
        self._runs_jobs = False
        self.work()
        while self._pass and not self.wakeups.has(Wakeup.STOP):
            self.work()
        return self._sweeper.failures.causes

    def work(self) -> bool:
        """Do one short round of work, and return whether more is waiting."""
        try:
            self.service.ping()
            self.wakeups.run_posted()
            if jump := self._clock.check(self._settings):
                self._sweeper.hold(jump)
                self._sweep_afresh()
            self._follow_changes()
            if not self._pass and self.wakeups.take(Wakeup.SWEEP_ALL):
                self._begin_pass()
            self._queue_what_woke()
            if self._sweeper.has_work:
                self._sweeper.work()
            if self._pass and not self._sweeper.is_in_a_pass:
                self._end_pass(self._pass)
            self._scheduler.set_deadline(self._sweeper.next_due)
        except Exception as error:  # noqa: BLE001 - An unexpected error costs one round.
            self._pass = None
            self._sweeper.failures.note(_WORKER, error)
        causes = self._sweeper.failures.causes
        if not self._pass:
            self._short_status = self._short_status or Rows.joined(self._rows.values()).short_status
            self._record_writer.update(
                causes,
                short_status=tuple(self._short_status),
                heartbeat_failure=self._jobs.heartbeat.failure,
                upgrade_failure=self._upgrade.failure,
            )
        if not self._dry_run:
            self._alarm.update(causes, self._settings)
        return self._sweeper.has_work

    def close(self) -> None:
        if self.is_handing_over:
            self.service.reloading()
            message = "omcd has been upgraded, and starts again"
        else:
            self.service.stopping()
            message = "omcd has stopped"
        self._scheduler.close()
        self.notifier.close(self._settings)
        self._projects.watches.close()
        self._announce(entry("info", DaemonStopped, message, pid=os.getpid()))

    @property
    def is_handing_over(self) -> bool:
        """Whether to restart as the upgraded omcd now.

        It waits for notifications that are under way, which the new daemon would send again.
        """
        is_busy = self.notifier.is_sending or self.wakeups.has(Wakeup.STOP)
        return self._upgrade.has_passed_trial and not is_busy

    @property
    def _settings(self) -> Settings:
        return self._options.settings

    def _note_rows(self, result: ScopeResult, incidents: Mapping[str, Incident]) -> None:
        self._rows[result.ctx.scope] = rows_of(result, incidents).without_facts()
        self._short_status = None

    def _prepare_to_notify(self) -> None:
        self.notifier.check_urls(self._settings.notify_urls)  # This loads Apprise's plugins.
        if self._settings.notify_urls and not self._dry_run:
            keep_certificates()

    def _longest_sleep(self) -> float:
        if self._sweeper.has_work or self.is_handing_over:
            return 0
        return min(
            _LONGEST_SLEEP_SECONDS,
            self._settings.sweep_interval.total_seconds(),
            self._settings.reload_interval.total_seconds(),
            self.service.ping_seconds or _LONGEST_SLEEP_SECONDS,
        )

    def _sweep_afresh(self) -> None:
        self._scheduler.restart_sweeps()
        self.wakeups.request(Wakeup.SWEEP_ALL)

    def _follow_changes(self) -> None:
        interval = self._settings.reload_interval.total_seconds()
        if self.wakeups.take(Wakeup.RELOAD):
            self._last_rejection = None  # SIGHUP gets an answer, even if it is the same again.
            self._reload()
        elif self._settings_file.change.poll(interval):
            self._reload()
        self._upgrade.poll(interval)
        if self._runs_jobs and self._upgrade.is_trial_due:
            self._scheduler.start("upgrade")

    def _report_failed_upgrade(self, cause: str) -> None:
        message = f"omcd's package has changed, but the new one cannot start: {cause}"
        self._announce(entry("error", UpgradeFailed, message, command="omcd doctor"))
        notification = Notification(
            event=UpgradeFailed.event().name,
            written_at=datetime.now(UTC),
            who=f"omcd on {machine()}",
            headline="cannot follow its upgrade",
            story=f"the new version cannot start: {cause}",
            advice="the old one goes on watching; see omcd doctor",
        )
        if not self._dry_run:
            self._sweeper.save_later(partial(post_notification, notification=notification))

    def _reload(self) -> None:
        self.service.reloading()
        try:
            settings = self._settings_file.read()
        except Refusal as refusal:
            message = f"keeping the old settings: {explain(refusal)}"
            if message != self._last_rejection:
                self._announce(entry("error", SettingsRejected, message))
            self._last_rejection = message
        else:
            self._last_rejection = None
            self._apply(settings)
            self._announce(entry("info", SettingsReloaded, "read the settings again"))
        self.service.ready()

    def _apply(self, settings: Settings) -> None:
        """Take new settings, and drop the work that was planned under the old ones."""
        if settings.exclude != self._settings.exclude:
            self._scheduler.cancel("reflect")  # It starts again after a pass, with the new folders.
        if settings.heartbeat_url != self._settings.heartbeat_url:
            self._jobs.started_at.pop("heartbeat", None)
            self._jobs.heartbeat.failure = None
        self._sweeper.reconfigure(settings)
        self._pass = None
        self._prepare_to_notify()
        self._upgrade.retry_now()  # Bad settings may be why its trial failed.
        self._sweep_afresh()

    def _begin_pass(self) -> None:
        snapshot = self._options.snapshot()
        scopes, dropped = self._projects.discover(snapshot)
        for location in dropped:
            self._sweeper.failures.forget(str(location))
        # A deleted project gets one last look, which clears its incidents.
        scopes += [location for location in dropped if is_deleted(location.root)]
        self._rows = {scope: self._rows[scope] for scope in scopes if scope in self._rows}
        self._pass, self._short_status = snapshot, None
        self._sweeper.queue_all(snapshot, scopes)

    def _end_pass(self, snapshot: Snapshot) -> None:
        self._pass, failures = None, self._sweeper.failures
        self._options.cache.forget_unused()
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
        self._jobs.folders = self._projects.folders
        self._jobs.is_sound = not (self._dry_run or failures.causes)
        self._jobs.is_phone_cut_off = self.notifier.is_cut_off
        if self._runs_jobs:
            self._scheduler.start_due_jobs(snapshot)

    def _queue_what_woke(self) -> None:
        """Queue the scopes in which files have changed, or a threshold has been crossed."""
        keys = self.wakeups.take_changed(self._settings.write_debounce.total_seconds())
        due = self._sweeper.take_due() if self.wakeups.take(Wakeup.SWEEP_DUE) else []
        if not keys and not due:
            return
        for key in keys:
            self._projects.watches.rearm(key)
        snapshot, known = self._options.snapshot(), self._projects.by_root
        if self._projects.has_new_folder(snapshot):
            self.wakeups.request(Wakeup.SWEEP_ALL)
        roots = [*keys, *(scope.root for scope in due if isinstance(scope, Location))]
        others: list[Scope] = [scope for scope in due if not isinstance(scope, Location)]
        others += self._projects.woken_by(keys, snapshot)
        # An event or a timer may still name a project that has been dropped since.
        self._sweeper.wake(snapshot, [*(known[root] for root in roots if root in known), *others])
