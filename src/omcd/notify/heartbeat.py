"""Fetching `heartbeat_url`, so that a monitor elsewhere rings when the fetches stop."""

import ssl
from base64 import b64encode
from collections.abc import Callable
from functools import cache
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import Request, urlopen

from omcd.base.errors import Failure, explain
from omcd.host.threads import Cancelled
from omcd.model.events import HeartbeatFailed, HeartbeatRecovered
from omcd.store.audit import AuditEvent, entry


@cache
def _certificates() -> ssl.SSLContext:
    return ssl.create_default_context()


def fetch(url: str, seconds: float) -> None:
    """Fetch a URL, or raise a `Failure` that does not quote it: it is a credential."""
    try:
        parts = urlsplit(url)
        login, _, host = parts.netloc.rpartition("@")
        request = Request(parts._replace(netloc=host).geturl())
        if login:
            pair = unquote_to_bytes(login if ":" in login else f"{login}:")
            request.add_unredirected_header("Authorization", f"Basic {b64encode(pair).decode()}")
        urlopen(request, timeout=seconds, context=_certificates()).close()
    except (OSError, ValueError, HTTPException) as error:
        raise Failure(_cause_of(error)) from None


def _cause_of(error: object) -> str:
    match error:
        case HTTPError():
            return f"the monitor answered HTTP {error.code}"
        case URLError():
            return _cause_of(error.reason)
        case TimeoutError():
            return "the monitor did not answer in time"
        case OSError():
            return f"the monitor cannot be reached: {error.strerror or type(error).__name__}"
    return "it is no valid address, or what answers there is no web server"


class HeartbeatLog:
    """Logs when the fetches begin to fail, and when they work again."""

    def __init__(self, announce: Callable[[AuditEvent], None]) -> None:
        self.failure: str | None = None
        self._announce = announce

    def record(self, error: Exception | None) -> None:
        if isinstance(error, Cancelled):
            return
        if error and not self.failure:
            message = f"heartbeat_url cannot be fetched: {explain(error)}"
            self._announce(entry("warning", HeartbeatFailed, message, command="omcd doctor"))
        elif self.failure and not error:
            self._announce(entry("info", HeartbeatRecovered, "heartbeat_url is fetched again"))
        self.failure = explain(error) if error else None
