"""The one child that sends what is in the outbox, so that no endpoint can delay a sweep."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from omcd.base.errors import explain
from omcd.config.paths import data_folder
from omcd.config.settings import Settings
from omcd.host.children import ChildJob
from omcd.host.writing import Busy, flock, is_locked
from omcd.model.events import NotifyFailed
from omcd.notify.delivery import NEEDS_APPRISE, Delivery, has_apprise
from omcd.notify.messages import Message, compose, machine
from omcd.store.audit import Audit, entry
from omcd.store.database import open_database
from omcd.store.diagnostics import run_as_child
from omcd.store.incidents import SUMMARY, Outbox

_POLL_SECONDS = 0.2


def _lock_path() -> Path:
    return data_folder() / "sender.lock"


def _fail(outbox: Outbox, audit: Audit, url: str, reason: NotifyFailed, message: str) -> None:
    """Note an endpoint's failure, and log it if it has just begun."""
    if outbox.note_failure(url, reason, datetime.now(UTC)):
        audit.report(entry("warning", reason, message, command="omcd notify test"))


def _note(
    outbox: Outbox, settings: Settings, url: str, cause: str | None, rows: Iterable[int] = ()
) -> None:
    if cause is None:
        outbox.note_success(url, rows)
        return
    position = settings.notify_urls.index(url) + 1
    message = f"entry {position} of notify_urls did not take a notification: {cause}"
    _fail(outbox, Audit(), url, NotifyFailed.NOT_DELIVERED, message)


class Notifier:
    """Starts the sender when something is due."""

    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self._child = ChildJob(__name__)
        self._has_crashed = False
        self.next_due: datetime | None = None

    @property
    def is_sending(self) -> bool:
        return self._child.is_running

    @property
    def is_due(self) -> bool:
        return self.next_due is not None and self.next_due <= datetime.now(UTC)

    def reap(self) -> None:
        if (code := self._child.take_exit_code()) is not None:
            self._has_crashed, self.next_due = code != 0, datetime.now(UTC)

    def send_due(self, database: sqlite3.Connection, settings: Settings) -> None:
        self.reap()
        outbox, now, self.next_due = Outbox(database, settings), datetime.now(UTC), None
        if self.is_sending:
            return
        times = {url: at for url in settings.notify_urls if (at := outbox.due_at(url, now))}
        due = [url for url, at in times.items() if at <= now]
        if due and is_locked(_lock_path()):
            self.next_due = now + settings.retry_delay
        elif due and (failure := self._start(settings)):
            with database:
                for url in due:
                    outbox.put_off(url, now, is_new_try=True)
                    _fail(outbox, self._audit, url, *failure)
            self.next_due = now + settings.notify_retry_delay
        elif not due:
            self.next_due = min(times.values(), default=None)

    def _start(self, settings: Settings) -> tuple[NotifyFailed, str] | None:
        has_crashed, self._has_crashed = self._has_crashed, False
        if not has_apprise():
            return NotifyFailed.NOT_INSTALLED, NEEDS_APPRISE
        if has_crashed:
            return NotifyFailed.NOT_STARTED, "the sender failed; see diagnostic.log"
        try:
            self._child.start(settings=settings)
        except OSError as error:
            return NotifyFailed.NOT_STARTED, f"cannot start to notify: {explain(error)}"
        return None


def try_endpoints(settings: Settings) -> Iterator[tuple[int, str | None]]:
    """Send each a test message. The outcome counts as that of any other message does."""
    message = Message(f"omcd on {machine()} can reach you", "This is only a test.")
    for position, url in enumerate(settings.notify_urls, 1):
        cause = Delivery(url, message, settings.notify_time_limit.total_seconds()).wait()
        with open_database() as database, database:
            _note(Outbox(database, settings), settings, url, cause)
        yield position, cause


def send_all(database: sqlite3.Connection, settings: Settings) -> None:
    """Send until nothing is due. Each endpoint goes at its own pace."""
    outbox, limit = Outbox(database, settings), settings.notify_time_limit
    under_way: dict[str, tuple[Delivery, list[int]]] = {}
    while True:
        now, is_gathering = datetime.now(UTC), False
        for url, (delivery, rows) in list(under_way.items()):
            if delivery.is_over:
                with database:
                    outbox.put_off(url, now, is_new_try=False)
                    _note(outbox, settings, url, delivery.cause, rows)
                del under_way[url]
        for url in settings.notify_urls:
            due_at = None if url in under_way else outbox.due_at(url, now)
            if due_at is None or due_at > now or not (unsent := outbox.unsent(url, now)):
                continue
            if (
                abs(now - min(each.written_at for each in unsent.values()))
                < settings.notify_gather_time
            ):
                is_gathering = True
                continue
            unsent = {row: each for row, each in unsent.items() if each.event == SUMMARY} or unsent
            with database:  # As though it had failed, in case this process is killed.
                outbox.put_off(url, now + limit, is_new_try=True)
            message = compose(unsent.values(), now, with_details=settings.notify_details)
            under_way[url] = Delivery(url, message, limit.total_seconds()), list(unsent)
        if not (under_way or is_gathering):
            return
        time.sleep(_POLL_SECONDS)


def _main(settings: Settings) -> None:
    with suppress(Busy), flock(_lock_path(), _POLL_SECONDS), open_database() as database:
        send_all(database, settings)


if __name__ == "__main__":
    run_as_child(_main)
