"""Audit events: one JSON object a line, in a file that is rotated by rename."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omcd.config.paths import data_folder
from omcd.config.settings import Settings
from omcd.model.events import Event, Level
from omcd.redact import redact_all
from omcd.wording import iso

if TYPE_CHECKING:
    import structlog

AUDIT_FORMAT = 1
AUDIT_FILE = "audit.jsonl"

EventLine = dict[str, Any]
Echo = Callable[[EventLine], None]


def entry(
    level: Level, event: Event, message: str, reason: str = "", /, **fields: Any
) -> EventLine:
    """Describe an event, redacted and ready to be journaled or logged."""
    given = {"level": level, "event": event.value, "reason": reason or None, "message": message}
    return {key: redact_all(value) for key, value in (given | fields).items() if value is not None}


def to_json(event: EventLine) -> str:
    return json.dumps(event, allow_nan=False)


def _stamp(
    _logger: object, _method: str, event: MutableMapping[str, Any]
) -> tuple[tuple[EventLine], EventLine]:
    head = {"timestamp": iso(datetime.now(UTC)), "level": event["level"], "event": event["event"]}
    return ({**head, **event, "format": AUDIT_FORMAT},), {}


class _Outputs:
    """The last step of the structlog chain. Unlike `logging`, it raises on a full disk."""

    def __init__(self, path: Path, echo: Echo | None) -> None:
        self._path = path
        self._echo = echo

    def show(self, event: EventLine) -> None:
        if self._echo:
            self._echo(event)

    def record(self, event: EventLine) -> None:
        _append_line(self._path, to_json(event).encode())
        self.show(event)


def _append_line(path: Path, line: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Opened for each line, so that no process goes on writing to a rotated file.
    descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
    with open(descriptor, "r+b", buffering=0) as file:
        size = os.fstat(descriptor).st_size
        is_torn = size > 0 and os.pread(descriptor, 1, size - 1) != b"\n"
        rest = b"\n" * is_torn + line + b"\n"
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError as error:
            file.truncate(size)
            raise OSError(error.errno, error.strerror, str(path)) from None


class Audit:
    """Writes events to the audit log, and echoes them to whoever is watching."""

    def __init__(self, echo: Echo | None = None) -> None:
        self.path = data_folder() / AUDIT_FILE
        self._outputs = _Outputs(self.path, echo)

    @cached_property
    def _logger(self) -> "structlog.BoundLogger":
        # It takes a tenth of a second to import, and many commands log nothing.
        import structlog

        return structlog.BoundLogger(self._outputs, [_stamp], {})

    def record(self, event: EventLine) -> None:
        """Log an event, or raise OSError."""
        self._logger.record(**event)

    def show(self, event: EventLine) -> None:
        """Echo an event that the log already has."""
        self._logger.show(**event)

    def report(self, event: EventLine) -> None:
        """Log an event if the disk allows, and echo it in any case."""
        try:
            self.record(event)
        except OSError:
            self.show(event)

    def sync(self) -> None:
        with self.path.open("rb") as file:
            os.fsync(file.fileno())

    def is_full(self, settings: Settings) -> bool:
        try:
            return self.path.stat().st_size >= settings.audit_max_bytes
        except FileNotFoundError:
            return False

    def rotate(self, settings: Settings) -> None:
        """Start a new file if this one is full. The caller holds omcd's lock."""
        if not self.is_full(settings):
            return
        for number in range(settings.audit_backups - 1, 0, -1):
            with suppress(FileNotFoundError):
                os.replace(f"{self.path}.{number}", f"{self.path}.{number + 1}")
        os.replace(self.path, f"{self.path}.1")
        self.path.touch(mode=0o600)

    def rotated_files(self) -> list[Path]:
        """The earlier files, oldest first."""
        numbered = [
            path for path in self.path.parent.glob(f"{AUDIT_FILE}.*") if path.suffix[1:].isdecimal()
        ]
        return sorted(numbered, key=lambda path: -int(path.suffix[1:]))

    def has_logged(self, event: EventLine) -> bool:
        """Whether this event of an action is in the log already."""
        needle = event["action_id"].encode()
        for path in [self.path, *self.rotated_files()[-1:]]:
            with suppress(FileNotFoundError), path.open("rb") as file:
                for logged in parse_events(line for line in file if needle in line):
                    if event.items() <= logged.items():
                        return True
        return False


def parse_events(lines: Iterable[bytes]) -> Iterator[EventLine]:
    """Yield the events among these lines, passing over any that a crash or an editor damaged."""
    for line in lines:
        with suppress(ValueError, RecursionError):
            event = json.loads(line)
            if isinstance(event, dict) and all(
                isinstance(event.get(key), str) for key in ("timestamp", "level", "event")
            ):
                yield event
