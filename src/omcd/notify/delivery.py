"""Handing one notification to one endpoint, through Apprise."""

import importlib.util
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from omcd.base.errors import Failure, explain
from omcd.notify.messages import Message

if TYPE_CHECKING:
    import apprise

NEEDS_APPRISE = "notify_urls is set, but Apprise is not installed; install omcd's `notify` extra"
# The URL parameter that makes a service deliver without a sound, by Apprise's name for the service.
# Pushover's "low" would show no notification at all.
_SILENT = {
    "ntfy": "priority=low",
    "Gotify": "priority=low",
    "Pushover": "priority=moderate",
    "Telegram": "silent=yes",
}


def has_apprise() -> bool:
    return importlib.util.find_spec("apprise") is not None


def service_at(url: str) -> "apprise.Apprise":
    """Apprise's client for a URL, which is empty if Apprise cannot parse the URL.

    The first call imports Apprise and its plugins, and raises a `Failure` if they are broken.
    """
    # Apprise's log and its exceptions may quote the URL, which is a credential.
    logging.getLogger("apprise").disabled = True
    try:
        import apprise
    except Exception as error:  # noqa: BLE001 - A half-installed package can raise anything.
        cause = f"Apprise cannot be loaded: {explain(error)}"
        raise Failure(cause if has_apprise() else NEEDS_APPRISE) from None
    # With either default, Apprise sends from a pool of its own, which Python waits for at exit.
    service = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False, service_timeout=0))
    service.add(url)
    return service


def unknown_urls(urls: Sequence[str]) -> list[int]:
    """The positions, from 1, of the URLs that Apprise cannot parse. Nothing is sent."""
    return [position for position, url in enumerate(urls, 1) if not service_at(url)]


def silenced(url: str) -> str:
    """The URL that reaches the same endpoint without a sound, if its service can do that."""
    service = service_at(url)
    parameter = _SILENT.get(str(service[0].service_name)) if service else None
    if parameter is None:
        return url
    # If the URL already has this parameter, Apprise takes the last.
    return f"{url}{'&' if '?' in url else '?'}{parameter}"


def deliver(url: str, message: Message) -> None:
    """Send a message, or raise a `Failure`. This may hang, so call it in a `ThreadCall`."""
    if not (service := service_at(url)):
        raise Failure("Apprise does not understand it")
    with suppress(Exception):
        if service.notify(message.text, message.title, message.kind, body_format="text"):
            return
    raise Failure("it could not be reached, or refused")
