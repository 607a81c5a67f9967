"""Work that the daemon leaves to a child, so that its sweeps go on and it stays small."""

from collections.abc import Sequence
from datetime import date, datetime

from omcd.host.children import Chore
from omcd.observe.snapshot import Snapshot


class Chores:
    def __init__(self, named: Sequence[str]) -> None:
        self._named = named
        self._history = Chore("omcd.observe.history")
        self._metrics = Chore("omcd.queries.metrics")
        self._summary = Chore("omcd.queries.summary")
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
