"""Notifying a person that sweeps keep failing.

The cause may be a full disk or a broken database, so this does not use the outbox or any file.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

from omcd.base.wording import clip
from omcd.config.settings import Settings
from omcd.host.threads import ThreadCall
from omcd.notify.delivery import deliver
from omcd.notify.messages import Message, as_text, machine

_CAUSE_LENGTH = 300


class SweepAlarm:
    def __init__(self) -> None:
        self._due_at: datetime | None = None  # None while sweeps work.
        self._calls: list[ThreadCall] = []

    def update(self, causes: Sequence[str], settings: Settings) -> None:
        """Once sweeps have failed for longer than `grace`, try until some endpoint accepts."""
        now = datetime.now(UTC)
        if not causes:
            self._due_at, self._calls = None, []
        elif self._due_at is None:
            self._due_at = now + settings.grace
        elif self._is_due(now, self._due_at, settings):
            cause = clip(as_text(causes[0]), _CAUSE_LENGTH)
            text = f"Trouble may go unreported until this is put right: {cause}"
            message = Message(f"omcd on {machine()} cannot sweep", text, "failure")
            urls = settings.notify_urls
            self._calls = [ThreadCall(partial(deliver, url, message)).start() for url in urls]
            self._due_at = now + settings.notify_retry_delay

    def _is_due(self, now: datetime, due_at: datetime, settings: Settings) -> bool:
        if any(call.error is None for call in self._calls):
            return False
        is_sending = not all(call.ended.is_set() for call in self._calls)
        return now >= (due_at + settings.notify_time_limit if is_sending else due_at)
