"""Notifications through Apprise. A child process sends them, so no endpoint can delay a sweep."""

import importlib.util
import logging
import os
import platform
import signal
import sqlite3
import subprocess
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from types import FrameType
from typing import NamedTuple, NoReturn

from omcd.config.settings import Settings
from omcd.errors import explain
from omcd.host.children import read_request, start_child
from omcd.model.events import NotifyFailed
from omcd.model.facts import Process
from omcd.redact import redact
from omcd.store.audit import Audit, EventLine, entry
from omcd.store.database import open_database
from omcd.store.diagnostics import run_as_child
from omcd.store.outbox import Message, Outbox
from omcd.wording import PRICE_NOTE, printable, session_title

NEEDS_APPRISE = "notify_urls is set, but Apprise is not installed; install omcd's `notify` extra"
_TEST = "omcd notify test"
_MAX_DOUBLINGS = 10
_SHORTEST_TRY_SECONDS = 0.001


class _Claim(NamedTuple):
    """A message that has been handed to a child."""

    id: int
    attempts: int
    retry_seconds: float
    title: str
    text: str


def has_apprise() -> bool:
    return importlib.util.find_spec("apprise") is not None


def unknown_urls(urls: Sequence[str]) -> list[int]:
    """The positions, from 1, of the URLs that Apprise cannot parse. Nothing is sent."""
    import apprise

    logging.getLogger("apprise").disabled = True
    return [position for position, url in enumerate(urls, 1) if not apprise.Apprise().add(url)]


def message_for(event: EventLine, headline: str, process: Process | None) -> Message:
    """What a person reads on a phone. The event has no prompt and no command line in it."""
    project = event.get("project")
    name = event.get("name") or (process and process.name)
    who = name or (os.path.basename(project) if project else f"omcd on {platform.node()}")
    branch = f" ({event['branch']})" if "branch" in event else ""
    session = event.get("session_id")
    details = {
        "Session": session and session_title(session, name),
        "Project": project and f"{project}{branch}",
        "Machine": platform.node(),
        "Pane": process and process.pane,
        "Next": event.get("command"),
    }
    lines = [event["message"], *(f"{label}: {text}" for label, text in details.items() if text)]
    lines += [f"{PRICE_NOTE}."] if "cost_usd" in event else []
    return Message(
        title=printable(redact(f"{who} {headline}")),
        text="\n".join(printable(redact(line)) for line in lines),
    )


class Notifier:
    """Hands what is due in the outbox to one child for each endpoint."""

    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self._children: list[subprocess.Popen[bytes]] = []
        self.next_due: datetime | None = None

    @property
    def is_sending(self) -> bool:
        return bool(self._children)

    @property
    def is_due(self) -> bool:
        return self.next_due is not None and self.next_due <= datetime.now(UTC)

    def reap(self) -> None:
        running = [child for child in self._children if child.poll() is None]
        if len(running) < len(self._children):
            self.next_due = datetime.now(UTC)  # It may have put a message back.
        self._children = running

    def send_due(self, database: sqlite3.Connection, settings: Settings) -> None:
        outbox, now = Outbox(database), datetime.now(UTC)
        self.next_due = outbox.next_due(settings.notify_urls)
        if not self.is_due:
            return
        with database:
            database.execute("BEGIN IMMEDIATE")  # A sweep beside the daemon must not send too.
            batches = [
                (url, self._claim(outbox, url, settings, now)) for url in settings.notify_urls
            ]
        self.next_due = outbox.next_due(settings.notify_urls)
        for position, (url, letters) in enumerate(batches, 1):
            if letters and (failure := self._start(url, position, letters, settings)):
                with database:
                    note_outcome(outbox, self._audit, url, failure)

    def _claim(self, outbox: Outbox, url: str, settings: Settings, now: datetime) -> list[_Claim]:
        """Each is put off as though it had failed, in case its child is killed."""
        claims = []
        for letter in outbox.due(url, now):
            doubled = settings.notify_retry_delay * 2 ** min(letter.attempts, _MAX_DOUBLINGS)
            delay = min(doubled, settings.notify_max_retry_delay)
            outbox.put_off(letter.id, letter.attempts + 1, now + settings.notify_time_limit + delay)
            claims.append(
                _Claim(
                    letter.id,
                    letter.attempts + 1,
                    delay.total_seconds(),
                    letter.message.title,
                    letter.message.text,
                )
            )
        return claims

    def _start(
        self, url: str, position: int, claims: list[_Claim], settings: Settings
    ) -> EventLine | None:
        if not has_apprise():
            return entry("warning", NotifyFailed.NOT_INSTALLED, NEEDS_APPRISE, command=_TEST)
        seconds = settings.notify_time_limit.total_seconds()
        request = {"url": url, "position": position, "claims": claims, "seconds": seconds}
        try:
            self._children.append(start_child(__name__, request))
        except OSError as error:
            message = f"cannot start to notify: {explain(error)}"
            return entry("warning", NotifyFailed.NOT_STARTED, message, command=_TEST)
        return None


def note_outcome(outbox: Outbox, audit: Audit, url: str, failure: EventLine | None) -> None:
    """A failure is logged when it begins, and not at each try."""
    if failure is None:
        outbox.note_success(url)
    elif outbox.note_failure(url, NotifyFailed(failure["reason"]), datetime.now(UTC)):
        audit.report(failure)


def not_delivered(position: int, cause: str) -> EventLine:
    message = f"entry {position} of notify_urls did not take a notification: {cause}"
    return entry("warning", NotifyFailed.NOT_DELIVERED, message, command=_TEST)


class _OutOfTime(BaseException):
    """Not an Exception, which Apprise would swallow."""


def _give_up(_signal: int, _frame: FrameType | None) -> NoReturn:
    raise _OutOfTime


def deliver(url: str, title: str, text: str, seconds: float) -> str | None:
    """Send one message from this process, and say why if that failed."""
    import apprise

    # Apprise's messages and exceptions may quote the URL, which is a credential.
    logging.disable()
    before = signal.signal(signal.SIGALRM, _give_up)
    try:
        signal.setitimer(signal.ITIMER_REAL, max(seconds, _SHORTEST_TRY_SECONDS))
        service = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
        if not service.add(url):
            return "Apprise does not understand it"
        kind, plain = apprise.NotifyType.WARNING, apprise.NotifyFormat.TEXT
        is_taken = bool(service.notify(text, title, notify_type=kind, body_format=plain))
    except _OutOfTime:
        return "it did not answer in time"
    except Exception:  # noqa: BLE001
        is_taken = False
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
        logging.disable(logging.NOTSET)
    return None if is_taken else "it could not be reached, or refused"


def try_endpoints(settings: Settings) -> Iterator[tuple[int, str | None]]:
    """Send each a test message. The outcome counts as that of any other message does."""
    title, text = f"omcd on {platform.node()} can reach you", "This is only a test."
    for position, url in enumerate(settings.notify_urls, 1):
        cause = deliver(url, title, text, settings.notify_time_limit.total_seconds())
        with open_database() as database, database:
            failure = not_delivered(position, cause) if cause else None
            note_outcome(Outbox(database), Audit(), url, failure)
        yield position, cause


def _main() -> None:
    request = read_request()
    url, deadline = request["url"], time.monotonic() + request["seconds"]
    with open_database() as database:
        outbox = Outbox(database)
        for claim in map(_Claim._make, request["claims"]):
            cause = deliver(url, claim.title, claim.text, deadline - time.monotonic())
            with database:
                if cause:
                    retry = datetime.now(UTC) + timedelta(seconds=claim.retry_seconds)
                    outbox.put_off(claim.id, claim.attempts, retry)
                else:
                    outbox.remove(claim.id)
                failure = not_delivered(request["position"], cause) if cause else None
                note_outcome(outbox, Audit(), url, failure)


if __name__ == "__main__":
    run_as_child(_main)
