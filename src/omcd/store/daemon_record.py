"""How a daemon shows that it runs, to a second daemon and to the commands."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from omcd.config.paths import data_folder
from omcd.config.settings import Settings
from omcd.errors import Refusal
from omcd.host.clock import Jump, clock_offset, jump_since
from omcd.host.flock import Busy, flock, is_locked
from omcd.host.reading import Unreadable, read_object
from omcd.host.values import as_int, as_time
from omcd.wording import iso

# Long enough to outlast a `status` that is testing the lock.
_LOCK_WAIT_SECONDS = 0.3
_RECORD_BYTES = 256


class DaemonRecord(NamedTuple):
    is_running: bool
    pid: int | None = None
    last_sweep: datetime | None = None
    dry_run: bool = False
    clock_offset: float | None = None


def _lock_path() -> Path:
    return data_folder() / "daemon.lock"


def read_daemon_record() -> DaemonRecord:
    is_running = is_locked(_lock_path())
    try:
        record = read_object(str(_lock_path()), _RECORD_BYTES)
    except (FileNotFoundError, Unreadable):
        return DaemonRecord(is_running)
    offset = record.get("clock_offset")
    return DaemonRecord(
        is_running,
        as_int(record.get("pid")) if is_running else None,
        as_time(record.get("last_sweep")),
        record.get("dry_run") is True,
        offset if isinstance(offset, float) else None,
    )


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

    def update(self, last_sweep: datetime | None, offset: float) -> None:
        record = {
            "pid": os.getpid(),
            "last_sweep": iso(last_sweep) if last_sweep else None,
            "dry_run": self._dry_run,
            "clock_offset": offset,
        }
        # In place, since the lock is on this inode; of one size, so that no reader finds it empty.
        with suppress(OSError):
            os.pwrite(self._descriptor, json.dumps(record).encode().ljust(_RECORD_BYTES), 0)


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
