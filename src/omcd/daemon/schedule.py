"""The daemon's APScheduler jobs. Each only wakes the worker."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.base import BaseScheduler
from apscheduler.triggers.date import DateTrigger
from apscheduler.triggers.interval import IntervalTrigger

from omcd.config.settings import Settings
from omcd.daemon.inbox import Inbox, Request

# A threshold is crossed only once it is exceeded.
_JUST_AFTER = timedelta(milliseconds=1)


class Schedule:
    def __init__(self, scheduler: BaseScheduler, inbox: Inbox) -> None:
        self._scheduler = scheduler
        self._inbox = inbox
        self._one_offs: dict[str, datetime | None] = {}

    def _set(self, name: str, trigger: object, request: Request) -> None:
        self._scheduler.add_job(
            self._inbox.request,
            trigger,
            args=[request],
            id=name,
            replace_existing=True,
            # By default a job that is a second late, as after a suspend, is skipped.
            misfire_grace_time=None,
            coalesce=True,
            # A one-off may be set again while its last run is still being wound up.
            max_instances=3,
        )

    def restart_sweeps(self, settings: Settings) -> None:
        """Start the periodic sweep from now. After the clock is set back it would else wait."""
        trigger = IntervalTrigger(seconds=settings.sweep_interval.total_seconds(), timezone=UTC)
        self._set("sweep", trigger, Request.SWEEP_ALL)

    def set_crossing(self, at: datetime | None) -> None:
        self._set_one_off("crossing", at + _JUST_AFTER if at else None, Request.SWEEP_DUE)

    def set_night(self, at: datetime | None) -> None:
        """Wake at reflect's time. A cron trigger would skip or repeat days around DST."""
        self._set_one_off("reflect", at, Request.SWEEP_ALL)

    def _set_one_off(self, name: str, at: datetime | None, request: Request) -> None:
        is_pending = at is None or self._scheduler.get_job(name) is not None
        if at == self._one_offs.get(name) and is_pending:
            return
        self._one_offs[name] = at
        if at:
            self._set(name, DateTrigger(at, timezone=UTC), request)
        else:
            with suppress(JobLookupError):
                self._scheduler.remove_job(name)
