"""Handing one message to one endpoint through Apprise, with a time limit."""

import importlib.util
import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from omcd.notify.messages import Message

if TYPE_CHECKING:
    import apprise

NEEDS_APPRISE = "notify_urls is set, but Apprise is not installed; install omcd's `notify` extra"


def has_apprise() -> bool:
    return importlib.util.find_spec("apprise") is not None


def _service(url: str) -> "apprise.Apprise":
    import apprise

    # Its messages and exceptions may quote the URL, which is a credential.
    logging.getLogger("apprise").disabled = True
    service = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
    service.add(url)
    return service


def unknown_urls(urls: Sequence[str]) -> list[int]:
    """The positions, from 1, of the URLs that Apprise cannot parse. Nothing is sent."""
    return [position for position, url in enumerate(urls, 1) if not _service(url)]


class Delivery:
    """One message on its way, in a thread that is abandoned at the time limit."""

    def __init__(self, url: str, message: Message, seconds: float) -> None:
        self.cause: str | None = "it did not answer in time"  # None once it has been taken.
        self._thread = threading.Thread(
            target=self._send, args=(_service(url), message), daemon=True
        )
        self._deadline = time.monotonic() + seconds
        self._thread.start()

    def _send(self, service: "apprise.Apprise", message: Message) -> None:
        cause = (
            "it could not be reached, or refused" if service else "Apprise does not understand it"
        )
        with suppress(Exception):
            if service.notify(message.text, message.title, message.kind, body_format="text"):
                self.cause = None
                return
        self.cause = cause

    @property
    def is_over(self) -> bool:
        return not self._thread.is_alive() or time.monotonic() > self._deadline

    def wait(self) -> str | None:
        self._thread.join(max(self._deadline - time.monotonic(), 0))
        return self.cause
