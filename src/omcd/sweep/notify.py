"""Notifications through Apprise. A child process sends them, so no endpoint can delay a sweep."""

import importlib.util
import logging
import signal
import subprocess
from collections.abc import Sequence
from types import FrameType
from typing import NoReturn

from omcd.config.settings import Settings
from omcd.errors import explain
from omcd.host.children import read_request, start_child
from omcd.model.events import NotifyFailed
from omcd.redact import redact_all
from omcd.store.audit import Audit, EventLine, entry
from omcd.store.diagnostics import run_as_child
from omcd.wording import printable

NEEDS_APPRISE = "notify_urls is set, but Apprise is not installed; install omcd's `notify` extra"


def has_apprise() -> bool:
    return importlib.util.find_spec("apprise") is not None


def unknown_urls(urls: Sequence[str]) -> list[int]:
    """The positions, from 1, of the URLs that Apprise cannot parse. Nothing is sent."""
    import apprise

    logging.getLogger("apprise").disabled = True
    return [position for position, url in enumerate(urls, 1) if not apprise.Apprise().add(url)]


class Notifier:
    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self._children: list[subprocess.Popen[bytes]] = []

    def reap(self) -> None:
        self._children = [child for child in self._children if child.poll() is None]

    def send(self, events: Sequence[EventLine], settings: Settings) -> None:
        if not events or not settings.notify_urls:
            return
        if not has_apprise():
            self._audit.report(entry("warning", NotifyFailed.NOT_INSTALLED, NEEDS_APPRISE))
            return
        seconds = settings.notify_time_limit.total_seconds()
        try:
            # One child for each endpoint, so that a dead one does not hold up the others.
            for position, url in enumerate(settings.notify_urls):
                request = {
                    "url": url,
                    "position": position,
                    "events": redact_all(events),
                    "seconds": seconds,
                }
                self._children.append(start_child(__name__, request))
        except OSError as error:
            message = f"cannot start to notify: {explain(error)}"
            self._audit.report(entry("warning", NotifyFailed.NOT_STARTED, message))


class _OutOfTime(BaseException):
    """Not an Exception, which Apprise would swallow."""


def _give_up(_signal: int, _frame: FrameType | None) -> NoReturn:
    raise _OutOfTime


def _deliver(url: str, events: Sequence[EventLine]) -> bool:
    import apprise

    service = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
    if not service.add(url):
        return False
    outcomes = []
    for event in events:
        lines = [
            event["message"],
            f"Project: {event.get('project')}",
            f"Next: {event.get('command')}",
        ]
        outcome = service.notify(
            title=f"omcd: {event['event']}",
            body="\n".join(map(printable, lines)),
            notify_type=apprise.NotifyType.WARNING,
            body_format=apprise.NotifyFormat.TEXT,
        )
        outcomes.append(bool(outcome))
    return all(outcomes)


def _main() -> None:
    request = read_request()
    # Apprise's messages and exceptions may quote the URL, which is a credential.
    logging.disable()
    signal.signal(signal.SIGALRM, _give_up)
    signal.setitimer(signal.ITIMER_REAL, request["seconds"])
    try:
        is_delivered = _deliver(request["url"], request["events"])
    except (Exception, _OutOfTime):  # noqa: BLE001
        is_delivered = False
    signal.setitimer(signal.ITIMER_REAL, 0)
    if not is_delivered:
        message = f"entry {request['position'] + 1} of notify_urls did not take a notification"
        Audit().report(entry("warning", NotifyFailed.NOT_DELIVERED, message))


if __name__ == "__main__":
    run_as_child(_main)
