"""How a daemon shows that it runs, to a second daemon and to the commands."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime

from msgspec import field
from msgspec.structs import replace

from omcd import PACKAGE, __version__
from omcd.base.errors import Refusal
from omcd.base.redact import redact
from omcd.base.wording import clip, span
from omcd.config.paths import daemon_lock_path
from omcd.config.settings import Settings
from omcd.host.clock import Jump, clock_offset, jump_since
from omcd.host.reading import Unreadable, read_object
from omcd.host.writing import Busy, flock, is_locked
from omcd.model.facts import Problem
from omcd.model.stored import AwareTime, Stored
from omcd.store.migrations import MIGRATIONS

# Long enough to outlast a `status` that is testing the lock.
_LOCK_WAIT_SECONDS = 0.3
_RECORD_BYTES = 4096
_FAILURE_LENGTH = 300
_BUILD = f"{__version__}, format {len(MIGRATIONS)}"


class DaemonRecord(Stored):
    is_running: bool = False
    pid: int | None = None
    last_sweep: AwareTime | None = None
    dry_run: bool = False
    clock_offset: float | None = None
    failure: str | None = None  # Why the daemon cannot sweep everything.
    build: str | None = None
    last_good_sweep: AwareTime | None = None
    package: str | None = None  # The package folder that the daemon watches for upgrades.
    upgrade_failure: str | None = None
    heartbeat_failure: str | None = None
    # These two are for `status --short`, which reads no settings.
    stalled_after: float | None = None
    short_status: tuple[int, ...] | None = field(default=None, name="glance")

    @property
    def is_other_version(self) -> bool:
        """Whether the daemon is another version than this command, and will not upgrade itself."""
        differs = self.is_running and self.pid is not None and self.build != _BUILD
        return differs and self.package != PACKAGE

    def fault(self, now: datetime) -> Problem | None:
        """What is wrong with a daemon that runs."""
        restart = "restart it: omcd service install"
        if self.is_other_version:
            return Problem("is another version of omcd, and may no longer sweep", restart)
        if self.upgrade_failure:
            cause = f"cannot follow its upgrade: {self.upgrade_failure}"
            return Problem(cause, "put that right, and it follows by itself")
        if self.failure:
            return Problem(f"cannot sweep: {self.failure}", "see omcd log --level error")
        if self.last_sweep and self.stalled_after and now.timestamp() > self.stalled_after:
            return Problem(f"last swept {span(now - self.last_sweep)} ago", restart)
        return None


def read_daemon_record() -> DaemonRecord:
    is_running = is_locked(daemon_lock_path())
    try:
        record = DaemonRecord.load(read_object(str(daemon_lock_path()), _RECORD_BYTES))
    except (FileNotFoundError, Unreadable, ValueError):
        return DaemonRecord(is_running=is_running)
    if is_running:
        return replace(record, is_running=True)
    return DaemonRecord(last_sweep=record.last_sweep, last_good_sweep=record.last_good_sweep)


def unnoticed_jump(settings: Settings) -> Jump | None:
    """A suspend or change of the clock that the running daemon has not noticed yet."""
    record = read_daemon_record()
    if record.is_running and record.clock_offset is not None:
        return jump_since(record.clock_offset, settings)
    return None


class RecordWriter:
    def __init__(self, descriptor: int, dry_run: bool) -> None:
        self._descriptor = descriptor
        self._record = DaemonRecord(pid=os.getpid(), dry_run=dry_run, build=_BUILD, package=PACKAGE)

    def update(self, causes: Sequence[str] = (), **fields: object) -> None:
        fields["failure"] = clip(redact("; ".join(causes)), _FAILURE_LENGTH) or None
        if all(getattr(self._record, name) == value for name, value in fields.items()):
            return
        self._record = replace(self._record, **fields)
        # Write in place, since the lock is on this inode. Pad and never truncate, so that no reader
        # finds the file empty.
        with suppress(OSError):
            content = self._record.to_json("is_running").encode()
            os.pwrite(self._descriptor, content.ljust(_RECORD_BYTES), 0)


@contextmanager
def only_daemon(dry_run: bool) -> Iterator[RecordWriter]:
    with ExitStack() as stack:
        try:
            descriptor = stack.enter_context(flock(daemon_lock_path(), _LOCK_WAIT_SECONDS))
        except Busy:
            raise Refusal(f"omcd is running already, as pid {read_daemon_record().pid}") from None
        record_writer = RecordWriter(descriptor, dry_run)
        record_writer.update(clock_offset=clock_offset())
        yield record_writer
