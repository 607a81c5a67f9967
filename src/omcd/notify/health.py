"""How a person learns that omcd itself has failed: a heartbeat that stops, or one message."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from omcd.base.errors import explain
from omcd.base.wording import clip
from omcd.config.settings import Settings
from omcd.host.children import ChildJob, read_request
from omcd.model.events import HeartbeatFailed, HeartbeatRecovered
from omcd.notify.delivery import Delivery
from omcd.notify.messages import Message, as_text, machine
from omcd.store.audit import EventLine, entry

_CAUSE_LENGTH = 300


class Heartbeat:
    def __init__(self, announce: Callable[[EventLine], None]) -> None:
        self.failure: str | None = None
        self._announce = announce
        self._child = ChildJob("omcd.notify.heartbeat")
        self._url = ""
        self._beat_at: datetime | None = None

    def beat(self, settings: Settings) -> None:
        """Fetch the URL if that is due. Call this after a sweep that worked."""
        self.poll()
        now, last = datetime.now(UTC), self._beat_at
        if settings.heartbeat_url != self._url:
            self._url, self.failure, last = settings.heartbeat_url, None, None
        if not self._url or (last and abs(now - last) < settings.heartbeat_interval):
            return
        self._beat_at = now
        try:
            self._child.start(url=self._url, seconds=settings.notify_time_limit.total_seconds())
        except OSError as error:
            self._note(f"no process can be started: {explain(error)}")

    def poll(self) -> None:
        if (code := self._child.take_exit_code()) is not None:
            self._note(self._child.complaint() if code else None)

    def _note(self, failure: str | None) -> None:
        if failure and not self.failure:
            message = f"heartbeat_url cannot be fetched: {failure}"
            self._announce(entry("warning", HeartbeatFailed, message, command="omcd doctor"))
        elif self.failure and not failure:
            self._announce(entry("info", HeartbeatRecovered, "heartbeat_url is fetched again"))
        self.failure = failure


class Alarm:
    def __init__(self) -> None:
        self._child = ChildJob(__name__)
        self._due_at: datetime | None = None  # None if there is nothing to tell, or it is told.
        self._is_failing = False

    def note(self, causes: Sequence[str], settings: Settings) -> None:
        """Send one message for each time of failing that outlasts the grace."""
        now = datetime.now(UTC)
        if self._child.take_exit_code():
            self._due_at = now + settings.notify_retry_delay
        if not (causes and self._is_failing):
            self._is_failing = bool(causes)
            self._due_at = now + settings.grace if causes else None
        elif self._due_at and self._due_at <= now and settings.notify_urls:
            with suppress(OSError):
                self._child.start(settings=settings, cause=causes[0])
                self._due_at = None


def _main(settings: Settings, cause: str) -> bool:
    """Send the alarm, and say whether any endpoint took it. It writes no file."""
    cause = clip(as_text(cause), _CAUSE_LENGTH)
    text = f"Trouble may go unreported until this is put right: {cause}"
    message = Message(f"omcd on {machine()} cannot sweep", text, "failure")
    seconds = settings.notify_time_limit.total_seconds()
    deliveries = [Delivery(url, message, seconds) for url in settings.notify_urls]
    return None in [delivery.wait() for delivery in deliveries]


if __name__ == "__main__":
    sys.exit(0 if _main(**read_request()) else 1)
