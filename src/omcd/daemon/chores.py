"""Work that the daemon leaves to a child: reading old usage, and writing the metrics."""

import subprocess
from collections.abc import Sequence
from datetime import datetime

from omcd.host.children import start_child
from omcd.observe.snapshot import Snapshot


class _Chore:
    """One child at a time. It is named, not imported, so that the daemon stays small."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def is_running(self) -> bool:
        if self._child and self._child.poll() is not None:
            self._child = None
        return self._child is not None

    def start(self, request: object) -> bool:
        if self.is_running:
            return False
        self._child = start_child(self._module, request)
        return True

    def end(self) -> None:
        if self._child:
            self._child.terminate()
            self._child.wait()


class Chores:
    def __init__(self, named: Sequence[str]) -> None:
        self._named = named
        self._history = _Chore("omcd.observe.history")
        self._metrics = _Chore("omcd.queries.metrics")
        self._history_read_at: datetime | None = None

    @property
    def are_running(self) -> bool:
        return self._history.is_running | self._metrics.is_running

    def start_what_is_due(self, snapshot: Snapshot) -> None:
        settings, last = snapshot.settings, self._history_read_at
        if (
            snapshot.transcripts.left_unread
            or not last
            or abs(snapshot.now - last) > settings.history_interval
        ):
            since = last or snapshot.now - settings.usage_retention
            is_needed = snapshot.transcripts.left_unread or snapshot.sessions.written_since(since)
            if not is_needed or self._history.start(
                settings.model_dump(mode="json", exclude={"notify_urls"})
            ):
                self._history_read_at = snapshot.now
        if settings.metrics_file:
            self._metrics.start(
                {"settings": settings.model_dump(mode="json"), "named": self._named}
            )

    def end(self) -> None:
        self._history.end()
        self._metrics.end()
