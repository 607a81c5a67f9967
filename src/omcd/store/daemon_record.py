"""How a daemon shows that it runs, to a second daemon and to the commands."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path

from pydantic import AwareDatetime, Field, ValidationError

from omcd.config.paths import data_folder
from omcd.config.settings import Settings
from omcd.errors import Refusal
from omcd.host.clock import Jump, clock_offset, jump_since
from omcd.host.flock import Busy, flock, is_locked
from omcd.host.reading import Unreadable, read_object
from omcd.model.stored import Stored
from omcd.redact import redact
from omcd.wording import clip

# Long enough to outlast a `status` that is testing the lock.
_LOCK_WAIT_SECONDS = 0.3
_RECORD_BYTES = 4096
_FAILURE_LENGTH = 300


class DaemonRecord(Stored):
    is_running: bool = Field(False, alias="is_running", exclude=True)
    pid: int | None = Field(None, alias="pid")
    last_sweep: AwareDatetime | None = Field(None, alias="last_sweep")
    dry_run: bool = Field(False, alias="dry_run")
    clock_offset: float | None = Field(None, alias="clock_offset")
    failure: str | None = Field(None, alias="failure")  # What keeps it from sweeping everything.


def _lock_path() -> Path:
    return data_folder() / "daemon.lock"


def read_daemon_record() -> DaemonRecord:
    is_running = is_locked(_lock_path())
    try:
        record = DaemonRecord.model_validate(read_object(str(_lock_path()), _RECORD_BYTES))
    except (FileNotFoundError, Unreadable, ValidationError):
        return DaemonRecord(is_running=is_running)
    if is_running:
        return record.model_copy(update={"is_running": True})
    return DaemonRecord(last_sweep=record.last_sweep)


def unnoticed_jump(settings: Settings) -> Jump | None:
    """A jump that the running daemon has not yet woken up to."""
    record = read_daemon_record()
    if record.is_running and record.clock_offset is not None:
        return jump_since(record.clock_offset, settings)
    return None


class RecordWriter:
    def __init__(self, descriptor: int, dry_run: bool) -> None:
        self._descriptor = descriptor
        self._dry_run = dry_run

    def update(self, last_sweep: datetime | None, offset: float, failure: str = "") -> None:
        record = DaemonRecord(
            pid=os.getpid(),
            last_sweep=last_sweep,
            dry_run=self._dry_run,
            clock_offset=offset,
            failure=clip(redact(failure), _FAILURE_LENGTH) or None,
        )
        # In place, since the lock is on this inode; of one size, so that no reader finds it empty.
        with suppress(OSError):
            os.pwrite(self._descriptor, record.to_json().encode().ljust(_RECORD_BYTES), 0)


@contextmanager
def only_daemon(dry_run: bool) -> Iterator[RecordWriter]:
    with ExitStack() as stack:
        try:
            descriptor = stack.enter_context(flock(_lock_path(), _LOCK_WAIT_SECONDS))
        except Busy:
            raise Refusal(f"omcd is running already, as pid {read_daemon_record().pid}") from None
        record_writer = RecordWriter(descriptor, dry_run)
        record_writer.update(None, clock_offset())
        yield record_writer
