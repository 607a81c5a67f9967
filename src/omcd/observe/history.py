"""Reads every transcript that has changed, for `omcd report` and as a child of the daemon."""

import os
import signal
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from datetime import UTC, datetime

from omcd.brake.markers import quota_files
from omcd.config.settings import Settings
from omcd.host.mounts import is_deleted
from omcd.host.reading import Unreadable, modified_at, status_of
from omcd.host.writing import remove
from omcd.model.facts import WEEK
from omcd.observe.snapshot import Snapshot
from omcd.observe.transcripts import UsageAccess, oldest_first, position_in
from omcd.programs import source_of
from omcd.store.diagnostics import run_as_child
from omcd.store.usage import UsageStore
from omcd.transcripts.catch_up import FileSignature, Reading, Unread, read_new
from omcd.transcripts.program import FileIndex

_BYTES_PER_COMMIT = 64 << 20
_BYTES_PER_WORKER = 8 << 20  # With less to read, a process costs more than it saves.
_MOST_WORKERS = 8
_FILES_PER_TASK = 4
Track = Callable[[Sequence[Unread]], Iterable[Unread]]


def read_history(
    usage: UsageAccess,
    indexes: Sequence[FileIndex],
    since: datetime,
    track: Track = iter,
    cores: int = 1,
) -> list[str]:
    """Read every transcript that was written since a given time, and name what could not be."""
    unreadable: list[str] = []

    def unread(store: UsageStore) -> Iterable[Unread]:
        for path in (path for index in indexes for path in index.all_files(unreadable)):
            try:
                status = status_of(path)
            except Unreadable as problem:
                unreadable.append(str(problem))
                continue
            if status and status.st_mtime >= since.timestamp():
                position = position_in(store, path)
                if not position or position.signature != FileSignature.of(status):
                    yield Unread(path, status, position)

    def read_all(store: UsageStore) -> None:
        readings: list[Reading] = []
        size = 0
        files = oldest_first(unread(store))
        with closing(_read_each(files, cores)) as results:
            for file, result in zip(track(files), results, strict=True):
                if isinstance(result, str):
                    unreadable.append(result)
                elif result:
                    readings.append(result)
                if (size := size + file.size) > _BYTES_PER_COMMIT:
                    store.save(readings)
                    store.database.commit()
                    readings, size = [], 0
        store.save(readings)

    usage.fill(read_all)
    usage.use(UsageStore.check_threads)
    unreadable += [f"{usage.read_error.path} {usage.read_error.detail}"] if usage.read_error else []
    return list(dict.fromkeys(unreadable))


def _read_one(file: Unread) -> Reading | str | None:
    """What is new in a transcript, or why it cannot be read, in a form that can be pickled."""
    try:
        reading = read_new(source_of(file.path), file)
    except Unreadable as problem:
        return str(problem)
    return reading and reading._replace(usages=list(reading.usages))


def _read_each(files: Sequence[Unread], cores: int) -> Generator[Reading | str | None, None, None]:
    """Read the files on as many of the cores as pays, and yield the results in the same order."""
    workers = min(cores, _MOST_WORKERS, sum(file.size for file in files) // _BYTES_PER_WORKER)
    if workers < 2:
        yield from map(_read_one, files)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    # A spawned worker would import omcd again, and could import modules from the working folder.
    with ProcessPoolExecutor(workers, get_context("fork"), _follow_parent) as pool:
        yield from pool.map(_read_one, files, chunksize=_FILES_PER_TASK)


def _follow_parent() -> None:
    """Make a worker leave Ctrl-C to its parent, and end when the parent does, even by a kill."""
    from multiprocessing import parent_process

    def exit_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _main(settings: Settings) -> None:
    """Read the history as the daemon's child, and forget old usage and quota files."""
    os.nice(10)
    snapshot = Snapshot(settings, may_write=True)
    usage, oldest = snapshot.transcripts.usage, snapshot.now - settings.usage_retention
    read_history(usage, snapshot.sessions.indexes, oldest)
    usage.use(lambda store: store.forget(oldest, is_deleted))
    for path in quota_files():
        if (status := status_of(path)) and modified_at(status) < datetime.now(UTC) - WEEK:
            remove(path)


if __name__ == "__main__":
    run_as_child(_main)
