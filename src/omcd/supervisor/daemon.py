"""The daemon's one worker, which alone decides and acts."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from apscheduler.schedulers.base import BaseScheduler

from omcd import __version__
from omcd.audit import Audit, entry
from omcd.config import Settings
from omcd.errors import Refusal, explain
from omcd.host.reading import Unreadable
from omcd.model import Event, Level, Location
from omcd.supervisor.clock import ClockWatch
from omcd.supervisor.database import announce, database_path
from omcd.supervisor.discovery import Discovery
from omcd.supervisor.inbox import Inbox, Request
from omcd.supervisor.nightly import Nightly
from omcd.supervisor.observe import NO_PROJECT, Lookout
from omcd.supervisor.presence import Beacon
from omcd.supervisor.schedule import Schedule
from omcd.supervisor.stillness import FullSweep, scene_of
from omcd.supervisor.survey import Assessment
from omcd.supervisor.sweeper import Sweeper
from omcd.supervisor.systemd import ServiceManager
from omcd.supervisor.watching import REGISTRY, Watching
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
        beacon: Beacon,
        dry_run: bool,
    ) -> None:
        self.inbox = Inbox()
        self._named = named
        self._reload_settings = reload_settings
        self._audit = audit
        self._beacon = beacon
        self._dry_run = dry_run
        self._sweeper = Sweeper(settings, audit, dry_run=dry_run, repeat=False)
        self._schedule = Schedule(scheduler, self.inbox)
        self._service = ServiceManager()
        self._clock = ClockWatch()
        self._watching = Watching(self.inbox.note_change, self._announce)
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
        self._discover(self._sweeper.new_lookout())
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
        self._watching.close()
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

    def _discover(self, lookout: Lookout) -> list[Location]:
        """Bring the projects and their watches up to date, and return what is to be swept."""
        discovery = Discovery(self._named, lookout)
        before, found = self._locations, {place.root: place for place in discovery.locations()}
        self._locations, self._folders = found, discovery.folders
        self._registered = {process.cwd for process in lookout.evidence.registry.processes}
        follows_registry = self._settings.discover and not self._named
        self._watching.cover(list(found.values()), follows_registry, self._settings.max_watches)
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
        self._beacon.update(self._sweep_unless_still(), self._clock.offset)
        self._service.status(f"supervising {count(len(self._locations or ()), 'project')}")
        if not self._dry_run:
            self._schedule.set_night(self._nightly.start_if_due(self._folders, self._settings))
        self._sweeper.note_success(_WORKER)

    def _sweep_unless_still(self) -> datetime:
        sweeper, last = self._sweeper, self._last_full_sweep
        with sweeper.cache.leaving_trail() as trail:
            with suppress(Unreadable):
                sweeper.cache.status(str(database_path()))  # The commands write there too.
            lookout = sweeper.new_lookout()
            scene = scene_of(lookout, [*self._discover(lookout), NO_PROJECT])
            if sweeper.failures or not (last and last.still_stands(lookout, scene)):
                self._last_full_sweep = FullSweep(lookout.now, scene, trail)
                sweeper.sweep(
                    lookout, scene.locations, is_all=True, after_each=self._between_projects
                )
                sweeper.cache.forget_unused()
        return lookout.now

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
            self._watching.rearm(root)
        lookout = self._sweeper.new_lookout()
        if REGISTRY in roots and any(
            process.cwd not in self._registered for process in lookout.evidence.registry.processes
        ):
            self.inbox.request(Request.SWEEP_ALL)
        known = {**(self._locations or {}), NO_PROJECT.root: NO_PROJECT}
        if locations := [known[root] for root in sorted(roots) if root in known]:
            self._sweeper.sweep(lookout, locations, is_all=False)
