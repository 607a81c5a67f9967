"""Noticing that the daemon's settings file has been edited, or that omcd has been upgraded."""

import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from omcd import PACKAGE
from omcd.base.errors import explain
from omcd.config.paths import default_settings_path
from omcd.config.settings import Settings
from omcd.host.reading import signature
from omcd.host.threads import Cancelled

# A failed upgrade may be mended outside the files that are watched, as by installing a library.
_RETRY_UPGRADE_AFTER = timedelta(minutes=10)


class SettledChange:
    """Polls some files for a change.

    An editor or pip may be half-way through, so a change counts only once two polls agree.
    """

    def __init__(self, paths: Callable[[], Iterable[str | Path]]) -> None:
        self._paths = paths
        self.accept()

    def accept(self) -> None:
        """Compare with the files as they are now, from here on."""
        self._accepted = self._last_polled = self._signature()
        self._polled_at = time.monotonic()

    def poll(self, interval: float) -> bool:
        """Return whether a change has settled. The files are checked once in each interval."""
        if time.monotonic() - self._polled_at < interval:
            return False
        before, self._last_polled = self._last_polled, self._signature()
        self._polled_at = time.monotonic()
        return self._accepted != self._last_polled == before

    def has_begun(self) -> bool:
        """Whether the files differ at this moment, even if the change has not settled."""
        return self._signature() != self._accepted

    def _signature(self) -> int:
        found = []
        for path in self._paths():
            with suppress(OSError):
                found.append(signature(os.stat(path)))
        return hash(frozenset(found))


class SettingsFile:
    """The daemon's settings file. `load` reads a file that must exist, or with None the default."""

    def __init__(self, named: Path | None, load: Callable[[Path | None], Settings]) -> None:
        self.required_path = named.absolute() if named else None
        self.change = SettledChange(lambda: [named or default_settings_path()])
        self._load = load

    def read(self) -> Settings:
        """Read the settings, or raise a `Refusal`.

        The default file is optional only until it has been read once. Otherwise moving it aside
        for a moment would drop `exclude` and `notify_urls`.
        """
        self.change.accept()
        default = default_settings_path()
        path = self.required_path or (default if os.path.lexists(default) else None)
        settings = self._load(path)
        self.required_path = path
        return settings


def _installed_files() -> Iterable[str]:
    yield sys.executable
    for folder, subfolders, names in os.walk(PACKAGE):
        subfolders[:] = set(subfolders) - {"__pycache__"}
        yield from (f"{folder}/{name}" for name in names)


class Upgrade:
    """The state of an upgrade of omcd or Python.

    The scheduler tries the new files in a child, so that broken ones never end a working daemon.
    """

    def __init__(self, on_first_failure: Callable[[str], None]) -> None:
        self.has_passed_trial = False
        self.failure: str | None = None
        self._trial_at: datetime | None = None
        self._on_first_failure = on_first_failure
        self._change = SettledChange(_installed_files)

    def poll(self, interval: float) -> None:
        # The files may change again while the handover waits for a notification to be sent.
        if self.has_passed_trial and self._change.has_begun():
            self.has_passed_trial = False
        if self._change.poll(interval):
            self._change.accept()
            self._trial_at = datetime.now(UTC)

    @property
    def is_trial_due(self) -> bool:
        return self._trial_at is not None and self._trial_at <= datetime.now(UTC)

    def begin_trial(self) -> None:
        self._trial_at = None

    def end_trial(self, error: Exception | None) -> None:
        has_changed_meanwhile = self._trial_at or self._change.has_begun()
        if has_changed_meanwhile or isinstance(error, Cancelled):
            return
        self.has_passed_trial = error is None
        if error:
            self._trial_at = datetime.now(UTC) + _RETRY_UPGRADE_AFTER
            if not self.failure:
                self._on_first_failure(explain(error))
        self.failure = explain(error) if error else None

    def retry_now(self) -> None:
        if self.failure:
            self._trial_at = datetime.now(UTC)
