"""Sending each endpoint the notifications that it has not had yet.

The daemon's worker keeps the books in the database, and each delivery has a thread of its own.
So an endpoint that hangs delays no sweep and no other endpoint.
"""

import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from omcd.base.errors import Failure, explain
from omcd.config.settings import Settings
from omcd.host.children import ChildProcess
from omcd.host.threads import ThreadCall
from omcd.host.values import as_time
from omcd.model.events import BudgetExceeded, ModeLooping, NotifyFailed, QuotaLow, SessionPaused
from omcd.model.memory import Notification
from omcd.model.subjects import MACHINE
from omcd.notify.delivery import deliver, has_apprise, silenced, unknown_urls
from omcd.notify.messages import ALARM_KINDS, Message, compose, machine
from omcd.rules.session.pauses import RECEIPT_WAIT
from omcd.store.audit import Audit, entry
from omcd.store.database import open_database
from omcd.store.diagnostics import log_unexpected, run_as_child
from omcd.store.incidents import SUMMARY, Outbox, open_incidents_of_kind

_POLL_SECONDS = 0.2
# When the daemon stops, it waits this long for an endpoint's answer, to avoid a repeat later.
_LAST_ANSWER_SECONDS = 0.2
_ABOUT_PAUSES = {
    each.event().name for each in (SessionPaused, BudgetExceeded, ModeLooping, QuotaLow)
}


class _Delivery(NamedTuple):
    call: ThreadCall
    rows: list[int]  # The outbox's rows that its message covers.
    deadline: datetime

    @property
    def is_over(self) -> bool:
        return self.call.ended.is_set() or self.deadline <= datetime.now(UTC)


class Notifier:
    """Sends what is in the outbox. Its owner calls `send_due` after each sweep and at `next_due`.

    `on_answer` is called from a delivery's thread when it ends. `send_due` is then due too.
    """

    def __init__(self, audit: Audit, on_answer: Callable[[], None] = lambda: None) -> None:
        self.next_due: datetime | None = None
        # Whether endpoints are set, but none of them can be notified at present.
        self.is_cut_off = False
        self._audit = audit
        self._on_answer = on_answer
        self._deliveries: dict[str, _Delivery] = {}
        self._unusable: set[str] = set()

    def check_urls(self, urls: tuple[str, ...]) -> None:
        """Find the URLs that can never work, without waiting for a notification to fail."""
        try:
            self._unusable = {urls[position - 1] for position in unknown_urls(urls)}
        except Failure:
            self._unusable = set(urls)

    @property
    def has_deliveries(self) -> bool:
        """Whether any delivery's outcome is still to be recorded."""
        return bool(self._deliveries)

    @property
    def is_sending(self) -> bool:
        return not all(delivery.is_over for delivery in self._deliveries.values())

    @property
    def is_due(self) -> bool:
        return self.next_due is not None and self.next_due <= datetime.now(UTC)

    def make_due(self) -> None:
        self.next_due = datetime.now(UTC)

    def send_due(self, database: sqlite3.Connection, settings: Settings) -> None:
        """Record the deliveries that have ended, and start those that are due. It never waits."""
        outbox, urls, now = Outbox(database, settings), settings.notify_urls, datetime.now(UTC)
        self._record_ended(database, settings)
        waiting = {url: at for url in urls if (at := outbox.due_at(url, now))}
        times = []
        for url in waiting.keys() - self._deliveries.keys():
            gathered_at = _gathered_at(database, outbox.unsent(url, now).values(), settings, now)
            start_at = max(waiting[url], gathered_at)
            if start_at <= now:
                self._start(database, settings, url, now)
            if url not in self._deliveries:
                times.append(start_at)
        times += [delivery.deadline for delivery in self._deliveries.values()]
        self.next_due = min(times, default=None)
        failing = {url for url in waiting if outbox.is_failing(url)}
        self.is_cut_off = bool(urls) and (failing | self._unusable).issuperset(urls)

    def close(self, settings: Settings) -> None:
        """Record the last answers. The next daemon tries again whatever has none."""
        if not self._deliveries:
            return
        deadline = time.perf_counter() + _LAST_ANSWER_SECONDS
        for delivery in self._deliveries.values():
            delivery.call.ended.wait(max(deadline - time.perf_counter(), 0))
        with suppress(sqlite3.Error, OSError, Failure), open_database() as database, database:
            self._record_ended(database, settings)
            for url in self._deliveries:
                Outbox(database, settings).put_off(url, datetime.now(UTC), is_new_try=False)

    def _start(
        self, database: sqlite3.Connection, settings: Settings, url: str, now: datetime
    ) -> None:
        outbox, deadline = Outbox(database, settings), now + settings.notify_time_limit
        # Book the try as failed before making it. That keeps another omcd from sending the same
        # notifications meanwhile, and has them tried again if this process is killed.
        with database:
            database.execute("BEGIN IMMEDIATE")
            due_at = outbox.due_at(url, now)
            if due_at is None or due_at > now:
                return
            unsent = outbox.unsent(url, now)
            outbox.put_off(url, deadline, is_new_try=True)
        # The daily summary is a message of its own.
        unsent = {row: each for row, each in unsent.items() if each.event == SUMMARY} or unsent

        def send() -> None:
            message = compose(unsent.values(), now, with_details=settings.notify_details)
            deliver(url if message.kind in ALARM_KINDS else silenced(url), message)

        call = ThreadCall(send, self._on_answer).start()
        self._deliveries[url] = _Delivery(call, list(unsent), deadline)

    def _record_ended(self, database: sqlite3.Connection, settings: Settings) -> None:
        outbox = Outbox(database, settings)
        for url, delivery in list(self._deliveries.items()):
            if delivery.is_over:
                with database:
                    outbox.put_off(url, datetime.now(UTC), is_new_try=False)
                    _record(outbox, self._audit, settings, url, delivery.call.error, delivery.rows)
                del self._deliveries[url]


def _gathered_at(
    database: sqlite3.Connection,
    unsent: Collection[Notification],
    settings: Settings,
    now: datetime,
) -> datetime:
    """When to stop waiting for more troubles, which would share the first one's message."""
    first = min((each.written_at for each in unsent), default=now)
    if first > now:  # The clock has been set back.
        return now
    if all(each.event in _ABOUT_PAUSES for each in unsent):
        # The machine's budget or a project's loop is no session's own trouble, so no rule holds it
        # back for the brake's receipt. Waiting here makes it one message with the pauses it caused.
        due = (at + RECEIPT_WAIT for at in _unconfirmed_pauses(database))
        first = min(max([first, *due]), first + RECEIPT_WAIT)
    return first + settings.notify_gather_time


def _unconfirmed_pauses(database: sqlite3.Connection) -> Iterator[datetime]:
    """When omcd made each pause that the hook does not hold yet."""
    for pause in open_incidents_of_kind(database, SessionPaused.event().name, but_for=MACHINE):
        if not pause.opening.get("held") and (at := as_time(pause.occasion)):
            yield at


def _record(
    outbox: Outbox,
    audit: Audit,
    settings: Settings,
    url: str,
    error: Exception | None,
    rows: Iterable[int] = (),
) -> None:
    """Store how a delivery ended, and log the first of an endpoint's failures."""
    if error is None:
        outbox.note_success(url, rows)
    elif url in settings.notify_urls:
        log_unexpected(error, "notifying")
        reason = NotifyFailed.NOT_DELIVERED if has_apprise() else NotifyFailed.NOT_INSTALLED
        position = settings.notify_urls.index(url) + 1
        message = f"entry {position} of notify_urls did not take a notification: {explain(error)}"
        _record_failure(outbox, audit, url, reason, message)


def _record_failure(
    outbox: Outbox, audit: Audit, url: str, reason: NotifyFailed, message: str
) -> None:
    if outbox.note_failure(url, reason, datetime.now(UTC)):
        audit.report(entry("warning", reason, message, command="omcd notify test"))


def try_endpoints(settings: Settings) -> Iterator[tuple[int, str | None]]:
    """Send each endpoint a test, and yield its position with the cause of a failure.

    The outcome is recorded like any other, so a test that gets through ends `notify.failed`.
    """
    message = Message(f"omcd on {machine()} can reach you", "This is only a test.")
    for position, url in enumerate(settings.notify_urls, 1):
        call = ThreadCall(partial(deliver, url, message)).start()
        call.ended.wait(settings.notify_time_limit.total_seconds())
        error = call.error
        with open_database() as database, database:
            _record(Outbox(database, settings), Audit(), settings, url, error)
        yield position, explain(error) if error else None


def send_in_a_child(database: sqlite3.Connection, settings: Settings, audit: Audit) -> None:
    """For `omcd sweep`: leave what is due to a child, so that the command can exit at once."""
    outbox, now = Outbox(database, settings), datetime.now(UTC)
    due = [url for url in settings.notify_urls if (at := outbox.due_at(url, now)) and at <= now]
    try:
        if due:
            ChildProcess(__name__, settings=settings).start()
    except Failure as failure:
        with database:
            for url in due:
                outbox.put_off(url, now, is_new_try=True)
                message = f"cannot notify: {failure}"
                _record_failure(outbox, audit, url, NotifyFailed.NOT_STARTED, message)


def _main(settings: Settings) -> None:
    """Send what is due, and record the answers. The sweep is over, so gather nothing more."""
    settings = settings.model_copy(update={"notify_gather_time": timedelta()})
    notifier = Notifier(Audit())
    with open_database() as database:
        notifier.send_due(database, settings)
        while notifier.has_deliveries:
            time.sleep(_POLL_SECONDS)
            notifier.send_due(database, settings)


if __name__ == "__main__":
    run_as_child(_main)
