"""How the watcher, the scheduler and signals wake the one worker."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from queue import Empty, SimpleQueue

from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.base import BaseScheduler
from apscheduler.triggers.date import DateTrigger
from apscheduler.triggers.interval import IntervalTrigger

from omcd.config.settings import Settings

# A threshold is crossed only once it is exceeded.
_JUST_AFTER = timedelta(milliseconds=1)


class Wakeup(Enum):
    SWEEP_ALL = auto()
    SWEEP_DUE = auto()
    RELOAD = auto()
    STOP = auto()


class Wakeups:
    """What the worker is to do. Any thread and any signal handler may fill it."""

    def __init__(self) -> None:
        # Unlike a Condition, a SimpleQueue may be entered again by a signal handler.
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._requests: set[Wakeup] = set()
        self._first_change: dict[str, float] = {}
        self._touched: set[tuple[str, str | None]] = set()

    def request(self, request: Wakeup) -> None:
        self._requests.add(request)
        self._bell.put(None)

    def take(self, request: Wakeup) -> bool:
        is_requested = request in self._requests
        if is_requested:
            self._requests.remove(request)
        return is_requested

    def has(self, request: Wakeup) -> bool:
        return request in self._requests

    def note_change(self, key: str) -> None:
        """Note a change. The debounce runs from the first, so a busy folder never starves."""
        if key not in self._first_change:
            self._first_change[key] = time.monotonic()
            self._bell.put(None)

    def note_touched(self, key: str, session_id: str | None) -> None:
        """Note that a session's files have changed or, with None, that anyone's may have."""
        self._touched.add((key, session_id))

    def take_touched(self) -> Iterator[tuple[str, str | None]]:
        while self._touched:
            yield self._touched.pop()

    def take_changed(self, debounce: float) -> list[str]:
        latest = time.monotonic() - debounce
        due = [key for key, at in self._first_change.copy().items() if at <= latest]
        for key in due:
            del self._first_change[key]
        return due

    def wait(self, debounce: float, at_most: float) -> None:
        """Sleep until something new comes in, or a debounce runs out."""
        now = time.monotonic()
        waits = [at + debounce - now for at in self._first_change.copy().values()]
        with suppress(Empty):
            self._bell.get(timeout=max(0, min([at_most, *waits])))
            while True:
                self._bell.get_nowait()


class Schedule:
    def __init__(self, scheduler: BaseScheduler, wakeups: Wakeups) -> None:
        self._scheduler = scheduler
        self._wakeups = wakeups
        self._one_offs: dict[str, datetime | None] = {}

    def _set(self, name: str, trigger: object, request: Wakeup) -> None:
        self._scheduler.add_job(
            self._wakeups.request,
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
        self._set("sweep", trigger, Wakeup.SWEEP_ALL)

    def set_deadline(self, at: datetime | None) -> None:
        self._set_one_off("deadline", at + _JUST_AFTER if at else None, Wakeup.SWEEP_DUE)

    def set_night(self, at: datetime | None) -> None:
        """Wake at reflect's time. A cron trigger would skip or repeat days around DST."""
        self._set_one_off("reflect", at, Wakeup.SWEEP_ALL)

    def _set_one_off(self, name: str, at: datetime | None, request: Wakeup) -> None:
        is_pending = at is None or self._scheduler.get_job(name) is not None
        if at == self._one_offs.get(name) and is_pending:
            return
        self._one_offs[name] = at
        if at:
            self._set(name, DateTrigger(at, timezone=UTC), request)
        else:
            with suppress(JobLookupError):
                self._scheduler.remove_job(name)
