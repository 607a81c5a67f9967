"""The daemon's one worker, which alone decides and acts."""

import gc
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.schedulers.base import BaseScheduler

from omcd import __version__
from omcd.config.settings import Settings
from omcd.daemon.idle import FullSweep, inputs_of
from omcd.daemon.inbox import Inbox, Request
from omcd.daemon.nightly import Nightly
from omcd.daemon.schedule import Schedule
from omcd.daemon.sd_notify import ServiceManager
from omcd.daemon.watches import REGISTRY, Watches
from omcd.errors import Refusal, explain
from omcd.host.clock import ClockWatch
from omcd.host.reading import Unreadable
from omcd.model.events import Event, Level
from omcd.model.facts import Location
from omcd.store.audit import Audit, entry
from omcd.store.daemon_record import RecordWriter, only_daemon
from omcd.store.database import database_path
from omcd.store.lock import announce
from omcd.sweep.assess import Assessment
from omcd.sweep.discover import Discovery
from omcd.sweep.snapshot import NO_PROJECT, Snapshot
from omcd.sweep.sweeper import Sweeper
from omcd.wording import count

# Timers stand still in a suspend, so the worker looks at the clock at least this often.
_LONGEST_SLEEP_SECONDS = 10.0
_CHILD_POLL_SECONDS = 0.5
_WORKER = "the worker"


class Daemon:
    def __init__(
        self,
        *,
        named: Sequence[str],
        settings: Settings,
        reload_settings: Callable[[], Settings],
        audit: Audit,
        scheduler: BaseScheduler,
        record_writer: RecordWriter,
        dry_run: bool,
    ) -> None:
        self.inbox = Inbox()
        self._named = named
        self._reload_settings = reload_settings
        self._audit = audit
        self._record_writer = record_writer
        self._dry_run = dry_run
        self._sweeper = Sweeper(settings, audit, dry_run=dry_run, repeat=False)
        self._schedule = Schedule(scheduler, self.inbox)
        self._service = ServiceManager()
        self._clock = ClockWatch()
        self._watches = Watches(self.inbox.note_change, self._announce)
        self._nightly = Nightly(audit)
        self._locations: dict[str, Location] | None = None
        self._folders: list[str] = []
        self._registered: set[str | None] = set()
        self._last_full_sweep: FullSweep | None = None

    @property
    def _settings(self) -> Settings:
        return self._sweeper.settings

    def _announce(
        self, level: Level, event: Event, message: str, reason: str = "", **fields: object
    ) -> None:
        announce(self._audit, self._settings, entry(level, event, message, reason, **fields))

    def start(self) -> None:
        self._schedule.restart_sweeps(self._settings)
        self._discover(self._sweeper.new_snapshot())
        paths = [location.path for location in (self._locations or {}).values()]
        self._announce(
            "info",
            Event.DAEMON_STARTED,
            f"omcd {__version__} is supervising {count(len(paths), 'project')}",
            pid=os.getpid(),
            version=__version__,
            projects=paths,
            dry_run=self._dry_run,
        )
        self._service.ready()
        self.inbox.request(Request.SWEEP_ALL)

    def serve(self) -> None:
        """Work until told to stop."""
        while not self.inbox.has(Request.STOP):
            self.work()
            limits = (
                _CHILD_POLL_SECONDS if self._nightly.is_running else _LONGEST_SLEEP_SECONDS,
                self._settings.sweep_interval.total_seconds(),
                self._service.ping_seconds or _LONGEST_SLEEP_SECONDS,
            )
            self.inbox.wait(self._settings.write_debounce.total_seconds(), min(limits))

    def close(self) -> None:
        self._service.stopping()
        self._nightly.abort(self._settings)
        self._watches.close()
        self._announce("info", Event.DAEMON_STOPPED, "omcd has stopped", pid=os.getpid())

    def work(self) -> None:
        """Do all that is due, without waiting. An unexpected error costs one round."""
        try:
            self._keep_time()
            if self.inbox.take(Request.RELOAD):
                self._reload()
            if self.inbox.take(Request.SWEEP_ALL):
                self._sweep_all()
            self._sweep_due()
            self._sweeper.notifier.reap()
            self._nightly.poll(self._settings)
            self._schedule.set_crossing(min(self._sweeper.next_checks.values(), default=None))
        except Exception as error:  # noqa: BLE001
            self._sweeper.note_failure(_WORKER, error)

    def _keep_time(self) -> None:
        self._service.ping()
        if jump := self._clock.check(self._settings):
            self._sweeper.hold(jump)
            self._sweep_afresh()

    def _sweep_afresh(self) -> None:
        self._last_full_sweep = None
        self._schedule.restart_sweeps(self._settings)
        self.inbox.request(Request.SWEEP_ALL)

    def _reload(self) -> None:
        self._service.reloading()
        try:
            self._sweeper.reconfigure(self._reload_settings())
        except Refusal as refusal:
            message = f"keeping the old settings: {explain(refusal)}"
            self._announce("error", Event.SETTINGS_REJECTED, message)
        else:
            self._announce("info", Event.SETTINGS_RELOADED, "read the settings again")
            self._sweep_afresh()
        self._service.ready()

    def _discover(self, snapshot: Snapshot) -> list[Location]:
        """Bring the projects and their watches up to date, and return what is to be swept."""
        discovery = Discovery(self._named, snapshot)
        before, found = self._locations, {place.root: place for place in discovery.locations()}
        self._locations, self._folders = found, discovery.folders
        self._registered = {process.cwd for process in snapshot.evidence.registry.processes}
        follows_registry = self._settings.discover and not self._named
        self._watches.cover(list(found.values()), follows_registry, self._settings.max_watches)
        if before is None or before.keys() == found.keys():
            return list(found.values())
        for path in sorted(found[root].path for root in found.keys() - before.keys()):
            self._announce("info", Event.PROJECT_ADDED, f"supervising {path}", project=path)
        dropped = sorted(before[root] for root in before.keys() - found.keys())
        for path, root, _ in dropped:
            self._announce("info", Event.PROJECT_DROPPED, f"dropped {path}", project=path)
            self._sweeper.forget(path, root)
        # A last look at a deleted project clears its incidents.
        return [*found.values(), *(place for place in dropped if not os.path.exists(place.root))]

    def _sweep_all(self) -> None:
        self._record_writer.update(self._sweep_unless_idle(), self._clock.offset)
        self._service.status(f"supervising {count(len(self._locations or ()), 'project')}")
        if not self._dry_run:
            self._schedule.set_night(self._nightly.start_if_due(self._folders, self._settings))
        self._sweeper.note_success(_WORKER)

    def _sweep_unless_idle(self) -> datetime:
        sweeper, last = self._sweeper, self._last_full_sweep
        with sweeper.cache.leaving_trail() as trail:
            with suppress(Unreadable):
                sweeper.cache.status(str(database_path()))  # The commands write there too.
            snapshot = sweeper.new_snapshot()
            inputs = inputs_of(snapshot, [*self._discover(snapshot), NO_PROJECT])
            if sweeper.failures or not (last and last.still_stands(snapshot, inputs)):
                self._last_full_sweep = FullSweep(snapshot.now, inputs, trail)
                sweeper.sweep(
                    snapshot, inputs.locations, is_all=True, after_each=self._between_projects
                )
                sweeper.cache.forget_unused()
        return snapshot.now

    def _between_projects(self, _assessment: Assessment) -> None:
        """A long pass must not delay what has just changed, nor look like a hang."""
        self._keep_time()
        if changed := self.inbox.take_changed(self._settings.write_debounce.total_seconds()):
            self._sweep_roots(set(changed))

    def _sweep_due(self) -> None:
        roots = set(self.inbox.take_changed(self._settings.write_debounce.total_seconds()))
        if self.inbox.take(Request.SWEEP_DUE):
            now = datetime.now(UTC)
            roots.update(root for root, at in self._sweeper.next_checks.items() if at < now)
        if roots:
            self._sweep_roots(roots)

    def _sweep_roots(self, roots: set[str]) -> None:
        for root in roots:
            self._watches.rearm(root)
        snapshot = self._sweeper.new_snapshot()
        if REGISTRY in roots and any(
            process.cwd not in self._registered for process in snapshot.evidence.registry.processes
        ):
            self.inbox.request(Request.SWEEP_ALL)
        known = {**(self._locations or {}), NO_PROJECT.root: NO_PROJECT}
        if locations := [known[root] for root in sorted(roots) if root in known]:
            self._sweeper.sweep(snapshot, locations, is_all=False)


# Lower than a command's, because a daemon must stay small.
_COLLECTION_THRESHOLD = 10_000
_SIGNALS = {
    signal.SIGHUP: Request.RELOAD,
    signal.SIGINT: Request.STOP,
    signal.SIGTERM: Request.STOP,
}


def run_daemon(
    named: Sequence[str], load_settings: Callable[[], Settings], audit: Audit, *, dry_run: bool
) -> None:
    gc.set_threshold(_COLLECTION_THRESHOLD)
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
                number, lambda got, _: daemon.inbox.request(_SIGNALS[signal.Signals(got)])
            )
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        daemon.start()
        daemon.serve()
