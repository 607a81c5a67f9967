"""Work that the daemon leaves to a child, so that its sweeps go on and it stays small."""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from datetime import time as TimeOfDay  # noqa: N812

from omcd.base.wording import span
from omcd.config.settings import Settings
from omcd.host.children import ChildJob
from omcd.host.sqlite import load_json
from omcd.model.events import ReflectFailed
from omcd.observe.snapshot import Snapshot
from omcd.store.audit import Audit, announce, entry, parse_events
from omcd.store.database import open_database, read_note, write_note

_LAST_NIGHT = "reflect_date"
_FINISHING_SECONDS = 1
_DAY = timedelta(days=1)


def is_due(local_now: datetime, last_run: date | None, at: TimeOfDay) -> bool:
    """Whether reflect should run. Asked on every sweep, this covers DST, sleep and downtime."""
    today = local_now.date()
    # A last run far in the future means that the clock was wrong then.
    if last_run is not None and today <= last_run <= today + _DAY:
        return False
    has_missed_a_night = last_run is not None and last_run < today - _DAY
    return has_missed_a_night or local_now.time() >= at


def next_night(local_now: datetime, at: TimeOfDay) -> datetime:
    day = local_now.date() if local_now.time() < at else local_now.date() + _DAY
    return datetime.fromtimestamp(time.mktime(datetime.combine(day, at).timetuple()), UTC)


def _local_now() -> datetime:
    return datetime(*time.localtime(datetime.now(UTC).timestamp())[:6])  # noqa: DTZ001


class Nightly:
    def __init__(self, audit: Audit, is_named: bool) -> None:
        self._is_named = is_named
        self._audit = audit
        self._child = ChildJob("omcd.reflect.night")
        self._started = 0.0
        self._last_run: date | None = None
        self._run_before: str | None = None

    @property
    def is_running(self) -> bool:
        return self._child.is_running

    def start_if_due(self, folders: Sequence[str], settings: Settings) -> datetime | None:
        """Start tonight's run if it is due, and return the time of the next."""
        if not settings.reflect.enabled:
            return None
        now, at = _local_now(), settings.reflect.at
        if not self.is_running and self._last_run != now.date():
            with open_database() as database:
                stored = read_note(database, _LAST_NIGHT, str)
                self._last_run = load_json(stored, date.fromisoformat) if stored else None
                if is_due(now, self._last_run, at):
                    write_note(database, _LAST_NIGHT, str(now.date()))
                    self._last_run = now.date()
                    self._start(folders, settings, stored)
        # In the hour that DST repeats, the local time may name a moment that has passed.
        following = next_night(now, at)
        return following if following > datetime.now(UTC) else None

    def _start(self, folders: Sequence[str], settings: Settings, run_before: str | None) -> None:
        discovers = settings.discover and not self._is_named
        self._child.start(settings=settings.public, folders=list(folders), discovers=discovers)
        self._started, self._run_before = time.monotonic(), run_before

    def poll(self, settings: Settings) -> None:
        limit = settings.reflect.time_limit
        is_late = time.monotonic() - self._started > limit.total_seconds() and self._child.end()
        exit_code = self._child.take_exit_code()
        self._echo()
        if is_late:
            message = f"reflect passed its time limit of {span(limit)}"
            announce(self._audit, settings, entry("error", ReflectFailed.TIMEOUT, message))
        elif exit_code:
            message = f"reflect's process ended with code {exit_code}"
            announce(self._audit, settings, entry("error", ReflectFailed.CRASHED, message))

    def abort(self, settings: Settings) -> None:
        """End a run because the daemon stops. The next daemon takes it up again."""
        if not self._child.end(_FINISHING_SECONDS):
            self.poll(settings)
            return
        self._echo()
        with suppress(Exception), open_database() as database:
            write_note(database, _LAST_NIGHT, self._run_before)

    def _echo(self) -> None:
        """Show on the daemon's console what the child has written to the audit log."""
        for event in parse_events(self._child.take_lines()):
            self._audit.show(event)


class ChildJobs:
    def __init__(self, named: Sequence[str]) -> None:
        self._named = named
        self._history = ChildJob("omcd.observe.transcripts")
        self._metrics = ChildJob("omcd.queries.metrics")
        self._summary = ChildJob("omcd.queries.summary")
        self._history_read_at: datetime | None = None
        self._summed_up: date | None = None

    @property
    def are_running(self) -> bool:
        return self._history.is_running | self._metrics.is_running | self._summary.is_running

    def start_what_is_due(self, snapshot: Snapshot) -> None:
        settings, last = snapshot.settings, self._history_read_at
        is_behind = snapshot.transcripts.left_unread
        if is_behind or not last or abs(snapshot.now - last) > settings.history_interval:
            since = last or snapshot.now - settings.usage_retention
            is_needed = is_behind or snapshot.sessions.written_since(since)
            if not is_needed or self._history.start(settings=settings.public):
                self._history_read_at = snapshot.now
        if settings.metrics_file:
            self._metrics.start(settings=settings, named=self._named)

    def sum_up_if_due(self, snapshot: Snapshot) -> None:
        """Start the summary's child, which knows whether today's has been sent."""
        settings, now = snapshot.settings, snapshot.now.astimezone()
        if self._summary.take_exit_code():
            self._summed_up = None
        is_time = settings.report_at and now.time() >= settings.report_at
        is_due = is_time and self._summed_up != now.date()
        if is_due and self._summary.start(settings=settings.public, named=self._named):
            self._summed_up = now.date()

    def end(self) -> None:
        self._summary.end()
        self._history.end()
        self._metrics.end()
