"""The real daemon and its real APScheduler jobs, on a clock that freezegun moves.

A job's child runs to its end before the clock moves on.
"""

import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from apscheduler.events import EVENT_JOB_ERROR, EVENT_JOB_MISSED
from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.base import BaseScheduler

from omcd.config.loading import load_settings
from omcd.daemon.following import SettingsFile
from omcd.daemon.loop import Daemon
from omcd.store.audit import Audit
from omcd.store.daemon_record import only_daemon


class SteppedScheduler(BaseScheduler):
    """Moving a frozen clock wakes no thread, so this scheduler is stepped by hand."""

    def wakeup(self):
        pass

    def shutdown(self, wait=True):
        super().shutdown(wait)


class Traveller:
    def __init__(self, clock, scheduler, daemon, events):
        self.clock = clock
        self.daemon = daemon
        self._scheduler = scheduler
        self._events = events
        self.after_each_step = lambda: None

    def run_for(self, **span):
        """Live through a span, job by job, and return the events that it brought."""
        end = datetime.now(UTC) + timedelta(**span)
        while True:
            self._scheduler._process_jobs()
            while self.daemon.work():
                pass
            if self._wait_for_endpoints():
                continue
            self.daemon.wakeups.wait(debounce=0, at_most=0)
            self.after_each_step()
            due = min(job.next_run_time for job in self._scheduler.get_jobs())
            if due > end:
                break
            self.clock.move_to(max(due, datetime.now(UTC)))
        self.clock.move_to(end)
        return self.new_events()

    def _wait_for_endpoints(self):
        """Endpoints answer in real time. If the clock moved on, they would seem to time out."""
        while self.daemon.notifier.is_sending:
            time.sleep(0.01)
        return self.daemon.notifier.has_deliveries

    def suspend(self, **span):
        self.clock.tick(timedelta(**span))

    def new_events(self):
        events = self._events[:]
        self._events.clear()
        return events


@contextmanager
def travelling_daemon(clock, *projects):
    scheduler = SteppedScheduler(timezone=UTC, executors={"default": DebugExecutor()})
    events, mishaps = [], []
    scheduler.add_listener(mishaps.append, EVENT_JOB_ERROR | EVENT_JOB_MISSED)
    scheduler.start()
    with only_daemon(dry_run=False) as record_writer:
        daemon = Daemon(
            named=[str(project.path) for project in projects],
            settings=load_settings(),
            settings_file=SettingsFile(None, load_settings),
            audit=Audit(events.append),
            scheduler=scheduler,
            record_writer=record_writer,
            dry_run=False,
        )
        try:
            daemon.start()
            events.clear()
            yield Traveller(clock, scheduler, daemon, events)
        finally:
            daemon.close()
    assert not mishaps
