"""Starts reflect once a day, in a child process with a time limit."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from datetime import time as TimeOfDay  # noqa: N812
from typing import IO

from omcd.config.settings import Settings
from omcd.host.children import start_child
from omcd.model.events import ReflectFailed
from omcd.store.audit import Audit, entry, parse_events
from omcd.store.database import open_database, read_note, write_note
from omcd.store.lock import announce
from omcd.wording import span

_LAST_NIGHT = "reflect_date"
_FINISHING_SECONDS = 1
_UNWIND_SECONDS = 3
_READ_BYTES = 1 << 20
_DAY = timedelta(days=1)


def is_due(local_now: datetime, last_run: date | None, at: TimeOfDay) -> bool:
    """Whether reflect should run. Asked on every sweep, this covers DST, sleep and downtime."""
    today = local_now.date()
    # A last run far in the future means that the clock was wrong then.
    if last_run is not None and today <= last_run <= today + _DAY:
        return False
    has_missed_a_night = last_run is not None and last_run < today - _DAY
    return has_missed_a_night or local_now.time() >= at


def next_night(local_now: datetime, at: TimeOfDay) -> datetime:
    day = local_now.date() if local_now.time() < at else local_now.date() + _DAY
    return datetime.fromtimestamp(time.mktime(datetime.combine(day, at).timetuple()), UTC)


def _local_now() -> datetime:
    return datetime(*time.localtime(datetime.now(UTC).timestamp())[:6])  # noqa: DTZ001


@dataclass
class _Child:
    process: subprocess.Popen[bytes]
    output: IO[bytes]
    started: float
    previous_run: str | None
    echoed: int = 0


class Nightly:
    def __init__(self, audit: Audit, is_named: bool) -> None:
        self._is_named = is_named
        self._audit = audit
        self._child: _Child | None = None
        self._last_run: date | None = None

    @property
    def is_running(self) -> bool:
        return self._child is not None

    def start_if_due(self, folders: Sequence[str], settings: Settings) -> datetime | None:
        """Start tonight's run if it is due, and return the time of the next."""
        if not settings.reflect.enabled:
            return None
        now, at = _local_now(), settings.reflect.at
        if self._child is None and self._last_run != now.date():
            with open_database() as database:
                stored = read_note(database, _LAST_NIGHT)
                self._last_run = date.fromisoformat(stored) if stored else None
                if is_due(now, self._last_run, at):
                    write_note(database, _LAST_NIGHT, str(now.date()))
                    self._last_run = now.date()
                    self._start(folders, settings, stored)
        # In the hour that DST repeats, the local time may name a moment that has passed.
        following = next_night(now, at)
        return following if following > datetime.now(UTC) else None

    def _start(self, folders: Sequence[str], settings: Settings, previous_run: str | None) -> None:
        output = tempfile.TemporaryFile()  # noqa: SIM115 - It lives as long as the child.
        discovers = settings.discover and not self._is_named
        request = {"settings": settings.public, "folders": list(folders), "discovers": discovers}
        process = start_child("omcd.reflect.night", request, stdout=output)
        self._child = _Child(process, output, time.monotonic(), previous_run)

    def poll(self, settings: Settings) -> None:
        if (child := self._child) is None:
            return
        limit, exit_code = settings.reflect.time_limit, child.process.poll()
        if exit_code is None and time.monotonic() - child.started > limit.total_seconds():
            self._end(
                child,
                settings,
                ReflectFailed.TIMEOUT,
                f"reflect passed its time limit of {span(limit)}",
            )
        elif exit_code:
            self._end(
                child,
                settings,
                ReflectFailed.CRASHED,
                f"reflect's process ended with code {exit_code}",
            )
        elif exit_code == 0:
            self._end(child, settings)
        else:
            self._echo(child)

    def abort(self, settings: Settings) -> None:
        """End a run because the daemon stops. The next daemon takes it up again."""
        if self._child:
            with suppress(subprocess.TimeoutExpired):
                self._child.process.wait(_FINISHING_SECONDS)
        self.poll(settings)
        if child := self._child:
            self._end(child, settings)
            with suppress(Exception), open_database() as database:
                write_note(database, _LAST_NIGHT, child.previous_run)

    def _end(
        self,
        child: _Child,
        settings: Settings,
        reason: ReflectFailed | None = None,
        message: str = "",
    ) -> None:
        self._child = None
        if child.process.poll() is None:
            child.process.terminate()
            try:
                child.process.wait(_UNWIND_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(child.process.pid, signal.SIGKILL)
                child.process.wait()
        self._echo(child)
        child.output.close()
        if reason:
            announce(self._audit, settings, entry("error", reason, message))

    def _echo(self, child: _Child) -> None:
        """Show on the daemon's console what the child has written to the audit log."""
        fresh = os.pread(child.output.fileno(), _READ_BYTES, child.echoed)
        whole_lines = fresh[: fresh.rfind(b"\n") + 1]
        child.echoed += len(whole_lines)
        for event in parse_events(whole_lines.splitlines()):
            self._audit.show(event)
