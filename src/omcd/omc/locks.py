"""Takes the same file locks as OMC and ultrapower, so that omcd and their hooks never collide.

Each kind of state file has its own lock format. A lock is created with its content in one step, and
is never broken while its holder lives.
"""

import json
import os
import re
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from omcd.base.wording import iso
from omcd.host.processes import may_have_written, probe, start_of
from omcd.host.reading import Unreadable, modified_at, read_bytes, signature, status_of
from omcd.host.values import as_int, as_record, as_text, as_time
from omcd.host.writing import Busy, create_atomically, remove, remove_temp_files
from omcd.model.facts import Probe, Record
from omcd.omc import names

# The ages at which OMC treats a lock as abandoned. omcd must agree, so they are not settings.
_OLD_TRACKING_STALE_AGE = timedelta(seconds=5)
_STALE_AGE = timedelta(seconds=30)
_NEARLY_STALE_AGE = _STALE_AGE - timedelta(milliseconds=400)
_MAX_LOCK_BYTES = 4096
_TRIES = 10
_PAUSE_SECONDS = 0.005
_RENEW_SECONDS = 0.05


class _Format(NamedTuple):
    make_content: Callable[[datetime], str]
    is_abandoned: Callable[[bytes, os.stat_result, datetime], bool]
    backdating: timedelta = timedelta()


def _object_in(content: bytes) -> Record:
    try:
        return as_record(json.loads(content))
    except (ValueError, RecursionError):
        return {}


def _is_holder_gone(pid: int | None, status: os.stat_result) -> bool:
    return pid is None or not may_have_written(pid, status)


def _old_tracking_is_abandoned(content: bytes, status: os.stat_result, now: datetime) -> bool:
    if holder := re.match(rb"(\d{1,10}):\d", content):
        return _is_holder_gone(int(holder[1]), status)
    return now - modified_at(status) > _OLD_TRACKING_STALE_AGE


def _tracking_is_abandoned(content: bytes, status: os.stat_result, now: datetime) -> bool:
    is_old = now - modified_at(status) >= _NEARLY_STALE_AGE
    return is_old and _is_holder_gone(as_int(_object_in(content).get("pid")), status)


def _mode_is_abandoned(content: bytes, _status: os.stat_result, _now: datetime) -> bool:
    record = _object_in(content)
    pid, start = as_int(record.get("pid")), as_text(record.get("processStart"))
    return probe(pid, start) is Probe.GONE if pid and start else False


def _epoch_ms(now: datetime) -> int:
    return int(now.timestamp() * 1000)


def _mode_lock_content(now: datetime) -> str:
    holder = {"version": 1, "pid": os.getpid(), "processStart": start_of(os.getpid())}
    return json.dumps({**holder, "createdAt": iso(now), "nonce": str(uuid.uuid4())})


_OLD_TRACKING = _Format(lambda now: f"{os.getpid()}:{_epoch_ms(now)}", _old_tracking_is_abandoned)
_TRACKING = _Format(
    lambda now: json.dumps({"pid": os.getpid(), "timestamp": _epoch_ms(now)}),
    _tracking_is_abandoned,
    # OMC's hooks wait 500 ms for this lock, then drop their update. They remove a dead holder's
    # lock only once it is 30 s old, and mistake an older one that vanishes as they read it for
    # abandoned. So omcd keeps its lock just under 30 s old: hooks respect it while omcd lives, and
    # can remove it within their wait if omcd is killed.
    backdating=_NEARLY_STALE_AGE,
)
_MODE = _Format(_mode_lock_content, _mode_is_abandoned)


def _lock_for(path: str) -> tuple[str, _Format] | None:
    folder, name = os.path.split(path)
    if name == names.FLAT_TRACKING:
        return f"{folder}/subagent-tracker.lock", _OLD_TRACKING
    if name == names.SESSION_TRACKING:
        return f"{path}.lock", _TRACKING
    if name in names.MODE_OF_FILE or name == names.CANCEL_SIGNAL:
        return path + names.MODE_LOCK_SUFFIX, _MODE
    return None


def is_broken_mode_lock(lock: str) -> bool:
    """Whether a lock's holder is gone and OMC 5 cannot parse it, so that OMC never removes it."""
    try:
        record = _object_in(read_bytes(lock, _MAX_LOCK_BYTES))
    except (FileNotFoundError, Unreadable):
        return False
    pid, start = as_int(record.get("pid")), as_text(record.get("processStart"))
    if not (pid and start):
        status = status_of(lock)
        return status is not None and _is_holder_gone(pid, status)
    is_complete = record.get("version") == 1 and as_time(record.get("createdAt"))
    return not (is_complete and as_text(record.get("nonce"))) and probe(pid, start) is Probe.GONE


def _reap(lock: str, lock_format: _Format) -> bool:
    """Remove a lock if it is abandoned, and return whether the lock is now free."""
    try:
        status = os.lstat(lock)
        content = read_bytes(lock, _MAX_LOCK_BYTES)
        if not lock_format.is_abandoned(content, status, datetime.now(UTC)):
            return False
        if signature(os.lstat(lock)) != signature(status):
            return False
        os.unlink(lock)
    except FileNotFoundError:
        pass
    except Unreadable:
        return False
    return True


def clear_up_beside(paths: Collection[str]) -> None:
    """Remove the temp files and locks that a killed omcd left beside these files."""
    for folder in set(map(os.path.dirname, paths)):
        remove_temp_files(folder)
    for lock, lock_format in filter(None, map(_lock_for, paths)):
        with suppress(OSError):
            _reap(lock, lock_format)


def _ultrapower_holds(path: str) -> bool:
    """Whether ultrapower's lock folder is held. Any mode file may be ultrapower's or OMC's."""
    status = status_of(f"{path}.lock", follow=False)
    if status is None:
        return False
    holder: Record = {}
    with suppress(FileNotFoundError, Unreadable):
        holder = _object_in(read_bytes(f"{path}.lock/lock.json", _MAX_LOCK_BYTES))
    taken_at = as_time(holder.get("timestamp")) or modified_at(status)
    is_recent = datetime.now(UTC) - taken_at <= _STALE_AGE
    return is_recent or not _is_holder_gone(as_int(holder.get("pid")), status)


def _why_busy(path: str, lock: str, lock_format: _Format) -> str | None:
    if lock_format is _MODE:
        folder, name = os.path.split(path)
        if any(sibling.startswith(f"{name}.emergency-") for sibling in os.listdir(folder)):
            return f"OMC is recovering {path}"
        if _ultrapower_holds(path):
            return f"{path}.lock is held"
    return None if _reap(lock, lock_format) else f"{lock} is held"


def wait_until_free(path: str) -> None:
    """Wait about 50 ms for OMC to release its lock on a file, or raise Busy."""
    if (found := _lock_for(path)) is None:
        return
    for _ in range(_TRIES):
        if (cause := _why_busy(path, *found)) is None:
            return
        time.sleep(_PAUSE_SECONDS)
    raise Busy(cause)


def _ns_ago(age: timedelta) -> int:
    return _epoch_ms(datetime.now(UTC) - age) * 1_000_000


@contextmanager
def _kept_at_age(lock: str, age: timedelta) -> Iterator[None]:
    """Keep resetting a held lock's mtime, so that it does not look abandoned on a slow disk."""
    is_released = threading.Event()

    def renew() -> None:
        with suppress(OSError):
            while not is_released.wait(_RENEW_SECONDS):
                os.utime(lock, ns=(_ns_ago(age),) * 2)

    renewer = threading.Thread(target=renew)
    renewer.start()
    try:
        yield
    finally:
        is_released.set()
        renewer.join()


@contextmanager
def upstream_lock(path: str) -> Iterator[None]:
    """Hold the lock that OMC uses for `path`, if it uses one. Raise Busy at once if it is taken."""
    if (found := _lock_for(path)) is None:
        yield
        return
    lock, lock_format = found
    if cause := _why_busy(path, lock, lock_format):
        raise Busy(cause)
    now = datetime.now(UTC)
    ours = lock_format.make_content(now).encode()
    try:
        mtime_ns = _ns_ago(lock_format.backdating)
        # Sync a mode lock: a power cut could leave it empty, and OMC never removes an empty one.
        create_atomically(lock, ours, mtime_ns=mtime_ns, sync=lock_format is _MODE)
    except FileExistsError:
        raise Busy(f"{lock} is held") from None
    try:
        with _kept_at_age(lock, lock_format.backdating):
            yield
    finally:
        with suppress(FileNotFoundError, Unreadable):
            if read_bytes(lock, _MAX_LOCK_BYTES) == ours:
                remove(lock)
