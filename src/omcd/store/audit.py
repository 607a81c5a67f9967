"""Audit events: one JSON object a line, in a file that is rotated by rename."""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from omcd.base.redact import redact_all
from omcd.base.wording import iso
from omcd.config.paths import data_folder
from omcd.config.settings import Settings
from omcd.host.values import as_time
from omcd.host.writing import Busy, append_line, flock
from omcd.model.events import Level, Reason
from omcd.model.verdicts import Verdict

if TYPE_CHECKING:
    import structlog

AUDIT_FORMAT = 1
AUDIT_FILE = "audit.jsonl"

AuditEvent = dict[str, Any]
Echo = Callable[[AuditEvent], None]
_LOCK_WAIT_SECONDS = 10
_POLL_SECONDS = 0.2


def entry(level: Level, what: Reason | type[Reason], message: str, /, **fields: Any) -> AuditEvent:
    """Build an event. `what` is its reason or, if it has no reasons, its class."""
    reason = what.value if isinstance(what, Reason) else None
    given = {"level": level, "event": what.event().name, "reason": reason, "message": message}
    return {key: value for key, value in (given | fields).items() if value is not None}


def to_json(event: AuditEvent) -> str:
    return json.dumps(event, allow_nan=False)


def redact_step(_logger: object, _method: str, event: MutableMapping[str, Any]) -> AuditEvent:
    return {key: redact_all(value) for key, value in event.items()}


def _stamp_step(_logger: object, _method: str, event: MutableMapping[str, Any]) -> AuditEvent:
    head = {"timestamp": iso(datetime.now(UTC)), "level": event["level"], "event": event["event"]}
    return {**head, **event, "format": AUDIT_FORMAT}


def _render_step(
    _logger: object, _method: str, event: MutableMapping[str, Any]
) -> tuple[tuple[AuditEvent, str], AuditEvent]:
    return (dict(event), to_json(dict(event))), {}


class _Outputs:
    """Where structlog sends each event. Unlike `logging`, this raises on a full disk."""

    def __init__(self, path: Path, echo: Echo | None) -> None:
        self._path = path
        self._echo = echo

    def show(self, event: AuditEvent, _line: str) -> None:
        if self._echo:
            self._echo(event)

    def record(self, event: AuditEvent, line: str) -> None:
        append_line(self._path, line.encode())
        self.show(event, line)


class Audit:
    """Writes events to the audit log, and echoes them to whoever is watching.

    Every event goes through one chain: bind, redact, stamp, render.
    """

    def __init__(self, echo: Echo | None = None, **bound: object) -> None:
        self.path = data_folder() / AUDIT_FILE
        self._echo = echo
        self._bound = bound

    def bind(self, **fields: object) -> "Audit":
        """An audit log whose every event has these fields too."""
        return Audit(self._echo, **self._bound, **fields)

    @cached_property
    def _logger(self) -> "structlog.BoundLogger":
        # structlog takes a tenth of a second to import, and many commands log nothing.
        import structlog

        chain = (redact_step, _stamp_step, _render_step)
        return structlog.BoundLogger(_Outputs(self.path, self._echo), chain, self._bound)

    def record(self, event: AuditEvent) -> None:
        """Log an event, or raise OSError."""
        self._logger.record(**event)

    def show(self, event: AuditEvent) -> None:
        """Echo an event that the log already has."""
        self._logger.show(**event)

    def report(self, event: AuditEvent) -> None:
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

    def logged_actions(self) -> set[tuple[str, str]]:
        """The action id and event name of each recent event that has an action."""
        found = set()
        for path in [self.path, *self.rotated_files()[-1:]]:
            with suppress(FileNotFoundError), path.open("rb") as file:
                lines = (line for line in file if b'"action_id"' in line)
                found |= {(str(e.get("action_id")), e["event"]) for e in parse_events(lines)}
        return found


def parse_events(lines: Iterable[bytes]) -> Iterator[AuditEvent]:
    """Yield the events among these lines, passing over any that a crash or an editor damaged."""
    for line in lines:
        with suppress(ValueError, RecursionError):
            event = json.loads(line)
            if isinstance(event, dict) and all(
                isinstance(event.get(key), str) for key in ("timestamp", "level", "event")
            ):
                yield event


def event_of(
    verdict: Verdict, project: str | None, *, dry_run: bool, action_id: str | None = None
) -> AuditEvent:
    message = f"{verdict.message}; {verdict.advice}" if verdict.advice else verdict.message
    if verdict.change:
        planned, done = verdict.change.remedy
        message += f"; would {planned}" if dry_run else f"; {done}"
    return entry(
        verdict.level,
        verdict.reason,
        message,
        account=verdict.account,
        program=verdict.program,
        project=project,
        **verdict.fields,
        path=verdict.path or None,
        action_id=action_id,
        command=verdict.command,
        dry_run=dry_run,
    )


@contextmanager
def acting(audit: Audit, settings: Settings) -> Iterator[None]:
    """Hold the lock that serialises acting and log rotation between all omcd processes."""
    with flock(data_folder() / "act.lock", _LOCK_WAIT_SECONDS):
        audit.rotate(settings)
        yield


def announce(audit: Audit, settings: Settings, event: AuditEvent) -> None:
    """Log an event that belongs to no action. Trouble with the log must not hide it."""
    with suppress(OSError, Busy):
        if audit.is_full(settings):
            with acting(audit, settings):
                pass
    audit.report(event)


def _inode(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_ino


def _open_all(audit: Audit, stack: ExitStack) -> list[BinaryIO]:
    """Open every file of the log, oldest first, and again if a rotation came between."""
    while True:
        paths, files = [*audit.rotated_files(), audit.path], []
        for path in paths:
            with suppress(FileNotFoundError):
                files.append((path, stack.enter_context(path.open("rb"))))
        with suppress(FileNotFoundError):
            if paths[:-1] == audit.rotated_files() and all(
                path.stat().st_ino == _inode(file) for path, file in files
            ):
                return [file for _, file in files]


def _whole_lines(file: BinaryIO) -> Iterator[bytes]:
    while line := file.readline():
        if not line.endswith(b"\n"):
            file.seek(-len(line), os.SEEK_CUR)
            return
        yield line


def read_log(audit: Audit, *, follow: bool) -> Iterator[AuditEvent]:
    """Yield every event, oldest first. With `follow`, wait for more."""
    last: BinaryIO | None = None
    while True:
        with ExitStack() as stack:
            files = _open_all(audit, stack)
            if last:
                # `last` was kept open, so no other file can have been given its inode.
                stack.enter_context(last)
                inodes = [_inode(file) for file in files]
                known = inodes.index(_inode(last)) + 1 if _inode(last) in inodes else 0
                files = [last, *files[known:]]
            for file in files:
                yield from parse_events(_whole_lines(file))
            if not follow:
                return
            if files:
                last = open(os.dup(files[-1].fileno()), "rb")  # noqa: SIM115
                last.seek(files[-1].tell())
        time.sleep(_POLL_SECONDS)


def read_since(audit: Audit, since: datetime) -> Iterator[AuditEvent]:
    """Yield the events since a given time, passing over files that are older."""
    with ExitStack() as stack:
        for file in _open_all(audit, stack):
            if os.fstat(file.fileno()).st_mtime >= since.timestamp():
                events = parse_events(_whole_lines(file))
                yield from (e for e in events if (at := as_time(e["timestamp"])) and at >= since)
