"""How the daemon shows the outside world that it works, or that it does not."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from omcd.config.settings import Settings
from omcd.host.children import Chore


class Health:
    def __init__(self) -> None:
        self._heartbeat = Chore("omcd.notify.heartbeat")
        self._alarm = Chore("omcd.notify.alarm")
        self._beat_at: datetime | None = None
        self._alarm_at: datetime | None = None  # None if there is nothing to tell, or it is told.
        self._is_failing = False

    def note_good_sweep(self, settings: Settings) -> None:
        now, last = datetime.now(UTC), self._beat_at
        if settings.heartbeat_url and not (last and abs(now - last) < settings.heartbeat_interval):
            seconds, self._beat_at = settings.notify_time_limit.total_seconds(), now
            with suppress(OSError):
                self._heartbeat.start(url=settings.heartbeat_url, seconds=seconds)

    def note(self, causes: Sequence[str], settings: Settings) -> None:
        """One message for each time of failing that outlasts the grace."""
        now = datetime.now(UTC)
        self._heartbeat.take_exit_code()
        if self._alarm.take_exit_code():
            self._alarm_at = now + settings.notify_retry_delay
        if not (causes and self._is_failing):
            self._is_failing = bool(causes)
            self._alarm_at = now + settings.grace if causes else None
        elif self._alarm_at and self._alarm_at <= now and settings.notify_urls:
            with suppress(OSError):
                self._alarm.start(settings=settings, cause=causes[0])
                self._alarm_at = None
