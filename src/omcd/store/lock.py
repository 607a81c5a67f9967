"""The lock that all omcd processes take to act, and to rotate the audit log."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from omcd.config.paths import data_folder
from omcd.config.settings import Settings
from omcd.host.flock import Busy, flock
from omcd.store.audit import Audit, EventLine

_LOCK_WAIT_SECONDS = 10


@contextmanager
def acting(audit: Audit, settings: Settings) -> Iterator[None]:
    """Hold the lock that serialises acting and log rotation between all omcd processes."""
    with flock(data_folder() / "act.lock", _LOCK_WAIT_SECONDS):
        audit.rotate(settings)
        yield


def announce(audit: Audit, settings: Settings, event: EventLine) -> None:
    """Log an event that belongs to no action. Trouble with the log must not hide it."""
    with suppress(OSError, Busy):
        if audit.is_full(settings):
            with acting(audit, settings):
                pass
    audit.report(event)
